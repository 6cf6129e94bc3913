"""The spells in which each transition can happen, on an analysis's clock, with their covariates."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import AT_RISK, BEGIN, MOVE, ON_PATH, ONSET, SOURCE, START, STAYS, STOP
from riskset.cohort.sample import Sample, Units
from riskset.cohort.subjects import keep
from riskset.data.parts import Parts
from riskset.language.formula import Formula
from riskset.language.layout import FOLLOWED, INDEX, SUBJECT
from riskset.models.basis import Basis
from riskset.models.cox import Cox
from riskset.models.cox_rows import Spans
from riskset.models.matrix import Inputs, Matrix
from riskset.numerics import timeline
from riskset.numerics.arrays import Array, sum_by
from riskset.numerics.hazards import overlaps, piece_of
from riskset.spec.histories.analyses import Intensities


@dataclass(frozen=True)
class Spells:
    """One part's spells in one state."""

    start: Array
    stop: Array
    entry: Array
    """When the subject came under observation, or 0 if that was before the clock started."""
    move: Array
    subject: Array


@dataclass(frozen=True)
class Exposure:
    """One transition's data."""

    owner: str
    """As a message would say it."""
    label: str
    move: int
    rows: pl.Expr
    spells: Parts[Spells]
    basis: Basis | None
    """None if the transition never happens."""
    matrices: Parts[Matrix] | None

    @cached_property
    def event_times(self) -> Array:
        move = self.move
        return timeline.distinct(self.spells.total(lambda each: [np.unique(each.stop[each.move == move])]))

    def span(self, since: float) -> tuple[float, float]:
        """The first start and the last stop of the spells that go on after a time."""
        after = timeline.just_after(since)
        lows, highs = self.spells.total(
            lambda x: ([x.start.min(initial=np.inf, where=x.stop > after)], [x.stop.max(initial=0)])
        )
        return min(lows), max(highs)

    def totals(self, cuts: Array, sample: Sample | None = None) -> Array:
        """The events and the time at risk in each piece, (2, pieces), weighted if a sample is given."""
        move = self.move

        def sums(spells: Spells, units: Units | None = None) -> Array:
            weight = np.ones(len(spells.move)) if units is None else units.weights[0].take(spells.subject)
            events, time = spells.move == move, np.zeros(len(cuts) + 1)
            for at in range(0, len(weight), 1 << 14):
                rows = slice(at, at + (1 << 14))
                time += overlaps(cuts, spells.start[rows], spells.stop[rows]) @ weight[rows]
            return np.array([sum_by(weight[events], piece_of(cuts, spells.stop[events]), len(time)), time])

        return self.spells.total(sums, *([sample.units] if sample else []))

    def cox(self, sample: Sample, efron: bool) -> Cox:
        assert self.basis and self.matrices
        return Cox(self.basis, self.matrices, self._spans, len(self.event_times), efron, sample)

    @cached_property
    def _spans(self) -> Parts[Spans]:
        times, move = self.event_times, self.move

        def placed(spells: Spells) -> Spans:
            events = np.flatnonzero(spells.move == move)
            return Spans(*timeline.spans(times, spells.start, spells.stop, events), events, spells.subject)

        return self.spells.derive(placed)


def exposures(cohort: Cohort, name: str, analysis: Intensities, from_origin: bool) -> list[Exposure]:
    """One per transition. `from_origin` takes whole paths, in place of what follows entry."""
    found: list[Exposure] = []
    shared: dict[tuple[int, Formula], tuple[Basis, Parts[Matrix]]] = {}
    by_state: dict[int, tuple[Parts[Spells], set[int]]] = {}
    for move, (label, source, _) in enumerate(cohort.study.states.moves):
        rows = pl.col(ON_PATH if from_origin else AT_RISK) & (pl.col(SOURCE) == source)
        if source not in by_state:
            by_state[source] = cohort.rows.derive_and_total(partial(_spells, rows, from_origin, analysis.resets))
        (spells, seen), formula = by_state[source], analysis.formula_of(label)
        owner = f"`{label}` in `{name}`"
        if move not in seen:
            found.append(Exposure(owner, label, move, rows, spells, None, None))
            continue
        if (source, formula) not in shared:
            shared[source, formula] = Basis.learn(owner, formula, cohort.rows.derive(partial(inputs_of, formula, rows)))
        basis, matrices = shared[source, formula]
        found.append(Exposure(owner, label, move, rows, spells, replace(basis, owner=owner), matrices))
    return found


def inputs_of(formula: Formula, rows: pl.Expr, frame: pl.DataFrame) -> Inputs:
    return Inputs(keep(frame.select(SUBJECT, *(node.key for node in formula.inputs)), frame.select(rows).to_series()))


def _spells(rows: pl.Expr, from_origin: bool, resets: bool, frame: pl.DataFrame) -> tuple[Spells, set[int]]:
    zero = pl.col(ONSET) if resets else 0
    start = pl.col(START).clip(0) if from_origin else pl.col(BEGIN)
    entry = pl.col(BEGIN).gather(INDEX - pl.col(FOLLOWED))
    table = frame.select(MOVE, SUBJECT, start=start - zero, stop=pl.col(STOP) - zero, entry=(entry - zero).clip(0))
    table = table.filter(frame.select(rows).to_series()).select("start", "stop", "entry", MOVE, SUBJECT)
    return Spells(*(each.to_numpy() for each in table)), set(
        np.flatnonzero(np.bincount(table[MOVE].to_numpy() - STAYS)) + STAYS
    )
