"""The grid of periods, and each row's place on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import PERIOD, REPEAT
from riskset.data.parts import Parts
from riskset.errors import InputError, Location
from riskset.language.layout import previous
from riskset.language.values import show
from riskset.numerics.arrays import Array
from riskset.spec.periods.study import PeriodStudy

MAX_PERIODS = 100_000


@dataclass(frozen=True)
class Grid:
    start: int
    step: int
    size: int

    @property
    def times(self) -> Array:
        """The periods of follow-up, in the data's own units."""
        return self.start + self.step * np.arange(self.size)

    def periods(self, times: Sequence[float], location: Location | None) -> Array:
        """The numbers of the periods at these times, in rising order."""
        if stray := [time for time in times if time not in self.times]:
            remedy = f"periods run from {self.start} to {self.times[-1]} in steps of {self.step}"
            raise InputError.of(f"{show(stray[0])} is not a period of follow-up", remedy, location)
        return np.searchsorted(self.times, np.unique(times))


def find_grid(parts: Parts[pl.DataFrame], study: PeriodStudy) -> Grid:
    timing, index = study.timing, pl.col(study.timing.index)
    place = study.locate("timing", "index")

    def whole_times(frame: pl.DataFrame) -> list[int]:
        times = frame.select(index.filter(pl.col(study.data.subject).is_not_null()).unique().cast(pl.Float64))
        return times.filter(index == index.floor(), index.abs() < 1e15).to_series().cast(pl.Int64).to_list()

    times = np.unique(parts.total(whole_times))
    if not len(times):
        message = f"no row that the study keeps has a subject and a whole number in `{timing.index}`"
        raise InputError.of(message, "number the periods with whole numbers, and check `data.where`", place)
    start = int(times[0]) if timing.start is None else timing.start
    end = int(times[(times - start) % timing.step == 0].max(initial=start)) if timing.end is None else timing.end
    if start > times[-1] or end < start or (end - start) % timing.step:
        remedy = f"set `start` and `end` to periods of the data, which run from {times[0]} to {times[-1]}"
        raise InputError.of(f"follow-up cannot run from {start} to {end} in steps of {timing.step}", remedy, place)
    if (end - start) // timing.step >= MAX_PERIODS:
        message = f"`{timing.index}` runs from {start} to {end}, which is more than {MAX_PERIODS:,} periods"
        raise InputError.of(message, "set `timing.step` or `timing.end`, or number the periods", place)
    return Grid(start, timing.step, (end - start) // timing.step + 1)


def place_on(grid: Grid, frame: pl.DataFrame, study: PeriodStudy) -> pl.DataFrame:
    """Add PERIOD and REPEAT to an arranged table."""
    steps = (pl.col(study.timing.index).cast(pl.Float64) - grid.start) / grid.step
    period = frame.select(steps.alias(PERIOD)).select(pl.when(pl.col(PERIOD) == pl.col(PERIOD).floor()).then(PERIOD))
    frame = frame.with_columns(period.to_series().cast(pl.Int32, strict=False).shrink_dtype())
    repeat = (pl.col(PERIOD) == previous(pl.col(PERIOD))).fill_null(False)
    return frame.with_columns((repeat & pl.col(study.data.subject).is_not_null()).alias(REPEAT))
