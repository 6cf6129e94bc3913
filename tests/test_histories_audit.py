"""Spells, their audit, and the study file of an event-history design."""

import polars as pl
import pytest

import riskset
from histories_support import ILLNESS, SURVIVAL, found, spells, study
from riskset.errors import FitError, InputError
from support import ROOT, row, run

RATES = "{rates: {method: intensities, baseline: constant}}"
WITH_ENTRY = "id start stop state to entry"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1 0 3 healthy ill; 1 3.0000000000001 5 ill -", {}),
        ("1 -0.00000000000000005 3 healthy ill", {}),
        ("1 0 3 Healthy ILL; 1 3 5 ill NA", {}),
        ("1 0 3 dead -; 2 0 3 ill dead", {}),
        ("1 0 3 healthy dead; 1 0 3 healthy dead", {"overlapping-spells": 1}),
        ("1 0 3 healthy ill; 1 3 3 ill dead", {"empty-spell": 1}),
        ("1 0 3 healthy -; 1 3 2 healthy ill; 1 4 5 ill -", {"empty-spell": 1}),
        ("1 0 3 healthy -; 1 3 - healthy ill; 1 4 5 ill -", {"missing-key": 1}),
        ("1 0 inf healthy -; - 0 1 healthy -; 2 0 1 - ill", {"missing-key": 3}),
        ("1 0 3 healthy sick; 1 3 5 sick dead", {"forbidden-transition": 1}),
        ("1 0 3 helthy ill; 1 3 5 ill dead", {"unknown-state": 1}),
        ("1 0 3 ill dead; 1 3 5 healthy ill; 1 5 6 ill dead", {"after-absorbing": 2}),
        ("1 0 3 healthy -; 1 3 5 dead -", {"teleport": 1}),
        ("1 0 3 healthy -; 1 4 5 dead -", {"spell-gap": 1, "after-absorbing": 1}),
        ("1 -2 3 healthy dead", {"negative-time": 1}),
        ("1 0 0 healthy dead", {"event-at-entry": 1}),
    ],
)
def test_one_fault_gives_one_finding(tmp_path, rows, expected):
    assert found(riskset.audit(study(tmp_path, RATES), spells(rows))) == expected


def test_a_subject_has_one_entry(tmp_path):
    table = spells("1 0 3 healthy - 0; 1 3 5 healthy - 1; 2 0 4 ill - -", WITH_ENTRY)
    assert found(riskset.audit(study(tmp_path, RATES, "entry: entry"), table)) == {
        "varying-baseline": 1,
        "missing-key": 1,
    }


def test_a_covariate_is_needed_only_in_its_own_risk_set(tmp_path):
    model = "{fit: {method: intensities, baseline: cox, formula: {ill -> dead: x}}}"
    table = spells("1 0 2 healthy ill 4 -; 1 2 3 ill - 4 -; 1 3 6 ill - 4 1; 2 0 3 ill dead 0 -", f"{WITH_ENTRY} x")
    audit = riskset.audit(study(tmp_path, model, "entry: entry, spell: [x]"), table)
    assert found(audit) == {"missing-covariate": 1, "before-entry": 3}


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("stop", ["look-ahead"]),
        ("I(to == 'dead')", ["look-ahead"]),
        ("y", ["undeclared-timing"]),
        ("start + lag(to)", []),
    ],
)
def test_a_formula_cannot_read_the_end_of_its_spell(tmp_path, term, expected):
    spec = study(tmp_path, f'{{fit: {{method: intensities, baseline: cox, formula: "{term}"}}}}')
    assert list(found(riskset.audit(spec, spec_only=True))) == expected


def test_person_time_and_transitions_reconcile(tmp_path):
    rows = """1 0 2 healthy ill 3 1; 1 2 6 ill dead 3 1; 2 0 4 healthy - 1 1; 2 5 7 healthy dead 1 1;
        3 0 5 healthy ill 0 0; 4 0 2 healthy dead 2 1; 5 1 9 dead - 1 1"""
    timing, criteria = "entry: entry, event_at_entry: exclude, baseline: [x]", "eligibility: {entry: {adult: x == 1}}"
    result = riskset.build(study(tmp_path, timing=timing, more=criteria), spells(rows, f"{WITH_ENTRY} x"))
    assert result.tables["person_time"].frame.rows() == [
        ("healthy", 15, 5, 5, 0, 5, 1),
        ("ill", 4, 0, 1, 0, 3, 0),
        ("dead", 8, 0, 0, 8, 0, 0),
    ]
    assert result.tables["transitions"].frame.rows() == [
        ("healthy->ill", True, 2, 1, 1, 0, 5),
        ("healthy->dead", True, 2, 0, 1, 1, 5),
        ("ill->dead", True, 1, 0, 0, 1, 3),
    ]
    assert result.rows().select("id", "at_risk", "exposure", "transition").rows() == [
        ("1", False, 0, None),
        ("1", True, 3, "ill->dead"),
        ("2", True, 3, None),
        ("2", True, 2, "healthy->dead"),
        ("4", False, 0, None),
        ("5", False, 0, None),
    ]
    assert result.tables["attrition"].frame.select("subjects", "remaining").rows() == [(0, 5), (1, 4), (2, 2)]
    assert row(result, "cohort", "excluded", term="adult")["estimate"] == 1
    assert result.notes == [
        "2 of the subjects had no time at risk after entry",
        "1 of the transitions fell exactly on entry, not after it",
    ]


