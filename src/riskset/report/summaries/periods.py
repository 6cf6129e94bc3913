"""A person-period result as short tables."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.models.coding import INTERCEPT
from riskset.report.summaries.cells import Section, count, number, spread, unrepeated, with_interval
from riskset.spec.periods.analyses import Cox, PeriodAnalysis, SequentialRegression, Tmle
from riskset.spec.periods.study import PeriodStudy

_METHODS = {
    "pooled_logistic": "pooled logistic marginal structural model",
    "cox": "marginal structural Cox model",
    "ipw": "inverse probability weighting",
    "sequential_regression": "sequential regression",
    "tmle": "targeted minimum loss estimation",
}
_TERMS = 12


def sections(result: Result) -> Iterator[Section]:
    study = result.study
    assert isinstance(study, PeriodStudy)
    fitted = set(result.estimates["analysis"])
    names = [name for name in study.analyses if name in fitted]
    yield from _answer(result, study, names)
    for name in names:
        yield from _curves(result, study, name) if len(names) == 1 else ()
        yield from _ratios(result, study, name)
    if not names:
        yield from _treatment_model(result, study)
    yield from _support(result, study, names)
    yield _cohort(result, study)
    yield from _weights(result, study)


def describe_method(study: PeriodStudy, analysis: PeriodAnalysis) -> str:
    """An analysis's method, and where its intervals come from."""
    method = "cloned " * bool(getattr(analysis, "clone", False)) + _METHODS[analysis.method]
    if analysis.bootstrap:
        return f"{method}; percentile intervals from {analysis.bootstrap.replicates:,} bootstrap replicates"
    if isinstance(analysis, SequentialRegression):
        return f"{method}; no intervals"
    if isinstance(analysis, Tmle):
        return f"{method}; influence-curve variance"
    return (
        f"{method}; {'robust' if isinstance(analysis, Cox) or not study.is_stacked(analysis) else 'stacked'} variance"
    )


def common_time(result: Result, names: list[str]) -> float | None:
    """The latest time that the most analyses report."""
    rows = result.estimates.filter(pl.col("analysis").is_in(names), pl.col("quantity").is_in(["risk", "mean"]))
    times = rows.group_by("time").agg(pl.col("analysis").n_unique()).sort("analysis", "time")["time"]
    return times[-1] if len(times) else None


def _lookup(frame: pl.DataFrame, *keys: str) -> dict[tuple[Any, ...], dict[str, Any]]:
    return {tuple(row[key] for key in keys): row for row in frame.to_dicts()}


