"""Rules about a study of scheduled visits: its factorisation and its cells."""

from collections.abc import Iterator
from functools import cache, reduce
from operator import and_, or_

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Audit, Rule, ran
from riskset.audit.rules.decisions import MISSING_TREATMENT
from riskset.audit.rules.follow_up import INVALID_INDICATOR
from riskset.audit.rules.subjects import DUPLICATE_PERIOD, NO_LOOK_BACK, OFF_GRID_TIME, key_checks, look_back
from riskset.cohort.subjects import VERDICT
from riskset.cohort.visits.schedule import REPEAT, SEEN, VISIT
from riskset.errors import listing
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED
from riskset.language.syntax import Call, Name, Node, column
from riskset.language.text import locate
from riskset.language.values import show
from riskset.spec.visits.study import VisitStudy

TREATMENT_NOT_IN_RESPONSE = Rule(
    "treatment-not-in-response",
    "warning",
    detects="The response formula leaves out treatment.",
    bias="If one arm loses more subjects, say to side effects, the fit can only blame their outcomes for it.",
    remedy="add the treatment to `response.formula`, unless it cannot affect who responds",
    failing="response: {formula: week}",
    mended="response: {formula: arm + week}",
)
TREATMENT_NOT_IN_OUTCOME = Rule(
    "treatment-not-in-outcome",
    "warning",
    detects="Neither the outcome formula nor the latent mean uses treatment.",
    bias="The model assumes that treatment does nothing to the mean, so its contrasts are no evidence of that.",
    remedy="add the treatment to the analysis's `outcome`",
    failing="outcome: week + age",
    mended="outcome: arm * week + age",
)
INFINITE_OUTCOME = Rule(
    "infinite-outcome",
    "error",
    detects="A visit's outcome is infinite, as the log of 0 is, or undefined, as that of a negative number is.",
    bias="No likelihood is defined, and taking the visit for missed would remove the most extreme outcomes.",
    remedy="correct the cell, or transform the outcome so that it stays finite",
    failing="variables: {y: log(count)}",
    mended="variables: {y: log(count + 1)}",
    fixed=True,
)

UNDEFINED = "<undefined>"
_PARTIAL = ("log", "sqrt", "^", "/", "*", "+")
"""The functions that can be undefined although their arguments are not empty."""


def audit_factorisation(study: VisitStudy) -> Audit:
    treatment, findings = study.treatment.column, []
    for name, analysis in study.analyses.items():
        if (response := study.response_reading(name)) and not study.reads(treatment, *response.nodes):
            message = f"{response.owner} leaves out `{treatment}`"
            place = study.locate("analyses", name, "response", "formula")
            findings.append(TREATMENT_NOT_IN_RESPONSE.finding(study, message, place))
        means = [node for formula in filter(None, [analysis.outcome, analysis.latent.mean]) for node in formula.inputs]
        if not study.reads(treatment, *means):
            message = f"the outcome model of `{name}` leaves out `{treatment}`"
            findings.append(TREATMENT_NOT_IN_OUTCOME.finding(study, message, study.locate("analyses", name, "outcome")))
    return ran([TREATMENT_NOT_IN_RESPONSE, TREATMENT_NOT_IN_OUTCOME], findings)


def visit_key_checks(study: VisitStudy) -> list[Check]:
    """On all rows, once placed on the schedule."""
    index = study.timing.index
    keyed = pl.col(index).is_not_null() & pl.col(study.data.subject).is_not_null()
    off_schedule = f"`{index}` is not one of the visits {listing(map(show, study.timing.visits))}"
    remedy = "assign each row to a scheduled visit, or add the time to `timing.visits`"
    return [
        *key_checks(study, index),
        Check(OFF_GRID_TIME, keyed & pl.col(VISIT).is_null(), off_schedule, study.locate("timing", "visits"), remedy),
        Check(DUPLICATE_PERIOD, pl.col(REPEAT), f"a subject has this `{index}` more than once", locate(index)),
    ]


def treatment_checks(study: VisitStudy) -> Iterator[Check]:
    """On usable rows whose entry is judged."""
    name, levels = study.treatment.column, study.treatment.values
    entered, arm = pl.col(VERDICT).is_null(), pl.col(name)
    remedy = "record the treatment, or leave these subjects out with `eligibility.entry`"
    empty = entered & (pl.col(FOLLOWED) == 0) & arm.is_null()
    yield Check(MISSING_TREATMENT, empty, f"`{name}` is empty", locate(name), remedy)
    if levels:
        listed = arm.cast(pl.String if isinstance(levels[0], str) else pl.Float64).is_in(levels).fill_null(True)
        message = f"`{name}` is not one of {listing(map(show, levels))}"
        remedy = "list its values under `treatment.levels`, or recode them"
        yield Check(INVALID_INDICATOR, entered & ~listed, message, locate(name), remedy)


def look_back_checks(study: VisitStudy) -> Iterator[Check]:
    """On usable rows whose entry is judged. Nothing comes before the first visit."""
    for number, (name, criterion) in enumerate(study.eligibility.entry.items()):
        if look_back(study, criterion):
            judged = (pl.col(FOLLOWED) == 0) & (pl.col(VERDICT) >= number).fill_null(True)
            message = f"the entry criterion `{name}` looks back before the first visit"
            yield Check(NO_LOOK_BACK, judged, message, criterion.location, "give the earlier value a baseline column")


def outcome_checks(study: VisitStudy) -> Iterator[Check]:
    """On every scheduled visit, with the column UNDEFINED."""
    name, seen = study.outcome.value, pl.col(SEEN)
    if study.is_binary:
        yield Check(INVALID_INDICATOR, seen & ~pl.col(name).is_in([0.0, 1.0]), f"`{name}` is not 0 or 1", locate(name))
    else:
        yield Check(INFINITE_OUTCOME, seen & pl.col(name).is_infinite(), f"`{name}` is infinite", locate(name))
    message = f"`{name}` is undefined at a visit that was attended, as the log of a negative number is"
    yield Check(INFINITE_OUTCOME, pl.col(UNDEFINED), message, locate(name))


def undefined_outcome(frame: pl.DataFrame, study: VisitStudy) -> pl.Series:
    """Where a computed outcome is empty through its arithmetic, and not through an empty cell."""
    values, nowhere = Evaluator(frame, study.full_scope), pl.repeat(False, frame.height, eager=True)

    @cache
    def undefined(node: Node) -> pl.Series:
        match node:
            case Name(name) if name in values.scope.variables:
                return undefined(values.scope.variables[name])
            case Call("if", (x, test, other)):
                return undefined(test) | undefined(x).zip_with(values.truth(test).fill_null(False), undefined(other))
            case Call(function, arguments):
                causes = list(map(undefined, arguments))
                if function in _PARTIAL:
                    causes.append(reduce(and_, (values(x).is_not_null() for x in arguments)))
                return values(node).is_null() & reduce(or_, causes)
        return nowhere

    return undefined(column(study.outcome.value)).alias(UNDEFINED)
