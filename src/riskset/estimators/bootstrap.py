"""One bootstrap for every estimator: resamples are counts of clusters, and everything is fitted again on them."""

from collections.abc import Callable, Sequence

import polars as pl

from riskset.cohort.sample import Sample

Refit = Callable[[Sample, Sequence[str]], list[pl.DataFrame]]
"""The named analyses' estimates in a batch of resamples, with `replicate` counting from 0 within the batch.

An estimate that a resample cannot give is empty or absent. It raises no FitError for the sake of one resample.
"""
