"""Subjects' ids are text to users. Parts hold them in less memory: as whole numbers, or else as codes."""

from functools import partial

import polars as pl

from riskset.data.parts import Parts
from riskset.data.runs import Runs

LEAST_ROWS = 1 << 21
_CATEGORIES = "riskset ids"
"""Apart from the levels of factors, which would slow down among so many."""
_BYTES_AN_ID = 80
"""What the dictionary takes. It can never be spilled."""


def coded(parts: Parts[pl.DataFrame], subject: str) -> Parts[pl.DataFrame]:
    """The parts with text ids as categories, if that saves much. They are used up."""
    if (rows := parts.total(lambda frame: frame.height * (frame[subject].dtype == pl.String))) >= LEAST_ROWS:
        dictionary = _BYTES_AN_ID * parts.total(lambda frame: len(Runs.of(frame[subject]).starts))
        if dictionary < min(6 * rows, parts.runner.task_memory // 4):
            return parts.consume(partial(_recoded, subject, True))
    return parts


def with_text_ids(subject: str, frame: pl.DataFrame) -> pl.DataFrame:
    """For a table that users get, whose types must not depend on its size or on how its ids are spelt."""
    return frame if frame[subject].dtype == pl.String else _recoded(subject, False, frame)


def is_subject(ids: pl.Series, text: str) -> pl.Series:
    runs = Runs.of(ids)
    return runs.spread(runs.values.cast(pl.String) == text)


def _recoded(subject: str, as_codes: bool, frame: pl.DataFrame) -> pl.DataFrame:
    runs = Runs.of(frame[subject])
    return frame.with_columns(runs.spread(runs.values.cast(pl.Categorical(_CATEGORIES) if as_codes else pl.String)))
