"""Adding the columns of a table that has one row per subject."""

from functools import partial

import polars as pl

from riskset.data.cut import gathered, runs_of
from riskset.data.parts import Parts
from riskset.data.runs import Runs
from riskset.errors import InputError, Location
from riskset.language.layout import ROW

_MATCH = "<match>"
"""The subject's row in the joined table."""
_MOST_COMPARED = 1000


def joined(
    pieces: Parts[pl.DataFrame], table: Parts[pl.DataFrame], subject: str, file: str, location: Location | None
) -> Parts[pl.DataFrame]:
    """Every piece meets the whole table, in as few blocks as fit in memory. No message names a subject."""
    runner = pieces.runner
    sizes = list(table.each(lambda frame: int(frame.estimated_size())))
    for run in runs_of(sizes, runner.task_memory // 6):
        block = gathered(runner, [table.handles[run]])
        pieces = pieces.consume(partial(_look_up, subject, file, location), Parts(runner, [*block] * len(pieces)))

    def unmatched(frame: pl.DataFrame) -> pl.DataFrame:
        absent = frame[_MATCH].is_null() & frame[subject].is_not_null()
        return frame[subject, ROW].filter(absent).unique(subject, keep="first")

    if (absent := pieces.total(unmatched)).height:
        count, row = absent[subject].n_unique(), absent[ROW].min()
        whom = f"{count:,} subjects, of whom the first is" if count > 1 else "the subject"
        remedy = "give every subject a row, if only of empty cells"
        if table.total(partial(_count_alike, _loosely(absent[subject].head(_MOST_COMPARED)))):
            remedy = (
                f"the two files write `{subject}` differently, as with 1.0 and 1, 007 and 7, or a1 and A1; "
                "ids are compared as written, so save them in one way"
            )
        raise InputError.of(f"{file} has no row for {whom} in row {row!s} of the data", remedy, location)
    return pieces.consume(lambda frame: frame.drop(_MATCH))


def _loosely(ids: pl.Series) -> pl.Series:
    return ids.str.to_lowercase().str.replace(r"[.,]0+$", "").str.strip_chars_start("0")


def _count_alike(ids: pl.Series, block: pl.DataFrame) -> int:
    return int(_loosely(block[ids.name]).is_in(ids.implode()).sum())


def _look_up(
    subject: str, file: str, location: Location | None, frame: pl.DataFrame, block: pl.DataFrame
) -> pl.DataFrame:
    runs = Runs.of(frame[subject])
    ids = runs.values.to_frame()
    block = block.rename({ROW: _MATCH}).filter(block[subject].is_in(ids[subject].implode()))
    if _MATCH in frame:
        earlier = frame[block.columns][runs.starts].drop_nulls(_MATCH).unique(_MATCH)
        block = pl.concat([earlier, block], how="vertical_relaxed")
    if (repeats := block[subject].is_duplicated()).any():
        first, second, *_ = block.filter(block[subject] == block[subject].filter(repeats)[0])[_MATCH].sort()
        message = f"rows {first} and {second} of {file} have the same `{subject}`"
        raise InputError.of(message, "keep one row per subject in a table of `data.join`", location)
    return frame.with_columns(
        ids.join(block, on=subject, how="left", maintain_order="left").drop(subject)[runs.numbers]
    )
