"""`design: visits`, from the study file to the estimates."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import riskset
from riskset.audit.findings import AuditError
from riskset.data.runners import runner_for
from riskset.data.source import read_parts, resolve
from riskset.designs import design_of
from riskset.errors import FitError, InputError
from riskset.report.summaries import sections_of
from riskset.results import KEYS
from support import ROOT, row, run, write_study
from visits_support import BINARY, CONTRAST, TRIAL, rules, simulate, study


@pytest.fixture
def fit(tmp_path):
    return lambda text, table=TRIAL, report=False: riskset.fit(write_study(tmp_path, text), table, report=report)


def same(a, b, columns=("estimate", "std_error"), tolerance=2e-5):
    a, b = (each.filter(pl.col("analysis").str.starts_with("fit")).select(*KEYS, *columns) for each in (a, b))
    assert a.height > 10
    assert_frame_equal(a, b, check_row_order=False, rel_tol=tolerance, abs_tol=tolerance)


EVERY_KIND = {
    "shared": (study(latent="effects: 1 + week, mean: risk", arm="model: risk"), TRIAL),
    "estimated": (study("formula: arm, latent: false, outcome: estimate", latent="covariance_by: arm"), TRIAL),
    "sweep": (study("formula: arm, latent: false, outcome: {treated: [-0.3, 0.3]}"), TRIAL),
    "binary": (study("formula: arm, pattern: intermittent, outcome: 0.5", more="family: binomial"), BINARY),
    "mixture": (study(None, "(arm + dropped) * week + risk"), TRIAL),
    "binary mixture": (study(None, "arm * week + dropped", more="family: binomial"), BINARY),
}


def test_a_balanced_trial_is_solved_by_hand(fit):
    """With no visit missed, the fit is the analysis of variance: within MS 2, and subject means 1 from their arm's."""
    y = [1, 3, 5, 3, 4, 6, 8, 6]
    table = pl.DataFrame({"id": np.repeat([1, 2, 3, 4], 2), "week": [0, 1] * 4, "y": y, "risk": 0})
    table = table.with_columns(arm=(pl.col("id") > 2).cast(int), y=pl.col("y") + 2 * (1 - pl.col("id") % 2))
    result = fit(study(outcome="arm").replace("0, 1, 2, 3, 4", "0, 1"), table)
    # Subject means are now 2, 6, 5 and 9, so their variance about the arm's is 4 = sd^2 + 2 / 2.
    assert row(result, "fit", "sd", term="residual")["estimate"] == pytest.approx(2**0.5)
    assert row(result, "fit", "sd", term="(Intercept)")["estimate"] == pytest.approx(3**0.5)
    difference = row(result, "fit", "mean_difference", group="1 vs 0", time=1)
    assert (difference["estimate"], difference["std_error"]) == pytest.approx((3, 2), rel=1e-5)
    assert "fits no response model" in " ".join(result.notes)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("pattern", ["dropout", "intermittent"])
def test_the_ignorable_fit_is_biased_and_the_joint_one_is_not(fit, family, pattern):
    text, table, truth = simulate(f"{family}_{pattern}", 4000)
    result = fit(text, table, report=True)
    for analysis, quantity, term, group, time, value in truth.rows():
        found = row(result, analysis, quantity, term=term, group=group, time=time)
        assert abs(found["estimate"] - value) < 3 * found["std_error"], found
    naive = row(result, "fit.ignorable", "mean", group="control", time=4)
    assert abs(naive["estimate"] - truth["truth"][0]) > 3.5 * naive["std_error"]
    assert not rules(result)
    cells = result.tables["calibration.fit"].frame
    z = (cells["observed"] - cells["predicted"]) / cells["std_error"]
    assert set(cells["quantity"]) == {"outcome", "response"}
    assert z.abs().max() < 3.5
    assert z.std() > 0.3


