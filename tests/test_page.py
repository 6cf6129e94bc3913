"""What the page says, read back from the file."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import polars as pl
import pytest

import page_support as studies
import riskset
from page_support import ODD, Page, fitted
from riskset.report.formats import printable
from support import ROOT, row, run

MSM = {"method": "pooled_logistic", "hazard": "a + t"}
SVG = "{http://www.w3.org/2000/svg}"


def labels(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def signed(text):
    return text.replace("-", "\N{MINUS SIGN}")


def by_hand():
    """One period and no confounding: 20 of 50 untreated die, and 10 of 50 treated. Ten more are too young."""
    table = pl.DataFrame({"a": [0] * 50 + [1] * 60, "y": [1] * 20 + [0] * 30 + [1] * 10 + [0] * 50})
    content = {
        "design": "person_periods",
        "data": {"subject": "id"},
        "timing": {"index": "t", "baseline": ["age"], "order": ["a", "y"]},
        "eligibility": {"entry": {"adult": "age >= 18"}},
        "treatment": {"column": "a", "model": 1},
        "outcome": {"event": "y"},
        "analyses": {"msm": {"method": "pooled_logistic", "hazard": "a"}},
    }
    return content, table.with_columns(id=studies.ids(range(110)), t=0, age=pl.Series([40] * 100 + [9] * 10))


def test_the_answer_is_the_one_worked_out_by_hand(tmp_path):
    content, table = by_hand()
    page = fitted(tmp_path, content | {"regimes": {"never": 0, "always": 1}}, table)[1]
    answer = page.between("Answer", "Audit")
    assert "the risk of y by the end of t 0 would be 40.0% (95% CI 27.5% to 54.0%) under never" in answer
    assert "Under always it would be 20.0%" in answer and "a risk ratio of 0.500" in answer
    # The error of the difference is sqrt(0.4 * 0.6 / 50 + 0.2 * 0.8 / 50).
    assert signed("-20.0 percentage points (95% CI -37.5 to -2.5). That interval lies wholly below 0.") in answer
    flow = labels(page.figures["attrition"])
    assert {"110 subjects", "Left out: 10", "100 subjects", "Follow-up ended: 30", "70 subjects"} <= set(flow)
    assert "To enter, a subject had to meet adult (age >= 18)" in page.text


@pytest.mark.parametrize(
    ("method", "named", "never"), [("pooled_logistic", "odds", "hazard"), ("cox", "hazard", "odds")]
)
def test_a_ratio_is_called_what_it_is(tmp_path, method, named, never):
    content, table = by_hand()
    result, page = fitted(tmp_path, content | {"analyses": {"m": {"method": method, "hazard": "a"}}}, table)
    ratio = 0.375 if named == "odds" else row(result, "m", "hazard_ratio", term="a")["estimate"]
    assert f"the {named} ratio of y is {ratio:.3f} (" in page.between("Answer", "Audit")
    assert f"{never} ratio" not in page.text.lower() and "risk ratio" not in page.text


def test_the_methods_and_assumptions_follow_the_study_file(tmp_path):
    content, table = studies.periods(analyses={"msm": MSM, "t": {"method": "tmle", "formula": "a + x0"}})
    plain = fitted(tmp_path, content, table)[1]
    content["treatment"] |= {"link": "probit", "model": "x0"}
    content["data"] |= {"cluster": "clinic"}
    content["analyses"]["t"] |= {"bootstrap": {"replicates": 5, "seed": 7}}
    table = table.with_columns(clinic=pl.col("id").str.tail(2))
    changed = fitted(tmp_path, content | {"weights": {"truncate": [0.01, 0.99]}}, table)[1]
    for before, after in [
        (
            "by logistic regression, pooled over periods, on x0 + site",
            "by probit regression, pooled over periods, on x0,",
        ),
        (
            "over subjects, which accounts for the estimation",
            "over clusters of clinic, which treats the weights as known",
        ),
        ("come from the influence curve", "percentiles of 5 bootstrap replicates (seed 7)"),
        ("The weights take this to hold given x0 and site.", "The weights take this to hold given x0."),
    ]:
        assert before in plain.text and before not in changed.text
        assert after in changed.text and after not in plain.text
    assert "capped at their 0.01 and 0.99 quantiles" in changed.text and "capped at" not in plain.text
    assert {"timeline", "attrition", "risk-1", "estimates", "weights", "overlap", "balance"} <= set(plain.figures)


def test_a_competing_event_is_part_of_the_answer(tmp_path):
    content, table = by_hand()
    content["timing"]["order"].append("other")
    table = table.with_columns(other=pl.Series([0] * 45 + [1] * 5 + [0] * 30 + [1] * 30))
    changes = {"outcome": {"event": "y", "competing": "other"}, "regimes": {"never": 0, "always": 1}}
    page = fitted(tmp_path, content | changes, table)[1]
    assert re.search(r"competing other would be 10.0% \(.*?\) under never and 40.0% \(.*?\) under always", page.text)


def test_numbers_at_risk_are_each_regimes_followers(tmp_path):
    result, page = fitted(tmp_path, *studies.periods(analyses={"ipw": {"method": "ipw"}}))
    found = labels(page.figures["risk-1"])
    for regime in ("never", "always"):
        followers = result.pick("ipw", "followers").filter(group=regime)["estimate"]
        assert found[found.index(regime) + 1 :][:6] == [f"{size:.0f}" for size in followers]
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["study"]["sha256"] in page.text and manifest["data"][0]["sha256"] in page.text


def test_event_histories(tmp_path):
    result, page = fitted(tmp_path, *studies.histories())
    dead = row(result, "curves", "probability", term="m", group="dead", time=8)
    assert f"{dead['estimate']:.1%} (95% CI {dead['lower']:.1%} to {dead['upper']:.1%}) for dead" in page.text
    assert (
        "the Markov assumption" in page.text and "with a Weibull baseline, with proportional hazards in g" in page.text
    )
    counts = [f"{size:,}" for size in result.tables["transitions"].frame["events"]]
    assert labels(page.figures["transitions"]) == [*counts, "well", "ill", "dead"]
    assert {"occupancy-1", "hazard-ratios", "cumulative-2", "attrition"} <= set(page.figures)


def test_visits_and_their_tipping_point(tmp_path):
    result, page = fitted(tmp_path, *studies.visits(outcome={"drug": [0, -0.5, -1]}))
    tip = result.pick("joint", "tipping_point")["estimate"].item()
    assert tip < 0 and f"first includes 0 at outcome[drug] = {tip:g}: the tipping point" in page.text
    assert re.search(r"unseen outcomes at the last visit are [\d.]+ higher in drug than", page.text)
    assert "tipping point" in labels(page.figures["tipping-1"]) and "Mean y" in labels(page.figures["means-1"])


def odd_study(design):
    where = {"data": {"subject": "id", "where": "id != 'PATIENT00003'"}, "title": ODD}
    if design == "periods":
        regimes = {ODD: 0, "_under": 1}
        entry = {"eligibility": {"entry": {ODD: "id != 'PATIENT00004'"}}}
        return studies.periods(levels=["n", ODD], regimes=regimes, analyses={ODD: MSM}, **where, **entry)
    return (
        studies.histories([ODD, "dead"], ["f", ODD], **where)
        if design == "histories"
        else studies.visits(["a", ODD], **where)
    )


@pytest.mark.parametrize("design", ["periods", "histories", "visits"])
def test_users_text_stays_text_and_ids_stay_out(tmp_path, design):
    with matplotlib.rc_context({"text.usetex": True}):
        page = fitted(tmp_path, *odd_study(design))[1]
    assert page.text.count(printable(ODD)) > 3 and "\x1b" not in page.source
    assert not page.tags["script"] and ("a", "1") not in page.attributes
    assert "PATIENT" not in page.source and "a condition on ids" in page.text and str(tmp_path) not in page.source
    assert any("</text></style>" in text for svg in page.figures.values() for text in labels(svg))
    assert all(svg in page.source and labels(svg) for svg in page.figures.values())
    names = [value for key, value in page.attributes if key == "id"]
    links = [value for key, value in page.attributes if key in ("href", "xlink:href", "src")]
    assert len(names) == len(set(names)) and {link.removeprefix("#") for link in links} <= set(names)


def test_dollars_are_not_mathematics(tmp_path):
    page = fitted(tmp_path, *studies.periods(regimes={"$5 or $6": 0, "_under": 1}))[1]
    assert {"$5 or $6", "_under"} <= {text.strip() for text in labels(page.figures["risk-1"])}


@pytest.mark.parametrize(
    "changes",
    [
        {"subjects": 60, "length": 1000, "regimes": {f"from_{k}": f"1 if t >= {k * 50} else 0" for k in range(20)}},
        {"subjects": 1000, "length": 2, "covariates": 200, "analyses": {}},
        {"subjects": 2000, "length": 2, "levels": [f"site{at}" for at in range(500)]},
    ],
)
def test_a_large_study_has_a_small_page(tmp_path, changes):
    content, table = studies.periods(**changes)
    if "levels" in changes:
        content["treatment"]["model"] = "x0"
        content["analyses"]["msm"]["hazard"] = "a + site"
    page = fitted(tmp_path, content, table)[1]
    assert len(page.source) < 300_000 and page.tags["tr"] < 200 and "balance" in page.figures
    assert not re.search(r"\b(nan|None|inf)\b", page.text)


@pytest.mark.parametrize("make", [studies.periods, studies.histories, studies.visits])
def test_no_analyses_and_the_audits_own_pages(tmp_path, make):
    content, table = make(analyses={})
    assert "The study has no analysis" in fitted(tmp_path, content, table)[1].between("Answer", "Audit")
    for spec_only, covers in ((False, "the study file and its data"), (True, "the study file alone")):
        riskset.audit(tmp_path / "study.yaml", table, spec_only=spec_only, out=tmp_path / "out")
        page = Page(tmp_path / "out")
        assert f"The audit passed. It covers {covers}" in page.text and "Answer" not in page.text
        assert ("attrition" in page.figures) != spec_only
    riskset.audit(tmp_path / "study.yaml", pl.concat([table, table[:1]]), out=tmp_path / "out")
    assert re.search("The audit failed.*Error: (duplicate|overlapping)", Page(tmp_path / "out").text)


@pytest.mark.parametrize(("command", "status"), [("audit", "The audit failed"), ("fit", "The run stopped")])
def test_a_failed_run_leaves_its_findings_and_no_answer(tmp_path, command, status):
    assert run(command, ROOT / "configs" / "broken.yaml", "--out", tmp_path).exit_code == 1
    page, findings = Page(tmp_path), json.loads((tmp_path / "audit.json").read_text())["findings"]
    assert status in page.text and "Answer" not in page.text and not (tmp_path / "manifest.json").exists()
    assert findings and all(f"{each['severity'].capitalize()}: {each['rule']}" in page.text for each in findings)


def test_the_same_run_gives_the_same_page(tmp_path):
    first = fitted(tmp_path, *studies.visits())[1].source
    assert fitted(tmp_path, *studies.visits())[1].source == first


def test_no_report_removes_the_page_and_loads_nothing_for_it(tmp_path):
    study = ROOT / "configs" / "channing.yaml"
    assert run("fit", study, "--out", tmp_path).exit_code == 0 and (tmp_path / "figures").exists()
    script = (
        "import riskset, sys; riskset.fit(sys.argv[1], out=sys.argv[2], report=False);"
        "print({'matplotlib', 'jinja2', 'riskset.report.page'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, study, tmp_path], text=True).strip() == "set()"
    assert not (tmp_path / "report.html").exists() and not (tmp_path / "figures").exists()
