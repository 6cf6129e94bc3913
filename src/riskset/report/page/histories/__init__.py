"""The page of an event-history study."""

from collections.abc import Iterator
from itertools import chain

from riskset.designs.result import Result
from riskset.report.curves import by, fitted, rows_of
from riskset.report.page.blocks import Block, Contents, Points
from riskset.report.page.diagrams import attrition
from riskset.report.page.histories import answer, figures
from riskset.report.page.histories.methods import assumptions, methods
from riskset.report.page.histories.transitions import transitions
from riskset.report.page.tables import characteristics, mean_and_sd, summaries, tables
from riskset.spec.histories.study import HistoryStudy


def contents(result: Result) -> Contents:
    study, names = result.study, fitted(result)
    assert isinstance(study, HistoryStudy)
    return Contents(
        "Event-history study",
        answer.question(study),
        answer.data(result, study),
        answer.answer(result, study, names),
        [Points(list(assumptions(study, names)))],
        _cohort(result, study),
        chain(figures.occupancy(result, study, names), figures.ratios(result, names), summaries(result)),
        chain(figures.cumulative(result, study), tables(result, "assumptions", "bootstrap")),
        methods(result, study, names),
    )


def _cohort(result: Result, study: HistoryStudy) -> Iterator[Block]:
    yield from transitions(result, study)
    yield from attrition(result)
    baseline = rows_of(result, "baseline")
    # Everybody has a time of entry.
    cells = [("subjects", state, f"{max(rows['subjects']):,}") for state, rows in by(baseline, "state").items()]
    cells += [
        (f"{row['variable']} = {row['level']}, n (%)", row["state"], f"{row['subjects']:,} ({row['share']:.1%})")
        if row["level"] is not None
        else (f"{row['variable']}, mean (SD)", row["state"], mean_and_sd(row))
        for row in baseline.to_dicts()
        if row["variable"] not in (study.data.subject, study.data.cluster)
    ]
    yield from characteristics("Subjects at entry", cells, "Unweighted, by the state in which they enter.")
    yield from tables(result, *["transitions", "person_time"] * (not result.built))