def test_calibration_shows_a_wrong_response_model(fit):
    table = simulate("gaussian_dropout", 1000)[1].filter((pl.col("week") < 3) | (pl.col("id") % 2 == 0))
    cells = fit(study(), table, report=True).tables["calibration.fit"].frame.filter(quantity="response", time=3)
    assert ((cells["predicted"] - cells["observed"]) / cells["std_error"]).min() > 4


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_counts_as_weights_equal_repeated_subjects(fit, tmp_path, kind):
    text, table = EVERY_KIND[kind]
    loaded = riskset.load(write_study(tmp_path, text))
    built = design_of(loaded).prepare(read_parts(loaded, resolve(loaded, table), runner_for()), ["fit"])[1]()
    sample = built.sample.resampled(3, range(2))
    resampled = pl.concat(built.fit(["fit"], False).refit(sample, ["fit"]))
    (units,) = sample.units.each(lambda each: each)
    copies = [
        (int(name), copy) for name, size in zip(units.names, units.counts[1], strict=True) for copy in range(int(size))
    ]
    repeated = table.join(pl.DataFrame(copies, ["id", "copy"], orient="row"), on="id")
    expected = fit(text, repeated.with_columns(id=pl.col("id") * 100 + pl.col("copy"))).estimates
    assert set(resampled["replicate"]) == {0, 1}
    same(resampled.filter(replicate=1), expected.filter(pl.col("quantity") != "tipping_point"), ["estimate"], 3e-4)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_row_order_ids_empty_rows_and_parts_alter_nothing(fit, monkeypatch, kind):
    text, table = EVERY_KIND[kind]
    text = text.replace("subject: id,", "subject: id, where: risk < 1.5")
    expected = fit(text, table, report=True)
    padded = table.select("id", "arm", "risk").unique().join(pl.DataFrame({"week": range(5)}), how="cross")
    padded = padded.join(table.select("id", "week", "y"), on=["id", "week"], how="left").with_columns(
        id=7 - pl.col("id")
    )
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 400)
    found = fit(text, padded.sample(fraction=1, shuffle=True, seed=1), report=True)
    same(found.estimates, expected.estimates)
    for name, each in expected.tables.items():
        assert_frame_equal(found.tables[name].frame, each.frame, rel_tol=1e-4, abs_tol=1e-4)
    assert found.rows().height == 5 * row(found, "cohort", "subjects")["estimate"]


def test_a_part_in_which_nobody_enters_is_harmless(fit, monkeypatch):
    text = study(
        latent="mean: risk, covariance_by: arm", arm="model: risk", top="eligibility: {entry: {low: risk < 0}}"
    )
    expected = fit(text)
    monkeypatch.setattr("riskset.data.cut.PART_ROWS", 250)
    found = fit(text, TRIAL.sort("risk", "week"), report=True)
    same(found.estimates, expected.estimates)
    excluded = TRIAL.filter(pl.col("risk") >= 0)["id"].n_unique()
    assert row(found, "cohort", "excluded", term="low")["estimate"] == excluded
    assert found.rows().height == 5 * (200 - excluded)
    completers = TRIAL.filter(pl.col("risk") < 0, week=4).height
    assert found.tables["attrition"].frame["remaining"].to_list() == [200, 200 - excluded, completers]


def test_units_alter_nothing(fit):
    text = study("formula: arm + risk, outcome: -0.2", latent="effects: 1 + week, mean: risk")
    moved = text.replace("-0.2", "-0.0002").replace("0, 1, 2, 3, 4", "2000, 2001, 2002, 2003, 2004")
    table = TRIAL.with_columns(pl.col("y") * 1000 + 5e4, pl.col("week") + 2000, pl.col("risk") * 365)
    a = row(fit(text), "fit", "mean_difference", **CONTRAST)
    b = row(fit(moved, table), "fit", "mean_difference", group=CONTRAST["group"], time=2004)
    assert (b["estimate"], b["std_error"]) == pytest.approx((1000 * a["estimate"], 1000 * a["std_error"]), rel=1e-4)


@pytest.mark.parametrize("kind", ["shared", "mixture"])
def test_copies_in_one_cluster_equal_a_weight(fit, kind):
    text = EVERY_KIND[kind][0]
    table = TRIAL.with_columns(w=(1 + pl.col("id") % 2) * 10.0, family="id")
    copies = pl.concat([table, table.filter(w=20).with_columns(pl.col("id") + 1000)])
    weighted = fit(text.replace("subject: id,", "subject: id, weight: w"), table).estimates
    clustered = fit(text.replace("subject: id,", "subject: id, cluster: family"), copies).estimates
    same(*(each.filter(pl.col("quantity") != "log_likelihood") for each in (weighted, clustered)))


def test_the_shares_of_a_mixture_add_their_sampling_error(fit):
    result = fit(study(None, "0 + arm:factor(dropped)"))
    cells = result.pick("fit", "coefficient").filter(pl.col("term").str.contains("control"))
    size = row(result, "cohort", "subjects", group="control")["estimate"]
    share = 1 - row(result, "cohort", "seen", group="control", time=4)["estimate"] / size
    mix, (stays, leaves) = np.array([1 - share, share]), cells["estimate"]
    variance = mix**2 @ cells["std_error"].to_numpy() ** 2 + (leaves - stays) ** 2 * share * (1 - share) / size
    mean = row(result, "fit", "mean", group="control", time=4)
    assert mean["estimate"] == pytest.approx(mix @ [stays, leaves])
    assert mean["std_error"] == pytest.approx(variance**0.5, rel=2e-3)


