"""The person-period table as users get it."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import ELIGIBLE, OPEN, REACHED, at_risk, follows, modelled
from riskset.estimators.periods.probabilities import Chances
from riskset.estimators.periods.weights import Copies
from riskset.language.evaluate import Evaluator
from riskset.language.layout import DECIDES, ROW
from riskset.language.signatures import CLUSTER
from riskset.language.syntax import column
from riskset.numerics.arrays import Array
from riskset.spec.periods.study import REGIME, PeriodStudy
from riskset.spec.study import Role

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


def without_covariates(study: PeriodStudy, frame: pl.DataFrame) -> pl.DataFrame:
    """What `fitted_rows` needs."""
    names = [*_roles(study), *_indicators(study).values(), OPEN, at_risk(study.outcome_column), study.data.weight]
    return pl.DataFrame([frame[name] for name in dict.fromkeys(names) if name])


def fitted_rows(
    study: PeriodStudy, frame: pl.DataFrame, chances: Chances, copies: Copies, weights: Array
) -> pl.DataFrame:
    """Keys, indicators, the probabilities of what was observed, and the outcome's weight with the sampling weight."""
    weight = np.zeros(frame.height)
    weight[copies.rows] = weights[0]
    if study.data.weight:
        weight *= frame[study.data.weight].to_numpy()
    within_risk_set = _within(pl.Series("weight", weight), frame[at_risk(study.outcome_column)])
    return user_rows(study, frame, [], [*chance_columns(study, frame, chances), within_risk_set])


def chance_columns(study: PeriodStudy, frame: pl.DataFrame, chances: Chances) -> Iterator[pl.Series]:
    """Each weight model's probability of what was recorded, in its risk set."""
    for name, models in study.weight_models.items():
        for numerator in (False, True)[: 1 + bool(models.numerator)]:
            values = chances[name, numerator][0] if (name, numerator) in chances else np.ones(frame.height)
            label = f"{'numerator' if numerator else 'probability'}.{name}"
            yield _within(pl.Series(label, values), frame[modelled(study, name)])


def _within(values: pl.Series, rows: pl.Series) -> pl.Series:
    return values if rows.all() else pl.select(pl.when(rows).then(values)).to_series()


def user_rows(
    study: PeriodStudy, frame: pl.DataFrame, data: Iterable[pl.Series], fitted: Iterable[pl.Series]
) -> pl.DataFrame:
    """The open periods. A column of the data whose name is taken gets the prefix `data.`."""
    own = [*(frame[source].alias(name) for name, source in _indicators(study).items()), *fitted]
    given = {each.name: each for each in [*frame.select(_roles(study)), *data]}
    taken = {each.name for each in own}
    indicator = [name for name, role in study.roles().items() if role == Role.INDICATOR]
    types = {study.timing.index: pl.Int64, **dict.fromkeys(indicator, pl.Int8)}
    columns = [
        _plain(each, types.get(name, pl.Float64)).alias(f"data.{name}" if name in taken else name)
        for name, each in given.items()
    ]
    table = pl.DataFrame([*columns, *own])
    return table if frame[OPEN].all() else table.filter(frame[OPEN])


def _outcomes(study: PeriodStudy) -> list[str]:
    return [*study.stops, *filter(None, [study.outcome.value])]


def _roles(study: PeriodStudy) -> list[str]:
    return [study.data.subject, study.timing.index, study.treatment.column, *_outcomes(study)]


def _indicators(study: PeriodStudy) -> dict[str, str]:
    return {
        "source_row": ROW,
        "eligible": ELIGIBLE,
        "reaches_treatment": REACHED,
        f"at_risk.{study.treatment.column}": DECIDES,
        **{f"at_risk.{name}": at_risk(name) for name in _outcomes(study)},
        **{f"follows.{name}": follows(name) for name in study.regimes},
    }


def _plain(values: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    """Parts hold numbers in the smallest type that suits each; a file needs one type for all."""
    return values.cast(dtype, strict=False) if values.dtype.is_numeric() else values
