"""The functions that read a subject's earlier periods, or a cluster's earlier decisions."""

import polars as pl

from riskset.language.layout import (
    CLUSTER,
    DECIDES,
    FOLLOWED,
    INDEX,
    POSITION,
    SUBJECT,
    TURN,
    at_first_row,
    previous,
    rows_since,
    so_far,
)


def first(x: pl.Expr) -> pl.Expr:
    return x.gather(INDEX - pl.col(FOLLOWED))


def total(x: pl.Expr, whole: bool) -> pl.Expr:
    """The subject's running total, with empty values as 0."""
    if not whole:
        # A subject's total must not carry the rounding of the subjects above it.
        return x.fill_null(0).cum_sum().over(SUBJECT)
    x = x.cast(pl.Int64).fill_null(0)
    return x.cum_sum() - at_first_row(x.cum_sum() - x)


def cumsum(x: pl.Expr, whole: bool) -> pl.Expr:
    return pl.when(~so_far(x.is_null())).then(total(x, whole))


def rolling_sum(x: pl.Expr, n: int, whole: bool) -> pl.Expr:
    known = rows_since(x.is_null()) > pl.col(POSITION).clip(upper_bound=n - 1)
    return pl.when(known).then(total(x, whole) - previous(total(x, whole), pl.lit(0), n))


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
