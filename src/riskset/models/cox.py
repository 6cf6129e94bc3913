"""Cox's model over parts, for spells and for person-periods alike.

Each step takes two passes: the parts' sums by event time, and then, given the baseline hazard, their rows' scores.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.models.basis import STRIDE, Basis
from riskset.models.cox_point import CoxPoint
from riskset.models.cox_rows import Rows, Spans, by_time
from riskset.models.matrix import Matrix
from riskset.models.proportional import Covariates, Solution, solve
from riskset.numerics.arrays import Array, ratio, sum_by
from riskset.numerics.cox import RiskSets
from riskset.numerics.newton import approach
from riskset.numerics.timeline import covering, running

_KEPT_CELLS = 1 << 24
"""A larger design matrix is filled again for each pass, to save memory."""
_COARSE_TIMES = 2000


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
        events, _, observed = self._events

        def objective(theta: Array) -> tuple[float, Array, Array]:
            latest[:] = [point := self.at(theta)]
            ((score, information),) = point.moments([np.ones(self.times)])
            return theta @ observed - point.sets.log_denominator, score, information

        return CoxFit(self, solve(objective, self._start(near), events.sum(), self.basis), latest[0])

    def at(self, theta: Array, derive: bool = True) -> "CoxPoint":
        """Without `derive`, the risk sets lack their derivatives, and serve for the score alone."""
        size = self.times

        def sums(part: Rows) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                rows = part.at(theta)
                return by_time(
                    np.vstack([rows.risk, rows.z * rows.risk]) if derive else rows.risk[None], part.spans, size
                )

        with np.errstate(all="ignore"):
            net, ending = self.rows.total(sums)
            return CoxPoint(
                self.sample, theta, RiskSets.of(covering(net), ending, *self._events[:2], self.efron), self.rows
            )

    @property
    def counts(self) -> Array:
        """The number of events at each time."""
        return self._events[1]

    @cached_property
    def rows(self) -> Parts[Rows]:
        covariates, kept = Covariates(self.basis), self.basis.size * self.basis.width <= _KEPT_CELLS

        def rows(matrix: Matrix, spans: Spans, units: Units) -> Rows:
            weight = units.weights[0].take(spans.subject)
            columns = partial(np.asarray, covariates.of(matrix)) if kept else partial(covariates.of, matrix)
            return Rows(spans, columns, weight if spans.weight is None else weight * spans.weight)

        return self.matrices.derive(rows, self.spans, self.sample.units)

    @cached_property
    def _events(self) -> tuple[Array, Array, Array]:
        """Their weight and number at each time, and their weighted sum of z."""
        size = self.times

        def sums(part: Rows, units: Units) -> tuple[Array, Array, Array]:
            events = part.spans.events
            weight, copies = part.weight[events], units.counts[0, part.spans.subject[events]]
            weights, counts = sum_by(np.array([weight, copies]), part.spans.when, size)
            return weights, counts, part.columns().take(events, axis=1) @ weight

        return self.rows.total(sums, self.sample.units)

    def _start(self, near: "CoxFit | None") -> Array:
        """On many rows, come close with passes that need no information, from a fit to a few of them."""
        zero, events = np.zeros(self.basis.width - 1), self._events[0].sum()
        if not events:
            raise FitError.of(f"{self.basis.owner} has no events", "", self.basis.coding.formula.root.location)
        if near is None and self.basis.is_large and len(zero):
            coarseness, basis = self.times // _COARSE_TIMES + 1, replace(self.basis, size=self.basis.size // STRIDE)
            matrices = self.matrices.derive(lambda matrix: matrix.thinned(STRIDE))
            spans = self.spans.derive(lambda each: each.thinned(coarseness))
            with suppress(FitError):
                near = Cox(basis, matrices, spans, -(-self.times // coarseness), self.efron, self.sample).fit()
        if near is None or near.solution.is_lost(np.eye(len(zero))).any():
            return zero
        if not self.basis.is_large:
            return near.solution.x

        def score(points: Array, _: Array) -> Array:
            return np.array([(self._events[2] - self.at(points[0], derive=False).expected()) / events])

        with np.errstate(all="ignore"):
            found, _ = approach(score, near.solution.x[None], near.solution.information / near.solution.events, 1e-5, 8)
        start: Array = found[0]
        return start


@dataclass(frozen=True)
class CoxFit:
    model: Cox
    solution: Solution
    point: CoxPoint
    """Where the likelihood was last evaluated, which is the solution to within the tolerance."""

    @cached_property
    def scores(self) -> Parts[Array]:
        return self.point.scores([np.ones(self.model.times)])

    def coefficients(self, sandwich: bool | None) -> tuple[Array, Array | None]:
        """Those of the kept columns but the intercept, NaN where infinite; and their errors, unless None is asked."""
        to, bread = Covariates(self.model.basis).to_coefficients, self.solution.bread
        values = np.where(self.solution.is_lost(to), np.nan, to @ self.solution.x)
        if sandwich is None:
            return values, None
        covariance = bread @ self.scores.total(lambda scores: scores @ scores.T) @ bread if sandwich else bread
        return values, np.sqrt(np.maximum((to @ covariance * to).sum(axis=1), 0))

    @property
    def idle(self) -> Array:
        """Which coefficients have no information at all, because their columns do not vary within any risk set."""
        model, to = self.model, Covariates(self.model.basis).to_coefficients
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
        model, sets, theta = self.model, self.point.sets, self.point.theta
        slopes, gradient = self._linearised(slopes, z)
        through = gradient @ self.solution.bread
        totals, spared = running(slopes * sets.squares[0]), slopes * sets.squares[1]
        gains = slopes * ratio(sets.hazard, sets.events, 0)

        def influence(part: Rows, units: Units, scores: Array) -> Array:
            rows = part.at(theta)
            terms = -rows.compensated(totals, spared)
            terms[:, part.spans.events] += gains[:, rows.when] * rows.event_weight
            total: Array = rows.by_cluster(terms, units) + through @ scores
            return total

        return model.rows.derive(influence, model.sample.units, self.scores)

    def _linearised(self, slopes: Array, z: Array) -> tuple[Array, Array]:
        """The derivatives in the baseline's jumps, and in theta."""
        sets, slopes = self.point.sets, slopes * np.exp(self.point.theta @ z)
        return slopes, slopes @ (np.outer(sets.hazard, z) - sets.hazard_drop.T)
