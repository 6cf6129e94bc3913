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
    (size, k), numbers = batch.shape, np.full((5, *batch.shape), np.nan)
    numbers[0], numbers[1] = np.nan if time is None else time, batch
    if errors is not None:
        numbers[2] = np.where(np.isfinite(batch), errors, np.nan)
        numbers[3:] = interval(batch, numbers[2], scale)
    numbers[~np.isfinite(numbers)] = np.nan

    def labels(name: str, given: Labels) -> pl.Series:
        if given is None or isinstance(given, str):
            return pl.Series(name, [given], pl.String).new_from_index(0, size * k)
        return pl.Series(name, [None if text is None else str(text) for text in given] * size, pl.String)

    names = list(SCHEMA)
    return pl.DataFrame(
        [
            *map(labels, names, (analysis, quantity, term, group)),
            *(pl.Series(name, x.ravel(), nan_to_null=True) for name, x in zip(names[4:], numbers, strict=False)),
            labels("scale", scale),
            pl.Series("replicate", np.repeat(np.arange(size, dtype=np.int32), k)),
        ]
    )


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