def test_entry_criteria_are_judged_in_the_spell_of_entry(tmp_path):
    rows = "1 0 2 healthy ill 3; 1 2 6 ill dead 3; 2 0 2 healthy ill 1; 2 2 7 ill - 1; 3 0 1 ill - 2; 3 1 4 ill - 2"
    spec = study(tmp_path, timing="entry: entry", more="eligibility: {entry: {well: state == 'healthy'}}")
    assert set(riskset.build(spec, spells(rows, WITH_ENTRY)).rows()["id"]) == {"2"}


def test_a_criterion_needs_the_spells_that_it_looks_back_to_and_somebody_to_pass_it(tmp_path):
    table = spells("1 0 2 healthy ill 3; 1 2 6 ill dead 3; 2 0 4 ill - 0", WITH_ENTRY)
    for criterion, expected in (
        ("lag(state) != 'ill'", {"no-look-back": 1, "before-entry": 2}),
        ("start > 9", {"empty-cohort": 0}),
    ):
        spec = study(tmp_path, RATES, "entry: entry", more=f'eligibility: {{entry: {{new: "{criterion}"}}}}')
        assert found(riskset.audit(spec, table)) == expected
    with pytest.raises(FitError, match="nobody is at risk"):
        riskset.fit(spec, table)


def test_a_start_can_be_the_previous_stop_and_a_state_a_variable(tmp_path):
    states = "{initial: healthy, to: next, transitions: {healthy: [ill, dead], ill: [dead]}}"
    variables = """variables: {next: "'dead' if code == 2 else 'ill' if code == 1 else null"}"""
    spec = study(tmp_path, timing='start: "lag(day, fill=0)", stop: day', states=states, more=variables)
    built = riskset.build(spec, spells("1 9 2; 2 4 0; 1 3 1; 1 5 0", "id day code")).rows()
    assert built.select("start", "stop", "from").rows() == [
        (0, 3, "healthy"),
        (3, 5, "ill"),
        (5, 9, "ill"),
        (0, 4, "healthy"),
    ]


@pytest.mark.parametrize("cells", [[1, 0], [1.0, 0.0], [True, False], ["yes", "no"]])
def test_codes_are_read_however_a_file_holds_them(tmp_path, cells):
    states = "{initial: alive, to: to, censored: [0], labels: {1: dead}, transitions: {alive: [dead]}}"
    built = riskset.build(
        study(tmp_path, timing="stop: t", states=states), pl.DataFrame({"id": [1, 2], "t": 3, "to": cells})
    )
    assert built.rows()["transition"].to_list() == ["alive->dead", None]


DATES = spells("1 2000-01-01 2004-01-01 dead 1960-01-01", "id start stop to born")


@pytest.mark.parametrize(
    ("timing", "times"),
    [
        ("origin: first(start), unit: days", (0, 1461)),
        ("origin: born, unit: years", (40, 44)),
        ("origin: 1999-12-22, unit: days, entry: 2000-01-11", (10, 1471)),
    ],
)
def test_dates_on_an_age_or_a_study_scale(tmp_path, timing, times):
    built = riskset.build(study(tmp_path, timing=timing, states=SURVIVAL), DATES).rows()
    assert built.select("start", "stop").row(0) == times


