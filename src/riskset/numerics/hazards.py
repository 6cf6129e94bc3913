"""Parametric baseline hazards, in parameters b on which the unit and origin of time have no bearing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from riskset.numerics.arrays import Array, ratio
from riskset.numerics.timeline import just_after


class Terms(NamedTuple):
    """A function of b in each of n rows."""

    value: Array
    gradient: Array
    """(parameters, n)."""
    curvature: Callable[[Array], Array]
    """The sum of the rows' second derivatives, given their weights."""


class Hazard(Protocol):
    @property
    def level(self) -> Array:
        """The change in b that adds 1 to the log hazard at all times."""

    def flat_at(self, log_rates: Array) -> Array:
        """The b of a hazard that is constant within each piece."""

    def log_height(self, b: Array, times: Array) -> Terms: ...

    def area(self, b: Array, start: Array, stop: Array) -> Terms:
        """The integral over (start, stop]."""

    def reported(self, b: Array) -> tuple[Array, Array]:
        """Each piece's log rate and then any shape, on the study's scale; and their Jacobian in b."""


def piece_of(cuts: Array, times: Array) -> Array:
    return np.searchsorted(just_after(cuts), times)


def overlaps(cuts: Array, start: Array, stop: Array) -> Array:
    """The time that each spell spends in each piece, (pieces, n). A sliver that rounding made is none."""
    lower, upper = np.append(0, cuts)[:, None], np.append(cuts, np.inf)[:, None]
    inside = (stop > just_after(lower)) & (just_after(start) < upper)
    return np.where(inside, np.minimum(stop, upper) - np.maximum(start, lower), 0)


@dataclass(frozen=True)
class Piecewise:
    """b holds the log rates. With no cuts, the hazard is constant."""

    cuts: Array
    live: Array
    """Which pieces have events. The rate of the others is exactly 0."""

    @property
    def level(self) -> Array:
        return self.live.astype(float)

    def flat_at(self, log_rates: Array) -> Array:
        return np.where(self.live, log_rates, 0)

    def log_height(self, b: Array, times: Array) -> Terms:
        piece = piece_of(self.cuts, times)
        return Terms(b[piece], np.eye(len(b))[:, piece] * self.live[:, None], lambda _: np.zeros((len(b), len(b))))

    def area(self, b: Array, start: Array, stop: Array) -> Terms:
        areas = (np.exp(b) * self.live)[:, None] * overlaps(self.cuts, start, stop)
        return Terms(areas.sum(axis=0), areas, lambda weights: np.diag(areas @ weights))

    def reported(self, b: Array) -> tuple[Array, Array]:
        return np.where(self.live, b, -np.inf), np.diag(self.level)


def _shaped(area: Array, slope: Array, bend: Array) -> Terms:
    """From an area that is proportional to exp(b[0]), and its two derivatives in b[1]."""
    return Terms(area, np.array([area, slope]), lambda w: np.array([[area @ w, slope @ w], [slope @ w, bend @ w]]))


@dataclass(frozen=True)
class Weibull:
    """h(t) = exp(b[0]) (t / centre)^shape / t, with shape = exp(b[1])."""

    centre: float
    level = np.array([1.0, 0.0])

    def flat_at(self, log_rates: Array) -> Array:
        return np.array([log_rates[0] + np.log(self.centre), 0])

    def log_height(self, b: Array, times: Array) -> Terms:
        power = np.exp(b[1]) * np.log(times / self.centre)
        return Terms(b[0] + power - np.log(times), np.array([power**0, power]), lambda w: np.diag([0, power @ w]))

    def area(self, b: Array, start: Array, stop: Array) -> Terms:
        def from_zero(times: Array) -> Array:
            power = np.exp(b[1]) * np.log(np.where(times > 0, times / self.centre, 1))
            area = np.exp(b[0] - b[1] + power) * (times > 0)
            return np.array([area, area * (power - 1), area * (power * (power - 1) + 1)])

        return _shaped(*(from_zero(stop) - from_zero(start)))

    def reported(self, b: Array) -> tuple[Array, Array]:
        shape = np.exp(b[1])
        shift = shape * np.log(self.centre)
        return np.array([b[0] - b[1] - shift, shape]), np.array([[1, -1 - shift], [0, shape]])


@dataclass(frozen=True)
class Gompertz:
    """h(t) = exp(b[0] + b[1] (t - centre) / spread)."""

    centre: float
    spread: float
    level = np.array([1.0, 0.0])

    def flat_at(self, log_rates: Array) -> Array:
        return np.array([log_rates[0], 0])

    def log_height(self, b: Array, times: Array) -> Terms:
        u = (times - self.centre) / self.spread
        return Terms(b[0] + b[1] * u, np.array([u**0, u]), lambda _: np.zeros((2, 2)))

    def area(self, b: Array, start: Array, stop: Array) -> Terms:
        half = (stop - start) / (2 * self.spread)
        middle, x = (start - self.centre) / self.spread + half, abs(b[1]) * half
        fall = -np.expm1(-2 * x)
        area = (stop - start) * np.exp(b[0] + b[1] * middle + x) * ratio(fall, 2 * x, 1)
        # The mean and variance of time within a spell, weighted by the hazard. Their closed forms cancel near 0.
        small, square = x < 0.03, x * x
        inverse, coth = ratio(1, x, 0), ratio(2 - fall, fall, 0)
        mean = np.where(small, x * (1 / 3 - square * (1 / 45 - square * 2 / 945)), coth - inverse)
        variance = np.where(small, 1 / 3 - square * (1 / 15 - square * 2 / 189), inverse**2 + 1 - coth**2)
        mean = middle + np.sign(b[1]) * half * mean
        return _shaped(area, area * mean, area * (mean**2 + half**2 * variance))

    def reported(self, b: Array) -> tuple[Array, Array]:
        jacobian = np.array([[1, -self.centre / self.spread], [0, 1 / self.spread]])
        return jacobian @ b, jacobian
