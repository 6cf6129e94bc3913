"""Which columns of a matrix are independent, and the change of coordinates that makes them orthonormal."""

import numpy as np

from riskset.numerics.arrays import Array, ratio

ALIASED = 1e-10
"""A column is dropped if less than this share of its length lies outside the span of those before it."""
FRAGILE = 1e6
"""The condition number past which sums of squares and products lose digits that matter."""


def is_sound(gram: Array) -> bool:
    lengths = np.sqrt(np.diag(gram))
    spectrum = np.linalg.eigvalsh(ratio(gram, np.outer(lengths, lengths), 0))
    return bool(spectrum.min(initial=1) * FRAGILE > spectrum.max(initial=0))


def independent(root: Array) -> Array:
    """Whether each column adds to those before it. `root` is any matrix with the same sums of products."""
    kept, span = np.zeros(root.shape[1], bool), np.empty((min(root.shape), len(root)))
    for at, column in enumerate(root.T):
        known = span[: kept.sum()]
        rest = column - known @ column @ known
        rest -= known @ rest @ known
        if np.linalg.norm(rest) > ALIASED * np.linalg.norm(column):
            span[len(known)], kept[at] = rest / np.linalg.norm(rest), True
    return kept


def whitening(root: Array, kept: Array) -> tuple[Array, Array]:
    """T (kept, columns) such that T x is orthonormal, and N (dropped, columns) such that N x is 0."""
    q, r = np.linalg.qr(root[:, kept])
    transform, dependencies = np.zeros((len(r), len(kept))), np.eye(len(kept))[~kept]
    transform[:, kept] = np.linalg.inv(r).T
    dependencies[:, kept] = -np.linalg.solve(r, q.T @ root[:, ~kept]).T
    return transform, dependencies
