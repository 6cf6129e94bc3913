"""An event-history result as short tables."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.summaries.cells import Section, count, number, spread, unrepeated, with_interval
from riskset.spec.histories.analyses import AalenJohansen, HistoryAnalysis, Intensities
from riskset.spec.histories.study import HistoryStudy

_ROWS = 18
_BASELINES = {"weibull": "Weibull", "gompertz": "Gompertz", "cox": "Cox"}
_EQUATIONS = {"weibull": "rate * shape * t^(shape - 1)", "gompertz": "rate * exp(shape * t)"}


def sections(result: Result) -> Iterator[Section]:
    study = result.study
    assert isinstance(study, HistoryStudy)
    for name in filter(set(result.estimates["analysis"]).__contains__, study.analyses):
        analysis = study.analyses[name]
        yield from _occupancy(result, study, name)
        if isinstance(analysis, Intensities):
            yield _intensities(result, study, name, analysis)
    yield _transitions(result)
    yield _cohort(result)


def describe_method(study: HistoryStudy, analysis: HistoryAnalysis) -> str:
    """An analysis's method, and where its intervals come from."""
    if isinstance(analysis, AalenJohansen):
        method, errors = "Aalen-Johansen", "jackknife errors"
    else:
        method = f"{_BASELINES.get(analysis.baseline, analysis.baseline)} intensities"
        method += f", {analysis.ties.capitalize()} ties" * (analysis.baseline == "cox")
        method += ", clock reset" * analysis.resets + ", selected likelihood" * analysis.selected
        errors = "sandwich errors" if study.data.cluster or study.data.weight else "model-based errors"
    if analysis.bootstrap:
        errors = f"percentile intervals from {analysis.bootstrap.replicates:,} bootstrap replicates"
    return f"{method}; {errors}"


def _occupancy(result: Result, study: HistoryStudy, name: str) -> Iterator[Section]:
    analysis, found = study.analyses[name], result.pick(name, "probability")
    if found.is_empty():
        return
    if isinstance(analysis, AalenJohansen):
        by, state, start = analysis.by, analysis.from_state, analysis.from_time
        note = f"{describe_method(study, analysis)}."
    else:
        assert analysis.predict
        by, state, start = None, analysis.predict.state, analysis.predict.time
        note = ", ".join(f"{key} = {show(value)}" for key, value in analysis.predict.at.items())
        note = f"Predicted at {note}." if note else ""
    if len(study.states.names) == 2:
        found = found.filter(group=study.states.names[0])
    times = found["time"].unique().sort().to_list()
    shown = spread(times, max(min(_ROWS * len(times) // found.height, 4), 1))
    extras = {"length_of_stay": "time in state (95% CI)", "at_risk": "at risk"}
    others = {(x["quantity"], x["term"], x["group"], x["time"]): x for x in result.pick(name, *extras).to_dicts()}
    extras = {quantity: header for quantity, header in extras.items() if any(key[0] == quantity for key in others)}
    rows = []
    for row in found.filter(pl.col("time").is_in(shown)).head(2 * _ROWS).to_dicts():
        stay, size = (others.get((x, row["term"], row["group"], row["time"])) for x in ("length_of_stay", "at_risk"))
        cells = {"length_of_stay": with_interval(stay), "at_risk": count(size["estimate"]) if size else ""}
        rows.append(
            [
                *[row["term"]] * bool(by),
                show(row["time"]),
                row["group"],
                with_interval(row),
                *(cells[each] for each in extras),
            ]
        )
    note += " estimates.csv has the rest." * (len(rows) < found.height)
    header = [*([by.text] if by else []), "time", "state", "probability (95% CI)", *extras.values()]
    title = f"{name}: states from {f'{state} at ' if state else ''}time {show(start)}"
    yield Section(title, header, unrepeated(rows, 1 + bool(by)), note.strip(), 2 + bool(by))


def _intensities(result: Result, study: HistoryStudy, name: str, analysis: Intensities) -> Section:
    found, rows = result.pick(name, "rate", "shape", "hazard_ratio"), []
    has_ratios = "hazard_ratio" in found["quantity"]
    # A spline says nothing term by term.
    kept = found.filter(~pl.col("term").fill_null("").str.contains(r"^(ns|bs|poly)\([^:]*$"))
    for (label,), own in kept.group_by("group", maintain_order=True):
        ratios, most = own.filter(quantity="hazard_ratio"), max(2 * _ROWS // len(study.states.moves), 4)
        baseline = own.filter(pl.col("quantity") != "hazard_ratio").head(max(most - ratios.height, 2))
        for row in [*ratios.head(most).to_dicts(), *baseline.to_dicts()]:
            piece = "" if row["time"] is None else f" from {show(row['time'])}"
            rows.append([label, row["term"] or row["quantity"] + piece, _estimate(row)])
    notes = ["Terms are hazard ratios"] * has_ratios
    notes += ["Rates are at covariates 0"] * (has_ratios and analysis.baseline != "cox")
    notes += [f"The baseline is {_EQUATIONS[analysis.baseline]}"] if analysis.baseline in _EQUATIONS else []
    likelihood = result.pick(name, "log_likelihood")["estimate"][0]
    notes.append(f"{'Partial log' if analysis.baseline == 'cox' else 'Log'}-likelihood {likelihood:,.2f}")
    notes += ["estimates.csv has the rest"] * (len(rows) < found.height)
    header = ["transition", "", "estimate (95% CI)"]
    return Section(
        f"{name}: {describe_method(study, analysis)}", header, unrepeated(rows, 1), ". ".join(notes) + ".", 2
    )


def _estimate(row: dict[str, Any]) -> str:
    """A rate can be of any size, so its limits keep their digits and not their decimals."""
    if row["quantity"] != "rate" or row["lower"] is None:
        return with_interval(row)
    return "{} ({}, {})".format(*(number(row[key]) for key in ("estimate", "lower", "upper")))


def _transitions(result: Result) -> Section:
    frame = result.tables["transitions"].frame
    early = bool(frame["before_entry"].sum())
    rows = [
        [row["transition"], count(row["events"]), number(row["exposure"]), *[count(row["before_entry"])] * early]
        for row in frame.to_dicts()
    ]
    return Section("Transitions after entry", ["transition", "events", "time at risk", *["left out"] * early], rows)


def _cohort(result: Result) -> Section:
    time = result.tables["person_time"].frame.select(pl.exclude("state").sum()).row(0, named=True)
    rows = [[f"excluded by {x['term']}", count(x["estimate"])] for x in result.pick("cohort", "excluded").to_dicts()]
    rows += [
        ["subjects at risk", count(result.pick("cohort", "subjects")["estimate"][0])],
        ["person-time recorded", number(time["recorded"])],
    ]
    losses = {"excluded": "of the excluded", "before_entry": "before entry", "absorbed": "in absorbing states"}
    rows += [[f"  less {label}", number(time[key])] for key, label in losses.items() if time[key]]
    return Section("Cohort", ["", ""], [*rows, ["person-time used", number(time["used"])]])
