"""One pass over each part builds its risk sets, audits them, and counts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import polars as pl

from riskset.audit.checks import audit_of, offending
from riskset.audit.findings import Audit, not_run, ran
from riskset.audit.histories import NOBODY, ROW_RULES, audit_curves, audit_study, row_checks, with_evidence
from riskset.audit.rules.curves import CURVE_RULES
from riskset.audit.rules.spells import AT_ENTRY, time_checks
from riskset.cohort.histories.cohort import Cohort, count_spells
from riskset.cohort.histories.columns import ELIGIBLE, START
from riskset.cohort.histories.scale import with_times
from riskset.cohort.histories.spells import risk_sets, usable_rows
from riskset.cohort.sample import sample_of
from riskset.cohort.subjects import excluded, renumber, select_subjects
from riskset.data.parts import Parts
from riskset.designs.histories.built import BuiltHistories
from riskset.designs.histories.tables import attrition, person_time, transitions
from riskset.errors import FitError
from riskset.language.evaluate import Evaluator
from riskset.language.layout import POSITION
from riskset.spec.histories.study import HistoryStudy


@dataclass(frozen=True)
class HistoryDesign:
    study: HistoryStudy

    def audit_study(self) -> Audit:
        return audit_study(self.study)

    def prepare(self, parts: Parts[pl.DataFrame], names: Sequence[str]) -> tuple[Audit, Callable[[], BuiltHistories]]:
        study = self.study.model_copy(update={"analyses": {name: self.study.analyses[name] for name in names}})
        rows, found = parts.derive_and_total(partial(_examine, study))
        checks, unchecked = row_checks(study, found["unknown"])
        counts = found["counts"]
        flow = attrition(study, found["subjects"], found["unselected"], found["excluded"], counts)
        audit = (
            audit_study(study)
            + ran(ROW_RULES, [])
            + audit_of(found["keys"], time_checks(study), study)
            + audit_of(found["rows"], checks, study)
            + unchecked
            + Audit(tables=(flow, transitions(study, counts), person_time(study, counts)))
        )
        cohort = cache(lambda: Cohort(study, rows, sample_of(rows, study), counts))
        skipped = not_run(CURVE_RULES, "risk sets mean nothing until the errors are mended")
        supported, flows = (skipped, {}) if audit.errors else audit_curves(cohort())

        def finish() -> BuiltHistories:
            if not counts["spells"].sum():
                raise FitError.of(NOBODY.message, NOBODY.remedy, study.locate("timing"))
            return BuiltHistories(cohort(), flows, found["excluded"], found["unselected"], found["at entry"])

        return audit + supported, finish


def _examine(study: HistoryStudy, frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The rows that the cohort keeps, with the models' inputs; and what the audit needs to know of all rows."""
    frame, unselected = select_subjects(with_times(frame, study), study)
    keys = offending(frame, time_checks(study), study, pl.col(START))
    frame, unknown = risk_sets(usable_rows(frame, study), study)
    values = Evaluator(frame, study.scope)
    found = {
        "keys": keys,
        "rows": offending(with_evidence(values, study), row_checks(study, set())[0], study, pl.col(START)),
        "unknown": set(sorted(unknown)[:100]),
        "counts": count_spells(frame, study),
        "excluded": excluded(frame, study),
        "unselected": unselected,
        "subjects": unselected + (frame[POSITION] == 0).sum(),
        "at entry": frame.select((AT_ENTRY & ELIGIBLE).sum()).item(),
    }
    return renumber(frame.with_columns(values.table(study.inputs)), ELIGIBLE), found
