"""Runs of equal values. Ids and baseline variables come in runs, and each run needs looking at only once."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.numerics.arrays import Array, run_starts


@dataclass(frozen=True)
class Runs:
    values: pl.Series
    """One for each run."""
    starts: Array
    size: int
    """The rows of all runs."""

    @classmethod
    def of(cls, values: pl.Series) -> "Runs":
        physical = values.to_physical()
        if physical.dtype.is_integer() and physical.dtype != pl.Int128 and not values.has_nulls():
            starts = run_starts(physical.to_numpy())
        else:
            changes = physical[1:].ne_missing(physical[:-1]).arg_true().to_numpy()
            starts = np.concatenate([[0], changes + 1])[: len(values)]
        return cls(values.gather(starts), starts, len(values))

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts, append=self.size)

    @property
    def numbers(self) -> Array:
        """Each row's run."""
        return np.arange(len(self.starts), dtype=np.uint32).repeat(self.lengths)

    def spread(self, values: pl.Series) -> pl.Series:
        """From one value for each run to one for each row."""
        if len(values) == self.size:
            return values
        if values.dtype in (pl.Int32, pl.Int64) and not values.has_nulls():
            return pl.Series(values.name, values.to_numpy().repeat(self.lengths))
        return values.gather(self.numbers)
