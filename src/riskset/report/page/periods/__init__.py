"""The page of a person-period study."""

from collections.abc import Iterator
from itertools import chain

from riskset.designs.result import Result
from riskset.report.curves import fitted
from riskset.report.page.blocks import Block, Contents, Points
from riskset.report.page.diagrams import attrition
from riskset.report.page.periods import answer, checks, figures
from riskset.report.page.periods.assumptions import assumptions
from riskset.report.page.periods.methods import methods
from riskset.report.page.periods.timeline import timeline
from riskset.report.page.tables import section_of, summaries, tables
from riskset.spec.periods.study import PeriodStudy


def contents(result: Result) -> Contents:
    study, names = result.study, fitted(result)
    assert isinstance(study, PeriodStudy)
    return Contents(
        "Person-period study",
        answer.question(study),
        answer.data(result, study),
        answer.answer(result, study, names),
        [Points(list(assumptions(result, study, names)))],
        _cohort(result, study),
        chain(figures.risks(result, study, names), figures.side_by_side(result, study, names), summaries(result)),
        chain(checks.charts(result, study, names), tables(result, "dependence", "bootstrap")),
        methods(result, study, names),
    )


def _cohort(result: Result, study: PeriodStudy) -> Iterator[Block]:
    yield timeline(study)
    yield from tables(result, "regimes")
    yield from attrition(result)
    if baseline := result.tables.get("baseline"):
        yield section_of(baseline, labels=1)
    yield from tables(result, "denominators", "reconciliation")
    if not result.built:
        yield from tables(result, "denominators_by_factor", "timing", "model_inputs", "analysis_steps")
