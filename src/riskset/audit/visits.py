"""The audit of a study of scheduled visits: which rules run at each stage, and what they leave unchecked."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Audit, not_run
from riskset.audit.rules import subjects, visits, visits_groups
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

_MISPLACED = "<misplaced>"
"""A row of the subject is off the schedule, so a visit may only seem to be missed."""
_VARIES = "<varies>"
"""The row is blamed for baseline values that are not the first row's."""

DATA_RULES = [
    subjects.MISSING_KEY,
    subjects.DUPLICATE_PERIOD,
    subjects.OFF_GRID_TIME,
    subjects.VARYING_BASELINE,
    subjects.INVALID_WEIGHT,
    subjects.UNKNOWN_ELIGIBILITY,
    subjects.NO_LOOK_BACK,
    subjects.MISSING_COVARIATE,
    subjects.EMPTY_COHORT,
    MISSING_TREATMENT,
    INVALID_INDICATOR,
    visits.INFINITE_OUTCOME,
    visits_groups.SPARSE_GROUPS,
]


def audit_study(study: VisitStudy) -> Audit:
    """What the study file alone can show."""
    return not_run(DATA_RULES, "the data were not read") + audit_timing(study) + visits.audit_factorisation(study)


def is_mistimed(study: VisitStudy) -> bool:
    return bool(audit_timing(study).findings)


def row_checks(study: VisitStudy) -> list[Check]:
    """On usable rows whose entry is judged."""
    mistimed = not all(is_timely(study, reading) for reading in study.entry_readings())
    short = [] if mistimed else list(visits.look_back_checks(study))
    excused = pl.any_horizontal(mistimed, *(each.broken for each in short if each.rule.stops(study)))
    return [
        *subjects.subject_checks(study, study.baseline_columns, pl.lit(True)),
        *short,
        *subjects.entry_checks(study, excused),
        *visits.treatment_checks(study),
    ]


def schedule_checks(study: VisitStudy, names: Sequence[str]) -> list[Check]:
    """On every scheduled visit, with the columns of `with_evidence`."""
    checks = list(visits.outcome_checks(study))
    spoilt = anywhere(pl.any_horizontal(_MISPLACED, *(each.broken for each in checks if each.rule.stops(study))))
    for owner, node, rows in _needs(study, names):
        check = subjects.covariate_check(owner, node, rows)
        # A visit without a row is blamed only if the subject has no row of the file to show the same fault.
        recorded = pl.col(ROW).is_not_null()
        shown = (recorded | ~anywhere(check.broken & recorded)) & ~pl.col(_VARIES)
        shown &= ~spoilt if study.reads(study.outcome.value, node) else True
        checks.append(replace(check, broken=check.broken & shown))
    return checks


def blamed_once(rows: pl.DataFrame) -> pl.DataFrame:
    """The offenders of `row_checks`. A treatment that is not a level is not also a change of treatment."""
    invalid = (pl.col("rule") == INVALID_INDICATOR.name).any().over("source_row")
    return rows.filter((pl.col("rule") != subjects.VARYING_BASELINE.name) | ~invalid)


def with_evidence(
    values: Evaluator, study: VisitStudy, names: Sequence[str], keys: pl.DataFrame, rows: pl.DataFrame
) -> pl.DataFrame:
    """`keys` and `rows` are the offenders of the earlier stages."""
    nodes = dict.fromkeys(node for _, node, _ in _needs(study, names))
    misplaced = keys.filter(pl.col("rule") != subjects.DUPLICATE_PERIOD.name)["subject"].implode()
    varying = rows.filter(pl.col("rule") == subjects.VARYING_BASELINE.name)["source_row"].implode()
    varies = pl.col(ROW).cast(pl.Int64).is_in(varying).fill_null(False) & subjects.VARYING_BASELINE.stops(study)
    return values.frame.with_columns(
        *(subjects.lacks(values(node)).alias(subjects.lacking(node)) for node in nodes),
        visits.undefined_outcome(values.frame, study),
        pl.col(study.data.subject).cast(pl.String).is_in(misplaced).alias(_MISPLACED),
        varies.alias(_VARIES),
    )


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