def test_a_sweep_names_its_fits_and_finds_the_tipping_point(fit):
    result = fit(study("formula: arm, latent: false, outcome: {treated: [0, -1.0, -4], control: [0, 1.50]}"))
    table = result.tables["sweep.fit"].frame
    assert table["analysis"][3] == "fit[outcome=treated:-1.0,control:1.50]"
    assert table["estimate"][0] == pytest.approx(
        row(result, "fit.ignorable", "mean_difference", **CONTRAST)["estimate"]
    )
    assert table["shift[treated]"][0] == pytest.approx(0, abs=1e-5)
    assert table["shift[treated]"][2] > 0.3 > -0.3 > table["shift[control]"][1]
    assert not table["includes_zero"][0]
    inside = table.filter(pl.col("lower") < 0, pl.col("upper") > 0).select("outcome[treated]", "outcome[control]")
    tip = [row(result, "fit", "tipping_point", term=term, **CONTRAST)["estimate"] for term in inside.columns]
    assert tuple(tip) == min(inside.rows(), key=np.linalg.norm)
    assert "first includes zero" in sections_of(result)[0].note


def test_a_sweep_tips_by_the_bootstrap_intervals(fit):
    result = fit(study("formula: arm, latent: false, outcome: {treated: [0, -4]}", more="bootstrap: {replicates: 6}"))
    for each in result.tables["sweep.fit"].frame.to_dicts():
        found = row(result, each["analysis"], "mean_difference", **CONTRAST)
        assert (each["lower"], each["upper"]) == (found["lower"], found["upper"])
        assert each["includes_zero"] == (found["lower"] <= 0 <= found["upper"])


def test_a_swept_fit_equals_the_same_fit_alone(fit):
    swept = fit(study("formula: arm, outcome: [0, -0.5]")).estimates.filter(analysis="fit[outcome=-0.5]")
    alone = fit(study("formula: arm, outcome: {control: -0.5, treated: -0.5}")).estimates
    alone = alone.filter(pl.col("analysis").str.contains("outcome="))
    same(*(each.with_columns(analysis=pl.lit("fit")) for each in (swept, alone)), tolerance=1e-4)


def test_an_earlier_outcome_alone_leaves_the_fit_ignorable(fit):
    result = fit(study("formula: arm + lag(y), latent: false"))
    joint, alone = (row(result, name, "mean_difference", **CONTRAST) for name in ("fit", "fit.ignorable"))
    assert joint["estimate"] == pytest.approx(alone["estimate"])
    assert row(result, "fit", "coefficient", term="lag(y)", group="response")["upper"] < 0


def test_listed_levels_set_the_reference_of_terms_and_contrasts(fit):
    table = TRIAL.with_columns(arm=pl.when(pl.col("id") % 3 == 0).then(pl.lit("other")).otherwise("arm"))
    result = fit(study(arm="levels: [treated, other, control], model: risk"), table, report=True)
    terms = [row(result, "fit", "coefficient", term=f"arm[control]{x}", group="outcome") for x in ("", ":week")]
    difference = row(result, "fit", "mean_difference", group="control vs treated", time=4)["estimate"]
    assert difference == pytest.approx(terms[0]["estimate"] + 4 * terms[1]["estimate"])
    assert set(result.pick("treatment", "coefficient")["group"]) == {"other", "control"}


def test_listed_numbers_set_the_reference_of_a_factor(fit):
    table = TRIAL.with_columns(arm=pl.col("id") % 3 + 1)
    result = fit(study("formula: factor(arm)", "factor(arm) + week", arm="levels: [3, 1, 2]"), table)
    effect = row(result, "fit", "coefficient", term="factor(arm)[1]", group="outcome")["estimate"]
    assert effect == pytest.approx(row(result, "fit", "mean_difference", group="1 vs 3", time=4)["estimate"])
    assert not result.notes
    assert "takes `arm` for a dose" in fit(study(None), table).notes[0]


def test_a_swept_level_may_be_spelt_as_in_the_data(fit):
    table, text = TRIAL.with_columns(arm=pl.col("arm") == "treated"), "formula: arm, latent: false, outcome: {KEYS}"
    fits = [fit(study(text.replace("KEYS", f"{key}: -1")), table) for key in ("1", "true", "1.0")]
    assert len({each.tables["sweep.fit"].frame["estimate"].round(8).item() for each in fits}) == 1
    with pytest.raises(InputError, match="listed twice"):
        fit(study(text.replace("KEYS", "1: 0, true: -1")), table)


