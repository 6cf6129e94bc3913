"""Exact quantiles over parts, without gathering the values."""

from collections.abc import Sequence

import numpy as np

from riskset.data.parts import Parts
from riskset.numerics.arrays import Array, run_starts

Ranked = tuple[Array, Array]
"""Distinct values in rising order, and how many observations lie below each, followed by the total."""

_STRIDE = 512


def ranked(values: Array, counts: Array | None = None) -> Ranked:
    """One part's values, each observed `counts` times."""
    if counts is None:
        values, below = np.sort(values), np.arange(len(values) + 1)
    else:
        order = np.argsort(values)
        values, below = values[order], np.concatenate([[0], np.cumsum(counts[order])])
    starts = run_starts(values)
    return values[starts].astype(float), below[np.append(starts, len(values))]


def quantiles(parts: Parts[Ranked], probabilities: Sequence[float] | Array) -> Array:
    """R's type 7: bracket each order statistic between landmarks, then fetch only the values in its bracket."""
    landmarks, size = parts.total(lambda part: ([part[0][::_STRIDE]], part[1][-1]))
    if not size:
        return np.full(len(probabilities), np.nan)
    edges = np.append(np.unique(np.concatenate(landmarks)), np.inf)
    below = parts.total(lambda part: part[1][np.searchsorted(part[0], edges)])
    position = (size - 1) * np.asarray(probabilities, float)
    ranks = np.concatenate([np.floor(position), np.ceil(position)])
    brackets = np.searchsorted(below, ranks, side="right") - 1

    def inside(part: Ranked) -> tuple[list[Array], ...]:
        cuts = np.searchsorted(part[0], [edges[brackets], edges[brackets + 1]]).T
        return tuple([np.array([part[0][a:b], np.diff(part[1][a : b + 1])])] for a, b in cuts)

    found = []
    for pieces, rank in zip(parts.total(inside), ranks - below[brackets], strict=True):
        values, counts = np.concatenate(pieces, axis=1)
        order = np.argsort(values)
        found.append(values[order][np.searchsorted(np.cumsum(counts[order]), rank, side="right")])
    lower, upper = np.reshape(found, (2, -1))
    result: Array = lower + (position - np.floor(position)) * (upper - lower)
    return result
