"""Bias and coverage of every estimator and kind of variance, over simulated data sets with a known truth.

Prints the table of docs/validation.md.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path

os.environ |= {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import polars as pl
from validation import histories, periods, visits

import riskset
from riskset.spec.study import Bootstrap

SCENARIOS = {
    f"{module.__name__.partition('.')[2]}.{each.__name__}": each
    for module in (periods, histories, visits)
    for each in module.SCENARIOS
}
RESAMPLED = [
    *("periods.marginal_structural", "periods.dynamic_and_competing"),
    *("histories.weibull", "histories.cox", "histories.aalen_johansen"),
    *("visits.gaussian_dropout", "visits.pattern_mixture"),
]
"""One scenario for each estimator."""


@cache
def load(text):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "study.yaml").write_text(text)
        return riskset.load(Path(folder) / "study.yaml")


def simulate(name, replicates, seed):
    text, table, truth = SCENARIOS[name](np.random.default_rng([seed, *name.encode()]))
    study = load(text)
    if replicates:
        plan = {"bootstrap": Bootstrap(replicates=replicates, seed=seed)}
        analyses = {key: each.model_copy(update=plan) for key, each in study.analyses.items() if "robust" not in key}
        study, truth = (
            study.model_copy(update={"analyses": analyses}),
            truth.filter(~pl.col("analysis").str.contains("robust")),
        )
    result = riskset.fit(study, table, report=False, jobs=1)
    found = truth.join(result.estimates, truth.columns[:-1], "left", nulls_equal=True, maintain_order="left")
    return found, {each.rule for each in result.audit.at_least("warning")}


def summarise(name, replicates, runs):
    """One line per analysis. An interval that is missing does not cover."""
    scaled = (
        pl.when(pl.col("quantity").str.ends_with("_ratio"))
        .then(pl.col("estimate", "truth").log())
        .otherwise(pl.col("estimate", "truth"))
    )
    covered = pl.col("truth").is_between("lower", "upper").fill_null(False)
    error = pl.col("estimate") - pl.col("truth")
    table = pl.concat(found for found, _ in runs).with_columns(scaled, covered=covered)
    quantities = table.group_by("analysis", "quantity", "term", "group", "time", maintain_order=True).agg(
        bias=(error.mean() / error.std()).abs(), coverage=100 * pl.mean("covered")
    )
    warned = Counter(rule for _, rules in runs for rule in rules)
    for (analysis,), rows in quantities.partition_by("analysis", as_dict=True).items():
        coverage, variance = (
            rows["coverage"],
            "bootstrap" if replicates else "robust" if "robust" in analysis else "default",
        )
        cells = [
            name + f": {analysis.split()[0]}" * name.startswith("periods"),
            variance if coverage.max() else "none",
            len(runs),
            rows.height,
            f"{rows['bias'].max():.2f}",
            f"{coverage.mean():.1f} ({coverage.min():.1f} to {coverage.max():.1f})" if coverage.max() else "",
            ", ".join(f"{rule} {size / len(runs):.1%}" for rule, size in warned.items()),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help="the start of their names, such as `periods`; the default is all")
    parser.add_argument("--data-sets", type=int, default=500)
    parser.add_argument("--replicates", type=int, nargs="+", default=[0, 39], help="0 is the analytic variance")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()
    print(
        "| scenario | variance | data sets | quantities | largest bias, in SD | coverage %, mean (range) | warnings |"
    )
    print("| --- | --- | --: | --: | --: | --- | --- |")
    with multiprocessing.get_context("spawn").Pool(given.jobs) as pool:
        for name in (name for name in SCENARIOS if name.startswith(tuple(given.scenarios or [""]))):
            for replicates in (each for each in given.replicates if not each or name in RESAMPLED):
                summarise(name, replicates, pool.map(partial(simulate, name, replicates), range(given.data_sets), 10))
