"""Small invented studies whose findings and estimates were worked out by hand or in R."""

import json
import re
from collections import Counter

import polars as pl
import pytest

from support import ROOT, run

CASES = sorted(path.parent for path in (ROOT / "tests/cases").glob("*/expected.json"))


def key(row):
    labels = (re.sub(r"\s", "", str(row.get(name) if row.get(name) is not None else "")) for name in LABELS)
    return *labels, None if row.get("time") is None else round(float(row["time"]), 9)


LABELS = ("analysis", "quantity", "term", "group")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tmp_path):
    expected = json.loads((case / "expected.json").read_text())
    ran = run(expected.get("command", "fit"), case / "study.yaml", "--out", tmp_path, "--no-report")
    said = " ".join(ran.output.replace(str(case), "").split())
    assert ran.exit_code == expected.get("exit", 0), said
    assert [each for each in expected.get("says", []) if not re.search(each, said, re.I)] == []
    assert [each for each in expected.get("never_says", []) if re.search(each, said, re.I)] == []
    if ran.exit_code != 2:
        check_findings(expected, json.loads((tmp_path / "audit.json").read_text())["findings"])
    if ran.exit_code:
        assert not (tmp_path / "estimates.csv").exists()
    elif expected.get("estimates"):
        check_estimates(expected, pl.read_csv(tmp_path / "estimates.csv", infer_schema=False).to_dicts())


def check_findings(expected, findings):
    counts, wanted = Counter(), expected.get("findings", {})
    for finding in findings:
        counts[finding["rule"]] += finding["rows"]
    assert {rule: None if rows is None else counts[rule] for rule, rows in wanted.items() if rule in counts} == wanted
    errors = {finding["rule"] for finding in findings if finding["severity"] == "error"}
    assert errors <= {*wanted, *expected.get("may_find", [])}
    assert counts.keys().isdisjoint(expected.get("absent", []))


def check_estimates(expected, rows):
    found = {key(row): row for row in rows}
    assert len(found) == len(rows)
    for want in expected["estimates"]:
        limits = {"rtol": 1e-5, "se_rtol": 1e-4, "atol": 1e-8} | expected.get("tolerances", {}) | want
        for column, tolerance in (("estimate", "rtol"), ("std_error", "se_rtol")):
            if want.get(column) is not None:
                close = pytest.approx(want[column], rel=limits[tolerance], abs=limits["atol"])
                assert float(found[key(want)][column]) == close, (key(want), column)
