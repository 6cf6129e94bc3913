"""A result's main curves as a few lines of plain text, for a terminal."""

import textwrap
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.designs.result import Result
from riskset.report.curves import by, fit_of, fitted, risk_curves, state_curves
from riskset.report.formats import printable
from riskset.report.summaries.cells import clipped, number
from riskset.spec.histories.study import HistoryStudy
from riskset.spec.periods.study import PeriodStudy
from riskset.spec.visits.study import VisitStudy

HEIGHT, MOST_WIDTH, LEAST_WIDTH = 11, 72, 40
LEAST_TIMES = 3
"""With fewer, a table says as much."""
MARKS, SHARED, BETWEEN = "o*+x@", "#", "."


@dataclass(frozen=True)
class _Plot:
    title: str
    x_label: str
    curves: dict[str, pl.DataFrame]
    percent: bool = True


def plot_lines(result: Result, width: int = 80) -> list[str]:
    """The first analysis that has curves. Empty if none has, or if the terminal is too narrow."""
    for name in fitted(result) if width >= LEAST_WIDTH else ():
        plot = _plot_of(result, name)
        known = {label: each.drop_nulls("estimate").sort("time") for label, each in plot.curves.items()}
        if curves := {label: each for label, each in known.items() if each.height >= LEAST_TIMES}:
            return _lines(plot, curves, min(width, MOST_WIDTH))
    return []


def _plot_of(result: Result, name: str) -> _Plot:
    study = result.study
    if isinstance(study, PeriodStudy):
        curves = by(risk_curves(result, name), "group")
        return _Plot(f"{name}: risk of {study.outcome.event}", study.timing.index, curves)
    if isinstance(study, VisitStudy):
        fit = fit_of(study, name)
        curves = by(result.pick(fit, "mean"), "group")
        return _Plot(f"{fit}: mean {study.outcome.value}", study.timing.index, curves, percent=False)
    assert isinstance(study, HistoryStudy)
    frame, states = state_curves(result, name), study.states.names
    if len(states) == 2:
        curves = {label or states[0]: each for label, each in by(frame.filter(state=states[0]), "group").items()}
        return _Plot(f"{name}: probability of {states[0]}", "time", curves)
    group, first = next(iter(by(frame, "group").items()), ("", frame))
    return _Plot(f"{name}: probability of each state{f', in {group}' * bool(group)}", "time", by(first, "state"))


def _lines(plot: _Plot, curves: dict[str, pl.DataFrame], width: int) -> list[str]:
    shown = dict(zip(MARKS, curves.items(), strict=False))
    times, values = pl.concat(each.select("time", "estimate") for _, each in shown.values()).to_numpy().T
    low, high = _limits(0 if plot.percent else values.min(), values.max())
    levels = {HEIGHT - 1: high, HEIGHT // 2: (low + high) / 2, 0: low}
    labels = {row: f"{100 * y:g}%" if plot.percent else f"{y:z.6g}" for row, y in levels.items()}
    margin = max(map(len, labels.values())) + 1
    columns = width - margin - 2
    cells = np.full((HEIGHT, columns), " ")
    for mark, (_, curve) in shown.items():
        x = np.interp(curve["time"], [times.min(), times.max()], [0, columns - 1]).round().astype(int)
        y = np.interp(curve["estimate"], [low, high], [0, HEIGHT - 1])
        between = np.arange(x[0], x[-1])
        path = np.interp(between, x, y).round().astype(int), between
        cells[path] = np.where(cells[path] == " ", BETWEEN, cells[path])
        points = y.round().astype(int), x
        cells[points] = np.where(np.isin(cells[points], [" ", BETWEEN]), mark, SHARED)
    rows = [f"{labels.get(row, ''):>{margin}} |{''.join(cells[row])}".rstrip() for row in reversed(range(HEIGHT))]
    first, last = (f"{time:,.0f}" if time.is_integer() else number(time) for time in (times.min(), times.max()))
    room = columns - len(first) - len(last)
    axis = [
        f"{'':{margin}} +{'-' * columns}",
        f"{'':{margin}}  {first}{printable(plot.x_label)[: room - 2]:^{room}}{last}",
    ]
    key = [f"{mark} {clipped(label, 30)}" for mark, (label, _) in shown.items()] + [f"{SHARED} several"] * bool(
        SHARED in cells
    )
    key += [f"({len(curves) - len(shown)} more not drawn)"] * (len(curves) > len(shown))
    indent = " " * (margin + 2)
    legend = textwrap.wrap(printable("   ".join(key)), width, initial_indent=indent, subsequent_indent=indent)
    return [*textwrap.wrap(printable(plot.title), width), *rows, *axis, *legend]


def _limits(low: float, high: float) -> tuple[float, float]:
    """Round limits, with a round middle, that hold the values."""
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    step = 10 ** np.floor(np.log10(span / 2.0001)) / 2
    first, last = np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9)
    return first * step, max(last + (last - first) % 2, first + 2) * step
