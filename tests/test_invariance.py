"""What should not matter to a person-period estimate does not."""

import polars as pl
import pytest
from simulate import cohort

import riskset
from cohorts import ANALYSES, assert_same, study
from riskset.data import cut
from riskset.models import basis, matrix

TABLE = cohort(500, 1, months=4)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    spec = study(tmp_path_factory.mktemp("study"), ANALYSES)
    return spec, riskset.fit(spec, TABLE, report=False).estimates


def test_row_order_and_ids(original):
    shuffled = TABLE.sample(fraction=1, shuffle=True, seed=1).with_columns(id="p" + (pl.col("id") * 7 % 503).cast(str))
    assert_same(riskset.fit(original[0], shuffled, report=False).estimates, original[1])


def test_arrow_table(original):
    assert_same(riskset.fit(original[0], TABLE.to_arrow(), report=False).estimates, original[1])


def test_parts(original, monkeypatch):
    monkeypatch.setattr(cut, "PART_ROWS", 300)
    assert_same(riskset.fit(original[0], TABLE, report=False).estimates, original[1])


def test_parts_in_which_nobody_enters(tmp_path, monkeypatch):
    spec = study(
        tmp_path, ANALYSES, eligibility={"entry": {"late": "number > 200"}}, timing={"baseline": ["old", "number"]}
    )
    table = TABLE.with_columns(number="id")
    whole = riskset.fit(spec, table).estimates
    monkeypatch.setattr(cut, "PART_ROWS", 300)
    assert_same(riskset.fit(spec, table).estimates, whole)


def test_the_shortcuts_for_large_data(tmp_path, monkeypatch):
    spec, table = study(tmp_path, ANALYSES), cohort(12_000, 2, months=4)
    quick = riskset.fit(spec, table, report=False).estimates
    monkeypatch.setattr(basis, "STRIDE", 10**6)
    assert_same(quick, riskset.fit(spec, table, report=False).estimates, 1e-5)


def test_the_shortcuts_with_rare_and_separated_levels(tmp_path, monkeypatch):
    site = pl.when(pl.col("id") % 1500 < 8).then("s" + (pl.col("id") % 1500).cast(str)).otherwise(pl.lit("main"))
    spec = study(
        tmp_path, ["msm"], timing={"baseline": ["old", "site"]}, censoring={"dropout": {"model": "severity + site"}}
    )
    table = cohort(12_000, 2, months=4).with_columns(site=site)
    monkeypatch.setattr(cut, "PART_ROWS", 4000)
    quick = riskset.fit(spec, table, report=False)
    monkeypatch.setattr(basis, "STRIDE", 10**6)
    assert "separation" in {finding.rule for finding in quick.audit.findings}
    assert_same(quick.estimates, riskset.fit(spec, table, report=False).estimates, 1e-5)


def test_a_factor_kept_as_levels(tmp_path, monkeypatch):
    hazard = {"hazard": "treated + before + factor(month) + old"}
    treatment = {"model": "before + site + severity", "numerator": "0 + factor(month) + before"}
    analyses = ANALYSES | {"msm": ANALYSES["msm"] | hazard}
    spec = study(
        tmp_path, analyses, treatment=treatment, timing={"baseline": ["old", "site"]}, data={"cluster": "pair"}
    )
    table = TABLE.with_columns(site="s" + (pl.col("id") % 5).cast(str), pair=pl.col("id") // 2)
    dense = riskset.fit(spec, table, report=False).estimates
    monkeypatch.setattr(matrix, "MANY_LEVELS", 2)
    assert_same(riskset.fit(spec, table, report=False).estimates, dense)


def test_units(original):
    moved = riskset.fit(original[0], TABLE.with_columns(severity=pl.col("severity") * 365.25 + 2e4), report=False)
    answers = pl.col("analysis").is_in(list(ANALYSES))
    assert_same(moved.estimates.filter(answers), original[1].filter(answers), 1e-7)


def test_scale_of_sampling_weights(tmp_path):
    spec, share = study(tmp_path, ANALYSES, data={"weight": "share"}), 1 + pl.col("id") % 4
    a, b = (riskset.fit(spec, TABLE.with_columns(share=share * k), report=False).estimates for k in (1, 1234.5))
    assert_same(a, b)


def test_history_rows_that_nothing_reads(original, tmp_path):
    earlier = TABLE.filter(month=0).with_columns(month=-1, treated=0, dropout=0, died=0, severity=9.0)
    spec = study(tmp_path, ANALYSES, timing={"start": 0})
    table = pl.concat([earlier.filter(pl.col("id") % 2 == 0), TABLE], how="vertical_relaxed")
    assert_same(riskset.fit(spec, table, report=False).estimates, original[1])


def test_the_grid(original, tmp_path):
    variables = {"opening": "month == 0", "month": "(day - 100) / 30"}
    spec = study(tmp_path, ANALYSES, timing={"index": "day", "step": 30}, variables=variables)
    found = riskset.fit(spec, TABLE.with_columns(day=100 + 30 * pl.col("month")).drop("month"), report=False).estimates
    days = pl.when(pl.col("quantity").str.starts_with("restricted_mean")).then(30).otherwise(1)
    assert_same(found.with_columns((pl.col("time") - 100) / 30, pl.col("estimate", "std_error") / days), original[1])


def test_wide_and_long(original, tmp_path):
    varying = ["severity", "treated", "dropout", "died"]
    wide = TABLE.pivot("month", index=["id", "old"], values=varying)
    spec = study(tmp_path, ANALYSES, data={"wide": {name: [f"{name}_{k}" for k in range(4)] for name in varying}})
    assert_same(riskset.fit(spec, wide, report=False).estimates, original[1])


def test_an_analysis_alone(original):
    alone = riskset.fit(original[0], TABLE, only=["tmle"], report=False).estimates
    assert "msm" not in alone["analysis"]
    assert_same(alone.filter(analysis="tmle"), original[1].filter(analysis="tmle"))


def test_horizons_together_and_apart(tmp_path):
    both = {name: ANALYSES[name] | {"times": [1, 3]} for name in ("tmle", "g_formula")}
    early = {name: ANALYSES[name] | {"times": [1]} for name in both}
    a, b = (riskset.fit(study(tmp_path, each), TABLE).estimates for each in (both, early))
    risks = pl.col("analysis").is_in(list(both)) & (pl.col("quantity") == "risk") & (pl.col("time") == 1)
    assert_same(a.filter(risks), b.filter(risks))
    assert a.filter(risks)["estimate"].count() == 4
