"""A study of scheduled visits as short tables: the answer, and then what it assumes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.summaries.cells import Section, count, number, spread, with_interval
from riskset.report.summaries.visits_assumptions import assumptions
from riskset.results import Table
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.study import DROPPED, VisitStudy
from riskset.spec.visits.sweep import ignorable, is_sweep, table_name

MOST_VISITS, MOST_SETTINGS, MOST_TERMS = 8, 16, 16


def sections(result: Result) -> Iterator[Section]:
    study = result.study
    assert isinstance(study, VisitStudy)
    fitted = set(result.estimates["analysis"])
    names = [name for name in study.analyses if {name, ignorable(name)} & fitted]
    for name in names:
        if is_sweep(study.analyses[name]):
            yield from _sweep(result, study, name, result.tables[table_name(study, "sweep", name)])
        else:
            yield from _differences(result, study, name, _intervals(study, name))
            yield _means(result, study, name)
        if maxima := result.tables.get(table_name(study, "maxima", name)):
            rows = [[a, b, number(c), number(d)] for a, b, c, d in maxima.frame.head(MOST_SETTINGS).rows()]
            yield Section(maxima.title, ["fit", "contrast", "log-likelihood", "difference"], rows, maxima.note, 2)
    said: list[Sequence[str]] = []
    for name in names:
        section = assumptions(study, name)
        fresh = [row for row in section.rows if row not in said]
        above = [row[0] for row in section.rows if row in said and row[0] != "x"]
        yield replace(section, rows=fresh, note=f"As above: {', '.join(above)}. " * bool(above) + section.note)
        said += fresh
    yield from (_parameters(result, name) for name in names if not is_sweep(study.analyses[name]))
    yield _attendance(result, study)


def _times(study: VisitStudy) -> list[float]:
    return spread(study.timing.visits, MOST_VISITS)


def _intervals(study: VisitStudy, name: str) -> str:
    if not (plan := study.analyses[name].bootstrap):
        return ""
    return f"Percentile intervals from {plan.replicates:,} bootstrap replicates."


def _by_visit(result: Result, analysis: str, quantity: str) -> dict[str, dict[float, dict[str, Any]]]:
    found: dict[str, dict[float, dict[str, Any]]] = {}
    for row in result.pick(analysis, quantity).to_dicts():
        found.setdefault(row["group"], {})[row["time"]] = row
    return found


def _differences(result: Result, study: VisitStudy, name: str, note: str) -> Iterator[Section]:
    """Each arm against the first, with the ignorable fit beside it. A single arm has its means in their place."""
    quantity = "mean_difference" if result.pick(name, "mean_difference").height else "mean"
    beside = _by_visit(result, ignorable(name), quantity)
    header = [study.timing.index, "estimate (95% CI)", *["if ignorable (95% CI)"] * bool(beside)]
    for group, found in _by_visit(result, name, quantity).items():
        fits = [found, beside[group]] if beside else [found]
        rows = [[show(time), *(with_interval(each[time]) for each in fits)] for time in _times(study)]
        yield Section(f"{name}: mean {study.outcome.value}, {group}", header, rows, note)


def _means(result: Result, study: VisitStudy, name: str) -> Section:
    means, times = _by_visit(result, name, "mean"), _times(study)
    rows = [[arm, *(number(each[time]["estimate"]) for time in times)] for arm, each in means.items()]
    title = f"{name}: mean {study.outcome.value} at each {study.timing.index}, seen or not"
    return Section(title, [study.treatment.column, *map(show, times)], rows)


def _sweep(result: Result, study: VisitStudy, name: str, table: Table) -> Iterator[Section]:
    last = study.timing.visits[-1]
    terms = [each for each in table.frame.columns if each.startswith("outcome")]
    shifts = [each for each in table.frame.columns if each.startswith("shift[")]
    if table.frame.is_empty():
        yield from _differences(result, study, ignorable(name), _intervals(study, name))
    for (contrast,), frame in table.frame.partition_by("contrast", as_dict=True).items():
        own = [each for each in shifts if contrast == f"{each[6:-1]} vs {shifts[0][6:-1]}" or each == shifts[0]]
        shown = set(spread(range(frame.height), MOST_SETTINGS)) | {0, *frame["tipping_point"].arg_true()[:2]}
        rows = [
            [*(show(row[each]) for each in terms), *(_shift(row[each]) for each in own), with_interval(row)]
            for row in frame[sorted(shown)].to_dicts()
        ]
        alone = with_interval(_by_visit(result, ignorable(name), "mean_difference")[str(contrast)][last])
        rows.append(["ignorable", *[""] * (len(terms) + len(own) - 1), alone])
        title = f"{name}: {contrast} at {study.timing.index} {show(last)}, by the response's outcome coefficient"
        note = f"{_tipping_point(frame, terms)} {table.note} {_intervals(study, name)}".rstrip()
        yield Section(title, [*terms, *own, "difference (95% CI)"], rows, note, len(terms))


def _shift(value: float | None) -> str:
    return number(value and round(value, 5) + 0.0, 2)


def _tipping_point(frame: pl.DataFrame, terms: list[str]) -> str:
    if frame["lower"].has_nulls() and not frame["includes_zero"].any():
        return "No tipping point was found, but some of the values swept have no interval."
    if not frame["includes_zero"].any() and (frame["estimate"] > 0).n_unique() > 1:
        return (
            "The difference changes sign between the values swept: add values between them to find the tipping point."
        )
    if not frame["includes_zero"].any():
        return "No tipping point: the interval excludes zero at every value swept."
    if frame["includes_zero"].all():
        return "The interval includes zero at every value swept."
    tips = frame.filter("tipping_point").head(2).to_dicts()
    where = " and at ".join(", ".join(f"{each} = {show(tip[each])}" for each in terms) for tip in tips)
    if not any(tips[0][each] for each in terms):
        return f"The interval already includes zero at {where}."
    return f"Tipping point: going out from 0, the interval first includes zero at {where}."


def _parameters(result: Result, name: str) -> Section:
    """What links the outcome to the response. The other coefficients are left to estimates.csv."""
    found = result.pick(name, "coefficient", "sd", "correlation")
    links = pl.col("term").str.contains(r"^latent\[|^outcome$") & (pl.col("group") == "response")
    if not isinstance(result.study.analyses[name], SharedParameter):
        links = pl.col("term").str.contains(DROPPED)
    found = found.filter((pl.col("quantity") != "coefficient") | links)
    rows = [
        [
            row["group"]
            if row["quantity"] == "coefficient"
            else ", ".join(filter(None, [row["quantity"], row["group"]])),
            row["term"],
            with_interval(row),
        ]
        for row in found.head(MOST_TERMS).to_dicts()
    ]
    height = result.pick(name, "log_likelihood")["estimate"].item()
    note = f"Log-likelihood {height:,.2f}. Every parameter is in estimates.csv."
    return Section(f"{name}: what links outcome and response", ["", "term", "estimate (95% CI)"], rows, note, 2)


def _attendance(result: Result, study: VisitStudy) -> Section:
    seen, times = _by_visit(result, "cohort", "seen"), _times(study)
    sizes = dict(result.pick("cohort", "subjects").select("group", "estimate").rows())
    rows = [[arm, count(sizes[arm]), *(count(each[time]["estimate"]) for time in times)] for arm, each in seen.items()]
    excluded = result.pick("cohort", "excluded").select("term", "estimate").rows()
    note = "Excluded: " + ", ".join(f"{count(size)} by {name}" for name, size in excluded) + "." if excluded else ""
    header = [study.treatment.column, "subjects", *map(show, times)]
    return Section(f"Outcomes seen at each {study.timing.index}", header, rows, note)
