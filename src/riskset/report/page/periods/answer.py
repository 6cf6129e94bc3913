"""The question of a person-period study, and its answer, in plain words."""

import polars as pl

from riskset.designs.result import Result
from riskset.language.formula import label_of
from riskset.language.values import show
from riskset.report.formats import counted
from riskset.report.page.words import Row, code, compatible, estimate, joined, named, percent, total
from riskset.report.summaries.cells import number
from riskset.report.summaries.periods import common_time
from riskset.spec.periods.analyses import Cox, PooledLogistic
from riskset.spec.periods.study import PeriodStudy

MOST_TOLD = 3


def question(study: PeriodStudy) -> str:
    treatment, outcome = code(study.treatment.column), code(study.outcome_column)
    if not study.analyses:
        return f"Among those for whom a decision exists, who gets {treatment}, and when?"
    regimes = dict.fromkeys(regime for each in study.analyses.values() for regime in study.regimes_of(each))
    if not regimes:
        return f"What is the effect of {treatment} on the hazard of {outcome}?"
    what = f"the risk of {outcome}" if study.outcome.event else f"the mean of {outcome}"
    return f"What would {what} be if, for everyone, {treatment} followed the regime {named(regimes, 'or')}?"


def data(result: Result, study: PeriodStudy) -> str:
    counts = [counted(round(result.pick("treatment", "eligible")["estimate"].sum()), "treatment decision")]
    for quantity, column in (("events", study.outcome.event), ("competing_events", study.outcome.competing)):
        counts += [f"{counted(total(result, quantity), quantity[:-1].replace('_', ' '))} ({code(column)})"] * bool(
            column
        )
    return f"{counted(total(result, 'subjects'), 'subject')}, with {joined(counts)}."


def main_quantity(study: PeriodStudy) -> str:
    return "risk" if study.outcome.event else "mean"


def when(study: PeriodStudy, time: float) -> str:
    return f"{'by the end of' if study.outcome.event else 'at'} {study.timing.index} {show(time)}"


def answer(result: Result, study: PeriodStudy, names: list[str]) -> list[str]:
    if not names:
        return [_assignments(result, study)]
    if (time := common_time(result, names)) is None:
        return [_ratios(result, study, name) for name in names[:MOST_TOLD]]
    found, what = result.estimates.filter(time=time), main_quantity(study)
    first, *others = (name for name in names if found.filter(analysis=name, quantity=what).height)
    rows = {(row["quantity"], row["group"]): row for row in found.filter(analysis=first).to_dicts()}
    reference, *regimes = study.regimes_of(study.analyses[first])
    told = percent if study.outcome.event else estimate
    said = [
        f"If the assumptions below hold, the {what} of {code(study.outcome_column)} {when(study, time)} would be "
        f"{told(rows[what, reference])} under {code(reference)}."
    ]
    for regime in regimes[:MOST_TOLD]:
        contrast = _contrast(rows, what, f"{regime} vs {reference}")
        said.append(f"Under {code(regime)} it would be {told(rows[what, regime])}: {contrast}")
    rivals = [
        f"{percent(rows['competing_risk', regime])} under {code(regime)}"
        for regime in [reference, *regimes[:MOST_TOLD]]
        if ("competing_risk", regime) in rows
    ]
    said += [f"The risk of the competing {code(study.outcome.competing)} would be {joined(rivals)}."] * bool(rivals)
    if len(regimes) > MOST_TOLD:
        said.append(f"The results below have {counted(len(regimes) - MOST_TOLD, 'more regime')}.")
    if len(names) > 1:
        contrast = f"{regimes[0]} vs {reference}" if regimes else ""
        beside = found.filter(pl.col("analysis").is_in(others), quantity=f"{what}_difference", group=contrast)
        values = [
            f"{code(row['analysis'])} gives {_difference(row, what)}" for row in beside.head(MOST_TOLD).to_dicts()
        ]
        compared = f" For {code(regimes[0])} against {code(reference)}, {joined(values)}." if values else ""
        said.append(f"These are from the analysis {code(first)}.{compared}")
    unstandardised = [name for name in names if not study.regimes_of(study.analyses[name])]
    return said + [_ratios(result, study, name) for name in unstandardised[:1]]


def _difference(row: Row, what: str) -> str:
    return estimate(row, " percentage points", 100) if what == "risk" else estimate(row)


def _contrast(rows: dict[tuple[str, str], dict[str, object]], what: str, group: str) -> str:
    difference, ratio = rows[f"{what}_difference", group], rows.get(("risk_ratio", group))
    also = f"a risk ratio of {estimate(ratio)}, and " if ratio and ratio["estimate"] is not None else ""
    return f"{also}a difference of {_difference(difference, what)}. {compatible(difference)}"


def _ratios(result: Result, study: PeriodStudy, name: str) -> str:
    """Without regimes, the answer is the coefficients of treatment."""
    analysis = study.analyses[name]
    assert isinstance(analysis, PooledLogistic | Cox)
    what = "hazard ratio" if isinstance(analysis, Cox) else "odds ratio"
    atoms = {label_of(atom) for atom in analysis.hazard.atoms if study.reads_treatment(atom)}
    rows = [
        row
        for row in result.pick(name, what.replace(" ", "_")).to_dicts()
        if any(f":{atom}{end}" in f":{row['term']}:" for atom in atoms for end in ":[")
    ]
    if not rows:
        return f"The analysis {code(name)} has no estimable term in treatment. Its other terms are in the results."
    told = joined(f"{estimate(row)} for {code(row['term'])}" for row in rows[:MOST_TOLD])
    compares = "rates" if isinstance(analysis, Cox) else "the odds"
    return (
        f"In the analysis {code(name)}, if the assumptions below hold, the {what} of {code(study.outcome.event)} is "
        f"{told}{', among other terms' * (len(rows) > MOST_TOLD)}. {compatible(rows[0], 1) * (len(rows) == 1)} "
        f"The {what} is for one unit of the term, with the model's other terms held fixed. It compares {compares} of "
        "the event within a period, among those still at risk, and is not a ratio of risks."
    )


def _assignments(result: Result, study: PeriodStudy) -> str:
    sizes = result.pick("treatment", "assigned").group_by("group", maintain_order=True).agg(pl.sum("estimate"))
    whole = sizes["estimate"].sum()
    shares = [f"{code(level)} in {number(100 * size / whole)}%" for level, size in sizes.rows()[:12] if whole]
    given = f"{code(study.treatment.column)} was {joined(shares)} of the recorded decisions. " * bool(shares)
    return f"{given}The study has no analysis of an outcome, so no effect is estimated."
