"""Which periods' cells each regression and each weight of an analysis reads."""

from collections.abc import Iterator
from functools import partial

from riskset.cohort.periods.cohort import Counts
from riskset.designs.periods.cells import Calendar, Row
from riskset.estimators.periods.timeline import Earlier, Stage, Timeline
from riskset.spec.periods.analyses import Recursion

_LISTED_PERIODS = 2000


def steps_of(calendar: Calendar, counts: Counts | None) -> Iterator[Row]:
    study = calendar.study
    for name, analysis in study.analyses.items():
        if not isinstance(analysis, Recursion):
            yield from ((name, *row) for row in calendar.by_period(partial(_weighted, calendar, name)))
        elif calendar.size <= _LISTED_PERIODS:
            rows = _recursion(calendar, Timeline(study, analysis, calendar.size - 1), counts)
            yield from ((name, *row) for row in rows)


def _weighted(calendar: Calendar, name: str, period: int) -> Row:
    study, reading = calendar.study, calendar.study.analysis_reading(name)
    if study.outcome.value and period < calendar.size - 1:
        return ()
    outcome = str(study.outcome_column)
    reads = calendar.reads(reading.nodes, period) if reading else ""
    return calendar.cell(outcome, period), reads, _factors(calendar, period, 0, study.place(outcome))


def _factors(calendar: Calendar, period: int, offset: int, place: int) -> str:
    """The cells whose probabilities come before a place in the period that is `offset` from this one."""
    study = calendar.study
    reach = {name: offset - (study.place(name) >= place) for name in study.weight_models}
    cells = (calendar.cell(name, period, last, since=0) for name, last in reach.items() if period + last >= 0)
    return ", ".join(filter(None, cells)) or "nothing"


def _recursion(calendar: Calendar, timeline: Timeline, counts: Counts | None) -> Iterator[Row]:
    """The stages for the latest time that is asked for. An earlier time joins at its own period."""
    study, last, losses = calendar.study, timeline.last, _losses(timeline, counts)
    if calendar.grid and timeline.analysis.times and study.outcome.event:
        last = max(min(int(max(timeline.analysis.times) - calendar.grid.start) // calendar.grid.step, last), 0)
    periods: list[list[Row]] = [[] for _ in range(last + 2)]
    for stage in timeline.stages(int(timeline.moment(last, study.endpoints[-1])), losses):
        if stage.row >= 0:
            periods[stage.row + (stage.period >= 0)].append(_stage(calendar, timeline, stage, last))
    yield from (("before the first decision", *row) for row in periods[0])
    yield from ((span, *row) for span, rows in calendar.runs(periods[1:]) for row in rows)


def _stage(calendar: Calendar, timeline: Timeline, stage: Stage, last: int) -> Row:
    study, analysis, period = calendar.study, timeline.analysis, stage.row
    seen = [
        calendar.cell(name, period, at - period)
        for at in (period, period + 1)
        for name in study.endpoints
        if stage.seen <= timeline.moment(at, name) < stage.until and (study.outcome.event or at == last)
    ]
    final = stage.until > timeline.moment(last, study.endpoints[-1])
    inputs = [node for node in timeline.formula(stage).inputs if not isinstance(node, Earlier)]
    among = ", as recorded, among survivors who stay" * (not stage.on_path and stage.period >= 0)
    at, place = divmod(stage.weighed, timeline.width)
    return (
        ", or else ".join(seen if final else [*seen, "Q"]),
        calendar.reads(inputs, period) + ", and the period before" * (stage.early and period > 0) + among,
        _factors(calendar, period, at - period, place) if analysis.uses_weights else "",
    )


def _losses(timeline: Timeline, counts: Counts | None) -> set[int]:
    """The moments at which anybody is lost; without data, those at which somebody may be censored."""
    study, periods = timeline.study, range(timeline.last + 1)
    if counts is None:
        return {int(timeline.moment(at, name)) for at in periods for name in study.censoring}
    lost = {name: counts["ended", name] for name in study.censoring}
    lost[study.treatment.column] = counts["unrecorded", ""]
    moments = {int(timeline.moment(at, name)) for name, sizes in lost.items() for at in periods if sizes[at]}
    exits = counts["stays", ""][:-1] > counts["open", ""][1:]
    return moments | {int(timeline.moment(at, None)) for at in periods[:-1] if exits[at]}
