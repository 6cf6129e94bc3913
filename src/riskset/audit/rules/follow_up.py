"""Rules about the course of follow-up in person-period data: its keys, start, gaps and cells."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.damage import LATE, SKIPS, is_indicator, is_invalid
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
    at_risk,
)
from riskset.cohort.periods.grid import Grid, beyond_end
from riskset.cohort.subjects import UNDECIDED
from riskset.errors import listing
from riskset.language.layout import FOLLOWED
from riskset.language.text import locate
from riskset.spec.periods.study import PeriodStudy

PERIOD_GAP = Rule(
    "period-gap",
    "error",
    detects="A period is skipped during follow-up or the history before it. The row after the gap counts.",
    bias="Closing the gap would shift every later period, and lag() would read the wrong one.",
    remedy="add the missing rows, or end follow-up at the gap with a censoring column",
    fixed=True,
    failing="id,month\n7,0\n7,2",
    mended="id,month\n7,0\n7,1\n7,2",
)
LATE_START = Rule(
    "late-start",
    "error",
    detects="A subject's first row of follow-up is after `start`.",
    bias="The subject had to survive until then, and the decisions before it are missing from the weight.",
    remedy="count time from each subject's entry, or declare `timing.late_entry: true`",
    fixed=True,
    failing="id,month\n7,0\n7,1\n8,1",
    mended="timing: {late_entry: true}\n\nid,month\n7,0\n7,1\n8,1",
)
INVALID_INDICATOR = Rule(
    "invalid-indicator",
    "error",
    detects="An event, censoring or treatment value is outside its levels.",
    bias="A code such as 2 or 9 would be read as no event, or as a dose.",
    remedy="recode the value, or define the indicator under `variables`, as in `status == 2`",
    fixed=True,
    failing="id,month,died\n7,0,0\n7,1,2",
    mended="id,month,died\n7,0,0\n7,1,1",
)
MISSING_OUTCOME = Rule(
    "missing-outcome",
    "error",
    detects="An event, censoring or outcome cell is empty for someone in its risk set.",
    bias="Taking empty for event-free counts time in which nothing could be seen.",
    remedy="fill in the cell, or record a censoring that comes before it in `timing.order`",
    fixed=True,
    failing="id,month,dropout,died\n7,0,0,0\n7,1,0,",
    mended="id,month,dropout,died\n7,0,0,0\n7,1,1,",
)


def period_key_checks(study: PeriodStudy, grid: Grid) -> list[Check]:
    """On all rows, once placed on the grid."""
    index = study.timing.index
    keyed = pl.col(index).is_not_null() & pl.col(study.data.subject).is_not_null()
    beyond = beyond_end(study)
    off_grid = f"`{index}` is not {grid.start} plus a multiple of {grid.step}"
    return [
        *key_checks(study, index),
        Check(OFF_GRID_TIME, keyed & pl.col(PERIOD).is_null() & ~beyond, off_grid, locate(index)),
        Check(
            DUPLICATE_PERIOD, pl.col(REPEAT) & ~beyond, f"a subject has this `{index}` more than once", locate(index)
        ),
    ]


def start_and_gap_checks(study: PeriodStudy, grid: Grid) -> Iterator[Check]:
    index, late = study.timing.index, pl.col(LATE)
    unexplained = ~pl.col(HOLED) & ~grid.has_stray(-1)
    matters = pl.col(LIVE) & (pl.col(ENTERED) | (pl.col(FOLLOWED) <= 0))
    gap = pl.col(SKIPS) & matters & unexplained & ~late
    yield Check(PERIOD_GAP, gap, f"`{index}` skips a period", locate(index), screen=SKIPS)
    message = f"a subject's follow-up starts after `{index}` {grid.start}"
    yield Check(LATE_START, late & pl.col(OPEN) & unexplained, message, study.locate("timing", "start"), screen=LATE)


def cell_checks(study: PeriodStudy, grid: Grid) -> Iterator[Check]:
    treatment, history = study.treatment, (pl.col(ENTERED) | pl.col(UNDECIDED)) & pl.col(LIVE) & (pl.col(PERIOD) < 0)
    invalid = (pl.col(REACHED) | history) & pl.col(RECORDED).eq_missing(INVALID)
    message = f"`{treatment.column}` is not one of {listing(treatment.levels)}"
    remedy = "list its values under `treatment.levels`, or recode them"
    yield Check(INVALID_INDICATOR, invalid, message, locate(treatment.column), remedy)
    for stop in study.stops:
        cell, rows = pl.col(stop), pl.col(at_risk(stop))
        invalid = (rows | history) & is_invalid(stop)
        yield Check(INVALID_INDICATOR, invalid, f"`{stop}` is not 0 or 1", locate(stop), screen=is_invalid(stop))
        # After an invalid or empty cell, nobody can say whether the rest of the row was still followed.
        sound = pl.all_horizontal(rows, *(is_indicator(each) for each in study.stops[: study.stops.index(stop)]))
        yield Check(MISSING_OUTCOME, sound & cell.is_null(), f"`{stop}` is empty for someone at risk", locate(stop))
    if (value := study.outcome.value) and study.analyses:
        empty = ~pl.col(value).cast(pl.Float64).is_finite().fill_null(False)
        last = pl.col(at_risk(value)) & (pl.col(PERIOD) == grid.size - 1)
        yield Check(
            MISSING_OUTCOME, last & empty, f"`{value}` is empty or not finite in the last period", locate(value)
        )
