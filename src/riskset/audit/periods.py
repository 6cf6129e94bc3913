"""The audit of a person-period study: which rules run at each stage, and what they leave unchecked."""

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Audit, Rule, not_run
from riskset.audit.rules import decisions, follow_up, msm, subjects, support
from riskset.audit.rules.timing import audit_timing, is_timely
from riskset.cohort.periods.columns import ENTERED, LIVE, OPEN, PERIOD
from riskset.cohort.periods.grid import Grid
from riskset.errors import InputError
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import column
from riskset.language.values import as_days, is_date
from riskset.spec.periods.study import PeriodStudy

DATA_RULES = [
    value
    for module in (subjects, follow_up, decisions, support)
    for value in vars(module).values()
    if isinstance(value, Rule)
] + [msm.CURRENT_TREATMENT_ONLY]


def audit_study(study: PeriodStudy, grid: Grid | None = None) -> Audit:
    """What the study file alone can show, given the periods of follow-up if they are known."""
    audit = not_run(DATA_RULES, "the data were not read") + audit_timing(study) + msm.audit_hazards(study)
    timing = study.timing
    if not grid and timing.start is not None and timing.end is not None:
        grid = Grid(timing.start, timing.step, (timing.end - timing.start) // timing.step + 1)
    return audit + support.audit_regime_lengths(study, grid) if grid else audit


def row_checks(study: PeriodStudy, grid: Grid) -> tuple[list[Check], Audit]:
    """The checks of a table with risk sets, and the rules that a fault of timing keeps from running."""
    baseline = [name for name in study.places if study.is_baseline(name) and name in _baseline_columns(study)]
    checks = [
        *subjects.subject_checks(study, baseline, pl.col(LIVE)),
        *follow_up.start_and_gap_checks(study, grid),
        *follow_up.cell_checks(study, grid),
        *follow_up.ending_checks(study, grid),
        *follow_up.timestamp_checks(study),
    ]
    if not all(is_timely(study, reading) for reading in study.eligibility_readings()):
        return checks, not_run([*decisions.DECISION_RULES, subjects.MISSING_COVARIATE], "eligibility is mistimed")
    checks += [*decisions.eligibility_checks(study), *decisions.covariate_checks(study)]
    if not all(is_timely(study, reading) for reading in study.readings()):
        return checks, not_run([subjects.MISSING_COVARIATE], "a model or a regime is mistimed")
    return checks, Audit()


def with_evidence(values: Evaluator, study: PeriodStudy) -> pl.DataFrame:
    """The table with the further columns that the checks read."""
    nodes = dict.fromkeys(node for _, node, _ in decisions.needed_nodes(study))
    return values.frame.with_columns(
        decisions.broken_history(),
        *(subjects.lacks(values(node)).alias(subjects.lacking(node)) for node in nodes),
        *_timestamps(values, study),
    )


def _baseline_columns(study: PeriodStudy) -> set[str]:
    return set(study.scope.columns(*map(column, study.timing.baseline))) - {study.timing.index}


def _timestamps(values: Evaluator, study: PeriodStudy) -> list[pl.Expr]:
    stamps = {name: values(column(source)) for name, source in study.timing.measured_at.items()}
    if len({is_date(each) for each in stamps.values() if each.count()}) > 1:
        place = study.locate("timing", "measured_at")
        raise InputError.of("some timestamps are dates and some are numbers", "give them all in one way", place)
    # A date without a time of day cannot be ordered within its day.
    whole_days = any(each.dtype == pl.Date for each in stamps.values())
    stamped = []
    for name, each in stamps.items():
        ended = (pl.col(stop).eq_missing(1) for stop in study.stops if study.place(stop) < study.place(name))
        used = pl.any_horizontal(OPEN, pl.col(ENTERED) & (pl.col(PERIOD) < 0)) & ~pl.any_horizontal(False, *ended)
        number = as_days(each.cast(pl.Date) if whole_days else each) if is_date(each) else each.cast(pl.Float64)
        stamped.append(pl.when(used).then(pl.lit(number)).alias(follow_up.stamp(name)))
    return stamped
