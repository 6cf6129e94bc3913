"""The part of Cox's partial likelihood that needs the risk sets of all parts.

At a time with d tied events of mean weight m, Efron's approximation has d denominators D = S - f E, for
f = 0, 1/d, ..., where S sums w exp(z'theta) over the risk set and E over the events. Breslow's has f = 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from riskset.numerics.arrays import Array, ratio, sum_by

_LOST = 1e-13
"""A risk set's sum has no digits left when it is this much smaller than a later one."""


@dataclass(frozen=True)
class RiskSets:
    """Arrays with one entry per event time. Each sum is over a time's denominators, times m."""

    log_denominator: float
    """The sum of log D over all times. It is NaN if rounding has swamped a risk set."""
    events: Array
    """The events' total weight."""
    hazard: Array
    """The sum of 1 / D: the jump in the cumulative hazard at z = 0."""
    spared: Array
    """The sum of f / D: the part of that jump which one of the tied events is not exposed to."""
    squares: Array
    """The sums of 1, f and f^2 over D^2, (3, times)."""
    at_risk: Array
    """S's derivative in theta, (parameters, times)."""
    ending: Array
    """E's."""

    @classmethod
    def of(cls, at_risk: Array, ending: Array, events: Array, counts: Array, efron: bool) -> Self:
        """`at_risk` is S above its derivative, and `ending` is E above its. `counts` is d."""
        present, total = counts > 0, at_risk[0]
        swamped = present & (total < _LOST * np.maximum.accumulate(total[::-1])[::-1])
        # Every time has a denominator with f = 0, and only Efron's ties have more.
        weight, total = ratio(events, counts, 0) if efron else events, np.where(present, total, 1)
        sums = np.zeros((5, len(total)))
        sums[0] = weight / total
        sums[2] = sums[0] / total
        tied = np.flatnonzero((counts > 1) & efron)
        more = counts[tied].astype(np.intp) - 1
        number = np.repeat(np.arange(len(tied)), more)
        time = tied[number]
        f = (np.arange(1, len(time) + 1) - (np.cumsum(more) - more)[number]) / counts[time]
        denominator = total[time] - f * ending[0, time]
        once = weight[time] / denominator
        twice = once / denominator
        sums[:, tied] += sum_by(np.array([once, f * once, twice, f * twice, f * f * twice]), number, len(tied))
        log_denominator = np.nan if swamped.any() else weight @ np.log(total) + weight[time] @ np.log(denominator)
        return cls(log_denominator, events, sums[0], sums[1], sums[2:], at_risk[1:], ending[1:])

    @property
    def centre(self) -> Array:
        """The mean of z that an event is compared with."""
        return ratio(self.hazard * self.at_risk - self.spared * self.ending, self.events, 0)

    @cached_property
    def hazard_drop(self) -> Array:
        """Minus the derivative of `hazard` in theta."""
        drop: Array = self.squares[0] * self.at_risk - self.squares[1] * self.ending
        return drop

    @cached_property
    def spared_drop(self) -> Array:
        drop: Array = self.squares[1] * self.at_risk - self.squares[2] * self.ending
        return drop

    def centring(self, emphasis: Array | float) -> Array:
        """What the risk sets' means take from the information, with a weight for each time."""
        total: Array = self.hazard_drop * emphasis @ self.at_risk.T - self.spared_drop * emphasis @ self.ending.T
        return total
