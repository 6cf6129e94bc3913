"""The marginal structural model as a weighted Cox model, whose event times are the periods.

h(t) = h0(t) exp(x(t)'beta), fitted with the stabilised weights. The robust variance takes the weights as known.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.members import one_by_one
from riskset.cohort.periods.columns import PERIOD
from riskset.cohort.sample import Sample
from riskset.errors import FitError
from riskset.estimators.cox import cox_remarks, hazard_ratios
from riskset.estimators.output import Output
from riskset.estimators.periods.hazard import hazard_inputs
from riskset.estimators.periods.method import Estimated, Weighted
from riskset.estimators.periods.rows import cells
from riskset.estimators.periods.weights import Copies
from riskset.language.layout import SUBJECT
from riskset.models.basis import Basis
from riskset.models.cox import Cox
from riskset.models.cox_rows import Spans
from riskset.numerics.arrays import Array
from riskset.results import estimates
from riskset.spec.periods import analyses


def estimate(weighted: Weighted, name: str, diagnose: bool) -> Estimated:
    cohort, weights = weighted.probabilities.cohort, weighted.outcome
    analysis, event = cohort.study.analyses[name], str(cohort.study.outcome.event)
    assert isinstance(analysis, analyses.Cox)
    formula, owner = replace(analysis.hazard, intercept=True), f"the hazard of `{name}`"
    if not cohort.counts["ended", event].any():
        message = f"{owner} cannot be fitted, since `{event}` never happens"
        raise FitError.of(message, "check the outcome", formula.root.location)
    inputs = cohort.rows.derive(partial(hazard_inputs, weights.weighting, formula), weights.copies)
    basis, matrices = Basis.learn(owner, formula, inputs)
    spans = cohort.rows.derive(partial(_spans, event), weights.copies, weights.values)
    model = Cox(basis, matrices, spans, cohort.grid.size, analysis.ties == "efron", cohort.sample)
    fit, terms = model.fit(), basis.names[1:]
    rows = [estimates(name, "rows", basis.size, scale="count"), *hazard_ratios(name, terms, *fit.coefficients(True))]

    def again(batch: Weighted) -> list[pl.DataFrame]:
        def refit(sample: Sample, number: int) -> list[pl.DataFrame]:
            own = spans.derive(partial(_reweighted, number), batch.outcome.values)
            return hazard_ratios(name, terms, *replace(model, spans=own, sample=sample).fit(fit).coefficients(None))

        return one_by_one(batch.probabilities.sample, refit)

    return Estimated(Output(rows) + cox_remarks(cohort.study, fit), again)


def _spans(event: str, frame: pl.DataFrame, copies: Copies, weights: Array) -> Spans:
    period, events = cells(frame, PERIOD, copies.rows).astype(np.int32), cells(frame, event, copies.rows) == 1
    return Spans(period, period + 1, np.flatnonzero(events), cells(frame, SUBJECT, copies.rows), weights[0])


def _reweighted(number: int, spans: Spans, weights: Array) -> Spans:
    """Weights that no model bears on are the same in every resample."""
    return replace(spans, weight=weights[min(number, len(weights) - 1)])
