"""Array types, and sums over runs and groups along the last axis. Leading axes are a batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_LONG = 1 << 13


def run_starts(labels: Array) -> Array:
    """Where each run of equal labels begins."""
    opens = np.ones(len(labels), bool)
    np.not_equal(labels[1:], labels[:-1], out=opens[1:])
    return np.flatnonzero(opens)


def run_sums(x: Array, starts: Array, by: np.ufunc = np.add) -> Array:
    """The sum, or the product, of each run. There must be at least one."""
    if x.shape[-1] < _LONG:
        return np.asarray(by.reduceat(x, starts, axis=-1))
    # Only in one dimension does this let other threads run.
    return np.reshape([by.reduceat(row, starts) for row in x.reshape(-1, x.shape[-1])], (*x.shape[:-1], len(starts)))


def distinct_columns(x: Array) -> tuple[Array, Array]:
    """In sorted order, and the number of each column among them. Many times faster than `np.unique` by an axis."""
    order = np.lexsort(x) if len(x) else np.arange(x.shape[1])
    ordered, opens, numbers = x[:, order], np.ones(len(order), bool), np.empty_like(order)
    opens[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    numbers[order] = np.cumsum(opens) - 1
    return ordered[:, opens], numbers


def cumulate(x: Array, starts: Array, by: np.ufunc = np.add) -> Array:
    """Running totals, or products, that begin again at each of `starts`. Overwrites `x`."""
    if x.shape[-1]:
        # Taking each run's total back out keeps the sum, and so its rounding, small.
        undo = np.subtract if by is np.add else np.divide
        x[..., starts[1:]] = undo(x[..., starts[1:]], run_sums(x, starts, by)[..., :-1])
    return np.asarray(by.accumulate(x, axis=-1, out=x))


def still_to_come(x: Array, starts: Array) -> Array:
    """Each element plus those after it in its run. Overwrites `x`."""
    ends = np.append(starts[1:], x.shape[-1])
    return cumulate(x[..., ::-1], x.shape[-1] - ends[::-1])[..., ::-1]


def add_runs(total: Array, x: Array, labels: Array) -> None:
    """Add each element of `x` to `total` at its label. Equal labels must be adjacent."""
    if len(labels):
        starts = run_starts(labels)
        total[..., labels[starts]] += run_sums(x, starts)


def sum_by(x: Array, labels: Array, size: int) -> Array:
    """Sums for each label from 0 to `size` - 1, in any order."""
    labels = labels.astype(np.intp, copy=False)
    rows = x.reshape(int(np.prod(x.shape[:-1])), x.shape[-1])
    return np.array([np.bincount(labels, row, size) for row in rows], float).reshape(*x.shape[:-1], size)


def inner(a: Array, b: Array) -> Array:
    """`a @ b.T`, which would hold the interpreter's lock for as long as it takes if its result is small."""
    return np.asarray(np.dot(a, b.T))


def ratio(top: Array | float, bottom: Array | float, undefined: float = np.nan) -> Array:
    top, bottom = np.broadcast_arrays(top, bottom)
    quotient: Array = np.divide(top, bottom, out=np.full(top.shape, undefined, float), where=bottom != 0)
    return quotient


def shifted(x: Array, fill: float) -> Array:
    """Each element's predecessor."""
    return np.concatenate([np.full((*x.shape[:-1], 1), fill), x[..., :-1]], axis=-1)
