"""Charts as SVG. The layout is worked out here, since matplotlib's own draws each figure twice."""

import re
import warnings
from io import StringIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Ruler
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from riskset.report.page.charts import GREY, Axis, Chart, Panel, Series
from riskset.report.page.words import label

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777"]
"""Okabe and Ito's, for colour-blind readers. Dashes and markers differ too, for print in grey."""
_DASHES = ["-", (0, (5, 1.5)), (0, (5, 1.2, 1.2, 1.2)), (0, (2.5, 1.2))]
_MARKERS = "os^DvPX."
_CHANCES = [0.5, 0.1, 0.01, 0.001, 0.0001, 0.3, 0.03, 0.003, 0.0003, 0.2, 0.05, 0.02, 0.005, 0.002, 0.4]
"""Ticks on a scale of log odds, and their complements, the roundest first."""

_METADATA = ["Creator", "Date", "Format", "Type"]

# Inches.
_WIDTH, _LETTER, _LINE, _TALLEST_ROW = 7.2, 0.065, 0.18, 0.45

_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.frameon": False,
}


def draw(chart: Chart) -> str:
    # A user's matplotlibrc could turn on TeX, which would run their labels.
    defaults: dict[Any, Any] = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    defaults |= _STYLE | {"svg.hashsalt": chart.name}
    with matplotlib.rc_context(defaults), warnings.catch_warnings():
        # The reader's fonts draw the text, so glyphs that are missing here do not matter.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        _figure(chart).savefig(text := StringIO(), format="svg", metadata=dict.fromkeys(_METADATA))
    svg = text.getvalue()
    # Every figure has the same names for its groups, and a page may use each only once.
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def _figure(chart: Chart) -> Figure:
    panels, across = chart.panels, min(len(chart.panels), 2)
    most = 44 if across == 1 else 22
    names = list(dict.fromkeys(each.label for panel in panels for each in panel.series if each.label))
    entries = [len(label(name, 40)) * _LETTER + 0.6 for name in names]
    in_line = max(len(names) if sum(entries) < _WIDTH else int(_WIDTH / max(entries)), 1)
    legend = 0.05 + 0.21 * -(-len(names) // in_line)
    above = 0.3 if any(panel.title for panel in panels) else 0.1
    below = 0.5 + max(_LINE * (len(panel.counts) + 1.3) * bool(panel.counts) for panel in panels)
    tall = max(_height(panel, across) for panel in panels)
    height = legend + -(-len(panels) // across) * (above + tall + below)
    figure, wide = Figure((_WIDTH, height)), _WIDTH / across
    handles: dict[str, Any] = {}
    for at, panel in enumerate(panels):
        written = max((len(label(name, most)) for name in [*panel.rows, *panel.counts]), default=0)
        left = max(written * _LETTER + (0.35 if panel.counts else 0.2), 0.75)
        own = tall if panel.rows else min(tall, 2.6)
        bottom = height - legend - at // across * (above + tall + below) - above - own
        box = (at % across * wide + left) / _WIDTH, bottom / height, (wide - left - 0.25) / _WIDTH, own / height
        axes = figure.add_axes(box)
        for each in panel.series:
            handles.setdefault(each.label, _plot(axes, each, bool(panel.rows)))
        _frame(axes, panel, most, own)
        _counts(figure, axes, panel, most, left)
    if names:
        shown, labels = [handles[name] for name in names], [label(name, 40) for name in names]
        # A legend leaves out a label that starts with an underscore.
        labels = [f" {each}" if each.startswith("_") else each for each in labels]
        figure.legend(
            shown, labels, loc="upper center", ncols=in_line, borderaxespad=0, handlelength=2.4, columnspacing=1.4
        )
    return figure


def _height(panel: Panel, across: int) -> float:
    if panel.rows:
        return max(len(panel.rows) * min(0.14 + 0.06 * len(panel.series), _TALLEST_ROW), 0.5)
    return 2.4 if across == 1 else 2.0


def _plot(axes: Axes, series: Series, sideways: bool) -> Any:
    """Returns what stands for the series in a legend."""
    frame, at, colour = series.frame, series.colour, COLOURS[series.colour]
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    limits = frame.select("lower", "upper").to_numpy().T.clip(-1e100, 1e100) if "lower" in frame else None
    if series.style == "bars":
        edges = np.column_stack([x, x, frame["end"], frame["end"]]).ravel()
        heights = np.outer(y, [0, 1, 1, 0]).ravel()
        return axes.fill(edges, heights, facecolor=(colour, 0.35), edgecolor=colour, lw=0.8, ls=_DASHES[at % 4])[0]
    if series.style in ("points", "hollow"):
        if limits is not None:
            (axes.hlines if sideways else axes.vlines)(
                y if sideways else x, limits[0], limits[1], colors=colour, lw=1.1
            )
        face = "white" if series.style == "hollow" else colour
        return axes.plot(
            x, y, ls="", marker=_MARKERS[at], ms=4.5 if len(x) < 30 else 3, c=colour, mfc=face, clip_on=False
        )[0]
    if limits is not None:
        axes.fill_between(x, limits[0], limits[1], color=colour, alpha=0.15, lw=0)
    plain = series.style == "dotted" or at == GREY
    return axes.plot(
        x,
        y,
        c=colour,
        ls=":" if series.style == "dotted" else "-" if plain else _DASHES[at % 4],
        lw=1 if plain else 1.5,
        marker=_MARKERS[at] if len(x) == 1 or (len(x) <= 15 and not plain) else "",
        ms=3.5,
        zorder=2 if plain else 3,
    )[0]


def _frame(axes: Axes, panel: Panel, most: int, tall: float) -> None:
    for axis, rule, scale in ((panel.x, axes.axvline, axes.set_xscale), (panel.y, axes.axhline, axes.set_yscale)):
        if axis.scale == "log":
            scale("log")
        if axis.mark is not None:
            rule(axis.mark, c="#555555", lw=0.6, zorder=1)
    if panel.rows and panel.x.scale == "log":
        # An interval that is all but unbounded runs off the edge, and does not squeeze the others into a point.
        middles = [1, *(x for each in panel.series for x in each.frame["x"])]
        low, high = axes.dataLim.minposx, axes.dataLim.xmax
        axes.set_xlim(max(min(low, 1), min(middles) / 30) / 1.15, min(max(high, 1), max(middles) * 30) * 1.15)
    if panel.diagonal:
        top = max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([0, top], [0, top], c="#555555", lw=0.6, zorder=1)
    _ruler(axes.xaxis, panel.x, *axes.get_xlim())
    if panel.rows:
        axes.set_yticks(range(len(panel.rows)), [label(name, most) for name in panel.rows])
        axes.set_ylim(max(len(panel.rows), tall / _TALLEST_ROW) - 0.5, -0.5)
        axes.tick_params("y", length=0)
        axes.spines["left"].set_visible(False)
    else:
        if panel.y.scale == "percent" and panel.y.mark is None:
            axes.set_ylim(0, min(axes.get_ylim()[1] * 1.03, 1.02))
        _ruler(axes.yaxis, panel.y, *axes.get_ylim())
    # With their places given, labels and titles need no measuring of the ticks.
    axes.set_xlabel(label(panel.x.label, 2 * most))
    axes.xaxis.set_label_coords(0.5, -0.27 / tall)
    axes.set_ylabel(label(panel.y.label, round(tall / _LETTER) + 8))
    axes.yaxis.set_label_coords(-0.52 / (axes.get_position().width * _WIDTH), 0.5)
    axes.set_title(label(panel.title, 2 * most), loc="left", y=1)


def _ruler(ruler: Ruler, axis: Axis, low: float, high: float) -> None:
    ruler.set_minor_locator(NullLocator())
    ruler.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=axis.scale == "linear" and high - low > 3))
    if axis.ticks:
        ruler.set_ticks(axis.ticks)
    elif axis.scale == "log" and high > 4 * low:
        ruler.set_major_locator(LogLocator(subs=[1, 2, 5] if high < 200 * low else [1], numticks=7))
    elif axis.scale == "logit" and len(inside := _log_odds(low, high)) > 1:
        ruler.set_ticks(inside)
    ruler.set_major_formatter(FuncFormatter(lambda value, _: _tick(value, axis, high - low)))


