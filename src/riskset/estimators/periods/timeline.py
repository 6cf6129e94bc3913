"""Follow-up as one line of moments, cut into the stages of a backward recursion.

A moment is period * width + place, and the last place of a period is the unexplained exit. Each period has one stage,
which opens once its formula and the regimes can be worked out. Whenever survivors are lost after an event could have
been seen, a further stage opens, since those who stay must stand for the survivors alone. An early stage opens where
subjects are lost after some of the next period's covariates are measured, but before that period's own stage opens.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import PERIOD, UNRECORDED, at_risk, follows, happens
from riskset.language.formula import Formula, input_of
from riskset.language.layout import CLOSES, FOLLOWED, SUBJECT
from riskset.language.syntax import Call, Node
from riskset.numerics.arrays import Array
from riskset.spec.periods.analyses import Recursion
from riskset.spec.periods.study import PeriodStudy

LOST = -1


@dataclass(frozen=True)
class Earlier(Node):
    """An input as it was in the period before."""

    node: Node

    @property
    def text(self) -> str:
        return f"lag({super().text})"

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.node,)


@dataclass(frozen=True)
class Fates:
    """How follow-up ends for each subject of one part."""

    first_row: Array
    end: Array
    """The moment."""
    endpoint: Array
    """The number of the endpoint then seen, or LOST."""
    value: Array
    """1, or a value outcome."""
    deviates: Array
    """The moment of the first treatment that differs from each regime's, (regimes, subjects)."""


@dataclass(frozen=True)
class Stage:
    period: int
    """Of the last decision; -1 before the first."""
    opens: int
    """It predicts for those who reach this moment,"""
    seen: int
    """from those who reach this one,"""
    until: int
    """whose response is their endpoint if it comes before this one, or else the next stage's prediction."""
    on_path: bool
    """Predictions take the regime's treatments."""
    weighed: int
    """The moment of the weights."""
    early: bool

    @property
    def row(self) -> int:
        """The period whose row the regression reads."""
        return self.period + self.early


@dataclass(frozen=True)
class Timeline:
    study: PeriodStudy
    analysis: Recursion
    last: int
    """The last period of the study."""

    @property
    def width(self) -> int:
        return self.study.place(None) + 1

    def moment(self, period: int | Array, column: str | None) -> Array:
        return np.asarray(period, np.int64) * self.width + self.study.place(column)

    def fates(self, frame: pl.DataFrame) -> Fates:
        study, value = self.study, self.study.outcome.value
        ends = {name: happens(name) for name in study.stops} | {study.treatment.column: pl.col(UNRECORDED)}
        ends |= {value: pl.col(at_risk(value)) & (pl.col(PERIOD) == self.last)} if value else {}
        places = pl.min_horizontal(
            study.place(None), *(pl.when(end).then(study.place(name)) for name, end in ends.items())
        )
        final = frame.filter(CLOSES).select(
            PERIOD, place=places, value=pl.col(value).cast(pl.Float64) if value else 1.0
        )
        place, endpoint = final["place"].to_numpy(), np.full(final.height, LOST)
        for number, name in enumerate(study.endpoints):
            endpoint[place == study.place(name)] = number
        followed = frame.filter(pl.col(PERIOD) >= 0) if (frame[PERIOD] < 0).any() else frame
        subject, regimes = followed[SUBJECT].to_numpy(), study.regimes_of(self.analysis)
        kept = np.array(
            [np.bincount(subject[followed[follows(name)].to_numpy()], minlength=final.height) for name in regimes]
        )
        first, end = (
            (frame[FOLLOWED] == 0).arg_true().to_numpy(),
            final[PERIOD].to_numpy().astype(np.int64) * self.width + place,
        )
        return Fates(
            first, end, endpoint, final["value"].fill_null(0).to_numpy(), self.moment(kept, study.treatment.column)
        )

    def stages(self, horizon: int, losses: Collection[int], regime: str | None = None) -> list[Stage]:
        """Up to a moment, given those at which anybody is lost."""
        study, stages = self.study, []
        places = [study.opening_place(self.analysis, last, regime) for last in (False, True)]
        measured = [study.moment(use) for use in study.scope.uses(*self.analysis.formula.inputs)]
        informed = min((place for place in measured if place >= 0), default=self.width) + 1
        for period in range(-1, horizon // self.width + 1):
            opens, closes = (max(at * self.width + places[at == self.last], 0) for at in (period, period + 1))
            if opens > horizon or opens == closes:
                continue
            until = min(closes, horizon + 1)
            periods = [at for at in (period, period + 1) if study.outcome.event or at == self.last]
            events = [int(self.moment(at, name)) for at in periods for name in study.endpoints]
            early = [
                at for at in range((period + 1) * self.width + informed if period >= 0 else 0, until) if at in losses
            ]
            anchors = sorted([*(at for at in events if opens <= at < until), *early, *[closes] * (closes <= horizon)])
            starts = [(opens, anchors[0])] * (early[:1] != [opens]) + [
                (a if a in early else a + 1, b) for a, b in pairwise(anchors) if any(at in losses for at in range(a, b))
            ]
            for (start, seen), (stop, _) in pairwise([*starts, (until, 0)]):
                weighed = min(seen, int(self.moment(period + 1, study.treatment.column)))
                stages.append(Stage(period, start, seen, stop, period >= 0 and start == opens, weighed, start in early))
        return stages

    def formula(self, stage: Stage) -> Formula:
        """An early stage has the terms that are known by then, and all those of the period before."""
        formula = self.study.recursion_formula(self.analysis)
        if not stage.early:
            return formula
        known = self.study.known_before(formula, stage.opens % self.width)
        return replace(
            known, terms=known.terms + tuple(tuple(map(_lagged, term)) for term in formula.terms if stage.row)
        )

    def unmodelled(self) -> Sequence[int]:
        """The places at which subjects can be lost with no weight to make up for them."""
        study = self.study
        return [
            study.decision_place,
            study.place(None),
            *(study.place(c) for c in study.censoring if c not in study.weight_models),
        ]


def _lagged(atom: Node) -> Node:
    if isinstance(atom, Call) and input_of(atom) is not atom:
        return replace(atom, arguments=(Earlier(input_of(atom), span=atom.span), *atom.arguments[1:]))
    return Earlier(atom, span=atom.span)
