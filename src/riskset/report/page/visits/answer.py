"""The question of a study of scheduled visits, and its answer, in plain words."""

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.curves import by, fit_of, rows_of
from riskset.report.formats import counted
from riskset.report.page.words import Row, code, compatible, estimate, joined, percent, total
from riskset.spec.visits.study import VisitStudy
from riskset.spec.visits.sweep import ignorable, is_sweep, table_name

MOST_TOLD = 3


def question(study: VisitStudy) -> str:
    return (
        f"How does {code(study.outcome.value)} over {code(study.timing.index)} differ by "
        f"{code(study.treatment.column)}, counting the visits that were missed as well as those that were seen?"
    )


def data(result: Result, study: VisitStudy) -> str:
    subjects, last = total(result, "subjects"), study.timing.visits[-1]
    seen = result.pick("cohort", "seen").filter(time=last)["estimate"].sum()
    return (
        f"{counted(subjects, 'subject')} and {len(study.timing.visits)} scheduled visits, with "
        f"{counted(total(result, 'rows'), 'outcome')} seen. {subjects - seen:,.0f} ({1 - seen / max(subjects, 1):.0%}) "
        "missed the last visit."
    )


def answer(result: Result, study: VisitStudy, names: list[str]) -> list[str]:
    if not names:
        return ["The study has no analysis, so its cohort is only described."]
    name, last = min(names, key=lambda each: is_sweep(study.analyses[each])), study.timing.visits[-1]
    found, binary = result.estimates.filter(time=last), study.analyses[name].family == "binomial"
    own = found.filter(analysis=fit_of(study, name))

    def difference(row: Row) -> str:
        return estimate(row, " percentage points", 100) if binary else estimate(row)

    means = own.filter(quantity="mean").head(MOST_TOLD + 1).to_dicts()
    arm, value = code(study.treatment.column), percent if binary else estimate
    told = joined(f"{value(row)} where {arm} is {code(row['group'])}" for row in means)
    told += ", among other arms" * (own.filter(quantity="mean").height > len(means))
    fit = f"the analysis {code(name)}" if name == fit_of(study, name) else "a fit with visits missing at random"
    said = [
        f"If the assumptions below hold, the {'probability' if binary else 'mean'} of {code(study.outcome.value)} at "
        f"{study.timing.index} {show(last)}, seen or not, is {told}, from {fit}."
    ]
    for row in own.filter(quantity="mean_difference").head(MOST_TOLD).to_dicts():
        text = f"The difference for {code(row['group'])} is {difference(row)}. {compatible(row)}"
        beside = found.filter(analysis=ignorable(name), quantity="mean_difference", group=row["group"])
        if beside.height and name == fit_of(study, name):
            text += f" Were visits missing at random, it would be {difference(beside.row(0, named=True))}."
        said.append(text)
    sweeps = [each for each in names if is_sweep(study.analyses[each])][:MOST_TOLD]
    return said + [text for each in sweeps for text in _tipping(result, study, each)[:MOST_TOLD]]


def swept_terms(frame: pl.DataFrame) -> list[str]:
    return [each for each in frame.columns if each.startswith("outcome")]


def _tipping(result: Result, study: VisitStudy, name: str) -> list[str]:
    said = []
    for contrast, frame in by(rows_of(result, table_name(study, "sweep", name)), "contrast").items():
        text = (
            f"In the sweep {code(name)}, which lets attendance depend on the outcome at that visit, the interval for "
        )
        if frame["includes_zero"].all() or not frame["includes_zero"].any():
            said.append(
                f"{text}{code(contrast)} {'in' if frame['includes_zero'].all() else 'ex'}cludes 0 at every value tried."
            )
            continue
        tip, terms = frame.filter("tipping_point").row(0, named=True), swept_terms(frame)
        where = joined(code(f"{term} = {show(tip[term])}") for term in terms)
        shifts = [
            f"{abs(shift):.2g} {'higher' if shift > 0 else 'lower'} in {code(column[6:-1])}"
            for column, shift in tip.items()
            if column.startswith("shift[") and shift and (f"outcome{column[5:]}" in terms or terms == ["outcome"])
        ]
        if not any(tip[term] for term in terms):
            said.append(f"{text}{code(contrast)} already includes 0 at {where}.")
            continue
        meaning = f" There, unseen outcomes at the last visit are {joined(shifts[:4])} than if missing at random."
        said.append(f"{text}{code(contrast)} first includes 0 at {where}: the tipping point.{meaning * bool(shifts)}")
    return said
