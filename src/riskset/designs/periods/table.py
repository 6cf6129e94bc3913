"""The person-period table as users get it."""

from collections.abc import Iterable

import polars as pl

from riskset.cohort.periods.columns import ELIGIBLE, OPEN, REACHED, at_risk, follows
from riskset.language.evaluate import Evaluator
from riskset.language.layout import DECIDES, ROW
from riskset.language.signatures import CLUSTER
from riskset.language.syntax import column
from riskset.spec.periods.study import REGIME, PeriodStudy

NAME = "person_periods"


def built_rows(study: PeriodStudy, frame: pl.DataFrame) -> pl.DataFrame:
    """Keys, indicators, and every column and variable of the study."""
    values = Evaluator(frame, study.scope)
    variables = [
        name
        for name in study.variables
        if not (study.clones and REGIME in study.scope.columns(column(name)))
        if all(call.key in frame for call in study.scope.calls(CLUSTER, column(name)))
    ]
    return user_rows(study, frame, [values(column(name)).alias(name) for name in [*study.columns(), *variables]], [])


def user_rows(
    study: PeriodStudy, frame: pl.DataFrame, data: Iterable[pl.Series], fitted: Iterable[pl.Series]
) -> pl.DataFrame:
    """The open periods. A column of the data whose name is taken gets the prefix `data.`."""
    outcomes = [*study.stops, *filter(None, [study.outcome.value])]
    indicators = {
        "source_row": ROW,
        "eligible": ELIGIBLE,
        "reaches_treatment": REACHED,
        f"at_risk.{study.treatment.column}": DECIDES,
        **{f"at_risk.{name}": at_risk(name) for name in outcomes},
        **{f"follows.{name}": follows(name) for name in study.regimes},
    }
    own = [*(frame[source].alias(name) for name, source in indicators.items()), *fitted]
    roles = [study.data.subject, study.timing.index, study.treatment.column, *outcomes]
    given = {each.name: each for each in [*frame.select(roles), *data]}
    taken = {each.name for each in own}
    columns = [_plain(each).alias(f"data.{name}" if name in taken else name) for name, each in given.items()]
    table = pl.DataFrame([*columns, *own])
    return table if frame[OPEN].all() else table.filter(frame[OPEN])


def _plain(values: pl.Series) -> pl.Series:
    """Parts hold numbers in the smallest type that suits each; a file needs one type for all."""
    return values.cast(pl.Float64) if values.dtype.is_numeric() else values
