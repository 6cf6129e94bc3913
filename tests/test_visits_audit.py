"""The rules of `design: visits`, and their counts of rows."""

import numpy as np
import polars as pl
import pytest

import riskset
from support import write_study
from visits_support import TRIAL, study


@pytest.fixture
def audit(tmp_path):
    def counts(text, table=TRIAL):
        return {each.rule: each.rows for each in riskset.audit(write_study(tmp_path, text), table).findings}

    return counts


def one(**columns):
    """One subject at every visit."""
    plain = {"id": 1, "week": range(5), "arm": "a", "risk": 0, "y": 1.0}
    return pl.DataFrame(plain | columns, strict=False)


@pytest.mark.parametrize(
    ("text", "table", "expected"),
    [
        (study("formula: arm + y"), TRIAL, {"look-ahead": 0}),
        (study(outcome="arm + lag(y, fill=0)"), TRIAL, {"look-ahead": 0}),
        (study("formula: arm + first(y) + locf(lag(y))"), TRIAL, {}),
        (study(outcome="arm + age"), TRIAL.with_columns(age=1), {"undeclared-timing": 0}),
        (study(outcome="week"), TRIAL, {"treatment-not-in-outcome": 0}),
        (study(outcome="arm + risk"), TRIAL.head(3).with_columns(risk=None), {"missing-covariate": 3}),
        (study("formula: arm + lag(y), pattern: intermittent"), TRIAL.head(1), {"missing-covariate": 3}),
        (study(), TRIAL.head(3).with_columns(arm=None), {"missing-treatment": TRIAL.head(3)["id"].n_unique()}),
        (study(arm="levels: [a, b]"), TRIAL.head(3), {"invalid-indicator": 3}),
        (study(more="family: binomial"), TRIAL.head(3), {"invalid-indicator": 3}),
        (study(), TRIAL.head(3).with_columns(y=np.inf), {"infinite-outcome": 3}),
        (study(), TRIAL.head(3).with_columns(week=None), {"missing-key": 3}),
        (study(data="where: risk > 99"), TRIAL, {"empty-cohort": 0}),
        (study(top='eligibility: {entry: {new: "lag(risk, fill=0) == 0"}}'), one(), {"no-look-back": 1}),
        (study(top="eligibility: {entry: {new: lag(risk) == 0}}"), one(), {"no-look-back": 1}),
        (study(arm="levels: [a, b]"), one(arm=list("aaxaa")), {"invalid-indicator": 1}),
        (study(outcome="arm + risk"), one(risk=[None, 1, 1, 1, 1]), {"varying-baseline": 4, "missing-covariate": 1}),
        (study("formula: arm + lag(y)"), one(week=[0, 1.5, 2, 3, 4]), {"off-grid-time": 1}),
        (study("formula: arm + lag(y)"), one(y=[1, np.inf, 2, 3, 4]), {"infinite-outcome": 1}),
        (study("formula: arm + lag(y)"), one(y=[1, None, 2, 3, 4]), {"missing-covariate": 1}),
    ],
)
def test_rules(audit, text, table, expected):
    assert audit(text, table) == expected


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ("sqrt(x)", 2),
        ("root + 1", 2),
        ("x / x", 1),
        ("root > 1", 2),
        ("1 if root > 1 else 0", 2),
        ("root if x >= 0 else null", 0),
        ("root if x > -2 else 0", 1),
        ("coalesce(root, 0)", 0),
        ("x - lag(x)", 0),
    ],
)
def test_an_undefined_outcome_is_not_a_missed_visit(audit, expression, rows):
    text = study(top=f'variables: {{root: x ^ 0.5, y: "{expression}"}}')
    assert audit(text, one(x=[4, -1, None, -9, 0]).drop("y")) == ({"infinite-outcome": rows} if rows else {})
