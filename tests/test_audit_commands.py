"""The audit on the command line: exit codes, the formats for CI, and the commands beside it."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import jsonschema
import pytest
from ruamel.yaml import YAML

from audit_cohorts import table, write
from riskset_cli import console
from support import ROOT, run

BROKEN = ROOT / "configs/broken.yaml"
FOUND = {"look-ahead": 0, "regime-length": 0, "period-gap": 1, "after-event": 1, "measured-late": 2}
FORMATS = ["text", "json", "junit", "github", "sarif"]
AWKWARD = "a, b: 100% <x> & [y](z) {0} \x1b[31m\n::error::é"


@pytest.fixture
def studies(tmp_path, monkeypatch):
    """One that has a warning, one with an error and one that cannot be read."""
    monkeypatch.chdir(tmp_path)
    for name, changes in {"warns": "", "fails": "treatment: {model: died}", "typo": "timming: {}"}.items():
        (tmp_path / name).mkdir()
        write(tmp_path / name, changes)
        table("id,month\n1,0").write_csv(tmp_path / name / "cohort.csv")
    return [f"{name}/study.yaml" for name in ("warns", "fails", "typo")]


def test_the_broken_example():
    ran = run("audit", BROKEN, "--format", "json")
    findings = json.loads(ran.stdout)["findings"]
    assert (ran.exit_code, {each["rule"]: each["rows"] for each in findings}) == (1, FOUND)
    assert (findings[0]["location"]["line"], findings[0]["location"]["column"]) == (20, 28)


@pytest.mark.parametrize("form", FORMATS)
def test_ids_are_shown_only_when_asked_for(form):
    assert "P0" not in run("audit", BROKEN, "--format", form).output
    assert "P0" in run("audit", BROKEN, "--format", form, "--show-rows").stdout


def test_exit_codes(studies):
    warns, fails, typo = studies
    calls = [[warns], [warns, "--fail-on", "warning"], [warns, "--fail-on", "warning", "--spec-only"]]
    calls += [[fails, warns], [typo, fails, warns]]
    assert [run("audit", *call).exit_code for call in calls] == [0, 1, 0, 1, 2]
    assert run("audit", warns, "--quiet").output == ""


def test_several_studies_get_a_folder_each(studies, tmp_path):
    ran = run("audit", *studies, BROKEN, "--out", "out", "--no-report")
    assert "== fails/study.yaml" in ran.stdout
    assert "did you mean `timing`" in ran.stderr
    assert len(list((tmp_path / "out").rglob("audit.json"))) == 3
    assert (tmp_path / "out/broken/audit.json").is_file()


def test_spec_only_opens_no_data_and_shows_the_timing(tmp_path):
    ran = run("audit", write(tmp_path), "--spec-only")
    assert ran.exit_code == 0
    assert all(part in ran.stdout for part in ("before treatment", "cd4[t]", "skipped (the data were not read)"))


def test_junit(studies):
    root = ElementTree.fromstring(run("audit", *studies, "--format", "junit").stdout)
    assert [(each.get("failures"), each.get("errors")) for each in root] == [("0", "0"), ("1", "0"), ("0", "1")]
    assert int(root.get("tests")) == len(root.findall("*/testcase"))
    outcomes = {case.get("name"): [child.tag for child in case] for case in root[0]}
    assert [outcomes[x] for x in ("period-gap", "measured-late", "sparse-decisions")] == [
        [],
        ["skipped"],
        ["system-out"],
    ]
    strict = run("audit", studies[0], "--format", "junit", "--fail-on", "warning").stdout
    assert ElementTree.fromstring(strict).get("failures") == "1"


def test_github_and_sarif_point_at_the_study_file(monkeypatch):
    monkeypatch.chdir(ROOT)
    first, *_ = lines = run("audit", BROKEN, "--format", "github").stdout.splitlines()
    assert len(lines) == len(FOUND)
    assert first.startswith(
        "::error file=configs/broken.yaml,title=riskset%3A look-ahead,line=20,col=28,endColumn=37::"
    )
    (log,) = json.loads(run("audit", BROKEN, "--format", "sarif").stdout)["runs"]
    assert [log["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] for each in log["results"]] == list(FOUND)
    assert log["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "configs/broken.yaml"},
        "region": {"startLine": 20, "startColumn": 28, "endColumn": 38},
    }


def test_users_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = write(tmp_path, json.dumps({"regimes": {AWKWARD: "died"}})).rename("my study, 1.yaml")
    said = {form: run("audit", study, "--spec-only", "--format", form).stdout for form in FORMATS}
    assert not any("\x1b" in text or "\n::error::" in text for text in said.values())
    assert AWKWARD in json.loads(said["json"])["findings"][0]["message"]
    assert "100% <x> & [y](z)" in ElementTree.fromstring(said["junit"]).find(".//failure").get("message")
    (line,) = said["github"].splitlines()
    assert line.startswith("::error file=my study%2C 1.yaml,")
    assert "100%25 <x>" in line
    (result,) = json.loads(said["sarif"])["runs"][0]["results"]
    assert "[y] (z) {{0}}" in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20study%2C%201.yaml"


@pytest.mark.parametrize(("variable", "styled"), [("FORCE_COLOR", True), ("NO_COLOR", False)])
def test_no_color_removes_every_style(variable, styled, monkeypatch, capsys):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"TERM": "xterm", "FORCE_COLOR": "1", variable: "1"}.items():
        monkeypatch.setenv(name, value)
    console.stdout().print("text", style="bold")
    assert ("\x1b" in capsys.readouterr().out) == styled


def test_an_interrupt_is_no_traceback(monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("riskset.audit", interrupted)
    ran = run("audit", BROKEN)
    assert (ran.exit_code, ran.stderr.split(".")[0]) == (130, "Interrupted")


def test_help_loads_no_library():
    code = "import sys, riskset_cli.main; print({'polars', 'numpy', 'pydantic', 'riskset'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_trace_prints_one_subject(studies):
    ran = run("trace", studies[0], "--subject", "1")
    assert (ran.exit_code, "running weight" in ran.stdout) == (0, True)
    assert run("trace", studies[0], "--subject", "2").exit_code == 2


def test_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "studies").mkdir()
    for name in ("my data.csv", "studies/extra.csv"):
        (tmp_path / name).touch()
    write(tmp_path / "studies", "data: {path: ../my data.csv, join: [extra.csv]}")
    assert run("inputs", "studies/study.yaml").stdout.splitlines() == ["my data.csv", f"studies{os.sep}extra.csv"]
    assert run("inputs", "studies/study.yaml", "--escape").stdout.startswith("my\\ data.csv\n")


def test_the_schema_accepts_every_example_and_refuses_mistakes(tmp_path):
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator, load = jsonschema.Draft202012Validator(schema), YAML(typ="safe", pure=True).load
    examples = [load(path) for path in (ROOT / "configs").glob("*.yaml")]
    assert {each["design"] for each in examples} == set(schema["properties"]["design"]["enum"])
    examples.append(load(write(tmp_path, "censoring: {dropout: }\nvariables:")))
    assert [error.message for each in examples for error in validator.iter_errors(each)] == []
    for mistake in ("timming: {}", "treatment: {link: log}", "analyses: {a: {method: ipw, hazard: x}}", "design: x"):
        assert not validator.is_valid(load(write(tmp_path, mistake)))


def test_the_pre_commit_hook_runs(studies):
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    assert [run(*hook["entry"].split()[1:], *files).exit_code for files in (studies[:1], studies[:2])] == [0, 1]
