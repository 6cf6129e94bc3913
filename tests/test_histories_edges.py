"""Event histories as they are really coded, and questions that reach the edge of the data."""

import numpy as np
import polars as pl
import pytest

import riskset
from histories_support import SURVIVAL, assert_same, cohort, fit, found, spells, study
from riskset.errors import FitError, InputError
from riskset.numerics import markov
from support import row, write_study

CODED = "{from: state, to: to, censored: [0], labels: {0: h, 1: i, 2: d}, transitions: {h: [i, d], i: [d]}}"
CODES = spells("1 0 2 0 1; 1 2 4 1 0; 2 0 3 0 0; 3 0 6 1 2")
ONE_ROW = "id start stop to"
CURVE = "method: aalen_johansen"


def test_the_code_of_a_first_state_can_mean_censoring_in_to(tmp_path):
    result = fit(tmp_path, "constant", CODES, states=CODED)
    assert result.pick("fit", "rate")["estimate"].to_list() == pytest.approx([1 / 5, 0, 1 / 8])


@pytest.mark.parametrize("criterion", ["state != 'i'", "state in ['h']", "'h' == first(state)", "now == 'h'"])
def test_a_coded_state_is_not_compared_with_its_label(tmp_path, criterion):
    more = f'variables: {{now: state}}\neligibility: {{entry: {{well: "{criterion}"}}}}'
    with pytest.raises(InputError, match=r"compare it with '[01]'"):
        fit(tmp_path, "constant", CODES, states=CODED, more=more)


def test_a_coded_state_is_compared_with_its_code(tmp_path):
    result = fit(tmp_path, "constant", CODES, states=CODED, more="eligibility: {entry: {well: state != '1'}}")
    assert row(result, "cohort", "subjects")["estimate"] == 2


def test_recurrences_as_numbered_states(tmp_path):
    table = spells("1 0 2 1; 1 2 3 1; 1 3 7 0; 2 0 4 0; 2 4 6 1; 2 6 9 0", "id start stop status")
    states = "{initial: 0, to: count, transitions: {0: [1], 1: [2], 2: [3]}}"
    result = fit(tmp_path, "constant", table, states=states, more="variables: {count: cumsum(status)}")
    assert result.pick("fit", "rate")["estimate"].to_list() == pytest.approx([2 / 8, 1 / 4, 0])


@pytest.mark.parametrize("term", ["exit", "lasted"])
def test_a_start_worked_out_from_the_stop_makes_neither_known(tmp_path, term):
    analyses = f"{{fit: {{method: intensities, baseline: constant, formula: {term}}}}}"
    table = spells("1 2 5 dead; 2 3 7 -", "id lasted exit to")
    audit = riskset.audit(study(tmp_path, analyses, "start: exit - lasted, stop: exit", SURVIVAL), table)
    assert found(audit) == {"look-ahead": 0}


@pytest.mark.parametrize("timing", ["origin: born", "origin: born, spell: [born]"])
def test_an_origin_that_changes_is_one_fault(tmp_path, timing):
    table = spells("1 1990 1995 - 1950; 1 1995 1999 dead 1953", f"{ONE_ROW} born")
    assert found(riskset.audit(study(tmp_path, timing=timing, states=SURVIVAL), table)) == {"varying-baseline": 1}


def test_time_from_the_first_start(tmp_path):
    table = spells("1 1995 1999 dead; 1 1990 1995 -; 2 2001 2004 -", ONE_ROW)
    built = riskset.build(study(tmp_path, timing="origin: first(start)", states=SURVIVAL), table).rows()
    assert built.select("start", "stop").rows() == [(0, 5), (5, 9), (0, 3)]


def test_curves_by_the_state_at_entry(tmp_path):
    table = spells(
        "1 0 1 healthy ill 2; 1 1 5 ill dead 2; 2 0 3 healthy ill 2; 2 3 6 ill - 2", "id start stop state to entry"
    )
    result = fit(tmp_path, f"{CURVE}, by: first(state), from_time: 2, times: [5]", table, "entry: entry")
    assert row(result, "fit", "probability", term="healthy", group="ill", time=5)["estimate"] == 1
    assert row(result, "fit", "probability", term="ill", group="dead", time=5)["estimate"] == 1
    with pytest.raises(InputError, match="can change"):
        study(tmp_path, f"{{fit: {{{CURVE}, by: cumsum(x)}}}}", "baseline: [x]")


@pytest.mark.parametrize("keys", [f"{CURVE}, times: [TIME]", "cox, predict: {state: alive, times: [TIME]}"])
def test_a_time_when_nobody_is_observed_is_pointed_out(tmp_path, keys):
    table = spells("1 0 2 dead; 2 0 2 -; 3 8 10 dead; 4 8 11 -; 5 11 12 -", ONE_ROW)
    for time, expected in (("2", []), ("12", ["from 2 to 8"])):
        findings = fit(tmp_path, keys.replace("TIME", time), table, states=SURVIVAL).audit.findings
        assert [x.message.split("flat ")[1].split(",")[0] for x in findings if x.rule == "unobserved-time"] == expected


