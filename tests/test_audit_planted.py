"""Faults are planted at random in clean, shuffled cohorts, and exactly those rows must be found."""

import random

import polars as pl
import pytest

import riskset
from audit_cohorts import write

STUDY = """
data: {cluster: clinic, weight: w}
timing:
  start: 0
  end: 5
  baseline: [age, site]
  order: [cd4, haart, viral_load, dropout, died]
  measured_at: {cd4: cd4_day, haart: haart_day}
eligibility:
  entry: {adult: age >= 18, new_user: "lag(haart, fill=none) == none"}
  decision: lag(haart) == none and cd4 < 5000
  otherwise: high if lag(haart) != none else none
treatment: {levels: [none, high], model: cd4 + lag(cd4) + age + site}
censoring: {dropout: {model: cd4 + haart + viral_load}}
regimes: {never: none, by_cd4: high if ever(cd4 < 400) else none}
"""


def clean_subject(rng, number):
    """One or two history rows, follow-up to beyond `end`, and sometimes padding after it stops."""
    fixed = {"id": f"{number:04}", "clinic": f"c{number % 7}", "w": 1 + number % 3, "site": rng.choice("ab")}
    fixed["age"] = rng.choice([15, 30, 40, 50, 60])
    rows, treated, stopped = [], False, None
    for month in range(rng.choice([-2, -1]), 8):
        row = {"id": fixed["id"], "month": month}
        if stopped:
            rows.append(
                row | {"died": rng.choice([1, None]) if stopped == "died" else None, "kind": f"after {stopped}"}
            )
            continue
        kind = "history" if month < 0 else "beyond" if month > 5 else "ineligible" if treated else "eligible"
        haart = rng.choice(["high", None]) if treated else "high" if month >= 0 and rng.random() < 0.2 else "none"
        treated |= haart == "high"
        stopped = rng.choices([None, "dropout", "died"], [8, 1, 1])[0] if month >= 0 else None
        row |= {"cd4": rng.randint(200, 800), "viral_load": rng.random(), "haart": haart, "kind": kind}
        row |= {"cd4_day": 30 * month + rng.randint(0, 9), "haart_day": 30 * month + 9}
        row |= {"dropout": int(stopped == "dropout"), "died": None if stopped == "dropout" else int(bool(stopped))}
        rows.append(fixed | row)
        if stopped and rng.random() < 0.5:
            break
    return rows


def followed(row):
    return row["kind"] in ("eligible", "ineligible")


def goes_on(row):
    return followed(row) and row["died"] == 0 and row["month"] < 5


def change(**cells):
    def plant(rows, at):
        rows[at] |= cells
        return rows[at]

    return plant


def repeat(rows, at):
    rows.append(dict(rows[at]))
    return rows[at], rows[-1]


def skip(rows, at):
    del rows[at]
    return rows[at]


def start_late(rows, at):
    del rows[next(number for number, row in enumerate(rows) if row["month"] == 0) : at + 1]
    return next(row for row in rows if row["month"] > 0)


def cut_history(rows, at):
    del rows[:at]
    return rows[0]


def leave(rows, at):
    del rows[at + 1 :]
    return rows[at]


def shift(rows, at):
    return change(month=rows[at]["month"] + 0.5)(rows, at)


def delay(rows, at):
    return change(cd4_day=rows[at]["haart_day"] + 1)(rows, at)


def weigh_nothing(rows, at):
    for row in rows:
        row["w"] = 0
    return rows[at]


FAULTS = [
    ("missing-key", goes_on, change(month=None)),
    ("duplicate-period", lambda row: row["month"] <= 5, repeat),
    ("off-grid-time", goes_on, shift),
    ("period-gap", lambda row: goes_on(row) and row["month"] > 0, skip),
    ("late-start", goes_on, start_late),
    ("varying-baseline", followed, change(site="c")),
    ("varying-baseline", lambda row: followed(row) and row["month"] > 0, change(age=None)),
    ("invalid-weight", lambda row: row["month"] == 0, weigh_nothing),
    ("invalid-indicator", lambda row: followed(row) and row["dropout"] == 0, change(died=9)),
    ("invalid-indicator", followed, change(dropout=2)),
    ("invalid-indicator", lambda row: followed(row) or row["month"] == -1, change(haart="hihg")),
    ("after-event", lambda row: row["kind"] == "after died" and row["month"] <= 5, change(died=0)),
    ("after-censoring", lambda row: row["kind"] == "after dropout" and row["month"] <= 5, change(died=0)),
    ("event-discarded", lambda row: followed(row) and row["dropout"] == 1, change(died=1)),
    ("no-look-back", lambda row: row["month"] == 0, cut_history),
    ("unknown-eligibility", lambda row: row["kind"] == "eligible" and not goes_on(row), change(cd4=None)),
    ("missing-treatment", lambda row: row["kind"] == "eligible", change(haart=None)),
    ("treated-while-ineligible", lambda row: row["kind"] == "ineligible" and not goes_on(row), change(haart="none")),
    ("missing-covariate", followed, change(viral_load=float("inf"))),
    ("missing-outcome", goes_on, change(died=None)),
    ("measured-late", followed, delay),
    ("unexplained-exit", goes_on, leave),
]


def check(faults, seed, folder):
    rng = random.Random(seed)
    subjects, planted = [clean_subject(rng, number) for number in range(150)], []
    free = [rows for rows in subjects if rows[0]["age"] >= 18]
    for rule, suits, plant in faults:
        places = [(rows, at) for rows in free for at, row in enumerate(rows) if suits(row)]
        rows, at = rng.choice(places)
        free = [each for each in free if each is not rows]
        planted.append((rule, plant(rows, at)))
    rows = [row for each in subjects for row in each]
    rng.shuffle(rows)
    number = {id(row): at for at, row in enumerate(rows, 2)}
    pl.DataFrame(rows, infer_schema_length=None).write_csv(folder / "cohort.csv")
    expected = [(rule, max(number[id(row)] for row in (at if isinstance(at, tuple) else [at]))) for rule, at in planted]
    found = riskset.audit(write(folder, STUDY))
    assert sorted(found.offenders.select("rule", "source_row").rows()) == sorted(expected)
    assert sum(finding.rows for finding in found.findings) == len(expected)
    assert {finding.rule for finding in found.errors} <= {rule for rule, _ in expected}


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_cohort_raises_no_alarm(seed, tmp_path):
    check([], seed, tmp_path)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_each_kind_of_fault_is_found_where_it_was_planted(fault, tmp_path):
    check([fault] * 8, FAULTS.index(fault), tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_all_kinds_together_in_several_parts(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 300)
    check(FAULTS * 2, 100 + seed, tmp_path)


def test_a_row_without_a_subject_is_not_also_a_gap(tmp_path):
    check([("missing-key", goes_on, change(id=None))] * 8, 0, tmp_path)
