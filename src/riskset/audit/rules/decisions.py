"""Rules about treatment decisions: who is eligible, what was recorded, and whether the models' inputs are there."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Rule
from riskset.audit.rules.subjects import (
    MISSING_COVARIATE,
    UNKNOWN_ELIGIBILITY,
    covariate_check,
    entry_checks,
    lacking,
)
from riskset.audit.rules.timing import is_timely
from riskset.cohort.periods.columns import (
    ELIGIBLE,
    LEVEL,
    OPEN,
    OTHERWISE,
    PERIOD,
    REACHED,
    RECORDED,
    UNRECORDED,
    at_risk,
    unknown,
)
from riskset.cohort.subjects import VERDICT
from riskset.language.layout import DECIDES, FOLLOWED, OPENS, POSITION, at_first_row, previous, so_far
from riskset.language.syntax import Node, column
from riskset.language.text import locate
from riskset.spec.periods.analyses import Cox, PooledLogistic, Recursion
from riskset.spec.periods.study import REGIME, PeriodStudy
from riskset.spec.study import Reading

NO_LOOK_BACK = Rule(
    "no-look-back",
    "error",
    detects="An entry criterion uses lag() where the subject has no such earlier row, so only `fill` would decide.",
    bias="Someone with no history passes a washout, and prevalent users enter as new ones.",
    remedy="add an earlier criterion such as `not is_missing(lag(x))`, or supply the history rows",
)
MISSING_TREATMENT = Rule(
    "missing-treatment",
    "error",
    detects="A subject is eligible and at risk, and no treatment is recorded.",
    bias="Unrecorded is neither untreated nor ineligible: either reading distorts the probability of treatment.",
    remedy="record the treatment, or end follow-up there with `treatment.missing: censor`",
    fixed=True,
)
TREATED_WHILE_INELIGIBLE = Rule(
    "treated-while-ineligible",
    "error",
    detects="No decision exists, and the recorded treatment differs from `otherwise`.",
    bias="A decision was made that no model accounts for, so its confounding is left in the estimate.",
    remedy="correct `eligibility.decision` or `otherwise`, or the record",
)

DECISION_RULES = [NO_LOOK_BACK, UNKNOWN_ELIGIBILITY, MISSING_TREATMENT, TREATED_WHILE_INELIGIBLE]

BROKEN_HISTORY = "<broken history>"
"""An earlier period is skipped, or its treatment unknown. What follows from that is not blamed again."""


def broken_history() -> pl.Expr:
    skips = ~OPENS & (pl.col(PERIOD).cast(pl.Int32).diff() != 1)
    return so_far(skips | previous(pl.col(REACHED) & pl.col(LEVEL).is_null(), False)).alias(BROKEN_HISTORY)


def eligibility_checks(study: PeriodStudy) -> Iterator[Check]:
    short = []
    for number, (name, criterion) in enumerate(study.eligibility.entry.items()):
        if reach := max((use.lag for use in study.scope.uses(criterion) if not use.tested), default=0):
            judged = (pl.col(FOLLOWED) == 0) & (pl.col(VERDICT) >= number).fill_null(True)
            short.append(judged & (pl.col(POSITION) < reach))
            message = f"the entry criterion `{name}` looks back further than the subject's first row"
            yield Check(NO_LOOK_BACK, short[-1], message, criterion.location)
    yield from entry_checks(study, unless=pl.any_horizontal(False, *short))
    treatment, eligible, recorded = study.treatment.column, pl.col(ELIGIBLE), pl.col(RECORDED)
    yield Check(
        MISSING_TREATMENT,
        pl.col(UNRECORDED) & (study.treatment.missing == "error"),
        f"`{treatment}` is empty at an eligible decision",
        locate(treatment),
    )
    if not study.eligibility.decision:
        return
    decision, otherwise = study.decision, study.otherwise
    intact = pl.col(REACHED) & ~(pl.col(BROKEN_HISTORY) & study.reads_treatment(decision, otherwise))
    yield Check(
        UNKNOWN_ELIGIBILITY, intact & eligible.is_null(), "`eligibility.decision` is unknown", decision.location
    )
    ineligible = intact & eligible.eq_missing(False)
    place = otherwise.location or study.locate("eligibility", "otherwise")
    yield Check(
        MISSING_COVARIATE, ineligible & pl.col(OTHERWISE).is_null(), "`eligibility.otherwise` is unknown", place
    )
    differs = ((recorded >= 0) & (recorded != pl.col(OTHERWISE))).fill_null(False)
    message = f"no decision exists, yet `{treatment}` is not `{otherwise.text}`"
    yield Check(TREATED_WHILE_INELIGIBLE, ineligible & differs, message, place)


def needs(study: PeriodStudy) -> Iterator[tuple[Reading, pl.Expr]]:
    """What each model reads, and the rows in which it needs it."""
    for name in study.weight_models:
        rows = pl.col(DECIDES if name == study.treatment.column else at_risk(name))
        yield from ((reading, rows) for reading in study.model_readings(name))
    if study.data.cluster_order:
        yield Reading("the order of a cluster's decisions", (column(study.data.cluster_order),)), pl.col(DECIDES)
    for name, analysis in study.analyses.items():
        if not (reading := study.analysis_reading(name)):
            continue
        if isinstance(analysis, PooledLogistic | Cox):
            # Standardising reads every entered subject's baseline, whether or not the subject reaches the outcome.
            rows = pl.col(at_risk(study.events[0]))
            baseline = tuple(node for node in reading.nodes if not study.reads_treatment(node))
            yield (
                Reading(reading.owner, baseline, reading.before, marginal=True),
                pl.col(OPEN) & (pl.col(FOLLOWED) == 0),
            )
        else:
            assert isinstance(analysis, Recursion)
            rows = pl.col(REACHED) & ~pl.col(UNRECORDED)
            yield from _predicted(study, reading, analysis)
        yield reading, rows


def _predicted(study: PeriodStudy, reading: Reading, analysis: Recursion) -> Iterator[tuple[Reading, pl.Expr]]:
    """A recursion also predicts for those who are censored before their treatment."""
    opens = study.opening_place(analysis)
    if opens <= study.decision_place:
        first = [at_risk(name) for name in study.stops if opens <= study.place(name) < study.decision_place]
        covariates = tuple(node for node in reading.nodes if not study.reads_treatment(node))
        if first or study.treatment.missing == "censor":
            yield replace(reading, nodes=covariates), pl.col(first[0] if first else REACHED)
    if opens > study.decision_place or any(study.place(name) < opens for name in study.censoring):
        early = study.known_at_start(analysis.formula).inputs
        yield replace(reading, nodes=early), pl.col(OPEN) & (pl.col(FOLLOWED) == 0)


def needed_nodes(study: PeriodStudy) -> list[tuple[str, Node, pl.Expr]]:
    return [
        (reading.owner, node, rows)
        for reading, rows in needs(study)
        if is_timely(study, reading)
        for node in reading.nodes
        if not (study.clones and REGIME in study.scope.columns(node))
    ]


def covariate_checks(study: PeriodStudy) -> Iterator[Check]:
    intact = ~pl.col(BROKEN_HISTORY) & ~(pl.col(REACHED) & pl.col(LEVEL).is_null())
    settled = (pl.col(ELIGIBLE) | ~pl.col(ELIGIBLE) & pl.col(OTHERWISE).is_not_null()).fill_null(False)
    for owner, node, rows in needed_nodes(study):
        uses = study.scope.uses(node)
        if any(use.column == study.treatment.column for use in uses):
            rows &= intact
        if uses and all(use.column in study.timing.baseline for use in uses):
            rows &= at_first_row(pl.col(lacking(node)))
        yield covariate_check(owner, node, rows)
    for name in study.regimes:
        reading = study.regime_reading(name)
        if is_timely(study, reading):
            rows = pl.col(unknown(name)) & intact & settled
            yield Check(
                MISSING_COVARIATE, rows, f"{reading.owner} needs a value that is empty", study.locate("regimes", name)
            )
