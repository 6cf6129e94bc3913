"""Inverse probability weighting of each regime's followers: product-limit risks, or a normalised mean.

Each regime, endpoint and period has one parameter, the weighted mean h of its response y, from sum w (y - h) = 0.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from riskset.audit.rules.support import asked_periods
from riskset.cohort.periods.columns import PERIOD
from riskset.cohort.sample import Units
from riskset.estimators.periods.curves import Curves, drawn, incidence, incidence_change
from riskset.estimators.periods.method import Estimated, Weighted
from riskset.estimators.periods.rows import cells
from riskset.estimators.periods.stacked import Terms, corrections
from riskset.estimators.periods.support import describe_support
from riskset.estimators.periods.weights import Copies, Weighting, Weights, weigh_endpoints
from riskset.language.layout import SUBJECT
from riskset.models.columns import Columns
from riskset.numerics.arrays import Array, ratio, sum_by
from riskset.spec.periods.analyses import Ipw


def estimate(weighted: Weighted, name: str, diagnose: bool) -> Estimated:
    cohort = weighted.probabilities.cohort
    study, grid = cohort.study, cohort.grid
    analysis, asked = study.analyses[name], asked_periods(study, name, grid)
    assert isinstance(analysis, Ipw)
    regimes, event = study.regimes_of(analysis), bool(study.outcome.event)
    periods = np.arange(asked[-1] + 1) if event else asked
    weightings = [Weighting(study, column, regimes, periods[0]) for column in study.endpoints]

    def solve(sample: Weighted) -> tuple[list[Weights], Array, Array]:
        weights = weigh_endpoints(sample.probabilities, weightings)
        sums = [
            cohort.rows.total(
                partial(weighted_sums, each.weighting, grid.size),
                each.copies,
                each.values,
                sample.probabilities.sample.units,
            )
            for each in weights
        ]
        total, events = np.stack(sums, axis=-2)[..., periods]
        return weights, total, ratio(events, total)

    def curves_of(means: Array, shown: Array) -> Curves:
        return Curves(study, grid, regimes, periods, shown, incidence(means) if event else means)

    weights, total, means = solve(weighted)
    curves = curves_of(means, drawn(asked, asked[-1]) if diagnose and event else asked)
    shares = [parts for each in weights for parts in (each.copies, each.values)]
    residuals = cohort.rows.derive(
        partial(_residuals, weightings, periods, total[0], means[0]), cohort.sample.units, *shares
    )

    def squares(terms: Array, units: Units, correction: Array | float = 0.0) -> Array:
        change = (units.by_cluster(terms.reshape(means.size, len(units.cluster))) + correction).T.reshape(
            -1, *means.shape[1:]
        )
        return np.asarray((curves.changes(incidence_change(means, change) if event else change) ** 2).sum(axis=0))

    stacked = partial(
        corrections, weighted.probabilities, means.size, False, partial(_terms, weightings, periods), residuals
    )
    variances = residuals.total(squares, cohort.sample.units, *([stacked()] if study.is_stacked(analysis) else []))
    support = describe_support(cohort, name, weights[study.endpoints.index(str(study.outcome_column))], asked)
    return Estimated(
        curves.output(name, variances, asked) + support, lambda sample: curves_of(solve(sample)[2], asked).rows(name)
    )


def weighted_sums(
    weighting: Weighting, size: int, frame: pl.DataFrame, copies: Copies, weights: Array, units: Units
) -> Array:
    """The total weight and the weighted response, (2, resamples, regimes, periods)."""
    regimes, y = len(weighting.regimes) or 1, cells(frame, str(weighting.column), copies.rows)
    cell, some = copies.cells(frame, size), np.flatnonzero(y != 0)
    if (units.weights != 1).any() or len(units.weights) > 1:
        weights = weights * units.weights.take(cells(frame, SUBJECT, copies.rows), axis=1)
    sums = [sum_by(weights, cell, regimes * size), sum_by(weights[:, some] * y[some], cell[some], regimes * size)]
    return np.reshape(sums, (2, len(weights), regimes, size))


def _residuals(
    weightings: Sequence[Weighting],
    periods: Array,
    total: Array,
    means: Array,
    frame: pl.DataFrame,
    units: Units,
    *shares: Copies | Array,
) -> Array:
    """Each subject's w (y - h) / sum w, (regimes, endpoints, periods, subjects)."""
    terms = np.zeros((*means.shape, len(units.cluster)))
    for at, (weighting, copies, weights) in enumerate(zip(weightings, shares[::2], shares[1::2], strict=True)):
        assert isinstance(copies, Copies) and not isinstance(weights, Copies)
        used = cells(frame, PERIOD, copies.rows) <= periods[-1]
        period, subject, y = (
            cells(frame, name, copies.rows)[used] for name in (PERIOD, SUBJECT, str(weighting.column))
        )
        cell = copies.regime[used], at, period - periods[0]
        terms[*cell, subject] = weights[0, used] * units.sampling[subject] * (y - means[cell]) / total[cell]
    return terms


def _terms(
    weightings: Sequence[Weighting], periods: Array, frame: pl.DataFrame, _: Units, residuals: Array
) -> Iterator[Terms]:
    subject, period = frame[SUBJECT].to_numpy(), frame[PERIOD].to_numpy()
    equations = np.arange(np.prod(residuals.shape[:-1])).reshape(residuals.shape[:-1])

    def slope(terms: Array, rows: Array, scores: Array, x: Columns) -> Array:
        """`terms` are (regimes, periods, subjects)."""
        who, first = subject[rows], np.searchsorted(periods, period[rows])
        span = slice(who[0], who[-1] + 1)
        if (span.stop - span.start) * x.width * 2 > len(rows) * len(terms):
            later = np.arange(len(periods))[:, None] >= first
            return np.concatenate([x.sums(each.take(who, axis=1) * later * scores) for each in terms])
        # Where subjects have many rows each, it is quicker to add up their scores forwards, once for all regimes.
        shape = (len(periods) + 1, span.stop - span.start)
        placed = sum_by(x.scaled(scores), first * shape[1] + (who - who[0]), shape[0] * shape[1]).reshape(
            x.width, *shape
        )
        so_far = np.cumsum(placed[:, :-1], axis=1).transpose(1, 2, 0)
        return np.asarray(terms[..., span].swapaxes(0, 1) @ so_far).swapaxes(0, 1).reshape(-1, x.width)

    for endpoint, weighting in enumerate(weightings):
        for exempt, regimes in weighting.alike():
            place = weighting.study.place(weighting.column)
            yield Terms(
                equations[regimes, endpoint].ravel(), place, exempt, partial(slope, residuals[regimes, endpoint])
            )
