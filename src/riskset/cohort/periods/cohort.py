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
    STAYS,
    UNRECORDED,
    at_risk,
    followers,
    happens,
)
from riskset.cohort.periods.grid import Grid
from riskset.cohort.sample import Sample
from riskset.data.parts import Parts
from riskset.language.layout import DECIDES, flags_in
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
    outcome = study.outcome_column
    sets = {
        ("open", ""): pl.col(OPEN),
        **decision_sets(study),
        **{("at risk", name): pl.col(at_risk(name)) for name in study.stops},
        **{("ended", name): happens(name) for name in study.stops},
        ("outcome", ""): pl.col(at_risk(outcome)),
        ("stays", ""): pl.col(STAYS),
        **{("followers", name): followers(study, name, outcome) for name in study.regimes},
    }
    return count_sets(
        flags_of(frame, sets), frame[PERIOD].clip(0) if (frame[PERIOD] < 0).any() else frame[PERIOD], grid.size
    )


def decision_sets(study: PeriodStudy) -> dict[tuple[str, str], pl.Expr]:
    """The denominators of treatment."""
    decides = pl.col(DECIDES)
    return {
        ("reached", ""): pl.col(REACHED),
        ("ineligible", ""): pl.col(REACHED) & ~pl.col(ELIGIBLE),
        ("unrecorded", ""): pl.col(UNRECORDED),
        ("decisions", ""): decides,
        **{("assigned", name): decides & (pl.col(LEVEL) == at) for at, name in enumerate(study.treatment.levels)},
    }


def flags_of(frame: pl.DataFrame, sets: dict[tuple[str, str], pl.Expr]) -> dict[tuple[str, str], pl.Series]:
    flags = flags_in(frame, sets.values())
    return {(kind, str(name)): flag for (kind, name), flag in zip(sets, flags, strict=True)}


def count_sets(flags: dict[tuple[str, str], pl.Series], group: pl.Series, size: int) -> Counts:
    """Each set's rows in groups that are numbered from 0 to `size` - 1."""
    everyone = np.bincount(group.to_numpy(), minlength=size)

    def count(flag: pl.Series) -> Array:
        # Most sets hold nearly every row or nearly none, so count the smaller side.
        most = flag.sum() > len(flag) / 2
        few = ~flag if most else flag
        found = np.bincount(group.filter(few).to_numpy(), minlength=size) if few.any() else np.zeros(size, int)
        return everyone - found if most else found

    return {key: count(flag) for key, flag in flags.items()}
