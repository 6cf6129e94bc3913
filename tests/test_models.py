"""Formulas, likelihoods and quantiles. Coefficients are those of glm in R 4.2.2."""

import numpy as np
import polars as pl
import pytest

import riskset
from riskset.data.parts import Parts, Threads
from riskset.data.quantiles import quantiles, ranked
from riskset.numerics.families import Cloglog, Logit, Multinomial, Probit
from support import ROOT, write_study

TABLE = pl.read_csv(ROOT / "sample_data/two_decisions.csv").with_columns(
    band=pl.lit(pl.Series(["a", "b", "c"])).gather(pl.col("id") % 3), period=0
)


def fit(folder, formula, table=TABLE):
    text = f"""
    design: person_periods
    data: {{subject: id}}
    timing: {{index: period, baseline: [age, band, pressure_1], order: [drug_1]}}
    treatment: {{column: drug_1, model: "{formula}"}}
    """
    return riskset.fit(write_study(folder, text), table, report=False)


@pytest.mark.parametrize(
    ("formula", "last", "expected"),
    [
        (
            "ns(age, df=3) + bs(pressure_1, df=4)",
            "bs(pressure_1, df=4)[4]",
            [-1.6201885, -0.077044195, -0.202981, 0.095306523, -0.10146924, 2.5895593, 1.6207683, 9.4333064],
        ),
        (
            "poly(pressure_1, 2) * band",
            "poly(pressure_1, 2)[2]:band[c]",
            [-0.12653261, 18.889634, 2.1777755, -0.11178235, -0.073102042, 6.0303693, -4.7127219, 3.190478, 0.1467065],
        ),
        (
            "0 + band:age + factor(age > 60)",
            "band[c]:age",
            [-0.87802425, -0.95453223, 0.01324094, 0.011789861, 0.012169136],
        ),
        (
            "bs(age, knots=[50, 60], degree=2) + ns(pressure_1, knots=[150], boundary=[140, 160])",
            "ns(pressure_1, knots=[150], boundary=[140, 160])[2]",
            [-0.83344221, -0.010865018, -0.15225889, -0.062240698, 0.011111885, 1.6422088, 1.0927597],
        ),
    ],
)
def test_columns_are_those_of_r(tmp_path, formula, last, expected):
    found = fit(tmp_path, formula).pick("treatment", "coefficient")
    np.testing.assert_allclose(found["estimate"], expected, rtol=1e-6)
    assert found["term"][-1] == last


def test_a_reference_level_moves_the_intercept(tmp_path):
    first, other = (fit(tmp_path, each).pick("treatment", "coefficient") for each in ("band", "factor(band, ref='c')"))
    assert other["estimate"][0] == pytest.approx(first["estimate"][0] + first["estimate"][2])


def test_aliased_terms_are_dropped_later_ones_first_and_named(tmp_path):
    result = fit(tmp_path, "age + I(2 * age + 1) + band")
    assert result.pick("treatment", "coefficient")["term"].to_list() == ["(Intercept)", "age", "band[b]", "band[c]"]
    assert any("`I(2 * age + 1)`" in note for note in result.notes)


def test_a_separated_term_is_empty_and_the_rest_are_those_of_the_other_rows(tmp_path):
    table = TABLE.with_columns(drug_1=pl.col("drug_1") * (pl.col("band") != "c"))
    result, rest = fit(tmp_path, "age + band", table), fit(tmp_path, "age + band", table.filter(pl.col("band") != "c"))
    found, expected = (each.pick("treatment", "coefficient").select("estimate", "std_error") for each in (result, rest))
    assert "separation" in {finding.rule for finding in result.audit.findings}
    assert found.row(3) == (None, None)
    np.testing.assert_allclose(found[:3], expected, rtol=1e-6)


@pytest.mark.parametrize(("family", "predictors"), [(Logit, 1), (Probit, 1), (Cloglog, 1), (Multinomial, 3)])
def test_derivatives(family, predictors):
    rng = np.random.default_rng(1)
    eta, y = rng.normal(0, 1.5, (2, predictors, 50)), rng.integers(0, predictors + 1, (1, 50))
    here = family(eta, y)
    for j, step in enumerate(1e-6 * np.eye(predictors)):
        up, down = family(eta + step[:, None], y), family(eta - step[:, None], y)
        np.testing.assert_allclose(
            (up.log_probability() - down.log_probability()) / 2e-6, here.score()[:, j], atol=1e-6
        )
        np.testing.assert_allclose((down.score() - up.score()) / 2e-6, here.curvature()[:, j], atol=1e-6)
    every = [family(eta, np.full_like(y, level)) for level in range(predictors + 1)]
    np.testing.assert_allclose(sum(each.probability() for each in every), 1)
    mean = sum(each.probability()[:, None, None] * each.curvature() for each in every)
    np.testing.assert_allclose(here.expected_curvature(), mean, atol=1e-12)


def test_quantiles_over_parts_are_exact():
    rng, runner, levels = np.random.default_rng(1), Threads(1), [0, 0.01, 0.37, 0.5, 0.99, 1]
    values = [rng.normal(size=size).round(3) for size in (5000, 0, 1, 3000)]
    counts = [rng.poisson(1, len(each)) for each in values]
    plain, counted = (Parts(runner, runner.store(map(ranked, values, *more))) for more in ([], [counts]))
    np.testing.assert_allclose(quantiles(plain, levels), np.quantile(np.concatenate(values), levels), atol=1e-14)
    repeated = np.repeat(np.concatenate(values), np.concatenate(counts))
    np.testing.assert_allclose(quantiles(counted, levels), np.quantile(repeated, levels), atol=1e-14)
