"""The audit of an event-history study: which rules run at each stage, and what they leave unchecked."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Audit, Rule, not_run, ran
from riskset.audit.rules import curves, spells, subjects
from riskset.audit.rules.timing import audit_timing, is_timely
from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import AT_RISK, ELIGIBLE, ON_PATH, SOURCE
from riskset.cohort.histories.flows import Flows
from riskset.cohort.histories.flows import curves as curves_of
from riskset.cohort.subjects import VERDICT
from riskset.errors import Problem
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED, POSITION
from riskset.language.syntax import column
from riskset.spec.histories.analyses import AalenJohansen
from riskset.spec.histories.study import HistoryStudy

NOBODY = Problem(
    "nobody is at risk of a transition after entry", "check `timing.entry`, the states, `data.where` and the criteria"
)
ROW_RULES = [
    subjects.INVALID_WEIGHT,
    subjects.UNKNOWN_ELIGIBILITY,
    subjects.MISSING_COVARIATE,
    subjects.NO_LOOK_BACK,
    *(value for value in vars(spells).values() if isinstance(value, Rule)),
]


def audit_study(study: HistoryStudy) -> Audit:
    """What the study file alone can show."""
    return not_run(ROW_RULES + curves.CURVE_RULES, "the data were not read") + audit_timing(study)


def row_checks(study: HistoryStudy, unknown: set[str]) -> tuple[list[Check], Audit]:
    """The checks of a table with risk sets, and the rules that a fault of timing keeps from running."""
    baseline = list(filter(study.is_baseline, study.scope.columns(*map(column, study.timing.baseline))))
    baseline += [use.column for use in study.scope.uses(*filter(None, [study.timing.origin])) if not use.first]
    checks = [*subjects.subject_checks(study, baseline, ELIGIBLE), *spells.spell_checks(study, unknown)]
    if not all(is_timely(study, reading) for reading in study.readings()):
        rules = [subjects.UNKNOWN_ELIGIBILITY, subjects.MISSING_COVARIATE, subjects.NO_LOOK_BACK]
        return checks, not_run(rules, "a criterion or a model is mistimed")
    return [*checks, *_criteria_checks(study), *_covariate_checks(study)], Audit()


def with_evidence(values: Evaluator, study: HistoryStudy) -> pl.DataFrame:
    """The table with the further columns that the checks read."""
    return values.frame.with_columns(
        subjects.lacks(values(node)).alias(subjects.lacking(node)) for node in study.inputs
    )


def audit_curves(cohort: Cohort) -> tuple[Audit, dict[str, list[Flows]]]:
    """Also gives the risk sets of each Aalen-Johansen analysis, which its fit needs again."""
    study, audit, flows = cohort.study, ran(curves.CURVE_RULES, []), {}
    if not cohort.counts["spells"].any():
        empty = subjects.EMPTY_COHORT.finding(study, NOBODY.message, study.locate("timing"), NOBODY.remedy)
        return not_run(curves.CURVE_RULES, NOBODY.message) + ran([subjects.EMPTY_COHORT], [empty]), {}
    for name, analysis in study.analyses.items():
        if isinstance(analysis, AalenJohansen):
            flows[name] = curves_of(cohort, analysis.from_time, analysis.times, analysis.by)
            for each in flows[name]:
                audit += curves.audit_span(study, name, each)
                audit += curves.audit_risk_sets(cohort, name, each, analysis.from_state)
        elif analysis.baseline == "cox" and not analysis.resets and (asked := analysis.predict):
            (each,) = curves_of(cohort, asked.time, asked.times, None)
            audit += curves.audit_risk_sets(cohort, name, each, asked.state)
    return audit, flows


def _criteria_checks(study: HistoryStudy) -> Iterator[Check]:
    short = []
    for number, (name, criterion) in enumerate(study.eligibility.entry.items()):
        if lag := subjects.look_back(study, criterion):
            judged = (pl.col(FOLLOWED) == 0) & (pl.col(VERDICT) >= number).fill_null(True)
            short.append(judged & (pl.col(POSITION) < lag))
            message = f"the entry criterion `{name}` looks back further than the subject's first spell"
            yield Check(subjects.NO_LOOK_BACK, short[-1], message, criterion.location)
    yield from subjects.entry_checks(
        study, unless=pl.any_horizontal(False, *short) & subjects.NO_LOOK_BACK.stops(study)
    )


def _covariate_checks(study: HistoryStudy) -> Iterator[Check]:
    for name, analysis in study.analyses.items():
        owner = study.analysis_reading(name).owner
        if isinstance(analysis, AalenJohansen):
            yield from (subjects.covariate_check(owner, by, pl.col(AT_RISK)) for by in filter(None, [analysis.by]))
            continue
        for node in study.analysis_reading(name).nodes:
            sources = [move.source for move in study.states.moves if node in analysis.formula_of(move.label).inputs]
            # The probability of selection takes in every transition, for every subject.
            rows = pl.col(ON_PATH) if analysis.selected else pl.col(AT_RISK) & pl.col(SOURCE).is_in(sources)
            yield subjects.covariate_check(owner, node, rows)
