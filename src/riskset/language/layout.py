"""The bookkeeping columns of a table that is sorted by cluster, subject and time, and scans within its subjects.

A scan is a plain cumulative operation corrected at subject boundaries, which is many times faster than a window.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from riskset.language.values import as_digits

ROW = "<row>"
"""The row's number in its source file, as an editor or a spreadsheet shows it."""
SUBJECT = "<subject>"
"""The subject's number within the part, from 0."""
CLUSTER = "<cluster>"
"""The cluster's number within the part, from 0."""
POSITION = "<position>"
"""The row's number within the subject, from 0."""
FOLLOWED = "<followed>"
"""Rows since the subject's follow-up began: negative in history-only rows."""
DECIDES = "<decides>"
"""The row is an eligible treatment decision."""
TURN = "<turn>"
"""Sorts rows into the order in which a cluster takes its decisions."""

INDEX = pl.int_range(pl.len(), dtype=pl.Int32)
OPENS = pl.col(POSITION) == 0
CLOSES = OPENS.shift(-1, fill_value=True)


def flags_in(frame: pl.DataFrame, flags: Iterable[pl.Expr], unknown: bool = False) -> list[pl.Series]:
    """Each flag in every row. A plain column is taken as it is, which saves a query."""
    wanted = list(flags)
    computed = {at: flag for at, flag in enumerate(wanted) if not flag.meta.is_column()}
    frame = frame.with_columns(flag.alias(f"<flag {at}>") for at, flag in computed.items()) if computed else frame
    found = (frame[f"<flag {at}>" if at in computed else x.meta.output_name()] for at, x in enumerate(wanted))
    return [each.fill_null(unknown) if each.has_nulls() else each for each in found]


def at_first_row(x: pl.Expr) -> pl.Expr:
    return x.gather(INDEX - pl.col(POSITION))


def previous(x: pl.Expr, fill: pl.Expr | bool | None = None, n: int = 1) -> pl.Expr:
    """The value `n` rows earlier, or `fill` before the subject's first row."""
    return pl.when(pl.col(POSITION) >= n).then(x.shift(n)).otherwise(fill)


def rows_since(flag: pl.Expr) -> pl.Expr:
    """Rows since `flag` was last true anywhere in the table; more than POSITION if not within the subject."""
    return INDEX + 1 - ((INDEX + 1) * flag.fill_null(False)).cum_max()


def so_far(flag: pl.Expr) -> pl.Expr:
    """Whether `flag` was true in this row or an earlier one of the subject."""
    flag = flag.fill_null(False)
    return pl.when(OPENS | flag).then(flag).forward_fill()


def so_far_in(frame: pl.DataFrame, flag: pl.Expr) -> pl.Series:
    """`so_far`, several times faster: each subject is a run of false and then a run of true."""
    (raised,) = flags_in(frame, [flag])
    if not raised.any():
        return raised
    edges = np.append(np.flatnonzero(opens := frame[POSITION].to_numpy() == 0), frame.height)
    flags = as_digits(raised).to_numpy().view(bool)
    opens[1:] |= ~flags[:-1]
    rows = np.append(np.flatnonzero(flags & opens), frame.height)
    turns = np.minimum(rows[np.searchsorted(rows, edges[:-1])], edges[1:])
    lengths = np.column_stack([turns - edges[:-1], edges[1:] - turns]).ravel()
    return pl.Series(np.tile(np.arange(2, dtype=np.int8), len(turns)).repeat(lengths)) == 1


def earlier(flag: pl.Expr) -> pl.Expr:
    """Whether `flag` was true in an earlier row of the subject."""
    return so_far(flag).shift(1, fill_value=False) & ~OPENS


def anywhere(flag: pl.Expr) -> pl.Expr:
    """Whether `flag` is true in any row of the subject."""
    return flag.any().over(SUBJECT)
