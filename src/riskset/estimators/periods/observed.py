"""The natural course: what happened under the treatment that was given, with censoring weighted away."""

import numpy as np
import polars as pl

from riskset.cohort.sample import Units
from riskset.estimators.output import Output
from riskset.estimators.periods.curves import Curves, incidence
from riskset.estimators.periods.ipw import weighted_sums
from riskset.estimators.periods.method import Weighted
from riskset.estimators.periods.probabilities import Chances
from riskset.estimators.periods.rows import picked
from riskset.estimators.periods.weights import Copies, Weighting, running_weights
from riskset.numerics.arrays import Array, ratio
from riskset.results import stacked

NAME = "observed"


def natural_course(weighted: Weighted) -> Output:
    """A description to set beside the estimates, so it has no errors."""
    probabilities, cohort = weighted.probabilities, weighted.probabilities.cohort
    study, grid = cohort.study, cohort.grid
    periods = np.arange(
        0 if study.outcome.event else grid.size - 1, np.flatnonzero(cohort.outcome_rows).max(initial=-1) + 1
    )

    def sums(frame: pl.DataFrame, chances: Chances, units: Units, outcome: Copies) -> Array:
        found = []
        for weighting in (Weighting(study, column, since=periods[0]) for column in study.endpoints):
            copies = outcome if weighting.column == study.outcome.event else weighting.copies(frame)
            weights = running_weights(study, frame, chances, study.place(weighting.column), False, exempt=True)
            found.append(weighted_sums(weighting, grid.size, frame, copies, picked(weights, copies.rows), units))
        return np.stack(found, axis=-2)[..., periods]

    if not len(periods):
        return Output()
    total, events = cohort.rows.total(sums, probabilities.chances, cohort.sample.units, weighted.outcome.copies)
    means = ratio(events, total)
    curves = Curves(study, grid, [NAME], periods, periods, incidence(means) if study.outcome.event else means)
    return Output([stacked(curves.rows(NAME)).with_columns(group=pl.lit(None, pl.String))])
