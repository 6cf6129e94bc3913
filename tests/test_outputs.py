"""The output folder, the built table, and the shipped examples."""

import hashlib
import json
import pickle

import numpy as np
import polars as pl
import pytest
from simulate import cohort, cohort_risk

import riskset
from cohorts import ANALYSES, study
from riskset.report import reference
from support import ROOT, row, run

TABLE = cohort(300, 1, months=3)


@pytest.fixture
def fit(tmp_path):
    """Runs the command on a study and a table, and returns its exit code."""

    def command(*options, table=TABLE, analyses=("msm", "ipw"), verb="fit", **changes):
        study(tmp_path, analyses, **changes)
        table.write_csv(tmp_path / "data.csv")
        given = [tmp_path / "study.yaml", "--data", tmp_path / "data.csv", "--out", tmp_path / "out", *options]
        return run(verb, *given, *["--no-report"] * (verb == "fit")).exit_code

    return command


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_the_manifest_names_what_was_read(fit, tmp_path):
    assert fit() == 0
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    digests = [hashlib.sha256((tmp_path / name).read_bytes()).hexdigest() for name in ("study.yaml", "data.csv")]
    assert [manifest["format"], manifest["study"]["sha256"], manifest["data"][0]["sha256"]] == [1, *digests]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"table": pl.concat([TABLE, TABLE[:1]])}, 1),
        ({"table": TABLE.with_columns(site=1), "data": {"cluster": "site"}}, 3),
        ({"table": TABLE.drop("severity")}, 2),
        ({"treatment": {"model": "sevrity"}}, 2),
        ({"table": TABLE.with_columns(died=pl.col("died") * 0)}, 3),
    ],
)
def test_a_failure_leaves_no_earlier_result(fit, tmp_path, changes, code):
    out = tmp_path / "out"
    assert fit() == 0
    (out / "notes.txt").write_text("mine")
    assert fit(**changes) == code
    assert files(out).isdisjoint(
        {"estimates.csv", "manifest.json", "private/person_periods.parquet", "tables/support.csv"}
    )
    assert ("audit.json" in files(out)) == (code != 2)
    assert (out / "notes.txt").read_text() == "mine"


def test_only_leaves_nothing_of_the_other_analyses(fit, tmp_path):
    assert (fit(), fit("--only", "msm"), fit("--only", "msn")) == (0, 0, 2)
    assert fit("--only", "msm") == 0
    assert "ipw" not in pl.read_csv(tmp_path / "out/estimates.csv", infer_schema=False)["analysis"]
    assert "tables/support.csv" not in files(tmp_path / "out")


def test_a_file_of_the_users_is_never_replaced(fit, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/estimates.csv").write_text("mine")
    assert fit() == 2
    assert (tmp_path / "out/estimates.csv").read_text() == "mine"
    assert "manifest.json" not in files(tmp_path / "out")


def test_ids_stay_in_the_private_folder(fit, tmp_path):
    assert fit(table=TABLE.with_columns(id="patient" + pl.col("id").cast(str))[:-1]) == 0
    public = [name for name in files(tmp_path / "out") if not name.startswith("private/")]
    assert [name for name in public if b"patient1" in (tmp_path / "out" / name).read_bytes()] == []
    assert (tmp_path / "out/private").stat().st_mode & 0o077 == 0


def test_text_stays_text_in_a_spreadsheet(fit, tmp_path):
    assert fit(regimes={"=1+1": 0, "@x": 1}) == 0
    groups = pl.read_csv(tmp_path / "out/estimates.csv", infer_schema=False).filter(quantity="risk", analysis="ipw")[
        "group"
    ]
    assert set(groups) == {"'=1+1", "'@x"}


def test_the_weight_is_the_product_of_the_probabilities(fit, tmp_path):
    assert fit(table=TABLE.with_columns(share=1 + pl.col("id") % 2), data={"weight": "share"}) == 0
    table = pl.read_parquet(tmp_path / "out/private/person_periods.parquet")
    factor = (
        pl.col("numerator.treated")
        / pl.col("probability.treated")
        * pl.col("numerator.dropout")
        / pl.col("probability.dropout")
    )
    found = table.with_columns(expected=factor.cum_prod().over("id") * (1 + pl.col("id").cast(int) % 2))
    assert found["weight"].is_not_null().equals(found["at_risk.died"])
    np.testing.assert_allclose(*found.drop_nulls("weight").select("weight", "expected"), rtol=1e-10)


def test_build_gives_the_variables_and_fits_nothing(fit, tmp_path):
    table = TABLE.with_columns(eligible="old")
    assert fit(verb="build", table=table, timing={"baseline": ["old", "eligible"]}) == 0
    built = pl.read_parquet(tmp_path / "out/private/person_periods.parquet")
    assert (
        built["before"].to_list()
        == table.select(pl.col("treated").shift(fill_value=0).over("id")).to_series().to_list()
    )
    assert built["data.eligible"].to_list() == table["old"].to_list()
    assert "weight" not in built


def test_the_natural_course_without_censoring_is_the_share_who_die(tmp_path):
    table = cohort(300, 1, regime=lambda month, severity: severity > 0, months=3)
    spec = study(tmp_path, {"g": ANALYSES["g_formula"]}, treatment={"model": "1"})
    assert row(riskset.fit(spec, table), "observed", "risk", time=2)["estimate"] == pytest.approx(
        table["died"].sum() / 300
    )


@pytest.mark.parametrize(
    ("name", "analyses", "quantity", "truth"),
    [
        ("cohort", ["msm"], "risk", [cohort_risk([0] * 12), cohort_risk([1] * 12)]),
        ("two_decisions", ["tmle", "ipw"], "mean", [150.0, 142.0, 135.6, 143.9]),
        ("when_to_start", ["cloned", "ipw"], "risk", [0.255, 0.173, 0.124]),
    ],
)
def test_simulated_examples_recover_their_truth(name, analyses, quantity, truth):
    result = riskset.fit(ROOT / f"configs/{name}.yaml", only=analyses, report=False)
    for analysis in analyses:
        found = result.pick(analysis, quantity).filter(pl.col("time") == pl.max("time"))
        assert (np.abs(found["estimate"].to_numpy() - truth) < 2.5 * found["std_error"].to_numpy()).all()


def test_a_transplant_is_not_credited_with_the_wait():
    found = row(riskset.fit(ROOT / "configs/heart.yaml", report=False), "msm", "odds_ratio", term="transplant")
    assert 0.27 < found["lower"] < 1 < found["upper"]


def test_the_reference_of_keys_is_current():
    remedy = "run: python -m riskset.report.reference > docs/study-file.md"
    assert (ROOT / "docs/study-file.md").read_text(encoding="utf-8") == reference.manual(), remedy


def test_a_row_with_no_key_is_one_fault_and_the_error_can_cross_processes(tmp_path):
    middle = pl.int_range(pl.len()) == TABLE["month"].index_of(2) - 1
    with pytest.raises(riskset.AuditError) as raised:
        riskset.fit(study(tmp_path), TABLE.with_columns(pl.when(~middle).then(pl.col("id", "month")).name.keep()))
    assert [each.rule for each in pickle.loads(pickle.dumps(raised.value)).audit.errors] == ["missing-key"]
