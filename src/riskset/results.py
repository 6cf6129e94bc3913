"""Results are data: frozen, tidy tables, which the terminal, the page and the files only render."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from riskset.numerics.arrays import Array, ratio
from riskset.numerics.families import expit

Z = 1.959963984540054
"""The half-width of a 95% normal interval, in standard errors."""

KEYS = ["analysis", "quantity", "term", "group", "time"]
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(KEYS[:-1], pl.String()),
        **dict.fromkeys(["time", "estimate", "std_error", "lower", "upper"], pl.Float64()),
        "scale": pl.String(),
        "replicate": pl.Int32(),
    }
)

Scale = Literal["count", "linear", "ratio", "positive", "probability"]
"""How an interval is formed. A ratio's error is on the log scale; a positive number or a probability has its error
on its own scale, and its interval on the log or logit scale. A count is a fact about the data, and is not resampled."""

Labels = str | Sequence[str | None] | None


@dataclass(frozen=True)
class Table:
    """A table that is neither findings nor estimates. It holds no patient-level data."""

    name: str
    """Its key in the results, and the stem of its file."""
    title: str
    frame: pl.DataFrame
    note: str = ""


def estimates(
    analysis: str,
    quantity: str,
    values: Array | Sequence[float] | float,
    errors: Array | Sequence[float] | float | None = None,
    *,
    term: Labels = None,
    group: Labels = None,
    time: Array | Sequence[float] | float | None = None,
    scale: Scale = "linear",
) -> pl.DataFrame:
    """Rows of the estimates table. `values` is (k,), or (resamples, k); each label is one for all, or k of them."""
    batch = np.atleast_2d(np.asarray(values, float))
    size, k = batch.shape
    error = np.broadcast_to(np.asarray(np.nan if errors is None else errors, float), batch.shape)

    def labels(given: Labels) -> pl.Series:
        texts = [given] * k if given is None or isinstance(given, str) else given
        return pl.Series([None if text is None else str(text) for text in texts] * size, dtype=pl.String)

    def numbers(x: Array) -> pl.Series:
        return pl.Series(np.where(np.isfinite(x), x, np.nan).ravel(), nan_to_null=True)

    times = np.broadcast_to(np.asarray(np.nan if time is None else time, float), batch.shape)
    columns = [
        *map(labels, (analysis, quantity, term, group)),
        *map(numbers, (times, batch, np.where(np.isfinite(batch), error, np.nan), *interval(batch, error, scale))),
        labels(scale),
        pl.Series(np.repeat(np.arange(size, dtype=np.int32), k)),
    ]
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)))


def interval(value: Array, error: Array, scale: str, z: float = Z) -> tuple[Array, Array]:
    """Wald limits. A probability of exactly 0 or 1 has none."""
    reach = np.multiply.outer([-z, z], error)
    with np.errstate(all="ignore"):
        if scale == "probability":
            limits = expit(np.log(ratio(value, 1 - value)) + ratio(reach, value * (1 - value)))
        elif scale in ("ratio", "positive"):
            limits = value * np.exp(reach if scale == "ratio" else ratio(reach, value))
        else:
            limits = value + reach
    return limits[0], limits[1]


def stacked(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=SCHEMA), *tables], rechunk=True)
