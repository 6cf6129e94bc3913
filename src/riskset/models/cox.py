"""Cox's model over parts, for spells and for person-periods alike.

Each step takes two passes: the parts' sums by event time, and then, given the baseline hazard, their rows' scores.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.models.basis import STRIDE, Basis
from riskset.models.matrix import Matrix
from riskset.models.proportional import Covariates, Solution, solve
from riskset.numerics.arrays import Array, add_runs, ratio, sum_by
from riskset.numerics.cox import RiskSets
from riskset.numerics.newton import approach
from riskset.numerics.timeline import covering, over, running, turnover

_KEPT_CELLS = 1 << 24
"""A larger design matrix is filled again for each pass, to save memory."""
_COARSE_TIMES = 2000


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

    @property
    def when(self) -> Array:
        """The number of each event's time."""
        when: Array = self.last[self.events] - 1
        return when

    def thinned(self, coarseness: int) -> "Spans":
        """Some of the rows, on a grid that merges so many times into one."""
        first, last = self.first[::STRIDE] // coarseness, -(-self.last[::STRIDE] // coarseness)
        events, weight = self.events[self.events % STRIDE == 0] // STRIDE, self.weight
        return Spans(first, last, events, self.subject[::STRIDE], None if weight is None else weight[::STRIDE])


@dataclass(frozen=True)
class _Rows:
    """One part's rows in one sample."""

    spans: Spans
    columns: Callable[[], Array]
    """Gives z."""
    weight: Array

    def at(self, theta: Array) -> "_Risks":
        z, spans = self.columns(), self.spans
        # A row that is in no risk set could only add rounding error, or an overflow.
        return _Risks(spans, z, self.weight[spans.events], np.exp(theta @ z * (spans.first < spans.last)) * self.weight)


@dataclass(frozen=True)
class _Risks:
    """The same at some theta."""

    spans: Spans
    z: Array
    event_weight: Array
    risk: Array

    @cached_property
    def when(self) -> Array:
        return self.spans.when

    def compensated(self, totals: Array, spared: Array) -> Array:
        """Each row's risk times the sum, over the times that it covers, of something given as `running` totals."""
        sums = over(totals, self.spans.first, self.spans.last)
        sums[..., self.spans.events] -= spared.take(self.when, axis=-1)
        sums *= self.risk
        return sums

    def by_cluster(self, terms: Array, units: Units) -> Array:
        total = np.zeros((len(terms), len(units.cluster)))
        add_runs(total, terms, self.spans.subject)
        return units.by_cluster(total)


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

        return CoxFit(solve(objective, self._start(near), events.sum(), self.basis), latest[0])

    def at(self, theta: Array, derive: bool = True) -> "CoxPoint":
        """Without `derive`, the risk sets lack their derivatives, and serve for the score alone."""
        size = self.times

        def sums(part: _Rows) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                rows = part.at(theta)
                return _by_time(
                    np.vstack([rows.risk, rows.z * rows.risk]) if derive else rows.risk[None], part.spans, size
                )

        with np.errstate(all="ignore"):
            net, ending = self.rows.total(sums)
            return CoxPoint(self, theta, RiskSets.of(covering(net), ending, *self._events[:2], self.efron), self.rows)

    @property
    def counts(self) -> Array:
        """The number of events at each time."""
        return self._events[1]

    @cached_property
    def rows(self) -> Parts[_Rows]:
        covariates, kept = Covariates(self.basis), self.basis.size * self.basis.width <= _KEPT_CELLS

        def rows(matrix: Matrix, spans: Spans, units: Units) -> _Rows:
            weight = units.weights[0].take(spans.subject)
            columns = partial(np.asarray, covariates.of(matrix)) if kept else partial(covariates.of, matrix)
            return _Rows(spans, columns, weight if spans.weight is None else weight * spans.weight)

        return self.matrices.derive(rows, self.spans, self.sample.units)

    @cached_property
    def _events(self) -> tuple[Array, Array, Array]:
        """Their weight and number at each time, and their weighted sum of z."""
        size = self.times

        def sums(part: _Rows, units: Units) -> tuple[Array, Array, Array]:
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


