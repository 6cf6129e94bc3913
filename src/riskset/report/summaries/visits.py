"""A study of scheduled visits as short tables: the answer, and then what it assumes."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.summaries.cells import Section, count, number, spread, with_interval
from riskset.report.summaries.visits_assumptions import assumptions
from riskset.results import Table
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.study import VisitStudy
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
            yield _means(result, study, name)
        if maxima := result.tables.get(table_name(study, "maxima", name)):
            rows = [[a, b, number(c), number(d)] for a, b, c, d in maxima.frame.head(MOST_SETTINGS).rows()]
            yield Section(maxima.title, ["fit", "contrast", "log-likelihood", "difference"], rows, maxima.note, 2)
    for name in names:
        yield assumptions(study, name)
        if name in fitted:
            yield _parameters(result, name)
    yield _attendance(result, study)


def _times(study: VisitStudy) -> list[float]:
    return spread(study.timing.visits, MOST_VISITS)


def _by_visit(result: Result, analysis: str, quantity: str) -> dict[str, dict[float, dict[str, Any]]]:
    found: dict[str, dict[float, dict[str, Any]]] = {}
    for row in result.pick(analysis, quantity).to_dicts():
        found.setdefault(row["group"], {})[row["time"]] = row
    return found


def _means(result: Result, study: VisitStudy, name: str) -> Section:
    """Each arm's difference from the first, with the ignorable fit's beside it."""
    means, contrasts = _by_visit(result, name, "mean"), _by_visit(result, name, "mean_difference")
    beside = _by_visit(result, ignorable(name), "mean_difference" if contrasts else "mean")
    index, (first, *arms) = study.timing.index, means
    header = [
        index,
        first,
        *arms[:1],
        "difference (95% CI)" if contrasts else "95% CI",
        *["if ignorable"] * bool(beside),
    ]
    rows = []
    for arm, (contrast, found) in zip(arms or [first], (contrasts or means).items(), strict=True):
        for time in _times(study):
            shown = [number(means[each][time]["estimate"]) for each in dict.fromkeys([first, arm])]
            row = [
                show(time),
                *shown,
                with_interval(found[time]),
                *([with_interval(beside[contrast][time])] if beside else []),
            ]
            rows.append([arm if time == _times(study)[0] else "", *row] if len(arms) > 1 else row)
    if len(arms) > 1:
        header = [study.treatment.column, index, first, "mean", *header[3:]]
    kind = "mean" if study.analyses[name.removesuffix(".ignorable")].family == "gaussian" else "probability of"
    title = f"{name}: {kind} {study.outcome.value} by {study.treatment.column}, had nobody missed a visit"
    return Section(title, header, rows, labels=1 + (len(arms) > 1))


def _sweep(result: Result, study: VisitStudy, name: str, table: Table) -> Iterator[Section]:
    last = study.timing.visits[-1]
    terms = [each for each in table.frame.columns if each.startswith("outcome")]
    shifts = [each for each in table.frame.columns if each.startswith("shift[")]
    if table.frame.is_empty():
        yield _means(result, study, ignorable(name))
    for (contrast,), frame in table.frame.partition_by("contrast", as_dict=True).items():
        own = [each for each in shifts if contrast == f"{each[6:-1]} vs {shifts[0][6:-1]}" or each == shifts[0]]
        shown = set(spread(range(frame.height), MOST_SETTINGS)) | {0, *frame["tipping_point"].arg_true()[:2]}
        rows = [
            [*(show(row[each]) for each in terms), *(_shift(row[each]) for each in own), with_interval(row)]
            for row in frame[sorted(shown)].to_dicts()
        ]
        alone = with_interval(_by_visit(result, ignorable(name), "mean_difference")[str(contrast)][last])
        rows.append(["ignorable", *[""] * (len(terms) + len(own) - 1), alone])
        title = f"{name}: {study.outcome.value}, {contrast} at {study.timing.index} {show(last)}, as the response depends on it"
        note = f"{_tipping_point(frame, terms)} {table.note}"
        yield Section(title, [*terms, *own, "difference (95% CI)"], rows, note, len(terms))


def _shift(value: float | None) -> str:
    return number(value and round(value, 5), 2)


def _tipping_point(frame: pl.DataFrame, terms: list[str]) -> str:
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
    """What links the outcome to the response. The outcome's coefficients are left to estimates.csv."""
    found = result.pick(name, "coefficient", "sd", "correlation")
    if isinstance(result.study.analyses[name], SharedParameter):
        found = found.filter((pl.col("quantity") != "coefficient") | (pl.col("group") != "outcome"))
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
    return Section(f"{name}: parameters", ["", "term", "estimate (95% CI)"], rows, note, 2)


def _attendance(result: Result, study: VisitStudy) -> Section:
    seen, times = _by_visit(result, "cohort", "seen"), _times(study)
    sizes = dict(result.pick("cohort", "subjects").select("group", "estimate").rows())
    rows = [[arm, count(sizes[arm]), *(count(each[time]["estimate"]) for time in times)] for arm, each in seen.items()]
    excluded = result.pick("cohort", "excluded").select("term", "estimate").rows()
    note = "Excluded: " + ", ".join(f"{count(size)} by {name}" for name, size in excluded) + "." if excluded else ""
    header = [study.treatment.column, "subjects", *map(show, times)]
    return Section(f"Outcomes seen at each {study.timing.index}", header, rows, note)
