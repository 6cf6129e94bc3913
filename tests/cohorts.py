"""Small person-period studies for the tests of the estimators."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import riskset
from riskset.data.parts import Threads
from riskset.data.source import read_parts
from riskset.designs import design_of
from riskset.results import KEYS, stacked

STUDY = {
    "design": "person_periods",
    "data": {"subject": "id"},
    "timing": {"index": "month", "baseline": ["old"], "order": ["severity", "treated", "dropout", "died"]},
    "variables": {"before": "lag(treated, fill=0)", "opening": "month == 0"},
    "treatment": {"column": "treated", "model": "opening + before + severity + old", "numerator": "opening + before"},
    "censoring": {"dropout": {"model": "severity", "numerator": "1"}},
    "outcome": {"event": "died"},
    "regimes": {"never": 0, "always": 1},
}
ANALYSES = {
    "msm": {"method": "pooled_logistic", "hazard": "treated + before + old + month"},
    "cloned": {"method": "pooled_logistic", "clone": True, "hazard": "regime + old + month"},
    "ipw": {"method": "ipw"},
    "g_formula": {"method": "sequential_regression", "formula": "treated + severity"},
    "tmle": {"method": "tmle", "formula": "treated + severity", "min_probability": 0.02},
}


def study(folder, analyses=(), **changes):
    """STUDY with these sections merged in; None removes one. JSON is YAML."""
    content = STUDY | {
        "analyses": analyses if isinstance(analyses, dict) else {name: ANALYSES[name] for name in analyses}
    }
    for key, value in changes.items():
        content[key] = value and (value if key in ("regimes", "censoring", "outcome") else content.get(key, {}) | value)
    (folder / "study.yaml").write_text(json.dumps(content, indent=1))
    return riskset.load(folder / "study.yaml")


def prepared(spec, table):
    """The sample, the original estimates, and what refits all analyses under other counts of the subjects."""
    names = list(spec.analyses)
    built = design_of(spec).prepare(read_parts(spec, table, Threads(1)), names)[1]()
    fitted = built.fit(names, diagnose=False)

    def refit(counts):
        units = built.sample.units.derive(lambda each: replace(each, counts=np.asarray(counts, float)))
        return stacked(
            fitted.refit(replace(built.sample, units=units, uniform=False, replicates=range(len(counts))), names)
        )

    return built.sample, stacked(fitted.output.estimates), refit


def assert_same(a, b, tolerance=1e-8, columns=("estimate", "std_error")):
    a, b = (each.select(*KEYS, *columns).sort(KEYS) for each in (a, b))
    assert a.height > 0
    assert_frame_equal(a, b, rel_tol=tolerance, abs_tol=tolerance)


def repeated(table, counts):
    """Each subject, in order of id, as often as its count says."""
    ids = table["id"].unique().sort().to_numpy()
    copies = pl.DataFrame({"id": np.repeat(ids, counts)}).with_row_index("copy")
    return copies.join(table, on="id").drop("id").rename({"copy": "id"})
