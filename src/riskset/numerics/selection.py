"""The probability that each of many Markov chains ends in a set of states, with its derivatives."""

from math import ceil, factorial

import numpy as np

from riskset.numerics.arrays import Array
from riskset.numerics.markov import Ends, incidence

MAX_INTENSITY = 500.0
"""The cumulative intensity beyond which no probability is computed."""


def fourth_order(halves: Array) -> Array:
    """From the intensities in each half of each cell, (..., 2 cells, n), to two constant steps per cell.

    This is the commutator-free Magnus method of order 4. The map is linear and symmetric, so it also takes
    derivatives in the steps to derivatives in the halves.
    """
    pairs = halves.reshape(*halves.shape[:-2], -1, 2, halves.shape[-1])
    steps: Array = (7 * pairs - pairs[..., ::-1, :]) / 6
    return steps.reshape(halves.shape)


def log_probability(steps: Array, ends: Ends, start: Array, wanted: Array) -> tuple[Array, Array]:
    """log(start exp(A1) exp(A2) ... wanted), (n,), and its derivatives in `steps`.

    `steps` holds each A's intensities, (transitions, steps, n); `start` is (states, n) and `wanted` (states,).
    """
    sources, signs = np.transpose(ends)[0], incidence(ends, len(wanted))
    sizes = np.abs(steps).sum(axis=0).max(axis=1)
    slopes = np.zeros(steps.shape)
    if not sizes.sum() < MAX_INTENSITY:
        return np.full(steps.shape[-1], np.nan), slopes
    plan = []
    for at, size in enumerate(sizes):
        pieces = ceil(size)
        order = next(n for n in range(1, 30) if (2 * size / max(pieces, 1)) ** n / factorial(n + 1) < 1e-11)
        plan += [(at, pieces, order)] * pieces

    def series(p: Array, rates: Array, order: int) -> tuple[Array, list[Array]]:
        total, term, leaving = p.copy(), p, []
        for n in range(1, order + 1):
            leaving.append(term[sources])
            term = signs.T / n @ (leaving[-1] * rates)
            total += term
        return total, leaving

    path = [start]
    for at, pieces, order in plan:
        path.append(series(path[-1], steps[:, at] / pieces, order)[0])
    probability = wanted @ path.pop()
    after = wanted[:, None] / probability
    for at, pieces, order in reversed(plan):
        rates, back = steps[:, at] / pieces, after
        for n, leaving in reversed(list(enumerate(series(path.pop(), rates, order)[1], 1))):
            gain = signs / n @ back
            slopes[:, at] += leaving * gain / pieces
            back = after + (signs.T < 0) @ (gain * rates)
        after = back
    return np.log(probability), slopes
