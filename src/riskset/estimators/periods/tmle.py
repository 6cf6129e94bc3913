"""Longitudinal TMLE (van der Laan and Gruber 2012): sequential regression, targeted with the weights.

Each stage's predictions q move by a constant e on the logit scale, so that sum w (y - q) = 0 among the followers. A
subject's influence is the sum of these residuals, plus the deviation of the last prediction from its mean.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import free
from riskset.cohort.sample import Units
from riskset.data.parts import Parts
from riskset.estimators.output import Output
from riskset.estimators.periods.method import Estimated, Weighted
from riskset.estimators.periods.probabilities import Chances, Probabilities
from riskset.estimators.periods.recursion import Recursive, by_endpoint
from riskset.estimators.periods.step import Step
from riskset.estimators.periods.support import describe_support
from riskset.estimators.periods.timeline import LOST, Fates, Stage
from riskset.estimators.periods.weights import Weighting, Weights, running_weights, weigh
from riskset.numerics import newton
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.families import Logit, expit
from riskset.spec.periods.analyses import Tmle


def estimate(weighted: Weighted, name: str, diagnose: bool) -> Estimated:
    cohort = weighted.probabilities.cohort
    study, recursive, size = cohort.study, Recursive.of(cohort, name), cohort.sample.subjects
    analysis = study.analyses[name]
    assert isinstance(analysis, Tmle)
    floor = analysis.min_probability
    floor = min(5 / (np.sqrt(size) * np.log(max(size, 2))), 1) if floor is None else floor
    weighting = Weighting(study, study.outcome_column, recursive.regimes)

    def weights_in(sample: Weighted) -> Weights:
        return weigh(sample.probabilities, weighting, most=1 / floor if floor else np.inf)

    weights = weights_in(weighted)
    targets = _Targets(recursive, weighted.probabilities, weights.limits)
    predictions, means, output = recursive.run(cohort.sample, targets.update)
    curves, periods, scale = recursive.curves(means), len(recursive.periods), recursive.span[1] / size

    def squares(units: Units, *values: Array) -> Array:
        own = np.array(values[: len(means)])[:, :, 0] - means + np.array(values[len(means) :])
        return np.asarray(
            (curves.changes(by_endpoint(units.by_cluster(own * units.sampling * scale), periods)) ** 2).sum(axis=0)
        )

    variances = cohort.sample.units.total(squares, *predictions, *map(targets.residuals_of, range(len(means))))
    output += Output(curves.rows(name, variances)) + describe_support(cohort, name, weights, recursive.periods)

    def again(batch: Weighted) -> list[pl.DataFrame]:
        limits = weights_in(batch).limits if study.weights.truncate else weights.limits
        update = _Targets(recursive, batch.probabilities, limits).update
        return recursive.curves(recursive.run(batch.probabilities.sample, update)[1]).rows(name)

    return Estimated(output, again)


@dataclass(frozen=True)
class _Followers:
    """One part's followers in one stage."""

    subjects: Array
    weights: Array
    """(resamples, followers), before sampling weights."""


