"""Products of transition matrices, and their derivatives.

A model has s states and j transitions, whose `ends` are pairs (source, target). Its outputs at the end of k steps
are the s state probabilities, followed by the s lengths of stay.
"""

from collections.abc import Sequence

import numpy as np

from riskset.numerics.arrays import Array

Ends = Sequence[tuple[int, int]]


def incidence(ends: Ends, states: int) -> Array:
    """(j, s): -1 at each transition's source, and 1 at its target."""
    sources, targets = np.transpose(ends)
    signs: Array = np.eye(states)[targets] - np.eye(states)[sources]
    return signs


def generators(increments: Array, ends: Ends, states: int) -> Array:
    """From cumulative intensities (j, k) to matrices (k, s, s) whose rows add up to 0."""
    matrices = np.zeros((increments.shape[1], states, states))
    for (source, target), amount in zip(ends, increments, strict=True):
        matrices[:, source, target] = amount
        matrices[:, source, source] -= amount
    return matrices


def exponential(matrices: Array) -> Array:
    """The exponential of each generator, by scaling, Taylor's series and squaring."""
    unit = np.eye(matrices.shape[1])
    sizes = -matrices.diagonal(axis1=1, axis2=2).min(axis=1)
    halvings = np.ceil(np.log2(np.maximum(sizes * 64, 1))).astype(int)
    scaled, result = matrices * (0.5**halvings)[:, None, None], unit
    for order in range(6, 0, -1):
        result = unit + scaled @ result / order
    for done in range(halvings.max(initial=0)):
        result[halvings > done] @= result[halvings > done]
    return result


def scan(start: Array, steps: Array, adds: Array | None = None) -> Array:
    """Every x of the recursion x <- x step + add, (k + 1, rows, s). Pairing steps keeps the loop out of Python."""
    found = np.empty((len(steps) + 1, *start.shape))
    if not len(steps):
        found[0] = start
        return found
    early, late = slice(0, len(steps) // 2 * 2, 2), slice(1, None, 2)
    paired = None if adds is None else adds[early] @ steps[late] + adds[late]
    found[::2] = scan(start, steps[early] @ steps[late], paired)
    found[1::2] = found[:-1:2] @ steps[::2] + (0 if adds is None else adds[::2])
    return found


def sensitivities(steps: Array, dwell: Array) -> Array:
    """The outputs' derivatives in the probabilities before each step and after the last, (k + 1, 2 s, s).

    Those probabilities hold for the times `dwell`, (k + 1,).
    """
    unit, backwards = np.eye(steps.shape[1]), np.ascontiguousarray(steps[::-1].mT)
    stays = scan(dwell[-1] * unit, backwards, dwell[-2::-1, None, None] * unit)
    return np.concatenate([scan(unit, backwards), stays], axis=1)[::-1]


def occupancy(
    increments: Array, edges: Array, ends: Ends, start: Array, jumps: bool, derive: bool
) -> tuple[Array, Array | None]:
    """The outputs at the last edge, and their derivatives in the cumulative intensities between edges, (2 s, j, k).

    With `jumps` each cell's intensity lies at its end, and otherwise it is spread over the cell.
    """
    if not (jumps and derive):
        return _occupancy(increments, edges, ends, start, jumps, derive)
    # Simpson's rule is poor for a large jump, so take it as several small ones at the same time.
    pieces = np.ceil(increments.sum(axis=0) * 4).clip(1, 64).astype(int)
    split = np.repeat(increments / pieces, pieces, axis=1), np.append(edges[0], edges[1:].repeat(pieces))
    outputs, slopes = _occupancy(*split, ends, start, jumps, derive)
    assert slopes is not None
    return outputs, np.add.reduceat(slopes, np.cumsum(pieces) - pieces, axis=2) / pieces


def _occupancy(
    increments: Array, edges: Array, ends: Ends, start: Array, jumps: bool, derive: bool
) -> tuple[Array, Array | None]:
    half = exponential(generators(increments / 2, ends, len(start)))
    steps, widths = half @ half, np.diff(edges)
    path = scan(start[None], steps)
    dwell = np.append(widths, 0) if jumps else np.convolve(widths, [0.5, 0.5])
    outputs = np.concatenate([path[-1, 0], dwell @ path[:, 0]])
    if not derive:
        return outputs, None
    sources, signs = np.transpose(ends)[0], incidence(ends, len(start))
    before, after = path[:-1], sensitivities(steps, dwell)[1:]
    # Simpson's rule for the derivative of an exponential: a transition can come at any point within its step.
    points = [(1, before, after @ steps.mT), (4, before @ half, after @ half.mT), (1, path[1:], after)]
    slopes = np.sum([weight / 6 * there[..., sources] * (gain @ signs.T) for weight, there, gain in points], axis=0)
    return outputs, slopes.transpose(1, 2, 0)
