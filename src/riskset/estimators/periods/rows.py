"""Some rows of one part, as the arrays that models take."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from riskset.language.layout import POSITION, SUBJECT
from riskset.language.syntax import Node
from riskset.models.matrix import Inputs
from riskset.numerics.arrays import Array

Rows = Array | slice
"""Row numbers in rising order, or the slice of all."""


def rows_where(frame: pl.DataFrame, flag: pl.Expr) -> Rows:
    mask = frame.select(flag).to_series()
    if mask.all(ignore_nulls=False):
        return slice(None)
    return pl.int_range(frame.height, dtype=pl.UInt32, eager=True).filter(mask).to_numpy()


def numbered(rows: Rows, frame: pl.DataFrame) -> Array:
    return np.arange(frame.height) if isinstance(rows, slice) else rows


def picked(values: Array, rows: Rows) -> Array:
    return values if isinstance(rows, slice) else values.take(rows, axis=-1)


def cells(frame: pl.DataFrame, column: str, rows: Rows) -> Array:
    """The rows must have no empty cell in the column."""
    values = frame[column]
    if values.has_nulls() and not isinstance(rows, slice):
        values = values.fill_null(strategy="zero")
    return picked(values.to_numpy(), rows)


def inputs_of(frame: pl.DataFrame, nodes: Iterable[Node], rows: Rows) -> Inputs:
    table = pl.DataFrame([frame[name] for name in (SUBJECT, *(node.key for node in nodes))])
    return Inputs(table if isinstance(rows, slice) else table[rows])


def subject_starts(frame: pl.DataFrame) -> Array:
    return (frame[POSITION] == 0).arg_true().to_numpy().astype(np.intp)
