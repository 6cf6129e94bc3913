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
    """The parts with a categorical subject, if that saves much. They are used up if so."""
    if (rows := parts.total(len)) < LEAST_ROWS:
        return parts
    dictionary = _BYTES_AN_ID * parts.total(lambda frame: int(run_openers(frame[subject]).sum()))
    pays = dictionary < min(6 * rows, parts.runner.task_memory // 4)
    return parts.consume(partial(_coded, subject)) if pays else parts


def with_text_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """For a table that users get, whose types must not depend on its size."""
    return frame.with_columns(each.cast(pl.String) for each in frame if _is_coded(each.dtype))


def _is_coded(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical) and dtype.categories.name() == _CATEGORIES


def _coded(subject: str, frame: pl.DataFrame) -> pl.DataFrame:
    opens = run_openers(frame[subject])
    return frame.with_columns(
        frame[subject].filter(opens).cast(pl.Categorical(_CATEGORIES)).gather(opens.cum_sum() - 1)
    )
