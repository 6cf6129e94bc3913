"""How many subjects, rows and events are left after each step from the file to the risk sets."""

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import ENDED, ENTERED, OPEN, PERIOD, REPEAT, at_risk, followers
from riskset.cohort.periods.grid import beyond_end
from riskset.cohort.subjects import FILE as FILE
from riskset.cohort.subjects import UNSELECTED as UNSELECTED
from riskset.cohort.subjects import VERDICT
from riskset.cohort.subjects import failing as failing
from riskset.language.evaluate import Evaluator
from riskset.language.layout import DECIDES, SUBJECT, flags_in
from riskset.language.syntax import column
from riskset.numerics.arrays import Array
from riskset.spec.periods.analyses import RegimeAnalysis
from riskset.spec.periods.study import PeriodStudy

Flow = dict[str, Array]
"""Subjects, rows and events, by step. Each step is named for what it takes out, and holds what is left."""

KEYLESS = "with an empty, off-grid or repeated key"
AFTER_END = "after `end`"
BEFORE_START = "followed only before `start`"
HISTORY = "history rows, before `start`"
AFTER_FOLLOW_UP = "rows after follow-up ended"


def sizes(frame: pl.DataFrame, study: PeriodStudy, masks: dict[str, pl.Expr]) -> Flow:
    """Of some sets of rows in an arranged table. Rows without a subject are nobody's."""
    event = study.outcome.event
    events = Evaluator(frame, study.full_scope).number(column(event)) == 1 if event else pl.Series([False])
    numbers, unnamed = frame[SUBJECT], frame[study.data.subject].is_null()

    def size(mask: pl.Series) -> Array:
        if mask.all():
            subjects = numbers[-1] + 1 if frame.height else 0
        else:
            kept = numbers.filter(mask)
            subjects = int((kept[1:] != kept[:-1]).sum()) + (len(kept) > 0)
        return np.array([subjects - (unnamed & mask).any(), mask.sum(), (events & mask).sum()], np.int64)

    return dict(zip(masks, map(size, flags_in(frame, masks.values())), strict=True))


def key_steps(study: PeriodStudy) -> dict[str, pl.Expr]:
    """On all selected rows, once placed on the grid."""
    beyond = beyond_end(study)
    keyed = pl.col(study.data.subject).is_not_null() & (beyond | pl.col(PERIOD).is_not_null() & ~pl.col(REPEAT))
    return {UNSELECTED: pl.lit(True), KEYLESS: keyed, AFTER_END: keyed & ~beyond}


def entry_steps(study: PeriodStudy) -> dict[str, pl.Expr]:
    """On the usable rows, with their risk sets."""
    criteria = enumerate(study.eligibility.entry)
    return {
        BEFORE_START: pl.col(VERDICT).ne_missing(ENDED),
        **{failing(name): pl.col(ENTERED) | (pl.col(VERDICT) > number) for number, name in criteria},
        HISTORY: pl.col(ENTERED) & (pl.col(PERIOD) >= 0),
        AFTER_FOLLOW_UP: pl.col(OPEN),
    }


def model_sets(study: PeriodStudy) -> dict[str, pl.Expr]:
    """The rows that each model is fitted on."""
    analyses = (each for each in study.analyses.values() if isinstance(each, RegimeAnalysis) and each.uses_followers)
    regimes = dict.fromkeys(name for analysis in analyses for name in study.regimes_of(analysis))
    return {
        f"decisions on `{study.treatment.column}`": pl.col(DECIDES),
        **{f"at risk of `{name}`": pl.col(at_risk(name)) for name in study.stops},
        **{f"at risk and following `{name}`": followers(study, name, study.outcome_column) for name in regimes},
    }
