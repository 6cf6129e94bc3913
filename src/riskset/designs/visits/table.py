"""The table of visits as users get it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from riskset.cohort.visits.schedule import ARM, IN_STUDY, LEFT, SEEN, asked
from riskset.estimators.visits.likelihood import Maximum
from riskset.language.evaluate import Evaluator
from riskset.language.layout import ROW
from riskset.language.syntax import column
from riskset.numerics.arrays import Array
from riskset.numerics.families import expit
from riskset.numerics.latent import contributions
from riskset.numerics.panel import Panel
from riskset.spec.visits.study import DROPPED, VisitStudy

NAME = "visits"


def built_rows(study: VisitStudy, frame: pl.DataFrame, *fitted: Sequence[pl.Series]) -> pl.DataFrame:
    """Keys, every column and variable of the study, and indicators. A column whose name is taken gets `data.`."""
    own = frame.select(
        pl.col(ROW).cast(pl.Int64).alias("source_row"),
        pl.col(SEEN).alias("seen"),
        pl.col(IN_STUDY).alias("in_study"),
        pl.col(LEFT).alias(DROPPED),
        asked("dropout").alias("at_risk.dropout"),
        asked("intermittent").alias("at_risk.intermittent"),
    ).with_columns(each for columns in fitted for each in columns)
    values = Evaluator(frame, study.scope)
    roles = [study.data.subject, study.timing.index, study.treatment.column, study.outcome.value]
    data = {name: values(column(name)) for name in [*roles, *study.columns(), *study.variables]}
    # Parts hold numbers in the smallest type that suits each; a file needs one type for all.
    return pl.DataFrame(
        (x.cast(pl.Float64) if x.dtype.is_numeric() else x).alias(f"data.{name}" if name in own else name)
        for name, x in data.items()
    ).hstack(own)


def treatment_columns(frame: pl.DataFrame, probabilities: Array) -> list[pl.Series]:
    subject = np.arange(frame.height) * probabilities.shape[1] // max(frame.height, 1)
    return [pl.Series("probability.treatment", probabilities[frame[ARM].to_numpy(), subject])]


def fitted_columns(name: str, best: Maximum, scale: float, visits: int, blocks: list[Panel]) -> list[pl.Series]:
    """The outcome's mean and the probability of response, at the subject's expected latent effects."""
    outcome, response = np.empty((2, sum(len(panel.subject) for panel in blocks), visits))
    for panel in blocks:
        found = contributions(best.shape, best.theta, panel, best.order)
        mean = found.outcome if best.shape.gaussian else expit(found.outcome)
        delta = best.shape.unpack(best.theta).delta[panel.arm]
        chance = expit(found.response + delta * np.where(panel.seen, panel.y, mean))
        outcome[panel.subject], response[panel.subject] = mean.T * scale, np.where(panel.sign, chance, np.nan).T
    columns = {f"fitted.{name}": outcome} | ({f"probability.{name}": response} if best.shape.responds else {})
    return [pl.Series(label, values.ravel(), nan_to_null=True) for label, values in columns.items()]