def test_a_sweep_that_jumps_over_zero_says_so(fit):
    table = simulate("gaussian_dropout", 1000)[1].with_columns(pl.col("y") + (pl.col("arm") == "treated") * 0.6)
    result = fit(study("formula: arm, latent: false, outcome: {treated: [1, -3]}"), table)
    assert "changes sign" in sections_of(result)[0].note


def test_an_intermittent_pattern_without_returns_is_pointed_out(fit):
    text = study("formula: arm, pattern: intermittent, latent: false")
    assert "`pattern: dropout` suits" in fit(text).notes[0]
    assert not fit(text, BINARY).notes


def test_a_boundary_is_named_and_keeps_the_means(fit):
    centred = TRIAL.with_columns(pl.col("y") - pl.col("y").mean().over("id"))
    result = fit(study("formula: arm, latent: false"), centred)
    sd = row(result, "fit", "sd", term="(Intercept)")
    assert (rules(result), sd["estimate"], sd["std_error"]) == ({"latent-boundary"}, 0, None)
    assert row(result, "fit", "mean_difference", **CONTRAST)["std_error"] > 0


def test_a_small_variance_beside_a_large_one_is_no_boundary(fit):
    """Levels so far apart tell nothing of the slopes, however much further they are spread."""
    text = study(None, latent="effects: 1 + week")
    near, far = (fit(text, TRIAL.with_columns(pl.col("y") + size * pl.col("id").sin())) for size in (100, 2000))
    slopes = [row(each, "fit", "sd", term="week") for each in (near, far)]
    assert not rules(far)
    assert slopes[1]["estimate"] == pytest.approx(slopes[0]["estimate"], rel=0.01)
    assert slopes[1]["lower"] > 0.3


@pytest.mark.parametrize("size", [200, 5000])
def test_what_a_flat_likelihood_leaves_open_is_empty(fit, size):
    text = study("formula: arm, latent: false", latent="effects: 1 + week").replace("0, 1, 2, 3, 4", "0, 4")
    result = fit(text, simulate("gaussian_dropout", size)[1].filter(pl.col("week") % 4 == 0))
    assert "flat-likelihood" in rules(result)
    assert row(result, "fit", "sd", term="residual")["estimate"] is None
    assert row(result, "fit", "mean_difference", **CONTRAST)["std_error"] > 0


def test_a_visit_at_which_nobody_leaves_is_separation(fit):
    result = fit(study("formula: arm + factor(week)"), TRIAL.filter(pl.col("week").max().over("id") != 2))
    assert rules(result) == {"separation"}
    assert row(result, "fit", "coefficient", term="factor(week)[3]", group="response")["estimate"] is None
    assert row(result, "fit", "coefficient", term="factor(week)[2]", group="response")["std_error"] > 0


def test_a_visit_without_events_has_the_mean_0_and_fails_no_resample(fit):
    """One event at week 1 is missing from a third of the resamples."""
    lone = pl.col("id") == BINARY.filter(week=1)["id"][0]
    table = BINARY.with_columns(y=pl.when(pl.col("week") > 1).then("y").otherwise(lone & (pl.col("week") == 1)))
    result = fit(study(None, "arm + factor(week)", more="family: binomial, bootstrap: {replicates: 8}"), table)
    assert row(result, "fit", "mean", group="control", time=0)["estimate"] == 0
    assert row(result, "fit", "mean", group="control", time=1)["lower"] == 0
    assert result.tables["bootstrap"].frame["failed"].item() == 0
    assert "from 8 bootstrap replicates" in sections_of(result)[0].note


def poor_attenders(rate):
    """Three in ten miss visits at this rate, whatever their outcomes. Either sign of lambda explains that in part."""
    rng = np.random.default_rng(1)
    level = rng.normal(size=200)
    missed = rng.random((200, 5)) < np.where(rng.random((200, 1)) < 0.3, rate, 0.02)
    subject, visit = np.nonzero(~missed | (np.arange(5) == 0))
    y = 1.5 * level[subject] + rng.normal(size=len(visit))
    return pl.DataFrame({"id": subject, "week": visit, "y": y, "arm": subject % 2, "risk": 0})