@dataclass
class _Targets:
    """The targeting of one run, and the weighted residuals that it leaves."""

    recursive: Recursive
    probabilities: Probabilities
    limits: Array
    _residuals: dict[int, Parts[Array]] = field(default_factory=dict)
    _weights: dict[tuple[int, str | None], Parts[Array]] = field(default_factory=dict)
    _staying: dict[int, Array] = field(default_factory=dict)

    def residuals_of(self, regime: int) -> Parts[Array]:
        """(targets, subjects)."""
        size = len(self.recursive.horizons)
        return self._residuals.get(regime) or self.recursive.fates.derive(
            lambda fates: np.zeros((size, len(fates.end)))
        )

    def update(self, stage: Stage, regime: int, steps: Parts[Step], varies: Array) -> Parts[Step]:
        if not varies.any():
            return steps
        sample, followers = self.probabilities.sample, self._followers(stage, regime)
        data, total = steps.derive_and_total(partial(_fluctuation, varies), followers, sample.units)

        def objective(shift: Array, members: Array) -> tuple[Array, Array, Array]:
            value, slope, curvature = data.total(partial(_sums, shift, members)) * ratio(1, total[members])
            return value, slope[:, None], curvature[:, None, None]

        found, shifts = newton.maximise(objective, np.zeros((len(total), 1)), 1e-5), np.zeros(varies.shape)
        shifts[varies] = np.where(found.converged, found.x[:, 0], np.nan)
        steps = steps.derive(lambda step: replace(step, prediction=step.prediction + shifts[..., None]))
        if sample.original:
            add = partial(_add_residuals, ratio(1, self._stays(regime)[stage.seen]))
            self._residuals[regime] = self.residuals_of(regime).derive(add, steps, followers)
        return steps

    def _followers(self, stage: Stage, regime: int) -> Parts[_Followers]:
        cohort, name, limits = self.recursive.cohort, self.recursive.regimes[regime], self.limits
        study, (period, place) = cohort.study, divmod(stage.weighed, self.recursive.timeline.width)
        exempt = name if study.leaves_free(name) else None

        def weights(frame: pl.DataFrame, chances: Chances) -> Array:
            return running_weights(
                study, frame, chances, place, False, frame[free(exempt)].to_numpy() if exempt else False
            )

        def followers(fates: Fates, every: Array) -> _Followers:
            subjects = np.flatnonzero((fates.end >= stage.seen) & (fates.deviates[regime] >= stage.weighed))
            return _Followers(subjects, np.clip(every[:, fates.first_row[subjects] + period], limits[0], limits[1]))

        if (place, exempt) not in self._weights:
            self._weights[place, exempt] = cohort.rows.derive(weights, self.probabilities.chances)
        return self.recursive.fates.derive(followers, self._weights[place, exempt])

    def _stays(self, regime: int) -> Array:
        """The followers' chance of escaping, until each moment, the losses that no weight makes up for."""
        timeline = self.recursive.timeline
        width, places, size = timeline.width, timeline.unmodelled(), (timeline.last + 2) * timeline.width

        def tally(fates: Fates, units: Units) -> Array:
            leaves = np.minimum(fates.end, fates.deviates[regime])
            lost = (fates.endpoint == LOST) & (fates.end == leaves) & np.isin(fates.end % width, places)
            return np.array([np.bincount(leaves, units.sampling * flag, size) for flag in (True, lost)])

        if regime not in self._staying:
            leaving, lost = self.recursive.fates.total(tally, self.probabilities.sample.units)
            self._staying[regime] = np.append(1, np.cumprod(1 - ratio(lost, np.cumsum(leaving[::-1])[::-1], 0)))
        return self._staying[regime]


def _fluctuation(
    varies: Array, step: Step, followers: _Followers, units: Units
) -> tuple[tuple[Array, Array, Array], Array]:
    """The followers' offsets, responses and weights, each (members, followers); and the total weights."""
    at = followers.subjects
    weights = (followers.weights * units.weights[:, at])[np.nonzero(varies)[1]]
    offset, y = (np.where(weights > 0, values[..., at][varies], 0) for values in (step.prediction, step.response))
    return (offset, y, weights), weights.sum(axis=1)


def _sums(shift: Array, members: Array, data: tuple[Array, Array, Array]) -> Array:
    offset, y, weights = (values if len(members) == len(values) else values[members] for values in data)
    likelihood = Logit((offset + shift)[:, None], y)
    terms = likelihood.log_probability(), likelihood.score()[:, 0], likelihood.curvature()[:, 0, 0]
    return np.array([np.vecdot(each, weights) for each in terms])


def _add_residuals(inflation: Array, total: Array, step: Step, followers: _Followers) -> Array:
    at, total = followers.subjects, total.copy()
    residuals = step.response[:, 0, at] - expit(step.prediction[:, 0, at])
    total[len(total) - len(residuals) :, at] += inflation * followers.weights * residuals
    return total
