"""Simulated cohorts and small studies for the audit's tests."""

import io
import textwrap
from collections import Counter

import numpy as np
import polars as pl
from ruamel.yaml import YAML

import riskset
from riskset.report.rulebook import EXAMPLE_STUDY

UNREMARKABLE = {"age": 40, "cd4": 500, "haart": 0, "dropout": 0, "died": 0}


def expit(x):
    return 1 / (1 + np.exp(-x))


def simulate(n=300, periods=6, seed=0, clinics=60, logit=lambda d: (500 - d["cd4"]) / 200, stop=0.03):
    """Treatment is decided afresh in each period, with the log odds that `logit` gives from the columns."""
    rng = np.random.default_rng(seed)
    ids, month = np.arange(n).repeat(periods), np.tile(np.arange(periods), n)
    data = {"id": ids, "month": month, "age": rng.integers(20, 70, n)[ids], "clinic": ids % clinics}
    data |= {"site": np.array(["city", "rural", "town"])[ids % 3], "cd4": rng.normal(500, 150, len(ids)).round()}
    data["haart"] = (rng.random(len(ids)) < expit(logit(data))).astype(int)
    data |= {name: (rng.random(len(ids)) < stop).astype(int) for name in ("dropout", "died")}
    ends = (pl.col("dropout") + pl.col("died")).cum_sum().shift(fill_value=0).over("id")
    return pl.DataFrame(data).filter(ends == 0).with_columns(died=pl.when(pl.col("dropout") == 0).then("died"))


def table(text):
    """Rows as typed, with an unremarkable value in each column that they leave out."""
    frame = pl.read_csv(io.StringIO(textwrap.dedent(text).strip()), try_parse_dates=True, schema_overrides={"id": str})
    return frame.with_columns(**{name: pl.lit(x) for name, x in UNREMARKABLE.items() if name not in frame})


def write(folder, changes=""):
    """The manual's example study, with some keys changed."""
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    content = yaml.load(EXAMPLE_STUDY)
    for key, value in (yaml.load(textwrap.dedent(changes)) or {}).items():
        content[key] = content.get(key, {}) | value if isinstance(value, dict) else value
    yaml.dump(content, folder / "study.yaml")
    return folder / "study.yaml"


def audit(folder, changes, data):
    return riskset.audit(write(folder, changes), table(data) if isinstance(data, str) else data)


def rules(found):
    return {finding.rule for finding in found.findings}


def errors(found):
    """The count of rows under each rule that gives an error."""
    counts = Counter()
    for finding in found.errors:
        counts[finding.rule] += finding.rows
    return dict(counts)


def rows_of(found, name):
    (frame,) = (each.frame for each in found.tables if each.name == name)
    return frame.rows()
