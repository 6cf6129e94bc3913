"""The question of an event-history study, and its answer, in plain words."""

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.curves import by
from riskset.report.formats import counted
from riskset.report.page.words import code, estimate, joined, named, percent, total
from riskset.report.summaries.cells import number
from riskset.spec.histories.analyses import AalenJohansen, Intensities
from riskset.spec.histories.study import HistoryStudy

MOST_TOLD = 4
BY_TERM = ~pl.col("term").str.contains(r"(^|:)(ns|bs|poly)\(")
"""A spline says nothing term by term."""


def question(study: HistoryStudy) -> str:
    states, models = study.states, [each for each in study.analyses.values() if isinstance(each, Intensities)]
    way = f"between {named(states.names)}"
    if states.transient == 1:
        way = f"from {code(states.names[0])} to {named(states.names[1:], 'or')}"
    covariates = dict.fromkeys(x.text for each in models for formula in each.formula.values() for x in formula.inputs)
    return f"How fast do subjects move {way}{f', and how does that vary with {named(covariates)}' * bool(covariates)}?"


def data(result: Result, study: HistoryStudy) -> str:
    time = number(float(result.pick("cohort", "exposure")["estimate"].sum()))
    return (
        f"{counted(total(result, 'subjects'), 'subject')}, with {counted(total(result, 'events'), 'transition')} in "
        f"{time} {f'person-{study.timing.unit}' if study.timing.unit else 'units of person-time'} at risk."
    )


def answer(result: Result, study: HistoryStudy, names: list[str]) -> list[str]:
    occupancies = [text for name in names if (text := _occupancy(result, study, name))]
    ratios = [text for name in names if (text := _ratios(result, name))]
    said = occupancies[:1] + ratios[:1] or [text for name in names if (text := _rates(result, name))][:1]
    return said or [
        "The results are below." if names else "The study has no analysis, so its cohort is only described."
    ]


def start_of(study: HistoryStudy, name: str) -> str:
    """Whom an analysis's probabilities are for."""
    analysis = study.analyses[name]
    if isinstance(analysis, AalenJohansen):
        if analysis.from_state:
            return f"those in {code(analysis.from_state)} at time {show(analysis.from_time)}"
        return f"those first under observation from time {show(analysis.from_time)}"
    assert analysis.predict
    values = named(f"{key} = {show(value)}" for key, value in analysis.predict.at.items())
    return (
        f"a subject{f' with {values}' * bool(values)} who {'enters' if analysis.resets else 'is in'} "
        f"{code(analysis.predict.state)} at time {show(analysis.predict.time)}"
    )


def _occupancy(result: Result, study: HistoryStudy, name: str) -> str:
    found, analysis = result.pick(name, "probability").drop_nulls("estimate"), study.analyses[name]
    if found.is_empty():
        return ""
    found, states = found.filter(pl.col("time") == pl.max("time")), study.states.names
    survival = len(states) == 2
    found = found.filter(group=states[0]) if survival else found
    if len(states) > MOST_TOLD:
        found = found.sort("term", "estimate", descending=[False, True])
    split = analysis.by.text if isinstance(analysis, AalenJohansen) and analysis.by else ""
    groups = list(by(found, "term").items())[: MOST_TOLD if survival else 2]
    told = [
        f"where {code(split)} is {code(value)}, " * bool(split)
        + joined(percent(x) + f" for {code(x['group'])}" * (not survival) for x in rows.head(MOST_TOLD).to_dicts())
        for value, rows in groups
    ]
    more = " The results below have the rest." * (found.height > sum(min(rows.height, MOST_TOLD) for _, rows in groups))
    return (
        f"In the analysis {code(name)}, for {start_of(study, name)}, the probability of being in "
        f"{code(states[0]) if survival else 'each state'} at time {show(found['time'][0])} is"
        f"{':' * bool(split)} {'; '.join(told)}.{more}"
    )


def _ratios(result: Result, name: str) -> str:
    found = result.pick(name, "hazard_ratio").filter(BY_TERM).drop_nulls("estimate")
    told = [f"{estimate(x)} for {code(x['term'])} on {code(x['group'])}" for x in found.head(MOST_TOLD).to_dicts()]
    return (
        f"In the analysis {code(name)}, the hazard ratio is {joined(told)}"
        f"{f'; the results below have {found.height - MOST_TOLD:,} more' * (found.height > MOST_TOLD)}. A hazard ratio "
        "compares rates among those at risk, for one unit of the term or against its reference level. It is not a "
        "ratio of probabilities."
    ) * bool(told)


def _rates(result: Result, name: str) -> str:
    analysis = result.study.analyses[name]
    if not isinstance(analysis, Intensities) or analysis.baseline != "constant" or analysis.formula:
        return ""
    told = [f"{estimate(row)} for {code(row['group'])}" for row in result.pick(name, "rate").head(MOST_TOLD).to_dicts()]
    return f"In the analysis {code(name)}, the rate per unit of time at risk is {joined(told)}."
