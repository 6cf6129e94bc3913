import numpy as np
import polars as pl
import pytest
from simulate import cohort

import riskset
from cohorts import ANALYSES, assert_same, prepared, repeated, study
from riskset.cohort.sample import Sample
from riskset.data import cut
from riskset.designs.periods import fit as fitting
from riskset.models import resamples
from riskset.results import KEYS
from support import row

TABLE = cohort(400, 1, months=3)
COX = {"method": "cox", "hazard": "treated + before + old"}
COMPETING = {
    "timing": {"order": ["severity", "treated", "died", "dropout", "transplanted"]},
    "outcome": {"event": "died", "competing": "transplanted"},
}


def resampling(names, replicates=40, seed=1):
    return {name: ANALYSES[name] | {"bootstrap": {"replicates": replicates, "seed": seed}} for name in names}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"weights": {"truncate": [0.05, 0.9]}},
        {"data": {"weight": "share"}, "treatment": {"pooled": False, "link": "probit"}},
        COMPETING,
    ],
    ids=["plain", "truncated", "weighted", "competing"],
)
def test_counts_are_repeated_subjects(tmp_path, changes):
    table = cohort(600, 2, months=3, competing=True, order=("died", "dropout")) if changes is COMPETING else TABLE
    table = table.with_columns(share=1 + pl.col("id") % 3)
    spec = study(tmp_path, ANALYSES | {"cox": COX}, **changes)
    sample, _, refit = prepared(spec, table)
    counts = np.random.default_rng(1).poisson(1, (2, sample.subjects))
    found = refit(counts)
    assert set(found["analysis"]) >= set(spec.analyses)
    for member, each in enumerate(counts):
        own = found.filter(replicate=member).filter(pl.col("scale") != "count")
        physical = riskset.fit(spec, repeated(table, each), report=False).estimates
        assert_same(own, physical.join(own, on=KEYS, how="semi", nulls_equal=True), 1e-6, ["estimate"])


def test_single_precision_passes_lose_nothing_that_matters(tmp_path, monkeypatch):
    spec, table = study(tmp_path, resampling(["msm"], 6)), cohort(3000, 1, months=4)
    double = riskset.fit(spec, table, report=False).tables["replicates"].frame
    monkeypatch.setattr(resamples, "SINGLE_PRECISION_ROWS", 1)
    single = riskset.fit(spec, table, report=False).tables["replicates"].frame
    np.testing.assert_allclose(single["estimate"], double["estimate"], rtol=5e-6, atol=2e-6)


def test_the_seed_alone_decides(tmp_path, monkeypatch):
    spec, columns = study(tmp_path, resampling(["msm", "tmle"], 12)), ["std_error", "lower", "upper"]
    first = riskset.fit(spec, TABLE, report=False).estimates
    monkeypatch.setattr(cut, "PART_ROWS", 400)
    monkeypatch.setattr(fitting, "_BATCH_CELLS", 5000)
    again = riskset.fit(spec, TABLE.sample(fraction=1, shuffle=True, seed=2), jobs=1, report=False).estimates
    assert_same(first, again, 1e-7, columns)
    other = riskset.fit(study(tmp_path, resampling(["msm"], 12, seed=2)), TABLE, report=False).estimates
    assert (
        other.filter(analysis="msm", quantity="risk")["lower"][0]
        != first.filter(analysis="msm", quantity="risk")["lower"][0]
    )


def test_errors_intervals_and_bands_come_from_the_saved_replicates(tmp_path):
    table = cohort(2500, 1, months=4)
    result = riskset.fit(study(tmp_path, resampling(["ipw"], 399) | {"stacked": ANALYSES["ipw"]}), table, report=False)
    keys = {"analysis": "ipw", "quantity": "risk_ratio", "group": "always vs never", "time": 3}
    saved, found = result.tables["replicates"].frame.filter(**keys)["estimate"].sort(), row(result, **keys)
    assert (found["lower"], found["upper"]) == pytest.approx((saved[9], saved[389]))
    assert found["std_error"] == pytest.approx(saved.log().std())
    assert found["std_error"] == pytest.approx(row(result, **keys | {"analysis": "stacked"})["std_error"], rel=0.12)
    band = result.tables["bands"].frame.filter(quantity="risk", group="never")
    draws = result.tables["replicates"].frame.join(band, on=KEYS, nulls_equal=True)
    inside = draws.group_by("replicate").agg(pl.col("estimate").is_between("lower", "upper").all())["estimate"]
    assert band.height == 4
    assert inside.mean() == pytest.approx(0.95, abs=0.005)


