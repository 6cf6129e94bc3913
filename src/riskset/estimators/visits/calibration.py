"""Predicted against observed outcomes and response rates, by visit, arm and response history.

Each visit is predicted from the subject's earlier visits alone, and an outcome given that it was seen. Under the
model the differences then have mean 0 in every cell, however informative the dropout.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Units
from riskset.estimators.visits.analysis import FittedAnalysis
from riskset.estimators.visits.likelihood import Maximum
from riskset.numerics.arrays import Array, ratio, sum_by
from riskset.numerics.latent import Contributions, contributions
from riskset.numerics.panel import Panel
from riskset.results import Table
from riskset.spec.visits.sweep import table_name

HISTORIES = ["no visit missed", "a visit missed"]
MAX_VISITS = 24


def calibration(fitted: FittedAnalysis) -> Table:
    cohort, best = fitted.cohort, fitted.maxima[fitted.central]
    times, arms = np.array(cohort.study.timing.visits), len(cohort.arms)
    visits = np.unique(np.linspace(0, len(times) - 1, MAX_VISITS).round().astype(int))
    sums = fitted.model.panels.total(partial(_sums, best, visits, arms), cohort.sample.units)
    size, weight, observed, predicted, squares = sums.reshape(5, -1)
    kind, visit, arm, history = np.indices(sums.shape[1:]).reshape(4, -1)
    unit = ratio(np.where(kind == 0, fitted.model.columns.scale, 1), weight)
    frame = pl.DataFrame(
        {
            "analysis": fitted.central,
            "quantity": pl.Series(["outcome", "response"])[kind],
            "arm": pl.Series(cohort.arms)[arm],
            "history": pl.Series(HISTORIES)[history],
            "time": times[visits[visit]],
            "subjects": size.astype(int),
            "observed": observed * unit,
            "predicted": predicted * unit,
            "std_error": np.sqrt(squares) * unit,
        }
    )
    note = (
        "Each visit is predicted from the earlier ones. Agreement says nothing about the outcomes that were not seen."
    )
    title = f"{fitted.central}: observed and predicted outcomes and response rates"
    return Table(
        table_name(cohort.study, "calibration", fitted.name), title, frame.filter(pl.col("subjects") > 0), note
    )


def _sums(best: Maximum, visits: Array, arms: int, blocks: list[Panel], units: Units) -> Array:
    """By kind, visit, arm and history: subjects, weight, observed, predicted, and the variance of their difference."""
    sums = np.zeros((5, 2, len(visits), arms * 2))
    for panel in blocks:
        for at, visit in enumerate(visits):
            cell = panel.arm.astype(int) * 2 + ~panel.seen[:visit].all(axis=0)
            for kind, (rows, observed, predicted) in enumerate(_predictions(best, panel.until(visit))):
                w = units.sampling[panel.subject]
                binary = kind or not best.shape.gaussian
                variance = predicted * (1 - predicted) if binary else (observed - predicted) ** 2
                terms = np.array([np.ones(len(w)), w, w * observed, w * predicted, w**2 * np.maximum(variance, 0)])
                sums[:, kind, at] += sum_by(terms[:, rows], cell[rows], arms * 2)
    return sums.reshape(5, 2, len(visits), arms, 2)


def _predictions(best: Maximum, past: Panel) -> list[tuple[Array, Array, Array]]:
    """For the last visit's outcome, and then its response: who has one, what it was, and what was expected."""
    asked = past.sign[-1] != 0

    def suppose(sign: Array | int, seen: bool) -> Contributions:
        """The likelihood if the visit has this response, and its outcome is 1 or unseen."""
        panel = replace(past, y=past.y.copy(), seen=past.seen.copy(), sign=past.sign.copy())
        panel.y[-1], panel.seen[-1], panel.sign[-1] = seen, seen, sign
        return contributions(best.shape, best.theta, panel, best.order)

    responding = suppose(asked, False)
    mean = responding.outcome[-1] if best.shape.gaussian else np.exp(suppose(asked, True).value - responding.value)
    found = [(past.seen[-1], past.y[-1], mean)]
    if best.shape.responds:
        found.append((asked, past.sign[-1] > 0, np.exp(responding.value - suppose(0, False).value)))
    return found
