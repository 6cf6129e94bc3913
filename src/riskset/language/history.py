"""The functions that read a subject's earlier periods, or a cluster's earlier decisions."""

import numpy as np
import polars as pl

from riskset.language.layout import (
    CLUSTER,
    DECIDES,
    FOLLOWED,
    INDEX,
    OPENS,
    POSITION,
    TURN,
    previous,
    rows_since,
    so_far,
)
from riskset.numerics.arrays import cumulate


def first(x: pl.Expr) -> pl.Expr:
    return x.gather(INDEX - pl.col(FOLLOWED))


def cumsum(x: pl.Series, position: pl.Series) -> pl.Series:
    """Unknown from the subject's first empty value on."""
    frame = pl.DataFrame([x.alias("x"), position])
    total = _total(frame)
    return frame.select(pl.when(~so_far(pl.col("x").is_null())).then(total)).to_series() if x.has_nulls() else total


def rolling_sum(x: pl.Series, position: pl.Series, n: int) -> pl.Series:
    """Over as many of the last `n` rows as the subject has."""
    frame, cell = pl.DataFrame([x.alias("x"), position]), pl.col("x")
    if x.dtype.is_integer():
        total = pl.lit(_total(frame))
        window = total - previous(total, pl.lit(0), n)
    else:
        # A difference of running totals would carry rounding, or an infinity, from before the window.
        window = cell.fill_null(0).rolling_sum(n, min_samples=1).over(OPENS.cum_sum())
    since = rows_since(cell.is_null())
    return frame.select(pl.when((since >= n) | (since > pl.col(POSITION))).then(window)).to_series()


def _total(frame: pl.DataFrame) -> pl.Series:
    """The subject's running total of `x`, with empty values as 0."""
    x = frame["x"].fill_null(0)
    if not x.dtype.is_integer():
        # A subject's total must not carry the rounding of the subjects above it.
        return frame.select(pl.col("x").fill_null(0).cum_sum().over(OPENS.cum_sum())).to_series()
    wide = np.int32 if x.dtype == pl.Int8 and len(x) < 1 << 23 else np.int64
    return pl.Series(cumulate(x.to_numpy().astype(wide), (frame[POSITION] == 0).arg_true().to_numpy()))


def ever(x: pl.Expr) -> pl.Expr:
    """True once `x` has been true; until then, unknown after an empty value."""
    return pl.when(so_far(x)).then(True).when(~so_far(x.is_null())).then(False)


def periods_since(x: pl.Expr) -> pl.Expr:
    """Unknown if `x` was never true, or has been empty since."""
    return pl.when(so_far(x) & (rows_since(x) < rows_since(x.is_null()))).then(rows_since(x))


def locf(x: pl.Expr, max_age: int | None) -> pl.Expr:
    return pl.when(so_far(x.is_not_null())).then(x.forward_fill(limit=max_age) if max_age != 0 else x)


def cluster_previous(a: pl.Expr, fill: pl.Expr) -> pl.Expr:
    return _after_first_decision(pl.when(DECIDES).then(a).forward_fill(), fill)


def cluster_mean(a: pl.Expr, fill: pl.Expr) -> pl.Expr:
    return _after_first_decision(pl.when(DECIDES).then(a).otherwise(0).cum_sum() / pl.col(DECIDES).cum_sum(), fill)


def _after_first_decision(running: pl.Expr, fill: pl.Expr) -> pl.Expr:
    """`running` as it stood before each row's turn, or `fill` if the cluster had decided nothing by then."""
    decided = pl.col(DECIDES).cum_max().shift(fill_value=False).over(CLUSTER, order_by=TURN)
    return pl.when(decided).then(running.shift().over(CLUSTER, order_by=TURN)).otherwise(fill)
