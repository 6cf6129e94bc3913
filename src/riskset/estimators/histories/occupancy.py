"""State probabilities and lengths of stay, as rows of the estimates and as a table to draw."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from riskset.numerics.arrays import Array
from riskset.results import Table, estimates

GRID = 80
"""About how many times a drawn curve has, at most."""


def occupancy_rows(
    name: str, states: Sequence[str], times: Array, values: Array, errors: Array | None, group: str | None, stays: bool
) -> list[pl.DataFrame]:
    """`values` is (times, 2 states): the probabilities, then the lengths of stay."""
    size = len(states)
    row = partial(estimates, name, term=group, group=list(states) * len(times), time=np.repeat(times, size))
    errors = np.full(values.shape, np.nan) if errors is None else errors
    probabilities, lengths = np.clip(values[:, :size], 0, 1).ravel(), np.maximum(values[:, size:], 0).ravel()
    # On the logit scale, what rounding leaves of 1 - p would give an interval of any width.
    certain = probabilities > 1 - 1e-12
    rows = [
        row("probability", np.maximum(probabilities, certain), errors[:, :size].ravel() * ~certain, scale="probability")
    ]
    if stays:
        found = row("length_of_stay", lengths, errors[:, size:].ravel(), scale="positive")
        rows.append(found.with_columns(pl.col("upper").clip(upper_bound=pl.col("estimate").sum().over("time"))))
    return rows


def drawn(rows: Sequence[pl.DataFrame]) -> Table:
    """One row per group, state and time, with the number at risk where the rows hold it."""
    table, keys = pl.concat(rows).rename({"group": "state", "term": "group"}), ["analysis", "group", "state", "time"]
    sizes = table.filter(quantity="at_risk").select(*keys, at_risk=pl.col("estimate").cast(pl.Int64))
    curves = table.filter(quantity="probability").select(*keys, "estimate", "std_error", "lower", "upper")
    frame = curves.join(sizes, keys, "left", nulls_equal=True, maintain_order="left")
    return Table("occupancy", "State occupancy", frame, "With pointwise 95% intervals.")
