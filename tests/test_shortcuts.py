"""Large fits hold baseline columns once a subject, or count their rows into cells. Neither changes an answer."""

import numpy as np
import polars as pl
import pytest
from simulate import cohort

import riskset
from cohorts import ANALYSES, assert_same, study
from riskset.data import cut
from riskset.estimators.periods.weights import running_weights
from riskset.language.layout import POSITION, so_far, so_far_in
from riskset.models import cells, matrix, problem, split
from riskset.numerics.families import Likelihood, Logit
from support import used

TABLE = cohort(1500, 3, months=12).with_columns(
    site="s" + (pl.col("id") % 3).cast(str),
    age=60.5 + pl.col("id") % 2,
    share=1 + pl.col("id") % 4,
    pair=pl.col("id") // 2,
)
BASELINE = {"baseline": ["old", "site", "age"]}
MSM = {"method": "pooled_logistic", "hazard": "treated + old + site + age + month", "times": [5, 11]}
CLONED = {"method": "pooled_logistic", "clone": True, "hazard": "regime * old + age + month", "times": [2]}
FULL = "opening + before + site + severity * old + age"
STUDIES = {
    "plain": {"treatment": {"model": FULL, "numerator": "before + site + I(month^2) + age"}},
    "weighted clusters": {"treatment": {"model": FULL}, "data": {"weight": "share", "cluster": "pair"}},
    "splines": {"treatment": {"model": FULL, "numerator": "ns(month, df=2) + old * before + age"}},
    "probit": {"treatment": {"model": FULL, "numerator": "0 + site + before", "link": "probit"}},
    "strata": {"treatment": {"model": "severity + site + old", "numerator": "old + month", "by": "before"}},
    "aliased": {"treatment": {"model": FULL + " + I(2 * age)", "numerator": "before + age + I(2 * age)"}},
    "three levels": {
        "treatment": {"model": "severity + site + old", "numerator": "old + age + month", "levels": [0, 1, 2]},
    },
}


def take_every_shortcut(monkeypatch):
    for module, name in (
        (split, "_MANY_ROWS"),
        (split, "LEAST_RUN"),
        (cells, "LEAST_RUN"),
        (problem, "_TABULATED_ROWS"),
    ):
        monkeypatch.setattr(module, name, 1)


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("shortcut", ["split", "split with levels", "cells"])
def test_the_same_estimates_and_probabilities(tmp_path, monkeypatch, name, shortcut):
    analyses = {"msm": MSM, "cloned": CLONED, "ipw": ANALYSES["ipw"] | {"times": [2]}}
    spec = study(tmp_path, analyses, timing=BASELINE, **STUDIES[name])
    second = (pl.col("id") + pl.col("month")) % 7 == 0
    table = TABLE.with_columns(pl.col("treated") * (1 + second)) if name == "three levels" else TABLE
    monkeypatch.setattr(cut, "PART_ROWS", 4000)
    plain = riskset.fit(spec, table, report=False)
    monkeypatch.setattr(split if "split" in shortcut else cells, "LEAST_RUN", 2)
    if shortcut == "cells":
        monkeypatch.setattr(problem, "_TABULATED_ROWS", 1)
        found, kind = used(monkeypatch, problem, "tabulated"), cells.Cells
    else:
        monkeypatch.setattr(split, "_MANY_ROWS", 1)
        monkeypatch.setattr(matrix, "MANY_LEVELS", 2 if "levels" in shortcut else 16)
        monkeypatch.setattr(matrix, "BLOCK_CELLS", 1)
        found, kind = used(monkeypatch, riskset.models.basis, "by_subject"), split.Split
    quick = riskset.fit(spec, table, report=False)
    assert any(isinstance(each, kind) for each in found)
    assert_same(quick.estimates, plain.estimates, 1e-6)
    for column in ("probability.treated", "numerator.treated", "weight"):
        np.testing.assert_allclose(quick.rows()[column], plain.rows()[column], rtol=1e-7)


