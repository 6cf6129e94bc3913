"""The indicator columns that define the risk sets. Everything else reads these, and filters by no logic of its own."""

import polars as pl

from riskset.language.layout import DECIDES, previous
from riskset.spec.periods.study import PeriodStudy

PERIOD = "<period>"
"""Periods since `start`: negative in history-only rows, and empty off the grid."""
REPEAT = "<repeat>"
"""An earlier row of the file has this subject and time."""
HOLED = "<holed>"
"""The subject has a row without a usable time, which may be the one that a gap lacks."""
ENTERED = "<entered>"
LIVE = "<live>"
"""No event or censoring came in an earlier row."""
OPEN = "<open>"
"""The subject has entered and is still followed when the period opens."""
REACHED = "<reached>"
"""Still followed when the moment of treatment comes."""
ELIGIBLE = "<eligible>"
"""The value of `eligibility.decision`."""
OTHERWISE = "<otherwise>"
"""The number of the level that `eligibility.otherwise` gives."""
RECORDED = "<recorded>"
"""The number of the recorded treatment level: empty if unrecorded, and INVALID if it is no level."""
UNRECORDED = "<unrecorded>"
"""Eligible and at risk, with no treatment recorded."""
LEVEL = "<level>"
"""The number of the level that history sees: the record, or `otherwise` where there is no decision and no record."""
STAYS = "<stays>"
"""Still followed when the period closes."""

INVALID = -1
ENDED = -1
"""The verdict of a subject whose follow-up ended in the history rows, and whom no entry criterion judges."""


def at_risk(column: str | None) -> str:
    """The risk set of an event, censoring or outcome column; with no column, of the end of the period."""
    return f"<at risk of {column}>" if column else STAYS


def modelled(study: PeriodStudy, column: str) -> str:
    """The risk set of a treatment or censoring model."""
    return DECIDES if column == study.treatment.column else at_risk(column)


def follows(regime: str) -> str:
    """Every treatment up to and including this period's agrees with the regime."""
    return f"<follows {regime}>"


def free(regime: str) -> str:
    """The regime accepts whatever was recorded in this period."""
    return f"<free under {regime}>"


def unknown(regime: str) -> str:
    """The subject followed until now, and the regime's treatment cannot be worked out."""
    return f"<unknown under {regime}>"


def happens(column: str) -> pl.Expr:
    """An event or a censoring that counts."""
    return pl.col(at_risk(column)) & pl.col(column).eq_missing(1)


def following(study: PeriodStudy, regime: str, place: int) -> pl.Expr:
    """A subject follows until the record differs from the path, and so stays in that period's earlier risk sets."""
    return pl.col(follows(regime)) if place > study.decision_place else previous(pl.col(follows(regime)), True)


def followers(study: PeriodStudy, regime: str, column: str | None) -> pl.Expr:
    """A regime's followers in a column's risk set."""
    return pl.col(at_risk(column)) & following(study, regime, study.place(column))
