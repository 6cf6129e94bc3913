"""Maximum likelihood over all parts: several starts, and quadrature refined until the answer stops moving."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.numerics import ascent
from riskset.numerics.arrays import Array, inner
from riskset.numerics.latent import contributions
from riskset.numerics.panel import Panel, Shape
from riskset.numerics.quadrature import finer

SETTLED = 1e-3
"""A finer rule may move the estimates by this many standard errors, and the log-likelihood by this much."""
SAME_HEIGHT = 0.01
_FAIR_ORDER = 13
ENOUGH = 4000
"""How many subjects are enough to show whether there are several maxima."""
STEEPEST = 8.0
"""The most logits by which a standard deviation of something unseen is taken to move the response."""


@dataclass(frozen=True)
class Maximum:
    shape: Shape
    theta: Array
    value: float
    information: Array
    order: int
    """The quadrature's nodes per dimension."""
    converged: bool
    moved: float = 0.0
    """By how many standard errors the last refinement of the quadrature moved the estimates."""
    others: tuple["Maximum", ...] = ()
    """Where other starts ended, highest first."""

    @cached_property
    def inverse(self) -> Array:
        return ascent.split(self.information)[0]

    @cached_property
    def flat(self) -> Array:
        return ascent.split(self.information)[1]

    def attracts(self, point: ascent.Point, reach: float) -> bool:
        """Whether the likelihood at a point is still much like the quadratic about this maximum."""
        gap = point.x - self.theta
        miss, distance = gap + self.inverse @ point.gradient, gap @ self.information @ gap
        near = distance < reach and point.value < self.value + SAME_HEIGHT
        return bool(self.converged and near and miss @ self.information @ miss < 0.01 + 0.04 * distance)


