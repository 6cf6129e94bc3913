"""From a part's rows to its risk sets: the one place where timing and eligibility become indicator columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import (
    ELIGIBLE,
    ENDED,
    ENTERED,
    HOLED,
    INVALID,
    LEVEL,
    LIVE,
    OPEN,
    OTHERWISE,
    PERIOD,
    REACHED,
    RECORDED,
    REPEAT,
    STAYS,
    UNRECORDED,
    at_risk,
)
from riskset.cohort.periods.grid import Grid, beyond_end
from riskset.cohort.periods.regimes import adherence
from riskset.cohort.periods.treatment import evaluate_level, recorded_levels, run_forward, with_levels
from riskset.cohort.subjects import VERDICT, judge_entry, renumber, with_derived
from riskset.language.evaluate import Evaluator
from riskset.language.layout import (
    CLOSES,
    DECIDES,
    FOLLOWED,
    INDEX,
    POSITION,
    SUBJECT,
    TURN,
    anywhere,
    previous,
    so_far_in,
)
from riskset.language.signatures import CLUSTER
from riskset.language.syntax import Call
from riskset.spec.periods.study import PeriodStudy


def usable_rows(frame: pl.DataFrame, study: PeriodStudy, grid: Grid) -> pl.DataFrame:
    """The rows that have a subject and a period of their own, up to `end`, of subjects with any from `start` on."""
    period = pl.col(PERIOD)
    holed = anywhere(period.is_null() & ~beyond_end(study)) if frame[PERIOD].has_nulls() else pl.lit(False)
    frame = frame.with_columns(holed.alias(HOLED))
    frame = renumber(frame, pl.col(study.data.subject).is_not_null() & (period < grid.size) & ~pl.col(REPEAT))
    if not (frame[PERIOD] < 0).any():
        return frame.with_columns(frame[POSITION].alias(FOLLOWED))
    frame = renumber(frame, pl.when(CLOSES).then(period >= 0).backward_fill())
    subject, position = frame[SUBJECT].to_numpy(), frame[POSITION].to_numpy()
    history = np.bincount(frame[SUBJECT].filter(frame[PERIOD] < 0).to_numpy(), minlength=subject.max(initial=0) + 1)
    return frame.with_columns(pl.Series(FOLLOWED, position - history.astype(position.dtype)[subject]))


def cluster_calls(study: PeriodStudy) -> list[Call]:
    nodes = [*(node for reading in study.readings() for node in reading.nodes), *study.scope.variables.values()]
    return study.scope.calls(CLUSTER, *nodes)


def risk_sets(frame: pl.DataFrame, study: PeriodStudy, calls: Sequence[Call]) -> pl.DataFrame:
    """Add every indicator of `columns` to usable rows, and the values of the study's `cluster_calls`."""
    frame = _treatment_history(with_derived(frame, study), study)
    values = Evaluator(frame, study.scope)
    frame = frame.hstack(
        [values.truth(study.decision).alias(ELIGIBLE), evaluate_level(values, study.otherwise, study).alias(OTHERWISE)]
    )
    frame = _follow_up(judge_entry(frame, study), study)
    frame = _with_cluster_history(frame, study, calls) if calls else frame
    values = Evaluator(frame, study.scope)
    return frame.hstack([column for name in study.regimes for column in adherence(values, study, name)])


def _treatment_history(frame: pl.DataFrame, study: PeriodStudy) -> pl.DataFrame:
    """Where no decision exists and treatment is empty, history sees `otherwise`."""
    frame = frame.hstack([recorded_levels(frame, study).alias(RECORDED)])
    recorded, invalid = frame[RECORDED], frame[RECORDED] == INVALID
    frame = with_levels(frame, recorded.set(invalid.fill_null(False), None) if invalid.any() else recorded, study)
    if not study.eligibility.decision or not recorded.has_nulls():
        return frame
    empty = recorded.is_null()

    def fill(rows: pl.DataFrame) -> pl.Series:
        values = Evaluator(rows, study.scope)
        otherwise = pl.lit(evaluate_level(values, study.otherwise, study))
        return rows.select(pl.when(pl.lit(~values.truth(study.decision))).then(otherwise)).to_series()

    guess = frame[LEVEL].forward_fill().zip_with(empty, frame[LEVEL])
    return run_forward(with_levels(frame, guess, study), study, empty, fill)


def _follow_up(frame: pl.DataFrame, study: PeriodStudy) -> pl.DataFrame:
    """A row is in a column's risk set if nothing ended follow-up in an earlier period, or earlier in this one."""
    ends = {study.place(stop): pl.col(stop).eq_missing(1) for stop in study.stops}
    unrecorded = pl.col(ELIGIBLE).fill_null(False) & pl.col(RECORDED).is_null()
    if study.treatment.missing == "censor":
        ends[study.decision_place] = unrecorded & (pl.col(PERIOD) >= 0)

    def reaches(place: int) -> pl.Expr:
        return pl.all_horizontal(OPEN, *(~end for at, end in ends.items() if at < place))

    over = previous(pl.any_horizontal(pl.col(PERIOD).is_null(), *ends.values()), False)
    frame = frame.hstack([(~so_far_in(frame, over)).alias(LIVE)])
    if (frame[PERIOD] < 0).any():
        alive = pl.col(LIVE).gather(INDEX - pl.col(FOLLOWED))
        frame = frame.with_columns(pl.when(alive).then(VERDICT).otherwise(pl.lit(ENDED, pl.Int16)).alias(VERDICT))
    entered = frame[VERDICT].is_null()
    frame = frame.hstack([entered.alias(ENTERED), (entered & frame[LIVE] & (frame[PERIOD] >= 0)).alias(OPEN)])
    reached = reaches(study.decision_place)
    return frame.with_columns(
        reached.alias(REACHED),
        (reached & unrecorded).alias(UNRECORDED),
        (reached & pl.col(ELIGIBLE).fill_null(False) & (pl.col(RECORDED) >= 0).fill_null(False)).alias(DECIDES),
        reaches(study.place(None)).alias(STAYS),
        *(
            reaches(study.place(name)).alias(at_risk(name))
            for name in filter(None, [*study.stops, study.outcome.value])
        ),
    )


def _with_cluster_history(frame: pl.DataFrame, study: PeriodStudy, calls: Sequence[Call]) -> pl.DataFrame:
    subject = pl.col(study.data.subject).cast(pl.String)
    queue = [pl.col(study.data.cluster_order)] if study.data.cluster_order else []
    # Ids are text, but those that are numbers take their turns in numerical order.
    keys = [pl.col(PERIOD), *queue, subject.cast(pl.Float64, strict=False), subject]
    turn = pl.arg_sort_by([key.alias(str(at)) for at, key in enumerate(keys)], nulls_last=True).arg_sort()
    return frame.with_columns(Evaluator(frame.with_columns(turn.alias(TURN)), study.scope).table(calls))
