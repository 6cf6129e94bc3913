"""The Aalen-Johansen estimator, p(t) = p(0) prod (I + dA), with its infinitesimal jackknife.

A subject at risk in state r at an event time moves p by p_r / Y_r times (where it lands, less where those at risk
land on average). A backward recursion carries that to the next reported time, and cumulative sums over event times
then give each spell's share in constant time. From one reported time to the next, influences are carried forward.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.flows import Flows, Stays, Tally, drawn_curves
from riskset.cohort.sample import Sample, Units
from riskset.errors import FitError
from riskset.estimators.histories.occupancy import GRID, drawn, occupancy_rows
from riskset.estimators.output import Output
from riskset.numerics import markov, timeline
from riskset.numerics.arrays import Array, add_runs, ratio, run_starts
from riskset.results import estimates
from riskset.spec.histories.analyses import AalenJohansen


@dataclass(frozen=True)
class Curves:
    cohort: Cohort
    name: str
    analysis: AalenJohansen
    flows: list[Flows]

    def output(self, diagnose: bool) -> Output:
        analysis, sample = self.analysis, self.cohort.sample
        if not any(flows.counts.openers.any() for flows in self.flows):
            place = self.cohort.study.locate("analyses", self.name, "from_time")
            raise FitError.of(f"nobody is at risk after `from_time` of `{self.name}`", "start earlier", place)
        rows = [each for flows in self.flows for each in self._rows(flows, sample)]
        if not diagnose:
            return Output(rows)
        on_grid = drawn_curves(self.cohort, analysis.from_time, analysis.by, GRID)
        return Output(rows, tables=[drawn([each for flows in on_grid for each in self._rows(flows, sample, True)])])

    def refit(self, sample: Sample, _: int) -> list[pl.DataFrame]:
        return [each for flows in self.flows for each in self._rows(flows, sample)]

    def _rows(self, flows: Flows, sample: Sample, draw: bool = False) -> list[pl.DataFrame]:
        tally, state, names = flows.tally(sample), self.analysis.from_state, flows.states.names
        if not tally.openers.any():
            return []
        stretches = list(_stretches(flows, tally, flows.initial(tally, state), sample.original))
        values = np.array([each.outputs for each in stretches])
        errors = _errors(flows, tally, stretches, sample, state is None) if sample.original else None
        observed = bool(tally.opening <= timeline.just_after(flows.start))
        rows = occupancy_rows(self.name, names, flows.reported, values, errors, flows.group, observed)
        if sample.original:
            left, sizes = flows.states.transient, flows.at_risk.T.flatten()
            if draw and not sizes[:left].any() and flows.counts.opening <= timeline.just_after(flows.reported[0]):
                # Under a picture, the number at its first time is of those who start then.
                sizes[:left] = flows.counts.openers[:left]
            states, times = names[:left] * len(flows.reported), np.repeat(flows.reported, left)
            rows.append(
                estimates(self.name, "at_risk", sizes, term=flows.group, group=states, time=times, scale="count")
            )
        return rows


@dataclass(frozen=True)
class _Stretch:
    """The times numbered `low` to `high` - 1, the last of which is reported. Outputs are as in `markov`."""

    low: int
    high: int
    outputs: Array
    carry: Array | None = None
    """The derivatives of the probabilities, and of the stays within the stretch, in the probabilities before it."""
    gains: Array | None = None
    """The effect on the outputs of a unit of weight that makes each transition, (2 s, transitions, times)."""
    drifts: Array | None = None
    """Running totals of its mean over those at risk, (2 s, states that can be left, times + 1)."""


def _stretches(flows: Flows, tally: Tally, p: Array, derive: bool) -> Iterator[_Stretch]:
    hazards, ends = flows.hazards(tally), flows.states.ends
    sources, signs = np.transpose(ends)[0], markov.incidence(ends, len(p))
    leaves = (np.arange(flows.states.transient)[:, None] == sources).astype(float)
    stays, low, since = 0 * p, 0, flows.start
    for high, until in zip(flows.marks + 1, flows.reported, strict=True):
        steps, dwell = (
            flows.steps(hazards[:, low:high]),
            np.diff(flows.times[low:high], prepend=since, append=until).clip(0),
        )
        path = markov.scan(p[None], steps)[:, 0]
        p, stays = path[-1], stays + dwell @ path
        if derive:
            after = markov.sensitivities(steps, dwell)
            moving = hazards[:, low:high] > 0
            share = ratio(path[:-1, sources].T, tally.at_risk[sources, low:high] * moving, 0)
            gains = np.tensordot(signs, after[1:], (1, 2)).transpose(2, 0, 1) * share
            drifts = timeline.running(leaves @ (gains * hazards[:, low:high]))
            yield _Stretch(low, high, np.append(p, stays), after[0].copy(), np.ascontiguousarray(gains), drifts)
        else:
            yield _Stretch(low, high, np.append(p, stays))
        low, since = high, until


def _errors(flows: Flows, tally: Tally, stretches: list[_Stretch], sample: Sample, mixed: bool) -> Array:
    """`mixed` says that the starting probabilities are estimated too."""
    size, opening, total = len(tally.openers), timeline.just_after(tally.opening), tally.openers.sum()
    surprise = (np.eye(size) - tally.openers[:, None] / total) / total

    def squares(stays: Stays, units: Units) -> Array:
        weight, clusters = units.sampling.take(stays.subject), units.cluster.take(stays.subject)
        cluster = np.cumsum(np.diff(clusters, prepend=clusters[:1]) != 0)
        influence, found = np.zeros((2 * size, len(run_starts(cluster)))), []
        if mixed:
            rows = np.flatnonzero(stays.begin <= opening)
            add_runs(influence[:size], surprise[:, stays.state[rows]] * weight[rows], cluster[rows])
        for each in stretches:
            assert each.carry is not None and each.gains is not None and each.drifts is not None
            carried = each.carry @ influence[:size]
            carried[size:] += influence[size:]
            rows, length = np.flatnonzero((stays.first < each.high) & (stays.last > each.low)), each.high - each.low
            first, last, move = stays.first[rows] - each.low, stays.last[rows] - each.low, stays.move[rows]
            offset = stays.state[rows].astype(np.intp) * (length + 1)
            terms = timeline.over(
                each.drifts.reshape(2 * size, -1), offset + last.clip(0, length), offset + first.clip(0)
            )
            jumps = np.flatnonzero((move >= 0) & (last <= length))
            terms[:, jumps] += each.gains[:, move[jumps], last[jumps] - 1]
            add_runs(influence := carried, terms * weight[rows], cluster[rows])
            found.append(np.einsum("ij,ij->i", influence, influence))
        return np.array(found)

    errors: Array = np.sqrt(flows.stays.total(squares, sample.units))
    return errors
