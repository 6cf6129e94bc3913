"""Maximum likelihood over all parts: several starts, and quadrature refined until the answer stops moving."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.numerics import ascent
from riskset.numerics.arrays import Array
from riskset.numerics.latent import contributions
from riskset.numerics.panel import Panel, Shape
from riskset.numerics.quadrature import ORDERS, finer

SETTLED = 1e-3
"""A finer rule may move the estimates by this many standard errors, and the log-likelihood by this much."""
SAME_HEIGHT = 0.01


@dataclass(frozen=True)
class Maximum:
    shape: Shape
    theta: Array
    value: float
    information: Array
    order: int
    """The quadrature's nodes per dimension."""
    converged: bool
    settled: bool = True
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

    def maximise(self, starts: Sequence[Array], order: int = ORDERS[0]) -> Maximum:
        """The highest maximum that the starts reach. It has not converged only if none has."""
        found: list[Maximum] = []
        reach = max(9, self.sample.subjects / 50)

        def known(point: ascent.Point) -> bool:
            return any(each.attracts(point, reach) for each in found)

        for start in starts:
            function = partial(self.at, found[0].order if found and found[0].converged else order)
            point, metric, arrived = ascent.climb(function, function(start), until=known)
            if point.finite and not known(point) and not _among(point.value, found):
                end = self._settle(point, metric, arrived, function.args[0])
                found += [] if _among(end.value, found) else [end]
        if not found:
            return Maximum(self.shape, starts[0], np.nan, np.eye(self.shape.size), order, False)
        best, *others = sorted(found, key=lambda each: (not each.converged, -each.value))
        return replace(best, others=tuple(each for each in others if each.converged or each.value > best.value))

    def follow(self, near: Maximum) -> Maximum:
        """A resample's maximum, from the original's. Its information serves only to show what is flat."""
        function = partial(self.at, near.order)
        point, metric, arrived = ascent.climb(
            function, function(near.theta), near.information if near.converged else None
        )
        if point.finite and (not arrived or ascent.split(point.outer)[1].size):
            point, metric, arrived = ascent.confirm(function, point)
        return Maximum(self.shape, point.x, point.value, metric, near.order, arrived)

    def _settle(self, point: ascent.Point, metric: Array, arrived: bool, order: int) -> Maximum:
        dimensions, patience = self.shape.dimensions(2), 2
        fine, settled = point, not dimensions
        while not settled and patience and (next_order := finer(order, dimensions)):
            fine = self.at(next_order, point.x)
            change = fine.gradient - point.gradient
            tolerance = SETTLED * (1 + self.sample.subjects / 1e4)
            moves = change @ ascent.step_from(change, metric) if fine.finite else np.inf
            if not (settled := moves < SETTLED**2 and abs(fine.value - point.value) < tolerance):
                order = next_order
                point, metric, arrived = ascent.climb(partial(self.at, order), fine, metric if arrived else None)
                # A coarse rule can stall the climb, but a climb that stalls on every rule has no top.
                patience -= not arrived and order > 19
        top, information, converged = ascent.confirm(partial(self.at, order), point)
        last = fine if settled and top is point else top
        theta = last.x + ascent.split(information)[0] @ last.gradient if converged else last.x
        return Maximum(self.shape, theta, last.value, information, order, converged, settled)


def subject_scores(best: Maximum, blocks: list[Panel], units: Units) -> Array:
    """(parameters, subjects), unweighted."""
    scores = np.zeros((best.shape.size, len(units.cluster)))
    for panel in blocks:
        scores[:, panel.subject] = contributions(best.shape, best.theta, panel, best.order).scores
    return scores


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
            gradient += found.scores @ weights
            outer += (found.scores * weights) @ found.scores.T
    return value, gradient, outer
