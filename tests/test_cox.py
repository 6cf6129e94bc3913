"""The Cox kernel, against R's survival 3.5-3 and against itself."""

import numpy as np
import polars as pl
import pytest

import riskset
from histories_support import assert_same, cohort, found, study
from riskset.data.runners import runner_for
from riskset.data.source import read_parts
from riskset.designs import design_of
from riskset.results import stacked
from support import ROOT, row, write_study

CHANNING = pl.read_csv(ROOT / "sample_data/channing.csv").with_columns(
    w=1 + pl.col("id") % 3, g=pl.col("id") % 50, u=pl.col("id") % 7
)
# coxph(Surv(entry_months, exit_months, died) ~ sex + u); survfit() of it; its score test of adding entry_months;
# cox.zph() with the events' midranks as the transform; and coxph() with weights = w and cluster = g.
SURVIVAL = {
    "efron": {
        "model": [0.32543916926, -0.02373731093, 0.17342212714, 0.03663413366],
        "alive": [0.4903520696, 0.0634452900],
        "tests": [2.810324921, 1.92081709870, 1.82155167623, 0.06056867301],
        "robust": [0.37905119767, -0.02282360367, 0.13637499913, 0.04418333029],
    },
    "breslow": {
        "model": [0.32505165862, -0.02394683392, 0.17343155240, 0.03663734133],
        "alive": [0.49090253444, 0.06343446815],
        "tests": [2.81944157, 1.9267889219, 1.8315648193, 0.0570200333],
        "robust": [0.37942090199, -0.02330287623, 0.13575128321, 0.04403197187],
    },
}
MSM = """
    design: person_periods
    data: {subject: id}
    timing: {index: period, baseline: [age], order: [marker, treated, died]}
    treatment: {column: treated, model: age + marker, numerator: age}
    outcome: {event: died}
    analyses:
      efron: {method: cox, hazard: treated + age}
      breslow: {method: cox, hazard: treated + age + period, ties: breslow}
"""


@pytest.mark.parametrize("ties", SURVIVAL)
def test_agreement_with_survival(tmp_path, ties):
    predict = "predict: {state: alive, time: 816, times: [1000], at: {sex: male, u: 2}}"
    model = f"{{fit: {{method: intensities, baseline: cox, ties: {ties}, formula: sex + u, {predict}}}}}"
    timing = "start: entry_months, stop: exit_months, baseline: [sex, u]"
    states = "{initial: alive, to: died, censored: [0], labels: {1: dead}, transitions: {alive: [dead]}}"
    for kind, data in (("robust", "weight: w, cluster: g"), ("model", "")):
        result = riskset.fit(study(tmp_path, model, timing, states, data), CHANNING, report=False)
        rows = result.pick("fit", "coefficient")
        np.testing.assert_allclose([*rows["estimate"], *rows["std_error"]], SURVIVAL[ties][kind], rtol=1e-6)
    alive = row(result, "fit", "probability", group="alive", time=1000)
    np.testing.assert_allclose([alive["estimate"], alive["std_error"]], SURVIVAL[ties]["alive"], rtol=1e-6)
    np.testing.assert_allclose(result.tables["assumptions"].frame["chi_squared"], SURVIVAL[ties]["tests"], rtol=1e-5)


def test_the_shortcuts_for_many_rows_change_nothing(tmp_path, monkeypatch):
    spec = study(
        tmp_path, "{fit: {method: intensities, baseline: cox, formula: x + u}}", "entry: entry, baseline: [x, u]"
    )
    table = cohort(3000)
    expected = riskset.fit(spec, table, report=False).estimates
    monkeypatch.setattr("riskset.models.basis.Basis.is_large", property(lambda basis: basis.size > 500))
    monkeypatch.setattr("riskset.models.cox._KEPT_CELLS", 0)
    monkeypatch.setattr("riskset.models.cox._COARSE_TIMES", 20)
    assert_same(riskset.fit(spec, table, report=False).estimates, expected)


def periods(n=300):
    rng = np.random.default_rng(1)
    marker, age = rng.normal(size=(n, 4)), rng.normal(size=(n, 1)).repeat(4, axis=1)
    treated = rng.random((n, 4)) < 1 / (1 + np.exp(-marker))
    died = rng.random((n, 4)) < 1 / (1 + np.exp(2 - 0.5 * marker + treated - 0.3 * age))
    subject, period = np.nonzero(died.cumsum(axis=1) - died == 0)
    columns = {"marker": marker, "age": age, "treated": treated.astype(int), "died": died.astype(int)}
    return pl.DataFrame({"id": subject, "period": period} | {name: x[subject, period] for name, x in columns.items()})


def test_a_function_of_time_is_absorbed_by_the_baseline(tmp_path):
    result = riskset.fit(write_study(tmp_path, MSM), periods(), report=False)
    plain = riskset.fit(write_study(tmp_path, MSM.replace(" + period", "")), periods(), report=False)
    assert row(result, "breslow", "coefficient", term="period")["estimate"] is None
    assert_same(result.pick("breslow", "coefficient").head(2), plain.pick("breslow", "coefficient"))
    assert "separation" not in found(result.audit)
    assert "the hazard of `breslow` cannot tell `period` from its baseline" in result.notes


def test_a_resample_of_a_marginal_model_equals_a_fit_to_repeated_subjects(tmp_path):
    spec, table, names = riskset.load(write_study(tmp_path, MSM)), periods(), ["efron", "breslow"]
    built = design_of(spec).prepare(read_parts(spec, table, runner_for(1)), names)[1]()
    batch = built.sample.resampled(1, range(2))
    refitted = stacked(built.fit(names, diagnose=False).refit(batch, names)).filter(replicate=1)
    (units,) = batch.units.each(lambda each: each)
    counts = pl.col("id").replace_strict(units.names.cast(pl.Int64), units.counts[1])
    copies = [table.filter(counts > copy).with_columns(pl.col("id") + 1000 * copy) for copy in range(10)]
    repeated = riskset.fit(spec, pl.concat(copies), report=False).estimates
    wanted = pl.col("analysis").is_in(names) & (pl.col("quantity") != "rows")
    assert_same(refitted, repeated.filter(wanted), ["estimate"], 1e-4)
