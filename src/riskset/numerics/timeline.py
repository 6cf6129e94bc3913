"""Spells (start, stop] on a grid of times. A spell covers the times numbered `first` to `last` - 1."""

from collections.abc import Sequence

import numpy as np

from riskset.numerics.arrays import Array

ROUNDING = 1e-9
"""Times whose relative difference is smaller than this are equal."""


def distinct(times: Sequence[Array]) -> Array:
    """The pooled times in rising order, with the earliest standing for those that differ only by rounding."""
    pooled = np.sort(np.concatenate(times))
    kept: Array = pooled[np.diff(pooled, prepend=-np.inf) > ROUNDING * np.abs(pooled)]
    return kept


def just_after(time: Array | float) -> Array:
    """The latest time that is equal to this one, which is not negative."""
    return np.multiply(time, 1 + ROUNDING)


def reached(grid: Array, times: Array) -> Array:
    """How many times of the grid are at or before each of `times`."""
    times = just_after(times)
    if len(grid) < 64 or len(times) < len(grid) // 4:
        return np.searchsorted(grid, times, side="right")

    # Bisection misses the cache at nearly every step. Even buckets leave most times a step or two from their place.
    def bucket(x: Array) -> Array:
        scaled: Array = (x.clip(grid[0], grid[-1]) - grid[0]) * (2 * len(grid) / (grid[-1] - grid[0]))
        return scaled.astype(np.intp)

    found: Array = np.append(0, np.cumsum(np.bincount(bucket(grid)))).take(bucket(times))
    ahead = np.append(grid, np.inf)
    for _ in range(2):
        found += ahead.take(found) <= times
    crowded = np.flatnonzero(ahead.take(found) <= times)
    found[crowded] = np.searchsorted(grid, times[crowded], side="right")
    return found


def spans(grid: Array, start: Array, stop: Array, events: Array) -> tuple[Array, Array]:
    """`first` and `last`. The rows in `events` end on the grid, and cover that time however short they are."""
    first, last = reached(grid, start), reached(grid, stop)
    first[events] = np.minimum(first[events], last[events] - 1)
    return first, last


def turnover(values: Array, first: Array, last: Array, size: int) -> Array:
    """What leaves less what enters between each two times, (..., size + 1). Parts' turnovers add."""
    net = np.zeros((*values.shape[:-1], size + 1))
    for sums, row in zip(np.atleast_2d(net), np.atleast_2d(values), strict=True):
        np.add.at(sums, last, row)
        np.subtract.at(sums, first, row)
    return net


def covering(net: Array) -> Array:
    """From a turnover to the sums over the spells that cover each time, (..., size)."""
    # From the end, so that the small risk sets of late follow-up are not differences of large numbers.
    return np.cumsum(net[..., :0:-1], axis=-1)[..., ::-1]


def running(values: Array) -> Array:
    """The sums before each time and after the last, so that a spell's sum is that at `last` less that at `first`."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=totals[..., 1:])
    return totals


def over(totals: Array, first: Array, last: Array) -> Array:
    """Each spell's sum, from `running` totals."""
    sums: Array = totals.take(last, axis=-1) - totals.take(first, axis=-1)
    return sums


def union(start: Array, stop: Array) -> tuple[Array, Array]:
    """The starts and stops of the stretches that some spell covers, in time order."""
    start, stop = np.sort(start), np.sort(stop)
    opens = start > np.append(-np.inf, just_after(stop[:-1]))[: len(start)]
    return start[opens], stop[np.roll(opens, -1)]


def round_times(low: float, high: float, most: int) -> Array:
    """At most so many round numbers in (low, high], evenly spaced."""
    exponent = int(np.floor(np.log10((high - low) / most)))
    step = next(step for step in np.array([1, 2, 5, 10]) * 10.0**exponent if (high - low) / step <= most)
    times: Array = np.arange(np.floor(just_after(low) / step) + 1, just_after(high) / step) * step
    return times.round(-exponent)
