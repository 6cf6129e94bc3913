"""Rules about the course of follow-up in person-period data: its start, its gaps and its end."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Rule
from riskset.audit.rules.subjects import DUPLICATE_PERIOD, OFF_GRID_TIME, key_checks
from riskset.cohort.periods.columns import (
    ENTERED,
    HOLED,
    INVALID,
    LIVE,
    OPEN,
    PERIOD,
    REACHED,
    RECORDED,
    REPEAT,
    STAYS,
    at_risk,
    happens,
)
from riskset.cohort.periods.grid import Grid
from riskset.cohort.subjects import VERDICT
from riskset.errors import listing
from riskset.language.layout import CLOSES, FOLLOWED, OPENS, earlier
from riskset.language.text import locate
from riskset.spec.periods.study import PeriodStudy

PERIOD_GAP = Rule(
    "period-gap",
    "error",
    detects="A period is skipped during follow-up or the history before it. The row after the gap counts.",
    bias="Closing the gap would shift every later period, and lag() would read the wrong one.",
    remedy="add the missing rows, or end follow-up at the gap with a censoring column",
    fixed=True,
)
LATE_START = Rule(
    "late-start",
    "error",
    detects="A subject's first row of follow-up is after `start`.",
    bias="The subject had to survive until then, and the decisions before it are missing from the weight.",
    remedy="count time from each subject's entry, or declare `timing.late_entry: true`",
    fixed=True,
)
INVALID_INDICATOR = Rule(
    "invalid-indicator",
    "error",
    detects="An event, censoring or treatment value is outside its levels.",
    bias="A code such as 2 or 9 would be read as no event, or as a dose.",
    remedy="recode the value, or define the indicator under `variables`, as in `status == 2`",
    fixed=True,
)
AFTER_EVENT = Rule(
    "after-event",
    "error",
    detects="A row after the event says event-free, or a row after the competing event has its event cell filled.",
    bias="Either the event or the later row is wrong. Other tools would count the row as time at risk.",
    remedy="remove the rows after the event, or leave their event cell empty",
)
AFTER_CENSORING = Rule(
    "after-censoring",
    "error",
    detects="A row after censoring has its event cell filled.",
    bias="Either the censoring or the later row is wrong. Other tools would count unobserved time as event-free.",
    remedy="remove the rows after censoring, or leave their event cell empty",
)
EVENT_DISCARDED = Rule(
    "event-discarded",
    "error",
    detects="An event is recorded in the period of a censoring that `order` puts before it.",
    bias="The event would not count. If dying is what ends enrolment, most deaths vanish.",
    remedy="put the event before the censoring in `timing.order`, or clear the censoring where the event caused it",
)
TIED_EVENTS = Rule(
    "tied-events",
    "warning",
    detects="The event is recorded in the period of a competing event that `order` puts before it.",
    bias="The event does not count, so its risk is understated if it really came first.",
    remedy="put the event first in `timing.order`, or clear the one that came second",
)
MISSING_OUTCOME = Rule(
    "missing-outcome",
    "error",
    detects="An event, censoring or outcome cell is empty for someone in its risk set.",
    bias="Taking empty for event-free counts time in which nothing could be seen.",
    remedy="fill in the cell, or record a censoring that comes before it in `timing.order`",
    fixed=True,
)
UNEXPLAINED_EXIT = Rule(
    "unexplained-exit",
    "warning",
    detects="Follow-up stops before the last period, without an event or censoring. The last row counts.",
    bias="No weight makes up for these subjects, so their leaving must be unrelated to their risk.",
    remedy="record them in a censoring column with a model, or declare `timing.administrative_exit: true`",
)
MEASURED_LATE = Rule(
    "measured-late",
    "error",
    detects="A timestamp is later than that of something which `order`, or the next period, puts after it.",
    bias="The declared order is untrue in these rows, so the models look ahead although the study file does not.",
    remedy="check which period each measurement belongs to, and `timing.order`",
)


def period_key_checks(study: PeriodStudy, grid: Grid) -> list[Check]:
    """On all rows, once placed on the grid."""
    index = study.timing.index
    keyed = pl.col(index).is_not_null() & pl.col(study.data.subject).is_not_null()
    beyond = pl.col(index) > study.timing.end if study.timing.end is not None else pl.lit(False)
    off_grid = f"`{index}` is not {grid.start} plus a multiple of {grid.step}"
    return [
        *key_checks(study, index),
        Check(OFF_GRID_TIME, keyed & pl.col(PERIOD).is_null() & ~beyond, off_grid, locate(index)),
        Check(
            DUPLICATE_PERIOD, pl.col(REPEAT) & ~beyond, f"a subject has this `{index}` more than once", locate(index)
        ),
    ]


def start_and_gap_checks(study: PeriodStudy, grid: Grid) -> Iterator[Check]:
    period, index = pl.col(PERIOD), study.timing.index
    late = (pl.col(FOLLOWED) == 0) & (period > 0) & (not study.timing.late_entry)
    matters = pl.col(LIVE) & (pl.col(ENTERED) | (pl.col(FOLLOWED) <= 0)) & ~pl.col(HOLED)
    skips = ~OPENS & (period.cast(pl.Int32).diff() != 1)
    yield Check(PERIOD_GAP, matters & skips & ~late, f"`{index}` skips a period", locate(index))
    message = f"a subject's follow-up starts after `{index}` {grid.start}"
    yield Check(LATE_START, late & pl.col(OPEN) & ~pl.col(HOLED), message, study.locate("timing", "start"))


def cell_checks(study: PeriodStudy, grid: Grid) -> Iterator[Check]:
    treatment, history = study.treatment, pl.col(ENTERED) & (pl.col(PERIOD) < 0)
    invalid = (pl.col(REACHED) | history) & pl.col(RECORDED).eq_missing(INVALID)
    message = f"`{treatment.column}` is not one of {listing(treatment.levels)}"
    remedy = "list its values under `treatment.levels`, or recode them"
    yield Check(INVALID_INDICATOR, invalid, message, locate(treatment.column), remedy)
    for stop in study.stops:
        cell, rows = pl.col(stop), pl.col(at_risk(stop))
        yield Check(
            INVALID_INDICATOR, rows & cell.is_not_null() & ~_is_indicator(stop), f"`{stop}` is not 0 or 1", locate(stop)
        )
        # After an invalid or empty cell, nobody can say whether the rest of the row was still followed.
        sound = pl.all_horizontal(rows, *(_is_indicator(each) for each in study.stops[: study.stops.index(stop)]))
        yield Check(MISSING_OUTCOME, sound & cell.is_null(), f"`{stop}` is empty for someone at risk", locate(stop))
    if (value := study.outcome.value) and study.analyses:
        empty = ~pl.col(value).cast(pl.Float64).is_finite().fill_null(False)
        last = pl.col(at_risk(value)) & (pl.col(PERIOD) == grid.size - 1)
        yield Check(
            MISSING_OUTCOME, last & empty, f"`{value}` is empty or not finite in the last period", locate(value)
        )


def ending_checks(study: PeriodStudy, grid: Grid) -> Iterator[Check]:
    sound = pl.all_horizontal(STAYS, *map(_is_indicator, study.stops)) & ~pl.col(HOLED)
    yield Check(
        UNEXPLAINED_EXIT,
        sound & CLOSES & (pl.col(PERIOD) < grid.size - 1),
        f"follow-up stops before `{study.timing.index}` {grid.times[-1]}, without an event or censoring",
        study.locate("timing", "administrative_exit"),
        "nothing, if leaving is unrelated to risk" if study.timing.administrative_exit else "",
        "note" if study.timing.administrative_exit else None,
    )
    if not (event := study.outcome.event):
        return
    cell = pl.col(event)
    ended = pl.col(VERDICT).is_null() & ~pl.col(LIVE) & cell.is_not_null()
    for stop in study.stops:
        # Risk sets start at `start`, but follow-up can also end in the history rows.
        before = (pl.col(other).ne_missing(1) for other in study.stops[: study.stops.index(stop)])
        counted = happens(stop) | pl.all_horizontal(LIVE, pl.col(PERIOD) < 0, pl.col(stop).eq_missing(1), *before)
        later = ended & earlier(counted)
        if stop == event:
            yield Check(AFTER_EVENT, later & (cell != 1), f"a row after `{event}` says event-free", locate(event))
            continue
        rule = AFTER_CENSORING if stop in study.censoring else AFTER_EVENT
        yield Check(rule, later, f"a row after `{stop}` has its `{event}` cell filled", locate(stop))
        for lost in study.events:
            if study.place(stop) < study.place(lost):
                rule = EVENT_DISCARDED if stop in study.censoring else TIED_EVENTS
                message = f"`{lost}` is recorded in the period of `{stop}`, which comes first, so it would not count"
                yield Check(rule, happens(stop) & pl.col(lost).eq_missing(1), message, study.locate("timing", "order"))


def timestamp_checks(study: PeriodStudy) -> Iterator[Check]:
    """The table must have each timestamp as the number `stamp(column)`, empty once follow-up has ended."""
    stamped = study.timing.measured_at
    varying = [pl.col(stamp(name)) for name in stamped if not study.is_baseline(name)]
    for name, column in stamped.items():
        after = [pl.col(stamp(other)) for other in stamped if study.place(other) > study.place(name)]
        if study.is_baseline(name):
            after = [pl.when(pl.col(FOLLOWED) == 0).then(each) for each in after]
        else:
            after += [pl.when(~CLOSES).then(each.shift(-1)) for each in varying]
        late = pl.any_horizontal(pl.col(ENTERED) & False, *(pl.col(stamp(name)) > each for each in after))
        message = f"`{column}` is later than something that should come after `{name}`"
        yield Check(MEASURED_LATE, late.fill_null(False), message, locate(column))


def stamp(column: str) -> str:
    return f"<time of {column}>"


def _is_indicator(column: str) -> pl.Expr:
    return pl.col(column).eq_missing(0) | pl.col(column).eq_missing(1)
