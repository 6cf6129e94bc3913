"""One pass over each part builds its risk sets, audits them, and counts them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from riskset.audit.checks import Check, audit_of, offending
from riskset.audit.findings import Audit, ran
from riskset.audit.periods import DATA_RULES, audit_study, hidden_by, row_checks, stated_grid, with_evidence
from riskset.audit.rules import msm, support
from riskset.audit.rules.covariates import needed_nodes
from riskset.audit.rules.follow_up import period_key_checks
from riskset.cohort.periods import factors, flow
from riskset.cohort.periods.cohort import Cohort, count_periods
from riskset.cohort.periods.grid import Grid, find_grid, place_on
from riskset.cohort.periods.risk_sets import cluster_calls, risk_sets, usable_rows
from riskset.cohort.sample import sample_of
from riskset.cohort.subjects import FILE, UNSELECTED, arrange, select_subjects
from riskset.data.parts import Parts
from riskset.designs.periods.built import BuiltPeriods
from riskset.designs.periods.denominators import count_tables
from riskset.designs.periods.kept import fewer_parts, kept_rows
from riskset.designs.periods.schedule import schedule_tables
from riskset.errors import FitError
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import Call, Node
from riskset.spec.periods.study import PeriodStudy


@dataclass(frozen=True)
class PeriodDesign:
    study: PeriodStudy

    def audit_study(self) -> Audit:
        grid = stated_grid(self.study)
        return audit_study(self.study, grid) + Audit(tables=schedule_tables(self.study, grid))

    def prepare(self, parts: Parts[pl.DataFrame], names: Sequence[str]) -> tuple[Audit, Callable[[], BuiltPeriods]]:
        study = self.study.model_copy(update={"analyses": {name: self.study.analyses[name] for name in names}})
        whole: flow.Flow = {}
        largest: list[int] = []
        if study.data.where:
            parts, (whole, largest) = parts.derive_and_total(partial(_selected, study))
            if not parts.total(len):
                raise study.data.where.refuse("`data.where` leaves out every subject", "check it against the data")
        grid = find_grid(parts, study)
        checks, skipped = row_checks(study, grid)
        needed = list(dict.fromkeys(node for _, node, _ in needed_nodes(study)))
        plan = _Plan(
            study, grid, period_key_checks(study, grid), checks, needed, factors.candidates(study), cluster_calls(study)
        )
        rows, found = parts.derive_and_total(plan.examine)
        factors.require_few_levels(found["factors"], plan.candidates)
        counts, steps = found["counts"], (whole or {FILE: found["steps"][UNSELECTED]}) | found["steps"]
        audit = (
            audit_study(study, grid)
            + ran(DATA_RULES, [])
            + audit_of(found["keys"], plan.key_checks, study)
            + audit_of(found["rows"], checks, study)
            + msm.audit_history_terms(study, *found.get("switches", (0, 0)))
            + skipped
        )
        audit += hidden_by(audit) if audit.errors else support.audit_support(study, grid, counts, found["factors"])
        tables = count_tables(study, grid, counts, found["factors"], steps, found["models"])
        audit += Audit(tables=(*schedule_tables(study, grid, counts), *tables))

        def finish() -> BuiltPeriods:
            if not counts["open", ""].any():
                raise FitError.of("nobody enters the cohort", "check the criteria", study.locate("eligibility"))
            kept = fewer_parts(rows, study, needed, found["kept"], max(largest or found["cut"]))
            return BuiltPeriods(Cohort(study, grid, kept, sample_of(kept, study), counts), steps)

        return audit, finish


@dataclass(frozen=True)
class _Plan:
    """What every part is asked, worked out once."""

    study: PeriodStudy
    grid: Grid
    key_checks: list[Check]
    checks: list[Check]
    needed: list[Node]
    candidates: dict[Node, bool]
    calls: list[Call]

    def examine(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
        """The rows that the cohort keeps, with the models' inputs; and what the audit needs to know of all rows."""
        study, grid, time = self.study, self.grid, pl.col(self.study.timing.index)
        placed = place_on(grid, frame if study.data.where else _arranged(frame, study), study)
        frame = risk_sets(usable_rows(placed, study, grid), study, self.calls)
        values, models = Evaluator(frame, study.scope), flow.model_sets(study)
        steps = flow.sizes(placed, study, flow.key_steps(study))
        steps |= flow.sizes(frame, study, flow.entry_steps(study) | models)
        found = {
            "keys": offending(placed, self.key_checks, study, time),
            "rows": offending(with_evidence(values, study, self.needed), self.checks, study, time),
            "counts": count_periods(frame, study, grid),
            "factors": factors.count_factors(values, study, self.candidates),
            "models": {name: steps.pop(name) for name in models},
            "steps": steps,
        }
        if msm.without_history(study):
            found["switches"] = msm.switches(frame)
        frame = kept_rows(values, study, self.needed)
        return frame, found | {"cut": [placed.height], "kept": [frame.height]}


def _arranged(frame: pl.DataFrame, study: PeriodStudy) -> pl.DataFrame:
    return arrange(frame, study, [study.timing.index])


def _selected(study: PeriodStudy, frame: pl.DataFrame) -> tuple[pl.DataFrame, tuple[flow.Flow, list[int]]]:
    frame = _arranged(frame, study)
    whole = flow.sizes(frame, study, {FILE: pl.lit(True)})
    return select_subjects(frame, study)[0], (whole, [frame.height])
