"""The diagnostics after a fit: quiet on a correct model, loud on a wrong one, and right by hand."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskset
from audit_cohorts import expit, rules, simulate, table, write

WARNINGS = {"poor-calibration", "dependent-assignments"}
CLUSTERED = "data: {cluster: clinic}\n"


def warnings(folder, changes, data, page=False):
    found = riskset.fit(write(folder, changes), data, report=page).audit
    assert "poor-calibration" in found.checked
    return rules(found) & WARNINGS


def three_levels(seed, bend=0.0):
    data, rng = simulate(600, seed=seed), np.random.default_rng(seed + 1000)
    x, month = (data["cd4"].to_numpy() - 500) / 150, data["month"].to_numpy()
    utility = np.array([0 * x, x, -x + bend * (month == 2)]) + rng.gumbel(size=(3, len(x)))
    return data.with_columns(haart=utility.argmax(axis=0))


def chosen_by_treatment(seed):
    """Only one in four of the untreated is sampled, and weighs four times as much."""
    data = simulate(4000, 1, seed, 400, lambda d: (500 - d["cd4"]) / 200 - 1)
    kept = (pl.col("haart") == 1) | (np.random.default_rng(seed + 1000).random(data.height) < 0.25)
    return data.filter(kept).with_columns(w=4 - 3 * pl.col("haart"))


CORRECT = {
    "pairs": (CLUSTERED, lambda seed: simulate(80, 4, seed, 40)),
    "five large clusters": (CLUSTERED, lambda seed: simulate(1500, 2, seed, 5)),
    "rare treatment": (CLUSTERED, lambda seed: simulate(400, 30, seed, logit=lambda d: -d["cd4"] / 100, stop=0.01)),
    "three levels": (CLUSTERED + "treatment: {levels: [0, 1, 2]}", three_levels),
    "sampling weights": ("data: {cluster: clinic, weight: w}", chosen_by_treatment),
}


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_model_raises_no_warning(name, tmp_path):
    changes, cohort = CORRECT[name]
    assert [seed for seed in range(4) if warnings(tmp_path, changes, cohort(seed))] == []


def test_a_band_that_lacks_the_heavier_level_by_chance_raises_no_warning(tmp_path):
    changes, cohort = CORRECT["sampling weights"]
    assert [seed for seed in [115, 132, 150] if warnings(tmp_path, changes, cohort(seed))] == []


@pytest.mark.parametrize("page", [False, True])
def test_a_missing_curve_is_poor_calibration(page, tmp_path):
    data = simulate(1000, logit=lambda d: ((d["cd4"] - 500) / 150) ** 2 / 2 + (d["cd4"] - 500) / 150 - 1)
    assert warnings(tmp_path, "", data, page) == {"poor-calibration"}
    assert not warnings(tmp_path, "treatment: {model: 'poly(cd4, 2)'}", data, page)


def test_each_level_is_calibrated(tmp_path):
    result = riskset.fit(write(tmp_path, "treatment: {levels: [0, 1, 2]}"), three_levels(0, bend=1.5))
    (found,) = (each for each in result.audit.findings if each.rule == "poor-calibration")
    assert "`haart` is 2" in found.message
    assert "`month` is 2," in found.message


def test_pairs_who_are_treated_together_are_dependent(tmp_path):
    data = table("id,month,clinic,haart\n" + "".join(f"{i},0,{i // 2},{i // 2 % 2}\n" for i in range(60)))
    result = riskset.fit(write(tmp_path, CLUSTERED + "treatment: {model: 1}"), data)
    assert "dependent-assignments" in rules(result.audit)
    assert result.tables["dependence"].frame["correlation"].to_list() == pytest.approx([1, 1])
    assert not warnings(tmp_path, CLUSTERED + "treatment: {model: 1, by: 'cluster_previous(haart, fill=2)'}", data)


def test_a_weak_habit_of_small_clusters_shows_over_time(tmp_path):
    habits = np.random.default_rng(0).normal(0, 0.45, 200)
    data = simulate(400, 30, clinics=200, logit=lambda d: habits[d["clinic"]], stop=0.01)
    assert warnings(tmp_path, CLUSTERED, data) == {"dependent-assignments"}


def test_without_clusters_dependence_is_skipped(tmp_path):
    assert "dependent-assignments" in riskset.fit(write(tmp_path), simulate()).audit.skipped


def test_tables_by_hand(tmp_path):
    """Of 30 with x = 0, 6 are treated, and of 20 with x = 1, 12: the model is saturated, so weighting balances."""
    x, a = [0] * 30 + [1] * 20, [1] * 6 + [0] * 24 + [1] * 12 + [0] * 8
    data = table("id,month,cd4,haart\n" + "".join(f"{i},0,{x[i]},{a[i]}\n" for i in range(50)))
    tables = {name: each.frame.rows() for name, each in riskset.fit(write(tmp_path), data).tables.items()}
    close = pytest.approx
    assert tables["calibration"] == [("1", 0, 50, close(0.36), close(0.36))]
    assert [row[3:] for row in tables["calibration_by_probability"]] == [close((30, 0.2, 0.2)), close((20, 0.6, 0.6))]
    assert [row[3:] for row in tables["overlap"]] == [(6, 24), (12, 8)]
    assert all(row[1] - 1e-6 <= p <= row[2] + 1e-6 for row, p in zip(tables["overlap"], (0.2, 0.6), strict=True))
    before = (2 / 3 - 1 / 4) / np.sqrt((2 / 9 + 3 / 16) / 2)
    assert tables["balance"] == [("cd4", "1", 0, close(before), close(0, abs=1e-7))]
    assert tables["baseline"] == [
        ("subjects", "50", "32", "18"),
        ("age, mean (SD)", "40 (0)", "40 (0)", "40 (0)"),
        ("cd4, n (%)", "20 (40.0%)", "8 (25.0%)", "12 (66.7%)"),
    ]


def test_hazards_are_compared_with_their_weights(tmp_path):
    changes = "analyses: {msm: {method: pooled_logistic, hazard: haart + cumsum(haart)}}"
    result = riskset.fit(write(tmp_path, changes), simulate(stop=0.1))
    b = result.pick("msm", "coefficient")["estimate"]
    rows = (
        result.rows().with_columns(total=pl.col("haart").cum_sum().over("id")).filter("at_risk.died", month=2, haart=1)
    )
    (found,) = result.tables["hazard_fit"].frame.filter(time=2, group="haart = 1").to_dicts()
    assert found["observed"] == pytest.approx(np.average(rows["died"], weights=rows["weight"]))
    fitted = expit(b[0] + b[1] + b[2] * rows["total"].to_numpy())
    assert found["fitted"] == pytest.approx(np.average(fitted, weights=rows["weight"]))


def test_parts_and_row_order_change_no_table(tmp_path, monkeypatch):
    changes = CLUSTERED + "timing: {baseline: [age, site], end: 1}\ntreatment: {model: cd4 + site}"
    data = simulate(periods=8)
    whole = riskset.fit(write(tmp_path, changes), data)
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 150)
    cut = riskset.fit(write(tmp_path, changes), data.sample(fraction=1, shuffle=True, seed=1))
    assert {"balance", "dependence", "baseline", "denominators_by_factor"} <= whole.tables.keys()
    for name, each in whole.tables.items():
        assert_frame_equal(each.frame, cut.tables[name].frame)
    assert_frame_equal(whole.estimates, cut.estimates)
