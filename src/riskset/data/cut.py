"""Cutting pieces of a table anew, into parts that hold whole clusters.

Rows that already stand together stay together. Others are dealt into parts by a hash of their key.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from math import ceil, log
from typing import Any

import numpy as np
import polars as pl

from riskset.data.parts import Parts, Runner
from riskset.data.runs import Runs
from riskset.errors import InputError
from riskset.numerics.arrays import Array
from riskset.spec.data import Data

PART_ROWS = 1 << 19
_ENOUGH_PARTS = 10
_BUCKET_BITS = 16
_MOST_WAYS = 32
_OVERSIZE = 3
"""A part may be this many times what a task's memory is meant for, since not every task has one so large."""


def rows_within(memory: int, columns: int) -> int:
    """How many rows a task can work on. Risk sets and the audit need some room whatever the number of columns."""
    return max(memory // (300 + 32 * columns), 1)


def part_rows(runner: Runner, columns: int, rows: int = 0) -> int:
    """Every pass costs something for each part, so a table of many `rows` has parts of up to twice the usual size."""
    return min(max(PART_ROWS, min(rows // _ENOUGH_PARTS, 2 * PART_ROWS)), rows_within(runner.task_memory, columns))


def cut(pieces: Parts[pl.DataFrame], data: Data, rows: int, most: int) -> Parts[pl.DataFrame]:
    """Parts of about `rows` rows, and never over a few times `most`. The pieces are used up."""
    subject = pl.col(data.subject)
    parts = _together(pieces, subject, rows, most * _OVERSIZE, data.subject)
    if not data.cluster or len(parts) == 1:
        return parts
    # A subject recorded in two clusters stays whole, so that the audit can say so.
    cluster = pl.col(data.cluster).first(ignore_nulls=True).over(subject)
    keyed = parts.consume(lambda frame: frame.with_columns(pl.coalesce(cluster, subject).alias("<key>")))
    parts = _together(keyed, pl.col("<key>"), rows, most * _OVERSIZE, data.cluster)
    return parts.consume(lambda frame: frame.drop("<key>"))


def stacked(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(frames, how="vertical_relaxed").rechunk()


def gathered(runner: Runner, groups: Sequence[Sequence[Any]]) -> list[Any]:
    """One table from each group of handles."""
    return runner.keep(stacked, groups)


def runs_of(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Runs of neighbours whose sizes add up to no more than `most`, or that stand alone."""
    start = total = 0
    for at, size in enumerate(sizes):
        if total and size and total + size > most:
            yield slice(start, at)
            start, total = at, 0
        total += size
    yield slice(start, len(sizes))


def _together(pieces: Parts[pl.DataFrame], key: pl.Expr, rows: int, most: int, name: str) -> Parts[pl.DataFrame]:
    runner, heights = pieces.runner, list(pieces.each(len))
    if sum(heights) <= rows:
        return Parts(runner, gathered(runner, [pieces.handles]))
    if cuts := _cuts(pieces, key, rows):
        _check_size(int(np.diff(cuts).max()), rows, most, name)
        return Parts(
            runner, _pooled(runner, _recut(pieces, np.cumsum([0, *heights]).tolist(), cuts), np.diff(cuts), rows)
        )
    sizes = pieces.total(lambda frame: np.bincount(_buckets(frame, key), minlength=1 << _BUCKET_BITS))
    _check_size(sizes.max(), rows, most, name)
    edges = [*(run.start for run in runs_of(sizes.tolist(), rows)), len(sizes)]
    return Parts(runner, _dealt(pieces, key, edges, rows))


def _check_size(size: int, rows: int, most: int, name: str) -> None:
    if size > max(most, 2 * rows):
        message = f"one `{name}` has about {size:,} rows, which stay together, and the memory allows {most:,}"
        raise InputError.of(message, "raise --memory, lower --jobs, or choose a smaller unit in `data.cluster`")


def _cuts(pieces: Parts[pl.DataFrame], key: pl.Expr, rows: int) -> list[int] | None:
    """Rows at which a key starts, about `rows` apart. None if a key comes back, or there are too many to tell."""

    def runs(frame: pl.DataFrame) -> tuple[Array, Array, int, list[str | None]]:
        keys = Runs.of(frame.select(key).to_series())
        return keys.starts, keys.values.hash().to_numpy(), keys.size, [*keys.values.head(1), *keys.values.tail(1)]

    cuts, hashes, at, opened, count, checked = [0], [], 0, 0, 0, 0
    last: list[str | None] = []
    for starts, found, height, ends in pieces.each(runs):
        continued = int(ends[:1] == last)
        starts, last = starts[continued:].astype(np.int64) + at, ends[1:] or last
        # A piece need not be copied, if the key that straddles its start becomes a part of its own.
        if len(starts) and 4 * (at - cuts[-1]) >= rows:
            cuts += [opened] * (continued and opened > cuts[-1]) + [int(starts[0])]
        opened = int(starts[-1]) if len(starts) else opened
        while 4 * (at + height - cuts[-1]) > 5 * rows and len(starts) and starts[-1] >= cuts[-1] + rows:
            cuts.append(int(starts[np.searchsorted(starts, cuts[-1] + rows)]))
        hashes.append(found[continued:])
        at, count = at + height, count + len(starts)
        if count > 2 * checked:
            if 24 * count > pieces.runner.task_memory or _repeats(hashes):
                return None
            checked = count
    return None if _repeats(hashes) else [*cuts, at]


def _repeats(hashes: list[Array]) -> bool:
    pooled = np.concatenate(hashes)
    pooled.sort()
    return bool((pooled[1:] == pooled[:-1]).any())


def _recut(pieces: Parts[pl.DataFrame], edges: list[int], cuts: list[int]) -> list[Any]:
    runner, handles, parts = pieces.runner, pieces.release(), []
    spans, step = list(pairwise(cuts)), 4 * pieces.runner.jobs
    for at in range(0, len(spans), step):
        batch = [(a, b, bisect_right(edges, a) - 1, bisect_right(edges, b - 1)) for a, b in spans[at : at + step]]
        bounds = runner.store((a - edges[first], b - a) for a, b, first, _ in batch)
        groups = [[bound, *handles[first:end]] for bound, (_, _, first, end) in zip(bounds, batch, strict=True)]
        parts += runner.keep(_span, groups)
        done = batch[-1][-1] - 1
        handles[:done] = [None] * done
    return parts


def _pooled(runner: Runner, parts: list[Any], sizes: Array, rows: int) -> list[Any]:
    """The parts, with the small ones put together at the end."""
    small = np.flatnonzero(8 * sizes < rows)
    groups = [[parts[at] for at in small[run]] for run in runs_of(sizes[small].tolist(), rows)]
    return [part for part, size in zip(parts, sizes, strict=True) if 8 * size >= rows] + gathered(
        runner, list(filter(None, groups))
    )


def _span(bounds: tuple[int, int], *frames: pl.DataFrame) -> pl.DataFrame:
    start, length = bounds
    wanted = []
    for frame in frames:
        wanted.append(frame.slice(start, length))
        start, length = 0, length - wanted[-1].height
    return stacked(*wanted)


def _buckets(frame: pl.DataFrame, key: pl.Expr) -> Array:
    hashes: Array = frame.select(key).to_series().hash().to_numpy() >> np.uint64(64 - _BUCKET_BITS)
    return hashes.astype(np.uint16)


def _dealt(pieces: Parts[pl.DataFrame], key: pl.Expr, edges: list[int], rows: int) -> list[Any]:
    """One part for each range of buckets. Dealing a few ways at a time keeps the number of slices near linear."""
    runner, count = pieces.runner, len(edges) - 1
    if count == 1:
        return gathered(runner, [pieces.release()])
    ways = ceil(count ** (1 / ceil(log(count, _MOST_WAYS))))
    ranges = list(pairwise(np.unique(np.linspace(0, count, ways + 1).astype(int)).tolist()))
    hand_of = np.searchsorted([edges[end] for _, end in ranges], np.arange(1 << _BUCKET_BITS), side="right")
    ordered = pieces.consume(partial(_in_hands, key, hand_of.astype(np.uint8), len(ranges)))
    sizes = np.array(list(ordered.each(lambda piece: np.diff(piece[1]))))
    hands: list[Parts[pl.DataFrame]] = []
    for hand in range(len(ranges)):
        groups = [ordered.handles[run] for run in runs_of(sizes[:, hand].tolist(), rows)]
        hands.append(Parts(runner, runner.keep(partial(_hand, hand), groups)))
    del ordered, groups
    return [
        part for hand, (a, b) in zip(hands, ranges, strict=True) for part in _dealt(hand, key, edges[a : b + 1], rows)
    ]


def _in_hands(key: pl.Expr, hand_of: Array, ways: int, frame: pl.DataFrame) -> tuple[pl.DataFrame, list[int]]:
    hands = hand_of[_buckets(frame, key)]
    return frame[np.argsort(hands, kind="stable")], [0, *np.cumsum(np.bincount(hands, minlength=ways)).tolist()]


def _hand(hand: int, *pieces: tuple[pl.DataFrame, list[int]]) -> pl.DataFrame:
    return stacked(*(frame[edges[hand] : edges[hand + 1]] for frame, edges in pieces))
