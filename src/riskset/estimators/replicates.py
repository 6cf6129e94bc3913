"""Errors, percentile intervals and simultaneous bands from bootstrap replicates, (replicates, estimates)."""

import numpy as np
import polars as pl

from riskset.numerics.arrays import Array, ratio
from riskset.results import KEYS

_TAIL = 0.025


def summarised(rows: pl.DataFrame, values: Array) -> pl.DataFrame:
    """The rows with the replicates' standard deviation and percentiles.

    An undefined value may stand for an infinite one, so it counts as lying beyond both limits.
    """
    missing = np.isnan(values)
    lower, upper = (
        _quantile(np.where(missing, -np.inf, values), _TAIL),
        _quantile(np.where(missing, np.inf, values), 1 - _TAIL),
    )
    scaled = np.ma.masked_invalid(_scaled(rows, values))
    bounded, finite = np.isfinite(lower) & np.isfinite(upper), scaled.mask.mean(axis=0) < _TAIL
    errors = np.where(bounded & finite, scaled.std(axis=0, ddof=1).filled(np.nan), np.nan)
    columns = {
        "std_error": errors,
        "lower": np.where(bounded, lower, np.nan),
        "upper": np.where(bounded, upper, np.nan),
    }
    return rows.with_columns(pl.Series(name, each, nan_to_null=True) for name, each in columns.items())


def bands(rows: pl.DataFrame, values: Array) -> pl.DataFrame:
    """Sup-t bands: each curve's errors, times the 95th percentile of its replicates' largest standardised deviation."""
    centre, errors = _scaled(rows, rows["estimate"].to_numpy()), rows["std_error"].to_numpy()
    with np.errstate(invalid="ignore"):
        deviations = np.nan_to_num(ratio(np.abs(_scaled(rows, values) - centre), errors, 0), nan=np.inf)
    reach = np.full(rows.height, np.nan)
    timed = rows.with_row_index("at").filter(pl.col("time").is_not_null(), pl.col("std_error").is_not_null())
    for curve in timed.group_by(KEYS[:-1]).agg("at").filter(pl.col("at").list.len() > 1)["at"]:
        at = curve.to_numpy()
        reach[at] = np.minimum(_quantile(deviations[:, at].max(axis=1), 1 - 2 * _TAIL), 1e3) * errors[at]
    limits = centre + np.multiply.outer([-1, 1], reach)
    with np.errstate(over="ignore"):
        limits = np.where(rows["scale"] == "ratio", np.exp(limits), limits)
    least = np.where(rows["scale"].is_in(["probability", "positive"]), 0, -np.inf)
    lower, upper = np.clip(limits, least, np.where(rows["scale"] == "probability", 1, np.inf))
    return rows.select(*KEYS, "estimate", lower=lower, upper=upper).filter(np.isfinite(upper - lower))


def _scaled(rows: pl.DataFrame, values: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(rows["scale"] == "ratio", np.log(values), values)


def _quantile(values: Array, probability: float) -> Array:
    """The (B + 1) p-th smallest of B replicates, which is what gives a percentile interval its coverage."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.quantile(values, probability, axis=0, method="weibull"))
