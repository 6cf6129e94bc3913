"""What must not change an event-history result, for every estimator at once."""

import numpy as np
import polars as pl
import pytest

import riskset
from histories_support import KEYS, assert_same, cohort, study
from riskset.data.runners import runner_for
from riskset.data.source import read_parts
from riskset.designs import design_of
from riskset.results import stacked

TIMING = "entry: entry, baseline: [x, u]"


def analyses(unit=1.0, bootstrap=""):
    predict = (
        f"formula: x + u, predict: {{state: healthy, time: {2 * unit}, times: [{6 * unit}], at: {{x: 1, u: 0.5}}}}"
    )
    selected = "likelihood: selected, selected_in: [healthy, ill]"
    models = {
        "constant": f"constant, {predict}",
        "pieces": f"piecewise, cuts: [{4 * unit}], {predict}",
        "weibull": f"weibull, {predict}",
        "gompertz": f"gompertz, {predict}",
        "efron": f"cox, {predict}",
        "breslow": f"cox, ties: breslow, {predict}",
        "reset": f"cox, clock: reset, {predict}",
        "weibull_reset": "weibull, clock: reset, formula: x",
        "selected": f"gompertz, {selected}, formula: x",
    }
    every = {name: f"intensities, baseline: {keys}" for name, keys in models.items()} | {
        "curves": f"aalen_johansen, by: x, from_time: {2 * unit}, times: [{3 * unit}, {6 * unit}]",
        "landmark": f"aalen_johansen, from_time: {unit}, from_state: ill, times: [{unit}, {5 * unit}]",
    }
    return "{" + ", ".join(f"{name}: {{method: {keys}{bootstrap}}}" for name, keys in every.items()) + "}"


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    spec = study(tmp_path_factory.mktemp("study"), analyses(), TIMING, data="cluster: site, weight: w")
    return spec, cohort(), riskset.fit(spec, cohort())


def fitted(result):
    return result.estimates.filter(pl.col("analysis") != "cohort")


def assert_same_tables(a, b, names):
    for name in names:
        left, right = (each.tables[name].frame for each in (a, b))
        assert left.height and left.select(pl.col(pl.String)).equals(right.select(pl.col(pl.String)))
        np.testing.assert_allclose(*(each.select(pl.selectors.numeric()) for each in (left, right)), 1e-5, 1e-9)


def test_row_order_ids_parts_and_the_scale_of_weights_change_nothing(surveyed, monkeypatch):
    spec, table, expected = surveyed
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 60)
    table = table.sample(fraction=1, shuffle=True, seed=2).with_columns(id=1000 - pl.col("id"), w=pl.col("w") * 7)
    result = riskset.fit(spec, table)
    assert_same(result.estimates, expected.estimates)
    assert_same_tables(result, expected, expected.tables)


def test_a_drawn_prediction_ends_at_the_estimate(surveyed):
    *_, result = surveyed
    drawn = (
        result.tables["occupancy"]
        .frame.filter(pl.col("group").is_null(), time=6)
        .drop("group")
        .rename({"state": "group"})
    )
    both = drawn.join(result.estimates.filter(quantity="probability"), ["analysis", "group", "time"])
    assert both["analysis"].n_unique() == 7
    np.testing.assert_allclose(both["estimate", "std_error"], both["estimate_right", "std_error_right"], atol=1e-4)


def test_splitting_spells_changes_nothing(surveyed):
    spec, table, expected = surveyed
    middle = ((pl.col("start") + pl.col("stop")) / 2).alias("middle")
    # The halves meet only to within rounding, and some meet at a cut, an entry or another subject's event.
    halves = [table.with_columns(stop=middle, to="state"), table.with_columns(start=middle * (1 + 1e-13))]
    result = riskset.fit(spec, pl.concat(halves))
    assert_same(fitted(result), fitted(expected))
    assert_same_tables(result, expected, ["transitions", "assumptions", "occupancy", "cumulative", "baseline"])