def _products(z: Array, weights: Array) -> Array:
    """The weighted sum of z z', over blocks that stay in cache."""
    blocks = (slice(at, at + 4096) for at in range(0, len(weights), 4096))
    return sum((z[:, rows] * weights[rows] @ z[:, rows].T for rows in blocks), np.zeros((len(z), len(z))))


def _by_time(terms: Array, spans: Spans, size: int) -> tuple[Array, Array]:
    """Their turnover, and their sums over each time's events."""
    return turnover(terms, spans.first, spans.last, size), sum_by(terms.take(spans.events, axis=1), spans.when, size)


@dataclass(frozen=True)
class CoxPoint:
    """A model at some theta. An `emphasis` g multiplies the covariates by a function of time, one value per time."""

    model: Cox
    theta: Array
    sets: RiskSets
    rows: Parts[_Rows]

    def expected(self) -> Array:
        """What the events' weighted sum of z is expected to be."""
        theta, totals, spared = self.theta, running(self.sets.hazard), self.sets.spared

        def sums(part: _Rows) -> Array:
            with np.errstate(all="ignore"):
                rows = part.at(theta)
                total: Array = rows.z @ rows.compensated(totals, spared)
                return total

        return self.rows.total(sums)

    def extended(self, columns: Parts[Array]) -> "CoxPoint":
        """With one more covariate, whose coefficient is 0."""
        theta, sets, size = self.theta, self.sets, self.model.times

        def added(part: _Rows, column: Array) -> _Rows:
            return replace(part, columns=lambda: np.vstack([part.columns(), column]))

        net, ending = self.rows.total(
            lambda part, x: _by_time(x[None] * part.at(theta).risk, part.spans, size), columns
        )
        sets = replace(sets, at_risk=np.vstack([sets.at_risk, covering(net)]), ending=np.vstack([sets.ending, ending]))
        return CoxPoint(self.model, np.append(theta, 0), sets, self.rows.derive(added, columns))

    def moments(self, emphases: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each g, the sums over time of g times the score, and of g times the information."""
        sets, theta = self.sets, self.theta
        hazards = [(g, running(g * sets.hazard), g * sets.spared) for g in emphases]

        def sums(part: _Rows) -> tuple[tuple[Array, Array], ...]:
            with np.errstate(all="ignore"):
                rows, found = part.at(theta), []
                for g, totals, spared in hazards:
                    expected = rows.compensated(totals, spared)
                    observed = rows.z.take(part.spans.events, axis=1) @ (rows.event_weight * g[rows.when])
                    found.append((observed - rows.z @ expected, _products(rows.z, expected)))
                return tuple(found)

        totals = self.rows.total(sums)
        return [(score, outer - sets.centring(g)) for g, (score, outer) in zip(emphases, totals, strict=True)]

    def scores(self, emphases: Sequence[Array]) -> Parts[Array]:
        """Each cluster's share of those scores, one below the other, (emphases * parameters, clusters)."""
        sets, theta = self.sets, self.theta
        hazard, spared = np.vstack([sets.hazard, sets.hazard_drop]), np.vstack([sets.spared, sets.spared_drop])
        hazards, centre = [(g, running(g * hazard), g * spared) for g in emphases], sets.centre

        def residuals(part: _Rows, units: Units) -> Array:
            rows, found = part.at(theta), []
            for g, totals, spared in hazards:
                expected = rows.compensated(totals, spared)
                terms = expected[1:] - rows.z * expected[0]
                surprise = rows.z.take(part.spans.events, axis=1) - centre[:, rows.when]
                terms[:, part.spans.events] += surprise * rows.event_weight * g[rows.when]
                found.append(rows.by_cluster(terms, units))
            return np.vstack(found)

        return self.rows.derive(residuals, self.model.sample.units)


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
        through = gradient @ self.solution.bread
        totals, spared = running(slopes * sets.squares[0]), slopes * sets.squares[1]
        gains = slopes * ratio(sets.hazard, sets.events, 0)

        def influence(part: _Rows, units: Units, scores: Array) -> Array:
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
