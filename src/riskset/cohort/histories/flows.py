"""The risk sets and transitions behind one curve, at each time when anything happens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import AT_RISK, BEGIN, MOVE, SOURCE, STOP, same_time
from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.language.layout import SUBJECT
from riskset.language.syntax import Node
from riskset.language.values import show
from riskset.numerics import markov, timeline
from riskset.numerics.arrays import Array, ratio, sum_by
from riskset.spec.histories.sections import States

MAX_GROUPS = 200
_DEFAULT_TIMES = 6


@dataclass(frozen=True)
class Stays:
    """One part's spells. Each is at risk at the times numbered `first` to `last` - 1."""

    first: Array
    last: Array
    state: Array
    move: Array
    begin: Array
    subject: Array


@dataclass(frozen=True)
class Tally:
    """Sums of weights."""

    at_risk: Array
    """(states that can be left, times)."""
    moves: Array
    """(transitions, times)."""
    opening: float
    """When the first subject is under observation."""
    openers: Array
    """Those under observation from then, by state."""


@dataclass(frozen=True)
class Flows:
    states: States
    group: str | None
    rows: pl.Expr
    """Which of the cohort's spells the curve rests on."""
    start: float
    end: float
    """When the last subject leaves."""
    holes: Array
    """The spans before that in which all have left and more are yet to enter, (spans, 2)."""
    closing: Array
    """The spells that stop exactly at `start`, by state. They are at risk then, but play no part in the curve."""
    reported: Array
    """The times to report."""
    times: Array
    """Those, and the times of transitions."""
    stays: Parts[Stays]
    sample: Sample

    @classmethod
    def of(cls, cohort: Cohort, start: float, reported: Array, by: Node | None, value: object, within: bool) -> Self:
        """`within` leaves out the reported times that come after everyone has left."""
        states, chosen = cohort.study.states, pl.col(by.key) == value if by else pl.lit(True)
        rows, closes = _after(start) & chosen, pl.col(AT_RISK) & same_time(pl.col(STOP), pl.lit(start)) & chosen

        def seen(frame: pl.DataFrame) -> tuple[list[Array], list[Array], Array]:
            begin, stop, move = (each.to_numpy() for each in frame.select(pl.col(BEGIN, STOP, MOVE).filter(rows)))
            closing = frame.select(pl.col(SOURCE).filter(closes)).to_series().to_numpy()
            covered = np.array(timeline.union(begin, stop))
            return [np.unique(stop[move >= 0])], [covered], np.bincount(closing, minlength=states.transient)

        jumps, covered, closing = cohort.rows.total(seen)
        opens, shuts = timeline.union(*np.hstack(covered))
        end, holes = shuts.max(initial=start), np.transpose([shuts[:-1], opens[1:]])
        if within:
            reported = reported[reported <= timeline.just_after(end)] if reported[0] <= end else np.array([end])
        times = timeline.distinct([*jumps, reported])

        def placed(frame: pl.DataFrame) -> Stays:
            table = frame.select(pl.col(BEGIN, STOP, SOURCE, MOVE, SUBJECT).filter(rows))
            begin, stop, state, move, subject = (each.to_numpy() for each in table)
            first, last = (x.astype(np.int32) for x in timeline.spans(times, begin, stop, move >= 0))
            return Stays(first, last, state, move, np.maximum(begin, start), subject)

        group, stays = show(value) if by else None, cohort.rows.derive(placed)
        return cls(states, group, rows, start, end, holes, closing, reported, times, stays, cohort.sample)

    @property
    def marks(self) -> Array:
        """The number of each reported time among all times."""
        return timeline.reached(self.times, self.reported) - 1

    @cached_property
    def counts(self) -> Tally:
        """With every weight 1."""
        return self._tally(self.sample, weighted=False)

    @property
    def at_risk(self) -> Array:
        """The spells with start < t <= stop at each reported time, (states that can be left, reported)."""
        sizes: Array = self.counts.at_risk[:, self.marks]
        sizes[:, self.reported <= timeline.just_after(self.start)] += self.closing[:, None]
        return sizes

    def tally(self, sample: Sample) -> Tally:
        return self.counts if sample.uniform else self._tally(sample, weighted=True)

    def hazards(self, tally: Tally) -> Array:
        """The share of its risk set that makes each transition at each time."""
        sources = np.transpose(self.states.ends)[0]
        at_risk, leaving = tally.at_risk[sources], (sources[:, None] == sources) @ tally.moves
        # Sums of weights carry rounding, which must not leave a trace of a risk set that empties.
        return ratio(tally.moves, np.where(at_risk > leaving * (1 + 1e-10), at_risk, leaving), 0)

    def steps(self, hazards: Array) -> Array:
        size = len(self.states.names)
        steps: Array = np.maximum(np.eye(size) + markov.generators(hazards, self.states.ends, size), 0)
        return steps

    def initial(self, tally: Tally, state: str | None) -> Array:
        names = self.states.names
        return np.eye(len(names))[names.index(state)] if state else ratio(tally.openers, tally.openers.sum())

    def _tally(self, sample: Sample, weighted: bool) -> Tally:
        size, left, moves = len(self.times), self.states.transient, len(self.states.moves)
        states = len(self.states.names)

        def sums(stays: Stays, units: Units) -> tuple[Array, Array, list[tuple[float, Array]]]:
            weight = units.weights[0].take(stays.subject) if weighted else np.ones(len(stays.state))
            offset, jumps = stays.state.astype(np.intp) * (size + 1), np.flatnonzero(stays.move >= 0)
            net = timeline.turnover(weight, offset + stays.first, offset + stays.last, left * (size + 1) - 1)
            moved = sum_by(
                weight[jumps], stays.move[jumps].astype(np.intp) * size + stays.last[jumps] - 1, moves * size
            )
            opening = stays.begin.min(initial=np.inf, where=weight > 0)
            openers = stays.begin <= timeline.just_after(opening)
            return net, moved, [(opening, sum_by(weight[openers], stays.state[openers], states))]

        net, moved, openings = self.stays.total(sums, sample.units)
        opening = min(time for time, _ in openings)
        openers = np.sum([each for time, each in openings if time <= timeline.just_after(opening)], axis=0)
        return Tally(timeline.covering(net.reshape(left, -1)), moved.reshape(moves, size), opening, openers)


