"""The figures of an event-history study."""

from collections.abc import Iterator

import polars as pl

from riskset.designs.result import Result
from riskset.report.curves import by, rows_of, state_curves
from riskset.report.formats import counted
from riskset.report.page.charts import (
    MOST_BANDS,
    MOST_ROWS,
    MOST_SERIES,
    Axis,
    Chart,
    Panel,
    counts_at,
    curves,
    forest,
    round_multiples,
    series,
)
from riskset.report.page.histories.answer import BY_TERM, start_of
from riskset.report.page.words import code
from riskset.report.summaries.histories import describe_method
from riskset.spec.histories.analyses import AalenJohansen, Intensities
from riskset.spec.histories.study import HistoryStudy

MOST_CHARTS, MOST_PANELS = 3, 4


def _time(study: HistoryStudy) -> str:
    timing = study.timing
    if timing.unit and timing.origin:
        return f"{timing.unit.capitalize()} since {timing.origin.text}"
    return f"Time ({timing.stop.text})" if len(timing.stop.text) <= 24 else "Time"


def occupancy(result: Result, study: HistoryStudy, names: list[str]) -> Iterator[Chart]:
    frames = {name: state_curves(result, name).drop_nulls("estimate") for name in names}
    drawn = [
        name for name, frame in frames.items() if frame.height and rows_of(result, "occupancy", analysis=name).height
    ]
    for name in drawn[:MOST_CHARTS]:
        frame, states, analysis = frames[name], study.states.names, study.analyses[name]
        split = f"{analysis.by.text} = " if isinstance(analysis, AalenJohansen) and analysis.by else ""
        if len(states) == 2 and study.states.transient == 1:
            groups = by(frame.filter(state=states[0]), "group")
            lines = {split + value: each for value, each in groups.items()}
            panels, hidden = [_panel(study, lines, f"Probability of {states[0]}", "", 7)], 0
        else:
            groups = by(frame, "group")
            panels = [
                _panel(study, by(each, "state"), "Probability", split + value, 4 if split else 7)
                for value, each in list(groups.items())[:MOST_PANELS]
            ]
            hidden = len(groups) - len(panels)
        caption = f"For {start_of(study, name)}. Method: {describe_method(study, analysis)}."
        if any("lower" in each.frame for each in panels[0].series):
            analytic = ", here analytic and not bootstrapped" * bool(analysis.bootstrap)
            caption += f" Shading gives pointwise 95% intervals{analytic}."
        caption += f" Curves join the estimates at {frame['time'].n_unique()} times."
        caption += f" `tables/occupancy.csv` has {counted(hidden, 'more group')}." * bool(hidden)
        title = f"State probabilities, from {code(name)}"
        yield Chart(f"occupancy-{list(study.analyses).index(name) + 1}", title, caption, panels)


def _panel(study: HistoryStudy, lines: dict[str, pl.DataFrame], y: str, title: str, most: int) -> Panel:
    known = {label or "all": each for label, each in list(lines.items())[:MOST_SERIES] if each["at_risk"].count()}
    times = sorted({time for each in known.values() for time in each["time"]})
    ticks = round_multiples(times, most)
    # Nobody is yet at risk at the very moment when everybody starts.
    started = (pl.col("time") > pl.min("time")) | (pl.col("at_risk") > 0)
    shown = list(known.items())[: MOST_BANDS if title else None]
    counts = {label: counts_at(each.filter(started), "at_risk", ticks) for label, each in shown}
    return Panel(Axis(_time(study), ticks=ticks), Axis(y, "percent"), curves(lines), title, counts=counts)


def ratios(result: Result, names: list[str]) -> Iterator[Chart]:
    found = result.estimates.filter(pl.col("analysis").is_in(names), BY_TERM, pl.col("estimate") > 0)
    found = found.filter(quantity="hazard_ratio").with_columns(
        label=pl.format("{}: {}", "group", "term"), kind="analysis"
    )
    if found.height:
        caption = "Lines are 95% intervals."
        caption += f" The first {MOST_ROWS} terms are drawn." * (found["label"].n_unique() > MOST_ROWS)
        panel = forest(found, Axis("Hazard ratio (log scale)", "log", 1))
        yield Chart("hazard-ratios", "Hazard ratios", caption, [panel])


def cumulative(result: Result, study: HistoryStudy) -> Iterator[Chart]:
    for name, frame in list(by(rows_of(result, "cumulative"), "analysis").items())[: MOST_CHARTS - 1]:
        analysis, moves = study.analyses[name], by(frame, "transition")
        assert isinstance(analysis, Intensities)
        x = Axis("Time since the last transition" if analysis.resets else _time(study))
        columns = {"nelson_aalen": "Nelson-Aalen", "fitted": "fitted"}
        panels = [
            Panel(
                x,
                Axis("Cumulative intensity", mark=0),
                [series(text, each, y, colour=at) for at, (y, text) in enumerate(columns.items()) if each[y].count()],
                move,
            )
            for move, each in list(moves.items())[:MOST_BANDS]
        ]
        caption = "The slope is the rate. Large jumps come from small risk sets."
        if frame["fitted"].count():
            caption += " A model that fits has the same slope as the Nelson-Aalen estimate, which needs no model."
        caption += f" The first {len(panels)} of {len(moves)} transitions are drawn." * (len(moves) > len(panels))
        title = f"Cumulative intensities, in {code(name)}"
        yield Chart(f"cumulative-{list(study.analyses).index(name) + 1}", title, caption, panels)
