"""The pooled logistic marginal structural model, as recorded or on cloned copies.

logit P(event in period t | none before) = x(t)'beta, fitted with inverse probability weights. Risks are standardised.
A cluster's influence on them is J I^-1 (its score), plus its subjects' deviations from the average.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from riskset.audit.rules.support import asked_periods
from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.sample import Units
from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.estimators.output import Output, remarks
from riskset.estimators.periods.curves import Curves, drawn
from riskset.estimators.periods.diagnostics import diagnose_hazard
from riskset.estimators.periods.hazard import Hazard, hazard_terms
from riskset.estimators.periods.method import Estimated, Weighted
from riskset.estimators.periods.stacked import corrections
from riskset.estimators.periods.standardise import Patterns, Standard
from riskset.estimators.periods.support import count_followers, describe_support
from riskset.estimators.periods.weights import Copies, Weighting, Weights, weigh_endpoints
from riskset.models.coding import INTERCEPT
from riskset.models.matrix import Matrix
from riskset.models.regression import Fit, Response
from riskset.numerics.arrays import Array, ratio
from riskset.results import estimates
from riskset.spec.periods.analyses import PooledLogistic


def estimate(weighted: Weighted, name: str, diagnose: bool) -> Estimated:
    cohort = weighted.probabilities.cohort
    study, grid, analysis = cohort.study, cohort.grid, cohort.study.analyses[name]
    assert isinstance(analysis, PooledLogistic)
    regimes = study.regimes_of(analysis)
    weightings = [Weighting(study, column, regimes if analysis.clone else ()) for column in study.events]
    labels = [name if column == study.outcome.event else f"{name}.competing" for column in study.events]

    def weights_in(sample: Weighted, known: Sequence[Hazard] = ()) -> list[Weights]:
        copies = [each.weights.copies for each in known]
        return weigh_endpoints(sample.probabilities, weightings, copies, None if analysis.clone else sample.outcome)

    hazards = [Hazard.of(cohort, name, analysis.hazard, weights) for weights in weights_in(weighted)]
    fits = [each.fit for each in hazards]
    influence = _influence(weighted, hazards, study.is_stacked(analysis), not analysis.clone)
    output = _models(cohort, labels, fits, influence.total(lambda each: each @ each.T))
    for label, hazard in zip(labels, hazards, strict=True):
        output += diagnose_hazard(cohort, label, hazard, diagnose)
    asked = _periods(cohort, name) if regimes else np.zeros(1, int)
    standard = Standard(study, analysis, grid, asked[-1] + 1)
    curves = partial(Curves, study, grid, regimes, np.arange(standard.periods))
    if regimes:
        patterns = cohort.rows.derive(standard.patterns)
        shown = partial(curves, drawn(asked, asked[-1]) if diagnose else asked)
        found, variances = _standardised(cohort, standard, fits, patterns, influence, shown)
        output += found.output(name, variances, asked)
    if analysis.clone:
        output += describe_support(cohort, name, hazards[labels.index(name)].weights, asked)
    else:
        output += count_followers(cohort, name, asked)

    def again(batch: Weighted) -> list[pl.DataFrame]:
        sample = batch.probabilities.sample
        refits = [
            each.refit(weights, sample) for each, weights in zip(hazards, weights_in(batch, hazards), strict=True)
        ]
        rows = [row for label, fit in zip(labels, refits, strict=True) for row in _coefficients(label, fit)]
        if not regimes:
            return rows
        total = sample.units.total(lambda units: units.weights.sum(axis=1))
        risks = ratio(patterns.total(partial(standard.average, refits), sample.units), total[:, None, None, None])
        return rows + curves(asked, risks).rows(name)

    return Estimated(output, again)


def _periods(cohort: Cohort, name: str) -> Array:
    """No risk is given beyond the last period in which anybody could have had the event."""
    study, last = cohort.study, np.flatnonzero(cohort.outcome_rows)[-1]
    asked = asked_periods(study, name, cohort.grid)
    if study.analyses[name].given("times") and asked[-1] > last:
        message = f"nobody is at risk after `{study.timing.index}` {cohort.grid.times[last]}"
        raise FitError.of(message, "ask for earlier times", study.locate("analyses", name, "times"))
    return np.extract(asked <= last, asked)


def _influence(weighted: Weighted, hazards: Sequence[Hazard], stacked: bool, stabilised: bool) -> Parts[Array]:
    """Each cluster's influence on the parameters of all endpoints, (parameters, clusters)."""
    models, units = [(each.weights.weighting, each.fit) for each in hazards], weighted.probabilities.sample.units
    flat = [parts for each in hazards for parts in (each.weights.copies, each.problem.matrices, each.problem.responses)]
    shares = units.derive(lambda _, *values: list(zip(*[iter(values)] * 3, strict=True)), *flat)
    ends = np.cumsum([fit.theta.shape[1] for _, fit in models])

    def influence(
        subjects: Units, pieces: Sequence[tuple[Copies, Matrix, Response]], correction: Array | None = None
    ) -> Array:
        extras = [0.0] * len(models) if correction is None else np.split(correction, ends[:-1])
        triples = zip(models, pieces, extras, strict=True)
        return np.concatenate(
            [fit.bread @ (fit.scores(*piece[1:], subjects) + extra) for (_, fit), piece, extra in triples]
        )

    terms = partial(hazard_terms, models)
    return units.derive(
        influence,
        shares,
        *([corrections(weighted.probabilities, ends[-1], stabilised, terms, shares)] if stacked else []),
    )


def _models(cohort: Cohort, labels: Sequence[str], fits: Sequence[Fit], covariance: Array) -> Output:
    output, start = Output(), 0
    for label, fit in zip(labels, fits, strict=True):
        basis = fit.regression.basis
        own, start = slice(start, start + basis.width), start + basis.width
        rows = [
            estimates(label, "rows", basis.size, scale="count"),
            *_coefficients(label, fit, fit.errors(covariance[own, own])),
        ]
        output += Output(rows) + remarks(cohort.study, basis, fit.coefficients)
    return output


def _coefficients(label: str, fit: Fit, errors: Array | None = None) -> Iterator[pl.DataFrame]:
    names = fit.regression.basis.names
    yield estimates(label, "coefficient", fit.coefficients, errors, term=names)
    with np.errstate(over="ignore"):
        ratios = estimates(label, "odds_ratio", np.exp(fit.coefficients), errors, term=names, scale="ratio")
    yield ratios.filter(pl.col("term") != INTERCEPT)


def _standardised(
    cohort: Cohort,
    standard: Standard,
    fits: Sequence[Fit],
    patterns: Parts[Patterns],
    influence: Parts[Array],
    curves_of: "partial[Curves]",
) -> tuple[Curves, Array]:
    size, units = cohort.sample.subjects, cohort.sample.units
    risks, sums = patterns.derive_and_total(partial(standard.linearised, fits), units)
    total, slopes = sums
    curves = curves_of(total / size)
    by_parameter = curves.changes(slopes / size).T

    def squares(each: Array, kinds: Patterns, parameters: Array, subjects: Units) -> Array:
        deviations = curves.changes((each - curves.values) / size).T.take(kinds.of_subject, axis=1)
        return np.asarray(
            ((by_parameter @ parameters + subjects.by_cluster(deviations * subjects.sampling)) ** 2).sum(axis=1)
        )

    return curves, risks.total(squares, patterns, influence, units)