@pytest.mark.parametrize("unit", [365.25, 0.1])
def test_the_unit_of_time_changes_only_what_has_one(surveyed, tmp_path, unit):
    _, table, expected = surveyed
    spec = study(tmp_path, analyses(unit), TIMING, data="cluster: site, weight: w")
    noise = 1 + np.random.default_rng(0).uniform(-1e-12, 1e-12, table.height)
    result = riskset.fit(spec, table.with_columns(pl.col("start", "stop", "entry") * unit * noise), report=False)
    quantity, weibull = pl.col("quantity"), pl.col("analysis").str.starts_with("weibull")
    per_time = (quantity == "rate") | ((quantity == "shape") & ~weibull)
    factor = (
        pl.when(per_time).then(unit).when(quantity.is_in(["exposure", "length_of_stay"])).then(1 / unit).otherwise(1)
    )
    kept = ~quantity.is_in(["log_likelihood", "log_rate"]) & ~(weibull & (quantity == "rate"))
    scaled = result.estimates.with_columns(pl.col("estimate", "std_error") * factor, time=pl.col("time") / unit)
    assert_same(scaled.filter(kept), expected.estimates.filter(kept))
    assert_same_tables(result, expected, ["assumptions"])


def test_nothing_before_entry_reaches_a_conditional_analysis(surveyed):
    spec, table, expected = surveyed
    names = [name for name, each in spec.analyses.items() if not {"clock", "likelihood"} & each.model_fields_set]
    cut = table.with_columns(start=pl.max_horizontal("start", "entry")).filter(pl.col("stop") > pl.col("start"))
    result = riskset.fit(spec, cut, only=names, report=False)
    assert_same(result.estimates, expected.estimates.filter(pl.col("analysis").is_in([*names, "cohort"])))


def test_a_resample_equals_a_fit_to_repeated_subjects(surveyed):
    spec, table, _ = surveyed
    names = list(spec.analyses)
    built = design_of(spec).prepare(read_parts(spec, table, runner_for(1)), names)[1]()
    batch = built.sample.resampled(3, range(5, 7))
    refitted = stacked(built.fit(names, diagnose=False).refit(batch, names)).filter(replicate=1)
    (units,) = batch.units.each(lambda each: each)
    counts = dict(zip(units.names.gather(units.cluster).cast(pl.Int64), units.counts[1], strict=True))
    copies = [
        table.filter(pl.col("site").replace_strict(counts) > copy).with_columns(pl.col("id", "site") + 1000 * copy)
        for copy in range(int(max(counts.values())))
    ]
    repeated = riskset.fit(spec, pl.concat(copies), report=False).estimates
    refitted = refitted.filter(pl.col("scale") != "count")
    assert set(refitted["analysis"]) == set(names)
    assert_same(refitted, repeated.join(refitted, KEYS, "semi", nulls_equal=True), ["estimate"], 1e-5)
    counted = ["events", "exposure", "at_risk", "log_likelihood", "subjects", "rows"]
    assert refitted.height == repeated.filter(~pl.col("quantity").is_in(counted)).height


def test_errors_by_cluster_are_the_infinitesimal_jackknife(tmp_path):
    table = cohort(120).with_columns(site=pl.col("id") % 3)
    spec = study(tmp_path, analyses(), TIMING, data="cluster: site, weight: w")
    result, step = fitted(riskset.fit(spec, table, report=False)), 1e-4
    # The three clusters' influences add up to 0, since scaling every weight changes nothing.
    nudged = (table.with_columns(w=pl.col("w") * (1 + step * (pl.col("site") == site))) for site in (0, 1))
    a, b = ((fitted(riskset.fit(spec, each, report=False))["estimate"] - result["estimate"]) / step for each in nudged)
    rows = result.with_columns(jackknife=(a**2 + b**2 + (a + b) ** 2).sqrt())
    rows = rows.filter(pl.col("std_error").is_not_null(), pl.col("quantity") != "hazard_ratio")
    # Efron's tied events share their mean weight, whose derivative the usual score residuals leave out.
    efron = pl.col("analysis").is_in(["efron", "reset"])
    for own, rtol in ((rows.filter(~efron), 2e-3), (rows.filter(efron), 0.1)):
        np.testing.assert_allclose(own["std_error"], own["jackknife"], rtol=rtol, atol=1e-6)
