"""A stacked variance is the infinitesimal jackknife's: the squared slopes of the estimate in each cluster's weight."""

import numpy as np
import polars as pl
import pytest
from simulate import cohort, when_to_start

from cohorts import ANALYSES, prepared, study
from riskset.results import KEYS

ORDER = ["severity", "treated", "dropout", "died"]
CLUSTERS = 20


def assert_jackknife(spec, table):
    table = table.with_columns(clinic=(pl.col("id") - 1) * CLUSTERS // pl.col("id").max(), share=1 + pl.col("id") % 3)
    sample, original, refit = prepared(spec, table)
    (units,) = sample.units.each(lambda each: each)
    change = 1e-3 * (units.cluster == np.arange(CLUSTERS)[:, None])
    scaled = pl.when(pl.col("scale") == "ratio").then(pl.col("estimate").log()).otherwise("estimate")
    up, down = (refit(1 + sign * change).with_columns(estimate=scaled) for sign in (1, -1))
    slopes = up.with_columns(slope=(up["estimate"] - down["estimate"]) / 2e-3)
    found = slopes.group_by(KEYS).agg(jackknife=(pl.col("slope") ** 2).sum().sqrt())
    both = found.join(original, on=KEYS, nulls_equal=True).filter(pl.col("estimate") != 0)
    assert set(both["analysis"]) >= set(spec.analyses)
    np.testing.assert_allclose(both["std_error"], both["jackknife"], rtol=2e-4, atol=1e-6)


DATA = {"cluster": "clinic", "weight": "share"}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"treatment": {"link": "probit"}, "censoring": {"dropout": {"model": "severity", "link": "cloglog"}}},
        {"treatment": {"pooled": False, "model": "before + severity", "numerator": "before"}},
        {"treatment": {"by": "before", "model": "opening + severity", "numerator": "opening"}},
    ],
    ids=["logit", "links", "per period", "by"],
)
def test_weight_models(tmp_path, changes):
    assert_jackknife(study(tmp_path, ["msm", "cloned", "ipw"], data=DATA, **changes), cohort(700, 1, months=3))


@pytest.mark.parametrize(
    "ends", ["dropout died transplanted", "transplanted dropout died", "died transplanted dropout"]
)
def test_competing_events_in_any_order(tmp_path, ends):
    timing, outcome = {"order": ["severity", "treated", *ends.split()]}, {"event": "died", "competing": "transplanted"}
    spec = study(tmp_path, ["msm", "cloned", "ipw"], data=DATA, timing=timing, outcome=outcome)
    assert_jackknife(spec, cohort(700, 2, months=3, competing=True, order=ends.split()))


def test_long_follow_up(tmp_path):
    spec = study(tmp_path, {"ipw": {"method": "ipw", "times": [3, 9]}}, data=DATA)
    assert_jackknife(spec, cohort(400, 1, months=12))


def test_three_levels(tmp_path):
    table = cohort(900, 3, months=2)
    doses = np.where(table["treated"], np.random.default_rng(1).choice(["low", "high"], table.height), "none")
    spec = study(
        tmp_path,
        {"msm": {"method": "pooled_logistic", "hazard": "treated + before"}, "ipw": ANALYSES["ipw"]},
        data=DATA,
        variables={"before": "lag(treated != 'none', fill=false)"},
        treatment={"levels": ["none", "low", "high"]},
        regimes={"never": "none", "low": "low", "up": ["low", "high"]},
    )
    assert_jackknife(spec, table.with_columns(treated=doses))


def test_grace_periods_and_free_decisions(tmp_path):
    spec = study(
        tmp_path,
        {"cloned": {"method": "pooled_logistic", "clone": True, "hazard": "regime + month"}, "ipw": ANALYSES["ipw"]},
        data=DATA,
        timing={"baseline": ["age"], "order": ["cd4", "treated", "died", "dropout"]},
        eligibility={"decision": "before == 0", "otherwise": 1},
        treatment={"model": "cd4", "numerator": None},
        censoring={"dropout": {"model": "cd4"}},
        regimes={
            "never": 0,
            "soon": {"start_when": "cd4 < 500", "grace": 1},
            "intended": {"treat": 0, "free_when": "month > 0"},
        },
    )
    names = {"quarter": "month", "therapy": "treated", "aids": "died", "lost": "dropout"}
    assert_jackknife(spec, when_to_start(900, 1, quarters=4).rename(names))
