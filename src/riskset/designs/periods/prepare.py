"""One pass over each part builds its risk sets, audits them, and counts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from riskset.audit.checks import audit_of, offending
from riskset.audit.findings import Audit, not_run, ran
from riskset.audit.periods import DATA_RULES, audit_study, row_checks, with_evidence
from riskset.audit.rules import msm, support
from riskset.audit.rules.decisions import needed_nodes
from riskset.audit.rules.follow_up import period_key_checks
from riskset.cohort.periods.cohort import Cohort, count_periods
from riskset.cohort.periods.columns import ENTERED, OPEN, PERIOD
from riskset.cohort.periods.grid import Grid, find_grid, place_on
from riskset.cohort.periods.risk_sets import risk_sets, usable_rows
from riskset.cohort.sample import sample_of
from riskset.cohort.subjects import arrange, excluded, renumber, select_subjects
from riskset.data.parts import Parts
from riskset.designs.periods.built import BuiltPeriods
from riskset.errors import FitError
from riskset.language.evaluate import Evaluator
from riskset.spec.periods.study import PeriodStudy


@dataclass(frozen=True)
class PeriodDesign:
    study: PeriodStudy

    def audit_study(self) -> Audit:
        return audit_study(self.study)

    def prepare(self, parts: Parts[pl.DataFrame], names: Sequence[str]) -> tuple[Audit, Callable[[], BuiltPeriods]]:
        study = self.study.model_copy(update={"analyses": {name: self.study.analyses[name] for name in names}})
        unselected = 0
        if study.data.where:
            parts, unselected = parts.derive_and_total(lambda frame: select_subjects(_arranged(frame, study), study))
        grid = find_grid(parts, study)
        rows, found = parts.derive_and_total(partial(_examine, study, grid))
        checks, unchecked = row_checks(study, grid)
        audit = (
            audit_study(study, grid)
            + ran(DATA_RULES, [])
            + audit_of(found["keys"], period_key_checks(study, grid), study)
            + audit_of(found["rows"], checks, study)
            + msm.audit_history_terms(study, *found["switches"])
            + unchecked
        )
        if audit.errors:
            audit += not_run(support.SUPPORT_RULES, "counts mean nothing until the errors are mended")
        else:
            audit += support.audit_support(study, grid, found["counts"], found["factors"])

        def finish() -> BuiltPeriods:
            sample = sample_of(rows, study)
            if not sample.subjects:
                raise FitError.of("nobody enters the cohort", "check the criteria", study.locate("eligibility"))
            return BuiltPeriods(Cohort(study, grid, rows, sample, found["counts"]), found["excluded"], unselected)

        return audit, finish


def _arranged(frame: pl.DataFrame, study: PeriodStudy) -> pl.DataFrame:
    return arrange(frame, study, [study.timing.index])


def _examine(study: PeriodStudy, grid: Grid, frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The rows that the cohort keeps, with the models' inputs; and what the audit needs to know of all rows."""
    time = pl.col(study.timing.index)
    frame = place_on(grid, _arranged(frame, study), study)
    keys = offending(frame, period_key_checks(study, grid), study, time)
    frame = risk_sets(usable_rows(frame, study, grid), study)
    values = Evaluator(frame, study.scope)
    found = {
        "keys": keys,
        "rows": offending(with_evidence(values, study), row_checks(study, grid)[0], study, time),
        "switches": msm.switches(frame, study),
        "counts": count_periods(frame, study, grid),
        "factors": support.count_factors(values, study),
        "excluded": excluded(frame, study),
    }
    inputs = values.table(node for _, node, _ in needed_nodes(study))
    frame = frame.with_columns(each.shrink_dtype() if each.dtype == pl.Int64 else each for each in inputs)
    return renumber(frame, pl.col(OPEN) | pl.col(ENTERED) & (pl.col(PERIOD) < 0)), found