def test_analyses_share_resamples_and_clusters_move_together(tmp_path):
    analyses = resampling(["ipw"], 5) | {"again": resampling(["ipw"], 9)["ipw"]}
    table = pl.concat([TABLE, TABLE.with_columns(pl.col("id") + 1000)]).with_columns(pair=pl.col("id") % 1000)
    pairs = (
        riskset.fit(study(tmp_path, analyses, data={"cluster": "pair"}), table, report=False).tables["replicates"].frame
    )
    single = riskset.fit(study(tmp_path, analyses), TABLE, report=False).tables["replicates"].frame
    np.testing.assert_allclose(pairs["estimate"], single["estimate"], atol=1e-7)
    a, b = (single.filter(pl.col("replicate") <= 5, analysis=name)["estimate"] for name in analyses)
    np.testing.assert_allclose(a, b, atol=1e-9)


def test_a_level_that_vanishes_spoils_its_own_coefficient_alone(tmp_path):
    rare = TABLE.filter(died=1, month=2)["id"][0]
    table = TABLE.with_columns(site=pl.when(id=rare).then(pl.lit("rare")).otherwise(pl.lit("common")))
    analyses = {"msm": resampling(["msm"])["msm"] | {"hazard": "treated + before + site"}}
    result = riskset.fit(study(tmp_path, analyses, timing={"baseline": ["old", "site"]}), table, report=False)
    saved = result.tables["replicates"].frame
    assert 5 < saved.filter(quantity="coefficient", term="site[rare]")["estimate"].null_count() < 25
    assert saved.filter(quantity="risk")["estimate"].null_count() == 0
    assert row(result, "msm", "coefficient", term="site[rare]")["lower"] is None
    assert row(result, "msm", "coefficient", term="treated")["lower"] is not None


def keep_followers(size):
    treated = TABLE.filter(pl.col("treated").cum_min().over("id") == 1, month=2, dropout=0)["id"]
    return TABLE.filter(~pl.col("id").is_in(treated[size:].to_list()))


def test_failures_are_counted_and_too_many_are_refused(tmp_path):
    spec = study(tmp_path, resampling(["ipw"], 100))
    result = riskset.fit(spec, keep_followers(3), report=False)
    failed = result.tables["bootstrap"].frame["failed"][0]
    assert 0 < failed <= 10
    assert any(note.startswith(f"{failed} of 100 bootstrap replicates of `ipw` failed") for note in result.notes)
    with pytest.raises(riskset.FitError, match="bootstrap replicates of `ipw` failed"):
        riskset.fit(spec, keep_followers(1), report=False)


def test_an_interrupted_run_resumes_if_nothing_changed(tmp_path, monkeypatch):
    spec, out, drawn, resampled = study(tmp_path, resampling(["ipw"], 12)), tmp_path / "out", [], Sample.resampled

    def run(table, stop_at=None):
        def draw(self, seed, replicates):
            if replicates.start == stop_at:
                raise KeyboardInterrupt
            drawn.extend(replicates)
            return resampled(self, seed, replicates)

        drawn.clear()
        monkeypatch.setattr(Sample, "resampled", draw)
        return riskset.fit(spec, table, out=out, report=False).estimates

    monkeypatch.setattr(fitting, "_batch", lambda cohort: 4)
    whole = run(TABLE)
    for table, rest in ((TABLE, range(8, 12)), (TABLE.filter(pl.col("id") > 1), range(12))):
        with pytest.raises(KeyboardInterrupt):
            run(TABLE, stop_at=8)
        assert not (out / "manifest.json").exists()
        assert run(table).equals(whole) == (table is TABLE)
        assert drawn == list(rest)
        assert not (out / ".riskset-resume").exists()
