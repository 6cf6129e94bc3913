"""Fitting a person-period study: the weight models once, and then each analysis."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module

import numpy as np
import polars as pl

from riskset import progress
from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.sample import Sample
from riskset.designs.periods.table import NAME, fitted_rows, without_covariates
from riskset.designs.stages import Fitted, Rows
from riskset.estimators.periods.diagnostics import diagnose_weights
from riskset.estimators.periods.method import Estimated, Method, Weighted
from riskset.estimators.periods.observed import natural_course
from riskset.estimators.periods.probabilities import fit_probabilities
from riskset.estimators.periods.support import describe_weights

_BATCH_CELLS = 12 << 20
_BYTES_A_ROW = 64


def fit_cohort(cohort: Cohort, names: Sequence[str], diagnose: bool) -> Fitted:
    study = cohort.study
    probabilities, output = fit_probabilities(cohort)
    weighted = Weighted(probabilities)
    if study.weight_models:
        output += describe_weights(cohort, weighted.outcome) + diagnose_weights(weighted, diagnose)
    fitted: dict[str, Estimated] = {}
    for name in names:
        method: Method = import_module(f"riskset.estimators.periods.{study.analyses[name].method}").estimate
        with progress.step(f"Fitting `{name}`"):
            fitted[name] = method(weighted, name, diagnose)
        output += fitted[name].output
    if names and not study.timing.late_entry:
        output += natural_course(weighted)

    def refit(sample: Sample, chosen: Sequence[str]) -> list[pl.DataFrame]:
        analyses = [study.analyses[name] for name in chosen]
        numerators, models = any(each.uses_numerators for each in analyses), any(each.uses_weights for each in analyses)
        batch = Weighted(probabilities.resampled(sample, models, numerators))
        rows = [row for name in chosen for row in fitted[name].again(batch)]
        return [row.filter(~pl.lit(pl.Series(batch.probabilities.failed)).gather("replicate")) for row in rows]

    keys = cohort.rows.derive(partial(without_covariates, study))
    shares = [keys, probabilities.chances, weighted.outcome.copies, weighted.outcome.values]
    rows = Rows(NAME, study.data.subject, shares, partial(fitted_rows, study), "uncompressed")
    return Fitted(output, rows, refit, _batch(cohort))


def _batch(cohort: Cohort) -> int:
    """Each resample needs a few numbers for every row, and a batch shares the cost of reading the rows."""
    rows = cohort.counts["open", ""].sum()
    per_task = cohort.rows.runner.task_memory // (_BYTES_A_ROW * rows // len(cohort.rows) + 1)
    return int(np.clip(min(max(_BATCH_CELLS // rows, 4), per_task), 1, 64))
