"""Spells for the tests of event histories."""

import importlib.util

import numpy as np
import polars as pl

import riskset
from support import ROOT, write_study

_SPEC = importlib.util.spec_from_file_location("simulated_histories", ROOT / "benchmarks/validation/histories.py")
simulated = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(simulated)

KEYS = ["analysis", "quantity", "term", "group", "time"]
ILLNESS = "{from: state, to: to, transitions: {healthy: [ill, dead], ill: [dead]}}"
SURVIVAL = "{initial: alive, to: to, transitions: {alive: [dead]}}"


def study(folder, analyses="{}", timing="", states=ILLNESS, data="", more=""):
    """`timing` and `data` are further keys. With `stop` among them, they are all of `timing`."""
    timing = timing if "stop:" in timing else f"start: start, stop: stop, {timing}"
    lines = ["design: event_history", f"data: {{subject: id, {data}}}", f"timing: {{{timing}}}", f"states: {states}"]
    return riskset.load(write_study(folder, "\n".join([*lines, f"analyses: {analyses}", more])))


def fit(folder, keys, table, timing="", report=False, **more):
    method = "" if "method" in keys else "method: intensities, baseline: "
    return riskset.fit(study(folder, f"{{fit: {{{method}{keys}}}}}", timing, **more), table, report=report)


def spells(text, columns="id start stop state to"):
    """Rows separated by semicolons, with `-` for an empty cell."""
    lines = [",".join(line.split()) for line in [columns, *text.split(";")]]
    return pl.read_csv("\n".join(lines).encode(), null_values="-", try_parse_dates=True)


def cohort(n=150, seed=1, model=simulated.GOMPERTZ):
    """Paths from time 0 with many tied times, a second covariate, clusters and sampling weights."""
    rng = np.random.default_rng(seed)
    table = simulated.spells(rng, n, model)
    own = {"u": rng.normal(size=n), "w": rng.uniform(0.5, 2, n), "site": rng.integers(0, n // 3, n)}
    table = table.with_columns(pl.lit(pl.Series(x)).gather("id").alias(name) for name, x in own.items())
    table = table.with_columns((pl.col("start", "stop") * 8).ceil() / 8, entry=(pl.col("entry") * 8).floor() / 8)
    return table.filter(
        (pl.col("stop") > pl.col("start")).all().over("id"), (pl.col("stop") != pl.col("entry")).all().over("id")
    )


def found(audit):
    """Each rule's count of rows."""
    return {
        rule: sum(each.rows for each in audit.findings if each.rule == rule)
        for rule in {x.rule for x in audit.findings}
    }


def assert_same(a, b, columns=("estimate", "std_error"), rtol=1e-6):
    assert a.height == b.height > 0
    a, b = a.sort(KEYS), b.sort(KEYS)
    assert a.select(KEYS[:-1]).equals(b.select(KEYS[:-1]))
    for name in ("time", *columns):
        np.testing.assert_allclose(a[name].to_numpy(), b[name].to_numpy(), rtol=rtol, atol=1e-9, err_msg=name)