def test_default_and_drawn_times_are_round_and_end_with_each_group(tmp_path):
    table = spells("1 0 2.5 dead a; 2 0 4.3 - a; 3 0 5 dead b; 4 0 9.7 - b", f"{ONE_ROW} g")
    result = fit(tmp_path, f"{CURVE}, by: g", table, "baseline: [g]", report=True, states=SURVIVAL)
    assert result.pick("fit", "at_risk").select("term", "time").rows() == [
        *(("a", time) for time in (2, 4)),
        *(("b", time) for time in (2, 4, 6, 8)),
    ]
    assert "unobserved-time" not in found(result.audit)
    drawn = result.tables["occupancy"].frame.filter(group="b", state="alive")
    assert drawn["time"].to_list() == pytest.approx([*np.arange(49) / 5, 9.7])
    assert drawn["at_risk"][0] == 2


def test_no_limit_of_a_stay_is_longer_than_the_time_that_has_passed(tmp_path):
    table = spells("1 0 2 dead; 2 0 9 -; 3 0 9 -", ONE_ROW)
    result = fit(tmp_path, f"{CURVE}, from_time: 1, times: [8]", table, states=SURVIVAL)
    stay = row(result, "fit", "length_of_stay", group="alive", time=8)
    assert (stay["estimate"], stay["upper"]) == pytest.approx((5, 7))


@pytest.mark.parametrize("baseline", ["constant", "cox"])
def test_a_prediction_needs_only_the_transitions_that_lie_ahead(tmp_path, baseline):
    table = cohort().with_columns(severity=(pl.col("state") == "ill") * pl.col("u"))
    asked = "predict: {state: ill, time: 1, times: [3], at: {severity: 1}}"
    a, b = (
        fit(tmp_path, f"{baseline}, formula: {formula}, {asked}", table, "spell: [severity]").pick("fit", "probability")
        for formula in ("severity", "{ill->dead: severity}")
    )
    assert_same(a, b)


@pytest.mark.parametrize(("data", "value"), [("", "'1'"), ("types: {x: text}", "1")])
def test_a_value_to_predict_at_may_be_quoted_or_not(tmp_path, data, value):
    keys = "constant, formula: factor(x), predict: {state: healthy, times: [3], at: {x: VALUE}}"
    a, b = (
        fit(tmp_path, keys.replace("VALUE", at), cohort(), "baseline: [x]", data=more).pick("fit", "probability")
        for more, at in (("", "1"), (data, value))
    )
    assert_same(a, b)


def test_the_derivatives_of_large_jumps():
    def outputs(jumps, derive):
        return markov.occupancy(jumps, np.arange(3.0), [(0, 1), (0, 2), (1, 2)], np.eye(3)[0], True, derive)

    jumps, nudge = np.array([[0.1, 3.0], [0.2, 2.0], [0.0, 0.5]]), 1e-6 * np.eye(6).reshape(6, 3, 2)
    slopes = [(outputs(jumps + x, False)[0] - outputs(jumps - x, False)[0]) / 2e-6 for x in nudge]
    np.testing.assert_allclose(outputs(jumps, True)[1].reshape(6, 6).T, slopes, atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "kept", "says"),
    [
        ("piecewise, cuts: [1], selected_in: [healthy, ill]", pl.col("entry") >= 1, "in the piece from 0"),
        ("constant, selected_in: [ill]", pl.col("stop").min().over("id") < pl.col("entry"), "`healthy->dead`"),
    ],
)
def test_deaths_that_selection_hides_are_not_a_rate_of_zero(tmp_path, keys, kept, says):
    with pytest.raises(FitError, match=says):
        fit(tmp_path, f"{keys}, likelihood: selected", cohort().filter(kept), "entry: entry")


def test_the_state_at_entry_is_known_though_a_gap_follows(tmp_path):
    table = spells("1 0 2 healthy - 2; 1 3 5 ill dead 2; 2 0 4 healthy ill 1", "id start stop state to entry")
    result = fit(tmp_path, "constant, likelihood: selected, selected_in: [healthy]", table, "entry: entry")
    assert row(result, "fit", "rate", group="healthy->ill")["estimate"] == pytest.approx(1 / 3)


def test_a_transition_just_after_time_zero_is_no_overlap(tmp_path):
    text = """
    design: event_history
    data: {subject: id}
    timing: {start: start, stop: stop}
    states: {initial: well, to: to, transitions: {well: [ill], ill: [dead]}}
    """
    table = pl.DataFrame({"id": 1, "start": [0.0, 1e-9], "stop": [1e-9, 8.0], "to": ["ill", "dead"]})
    assert riskset.audit(write_study(tmp_path, text), table).errors == []