def test_a_baseline_that_changes_in_one_late_row_is_not_taken_for_fixed(tmp_path, monkeypatch):
    treatment = {"model": FULL, "numerator": "before + old + age"}
    spec = study(tmp_path, {}, timing=BASELINE, treatment=treatment, audit={"severity": {"varying-baseline": "note"}})
    last = TABLE.with_row_index().filter(month=3)["index"].max()
    table = TABLE.with_columns(pl.col("age") + 40 * (pl.int_range(pl.len()) == last))
    monkeypatch.setattr(cut, "PART_ROWS", 4000)
    plain = riskset.fit(spec, table, report=False).estimates
    take_every_shortcut(monkeypatch)
    assert_same(riskset.fit(spec, table, report=False).estimates, plain, 1e-6)


def test_resamples_of_a_split_matrix(tmp_path, monkeypatch):
    analyses = {"msm": MSM | {"bootstrap": {"replicates": 40, "seed": 1}}}
    spec = study(tmp_path, analyses, timing=BASELINE, **STUDIES["plain"])
    plain = riskset.fit(spec, TABLE, report=False).estimates
    take_every_shortcut(monkeypatch)
    assert_same(riskset.fit(spec, TABLE, report=False).estimates, plain, 1e-6)


@pytest.mark.parametrize("lowest", [-5, -43, -900])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_logistic_likelihood_from_products(lowest, weighted):
    rng = np.random.default_rng(1)
    eta, y = rng.uniform(lowest, 50, (2, 1, 5003)), rng.random((1, 5003))
    eta[..., ::312] = lowest
    weights = rng.random((2, 5003)) if weighted else None
    np.testing.assert_allclose(Logit(eta, y).total(weights), Likelihood.total(Logit(eta, y), weights), rtol=1e-12)


def test_a_weight_that_overflows_leaves_the_next_subject_alone(tmp_path):
    frame = pl.DataFrame({POSITION: [*range(400), 0, 1]})
    chances = {("treated", False): np.array([[0.1] * 400 + [0.5, 0.25]])}
    (weights,) = running_weights(spec := study(tmp_path), frame, chances, spec.place("died"), True, False)
    np.testing.assert_allclose(weights[[0, 1, 400, 401]], [10, 100, 2, 8])
    assert np.isfinite(weights).all()


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 1])
def test_so_far_by_runs(share):
    rng = np.random.default_rng(1)
    position = np.concatenate([np.arange(size) for size in rng.integers(1, 9, 300)])
    frame = pl.DataFrame({POSITION: position, "flag": rng.random(len(position)) < share})
    assert so_far_in(frame, pl.col("flag")).to_list() == frame.select(so_far(pl.col("flag"))).to_series().to_list()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("tabulated", [False, True])
@pytest.mark.parametrize("few", [1, 3, 20])
def test_separation_in_a_few_of_many_rows(tmp_path, monkeypatch, link, tabulated, few):
    size, rng = 120_000, np.random.default_rng(few)
    z = np.isin(np.arange(size), rng.choice(size, few, replace=False))
    # Another, larger level runs off first.
    w = np.arange(size) % 50 == 7
    columns = {
        "id": np.arange(size),
        "month": 0,
        "old": z,
        "severity": w,
        "treated": (rng.random(size) < 0.02) & ~z & ~w,
    }
    treatment = {"model": "old + severity", "numerator": None, "link": link}
    spec = study(
        tmp_path,
        treatment=treatment,
        censoring=None,
        outcome=None,
        regimes=None,
        timing={"order": ["severity", "treated"]},
    )
    monkeypatch.setattr(problem, "_TABULATED_ROWS", 1 if tabulated else 10**9)
    found = riskset.fit(spec, pl.DataFrame(columns), report=False)
    assert found.pick("treatment", "coefficient")["estimate"].is_null().to_list() == [False, True, True]
    assert "separation" in {finding.rule for finding in found.audit.findings}
