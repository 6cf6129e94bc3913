"""The page of a study of scheduled visits."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from riskset.designs.result import Result
from riskset.report.curves import fitted, rows_of
from riskset.report.page.blocks import Block, Contents, Points
from riskset.report.page.diagrams import attrition
from riskset.report.page.tables import characteristics, mean_and_sd, summaries, tables
from riskset.report.page.visits import answer, checks, figures
from riskset.report.page.visits.methods import assumptions, methods
from riskset.report.page.words import code
from riskset.report.summaries import visits_assumptions
from riskset.report.summaries.cells import count
from riskset.spec.visits.study import VisitStudy


def contents(result: Result) -> Contents:
    study, names = result.study, fitted(result)
    assert isinstance(study, VisitStudy)
    factors = [visits_assumptions.assumptions(study, name) for name in names]
    titles = {each.title for each in factors}
    return Contents(
        "Study of scheduled visits",
        answer.question(study),
        answer.data(result, study),
        answer.answer(result, study, names),
        [Points(list(assumptions(study, names))), *(replace(x, header=["factor", "what it asserts"]) for x in factors)],
        _cohort(result, study),
        chain(figures.charts(result, study, names), (each for each in summaries(result) if each.title not in titles)),
        chain(checks.charts(result, study, names), tables(result, "bootstrap")),
        methods(result, study, names),
    )


def _cohort(result: Result, study: VisitStudy) -> Iterator[Block]:
    yield from attrition(result)
    yield from figures.attendance(result, study)
    rows, sizes = (
        rows_of(result, "baseline").to_dicts(),
        dict(result.pick("cohort", "subjects")["group", "estimate"].rows()),
    )
    seen = (
        result.pick("cohort", "seen").filter(time=study.timing.visits[-1])["group", "estimate"].rows() if rows else []
    )
    cells = [
        ("subjects", f"{arm}, last visit {kind}", count(size))
        for arm, attended in seen
        for kind, size in (("seen", attended), ("missed", sizes[arm] - attended))
        if size
    ]
    cells += [
        (
            f"{row['variable']}, mean (SD)" if row["level"] is None else f"{row['variable']} = {row['level']}",
            f"{row['arm']}, last visit {row['last_visit']}",
            mean_and_sd(row) if row["level"] is None else f"{row['mean']:.1%}",
        )
        for row in rows
    ]
    note = "Among those with a recorded value" + ", with the sampling weights" * bool(study.data.weight) + "."
    yield from characteristics("Baseline characteristics, by arm and dropout", cells, note)
    for patterns in tables(result, "response_patterns"):
        # Visits line up only in letters of one width.
        yield replace(patterns, rows=[[arm, code(marks), *rest] for arm, marks, *rest in patterns.rows])
