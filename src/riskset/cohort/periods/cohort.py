"""A built cohort of person-periods, and its counts by period."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import (
    ELIGIBLE,
    LEVEL,
    OPEN,
    PERIOD,
    REACHED,
    UNRECORDED,
    at_risk,
    followers,
    happens,
)
from riskset.cohort.periods.grid import Grid
from riskset.cohort.sample import Sample
from riskset.data.parts import Parts
from riskset.language.layout import DECIDES
from riskset.numerics.arrays import Array
from riskset.spec.periods.study import PeriodStudy

Counts = dict[tuple[str, str], Array]
"""Rows in each period, by what is counted and, where that needs one, a level, column or regime."""


@dataclass(frozen=True)
class Cohort:
    study: PeriodStudy
    grid: Grid
    rows: Parts[pl.DataFrame]
    """The entered subjects' history rows and open periods, with the columns of `layout` and `columns`."""
    sample: Sample
    counts: Counts

    @property
    def outcome_rows(self) -> Array:
        """The size of the outcome's risk set in each period."""
        return self.counts["outcome", ""]


def count_periods(frame: pl.DataFrame, study: PeriodStudy, grid: Grid) -> Counts:
    outcome, decides = study.outcome_column, pl.col(DECIDES)
    sets = {
        ("open", ""): pl.col(OPEN),
        ("reached", ""): pl.col(REACHED),
        ("ineligible", ""): pl.col(REACHED) & ~pl.col(ELIGIBLE),
        ("unrecorded", ""): pl.col(UNRECORDED),
        ("decisions", ""): decides,
        **{("assigned", name): decides & (pl.col(LEVEL) == at) for at, name in enumerate(study.treatment.levels)},
        **{("at risk", name): pl.col(at_risk(name)) for name in study.stops},
        **{("ended", name): happens(name) for name in study.stops},
        ("outcome", ""): pl.col(at_risk(outcome)),
        **{("followers", name): followers(study, name, outcome) for name in study.regimes},
    }
    flags = frame.select(flag.fill_null(False).alias(str(at)) for at, flag in enumerate(sets.values()))
    period = frame[PERIOD]
    everyone = np.bincount(period.clip(0).to_numpy(), minlength=grid.size)

    def count(flag: pl.Series) -> Array:
        # Most sets hold nearly every row or nearly none, so count the smaller side.
        most = flag.sum() > len(flag) / 2
        found = np.bincount(period.filter(~flag if most else flag).clip(0).to_numpy(), minlength=grid.size)
        return everyone - found if most else found

    return {(kind, str(name)): count(flag) for (kind, name), flag in zip(sets, flags, strict=True)}
