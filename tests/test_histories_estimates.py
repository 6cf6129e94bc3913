"""Event-history estimates in cases that can be solved by hand, and where the data run out."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import riskset
from histories_support import SURVIVAL, assert_same, cohort, fit, found, simulated, spells
from riskset.errors import FitError
from support import row

BASELINES = ["constant", "piecewise, cuts: [4]", "weibull", "gompertz", "cox"]
ONE_ROW = "id start stop to"


def test_a_constant_rate_and_its_prediction(tmp_path):
    table = spells("1 0 4 dead; 2 1 3 dead; 3 2 6 -", ONE_ROW)
    result = fit(tmp_path, "constant, predict: {state: alive, time: 1, times: [1, 6]}", table, states=SURVIVAL)
    rate, error, alive = 0.2, 0.2 / np.sqrt(2), np.exp(-1)
    expected = {
        ("probability", 1): (1, 0),
        ("probability", 6): (alive, 5 * alive * error),
        ("length_of_stay", 6): ((1 - alive) / rate, (1 - 2 * alive) / rate**2 * error),
    }
    for (quantity, time), values in expected.items():
        got = row(result, "fit", quantity, group="alive", time=time)
        assert (got["estimate"], got["std_error"]) == pytest.approx(values, rel=1e-6, abs=1e-12)


def test_the_reset_clock_runs_from_the_transition_through_entry_and_gaps(tmp_path):
    rows = "1 0 2 healthy ill 3; 1 2 4 ill - 3; 1 5 8 ill dead 3; 2 1 4 healthy ill 1; 2 5 5.5 ill dead 1"
    table = spells(rows, "id start stop state to entry")
    result = fit(tmp_path, "piecewise, cuts: [2], clock: reset", table, "entry: entry")
    for quantity, values in (("exposure", [1.5, 3]), ("events", [1, 1])):
        assert result.pick("fit", quantity).filter(group="ill->dead")["estimate"].to_list() == values


def test_a_curve_without_an_observed_start_has_no_length_of_stay(tmp_path):
    table = spells("1 2 4 dead; 2 2 6 dead; 3 3 7 -; 4 3 8 -", ONE_ROW)
    for keys in ("method: aalen_johansen", "weibull, predict: {state: alive, times: [5]}"):
        result = fit(tmp_path, keys, table, states=SURVIVAL)
        assert result.pick("fit", "length_of_stay").is_empty() and "unobserved-time" in found(result.audit)
    result = fit(tmp_path, "method: aalen_johansen, from_time: 4, times: [4, 7]", table, states=SURVIVAL)
    assert result.pick("fit", "at_risk")["estimate"].to_list() == [4, 2]
    assert row(result, "fit", "length_of_stay", group="alive", time=7)["estimate"] == pytest.approx(2 + 2 / 3)
    with pytest.raises(FitError, match="nobody is at risk"):
        fit(tmp_path, "method: aalen_johansen, from_time: 8", table, states=SURVIVAL)


@pytest.mark.parametrize("baseline", BASELINES)
def test_a_transition_that_never_happens(tmp_path, baseline):
    table = cohort().with_columns(to=pl.when(pl.col("state") == "healthy").then("to"))
    keys = f"{baseline}, formula: x, predict: {{state: ill, times: [5], at: {{x: 1}}}}"
    result = fit(tmp_path, keys, table, "entry: entry, baseline: [x]", report=True)
    assert "no-events" in found(result.audit)
    assert set(result.pick("fit", "rate").filter(group="ill->dead")["estimate"]) <= {0}
    assert row(result, "fit", "probability", group="ill", time=5)["estimate"] == 1
    assert row(result, "fit", "length_of_stay", group="ill", time=5)["estimate"] == pytest.approx(5)
    nothing = fit(tmp_path, keys, table.filter(state="ill"), "entry: entry, baseline: [x]", report=True)
    assert row(nothing, "fit", "log_likelihood")["estimate"] == 0


def test_pieces_without_events_or_without_time_at_risk(tmp_path):
    table = spells("1 1 3 -; 2 1 4 dead; 3 2 5 -", ONE_ROW)
    result = fit(tmp_path, "piecewise, cuts: [1, 3]", table, states=SURVIVAL)
    assert result.pick("fit", "rate")["estimate"].to_list() == [None, 0, pytest.approx(1 / 3)]
    with pytest.raises(FitError, match="nobody is at risk of `alive->dead` in a piece"):
        fit(tmp_path, "piecewise, cuts: [1, 3], predict: {state: alive, times: [4]}", table, states=SURVIVAL)


@pytest.mark.parametrize("baseline", BASELINES)
def test_a_level_without_events_is_left_empty_and_spoils_nothing_else(tmp_path, baseline):
    table = (
        cohort()
        .filter(state="healthy")
        .with_columns(to=pl.when(pl.col("x") == 0, pl.col("to") != "").then(pl.lit("dead")))
    )
    table, common = table.drop("state"), {"timing": "entry: entry, baseline: [x, u]", "states": SURVIVAL}
    predict = "predict: {state: alive, time: 1, times: [5], at: {u: 1"
    result = fit(tmp_path, f"{baseline}, formula: x + u, {predict}, x: 0}}}}", table, **common)
    alone = fit(tmp_path, f"{baseline}, formula: u, {predict}}}}}", table.filter(x=0), **common)
    assert "separation" in found(result.audit)
    assert row(result, "fit", "coefficient", term="x", group="alive->dead")["estimate"] is None
    quantities = "rate", "shape", "coefficient", "probability"
    kept = pl.col("term").ne_missing("x")
    assert_same(result.pick("fit", *quantities).filter(kept), alone.pick("fit", *quantities), rtol=1e-5)
    with pytest.raises(FitError, match="no maximum at `predict"):
        fit(tmp_path, f"{baseline}, formula: x + u, {predict}, x: 1}}}}", table, **common)


@pytest.mark.parametrize("keys", ["weibull", "gompertz", "cox, formula: x"])
def test_a_likelihood_with_no_maximum_gives_no_number(tmp_path, keys):
    table = spells("1 0 5 dead 3.01; 2 0 5 - 3; 3 0 2 - 1; 4 0 5 - -40", f"{ONE_ROW} x")
    try:
        result = fit(tmp_path, keys, table, "baseline: [x]", states=SURVIVAL)
    except FitError as error:
        assert "no maximum" in str(error)
    else:
        assert "separation" in found(result.audit)
        assert result.pick("fit", "shape", "coefficient")["estimate"].to_list() == [None]


def test_a_prediction_beyond_any_number_is_refused(tmp_path):
    with pytest.raises(FitError, match="check the units"):
        fit(tmp_path, "gompertz, predict: {state: healthy, times: [30000]}", cohort(), "entry: entry")


@pytest.mark.parametrize("baseline", BASELINES[:-1])
def test_selection_in_the_first_state_cancels_to_the_conditional_likelihood(tmp_path, baseline):
    table = cohort().filter((pl.col("stop") > pl.col("entry")).all().over("id"))
    common = {"timing": "entry: entry, baseline: [u]", "data": "weight: w"}
    results = [
        fit(tmp_path, f"{baseline}, formula: u{keys}", table, **common).pick(
            "fit", "rate", "shape", "coefficient", "log_likelihood"
        )
        for keys in ("", ", likelihood: selected, selected_in: [healthy]")
    ]
    assert_same(*results, rtol=1e-5)


@pytest.mark.parametrize("scenario", ["weibull_reset", "cox_reset", "selected_piecewise", "selected_weibull"])
def test_the_truth_is_recovered_without_a_warning(tmp_path, scenario):
    text, table, truth = getattr(simulated, scenario)(np.random.default_rng(1), 2000)
    (tmp_path / "study.yaml").write_text(text)
    result = riskset.fit(tmp_path / "study.yaml", table, report=False)
    both = truth.join(result.estimates, truth.columns[:-1], nulls_equal=True)
    assert both.height == truth.height
    assert ((both["estimate"] - both["truth"]) / both["std_error"]).abs().max() < 3.5
    assert not result.audit.at_least("warning")


def test_each_broken_assumption_is_found_and_no_other(tmp_path):
    def warnings(keys, table):
        result = fit(tmp_path, f"{keys}, formula: x", table, "entry: entry, baseline: [x]", report=True)
        return {each.rule for each in result.audit.at_least("warning")}, result.tables["cumulative"].frame

    def drawn(model, seed):
        return simulated.spells(np.random.default_rng(seed), 3000, model).with_columns(pl.col("id") + 3000 * seed)

    ageing = drawn(simulated.GOMPERTZ, 1)
    for keys, expected, close in (("constant", {"poor-baseline"}, False), ("gompertz", set(), True)):
        rules, curves = warnings(keys, ageing)
        curves = curves.filter(pl.col("at_risk") > 100)
        assert rules == expected
        assert ((curves["fitted"] - curves["nelson_aalen"]).abs().max() < 0.08) == close
    crossing = [ageing.filter(x=0), drawn(replace(simulated.GOMPERTZ, shapes=(-0.001, 0.01, 0.1)), 2).filter(x=1)]
    assert warnings("cox", pl.concat(crossing))[0] == {"non-proportional-hazards"}
    frail = drawn(replace(simulated.GOMPERTZ, rates=(0.1, 0.08, 0.15)), 2).filter(pl.col("entry") > 2)
    assert warnings("cox", pl.concat([ageing.filter(pl.col("entry") <= 2), frail]))[0] == {"informative-entry"}
