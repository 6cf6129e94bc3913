"""Rules about treatment decisions: who is eligible, what was recorded, and whether the models' inputs are there."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.damage import BROKEN_HISTORY, GAPPED, LATE, SKIPS
from riskset.audit.findings import Rule
from riskset.audit.rules.subjects import (
    MISSING_COVARIATE,
    UNKNOWN_ELIGIBILITY,
    VARYING_BASELINE,
    covariate_check,
    entry_checks,
    lacking,
)
from riskset.audit.rules.timing import is_timely
from riskset.cohort.periods.columns import (
    ELIGIBLE,
    ENTERED,
    HOLED,
    INVALID,
    LEVEL,
    OPEN,
    OTHERWISE,
    REACHED,
    RECORDED,
    UNRECORDED,
    at_risk,
    unknown,
)
from riskset.cohort.subjects import VERDICT
from riskset.language.layout import DECIDES, FOLLOWED, POSITION, at_first_row, earlier, so_far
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
    failing="""
        timing: {start: 0}
        eligibility:
          entry:
            new_user: lag(haart, fill=0) == 0

        id,month,haart
        7,-1,0
        7,0,1
        8,0,1
    """,
    mended="""
        timing: {start: 0}
        eligibility:
          entry:
            seen_before: not is_missing(lag(haart))
            new_user: lag(haart) == 0

        id,month,haart
        7,-1,0
        7,0,1
        8,0,1
    """,
)
MISSING_TREATMENT = Rule(
    "missing-treatment",
    "error",
    detects="A subject is eligible and at risk, and no treatment is recorded.",
    bias="Unrecorded is neither untreated nor ineligible: either reading distorts the probability of treatment.",
    remedy="record the treatment, or end follow-up there with `treatment.missing: censor`",
    fixed=True,
    failing="id,month,haart\n7,0,0\n7,1,",
    mended="treatment: {missing: censor}\n\nid,month,haart\n7,0,0\n7,1,",
)
TREATED_WHILE_INELIGIBLE = Rule(
    "treated-while-ineligible",
    "error",
    detects="No decision exists, and the recorded treatment differs from `otherwise`.",
    bias="A decision was made that no model accounts for, so its confounding is left in the estimate.",
    remedy="correct `eligibility.decision` or `otherwise`, or the record",
    failing="""
        eligibility: {decision: "lag(haart, fill=0) == 0", otherwise: 1}

        id,month,haart
        7,0,1
        7,1,0
    """,
    mended="""
        eligibility: {decision: "lag(haart, fill=0) == 0", otherwise: 1}

        id,month,haart
        7,0,1
        7,1,1
    """,
)

DECISION_RULES = [NO_LOOK_BACK, UNKNOWN_ELIGIBILITY, MISSING_TREATMENT, TREATED_WHILE_INELIGIBLE]


def look_back(study: PeriodStudy, *criteria: Node) -> int:
    """How many earlier rows some entry criteria read."""
    return max((use.lag for use in study.scope.uses(*criteria) if not use.tested), default=0)


def entry_history_checks(study: PeriodStudy) -> Iterator[Check]:
    excused = [pl.lit(False)]
    for number, (name, criterion) in enumerate(study.eligibility.entry.items()):
        if reach := look_back(study, criterion):
            judged = (pl.col(FOLLOWED) == 0) & (pl.col(VERDICT) >= number).fill_null(True)
            short = (
                judged
                & (pl.col(POSITION) < reach)
                & ~(so_far(pl.col(SKIPS) | pl.col(LATE)) & pl.col(ENTERED))
                & ~pl.col(HOLED)
            )
            excused += [short, pl.col(HOLED)] if NO_LOOK_BACK.stops(study) else []
            message = f"the entry criterion `{name}` looks back further than the subject's first row"
            yield Check(NO_LOOK_BACK, short, message, criterion.location)
        if study.reads_treatment(criterion):
            excused.append(earlier(pl.col(RECORDED).eq_missing(INVALID)))
    yield from entry_checks(study, unless=pl.any_horizontal(excused))


def eligibility_checks(study: PeriodStudy) -> Iterator[Check]:
    yield from entry_history_checks(study)
    treatment, eligible, recorded = study.treatment.column, pl.col(ELIGIBLE), pl.col(RECORDED)
    decision, otherwise = study.decision, study.otherwise
    sure = ~(pl.col(GAPPED) & _reads_history(study, decision, otherwise))
    yield Check(
        MISSING_TREATMENT,
        pl.col(UNRECORDED) & sure & (study.treatment.missing == "error"),
        f"`{treatment}` is empty at an eligible decision",
        locate(treatment),
        screen=UNRECORDED,
    )
    if not study.eligibility.decision:
        return
    intact = pl.col(REACHED) & sure & ~(pl.col(BROKEN_HISTORY) & study.reads_treatment(decision, otherwise))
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


def covariate_checks(study: PeriodStudy, periods: int) -> Iterator[Check]:
    for owner, node, rows in needed_nodes(study):
        yield covariate_check(owner, node, rows & ~_blamed_elsewhere(study, node))
    intact = ~pl.col(BROKEN_HISTORY) & ~(pl.col(REACHED) & pl.col(LEVEL).is_null())
    settled = (pl.col(ELIGIBLE) | ~pl.col(ELIGIBLE) & pl.col(OTHERWISE).is_not_null()).fill_null(False)
    for name, regime in study.regimes.items():
        reading = study.regime_reading(name)
        if is_timely(study, reading) and not (isinstance(regime, list) and len(regime) != periods):
            rows, message = pl.col(unknown(name)) & intact & settled, f"{reading.owner} needs a value that is empty"
            yield Check(MISSING_COVARIATE, rows, message, study.locate("regimes", name), screen=unknown(name))


def _blamed_elsewhere(study: PeriodStudy, node: Node) -> pl.Expr:
    """The rows in which another error explains why a node has no value."""
    uses, reached = study.scope.uses(node), pl.col(REACHED)
    causes = [pl.col(GAPPED) & _reads_history(study, node)]
    if any(use.column == study.treatment.column for use in uses):
        causes.append(pl.col(BROKEN_HISTORY))
    if any(study.is_treatment(use) and use.current for use in uses):
        causes.append(reached & pl.col(LEVEL).is_null())
    if set(study.scope.columns(node)) & set(study.scope.columns(study.decision)):
        causes.append(reached & pl.col(ELIGIBLE).is_null())
    baseline = uses and all(use.column in study.timing.baseline and not use.history for use in uses)
    if baseline and VARYING_BASELINE.stops(study):
        causes.append(~at_first_row(pl.col(lacking(node))))
    return pl.any_horizontal(causes)


def _reads_history(study: PeriodStudy, *nodes: Node) -> bool:
    return any(use.history for use in study.scope.uses(*nodes))
