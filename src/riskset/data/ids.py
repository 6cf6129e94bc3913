"""Holding the ids of a large table as codes, in a quarter of the memory that text takes."""

from functools import partial

import polars as pl

from riskset.data.parts import Parts
from riskset.data.survey import run_openers

LEAST_ROWS = 1 << 21
_CATEGORIES = "riskset ids"
"""Apart from the levels of factors, which would slow down among so many."""
_BYTES_AN_ID = 80
"""What the dictionary takes. It can never be spilled."""


def coded(parts: Parts[pl.DataFrame], subject: str) -> Parts[pl.DataFrame]:
    """The parts with their subject as categories if that saves much, or else as text. They are used up."""
    if (rows := parts.total(len)) >= LEAST_ROWS:
        dictionary = _BYTES_AN_ID * parts.total(lambda frame: int(run_openers(frame[subject]).sum()))
        if dictionary < min(6 * rows, parts.runner.task_memory // 4):
            return parts.consume(partial(_recoded, subject, True))
    return parts.consume(partial(_recoded, subject, False))


def with_text_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """For a table that users get, whose types must not depend on its size."""
    return frame.with_columns(each.cast(pl.String) for each in frame if _is_coded(each.dtype))


def _is_coded(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical) and dtype.categories.name() == _CATEGORIES


def _recoded(subject: str, as_codes: bool, frame: pl.DataFrame) -> pl.DataFrame:
    if not as_codes and frame[subject].dtype == pl.String:
        return frame
    opens = run_openers(frame[subject])
    ids = frame[subject].filter(opens).cast(pl.String)
    return frame.with_columns((ids.cast(pl.Categorical(_CATEGORIES)) if as_codes else ids).gather(opens.cum_sum() - 1))