def test_several_maxima_are_found_and_the_highest_is_kept(fit):
    result = fit(study("formula: arm, pattern: intermittent"), poor_attenders(0.85))
    heights = result.tables["maxima.fit"].frame["log_likelihood"]
    assert rules(result) == {"several-maxima"}
    assert heights[0] == 0 > heights[1]
    # The maximum next to the ignorable fit has a coefficient near 0.
    assert row(result, "fit", "coefficient", term="latent[(Intercept)]", group="response")["estimate"] > 2


def test_a_likelihood_without_a_maximum_is_refused(fit):
    with pytest.raises(FitError, match="has no maximum"):
        fit(study("formula: arm, pattern: intermittent"), poor_attenders(0.95))


def test_trying_the_starts_on_some_subjects_alters_nothing(fit, monkeypatch):
    text, table, _ = simulate("gaussian_dropout", 600)
    expected = fit(text, table).estimates
    monkeypatch.setattr("riskset.estimators.visits.likelihood.ENOUGH", 150)
    same(fit(text, table).estimates, expected)


def test_aliased_terms_are_dropped_and_named(fit):
    result = fit(study("formula: arm + risk", "arm * week + risk + I(2 * risk)", "mean: risk"))
    same(result.estimates, fit(study("formula: arm + risk", "arm * week + risk")).estimates)
    assert [note.split()[-1] for note in result.notes] == ["risk)`", "`risk`"]
    with pytest.raises(FitError, match=r"response\.formula"):
        fit(study("formula: arm", "arm * week + risk", "mean: risk"))


def test_poor_overlap_and_sparse_groups_are_found(fit):
    table = TRIAL.with_columns(arm=pl.when(pl.col("risk") + pl.col("id") % 3 / 5 > 0).then(1).otherwise(0))
    assert rules(fit(study(outcome="arm * week + I(risk > 1)", arm="model: risk"), table)) == {
        "poor-overlap",
        "sparse-groups",
    }


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        (study("formula: arm, outcome: guess"), InputError, "estimate"),
        (study("formula: arm, outcome: [1, 1.0]"), InputError, "distinct"),
        (study("formula: arm, outcome: {treatd: [1]}"), InputError, "did you mean `treated`"),
        (study(latent="mean: week"), InputError, "cannot use `week`"),
        (study(latent="effects: 0"), InputError, "no terms"),
        (study(latent="covariance_by: risk"), InputError, "more than 50 levels"),
        (study(latent="effects: factor(week)", more="family: binomial"), AuditError, "not 0 or 1"),
        (study("formula: arm, outcome: 1", latent="effects: factor(week)"), InputError, "at most 4"),
        (study().replace("3, 4", "4, 3"), InputError, "must rise"),
        (study(None, top="variables: {dropped: 1}"), InputError, "defines `dropped`"),
        (study("formula: arm, latent: false, outcome: 500"), FitError, "is per unit of `y`"),
        (study(None, "arm + dropped * factor(week)"), FitError, "cannot predict"),
        (study(arm="levels: [control, treated, other]"), FitError, "nobody in the cohort"),
        (study(data="where: risk > 99"), FitError, "nobody enters"),
    ],
)
def test_refusals(fit, text, error, words):
    with pytest.raises(error, match=words):
        fit(text)


def test_risk_sets_follow_the_pattern_of_seen_visits(tmp_path):
    table = pl.DataFrame({"id": [1, 1, 1, 2], "week": [1, 2, 3, 0], "y": [5.0, None, 6, None], "arm": 0, "risk": 0})
    path = write_study(tmp_path, study())
    riskset.build(path, table, out=tmp_path / "out")
    rows = pl.read_parquet(tmp_path / "out/private/visits.parquet").select(pl.col(pl.Boolean).cast(int), "source_row")
    assert rows["seen"].to_list() == [0, 1, 0, 1, 0] + [0] * 5
    assert rows["in_study"].to_list() == [1, 1, 1, 1, 0] + [0] * 5
    assert rows["at_risk.dropout"].to_list() == [0, 1, 1, 1, 1] + [0] * 5
    assert rows["at_risk.intermittent"].to_list() == [0, 1, 1, 1, 1] * 2
    assert rows["source_row"].is_null().sum() == 6
    assert riskset.trace(path, 1, table)[-1].frame["y"].to_list() == [None, 5, None, 6, None]


def test_the_example_prints_its_answer_and_assumptions():
    ran = run("fit", ROOT / "configs/blues.yaml", columns=80)
    said = " ".join(ran.output.split())
    assert ran.exit_code == 0
    assert "first includes zero at outcome[therapy] = -0.15" in said
    assert "cannot be tested" in said
    assert "f(r | b, arm)" in said
    assert "b is independent of arm, antidepressants and episode" in said
