"""Follow-up as one line of moments, cut into the stages of a backward recursion.

A moment is period * width + place, and the last place of a period is the unexplained exit. Each period has one stage,
which opens once its formula and the regimes can be worked out. Whenever survivors are lost after an event could have
been seen, a further stage opens, since those who stay must stand for the survivors alone.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import PERIOD, UNRECORDED, at_risk, follows, happens
from riskset.language.layout import CLOSES, FOLLOWED, SUBJECT
from riskset.numerics.arrays import Array
from riskset.spec.periods.analyses import Recursion
from riskset.spec.periods.study import PeriodStudy

LOST = -1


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
    """Whose row the regression reads; -1 before the first decision."""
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

    def stages(self, horizon: int, losses: Collection[int]) -> list[Stage]:
        """Up to a moment, given those at which anybody is lost."""
        study, stages = self.study, []
        for period in range(-1, horizon // self.width + 1):
            opens, closes = self._opens(period), self._opens(period + 1)
            if opens > horizon or opens == closes:
                continue
            periods = [at for at in (period, period + 1) if study.outcome.event or at == self.last]
            events = [int(self.moment(at, name)) for at in periods for name in study.endpoints]
            anchors = [moment for moment in events if opens <= moment < closes and moment <= horizon]
            anchors += [closes] * (closes <= horizon)
            starts = [(opens, anchors[0])] + [
                (a + 1, b) for a, b in pairwise(anchors) if _any_between(losses, a + 1, b)
            ]
            for (start, seen), (until, _) in pairwise([*starts, (min(closes, horizon + 1), 0)]):
                weighed = min(seen, int(self.moment(period + 1, study.treatment.column)))
                stages.append(Stage(period, start, seen, until, period >= 0 and start == opens, weighed))
        return stages

    def unmodelled(self) -> Sequence[int]:
        """The places at which subjects can be lost with no weight to make up for them."""
        study = self.study
        return [
            study.decision_place,
            study.place(None),
            *(study.place(c) for c in study.censoring if c not in study.weight_models),
        ]

    def _opens(self, period: int) -> int:
        return 0 if period < 0 else period * self.width + self.study.opening_place(self.analysis, period == self.last)


def _any_between(moments: Collection[int], start: int, stop: int) -> bool:
    return any(moment in moments for moment in range(start, stop))
