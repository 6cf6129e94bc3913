"""Rules about treatment decisions: who enters, who is eligible, and what was recorded."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.damage import BROKEN_HISTORY, GAPPED, LATE, SKIPS, reads_history
from riskset.audit.findings import Rule
from riskset.audit.rules.subjects import (
    MISSING_COVARIATE,
    NO_LOOK_BACK,
    UNKNOWN_ELIGIBILITY,
    entry_checks,
    look_back,
)
from riskset.cohort.periods.columns import (
    ELIGIBLE,
    ENTERED,
    HOLED,
    INVALID,
    OTHERWISE,
    REACHED,
    RECORDED,
    UNRECORDED,
)
from riskset.cohort.subjects import VERDICT
from riskset.language.layout import FOLLOWED, POSITION, earlier, so_far
from riskset.language.text import locate
from riskset.spec.periods.study import PeriodStudy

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
    sure = ~(pl.col(GAPPED) & reads_history(study, decision, otherwise))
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