def _log_odds(low: float, high: float) -> list[float]:
    ticks: list[float] = []
    for x in (sign * np.log(p / (1 - p)) for p in _CHANCES for sign in (1, -1)):
        if low <= x <= high and all(abs(x - other) > (high - low) / 7 for other in ticks):
            ticks.append(x)
    return sorted(ticks)


def _tick(value: float, axis: Axis, span: float) -> str:
    if axis.scale == "logit":
        return f"{1 / (1 + np.exp(-value)):.{4 if abs(value) > 4 else 2}g}"
    if axis.scale != "log":
        value = round(value, max(3 - int(np.ceil(np.log10(span))), 0))
    value *= 100 if axis.scale in ("percent", "points") else 1
    text = f"{value:z,.{7 if abs(value) < 1e7 else 3}g}" + "%" * (axis.scale == "percent")
    return text.replace("-", "\N{MINUS SIGN}")


def _counts(figure: Figure, axes: Axes, panel: Panel, most: int, left: float) -> None:
    if not panel.counts:
        return
    for row, (name, cells) in enumerate([(panel.counted, []), *panel.counts.items()]):
        down = -0.62 - row * _LINE
        margin = offset_copy(axes.transAxes, figure, 0.05 - left, down)
        axes.text(
            0, 0, label(name, most) if row else name, transform=margin, size=8, weight="normal" if row else "bold"
        )
        under = offset_copy(axes.get_xaxis_transform(), figure, 0, down)
        for tick, cell in zip(panel.x.ticks, cells, strict=False):
            axes.text(tick, 0, cell, transform=under, size=8, ha="center")
