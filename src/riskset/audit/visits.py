"""The audit of a study of scheduled visits: which rules run at each stage, and what they leave unchecked."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Audit, not_run
from riskset.audit.rules import subjects, visits
from riskset.audit.rules.decisions import MISSING_TREATMENT
from riskset.audit.rules.follow_up import INVALID_INDICATOR
from riskset.audit.rules.timing import audit_timing, is_timely
from riskset.cohort.visits.schedule import VISIT, asked
from riskset.language.evaluate import Evaluator
from riskset.language.layout import ROW, anywhere
from riskset.language.syntax import Node
from riskset.spec.study import Reading
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.study import VisitStudy

DATA_RULES = [
    subjects.MISSING_KEY,
    subjects.DUPLICATE_PERIOD,
    subjects.OFF_GRID_TIME,
    subjects.VARYING_BASELINE,
    subjects.INVALID_WEIGHT,
    subjects.UNKNOWN_ELIGIBILITY,
    subjects.MISSING_COVARIATE,
    MISSING_TREATMENT,
    INVALID_INDICATOR,
    visits.INFINITE_OUTCOME,
    visits.SPARSE_GROUPS,
]


def audit_study(study: VisitStudy) -> Audit:
    """What the study file alone can show."""
    return not_run(DATA_RULES, "the data were not read") + audit_timing(study) + visits.audit_factorisation(study)


def is_mistimed(study: VisitStudy) -> bool:
    return bool(audit_timing(study).findings)


def row_checks(study: VisitStudy) -> list[Check]:
    """On usable rows whose entry is judged."""
    mistimed = not all(is_timely(study, reading) for reading in study.entry_readings())
    return [
        *subjects.subject_checks(study, study.baseline_columns, pl.lit(True)),
        *subjects.entry_checks(study, pl.lit(mistimed)),
        *visits.treatment_checks(study),
    ]


def schedule_checks(study: VisitStudy, names: Sequence[str]) -> list[Check]:
    """On every scheduled visit, with the columns of `with_evidence`."""
    checks = [visits.outcome_check(study)]
    for owner, node, rows in _needs(study, names):
        check = subjects.covariate_check(owner, node, rows)
        # A visit without a row is blamed only if the subject has no row of the file to show the same fault.
        recorded = pl.col(ROW).is_not_null()
        shown = recorded | ~anywhere(check.broken & recorded)
        checks.append(replace(check, broken=check.broken & shown))
    return checks


def with_evidence(values: Evaluator, study: VisitStudy, names: Sequence[str]) -> pl.DataFrame:
    nodes = dict.fromkeys(node for _, node, _ in _needs(study, names))
    return values.frame.with_columns(subjects.lacks(values(node)).alias(subjects.lacking(node)) for node in nodes)


def _needs(study: VisitStudy, names: Sequence[str]) -> Iterator[tuple[str, Node, pl.Expr]]:
    """Means are predicted for every visit, so the outcome model needs its inputs at the missed ones too."""
    needs: list[tuple[Reading | None, pl.Expr]] = [(study.treatment_reading(), pl.col(VISIT) >= 0)]
    for name in names:
        needs.append((study.outcome_reading(name), pl.col(VISIT) >= 0))
        if isinstance(analysis := study.analyses[name], SharedParameter):
            needs.append((study.response_reading(name), asked(analysis.response.pattern)))
    treated = pl.col(study.treatment.column).is_not_null()
    for reading, rows in needs:
        if reading and is_timely(study, reading):
            yield from ((reading.owner, node, rows & treated) for node in reading.nodes)
