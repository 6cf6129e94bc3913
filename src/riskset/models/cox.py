"""Cox's model over parts, for spells and for person-periods alike.

Each step takes two passes: the parts' sums by event time, and then, given the baseline hazard, their rows' scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.models.basis import Basis
from riskset.models.matrix import Matrix
from riskset.models.proportional import Covariates, Solution, solve
from riskset.numerics.arrays import Array, add_runs, ratio, sum_by
from riskset.numerics.cox import RiskSets
from riskset.numerics.timeline import covering, over, running, turnover


@dataclass(frozen=True)
class Spans:
    """One part's rows. Each is at risk at the event times numbered `first` to `last` - 1."""

    first: Array
    last: Array
    events: Array
    """The rows that end in an event."""
    subject: Array
    """Each row's SUBJECT, in rising order."""
    weight: Array | None = None
    """In addition to the subject's own."""
    extra: Array | None = None
    """Columns after the formula's, (columns, rows)."""

    @property
    def when(self) -> Array:
        """The number of each event's time."""
        when: Array = self.last[self.events] - 1
        return when


class _Rows:
    """One part's rows at some theta."""

    def __init__(self, covariates: Covariates, theta: Array, matrix: Matrix, spans: Spans, units: Units) -> None:
        self.spans, self.units, self.when = spans, units, spans.when
        self.z = covariates.of(matrix) if spans.extra is None else np.vstack([covariates.of(matrix), spans.extra])
        weight = units.weights[0].take(spans.subject)
        weight = weight if spans.weight is None else weight * spans.weight
        self.event_weight = weight[spans.events]
        # A row that is in no risk set could only add rounding error, or an overflow.
        self.risk = np.exp(theta @ self.z * (spans.first < spans.last)) * weight

    def compensated(self, totals: Array, spared: Array) -> Array:
        """Each row's risk times the sum, over the times that it covers, of something given as `running` totals."""
        sums = over(totals, self.spans.first, self.spans.last)
        sums[..., self.spans.events] -= spared.take(self.when, axis=-1)
        sums *= self.risk
        return sums

    def by_cluster(self, terms: Array) -> Array:
        total = np.zeros((len(terms), len(self.units.cluster)))
        add_runs(total, terms, self.spans.subject)
        return self.units.by_cluster(total)


@dataclass(frozen=True)
class Cox:
    """A Cox model and its data. The formula must have an intercept, which the baseline absorbs."""

    basis: Basis
    matrices: Parts[Matrix]
    spans: Parts[Spans]
    times: int
    efron: bool
    sample: Sample
    """The original sample, or a single resample."""

    def fit(self, near: "CoxFit | None" = None) -> "CoxFit":
        """`near` is the fit to the original sample. Raises FitError if no maximum can be reached."""
        latest: list[CoxPoint] = []

        def objective(theta: Array) -> tuple[float, Array, Array]:
            latest[:] = [point := self.at(theta)]
            ((score, information),) = point.moments([np.ones(self.times)])
            return theta @ self._events[2] - point.sets.log_denominator, score, information

        start = np.zeros(self.basis.width - 1)
        if near and not near.solution.is_lost(np.eye(len(start))).any():
            start = near.solution.x
        solution = solve(objective, start, self._events[0].sum(), self.basis)
        return CoxFit(solution, latest[0])

    def at(self, theta: Array) -> "CoxPoint":
        covariates, size = Covariates(self.basis), self.times

        def sums(matrix: Matrix, spans: Spans, units: Units) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                rows = _Rows(covariates, theta, matrix, spans, units)
                terms = np.empty((len(theta) + 1, matrix.size))
                terms[0] = rows.risk
                np.multiply(rows.z, rows.risk, out=terms[1:])
                return turnover(terms, spans.first, spans.last, size), sum_by(terms[:, spans.events], rows.when, size)

        with np.errstate(all="ignore"):
            net, ending = self.matrices.total(sums, self.spans, self.sample.units)
            return CoxPoint(self, theta, RiskSets.of(covering(net), ending, *self._events[:2], self.efron))

    def with_extra(self, columns: Parts[Array]) -> Self:
        return replace(self, spans=self.spans.derive(lambda spans, extra: replace(spans, extra=extra), columns))

    @property
    def counts(self) -> Array:
        """The number of events at each time."""
        return self._events[1]

    @cached_property
    def _events(self) -> tuple[Array, Array, Array]:
        """Their weight and number at each time, and their weighted sum of z."""
        covariates, size = Covariates(self.basis), self.times

        def sums(matrix: Matrix, spans: Spans, units: Units) -> tuple[Array, Array, Array]:
            subject = spans.subject[spans.events]
            weight = units.weights[0, subject] * (1 if spans.weight is None else spans.weight[spans.events])
            weights, counts = sum_by(np.array([weight, units.counts[0, subject]]), spans.when, size)
            return weights, counts, covariates.of(matrix)[:, spans.events] @ weight

        return self.matrices.total(sums, self.spans, self.sample.units)


