"""Regime paths, and the four estimators of a regime's risk."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from simulate import cohort, cohort_risk, expit

import riskset
from cohorts import ANALYSES, assert_same, study
from riskset.cohort.periods.regimes import on_path
from riskset.data.parts import Threads
from riskset.data.source import read_parts
from riskset.designs import design_of
from support import row


def paths(spec, table, regime):
    built = design_of(spec).prepare(read_parts(spec, table, Threads(1)), [])[1]()
    (frame,) = built.cohort.rows.each(lambda rows: on_path(rows, spec, regime))
    return frame


@pytest.mark.parametrize("changed", range(4))
def test_changing_one_element_changes_that_period_and_no_earlier_one(tmp_path, changed):
    plan = [int(k == changed) for k in range(4)]
    spec = study(tmp_path, regimes={"a": [0] * 4, "b": plan}, eligibility={"decision": "before == 0", "otherwise": 1})
    table = cohort(30, 1, months=4).with_columns(treated=pl.col("treated").cum_max().over("id"))
    a, b = paths(spec, table, "a"), paths(spec, table, "b")
    assert a["treated"].sum() == 0
    assert b["treated"].to_list() == (b["month"] >= changed).cast(int).to_list()


def test_a_path_sees_its_own_earlier_treatments(tmp_path):
    spec = study(tmp_path, regimes={"alternate": "1 - before", "twice": "cumsum(before) < 2"})
    table = cohort(30, 1, months=5)
    alternate, twice = paths(spec, table, "alternate"), paths(spec, table, "twice")
    assert alternate["treated"].to_list() == (1 - alternate["month"] % 2).to_list()
    assert twice["treated"].to_list() == (twice["month"] < 2).cast(int).to_list()


def coin_flips(n, order, seed):
    """Two periods of 0/1 columns, each depending on all that came before, and on nothing once follow-up ends."""
    rng, frames, past, present = np.random.default_rng(seed), [], np.zeros(n), np.ones(n, bool)
    for month in range(2):
        cells, opened = {}, present.copy()
        for name in order:
            ends = name in ("dropout", "died", "other")
            value = rng.random(n) < expit(0.5 * np.sin(past) - 1.6 * ends)
            cells[name] = pl.Series(np.where(present, value, np.nan), nan_to_null=True)
            past, present = past * 1.7 + value, present & ~(value & ends)
        frames.append(pl.DataFrame({"id": np.arange(n), "month": month, **cells}).filter(opened))
    return pl.concat(frames)


ENDS = ["dropout", "died", "other"]
ORDERS = [["severity", "treated", *ends] for ends in permutations(ENDS)] + [
    ["died", "other", "dropout", "severity", "treated"],
    ["dropout", "died", "severity", "treated", "other"],
    ["other", "severity", "dropout", "treated", "died"],
    ["severity", "dropout", "died", "other", "treated"],
    ["severity", "died", "dropout", "other", "treated"],
]


@pytest.mark.parametrize("order", ORDERS, ids=" ".join)
def test_all_estimators_agree_under_saturated_models(tmp_path, order):
    def history(before):
        now = [name for name in ("severity", "treated") if order.index(name) < before]
        return " * ".join([*now, "lag(severity, fill=0)", "before"])

    every, times = history(len(order)), {"times": [0, 1]}
    analyses = {
        "ipw": {"method": "ipw"},
        "cloned": {"method": "pooled_logistic", "clone": True, "hazard": "regime * factor(month)"},
        "g_formula": {"method": "sequential_regression", "formula": every, **times},
        "followers": {"method": "sequential_regression", "formula": every, "fit_on": "followers", **times},
        "tmle": {"method": "tmle", "formula": every, "min_probability": 0, **times},
    }
    spec = study(
        tmp_path,
        analyses,
        timing={"baseline": [], "order": order},
        treatment={"model": history(order.index("treated")), "numerator": None, "pooled": False},
        censoring={"dropout": {"model": history(order.index("dropout")), "pooled": False}},
        outcome={"event": "died", "competing": "other"},
        regimes={
            "never": 0,
            "late": [0, 1],
            "if_severe": "severity",
            "intended": {"treat": 1, "free_when": "month > 0"},
        },
    )
    result = riskset.fit(spec, coin_flips(16_000, order, 1), report=False)
    quantities = "risk", "competing_risk", "restricted_mean", "hazard", "risk_difference"
    found = {name: result.pick(name, *quantities).sort("quantity", "group", "time") for name in analyses}
    for name in analyses:
        np.testing.assert_allclose(found[name]["estimate"], found["ipw"]["estimate"], atol=1e-8, err_msg=name)
    for name in ("cloned", "tmle"):
        np.testing.assert_allclose(found[name]["std_error"], found["ipw"]["std_error"], atol=1e-7, err_msg=name)


def test_unexplained_exits_count_as_censoring_at_random_in_the_error(tmp_path):
    table = cohort(1500, 1, months=3, order=("died", "dropout")).with_columns(dropout=pl.col("dropout") * 0)
    table = table.filter((pl.col("id") % 2 == 0) | (pl.col("month") == 0))
    exits = (pl.col("id") % 2 * (pl.col("month") == 0)) + pl.col("dropout")
    shared = {"timing": {"order": ["severity", "treated", "died", "dropout"]}, "regimes": {"never": 0}}
    analyses = {"tmle": ANALYSES["tmle"] | {"min_probability": 0}}
    unexplained = riskset.fit(study(tmp_path, analyses, censoring={"dropout": {}}, **shared), table)
    spec = study(tmp_path, analyses, censoring={"dropout": {"model": "1", "pooled": False}}, **shared)
    modelled = riskset.fit(spec, table.with_columns(dropout=exits))
    a, b = (row(each, "tmle", "risk", group="never", time=2) for each in (unexplained, modelled))
    assert a["estimate"] == pytest.approx(b["estimate"], rel=1e-6)
    assert a["std_error"] == pytest.approx(b["std_error"], rel=0.05)


def confounded(n, seed):
    """Two decisions and a value whose true mean is 1.5 under treatment throughout."""
    rng, frames, treated = np.random.default_rng(seed), [], 0
    for month in range(2):
        severity = rng.binomial(1, 0.6 - 0.35 * treated, n)
        treated = rng.binomial(1, 0.25 + 0.5 * severity)
        frames.append(pl.DataFrame({"id": np.arange(n), "month": month, "severity": severity, "treated": treated}))
    value = 1 + frames[0]["severity"] * 2.5 + 4 * severity - 2 * treated + rng.normal(0, 1, n)
    return pl.concat([frames[0].with_columns(value=None), frames[1].with_columns(value=value)], how="vertical_relaxed")


@pytest.mark.parametrize(("outcome_right", "treatment_right"), [(True, False), (False, True), (False, False)])
def test_tmle_needs_one_set_of_models_to_be_right(tmp_path, outcome_right, treatment_right):
    formula = "treated * severity * lag(severity, fill=0)" if outcome_right else "treated"
    spec = study(
        tmp_path,
        {
            "tmle": {"method": "tmle", "formula": formula},
            "ipw": {"method": "ipw"},
            "g": {"method": "sequential_regression", "formula": formula},
        },
        timing={"baseline": [], "order": ["severity", "treated", "value"]},
        treatment={"model": "severity" if treatment_right else "1", "numerator": None},
        censoring=None,
        outcome={"value": "value"},
        regimes={"always": 1},
    )
    result = riskset.fit(spec, confounded(60_000, 1), report=False)
    bias = {name: abs(row(result, name, "mean", group="always", time=1)["estimate"] - 1.5) for name in spec.analyses}
    right = {"tmle": outcome_right or treatment_right, "ipw": treatment_right, "g": outcome_right}
    assert {name: size < 0.06 for name, size in bias.items()} == right
    assert all(size > 0.5 for name, size in bias.items() if not right[name])


def test_known_risks_are_recovered_and_the_unweighted_ones_are_wrong(tmp_path):
    table, analyses = cohort(30_000, 1, months=6), ["msm", "ipw", "tmle"]
    weighted = riskset.fit(study(tmp_path, analyses), table, report=False)
    crude = riskset.fit(
        study(tmp_path, ["msm"], treatment={"model": "opening + before"}, censoring={"dropout": {}}), table
    )
    truth = cohort_risk([1] * 6) - cohort_risk([0] * 6)
    for name in analyses:
        found = row(weighted, name, "risk_difference", group="always vs never", time=5)
        assert abs(found["estimate"] - truth) < 3 * found["std_error"] < 0.025
    assert row(crude, "msm", "risk_difference", group="always vs never", time=5)["lower"] > truth + 0.04


def test_periods_without_events_censoring_or_choice(tmp_path):
    table = cohort(600, 1, months=4)
    calm = table.filter(month=3).with_columns(died=0, dropout=0, treated=0).drop("month")
    table = pl.concat([table.filter(pl.col("month") < 3), calm.with_columns(month=3)], how="diagonal_relaxed")
    analyses = {name: ANALYSES[name] | {"times": [2, 3]} for name in ("ipw", "tmle", "g_formula")}
    censoring = {"dropout": {"model": "severity", "pooled": False}}
    result = riskset.fit(
        study(tmp_path, analyses, treatment={"pooled": False}, censoring=censoring, regimes={"never": 0}), table
    )
    for name in analyses:
        a, b = result.pick(name, "risk")["estimate"]
        assert a == pytest.approx(b, abs=1e-8 if name == "ipw" else 2e-3)
    assert any("`treated` never varies where `month` is `3`" in note for note in result.notes)


def test_support_is_reported_and_heavy_floors_are_pointed_out(tmp_path):
    analyses = {"tmle": ANALYSES["tmle"] | {"min_probability": 0.5}, "ipw": ANALYSES["ipw"]}
    table = cohort(800, 1, months=4)
    result = riskset.fit(study(tmp_path, analyses), table)
    followers = table.filter(pl.col("treated").cum_min().over("id") == 1, month=3, dropout=0)
    assert row(result, "ipw", "followers", group="always", time=3)["estimate"] == followers.height
    assert row(result, "ipw", "events", group="always", time=3)["estimate"] == followers["died"].sum()
    assert row(result, "tmle", "max_weight", group="always", time=3)["estimate"] == 2
    assert row(result, "tmle", "share_capped", group="always", time=3)["estimate"] > 0.5
    assert {
        each.message for each in result.audit.findings if each.rule == "heavy-truncation" and "ipw" in each.message
    } == set()
    assert any(each.rule == "heavy-truncation" for each in result.audit.findings)


def test_no_risk_is_given_beyond_follow_up(tmp_path):
    table = cohort(300, 1, months=3)
    spec = study(tmp_path, {"msm": ANALYSES["msm"] | {"times": [4]}}, timing={"end": 4})
    with pytest.raises(riskset.FitError, match="nobody is at risk after `month` 2"):
        riskset.fit(spec, table)
    with pytest.raises(riskset.FitError, match="nobody is followed long enough"):
        riskset.fit(study(tmp_path, ["g_formula"], timing={"end": 4}), table)


def test_a_regime_without_events_has_risk_zero_and_no_ratio(tmp_path):
    table = cohort(400, 1, months=1).with_columns(died=pl.col("died") * pl.col("treated"))
    analyses = ANALYSES | {"msm": ANALYSES["msm"] | {"hazard": "treated"}}
    result = riskset.fit(study(tmp_path, analyses), table, report=False)
    for name in analyses:
        found = row(result, name, "risk", group="never", time=0)
        assert [found[key] for key in ("estimate", "std_error", "lower")] == [
            0,
            0 if name != "g_formula" else None,
            None,
        ]
        assert row(result, name, "risk_ratio", group="always vs never", time=0)["estimate"] is None


def test_a_hazard_that_separation_leaves_open_is_refused(tmp_path):
    table = cohort(400, 1, months=1).with_columns(dropout=0, treated=pl.col("treated") * (1 - pl.col("old")))
    table = table.with_columns(died=pl.when(old=1).then(1).otherwise((pl.col("id") % 3 == 0) * (1 - pl.col("treated"))))
    with pytest.raises(riskset.FitError, match="cannot predict the regime `always`"):
        riskset.fit(study(tmp_path, {"msm": ANALYSES["msm"] | {"hazard": "treated + old"}}), table)


@pytest.mark.parametrize("seed", range(12))
def test_separation_in_a_small_cohort_is_no_failure(tmp_path, seed):
    analyses = {"tmle": ANALYSES["tmle"] | {"formula": "treated + severity + old + before"}}
    result = riskset.fit(study(tmp_path, analyses, regimes={"never": 0}), cohort(40, seed, months=3), report=False)
    assert 0 <= row(result, "tmle", "risk", group="never", time=2)["estimate"] < 0.6


def test_an_unknown_competing_risk_leaves_the_risk(tmp_path):
    ends = ["died", "dropout", "transplanted"]
    table = cohort(600, 1, months=2, competing=True, order=ends)
    last = (pl.col("month") == 1) & (pl.col("died") == 0)
    table = table.with_columns(
        dropout=pl.when(last).then(1).otherwise("dropout"), transplanted=pl.when(~last).then("transplanted")
    )
    changes = {"timing": {"order": ["severity", "treated", *ends]}, "outcome": {"event": "died", "competing": ends[2]}}
    result = riskset.fit(study(tmp_path, ["ipw", "tmle", "g_formula"], **changes), table, report=False)
    for name in ("ipw", "tmle", "g_formula"):
        assert row(result, name, "risk", group="never", time=1)["estimate"] > 0
        assert row(result, name, "competing_risk", group="never", time=1)["estimate"] is None


def test_an_event_before_treatment_answers_to_the_last_decision(tmp_path):
    order, formulas = (
        ["severity", "died", "dropout", "treated"],
        {"a": "before + severity", "b": "treated + before + severity"},
    )
    analyses = {name: ANALYSES["g_formula"] | {"formula": formula} for name, formula in formulas.items()}
    spec = study(tmp_path, analyses, timing={"baseline": [], "order": order}, treatment={"model": "severity"})
    result = riskset.fit(spec, coin_flips(2000, order, 1), report=False)
    np.testing.assert_allclose(*(result.pick(name, "risk")["estimate"] for name in analyses))
    assert any("regressions of `a` add `treated`" in note for note in result.notes)


def test_truncating_at_the_extremes_changes_nothing(tmp_path):
    order = ["severity", "other", "treated", "died", "dropout"]
    changes = {
        "timing": {"baseline": [], "order": order},
        "treatment": {"model": "severity", "numerator": "1"},
        "outcome": {"event": "died", "competing": "other"},
    }
    analyses = {name: ANALYSES[name] for name in ("ipw", "tmle")}
    analyses["ipw"] = analyses["ipw"] | {"variance": "robust"}
    plain, capped = (
        riskset.fit(study(tmp_path, analyses, **changes, weights=weights), coin_flips(1500, order, 1), report=False)
        for weights in (None, {"truncate": [0, 1]})
    )
    for name in analyses:
        assert_same(*(each.pick(name, "risk", "competing_risk") for each in (plain, capped)))


@pytest.mark.parametrize(
    ("analysis", "changes", "message"),
    [
        (
            {"method": "cox", "hazard": "treated"},
            {"eligibility": {"decision": "severity > 0", "otherwise": 0}},
            "clone",
        ),
        (ANALYSES["msm"] | {"hazard": "old + month"}, {}, "no treatment term"),
        (ANALYSES["cloned"] | {"hazard": "I(regime == 'alwys')"}, {}, "did you mean `always`"),
        (ANALYSES["tmle"], {"regimes": {"soon": {"start_when": "severity > 0", "grace": 1}}}, "grace period"),
    ],
)
def test_a_question_that_the_method_cannot_answer_is_refused(tmp_path, analysis, changes, message):
    with pytest.raises(riskset.InputError, match=message):
        study(tmp_path, {"a": analysis}, **changes)
