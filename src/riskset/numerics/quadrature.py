"""Gauss-Hermite quadrature of many small integrals at once. The last axis of every array is the subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from riskset.numerics.arrays import Array

ORDERS = (6, 9, 13, 19, 28, 42, 63, 95, 143, 215)
"""The nodes per dimension of ever finer rules."""
MAX_NODES = 30_000
_CELLS = 1 << 16


@dataclass(frozen=True)
class Rule:
    """Nodes t and weights that integrate against the standard normal density."""

    basis: Array
    """(1, t) at each node, (nodes, 1 + dimensions)."""
    log_weights: Array


@cache
def gauss_hermite(order: int, dimensions: int) -> Rule:
    """The product rule, less its far corners. What is kept grows with the order, so refining still converges."""
    x, w = hermegauss(order)
    picks = np.indices((order,) * dimensions).reshape(dimensions, order**dimensions).T
    picks = picks[(x[picks] ** 2).sum(axis=1) <= 30 + 0.75 * order]
    log_weights = np.log(w)[picks].sum(axis=1)
    return Rule(np.column_stack([np.ones(len(picks)), x[picks]]), log_weights - np.logaddexp.reduce(log_weights))


def finer(order: int, dimensions: int) -> int | None:
    return next((each for each in ORDERS if each > order and each**dimensions <= MAX_NODES), None)


@dataclass(frozen=True)
class Factor:
    """Part of an integrand: a product over rows of a function of some predictors, each of which is linear in t."""

    kernel: Callable[..., tuple[Array, Sequence[Array]]]
    """From the predictors (nodes, rows, n) and `data`: the log of the product (nodes, n), and some derivatives."""
    predictors: Sequence[Array]
    """The coefficients of (1, t), each (1 + dimensions, rows, n)."""
    data: Sequence[Array] = ()
    cost: int = 1
    """How many values the kernel holds for each one of a predictor."""


def integrate(factors: Sequence[Factor], rule: Rule) -> tuple[Array, Array, list[list[Array]]]:
    """The log of each integral, and posterior means: of (1, t)(1, t)', and of each derivative times (1, t)."""
    basis, size = rule.basis, factors[0].predictors[0].shape[-1]
    nodes, width = basis.shape
    squares = (basis[:, :, None] * basis[:, None]).reshape(nodes, -1).T
    cells = nodes * max(each.predictors[0].shape[1] * each.cost for each in factors)
    # A run should stay in cache, but a very short one is slow, so it is lengthened as far as memory allows.
    length = max(_CELLS // cells, min(16, 32 * _CELLS // cells), 1)
    pieces = []
    for start in range(0, size, length):
        run = np.s_[..., start : start + length]
        found = [
            each.kernel(*(combine(basis, x[run]) for x in each.predictors), *(x[run] for x in each.data))
            for each in factors
        ]
        total = sum((log for log, _ in found), rule.log_weights[:, None])
        top = total.max(axis=0)
        posterior = np.exp(total - top)
        mass = posterior.sum(axis=0)
        posterior /= mass
        means = [combine(basis.T, x * posterior[:, None]) for _, derivatives in found for x in derivatives]
        pieces.append([top + np.log(mass), (squares @ posterior).reshape(width, width, -1), *means])
    value, moments, *means = (np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True))
    return value, moments, [[means.pop(0) for _ in derivatives] for _, derivatives in found]


def combine(weights: Array, x: Array) -> Array:
    """Sums over the first axis of `x`, as one matrix product."""
    flat = x.reshape(len(x), int(np.prod(x.shape[1:])) if not len(x) else -1)
    combined: Array = (weights @ flat).reshape(*weights.shape[:-1], *x.shape[1:])
    return combined


def invert_each(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log determinants of positive definite matrices (q, q, n), by the sweep operator."""
    a, log_determinant = matrices.copy(), np.zeros(matrices.shape[-1])
    for k in range(len(a)):
        pivot = a[k, k].copy()
        row = a[k] / pivot
        a -= a[:, k, None] * row
        a[k] = a[:, k] = row
        a[k, k] = -1 / pivot
        log_determinant += np.log(pivot)
    return -a, log_determinant


def axes_along(covariance: Array, directions: Sequence[Array]) -> Array:
    """A (d, q, n) such that u = A't + rest, where t is standard normal and no direction's c'u depends on the rest.

    Along the coordinates themselves this is the Cholesky factor.
    """
    rest, axes = covariance, np.zeros((len(directions), *covariance.shape[1:]))
    for axis, direction in zip(axes, directions, strict=True):
        reach = (rest * direction).sum(axis=1)
        variance = (reach * direction).sum(axis=0)
        axis += reach / np.sqrt(np.where(variance > 1e-14 * (direction**2).sum(axis=0), variance, np.inf))
        rest = rest - axis[:, None] * axis
    return axes
