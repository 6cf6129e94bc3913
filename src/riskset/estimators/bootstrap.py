"""One bootstrap for every estimator: resamples are counts of clusters, and everything is fitted again on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
import polars as pl

from riskset import progress
from riskset.cohort.sample import Sample
from riskset.errors import FitError, listing
from riskset.estimators.output import Output
from riskset.estimators.replicates import bands, summarised
from riskset.numerics.arrays import Array
from riskset.results import KEYS, Table, stacked
from riskset.spec.study import Study

Refit = Callable[[Sample, Sequence[str]], list[pl.DataFrame]]
"""The named analyses' estimates in a batch of resamples, with `replicate` counting from 0 within the batch.

An estimate that a resample cannot give is empty or absent. It raises no FitError for the sake of one resample.
"""

MOST_FAILED = 0.1
_ANSWERS = ["risk", "mean", "probability"]
"""A replicate that lacks one of these has failed. A ratio or a coefficient may simply be infinite."""


class Journal(Protocol):
    """Where finished replicates are kept, so that an interrupted run can go on."""

    def read(self, name: str, width: int) -> Array: ...

    def append(self, name: str, values: Array) -> None: ...


@dataclass(frozen=True)
class Bootstrap:
    study: Study
    sample: Sample
    refit: Refit
    batch: int
    journal: Journal | None = None

    def apply(self, names: Sequence[str], output: Output) -> Output:
        """The output, with the errors and intervals of each analysis that asks for a bootstrap replaced."""
        plans = {name: plan for name in names if (plan := self.study.analyses[name].bootstrap)}
        if not plans:
            return output
        table = stacked(output.estimates).with_row_index()
        owners = {label: _owner(label, names) for label in table["analysis"].unique()}
        owner = pl.col("analysis").replace_strict(owners, return_dtype=pl.String)
        wanted = table.filter(pl.col("scale") != "count", pl.col("estimate").is_not_null()).with_columns(owner=owner)
        for seed in dict.fromkeys(plan.seed for plan in plans.values()):
            sizes = {name: plan.replicates for name, plan in plans.items() if plan.seed == seed}
            rows = wanted.filter(pl.col("owner").is_in(list(sizes)))
            values = self._replicates(seed, sizes, rows)
            for name, size in sizes.items():
                own = (rows["owner"] == name).to_numpy()
                found, said = self._summarise(name, rows.filter(own), values[:size, own])
                table, output = table.update(found, on="index", include_nulls=True), output + said
        return replace(output, estimates=[table.drop("index")])

    def _replicates(self, seed: int, sizes: dict[str, int], rows: pl.DataFrame) -> Array:
        """(replicates, rows). Analyses with one seed see the same resamples."""
        keys, total = rows.select(KEYS).with_row_index("column"), max(sizes.values())
        values = np.full((total, rows.height), np.nan)
        done = self.journal.read(str(seed), rows.height)[:total] if self.journal else values[:0]
        values[: len(done)] = done
        with progress.step("Bootstrap", total - len(done)) as advance:
            for batch in _batches(len(done), sorted(sizes.values()), self.batch):
                names = [name for name, size in sizes.items() if size > batch.start]
                found = stacked(self.refit(self.sample.resampled(seed, batch), names))
                found = found.join(keys, on=KEYS, nulls_equal=True)
                values[batch.start + found["replicate"].to_numpy(), found["column"].to_numpy()] = found[
                    "estimate"
                ].to_numpy()
                if self.journal:
                    self.journal.append(str(seed), values[batch.start : batch.stop])
                advance(len(batch))
        return values

    def _summarise(self, name: str, rows: pl.DataFrame, values: Array) -> tuple[pl.DataFrame, Output]:
        missing, size = np.isnan(values), len(values)
        failed = missing.all(axis=1) & bool(rows.height) | missing[:, rows["quantity"].is_in(_ANSWERS).to_numpy()].any(
            axis=1
        )
        if failed.mean() > MOST_FAILED:
            message = (
                f"{failed.sum():,} of {size:,} bootstrap replicates of `{name}` failed, which is over {MOST_FAILED:.0%}"
            )
            remedy = "too few subjects bear on the estimate: ask for earlier times, or simplify the models"
            raise FitError.of(message, remedy, self.study.locate("analyses", name, "bootstrap"))
        found, notes = summarised(rows, values[~failed]), []
        if failed.any():
            notes.append(f"{failed.sum():,} of {size:,} bootstrap replicates of `{name}` failed, and are left out")
        if len(unbounded := found.filter(pl.col("lower").is_null())["quantity"].unique(maintain_order=True)):
            notes.append(f"some {listing(unbounded)} of `{name}` have no interval, being undefined in many replicates")
        saved = rows.select(KEYS)[np.tile(np.arange(rows.height), size)].with_columns(
            replicate=np.repeat(np.arange(1, size + 1), rows.height),
            estimate=pl.Series(values.ravel(), nan_to_null=True),
        )
        tally = pl.DataFrame({"analysis": [str(name)], "replicates": size, "failed": int(failed.sum())})
        tables = [
            Table("bootstrap", "Bootstrap replicates", tally),
            Table("bands", "Simultaneous 95% bands", bands(found, values[~failed]), "Each holds for a whole curve."),
            Table("replicates", "The estimates in each bootstrap replicate", saved),
        ]
        return found.select("index", "std_error", "lower", "upper"), Output(tables=tables, notes=notes)


def _owner(label: str, names: Sequence[str]) -> str | None:
    """The analysis that gives rows such as `NAME`, `NAME.competing` or `NAME[outcome=1]`."""
    return max(
        (name for name in names if label == name or label.startswith((f"{name}.", f"{name}["))), key=len, default=None
    )


def _batches(done: int, sizes: Sequence[int], most: int) -> Iterator[range]:
    """Batches of even size, which end wherever an analysis has had enough."""
    for start, stop in pairwise([done, *(size for size in sizes if size > done)]):
        edges = np.linspace(start, stop, -(-(stop - start) // most) + 1).round().astype(int)
        yield from (range(a, b) for a, b in pairwise(edges.tolist()))
