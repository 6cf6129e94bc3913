"""Each rule's failing example fails, its mended one passes, and the manual is up to date."""

import textwrap

import numpy as np
import polars as pl
import pytest

import riskset
from audit_cohorts import rules, simulate, table, write
from riskset.audit.periods import DATA_RULES, FIT_RULES
from riskset.audit.registry import all_rules
from riskset.audit.rules import msm, timing
from riskset.report import rulebook
from support import ROOT, run

RULES = [timing.LOOK_AHEAD, timing.UNDECLARED_TIMING, msm.CONFOUNDER_IN_MSM, msm.NUMERATOR_NOT_IN_MSM]
HABITS = np.random.default_rng(1).normal(0, 1, 60)
COHORTS = {
    "sudden-drop": lambda: simulate().filter((pl.col("month") <= 3) | (pl.col("clinic") % 3 == 0)),
    "separation": lambda: simulate(logit=lambda d: -50.0 * (d["site"] == "rural")),
    "poor-calibration": lambda: simulate(1000, logit=lambda d: 2.5 * (d["month"] == 0) - 1.5),
    "dependent-assignments": lambda: simulate(900, logit=lambda d: HABITS[d["clinic"]]),
    "extreme-weights": lambda: simulate(1000, logit=lambda d: (d["age"] - 45) / 8),
}


def audited(rule, example, folder):
    *keys, last = textwrap.dedent(example).strip().split("\n\n")
    typed = last.startswith("id,")
    data = table(last) if typed else COHORTS.get(rule.name, simulate)()
    study = write(folder, "".join(keys) if typed else last)
    return riskset.fit(study, data, report=False).audit if rule in FIT_RULES else riskset.audit(study, data)


@pytest.mark.parametrize("rule", [*RULES, *DATA_RULES, *FIT_RULES], ids=lambda rule: rule.name)
def test_the_failing_example_fails_and_the_mended_one_passes(rule, tmp_path):
    failing, mended = (audited(rule, example, tmp_path) for example in (rule.failing, rule.mended))
    assert rule.name in rules(failing)
    assert {finding.rule for finding in failing.errors} <= {rule.name}
    assert rule.name in mended.checked - rules(mended)
    assert not mended.errors


def test_every_rule_has_examples():
    assert [name for name, rule in all_rules().items() if not (rule.failing and rule.mended)] == []


def test_the_manual_is_up_to_date():
    remedy = "run: python -m riskset.report.rulebook > docs/rules.md"
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == rulebook.manual(), remedy


def test_explain():
    assert [line.split()[0] for line in run("explain").stdout.splitlines()] == list(all_rules())
    said = run("explain", "period-gap").stdout
    assert all(part in said for part in ("error, always", "would shift every later period", "Failing:", "    7,2"))
    wrong = run("explain", "period-gaps")
    assert (wrong.exit_code, "did you mean `period-gap`?" in wrong.stderr) == (2, True)
