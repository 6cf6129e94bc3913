"""One row per subject and scheduled visit: the one place where missed visits become indicator columns."""

import numpy as np
import polars as pl

from riskset.cohort.subjects import VERDICT, with_derived
from riskset.language.layout import CLUSTER, FOLLOWED, POSITION, ROW, SUBJECT, previous
from riskset.language.syntax import column
from riskset.language.values import as_days, as_number, is_date, is_text
from riskset.numerics.arrays import Array
from riskset.spec.visits.sections import Pattern
from riskset.spec.visits.study import DROPPED, VisitStudy

VISIT = "<visit>"
"""The visit's number on the schedule, from 0; empty off the schedule."""
REPEAT = "<repeat>"
"""An earlier row of the file has this subject and visit."""
SEEN = "<seen>"
"""The outcome was recorded."""
IN_STUDY = "<in study>"
"""The outcome was recorded at this visit or a later one."""
LEFT = "<left>"
"""The subject missed the last visit."""
ARM = "<arm>"
"""The number of the treatment level, from 0 for the reference."""


def asked(pattern: Pattern) -> pl.Expr:
    """The response's risk set."""
    return previous(pl.col(IN_STUDY), False) if pattern == "dropout" else pl.col(VISIT) > 0


def responds(pattern: Pattern) -> pl.Expr:
    return pl.col(IN_STUDY if pattern == "dropout" else SEEN)


def place_on_schedule(frame: pl.DataFrame, study: VisitStudy) -> pl.DataFrame:
    """Add VISIT and REPEAT to a table that is arranged by time. Times that differ only by rounding are equal."""
    visits, index = np.array(study.timing.visits), study.timing.index
    times = as_number(frame[index], column(index)).cast(pl.Float64).to_numpy()
    nearest = np.searchsorted((visits[1:] + visits[:-1]) / 2, times)
    # A file of single-precision numbers holds 0.1 to seven digits.
    slack = np.minimum(1e-7 * np.abs(visits), np.diff(visits).min() / 1000)
    visit = pl.Series(VISIT, nearest, pl.Int16).set(
        pl.Series(~(np.abs(times - visits[nearest]) <= slack[nearest])), None
    )
    repeat = (pl.col(VISIT) == previous(pl.col(VISIT))) & pl.col(study.data.subject).is_not_null()
    return frame.with_columns(visit).with_columns(repeat.fill_null(False).alias(REPEAT))


def plain_levels(values: pl.Series, name: str) -> pl.Series:
    """Text or numbers in one type, whatever type a part holds them in. Dates are days, as in a formula."""
    if is_date(values):
        return as_days(values)
    return values.cast(pl.String) if is_text(values) else as_number(values, column(name)).cast(pl.Float64)


def every_visit(frame: pl.DataFrame, study: VisitStudy) -> pl.DataFrame:
    """From usable rows whose entry is judged, to the whole schedule of those who enter. Absent rows have no ROW."""
    frame = frame.filter(pl.col(VERDICT).is_null())
    count, subject = len(study.timing.visits), frame[SUBJECT].rle_id().to_numpy().astype(np.int64)
    firsts = np.flatnonzero(frame[FOLLOWED].to_numpy() == 0)
    source = np.full(len(firsts) * count, np.nan)
    source[subject * count + frame[VISIT].to_numpy()] = np.arange(frame.height)
    fixed = [CLUSTER, *(name for name in frame.columns if study.is_fixed(name))]
    varying = [ROW, *(name for name in [*study.columns(), *study.derived] if name not in fixed)]
    visit = pl.Series(np.tile(np.arange(count, dtype=np.int16), len(firsts)))
    grid = frame.select(fixed)[np.repeat(firsts, count)].with_columns(
        *(frame[name].gather(pl.Series(source, nan_to_null=True).cast(pl.UInt32)) for name in varying),
        *map(visit.alias, (VISIT, POSITION, FOLLOWED)),
        pl.Series(SUBJECT, np.repeat(np.arange(len(firsts), dtype=np.uint32), count)),
    )
    grid = grid.with_columns(
        pl.col(CLUSTER).rle_id(), pl.Series(study.timing.index, study.timing.visits, pl.Float64).gather(visit)
    )
    if (outcome := study.outcome.value) in study.derived:
        # Its history must be that of the schedule, whether a missed visit has a row or not.
        grid = grid.with_columns(with_derived(grid, study)[outcome])
    grid = grid.with_columns(as_number(grid[outcome], column(outcome)).cast(pl.Float64))
    seen = grid[outcome].is_not_null().to_numpy().reshape(-1, count)
    left = pl.Series(LEFT, np.repeat(~seen[:, -1], count))
    return grid.with_columns(
        pl.Series(SEEN, seen.ravel()),
        pl.Series(IN_STUDY, np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1].ravel()),
        left,
        *[left.cast(pl.Int8).alias(DROPPED)] * study.has_mixture,
    )


def by_visit(values: pl.Series | Array, count: int) -> Array:
    """From (..., rows of the schedule) to (..., visits, subjects)."""
    x = values.to_numpy() if isinstance(values, pl.Series) else values
    return np.ascontiguousarray(x.reshape(*x.shape[:-1], x.shape[-1] // count, count).swapaxes(-1, -2))