@dataclass(frozen=True)
class CoxPoint:
    """A model at some theta. An `emphasis` g multiplies the covariates by a function of time, one value per time."""

    model: Cox
    theta: Array
    sets: RiskSets

    def moments(self, emphases: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each g, the sums over time of g times the score, and of g times the information."""
        model, sets, covariates, theta = self.model, self.sets, Covariates(self.model.basis), self.theta
        hazards = [(g, running(g * sets.hazard), g * sets.spared) for g in emphases]

        def sums(matrix: Matrix, spans: Spans, units: Units) -> tuple[tuple[Array, Array], ...]:
            with np.errstate(all="ignore"):
                rows, found = _Rows(covariates, theta, matrix, spans, units), []
                for g, totals, spared in hazards:
                    expected = rows.z * rows.compensated(totals, spared)
                    observed = rows.z[:, spans.events] @ (rows.event_weight * g[rows.when])
                    found.append((observed - expected.sum(axis=1), expected @ rows.z.T))
                return tuple(found)

        totals = model.matrices.total(sums, model.spans, model.sample.units)
        return [(score, outer - sets.centring(g)) for g, (score, outer) in zip(emphases, totals, strict=True)]

    def scores(self, emphases: Sequence[Array]) -> Parts[Array]:
        """Each cluster's share of those scores, one below the other, (emphases * parameters, clusters)."""
        model, sets, covariates, theta = self.model, self.sets, Covariates(self.model.basis), self.theta
        hazard, spared = np.vstack([sets.hazard, sets.hazard_drop]), np.vstack([sets.spared, sets.spared_drop])
        hazards, centre = [(g, running(g * hazard), g * spared) for g in emphases], sets.centre

        def residuals(matrix: Matrix, spans: Spans, units: Units) -> Array:
            rows, found = _Rows(covariates, theta, matrix, spans, units), []
            for g, totals, spared in hazards:
                expected = rows.compensated(totals, spared)
                terms = expected[1:] - rows.z * expected[0]
                surprise = rows.z[:, spans.events] - centre[:, rows.when]
                terms[:, spans.events] += surprise * rows.event_weight * g[rows.when]
                found.append(rows.by_cluster(terms))
            return np.vstack(found)

        return model.matrices.derive(residuals, model.spans, model.sample.units)


@dataclass(frozen=True)
class CoxFit:
    solution: Solution
    point: CoxPoint
    """Where the likelihood was last evaluated, which is the solution to within the tolerance."""

    @cached_property
    def scores(self) -> Parts[Array]:
        return self.point.scores([np.ones(self.point.model.times)])

    def coefficients(self, sandwich: bool | None) -> tuple[Array, Array | None]:
        """Those of the kept columns but the intercept, NaN where infinite; and their errors, unless None is asked."""
        to, bread = Covariates(self.point.model.basis).to_coefficients, self.solution.bread
        values = np.where(self.solution.is_lost(to), np.nan, to @ self.solution.x)
        if sandwich is None:
            return values, None
        covariance = bread @ self.scores.total(lambda scores: scores @ scores.T) @ bread if sandwich else bread
        return values, np.sqrt(np.maximum((to @ covariance * to).sum(axis=1), 0))

    @property
    def idle(self) -> Array:
        """Which coefficients have no information at all, because their columns do not vary within any risk set."""
        model, to = self.point.model, Covariates(self.point.model.basis).to_coefficients
        if not self.solution.is_lost(to).any():
            return np.zeros(len(to), bool)
        ((_, information),) = model.at(0 * self.point.theta).moments([np.ones(model.times)])
        return replace(self.solution, information=information).is_lost(to)

    def knows(self, z: Array) -> bool:
        """Whether the fit settles the hazard at these covariates, which depends on how they differ from the events'."""
        sets = self.point.sets
        if not self.solution.is_lost(np.eye(len(z))).any():
            return True
        return not self.solution.is_lost(z - sets.centre.T[sets.events > 0], least=1).any()

    def jumps(self, z: Array) -> Array:
        """Of the cumulative hazard at these covariates."""
        jumps: Array = self.point.sets.hazard * np.exp(self.point.theta @ z)
        return jumps

    def variance(self, slopes: Array, z: Array) -> Array:
        """The model-based variance of each row of `slopes` times `jumps(z)`."""
        slopes, gradient = self._linearised(slopes, z)
        variance: Array = slopes**2 @ self.point.sets.squares[0] + (gradient @ self.solution.bread * gradient).sum(1)
        return variance

    def influence(self, slopes: Array, z: Array) -> Parts[Array]:
        """Each cluster's influence on the same, (rows of `slopes`, clusters)."""
        model, sets, theta = self.point.model, self.point.sets, self.point.theta
        slopes, gradient = self._linearised(slopes, z)
        covariates, through = Covariates(model.basis), gradient @ self.solution.bread
        totals, spared = running(slopes * sets.squares[0]), slopes * sets.squares[1]
        gains = slopes * ratio(sets.hazard, sets.events, 0)

        def influence(matrix: Matrix, spans: Spans, units: Units, scores: Array) -> Array:
            rows = _Rows(covariates, theta, matrix, spans, units)
            terms = -rows.compensated(totals, spared)
            terms[:, spans.events] += gains[:, rows.when] * rows.event_weight
            total: Array = rows.by_cluster(terms) + through @ scores
            return total

        return model.matrices.derive(influence, model.spans, model.sample.units, self.scores)

    def _linearised(self, slopes: Array, z: Array) -> tuple[Array, Array]:
        """The derivatives in the baseline's jumps, and in theta."""
        sets, slopes = self.point.sets, slopes * np.exp(self.point.theta @ z)
        return slopes, slopes @ (np.outer(sets.hazard, z) - sets.hazard_drop.T)
