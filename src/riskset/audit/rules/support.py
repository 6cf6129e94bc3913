"""Rules about whether the data hold the decisions and the followers that the study relies on."""

from collections.abc import Iterator

import numpy as np

from riskset.audit.findings import Audit, Finding, Rule, not_run, ran
from riskset.audit.rules.subjects import EMPTY_COHORT
from riskset.cohort.periods.cohort import Counts
from riskset.cohort.periods.factors import FactorCounts
from riskset.cohort.periods.grid import Grid
from riskset.errors import InputError, listing
from riskset.language.values import show
from riskset.numerics.arrays import Array, ratio
from riskset.spec.periods.analyses import Recursion, RegimeAnalysis
from riskset.spec.periods.study import PeriodStudy

REGIME_LENGTH = Rule(
    "regime-length",
    "error",
    detects="A listed regime has not exactly one value per period.",
    bias="One value too few or too many moves every treatment to the wrong period.",
    remedy="list one value for each period from `start` to `end`",
    fixed=True,
    failing="timing: {start: 0, end: 3}\nregimes: {late: [0, 0, 1]}",
    mended="timing: {start: 0, end: 3}\nregimes: {late: [0, 0, 1, 1]}",
)
SPARSE_DECISIONS = Rule(
    "sparse-decisions",
    "warning",
    detects="A period or a factor level has eligible decisions that are none, or all one way.",
    bias="The data say nothing about the other choice there, so a regime that makes it rests on the model alone.",
    remedy="if no choice exists there, say so in `eligibility.decision`; or merge levels or shorten follow-up",
    failing="id,month,haart\n7,0,0\n7,1,1\n8,0,1\n8,1,1",
    mended="timing: {end: 0}\n\nid,month,haart\n7,0,0\n7,1,1\n8,0,1\n8,1,1",
)
REGIME_UNSUPPORTED = Rule(
    "regime-unsupported",
    "error",
    detects="Nobody follows a regime at a time that a follower-based analysis asks for.",
    bias="The estimate would be carried forward from the last follower, or come from nobody.",
    remedy="ask for earlier `times`, leave the regime out of the analysis, or choose one closer to practice",
    fixed=True,
    failing="regimes: {never: 0}\nanalyses: {ipw: {method: ipw, times: 1}}\n\nid,month,haart\n7,0,0\n7,1,1",
    mended="regimes: {never: 0}\nanalyses: {ipw: {method: ipw, times: 0}}\n\nid,month,haart\n7,0,0\n7,1,1",
)
REGIME_EXTRAPOLATED = Rule(
    "regime-extrapolated",
    "warning",
    detects="Nobody follows a regime at a time for which a model-based analysis predicts it.",
    bias="The prediction rests wholly on the form of the model, which the data cannot check there.",
    remedy="ask for earlier `times`, or choose a regime closer to practice",
    failing="""
        regimes: {never: 0}
        analyses: {g: {method: sequential_regression, formula: haart, times: 1}}

        id,month,haart
        7,0,0
        7,1,1
    """,
    mended="""
        regimes: {never: 0}
        analyses: {g: {method: sequential_regression, formula: haart, times: 0}}

        id,month,haart
        7,0,0
        7,1,1
    """,
)
SUDDEN_DROP = Rule(
    "sudden-drop",
    "note",
    detects="From one period to the next, those at risk or eligible fall by a quarter, and thrice as fast as usual.",
    bias="A cut-off in the export or a change of coding looks like this, and selects who is left.",
    remedy="nothing, if the protocol explains it; otherwise check how that period was extracted",
    failing="# The export holds two clinics in three only up to month 3.\ntiming: {end: 5}",
    mended="timing: {end: 3}",
)

SUPPORT_RULES = [SPARSE_DECISIONS, REGIME_UNSUPPORTED, REGIME_EXTRAPOLATED, SUDDEN_DROP, EMPTY_COHORT]
DROPS = {"at risk": ("reached", ""), "eligible": ("decisions", "")}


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


def audit_support(study: PeriodStudy, grid: Grid, counts: Counts, factors: FactorCounts) -> Audit:
    if not counts["open", ""].any():
        empty = EMPTY_COHORT.finding(study, "nobody enters the cohort", study.locate("eligibility", "entry"))
        return not_run(SUPPORT_RULES, "nobody enters the cohort") + ran([EMPTY_COHORT], [empty])
    found = [*_sparse(study, grid, counts, factors), *_unfollowed(study, grid, counts), *_drops(study, grid, counts)]
    return ran(SUPPORT_RULES, found)


def sudden_drops(counts: Counts) -> dict[int, str]:
    """The periods in which a denominator falls far faster than in the typical one, and which it is."""
    found: dict[int, str] = {}
    for name, key in DROPS.items():
        before, lost = counts[key][:-1], -np.diff(counts[key])
        share = ratio(lost, before, 0)
        if (before > 0).sum() >= 3:
            usual = max(float(np.median(share[before > 0])), 0)
            for at in np.flatnonzero((share >= max(0.25, 3 * usual)) & (lost >= 10)):
                found.setdefault(int(at) + 1, name)
    return dict(sorted(found.items()))


def _drops(study: PeriodStudy, grid: Grid, counts: Counts) -> Iterator[Finding]:
    if drops := list(sudden_drops(counts).items()):
        at, name = drops[0]
        before, after = counts[DROPS[name]][at - 1 : at + 1]
        message = f"those {name} fall from {before:,} to {after:,} at `{study.timing.index}` {grid.times[at]}"
        others = f"; there are also drops at {listing(grid.times[at] for at, _ in drops[1:])}" if drops[1:] else ""
        yield SUDDEN_DROP.finding(study, message + others, study.locate("timing", "index"))


def _sparse(study: PeriodStudy, grid: Grid, counts: Counts, factors: FactorCounts) -> Iterator[Finding]:
    def is_sparse(found: Counts) -> Array:
        chosen = sum(found["assigned", level] > 0 for level in study.treatment.levels)
        return np.asarray((chosen < 2) & (found["reached", ""] > 0))

    sparse = {study.timing.index: list(grid.times[is_sparse(counts)])}
    for (factor, level), found in sorted(factors.items()):
        if is_sparse(found):
            sparse.setdefault(factor, []).append(show(level))
    for name, levels in sparse.items():
        if levels:
            message = f"eligible decisions are none, or all one way, where `{name}` is {listing(levels)}"
            yield SPARSE_DECISIONS.finding(study, message, study.locate("treatment", "model"))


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
