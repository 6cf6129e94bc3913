"""Rules about whether the data hold the decisions and the followers that the study relies on."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.cohort.periods.cohort import Counts
from riskset.cohort.periods.columns import LEVEL, REACHED
from riskset.cohort.periods.grid import Grid
from riskset.errors import InputError, listing
from riskset.language.evaluate import Evaluator
from riskset.language.formula import MAX_COLUMNS, input_of
from riskset.language.layout import DECIDES
from riskset.language.syntax import Call, Node
from riskset.language.values import is_text, show
from riskset.numerics.arrays import Array
from riskset.spec.periods.analyses import Recursion, RegimeAnalysis
from riskset.spec.periods.study import PeriodStudy

REGIME_LENGTH = Rule(
    "regime-length",
    "error",
    detects="A listed regime has not exactly one value per period.",
    bias="One value too few or too many moves every treatment to the wrong period.",
    remedy="list one value for each period from `start` to `end`",
    fixed=True,
)
SPARSE_DECISIONS = Rule(
    "sparse-decisions",
    "warning",
    detects="A period or a factor level has eligible decisions that are none, or all one way.",
    bias="The data say nothing about the other choice there, so a regime that makes it rests on the model alone.",
    remedy="if no choice exists there, say so in `eligibility.decision`; or merge levels or shorten follow-up",
)
REGIME_UNSUPPORTED = Rule(
    "regime-unsupported",
    "error",
    detects="Nobody follows a regime at a time that a follower-based analysis asks for.",
    bias="The estimate would be carried forward from the last follower, or come from nobody.",
    remedy="ask for earlier `times`, leave the regime out of the analysis, or choose one closer to practice",
    fixed=True,
)
REGIME_EXTRAPOLATED = Rule(
    "regime-extrapolated",
    "warning",
    detects="Nobody follows a regime at a time for which a model-based analysis predicts it.",
    bias="The prediction rests wholly on the form of the model, which the data cannot check there.",
    remedy="ask for earlier `times`, or choose a regime closer to practice",
)

SUPPORT_RULES = [SPARSE_DECISIONS, REGIME_UNSUPPORTED, REGIME_EXTRAPOLATED]
FactorCounts = dict[tuple[str, str], Array]
"""For each factor of the treatment model and each of its levels: rows that reach treatment, then decisions by level."""


def audit_regime_lengths(study: PeriodStudy, grid: Grid) -> Audit:
    periods = f"{grid.size} periods, {grid.start} to {grid.times[-1]}"
    findings = [
        REGIME_LENGTH.finding(
            study, f"the regime `{name}` lists {len(regime)} values for {periods}", study.locate("regimes", name)
        )
        for name, regime in study.regimes.items()
        if isinstance(regime, list) and len(regime) != grid.size
    ]
    return ran([REGIME_LENGTH], findings)


def asked_periods(study: PeriodStudy, name: str, grid: Grid) -> Array:
    """The numbers of the periods that an analysis reports."""
    analysis, place = study.analyses[name], study.locate("analyses", name, "times")
    assert isinstance(analysis, RegimeAnalysis)
    if analysis.times:
        periods = grid.periods(analysis.times, place)
        if study.outcome.value and list(periods) != [grid.size - 1]:
            remedy = "remove `times`, or move the last period with `timing.end`"
            raise InputError.of(f"a value outcome is read in the last period, {grid.times[-1]}", remedy, place)
        return periods
    return np.arange(grid.size)[-1 if study.outcome.value or isinstance(analysis, Recursion) else 0 :]


def count_factors(values: Evaluator, study: PeriodStudy) -> FactorCounts:
    frame, width = values.frame, len(study.treatment.levels) + 1
    counts: FactorCounts = {}
    outcome = frame.select(pl.when(DECIDES).then(pl.col(LEVEL) + 1).otherwise(0).alias("outcome"), REACHED)
    for atom in _factors(values, study):
        cells = (
            outcome.with_columns(values(input_of(atom)).alias("level"))
            .group_by("level", "outcome")
            .agg(pl.col(REACHED).sum())
        )
        for level, column, size in cells.drop_nulls().head(MAX_COLUMNS * width).iter_rows():
            counts.setdefault((input_of(atom).text, show(level)), np.zeros(width, int))[[0, column]] += size
    return counts


def audit_support(study: PeriodStudy, grid: Grid, counts: Counts, factors: FactorCounts) -> Audit:
    return ran(SUPPORT_RULES, [*_sparse(study, grid, counts, factors), *_unfollowed(study, grid, counts)])


def _factors(values: Evaluator, study: PeriodStudy) -> Iterator[Node]:
    for atom in study.treatment.model.atoms if study.treatment.model else ():
        if (isinstance(atom, Call) and atom.function == "factor") or is_text(values(input_of(atom))):
            if study.scope.columns(atom) != [study.timing.index] and study.data.subject not in study.scope.columns(
                atom
            ):
                yield atom


def _sparse(study: PeriodStudy, grid: Grid, counts: Counts, factors: FactorCounts) -> Iterator[Finding]:
    def one_way(assigned: Array) -> Array:
        return np.asarray((assigned > 0).sum(axis=0) < 2)

    place = study.locate("treatment", "model")
    assigned = np.array([counts["assigned", level] for level in study.treatment.levels])
    sparse = {study.timing.index: list(grid.times[one_way(assigned) & (counts["reached", ""] > 0)])}
    for (factor, level), found in sorted(factors.items()):
        if found[0] and one_way(found[1:]):
            sparse.setdefault(factor, []).append(level)
    for name, levels in sparse.items():
        if levels:
            message = f"eligible decisions are none, or all one way, where `{name}` is {listing(levels)}"
            yield SPARSE_DECISIONS.finding(study, message, place)


def _unfollowed(study: PeriodStudy, grid: Grid, counts: Counts) -> Iterator[Finding]:
    for name, analysis in study.analyses.items():
        if not isinstance(analysis, RegimeAnalysis):
            continue
        periods = asked_periods(study, name, grid)
        rule = REGIME_UNSUPPORTED if analysis.uses_followers else REGIME_EXTRAPOLATED
        for regime in study.regimes_of(analysis):
            if len(empty := periods[counts["followers", regime][periods] == 0]):
                when = f"`{study.timing.index}` {grid.times[empty[0]]}"
                message = f"nobody follows `{regime}` at {when}, which `{name}` asks for"
                yield rule.finding(study, message, study.locate("regimes", regime))
