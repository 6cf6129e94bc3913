"""Rules about how follow-up ends in person-period data, and what is recorded afterwards."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.damage import is_indicator
from riskset.audit.findings import Rule
from riskset.cohort.periods.columns import ENDED, HOLED, LIVE, PERIOD, STAYS, happens
from riskset.cohort.periods.grid import Grid
from riskset.cohort.subjects import VERDICT
from riskset.language.layout import CLOSES, earlier
from riskset.language.text import locate
from riskset.spec.periods.study import PeriodStudy

AFTER_EVENT = Rule(
    "after-event",
    "error",
    detects="A row after the event says event-free, or a row after the competing event has its event cell filled.",
    bias="Either the event or the later row is wrong. Other tools would count the row as time at risk.",
    remedy="remove the rows after the event, or leave their event cell empty",
    failing="id,month,died\n7,0,1\n7,1,0",
    mended="id,month,died\n7,0,1\n7,1,",
)
AFTER_CENSORING = Rule(
    "after-censoring",
    "error",
    detects="A row after censoring has its event cell filled.",
    bias="Either the censoring or the later row is wrong. Other tools would count unobserved time as event-free.",
    remedy="remove the rows after censoring, or leave their event cell empty",
    failing="id,month,dropout,died\n7,0,1,\n7,1,1,0",
    mended="id,month,dropout,died\n7,0,1,\n7,1,1,",
)
EVENT_DISCARDED = Rule(
    "event-discarded",
    "error",
    detects="An event is recorded in the period of a censoring that `order` puts before it.",
    bias="The event would not count. If dying is what ends enrolment, most deaths vanish.",
    remedy="put the event before the censoring in `timing.order`, or clear the censoring where the event caused it",
    failing="id,month,dropout,died\n7,0,1,1",
    mended="timing: {order: [cd4, haart, died, dropout]}\n\nid,month,dropout,died\n7,0,1,1",
)
TIED_EVENTS = Rule(
    "tied-events",
    "warning",
    detects="The event is recorded in the period of a competing event that `order` puts before it.",
    bias="The event does not count, so its risk is understated if it really came first.",
    remedy="put the event first in `timing.order`, or clear the one that came second",
    failing="""
        timing: {order: [cd4, haart, dropout, died, aids]}
        outcome: {event: aids, competing: died}

        id,month,aids,died
        7,0,1,1
    """,
    mended="""
        timing: {order: [cd4, haart, dropout, aids, died]}
        outcome: {event: aids, competing: died}

        id,month,aids,died
        7,0,1,1
    """,
)
UNEXPLAINED_EXIT = Rule(
    "unexplained-exit",
    "warning",
    detects="Follow-up stops before the last period, without an event or censoring. The last row counts.",
    bias="No weight makes up for these subjects, so their leaving must be unrelated to their risk.",
    remedy="record them in a censoring column with a model, or declare `timing.administrative_exit: true`",
    failing="timing: {end: 2}\n\nid,month,dropout\n7,0,0\n7,1,0",
    mended="timing: {end: 2}\n\nid,month,dropout\n7,0,0\n7,1,1",
)


def exit_check(study: PeriodStudy, grid: Grid) -> Check:
    period, administrative = pl.col(PERIOD), study.timing.administrative_exit
    sound = pl.all_horizontal(STAYS, *map(is_indicator, study.stops)) & ~pl.col(HOLED)
    return Check(
        UNEXPLAINED_EXIT,
        sound & CLOSES & (period < grid.size - 1) & ~grid.has_stray(1),
        f"follow-up stops before `{study.timing.index}` {grid.times[-1]}, without an event or censoring",
        study.locate("timing", "administrative_exit"),
        "nothing, if leaving is unrelated to risk" if administrative else "",
        "note" if administrative else None,
    )


def ending_checks(study: PeriodStudy) -> Iterator[Check]:
    if not (event := study.outcome.event):
        return
    cell, over = pl.col(event), ~pl.col(LIVE)
    filled = (pl.col(VERDICT).fill_null(ENDED) == ENDED) & over & cell.is_not_null()
    for stop in study.stops:
        # Risk sets start at `start`, but follow-up can also end in the history rows.
        before = (pl.col(other).ne_missing(1) for other in study.stops[: study.stops.index(stop)])
        counted = happens(stop) | pl.all_horizontal(LIVE, pl.col(PERIOD) < 0, pl.col(stop).eq_missing(1), *before)
        # A 1 that is carried on from the last row is the same event, whether or not it counted there.
        carried = (cell == 1) & earlier(counted & cell.eq_missing(1))
        rule = AFTER_CENSORING if stop in study.censoring else AFTER_EVENT
        said = "says event-free" if stop == event else f"has its `{event}` cell filled"
        yield Check(
            rule, filled & earlier(counted) & ~carried, f"a row after `{stop}` {said}", locate(stop), screen=over
        )
        for lost in study.events if stop != event else ():
            if study.place(stop) < study.place(lost):
                rule = EVENT_DISCARDED if stop in study.censoring else TIED_EVENTS
                message = f"`{lost}` is recorded in the period of `{stop}`, which comes first, so it would not count"
                yield Check(rule, happens(stop) & pl.col(lost).eq_missing(1), message, study.locate("timing", "order"))
