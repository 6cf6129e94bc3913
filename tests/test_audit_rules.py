"""The rules on small, awkward cohorts, and the tables that the audit shows."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskset
from audit_cohorts import audit, errors, rows_of, rules, simulate, table, write
from support import write_study

WASHOUT = "timing: {start: 0}\neligibility: {entry: {new: 'lag(haart, fill=0) == 0', low: cd4 < 900}}"
STARTS = "eligibility: {decision: 'lag(haart, fill=0) == 0', otherwise: 1}"
MSM = "regimes: {never: 0, always: 1}\nanalyses: {msm: {method: pooled_logistic, hazard: cumsum(haart) + age}}\n"


@pytest.mark.parametrize(
    ("changes", "rows", "expected"),
    [
        ("timing: {end: 2}", "id,month\n1,0\n1,2\n1,7.5", {"period-gap": 1}),
        (
            "timing: {step: 3}",
            "id,month\n1,2001\n1,2004\n1,2008\n2,2001\n2,2007",
            {"off-grid-time": 1, "period-gap": 1},
        ),
        ("", "id,month\n1,-128\n1,127", {"period-gap": 1}),
        ("", "id,month,died\n1,0,1\n1,5,\n1,6,1", {}),
        ("", "id,month,dropout,died\n1,0,1,1\n1,1,,1", {"event-discarded": 1}),
        ("", "id,month,cd4,haart,died\n1,0,9,0,2\n1,1,,,", {"invalid-indicator": 1}),
        (STARTS, "id,month,haart\n1,0,0\n1,2,\n1,3,", {"period-gap": 1}),
        (STARTS, "id,month,haart\n1,0,\n1,1,0\n1,2,", {"missing-treatment": 2}),
        (WASHOUT, "id,month,cd4,haart,died\n1,-1,9,0,1\n1,0,,,\n2,-1,9,0,0\n2,0,9,0,0", {}),
        (WASHOUT, "id,month,died\n1,-1,1\n1,0,0\n2,-1,0\n2,0,0", {"after-event": 1}),
        (WASHOUT, "id,month,died\n1,-1,7\n1,0,0", {"invalid-indicator": 1}),
        (WASHOUT, "id,month\n1,-1\n1,0\n1,1\n2,1", {"late-start": 1}),
        ("treatment: {missing: censor}", "id,month,cd4,haart,died\n1,0,9,0,0\n1,1,,,\n1,2,,1,0", {}),
        ("data: {where: age > 30}", "id,month,age\n1,0,20\n1,0,20\n2,0,\n3,0,40", {"unknown-eligibility": 1}),
        ("data: {cluster: c}", "id,month,c\n1,0,a\n2,0,b\n1,1,b\n3,0,", {"varying-baseline": 1, "missing-key": 1}),
    ],
)
def test_one_fault_gives_one_finding(changes, rows, expected, tmp_path):
    assert errors(audit(tmp_path, changes, rows)) == expected


@pytest.mark.parametrize(
    ("changes", "late"),
    [
        ("treatment: {model: 'cluster_mean(haart, fill=0)'}", False),
        ("treatment: {model: 'cluster_mean(died, fill=0)'}", True),
        ("treatment: {model: 'cluster_mean(lag(died), fill=0)'}", False),
        ("timing: {order: [cd4, dropout, haart, died]}\ncensoring: {dropout: {model: cluster_mean(haart)}}", True),
        ("treatment: {model: first(haart)}", True),
        ("treatment: {model: 'lag(cd4, fill=haart)'}", True),
        ("treatment: {by: cumsum(haart)}", True),
        ("data: {where: cd4 > 0}", True),
    ],
)
def test_look_ahead(changes, late, tmp_path):
    assert rules(riskset.audit(write(tmp_path, changes), spec_only=True)) == ({"look-ahead"} if late else set())


def test_a_look_ahead_shows_its_chain_and_its_place(tmp_path):
    study = write(tmp_path, "variables: {a: b + 1, b: 2 * died}\ntreatment: {model: cd4 + age + a}")
    (found,) = riskset.audit(study, spec_only=True).findings
    assert found.label.startswith("= b + 1; b = 2 * died")
    assert found.location.source[found.location.column - 1 :].rstrip("}") == "a"


def test_a_rule_that_could_not_run_has_not_passed(tmp_path):
    assert "period-gap" in riskset.audit(write(tmp_path), spec_only=True).skipped
    found = audit(tmp_path, "eligibility: {decision: died == 0}", "id,month\n1,0\n,1")
    assert {"period-gap", "missing-treatment", "sparse-decisions", "measured-late", "separation"} <= set(found.skipped)
    assert found.checked.isdisjoint(found.skipped)


@pytest.mark.parametrize("rule", ["after-event", "after-censoring", "event-discarded", "varying-baseline"])
def test_a_lowered_rule_is_followed_by_a_fit_that_ignores_the_fault(rule, tmp_path):
    clean, month = simulate(stop=0.1), pl.col("month")
    faulty = {
        "after-event": clean.vstack(clean.filter(month < 5, died=1).with_columns(month + 1, died=pl.col("died") - 1)),
        "after-censoring": clean.vstack(clean.filter(month < 5, dropout=1).with_columns(month + 1, died="dropout")),
        "event-discarded": clean.with_columns(pl.col("died").fill_null(1)),
        "varying-baseline": clean.with_columns(site=pl.when(month == 0).then("site")),
    }[rule]
    study = write(tmp_path, MSM + f"timing: {{baseline: [age, site]}}\naudit: {{severity: {{{rule}: warning}}}}")
    result = riskset.fit(study, faulty, report=False)
    assert rule in rules(result.audit)
    assert_frame_equal(result.estimates, riskset.fit(study, clean, report=False).estimates)


@pytest.mark.parametrize(
    ("rule", "changes", "rows", "expected"),
    [
        ("varying-baseline", "treatment: {model: age}", "id,month,age\n1,0,40\n1,1,", {"missing-covariate": 1}),
        ("varying-baseline", "data: {weight: w}", "id,month,w\n1,0,1\n1,1,2", {"varying-baseline": 1}),
        ("no-look-back", "eligibility: {entry: {new: lag(haart) == 0}}", "id,month\n1,0", {"unknown-eligibility": 1}),
    ],
)
def test_a_lowered_rule_hides_nothing_that_would_spoil_a_fit(rule, changes, rows, expected, tmp_path):
    assert errors(audit(tmp_path, f"{changes}\naudit: {{severity: {{{rule}: note}}}}", rows)) == expected


@pytest.mark.parametrize("rule", ["look-ahead", "period-gap", "confounder-in-msm"])
def test_some_rules_cannot_be_lowered(rule, tmp_path):
    with pytest.raises(riskset.InputError, match="cannot be lowered"):
        riskset.load(write(tmp_path, MSM.replace("age", "cd4") + f"audit: {{severity: {{{rule}: warning}}}}"))


def test_nobody_enters(tmp_path, monkeypatch):
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 400)
    changes = MSM + "eligibility: {entry: {old: age > 99}}"
    assert rules(audit(tmp_path, changes, simulate())) == {"empty-cohort"}
    with pytest.raises(riskset.FitError, match="nobody enters"):
        riskset.fit(write(tmp_path, changes), simulate())
    with pytest.raises(riskset.InputError, match="leaves out every subject"):
        audit(tmp_path, "data: {where: age > 99}", simulate())


@pytest.mark.parametrize("keys", ["data: {where: %s}", "eligibility: {entry: {late: %s}}"])
def test_parts_that_are_emptied_are_joined_and_change_nothing(keys, tmp_path, monkeypatch):
    data = simulate(600, stop=0.1).with_columns(age=20 + pl.col("id") // 10)
    keys = keys % "'age in [21, 22, 23] or age > 65'"
    changes = f"{MSM}{keys}\ntiming: {{baseline: [age, site]}}\ntreatment: {{model: site + cd4}}"
    whole = riskset.fit(write(tmp_path, changes), data)
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 200)
    cut = riskset.fit(write(tmp_path, changes), data)
    assert 1 < len(cut.built.parts[0]) <= 4
    assert_frame_equal(whole.estimates, cut.estimates)


def test_an_id_or_a_measurement_as_a_factor_is_refused(tmp_path):
    with pytest.raises(riskset.InputError, match="too many columns"):
        riskset.load(write(tmp_path, "treatment: {model: factor(id)}"))
    with pytest.raises(riskset.InputError, match="more than 2,000 columns"):
        audit(tmp_path, "treatment: {model: factor(cd4)}", simulate(600).with_columns(cd4=pl.int_range(pl.len())))


def test_too_many_periods_are_refused_at_once(tmp_path):
    study = write(tmp_path, "timing: {start: 0, end: 100000000000}")
    assert not riskset.audit(study, spec_only=True).findings
    with pytest.raises(riskset.InputError, match="more than 100,000 periods"):
        riskset.audit(study, table("id,month\n1,0"))


def test_wide_rows_are_found_by_source_row_and_period(tmp_path):
    changes = "data: {wide: {cd4: [c0, c1], haart: [a0, a1], dropout: [l0, l1], died: [y0, y1]}}"
    (tmp_path / "cohort.csv").write_text(
        "id,age,c0,a0,l0,y0,c1,a1,l1,y1\n1,40,9,0,0,1,,,,1\n2,40,9,1,1,,,,,\n3,40,9,0,0,0,,1,0,0\n4,40,9,0,0,1,,,,0\n"
    )
    found = riskset.audit(write(tmp_path, changes))
    assert sorted(found.offenders.rows()) == [("after-event", 5, "4", 1), ("missing-covariate", 4, "3", 1)]


def test_every_subject_row_and_event_is_accounted_for(tmp_path):
    rows = """
        id,month,age,haart,dropout,died
        test,0,0,0,0,1
        early,-1,40,0,0,1
        late,9,40,0,0,0
        user,-1,40,1,0,0
        user,0,40,1,0,1
        dies,-1,40,0,0,0
        dies,0,40,1,0,1
        dies,1,,,,1
        lost,-1,40,0,0,0
        lost,0,40,0,1,
        stays,-1,40,0,0,0
        stays,0,40,1,0,0
        stays,1,40,,0,0
        stays,2,40,,0,1
    """
    changes = """
        data: {where: age > 0}
        timing: {start: 0, end: 1}
        eligibility: {entry: {new: lag(haart) == 0}, decision: lag(haart) == 0, otherwise: 1}
    """
    found = audit(tmp_path, changes, rows)
    assert rows_of(found, "reconciliation") == [
        ("in the data", 7, 14, 6),
        ("left out by `data.where`", -1, -1, -1),
        ("after `end`", -1, -2, -1),
        ("followed only before `start`", -1, -1, -1),
        ("excluded by `new`", -1, -2, -1),
        ("history rows, before `start`", 0, -3, 0),
        ("rows after follow-up ended", 0, -1, -1),
        ("in the cohort", 3, 4, 1),
        ("decisions on `haart`", 3, 3, 1),
        ("at risk of `dropout`", 3, 4, 1),
        ("at risk of `died`", 2, 3, 1),
    ]
    flow = [row[2:] for row in rows_of(found, "attrition")]
    assert flow == [(0, 7), (1, 6), (1, 5), (1, 4), (1, 3), (1, 2), (1, 1), (0, 1), (1, 0)]
    assert rows_of(found, "denominators") == [(0, 3, 0, 3, 0, 1, 2, 1, 1, None), (1, 1, 1, 0, 0, 0, 0, 0, 0, None)]
    assert len(riskset.build(write(tmp_path, changes), table(rows)).notes) == 3


def test_denominators_by_factor(tmp_path):
    changes = f"{STARTS}\ntiming: {{baseline: [age, site]}}\ntreatment: {{model: site + factor(age), missing: censor}}"
    found = audit(tmp_path, changes, "id,month,site,haart\n1,0,a,1\n1,1,a,1\n2,0,b,0\n2,1,b,\n3,0,b,1\n3,1,b,")
    assert rows_of(found, "denominators_by_factor") == [
        ("age", "40", 6, 2, 4, 1, 1, 2),
        ("site", "a", 2, 1, 1, 0, 0, 1),
        ("site", "b", 4, 1, 3, 1, 1, 1),
    ]
    assert any(each.message.endswith("where `site` is `a`") for each in found.findings)


def test_the_timing_of_long_data(tmp_path):
    changes = """
        timing: {start: 0, end: 12, step: 3, order: [cd4, haart, died, dropout]}
        treatment: {model: "lag(cd4, 2) + first(cd4) + ever(lag(haart)) + age"}
        censoring: {dropout: {model: haart}}
        regimes: {late: [0, 0, 1, 1, 1]}
        analyses: {ipw: {method: ipw}}
    """
    found = riskset.audit(write(tmp_path, changes), spec_only=True)
    assert rows_of(found, "timing") == [("0 to 12", "cd4", "haart", "dropout", "died")]
    assert rows_of(found, "model_inputs")[0][2:] == ("haart[t]", "cd4[t-6], cd4[start], haart[..t-3], age")
    assert rows_of(found, "regimes") == [("late", "0 to 3", "haart[t] = 0"), ("late", "6 to 12", "haart[t] = 1")]
    assert [row[-1] for row in rows_of(found, "analysis_steps")] == ["haart[..t]", "haart[..t], dropout[..t-3]"]


def test_the_timing_of_wide_data_names_the_source_columns(tmp_path):
    study = """
        design: person_periods
        data: {subject: id, wide: {L: [L0, L1], A: [treatment_1, treatment_2], Y: [null, score]}}
        timing: {index: period, order: [L, A, Y]}
        treatment: {column: A, model: "L + lag(A, fill=0)"}
        outcome: {value: Y}
        regimes: {second: [0, 1]}
        analyses: {tmle: {method: tmle, formula: L + cumsum(A)}}
    """
    found = riskset.audit(write_study(tmp_path, study), spec_only=True)
    assert "regime-length" in found.checked
    assert rows_of(found, "timing") == [
        ("0", "L = L0", "A = treatment_1", "", ""),
        ("1", "L = L1", "A = treatment_2", "", "Y = score"),
    ]
    assert [row[2:] for row in rows_of(found, "model_inputs")] == [
        ("treatment_1", "L0"),
        ("treatment_2", "L1, treatment_1"),
    ]
    assert [row[2] for row in rows_of(found, "regimes")] == ["treatment_1 = 0", "treatment_2 = 1"]
    assert [row[2:] for row in rows_of(found, "analysis_steps")] == [
        ("Q", "L0, treatment_1", "treatment_1"),
        ("score", "L1, treatment_1, treatment_2", "treatment_1, treatment_2"),
    ]


def test_trace_by_hand(tmp_path):
    """Half start in each period, so every decision has probability 1/2."""
    rows = "id,month,haart\n" + "".join(f"{i},{t},{int(t >= (0, 0, 1, 2)[i])}\n" for i in range(4) for t in (0, 1))
    study = write(tmp_path, f"{STARTS}\ntreatment: {{model: 1}}\nregimes: {{never: 0, always: 1, second: [0, 1]}}")
    tables = {each.name: each.frame.rows() for each in riskset.trace(study, 2, table(rows))}
    assert tables["weights"] == [(0, True, 0, 0.5, 2), (1, True, 1, 0.5, 4)]
    assert tables["paths"] == [(0, 0, 0, 1, 0), (1, 1, 0, 1, 1)]
    assert tables["regime_weights"] == [(0, 2, None, 2), (1, None, None, 4)]
    assert tables["deviations"] == [("never", "1", "1", "0"), ("always", "0", "0", "1"), ("second", "none", "", "")]
    assert riskset.trace(study, 0, table(rows))[2].frame.rows() == [(0, True, 1, 0.5, 2), (1, False, 1, None, 2)]
    with pytest.raises(riskset.InputError, match="no subject"):
        riskset.trace(study, 4, table(rows))


def test_trace_gives_the_weights_of_the_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 500)
    changes = """
        data: {cluster: clinic}
        timing: {start: 1}
        variables: {habit: "cluster_mean(haart, fill=0)", arm: regime}
        treatment: {model: lag(cd4) + cd4 + habit, numerator: 1}
        censoring: {dropout: {model: haart}}
        weights: {truncate: [0.3, 0.7]}
        regimes: {never: 0, always: 1}
        analyses: {copies: {method: pooled_logistic, clone: true, hazard: arm, times: 2}}
    """
    study, data = write(tmp_path, changes), simulate()
    fitted = riskset.fit(study, data, report=False).rows().filter(id="200")
    (traced,) = (each.frame for each in riskset.trace(study, 200, data) if each.name == "weights")
    assert traced["truncated"].to_list() == pytest.approx(fitted["weight"].to_list())
    assert traced["probability.haart"].to_list() == pytest.approx(fitted["probability.haart"].to_list())
