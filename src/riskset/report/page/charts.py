"""Figures as data. Each holds a bounded number of points, whatever the size of the study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, log10
from typing import Literal

import polars as pl

from riskset.report.summaries.cells import spread

MOST_POINTS, MOST_SERIES, MOST_BANDS, MOST_OTHERS, MOST_ROWS = 120, 7, 4, 24, 24
GREY = -1

Style = Literal["line", "dotted", "points", "hollow", "bars"]
Scale = Literal["linear", "percent", "points", "log", "logit"]


@dataclass(frozen=True)
class Series:
    label: str
    frame: pl.DataFrame
    """`x` and `y`, and perhaps the limits `lower` and `upper`. A bar runs from `x` to `end`."""
    colour: int = 0
    style: Style = "line"


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Scale = "linear"
    mark: float | None = None
    """A value to draw a rule at, such as no difference."""
    ticks: Sequence[float] = ()


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    series: Sequence[Series]
    title: str = ""
    rows: Sequence[str] = ()
    """In a forest plot, the names of y = 0, 1, ..., from the top. Limits are then those of x."""
    counts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Rows of numbers to print under the ticks of x."""
    counted: str = "Number at risk"
    diagonal: bool = False


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its file. It holds nothing that a user wrote."""
    title: str
    caption: str
    panels: Sequence[Panel]


def series(
    label: str,
    frame: pl.DataFrame,
    y: str = "estimate",
    x: str = "time",
    colour: int = 0,
    style: Style = "line",
    limits: bool = False,
) -> Series:
    known = frame.select(*["lower", "upper"] * limits, x=x, y=y).cast(pl.Float64)
    known = known.filter(pl.col("x").is_finite(), pl.col("y").is_finite()).sort("x")
    return Series(label, known[[0, *spread(range(1, known.height), MOST_POINTS)][: known.height]], colour, style)


def curves(frames: Mapping[str, pl.DataFrame], y: str = "estimate", style: Style = "line") -> list[Series]:
    """One for each label. Estimates have their limits unless there are too many to tell apart; past that, grey."""
    limits, items = y == "estimate" and len(frames) <= MOST_BANDS, list(frames.items())
    others = items[MOST_SERIES:][:MOST_OTHERS]
    rest = len(items) - MOST_SERIES
    name = others[0][0] if rest == 1 else f"{rest} more" if rest == len(others) else f"{len(others)} of {rest} more"
    grey = [series(name, frame, y, colour=GREY) for _, frame in others]
    named = enumerate(items[:MOST_SERIES])
    return [series(label, frame, y, "time", at, style, limits) for at, (label, frame) in named] + grey


def forest(frame: pl.DataFrame, x: Axis, title: str = "") -> Panel:
    """Estimates with their limits, one row for each `label`, and in it one colour for each `kind`."""
    frame = frame.filter(pl.col("estimate") > 0 if x.scale == "log" else pl.col("estimate").is_not_null())
    rows = frame["label"].unique(maintain_order=True).head(MOST_ROWS).to_list()
    kinds = frame["kind"].unique(maintain_order=True).head(MOST_SERIES).to_list()
    place = pl.col("label").replace_strict(rows, range(len(rows)), default=None, return_dtype=pl.Float64)
    found = []
    for at, kind in enumerate(kinds):
        shift = (at - (len(kinds) - 1) / 2) * min(0.7 / len(kinds), 0.25)
        own = frame.filter(kind=kind).with_columns(place=place + shift)
        found.append(series(kind * (len(kinds) > 1), own, "place", "estimate", at, "points", limits="lower" in frame))
    return Panel(x, Axis(""), found, title or "".join(kinds) * (len(kinds) == 1), rows)


def pooled(frame: pl.DataFrame, most: int, *summaries: pl.Expr, **named: pl.Expr) -> pl.DataFrame:
    """Neighbouring times summarised together, so that at most so many remain."""
    stretch = (pl.col("time").rank("dense").cast(pl.Int64) - 1) * most // pl.col("time").n_unique()
    return frame.group_by(stretch.alias("stretch")).agg(pl.mean("time"), *summaries, **named).sort("time")


def mean_of(column: str, weight: str) -> pl.Expr:
    return (pl.col(column) * pl.col(weight)).sum() / pl.col(weight).sum()


def round_times(times: Sequence[float], most: int = 7) -> list[float]:
    """Some of the times of a grid, from the first, a round number of steps apart."""
    strides = (size * 10**power for power in range(9) for size in (1, 2, 3, 5))
    return list(times[:: next(stride for stride in strides if len(times) <= stride * most)])


def round_multiples(times: Sequence[float], most: int) -> list[float]:
    """The first of some times and the round numbers among them; or, if those are few, evenly spaced ones."""
    if len(times) <= 2:
        return list(times)
    least = (times[-1] - times[0]) / most
    step = min(x for size in (1, 2, 5, 10) if (x := size * 10 ** floor(log10(least))) >= least)
    found = [time for time in times if abs(time / step - round(time / step)) < 1e-9 and time - times[0] > 0.6 * least]
    return [times[0], *found] if len(found) > 1 else round_times(times, most)


def counts_at(frame: pl.DataFrame, column: str, ticks: Sequence[float]) -> list[str]:
    known = dict(frame.select("time", column).drop_nulls().rows())
    return [f"{known[time]:,.0f}" if time in known else "" for time in ticks]
