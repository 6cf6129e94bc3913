"""The audit of a person-period study: which rules run at each stage, and what they leave unchecked."""

from collections.abc import Iterable
from dataclasses import replace
from types import ModuleType

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.damage import MAY_HAVE_ENDED, with_damage
from riskset.audit.findings import Audit, Rule, not_run
from riskset.audit.rules import (
    covariates,
    decisions,
    diagnostics,
    endings,
    fitted,
    follow_up,
    msm,
    subjects,
    support,
    timestamps,
    weights,
)
from riskset.audit.rules.timing import audit_timing, is_timely
from riskset.cohort.periods.columns import LIVE
from riskset.cohort.periods.grid import MAX_PERIODS, Grid
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import Node, column
from riskset.spec.periods.study import PeriodStudy


def _rules_in(*modules: ModuleType) -> list[Rule]:
    return list(dict.fromkeys(x for module in modules for x in vars(module).values() if isinstance(x, Rule)))


DATA_RULES = [*_rules_in(subjects, follow_up, endings, timestamps, decisions, support), msm.CURRENT_TREATMENT_ONLY]
FIT_RULES = _rules_in(fitted, weights, diagnostics)
_OF_EMPTY_CELLS = [
    subjects.MISSING_COVARIATE,
    subjects.UNKNOWN_ELIGIBILITY,
    decisions.MISSING_TREATMENT,
    follow_up.MISSING_OUTCOME,
]


def stated_grid(study: PeriodStudy) -> Grid | None:
    """The periods of follow-up, if the study file alone settles them."""
    start, end = study.timing.start, study.timing.end
    if width := max(map(len, study.data.wide.values()), default=0):
        start, end = start or 0, width - 1 if end is None else end
    if start is None or end is None or not 0 <= end - start < MAX_PERIODS * study.timing.step:
        return None
    return Grid(start, study.timing.step, (end - start) // study.timing.step + 1)


def audit_study(study: PeriodStudy, grid: Grid | None) -> Audit:
    """What the study file alone can show, given the periods of follow-up if they are known."""
    audit = not_run(DATA_RULES, "the data were not read") + not_run(FIT_RULES, "it needs a model to be fitted")
    audit += audit_timing(study) + msm.audit_hazards(study)
    return audit + support.audit_regime_lengths(study, grid) if grid else audit


def row_checks(study: PeriodStudy, grid: Grid) -> tuple[list[Check], Audit]:
    """The checks of a table with risk sets and evidence, and the rules that cannot run."""
    behind = set(study.scope.columns(*map(column, study.timing.baseline))) - {study.timing.index}
    baseline = [name for name in study.places if study.is_baseline(name) and name in behind]
    checks = [
        *subjects.subject_checks(study, baseline, pl.col(LIVE) & ~pl.col(MAY_HAVE_ENDED)),
        *follow_up.start_and_gap_checks(study, grid),
        *follow_up.cell_checks(study, grid),
        endings.exit_check(study, grid),
        *endings.ending_checks(study),
        *timestamps.timestamp_checks(study),
    ]
    skipped = not_run([timestamps.MEASURED_LATE] * (not study.timing.measured_at), "the study names no timestamps")
    if not all(is_timely(study, reading) for reading in study.eligibility_readings()):
        skipped += not_run([*decisions.DECISION_RULES, subjects.MISSING_COVARIATE], "eligibility is mistimed")
    else:
        checks += [*decisions.eligibility_checks(study), *covariates.covariate_checks(study, grid.size)]
        if not all(is_timely(study, reading) for reading in study.readings()):
            skipped += not_run([subjects.MISSING_COVARIATE], "a model or a regime is mistimed")
    followed = ~pl.col(MAY_HAVE_ENDED)
    return [replace(x, broken=x.broken & followed) if x.rule in _OF_EMPTY_CELLS else x for x in checks], skipped


def hidden_by(audit: Audit) -> Audit:
    """The rules that the faults found so far keep from judging every row."""
    found, hidden = {finding.rule for finding in audit.errors}, Audit()
    if found & {subjects.MISSING_KEY.name, subjects.OFF_GRID_TIME.name}:
        rules = [follow_up.PERIOD_GAP, follow_up.LATE_START, endings.UNEXPLAINED_EXIT]
        hidden = not_run(rules, "a row without a usable key may be the one that a subject lacks")
    if found:
        hidden += not_run(support.SUPPORT_RULES, "counts mean nothing until the errors are mended")
    return hidden


def with_evidence(values: Evaluator, study: PeriodStudy, needed: Iterable[Node]) -> pl.DataFrame:
    """The table with the further columns that the checks read."""
    criteria = study.eligibility.entry.values() if subjects.NO_LOOK_BACK.stops(study) else ()
    frame = with_damage(values.frame, study, subjects.look_back(study, *criteria))
    nowhere = frame[LIVE].is_null()
    lacks = {node: nowhere if subjects.is_complete(values(node)) else subjects.lacks(values(node)) for node in needed}
    frame = frame.hstack([rows.alias(subjects.lacking(node)) for node, rows in lacks.items()])
    return frame.with_columns(timestamps.timestamps(values, study)) if study.timing.measured_at else frame
