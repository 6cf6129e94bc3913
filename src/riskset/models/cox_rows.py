"""One part's rows of a Cox model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskset.cohort.sample import Units
from riskset.models.basis import STRIDE
from riskset.numerics.arrays import Array, add_runs, sum_by
from riskset.numerics.timeline import over, turnover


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
class Rows:
    """One part's rows in one sample."""

    spans: Spans
    columns: Callable[[], Array]
    """Gives z."""
    weight: Array

    def at(self, theta: Array) -> "Risks":
        z, spans = self.columns(), self.spans
        # A row that is in no risk set could only add rounding error, or an overflow.
        return Risks(spans, z, self.weight[spans.events], np.exp(theta @ z * (spans.first < spans.last)) * self.weight)


@dataclass(frozen=True)
class Risks:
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


def products(z: Array, weights: Array) -> Array:
    """The weighted sum of z z', over blocks that stay in cache."""
    blocks = (slice(at, at + 4096) for at in range(0, len(weights), 4096))
    return sum((z[:, rows] * weights[rows] @ z[:, rows].T for rows in blocks), np.zeros((len(z), len(z))))


def by_time(terms: Array, spans: Spans, size: int) -> tuple[Array, Array]:
    """Their turnover, and their sums over each time's events."""
    return turnover(terms, spans.first, spans.last, size), sum_by(terms.take(spans.events, axis=1), spans.when, size)