@dataclass(frozen=True)
class Likelihood:
    shape: Shape
    panels: Parts[list[Panel]]
    sample: Sample
    member: int = 0
    """Which of the sample's resamples gives the weights."""

    def at(self, order: int, theta: Array) -> ascent.Point:
        sums = partial(_sums, self.shape, theta, order, self.member)
        return ascent.Point(theta, *self.panels.total(sums, self.sample.units))

    def maximise(self, starts: Sequence[Array], order: int) -> Maximum:
        """The highest maximum that the starts reach. It has not converged only if none has."""
        if len(starts) > 1 and (fewer := self._thinned()):
            # The shape of the likelihood shows in a few thousand subjects, at a fraction of the cost.
            trial = fewer.maximise(starts, order)
            starts = [starts[0], trial.theta] if trial.converged and not trial.others else starts
        found: list[Maximum] = []
        reach = max(9, self.sample.subjects / 50)

        def known(point: ascent.Point) -> bool:
            return any(each.attracts(point, reach) for each in found)

        for start in starts:
            end = self._search(start, order, known)
            found += [end] if end and not _among(end.value, found) else []
        if not found:
            return Maximum(self.shape, starts[0], np.nan, np.eye(self.shape.size), order, False)
        best, *others = sorted(found, key=lambda each: (not each.converged, -each.value))
        return replace(
            best, others=tuple(each for each in others if each.converged or each.value > best.value + SAME_HEIGHT)
        )

    def follow(self, near: Maximum) -> Maximum:
        """A resample's maximum, from the original's. Its information serves only to show what is flat."""
        drawn = self.panels.derive(partial(_drawn, self.member), self.sample.units)
        function = partial(replace(self, panels=drawn).at, near.order)
        point, metric, arrived = ascent.climb(function, function(near.theta), near.information, self._runs_off)
        if point.finite and not self._runs_off(point) and (not arrived or ascent.split(point.outer)[1].size):
            point, metric, arrived = ascent.confirm(function, point, self._runs_off)
        return Maximum(self.shape, point.x, point.value, metric, near.order, arrived)

    def _thinned(self) -> "Likelihood | None":
        """Some of many clusters, picked by their ids, so that the order of the rows does not matter."""
        stride, by_gaps = self.sample.subjects // ENOUGH, self.shape.selects
        if stride < 3:
            return None

        def some(blocks: list[Panel], units: Units, keys: Array) -> list[Panel]:
            picked = [each.take(np.flatnonzero(keys[units.cluster[each.subject]] % stride == 0)) for each in blocks]
            return Panel.joined(picked).blocks(by_gaps) if picked else []

        panels = self.panels.derive(some, self.sample.units, self.sample.keys)
        size = panels.total(lambda blocks: sum(len(each.subject) for each in blocks))
        fair = ENOUGH / 2 < size < 2 * ENOUGH
        return replace(self, panels=panels, sample=replace(self.sample, subjects=size)) if fair else None

    def _search(self, start: Array, order: int, known: Callable[[ascent.Point], bool]) -> Maximum | None:
        """Climb on ever finer rules until one changes nothing. None if the climb leads to a known maximum."""
        dimensions, stalls, moved = self.shape.dimensions(2), 0, 0.0
        point, metric = self.at(order, start), None

        def stop(point: ascent.Point) -> bool:
            return known(point) or self._runs_off(point)

        while True:
            point, reached, arrived = ascent.climb(partial(self.at, order), point, metric, stop)
            if not point.finite or known(point):
                return None
            next_order = finer(order, dimensions) if dimensions else None
            if next_order and order < _FAIR_ORDER and self._runs_off(point):
                # A coarse rule misjudges a steep response, so the way out is gone over again on a finer one.
                order, metric = finer(next_order, dimensions) or next_order, None
                point = self.at(order, (start + point.x) / 2)
                continue
            fine = self.at(next_order, point.x) if next_order else point
            # A coarse rule can stall a climb, but one that stalls on several fine rules has no top.
            stalls += not arrived and order >= _FAIR_ORDER
            if self._runs_off(point) or stalls > 2 or not fine.finite:
                return Maximum(self.shape, point.x, min(point.value, fine.value), reached, order, False)
            if not next_order:
                break
            change = fine.gradient - point.gradient
            moved = abs(change @ ascent.step_from(change, reached)) ** 0.5
            if moved < SETTLED and abs(fine.value - point.value) < SETTLED * (1 + self.sample.subjects / 1e4):
                break
            point, metric, order = fine, reached if arrived else None, next_order
        top, information, converged = ascent.confirm(partial(self.at, order), point, self._runs_off)
        last = fine if top is point else top
        theta = last.x + ascent.split(information)[0] @ last.gradient if converged else last.x
        return Maximum(self.shape, theta, last.value, information, order, converged, moved)

    def _runs_off(self, point: ascent.Point) -> bool:
        """Whether the response is turning into a threshold on what is unseen, as it does when no maximum is finite."""
        at = self.shape.unpack(point.x)
        # Lambda can also run off while a variance vanishes, which a floor on the standard deviation catches.
        latent = max(np.linalg.norm(at.kappa, axis=0).max(), 0.05 * np.linalg.norm(at.loading))
        outcome = abs(at.delta[0]) * at.sigma * (self.shape.gaussian and self.shape.delta is None)
        return bool(max(latent, outcome) > STEEPEST)


def subject_scores(best: Maximum, blocks: list[Panel], units: Units) -> Array:
    """(parameters, subjects), unweighted."""
    scores = np.zeros((best.shape.size, len(units.cluster)))
    for panel in blocks:
        scores[:, panel.subject] = contributions(best.shape, best.theta, panel, best.order).scores
    return scores


def _drawn(member: int, blocks: list[Panel], units: Units) -> list[Panel]:
    """Over a third of the subjects are not in a resample."""
    return [each.take(own) for each in blocks if len(own := np.flatnonzero(units.counts[member, each.subject]))]


def _among(value: float, found: Sequence[Maximum]) -> bool:
    return any(each.converged and abs(value - each.value) < SAME_HEIGHT for each in found)


def _sums(
    shape: Shape, theta: Array, order: int, member: int, blocks: list[Panel], units: Units
) -> tuple[float, Array, Array]:
    value, gradient, outer = 0.0, np.zeros(shape.size), np.zeros((shape.size, shape.size))
    # A trial step can overflow. It is then refused, as its sums are not finite.
    with np.errstate(all="ignore"):
        for panel in blocks:
            found, weights = contributions(shape, theta, panel, order), units.weights[member, panel.subject]
            value += found.value @ weights
            gradient += inner(found.scores, weights)
            outer += inner(found.scores * weights, found.scores)
    return value, gradient, outer
