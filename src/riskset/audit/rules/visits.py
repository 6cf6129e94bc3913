"""Rules about a study of scheduled visits: its factorisation, its cells, and the support that its groups give."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.audit.rules.decisions import MISSING_TREATMENT
from riskset.audit.rules.follow_up import INVALID_INDICATOR
from riskset.audit.rules.subjects import DUPLICATE_PERIOD, OFF_GRID_TIME, key_checks
from riskset.cohort.subjects import VERDICT
from riskset.cohort.visits.schedule import LEFT, REPEAT, SEEN, VISIT, plain_levels
from riskset.errors import listing
from riskset.language.evaluate import Evaluator
from riskset.language.formula import Formula, input_of
from riskset.language.layout import FOLLOWED
from riskset.language.syntax import Call, Node
from riskset.language.text import locate
from riskset.language.values import is_text, show
from riskset.spec.visits.sections import SharedParameter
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
    detects="A visit's outcome is infinite, as the log of 0 is.",
    bias="No likelihood is defined, and taking the visit for missed would remove the most extreme outcomes.",
    remedy="correct the cell, or transform the outcome so that it stays finite",
    failing="variables: {y: log(count)}",
    mended="variables: {y: log(count + 1)}",
    fixed=True,
)
SPARSE_GROUPS = Rule(
    "sparse-groups",
    "warning",
    detects="A level of a baseline factor lacks an arm or, in a response model, loses all or none of its subjects.",
    bias="The data hold no comparison within that level, so what is said of it rests on the model alone.",
    remedy="merge levels, or leave the level out with `eligibility.entry`",
    failing="id,site,arm\n1,A,drug\n2,A,placebo\n3,B,drug",
    mended="id,site,arm\n1,A,drug\n2,A,placebo\n3,B,drug\n4,B,placebo",
)

_OTHER = "<other>"
GroupCounts = dict[tuple[Node, str, str], tuple[int, int, int]]
"""For a covariate, its level and an arm: subjects, those who miss the last visit, and those who miss any later one."""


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


def outcome_check(study: VisitStudy) -> Check:
    """On every scheduled visit."""
    name, seen = study.outcome.value, pl.col(SEEN)
    if study.is_binary:
        return Check(INVALID_INDICATOR, seen & ~pl.col(name).is_in([0.0, 1.0]), f"`{name}` is not 0 or 1", locate(name))
    return Check(INFINITE_OUTCOME, seen & pl.col(name).is_infinite(), f"`{name}` is infinite", locate(name))


def count_groups(values: Evaluator, study: VisitStudy) -> GroupCounts:
    """Numbers other than 0 and 1 count as one level, which marks their column as no factor."""
    frame, counts = values.frame, GroupCounts()
    seen = frame[SEEN].to_numpy().reshape(-1, len(study.timing.visits))
    first = frame[VISIT] == 0
    subjects = pl.DataFrame(
        {
            "arm": plain_levels(frame[study.treatment.column].filter(first), study.treatment.column),
            "left": frame[LEFT].filter(first),
            "missed": ~seen[:, 1:].all(axis=1),
        }
    )
    formulas = [study.treatment.model, *(each for analysis in study.analyses.values() for each in analysis.formulas)]
    formulas += [each.response.formula for each in study.analyses.values() if isinstance(each, SharedParameter)]
    for atom in _baseline_atoms(study, *formulas):
        x = values(input_of(atom)).filter(first)
        level = plain_levels(x, atom.text)
        if not is_text(level) and not (isinstance(atom, Call) and atom.function == "factor"):
            level = level.replace_strict([0.0, 1.0], ["0", "1"], default=_OTHER)
        cells = subjects.with_columns(level=level).group_by("level", "arm").agg(pl.len(), pl.sum("left", "missed"))
        counts |= {(atom, show(x), show(arm)): (n, a, b) for x, arm, n, a, b in cells.head(100_000).iter_rows()}
    return counts


def audit_groups(study: VisitStudy, counts: GroupCounts) -> Audit:
    arms = {arm for _, _, arm in counts}
    factors: dict[Node, dict[str, list[tuple[int, int, int]]]] = {}
    for (atom, level, _), cell in counts.items():
        factors.setdefault(atom, {}).setdefault(level, []).append(cell)
    factors = {atom: levels for atom, levels in factors.items() if _OTHER not in levels}

    def sparse(atom: Node, levels: list[str], what: str) -> list[Finding]:
        message = f"{what} where `{input_of(atom).text}` is {listing(sorted(levels))}"
        return [SPARSE_GROUPS.finding(study, message, atom.location)] if levels else []

    findings: list[Finding] = []
    for atom, levels in factors.items():
        if not study.reads(study.treatment.column, atom):
            findings += sparse(atom, [x for x, cells in levels.items() if len(cells) < len(arms)], "an arm has nobody")
    for response in (each.response for each in study.analyses.values() if isinstance(each, SharedParameter)):
        at, verb = (1, "drops out") if response.pattern == "dropout" else (2, "misses a visit")
        for atom in filter(factors.__contains__, response.formula.atoms):
            totals = {x: [sum(cell[k] for cell in cells) for k in (0, at)] for x, cells in factors[atom].items()}
            if any(lost for _, lost in totals.values()):
                findings += sparse(atom, [x for x, (_, lost) in totals.items() if not lost], f"nobody {verb}")
            if response.pattern == "dropout":
                findings += sparse(atom, [x for x, (size, lost) in totals.items() if lost == size], f"everybody {verb}")
    return ran([SPARSE_GROUPS], list({finding.message: finding for finding in findings}.values()))


def _baseline_atoms(study: VisitStudy, *formulas: Formula | None) -> list[Node]:
    """Never the subject's id, whose levels a message would name."""
    atoms = dict.fromkeys(atom for formula in filter(None, formulas) for atom in formula.atoms)
    fixed = [atom for atom in atoms if all(map(study.is_fixed, study.scope.columns(atom)))]
    return [atom for atom in fixed if not study.reads(study.data.subject, atom)]
