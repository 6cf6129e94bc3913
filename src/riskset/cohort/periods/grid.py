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
    strays: tuple[int, ...] = ()
    """The periods of rows that have no subject, any of which may be the one that a subject lacks."""
    keyless: bool = False
    """Some row has neither a subject nor a time, and so may be any."""

    @property
    def times(self) -> Array:
        """The periods of follow-up, in the data's own units."""
        return self.start + self.step * np.arange(self.size)

    def has_stray(self, offset: int) -> pl.Expr:
        """Whether a row without a subject lies so many periods from this one."""
        if self.keyless or not self.strays:
            return pl.lit(self.keyless)
        return (pl.col(PERIOD).cast(pl.Int64) + offset).is_in(self.strays)

    def periods(self, times: Sequence[float], location: Location | None) -> Array:
        """The numbers of the periods at these times, in rising order."""
        if stray := [time for time in times if time not in self.times]:
            remedy = f"periods run from {self.start} to {self.times[-1]} in steps of {self.step}"
            raise InputError.of(f"{show(stray[0])} is not a period of follow-up", remedy, location)
        return np.searchsorted(self.times, np.unique(times))


def find_grid(parts: Parts[pl.DataFrame], study: PeriodStudy) -> Grid:
    timing, place = study.timing, study.locate("timing", "index")

    def whole_times(frame: pl.DataFrame) -> tuple[list[int], list[int]]:
        """Those of the subjects' rows, and of the rest."""
        times, stray = frame[timing.index], frame[study.data.subject].is_null()
        if stray.any():
            return _whole(times.filter(~stray)), _whole(times.filter(stray))
        if times.dtype.is_integer() and timing.step == 1 and times.count():
            return _whole(pl.Series([times.min(), times.max()])) or _whole(times), []
        return _whole(times), []

    times, strays = map(np.unique, parts.total(whole_times))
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
    periods = tuple(int(time - start) // timing.step for time in strays if abs(time - start) < 2**31)
    keys = study.data.subject, timing.index
    keyless = parts.total(lambda frame: bool((frame[keys[0]].is_null() & frame[keys[1]].is_null()).any()))
    return Grid(start, timing.step, (end - start) // timing.step + 1, periods, bool(keyless))


def _whole(times: pl.Series) -> list[int]:
    return [int(time) for time in times.unique().drop_nulls() if abs(time) < 1e15 and time == int(time)]


def beyond_end(study: PeriodStudy) -> pl.Expr:
    """The rows that `timing.end` leaves out, on the grid or off it."""
    index, end = pl.col(study.timing.index), study.timing.end
    return pl.lit(False) if end is None else (index > end).fill_null(False)


def place_on(grid: Grid, frame: pl.DataFrame, study: PeriodStudy) -> pl.DataFrame:
    """Add PERIOD and REPEAT to an arranged table."""
    times = frame[study.timing.index]
    if times.dtype.is_signed_integer() and (grid.start, grid.step) == (0, 1) and times.dtype != pl.Int64:
        period = times
    else:
        steps = (times.cast(pl.Float64) - grid.start).to_frame(PERIOD)
        whole = steps.select(pl.when(pl.col(PERIOD) % grid.step == 0).then((pl.col(PERIOD) / grid.step).round()))
        period = whole.to_series().clip(-(2**30), 2**30).cast(pl.Int32).shrink_dtype()
    frame = frame.with_columns(period.alias(PERIOD))
    repeat = (pl.col(PERIOD) == previous(pl.col(PERIOD))).fill_null(False)
    return frame.with_columns((repeat & pl.col(study.data.subject).is_not_null()).alias(REPEAT))
