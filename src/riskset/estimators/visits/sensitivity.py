"""A sweep over the coefficient of the current outcome: its order of fitting, its table and its tipping point."""

from collections.abc import Iterator, Mapping, Sequence
from math import hypot

import numpy as np
import polars as pl

from riskset.cohort.visits.cohort import Cohort
from riskset.estimators.output import Output
from riskset.numerics.arrays import Array
from riskset.results import Table, estimates, stacked
from riskset.spec.visits.sweep import EVERY_LEVEL, is_sweep, settings, table_name


def nearest_first(deltas: Mapping[str, Array | None]) -> Iterator[tuple[str, str | None]]:
    """The fits outwards from 0, each with the nearest earlier one to start from."""
    points = {name: np.zeros(1) if delta is None else delta for name, delta in deltas.items()}
    order = sorted(points, key=lambda name: hypot(*points[name]))
    for at, name in enumerate(order):
        yield name, min(order[:at], key=lambda other: hypot(*points[other] - points[name]), default=None)


def with_sweeps(cohort: Cohort, names: Sequence[str], output: Output) -> Output:
    """Add each sweep's table and tipping point, once any bootstrap has settled the intervals."""
    sweeps = [name for name in names if is_sweep(cohort.study.analyses[name])]
    return sum((_sweep(cohort, name, stacked(output.estimates)) for name in sweeps), output)


def _sweep(cohort: Cohort, name: str, rows: pl.DataFrame) -> Output:
    """The tipping point is the swept setting nearest to 0 at which the last visit's interval includes zero."""
    study, last = cohort.study, cohort.study.timing.visits[-1]
    swept = {each.name: each.coefficients or {} for each in settings(study, name)}
    levels = list(next(iter(swept.values())))
    terms = ["outcome" if level == EVERY_LEVEL else f"outcome[{level}]" for level in levels]
    table = pl.DataFrame([(label, *each.values()) for label, each in swept.items()], ["analysis", *terms], orient="row")
    at_last = rows.filter(pl.col("time") == last)
    for arm in cohort.arms:
        shifts = at_last.filter(quantity="implied_shift", group=arm).select(
            "analysis", pl.col("estimate").alias(f"shift[{arm}]")
        )
        table = table.join(shifts, on="analysis", maintain_order="left")
    contrasts = at_last.filter(quantity="mean_difference").select(
        "analysis", pl.col("group").alias("contrast"), "estimate", "lower", "upper"
    )
    table = table.join(contrasts, on="analysis", maintain_order="left_right")
    includes = ((pl.col("lower") <= 0) & (pl.col("upper") >= 0)).fill_null(False)
    distance = pl.when(includes).then(pl.lit(pl.Series([hypot(*swept[each].values()) for each in table["analysis"]])))
    table = table.with_columns(distance.alias("tipping_point"), includes_zero=includes)
    nearest = pl.col("tipping_point") == pl.col("tipping_point").min().over("contrast")
    table = table.with_columns(nearest.fill_null(False))
    tips = table.filter("tipping_point").unique("contrast", keep="first", maintain_order=True).to_dicts()
    found = [
        estimates(
            name,
            "tipping_point",
            [tip[each] for each in terms],
            term=terms,
            group=tip["contrast"],
            time=last,
            scale="count",
        )
        for tip in tips
    ]
    note = "A shift is how far an arm's unseen outcomes at the last visit lie above those of the ignorable fit."
    title = f"{name}: the last visit's difference as the response depends on the current outcome"
    return Output(found, tables=[Table(table_name(study, "sweep", name), title, table, note)])
