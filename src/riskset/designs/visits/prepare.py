"""One pass over each part audits its rows and lays them on the schedule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from riskset.audit import visits as audit
from riskset.audit.checks import audit_of, offending
from riskset.audit.findings import Audit, not_run, ran
from riskset.audit.rules.subjects import EMPTY_COHORT, MISSING_COVARIATE
from riskset.audit.rules.visits import visit_key_checks
from riskset.audit.rules.visits_groups import SPARSE_GROUPS, audit_groups, count_groups
from riskset.cohort.subjects import arrange, excluded, judge_entry, renumber, select_subjects, with_derived
from riskset.cohort.visits.cohort import cohort_of, find_levels
from riskset.cohort.visits.schedule import LEFT, REPEAT, VISIT, every_visit, place_on_schedule
from riskset.data.parts import Parts
from riskset.designs.visits.built import BuiltVisits
from riskset.designs.visits.describe import attrition
from riskset.errors import FitError, listing
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED, POSITION
from riskset.language.syntax import column
from riskset.language.values import show
from riskset.spec.visits.study import VisitStudy

_NOBODY, _CHECK_ENTRY = "nobody enters the cohort", "check the criteria and `data.where`"


@dataclass(frozen=True)
class VisitDesign:
    study: VisitStudy

    def audit_study(self) -> Audit:
        return audit.audit_study(self.study)

    def prepare(self, parts: Parts[pl.DataFrame], names: Sequence[str]) -> tuple[Audit, Callable[[], BuiltVisits]]:
        study = self.study
        rows, found = parts.derive_and_total(partial(_examine, study, names))
        result = (
            self.audit_study()
            + ran(audit.DATA_RULES, [])
            + audit_of(found["keys"], visit_key_checks(study), study)
            + audit_of(found["rows"], audit.row_checks(study), study)
            + audit_of(found["schedule"], audit.schedule_checks(study, names), study)
        )
        if audit.is_mistimed(study):
            result += not_run([MISSING_COVARIATE], "a model is mistimed")
        if result.errors:
            result += not_run([SPARSE_GROUPS, EMPTY_COHORT], "counts mean nothing until the errors are mended")
        else:
            empty = EMPTY_COHORT.finding(study, _NOBODY, study.locate("eligibility"), _CHECK_ENTRY)
            result += audit_groups(study, found["groups"]) + ran([EMPTY_COHORT], [empty] * (not found["ends"][0]))
            result += Audit(tables=(attrition(study, found["unselected"], found["excluded"], *found["ends"]),))

        def finish() -> BuiltVisits:
            if not (present := find_levels(rows, study, column(study.treatment.column))):
                raise FitError.of(_NOBODY, _CHECK_ENTRY, study.locate("eligibility"))
            if absent := [show(level) for level in study.treatment.values if level not in present]:
                message = f"nobody in the cohort has the treatment {listing(absent)}"
                raise FitError.of(message, "remove it from the levels", study.locate("treatment", "levels"))
            cohort = cohort_of(rows, study, study.treatment.values or present)
            return BuiltVisits(cohort, found["excluded"], found["unselected"])

        return result, finish


def _examine(study: VisitStudy, names: Sequence[str], frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The schedule of those who enter, and what the audit needs to know of all rows."""
    index = study.timing.index
    if index in study.derived:
        frame = arrange(frame, study)
        frame = frame.with_columns(Evaluator(frame, study.full_scope).number(column(index)).alias(index))
    frame, unselected = select_subjects(arrange(frame, study, [index]), study)
    frame = place_on_schedule(frame, study)
    keys = offending(frame, visit_key_checks(study), study, pl.col(index))
    frame = renumber(frame, pl.col(study.data.subject).is_not_null() & pl.col(VISIT).is_not_null() & ~pl.col(REPEAT))
    frame = judge_entry(with_derived(frame.with_columns(pl.col(POSITION).alias(FOLLOWED)), study), study)
    rows = audit.blamed_once(offending(frame, audit.row_checks(study), study, pl.col(index)))
    values = Evaluator(every_visit(frame, study), study.scope)
    evidence = audit.with_evidence(values, study, names, keys, rows)
    return values.frame, {
        "keys": keys,
        "rows": rows,
        "schedule": offending(evidence, audit.schedule_checks(study, names), study, pl.col(index)),
        "groups": count_groups(values, study),
        "excluded": excluded(frame, study),
        "ends": values.frame.filter(pl.col(VISIT) == 0).select(pl.len(), pl.sum(LEFT)).row(0),
        "unselected": unselected,
    }
