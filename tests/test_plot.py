"""The terminal's plot."""

import json

import pytest

import page_support as studies
import riskset
from riskset.designs.result import Result
from riskset.estimators.output import Output
from riskset.report.plot import plot_lines
from riskset.results import estimates
from support import ROOT, run


def risks(curves, times=(0, 5, 10)):
    rows = [estimates("msm", "risk", values, group=regime, time=times) for regime, values in curves.items()]
    return Result(riskset.load(ROOT / "configs" / "cohort.yaml"), Output(rows))


def test_points_stand_where_their_values_are():
    title, *rows, axis, times, key = plot_lines(risks({"never": [0, 0.2, 0.4], "always": [0, 0.04, 0.12]}), 41)
    assert title == "msm: risk of died" and [rows[at][:6] for at in (0, 5, 10)] == [" 40% |", " 20% |", "  0% |"]
    # A row is 4%, and the three times are in columns 0, 17 and 34.
    marks = {(mark, x, 10 - y) for y, row in enumerate(rows) for x, mark in enumerate(row[6:]) if mark not in " ."}
    assert marks == {("#", 0, 0), ("o", 17, 5), ("o", 34, 10), ("*", 17, 1), ("*", 34, 3)}
    assert axis == "     +" + "-" * 35 and times.split() == ["0", "month", "10"]
    assert key.strip() == "o never   * always   # several"


@pytest.mark.parametrize("width", [40, 80, 200])
@pytest.mark.parametrize("values", [[0, 0, 0], [1, 1, 1], [1e-7, 2e-7, 3e-7], [0.1, 0.5, 0.99]])
def test_it_fits_whatever_the_values_and_names(width, values):
    lines = plot_lines(risks({f"{studies.ODD}{at}": values for at in range(20)}), width)
    assert 14 <= len(lines) < 30 and max(map(len, lines)) <= min(width, 72)
    assert "\x1b" not in "".join(lines) and "(15 more not drawn)" in " ".join(" ".join(lines).split())


def test_there_is_none_without_a_curve_or_room():
    assert plot_lines(risks({"never": [0.1, 0.2]}, (0, 1))) == []
    assert plot_lines(risks({"never": [0.1, float("nan"), 0.2]})) == []
    assert plot_lines(risks({})) == []
    assert plot_lines(risks({"never": [0, 0.1, 0.2]}), 30) == []


@pytest.mark.parametrize(
    ("case", "title", "key"),
    [
        (studies.histories, "curves: probability of each state, in f", "o well * ill + dead"),
        (lambda: studies.histories(["alive", "dead"]), "curves: probability of alive", "o f * m"),
        (studies.visits, "joint: mean y", "o control * drug"),
        (lambda: studies.visits(outcome=[0, 1]), "joint.ignorable: mean y", "o control * drug"),
    ],
)
def test_each_design_has_its_curves(tmp_path, case, title, key):
    content, table = case()
    (tmp_path / "study.yaml").write_text(json.dumps(content))
    lines = plot_lines(riskset.fit(tmp_path / "study.yaml", table, report=False))
    assert lines[0] == title and " ".join(lines[-1].split()).startswith(key)


def test_fit_prints_it():
    assert "msm: risk of died\n" in run("fit", ROOT / "configs" / "cohort.yaml", columns=80).stdout