def curves(cohort: Cohort, start: float, times: Sequence[float] | Array | None, by: Node | None) -> list[Flows]:
    """One for each value of `by`. The default times are a few round ones within its follow-up."""
    within = times is None
    if times is None:
        low, high = _follow_up(cohort, start)
        times = timeline.round_times(low, high, _DEFAULT_TIMES) if low < high else [start]
    return [Flows.of(cohort, start, np.unique(times).astype(float), by, x, within) for x in _values(cohort, by)]


def drawn_curves(cohort: Cohort, start: float, by: Node | None, most: int) -> list[Flows]:
    """The same, at the two ends of follow-up and at up to so many round times between them."""
    low, high = _follow_up(cohort, start)
    times = timeline.distinct([np.array([low, high]), timeline.round_times(low, high, most)])
    return [Flows.of(cohort, start, times, by, value, within=True) for value in _values(cohort, by)]


def _follow_up(cohort: Cohort, start: float) -> tuple[float, float]:
    """The first and last times, from `start` on, at which anyone is under observation."""

    def extremes(frame: pl.DataFrame) -> list[tuple[float, float]]:
        begin, stop = (each.to_numpy() for each in frame.select(pl.col(BEGIN, STOP).filter(_after(start))))
        return [(begin.min(initial=np.inf), stop.max(initial=start))]

    lows, highs = zip(*cohort.rows.total(extremes), strict=True)
    return max(min(lows), start), max(highs)


def _after(start: float) -> pl.Expr:
    return pl.col(AT_RISK) & (pl.col(STOP) > float(timeline.just_after(start)))


def _values(cohort: Cohort, by: Node | None) -> list[object]:
    if by is None:
        return [None]
    found = cohort.rows.total(lambda frame: set(frame[by.key].filter(frame[AT_RISK]).unique().head(MAX_GROUPS + 1)))
    if len(found) > MAX_GROUPS:
        raise FitError.of(f"`{by.text}` has more than {MAX_GROUPS} values", "group them first", by.location)
    return sorted(found)