@pytest.mark.parametrize(
    ("timing", "says"),
    [("", "is a date"), ("origin: born", "is a date"), ("origin: born, unit: days, entry: 5", "is a number")],
)
def test_dates_need_an_origin_and_a_unit(tmp_path, timing, says):
    with pytest.raises(InputError, match=says):
        riskset.build(study(tmp_path, timing=timing, states=SURVIVAL), DATES)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ("baseline: cox, cuts: [1]", "`cuts` needs"),
        ("baseline: weibull, ties: efron", "`ties` needs"),
        ("baseline: piecewise", "needs `cuts`"),
        ("baseline: piecewise, cuts: [2, 1]", "rising"),
        ("baseline: cox, formula: {healthy->il: x}", "did you mean `healthy->ill`"),
        ("baseline: cox, formula: 0 + x", "intercept"),
        ("baseline: cox, formula: x +", "study.yaml:5"),
        ("baseline: cox, likelihood: selected, selected_in: [ill]", "parametric"),
        ("baseline: constant, selected_in: [ill]", "needs `likelihood: selected`"),
        ("baseline: constant, likelihood: selected, selected_in: [dead]", "absorbing"),
        ("baseline: constant, likelihood: selected, selected_in: [ill], formula: s", "paths that were not taken"),
        ("baseline: cox, formula: x, predict: {state: ill, times: [1]}", "lacks `x`"),
        ("baseline: cox, predict: {state: ill, times: [1], at: {x: 1}}", "no formula of `fit` reads `x`"),
        ("baseline: cox, predict: {state: ill, time: 2, times: [1]}", "before `predict.time`"),
        ("baseline: cox, formula: lag(s), predict: {state: ill, times: [1], at: {s: 1}}", "no earlier spells"),
    ],
)
def test_an_option_that_cannot_work_is_refused(tmp_path, keys, says):
    with pytest.raises(InputError, match=says):
        study(tmp_path, f"{{fit: {{method: intensities, {keys}}}}}", "entry: entry, baseline: [x], spell: [s]")


@pytest.mark.parametrize(
    ("states", "says"),
    [
        (ILLNESS.replace("from: state", "from: state, initial: healthy"), "exactly one"),
        (ILLNESS.replace("from: state", "form: state"), "did you mean `from`"),
        (ILLNESS.replace("ill: [dead]", "ill: [ill]"), "lead to itself"),
        (ILLNESS.replace("to: to", "to: to, labels: {1: sick}"), "no state `sick`"),
        (ILLNESS.replace("to: to", "to: to, censored: [dead]"), "both a state and censoring"),
    ],
)
def test_states_must_make_sense(tmp_path, states, says):
    with pytest.raises(InputError, match=says):
        study(tmp_path, states=states)


@pytest.mark.parametrize(
    ("keys", "rows", "says"),
    [
        ("clock: reset", "1 2 5 ill dead 2", "onset"),
        ("clock: reset", "1 0 2 healthy - 0; 1 3 5 ill dead 0", "onset"),
        ("likelihood: selected, selected_in: [healthy]", "1 1 5 healthy dead 2", "from time 0"),
        ("likelihood: selected, selected_in: [healthy]", "1 0 1 healthy - 3; 1 2 5 healthy dead 3", "without a gap"),
        ("likelihood: selected, selected_in: [healthy]", "1 0 1 healthy ill 2; 1 1 5 ill dead 2", "source row 2"),
    ],
)
def test_a_clock_or_a_likelihood_refuses_data_that_cannot_bear_it(tmp_path, keys, rows, says):
    spec = study(tmp_path, f"{{fit: {{method: intensities, baseline: constant, {keys}}}}}", "entry: entry")
    with pytest.raises(FitError, match=says):
        riskset.fit(spec, spells(rows, WITH_ENTRY))


def test_only_early_small_risk_sets_are_pointed_out(tmp_path):
    late = ";".join(f"{at} 2 {at} dead" for at in range(3, 15))
    table = spells(f"1 0 1 dead; 2 0 9 -; {late}", "id start stop to")
    for start, expected in ((0, {"small-risk-set": 1}), (2, {})):
        curve = f"{{curve: {{method: aalen_johansen, from_time: {start}, times: [14]}}}}"
        assert found(riskset.audit(study(tmp_path, curve, states=SURVIVAL), table)) == expected


def test_a_curve_from_a_state_that_nobody_is_in_is_pointed_out(tmp_path):
    table = spells("1 0 3 healthy ill; 1 3 6 ill dead; 2 0 7 healthy -")
    for start, expected in ((1, {"unobserved-time": 0}), (3, {})):
        curve = f"{{curve: {{method: aalen_johansen, from_time: {start}, from_state: ill, times: [6]}}}}"
        assert found(riskset.audit(study(tmp_path, curve), table)) == expected


def test_trace_and_the_summary_fit_a_terminal():
    traced = run("trace", ROOT / "configs/mgus.yaml", "--subject", "56", columns=80).output
    assert "malignancy" in traced and "counts" in traced
    shown = run("fit", ROOT / "configs/channing.yaml", columns=80).output
    assert "0.745 (0.651, 0.821)" in shown and "nothing found" in shown
    assert len(shown.splitlines()) < 50