def _answer(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[Section]:
    """Every analysis's estimate of one quantity, side by side."""
    if (time := common_time(result, names)) is None:
        return
    what = "risk" if study.outcome.event else "mean"
    found = _lookup(result.estimates.filter(pl.col("time") == time), "analysis", "quantity", "group")
    shown = [name for name in names if any(key[:2] == (name, what) for key in found)]
    when = f"{'by the end of' if study.outcome.event else 'at'} {study.timing.index} {show(time)}"
    observed = found.get(("observed", what, None))
    notes = [f"{name}: {describe_method(study, study.analyses[name])}." for name in shown]
    notes += [f"Under the treatment that was given, the {what} is {with_interval(observed)}."] if observed else []
    side = len(shown) > 1
    rows = [
        [regime, *[name] * side, with_interval(found[name, what, regime])]
        + [with_interval(found.get((name, "competing_risk", regime)))] * bool(study.outcome.competing)
        for regime in study.regimes
        for name in shown
        if (name, what, regime) in found
    ]
    header = ["regime", *["analysis"] * side, f"{what} (95% CI)", *filter(None, [study.outcome.competing])]
    yield Section(f"{what.capitalize()} of {study.outcome_column} {when}", header, unrepeated(rows), "", 1 + side)
    contrasts = dict.fromkeys(group for name, quantity, group in found if quantity == f"{what}_difference")
    quantities = ["risk_difference", "risk_ratio"] if study.outcome.event else ["mean_difference"]
    rows = [
        [group, *[name] * side, *(with_interval(found[name, quantity, group]) for quantity in quantities)]
        for group in contrasts
        for name in shown
        if (name, quantities[0], group) in found
    ]
    header = ["", *["analysis"] * side, *(quantity.replace("_", " ") for quantity in quantities)]
    yield Section("Contrasts" if rows else "Methods", header, unrepeated(rows), " ".join(notes), 1 + side)


def _curves(result: Result, study: PeriodStudy, name: str) -> Iterator[Section]:
    risks = result.pick(name, "risk")
    times, regimes = spread(risks["time"].unique().sort().to_list(), 4), risks["group"].unique(maintain_order=True)
    if len(times) > 1:
        found = _lookup(risks, "group", "time")
        rows = [[regime, *(number(found[regime, time]["estimate"]) for time in times)] for regime in regimes]
        yield Section("Risk over time", [study.timing.index, *map(show, times)], rows)


def _ratios(result: Result, study: PeriodStudy, name: str) -> Iterator[Section]:
    for quantity, note in (
        ("odds_ratio", "These compare the odds of the event within a period, not risks."),
        ("hazard_ratio", ""),
    ):
        if (found := result.pick(name, quantity)).height:
            # Splines of time and the like say nothing term by term.
            found = found.filter(~pl.col("term").str.contains(r"^(ns|bs|poly)\([^:]*$"))
            what = quantity.replace("_", " ")
            more = f" estimates.csv has all {found.height} terms." * (found.height > _TERMS)
            rows = [[row["term"], with_interval(row)] for row in found.head(_TERMS).to_dicts()]
            method = (
                "" if study.regimes_of(study.analyses[name]) else f" A {describe_method(study, study.analyses[name])}."
            )
            yield Section(
                f"{what.capitalize()}s of {name}", ["term", f"{what} (95% CI)"], rows, (note + method + more).strip()
            )


def _treatment_model(result: Result, study: PeriodStudy) -> Iterator[Section]:
    found = result.pick("treatment", "coefficient")
    if found.height:
        labels = [name for name in ("time", "group") if found[name].count()]
        shown = found.filter(pl.col("term") != INTERCEPT) if found.height > 2 * _TERMS else found
        rows = [
            [*(show(row[key]) for key in labels), row["term"], with_interval(row)]
            for row in shown.head(2 * _TERMS).to_dicts()
        ]
        note = f"estimates.csv has all {found.height} coefficients." if found.height > 2 * _TERMS else ""
        title = f"The {study.treatment.link} model of {study.treatment.column}, among eligible decisions"
        yield Section(title, [*labels, "term", "coefficient (95% CI)"], rows, note, len(labels) + 1)


def _support(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[Section]:
    if "support" not in result.tables:
        return
    frame = result.tables["support"].frame
    events = pl.col("events").sum() if "events" in frame else pl.lit(None)
    last = frame.group_by("analysis", "regime", maintain_order=True).agg(pl.exclude("events").last(), events=events)
    rows = [
        [
            row["analysis"],
            row["regime"],
            *(count(row[key]) for key in ("followers", "effective_size", "events")),
            number(row["max_weight"]),
            f"{row['share_capped'] or 0:.0%}",
        ]
        for row in last.to_dicts()
    ]
    header = ["analysis", "regime", "followers", "effective", "all events", "top weight", "capped"]
    yield Section("Support in the last period asked for", header, unrepeated(rows), labels=2)


def _cohort(result: Result, study: PeriodStudy) -> Section:
    labels = {"subjects": "subjects entered", "rows": "periods at risk", "events": study.outcome.event}
    labels |= {"competing_events": study.outcome.competing, "censored": "censored by", "excluded": "excluded by"}
    found = result.pick("cohort", "excluded").to_dicts() + result.pick("cohort", *list(labels)[:-1]).to_dicts()
    rows = [[" ".join(filter(None, [labels[row["quantity"]], row["term"]])), count(row["estimate"])] for row in found]
    rows.append(["eligible decisions", count(float(result.pick("treatment", "eligible")["estimate"].sum()))])
    assigned = result.pick("treatment", "assigned").group_by("group", maintain_order=True).agg(pl.sum("estimate"))
    rows += [[f"  {study.treatment.column} = {level}", count(size)] for level, size in assigned.rows()[1:]]
    return Section("Cohort", ["", ""], rows)


def _weights(result: Result, study: PeriodStudy) -> Iterator[Section]:
    quantities = ["mean", "sd", "min", "max", "effective_size"]
    found = _lookup(result.pick("weights", *quantities), "time", "quantity")
    if not found or not (study.treatment.numerator or "support" not in result.tables):
        return
    times = sorted({time for time, _ in found if time is not None})
    rows = [
        [
            "all" if time is None else show(time),
            *(number(found[time, quantity]["estimate"]) for quantity in quantities[:-1]),
            count(found[time, "effective_size"]["estimate"]),
        ]
        for time in [*spread(times, 3), None]
    ]
    limits = study.weights.truncate
    note = f"Capped at the {limits[0]:g} and {limits[1]:g} quantiles." if limits else ""
    yield Section("Weights", [study.timing.index, *quantities[:-1], "effective size"], rows, note)
