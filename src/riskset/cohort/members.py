"""A batch of resamples, one at a time, for models that share no work between them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from riskset.cohort.sample import Sample, Units
from riskset.errors import FitError


def one_by_one(batch: Sample, estimate: Callable[[Sample, int], list[pl.DataFrame]]) -> list[pl.DataFrame]:
    """The estimates in each resample, given with its number in the batch. One that cannot be fitted has none."""
    found = []
    for number in range(batch.size):
        replicates = batch.replicates and batch.replicates[number : number + 1]
        sample = replace(batch, units=batch.units.derive(partial(_member, number)), replicates=replicates)
        with suppress(FitError):
            found += [rows.with_columns(replicate=pl.lit(number, pl.Int32)) for rows in estimate(sample, number)]
    return found


def _member(number: int, units: Units) -> Units:
    return replace(units, counts=units.counts[number : number + 1])
