"""The support that the baseline groups of a study of scheduled visits give to its models."""

import polars as pl

from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.cohort.visits.schedule import LEFT, SEEN, VISIT, plain_levels
from riskset.errors import listing
from riskset.language.evaluate import Evaluator
from riskset.language.formula import Formula, input_of
from riskset.language.syntax import Call, Node
from riskset.language.values import is_text, show
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.study import VisitStudy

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
