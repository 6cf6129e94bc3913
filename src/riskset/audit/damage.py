"""Columns that mark where an earlier fault has spoilt a subject's record, so that it is not blamed again.

Each mark stems from an error, so nothing that it hides can reach a fit.
"""

import polars as pl

from riskset.cohort.periods.columns import ENTERED, LEVEL, PERIOD, REACHED, at_risk
from riskset.language.layout import FOLLOWED, OPENS, POSITION, previous, so_far_in
from riskset.language.syntax import Node
from riskset.spec.periods.study import PeriodStudy

SKIPS = "<skips>"
"""The row does not follow on from the subject's previous one."""
LATE = "<late>"
"""The subject's follow-up starts in this row, and should have started before."""
GAPPED = "<gapped>"
"""A period up to now is absent."""
BROKEN_HISTORY = "<broken history>"
"""An earlier period is absent, or its treatment unknown."""
MAY_HAVE_ENDED = "<may have ended>"
"""An event or censoring cell up to now is invalid, so empty cells may be in order."""


def is_indicator(column: str) -> pl.Expr:
    return pl.col(column).eq_missing(0) | pl.col(column).eq_missing(1)


def is_invalid(column: str) -> pl.Expr:
    return pl.col(column).is_not_null() & ~is_indicator(column)


def reads_history(study: PeriodStudy, *nodes: Node) -> bool:
    """Whether a gap can spoil their values."""
    return any(use.history for use in study.scope.uses(*nodes))


def with_damage(frame: pl.DataFrame, study: PeriodStudy, look_back: int) -> pl.DataFrame:
    """`look_back` is how many history rows those who enter must have."""
    period = pl.col(PERIOD)
    frame = frame.with_columns(
        # Periods rise within a subject, so the subtraction cannot overflow where it counts.
        (~OPENS & (period - 1 != period.shift())).alias(SKIPS),
        ((pl.col(FOLLOWED) == 0) & (period > 0) & (not study.timing.late_entry)).alias(LATE),
    )
    short = (pl.col(FOLLOWED) == 0) & pl.col(ENTERED) & (pl.col(POSITION) < look_back)
    gapped = so_far_in(frame, pl.col(SKIPS) | pl.col(LATE) | short)
    unknown = so_far_in(frame, previous(pl.col(REACHED) & pl.col(LEVEL).is_null(), False))
    invalid = pl.any_horizontal(period.is_null(), *(pl.col(at_risk(stop)) & is_invalid(stop) for stop in study.stops))
    marks = {GAPPED: gapped, BROKEN_HISTORY: gapped | unknown, MAY_HAVE_ENDED: so_far_in(frame, invalid)}
    return frame.hstack([values.alias(name) for name, values in marks.items()])
