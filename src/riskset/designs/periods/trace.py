"""One subject, period by period. These tables are patient-level data."""

from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.periods.columns import ELIGIBLE, OPEN, REACHED, at_risk, followers, follows, free
from riskset.cohort.periods.regimes import on_path
from riskset.data.ids import is_subject
from riskset.designs.periods.table import chance_columns
from riskset.estimators.periods.method import Weighted
from riskset.estimators.periods.probabilities import Chances, fit_probabilities
from riskset.estimators.periods.weights import running_weights
from riskset.language.evaluate import Evaluator
from riskset.language.layout import ROW
from riskset.language.signatures import CLUSTER
from riskset.language.syntax import column
from riskset.language.values import show
from riskset.numerics.arrays import Array
from riskset.results import Table
from riskset.spec.periods.study import PeriodStudy


def trace_subject(cohort: Cohort, subject: str) -> list[Table]:
    study = cohort.study
    if not cohort.rows.total(lambda frame: is_subject(frame[study.data.subject], subject).any()):
        return []
    probabilities = fit_probabilities(cohort)[0]
    ((frame, chances),) = cohort.rows.total(partial(_rows_of, study, subject), probabilities.chances)
    limits = Weighted(probabilities).outcome.limits.ravel() if study.weights.truncate else np.array([0, np.inf])
    tables = [*_history(study, frame), _decisions(study, frame, chances, limits)]
    return [*tables, *_paths(study, frame, chances), _deviations(study, frame)] if study.regimes else tables


def _rows_of(
    study: PeriodStudy, subject: str, frame: pl.DataFrame, chances: Chances
) -> list[tuple[pl.DataFrame, Chances]]:
    rows = is_subject(frame[study.data.subject], subject).arg_true().to_numpy()
    return [(frame[rows], {key: each[:, rows] for key, each in chances.items()})] if len(rows) else []


def _table(study: PeriodStudy, frame: pl.DataFrame, columns: dict[str, pl.Expr]) -> pl.DataFrame:
    """Of the periods of follow-up."""
    return frame.select(pl.col(study.timing.index).alias("time"), **columns).filter(frame[OPEN])


def _history(study: PeriodStudy, frame: pl.DataFrame) -> list[Table]:
    values = Evaluator(frame, study.scope)
    variables = [
        name
        for name in study.variables
        if all(each in frame for each in study.scope.columns(column(name)))
        if all(call.key in frame for call in study.scope.calls(CLUSTER, column(name)))
    ]
    fixed = dict.fromkeys(filter(None, [*study.timing.baseline, study.data.cluster, study.data.weight]))
    names = [study.timing.index, *(name for names in study.timing.order for name in names), *variables]
    columns = {name: values(column(name)) for name in names if name not in fixed}
    history = pl.DataFrame({"source_row": frame[ROW]} | columns)
    note = "Rows before the start are history only. " * (not frame[OPEN].all())
    note += "An empty treatment shows as `otherwise` where no decision exists." * bool(study.eligibility.decision)
    baseline = pl.DataFrame({name: values(column(name)).filter(frame[OPEN])[:1] for name in fixed})
    tables = [Table("baseline", "Baseline", baseline)] if fixed else []
    return [*tables, Table("history", "History", history, note.strip())]


def _decisions(study: PeriodStudy, frame: pl.DataFrame, chances: Chances, limits: Array) -> Table:
    columns: dict[str, pl.Expr] = {
        "eligible": pl.when(REACHED).then(ELIGIBLE),
        "treatment": pl.when(REACHED).then(study.treatment.column),
    }
    columns |= {each.name: pl.lit(each) for each in chance_columns(study, frame, chances)}
    weights = running_weights(study, frame, chances, study.place(study.outcome_column), True, False)[0]
    columns["weight"] = pl.when(at_risk(study.outcome_column)).then(pl.Series(weights))
    if study.weights.truncate:
        columns["truncated"] = columns["weight"].clip(*limits)
    note = "Probabilities are of what was recorded. The weight is the outcome's, before any sampling weight."
    return Table("weights", "Decisions and running weight", _table(study, frame, columns), note)


def _paths(study: PeriodStudy, frame: pl.DataFrame, chances: Chances) -> list[Table]:
    place = study.place(study.outcome_column)
    paths: dict[str, pl.Expr] = {"recorded": pl.when(REACHED).then(study.treatment.column)}
    weights: dict[str, pl.Expr] = {}
    for name in study.regimes:
        label = f"regime {name}" if name in ("time", "recorded") else name
        running = running_weights(study, frame, chances, place, False, frame[free(name)].to_numpy())[0]
        paths[label] = pl.lit(on_path(frame, study, name)[study.treatment.column])
        weights[label] = pl.when(followers(study, name, study.outcome_column)).then(pl.Series(running))
    note = "These have no numerator and no cap, and are empty once the subject no longer follows."
    return [
        Table("paths", "Regime paths", _table(study, frame, paths)),
        Table("regime_weights", "Weights under each regime", _table(study, frame, weights), note),
    ]


def _deviations(study: PeriodStudy, frame: pl.DataFrame) -> Table:
    rows, index, treatment = [], study.timing.index, study.treatment.column
    for name in study.regimes:
        if frame[follows(name)].all():
            rows.append([name, "none", "", ""])
        else:
            cells = frame[index], frame[treatment], on_path(frame, study, name)[treatment]
            rows.append([name, *(show(each.filter(~frame[follows(name)])[0]) for each in cells)])
    table = pl.DataFrame([list(map(str, row)) for row in rows], ["regime", "time", "recorded", "path"], orient="row")
    return Table("deviations", "First deviation", table)
