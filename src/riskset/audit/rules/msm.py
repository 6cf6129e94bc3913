"""Rules about what a marginal structural model may and must hold."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.audit.rules.timing import chain_of
from riskset.cohort.periods.columns import LEVEL, PERIOD, REACHED
from riskset.errors import Problem
from riskset.language.layout import previous
from riskset.language.timing import Use
from riskset.spec.periods.analyses import Cox, PooledLogistic
from riskset.spec.periods.study import PeriodStudy

CONFOUNDER_IN_MSM = Rule(
    "confounder-in-msm",
    "error",
    detects="`hazard` uses a time-varying covariate, lagged or not.",
    bias="The model is no longer marginal: it blocks the part of the effect that runs through the covariate.",
    remedy="leave it to the weight models; first(x) gives its value at the start",
    failing="analyses:\n  msm: {method: pooled_logistic, hazard: cumsum(haart) + cd4}",
    mended="analyses:\n  msm: {method: pooled_logistic, hazard: cumsum(haart) + first(cd4)}",
)
NUMERATOR_NOT_IN_MSM = Rule(
    "numerator-not-in-msm",
    "error",
    detects="A numerator uses a covariate, other than time and treatment history, that an uncloned `hazard` lacks.",
    bias="The weights leave that covariate's confounding in place, and nothing else removes it.",
    remedy="add it to `hazard` if it is a baseline variable, or take it out of the numerator",
    failing="treatment: {numerator: age}\nanalyses:\n  msm: {method: pooled_logistic, hazard: cumsum(haart)}",
    mended="""
        treatment: {numerator: age}
        analyses:
          msm: {method: pooled_logistic, hazard: cumsum(haart) + age}
    """,
)
CURRENT_TREATMENT_ONLY = Rule(
    "current-treatment-only",
    "warning",
    detects="`hazard` has no treatment history, although treatment both starts and stops in the data.",
    bias="An effect that lasts or builds up is ascribed to the current period alone, which distorts every risk.",
    remedy="add a history term, such as lag(a, fill=0) or cumsum(a)",
    failing="analyses:\n  msm: {method: pooled_logistic, hazard: haart}",
    mended="analyses:\n  msm: {method: pooled_logistic, hazard: haart + cumsum(haart)}",
)


def audit_hazards(study: PeriodStudy) -> Audit:
    findings: list[Finding] = []
    for name, analysis in study.analyses.items():
        if isinstance(analysis, PooledLogistic | Cox):
            uses = study.scope.uses(*analysis.hazard.inputs)
            findings += _confounders(study, name, uses)
            findings += [] if _is_cloned(analysis) else _numerators(study, name, uses)
    return ran([CONFOUNDER_IN_MSM, NUMERATOR_NOT_IN_MSM], findings)


def switches(frame: pl.DataFrame) -> tuple[int, int]:
    """How often treatment starts and stops in a part."""
    level, before = pl.col(LEVEL), previous(pl.col(LEVEL), pl.when(pl.col(PERIOD) >= 0).then(0))
    starts, stops = frame.select(
        starts=(pl.col(REACHED) & (level > before)).sum(), stops=(pl.col(REACHED) & (level < before)).sum()
    ).row(0)
    return starts, stops


def audit_history_terms(study: PeriodStudy, starts: int, stops: int) -> Audit:
    findings = [
        CURRENT_TREATMENT_ONLY.finding(
            study,
            f"the hazard of `{name}` knows only the current treatment, which stops {stops:,} times in the data",
            study.locate("analyses", name, "hazard"),
        )
        for name in without_history(study)
        if starts and stops
    ]
    return ran([CURRENT_TREATMENT_ONLY], findings)


def lowering_problems(study: PeriodStudy) -> Iterator[Problem]:
    """A hazard with a time-varying covariate has coefficients, but predicts no regime's risk."""
    for name, analysis in study.analyses.items() if not CONFOUNDER_IN_MSM.stops(study) else ():
        if isinstance(analysis, PooledLogistic) and study.regimes_of(analysis):
            if any(_confounders(study, name, study.scope.uses(*analysis.hazard.inputs))):
                message = f"`confounder-in-msm` cannot be lowered: `{name}` could not predict the risks of its regimes"
                yield study.problem(message, CONFOUNDER_IN_MSM.remedy, "audit", "severity", CONFOUNDER_IN_MSM.name)


def without_history(study: PeriodStudy) -> list[str]:
    """The analyses whose hazard holds no earlier treatment."""
    return [
        name
        for name, analysis in study.analyses.items()
        if isinstance(analysis, PooledLogistic | Cox) and not _is_cloned(analysis)
        if study.reads_treatment(*analysis.hazard.inputs)
        if not any(
            study.is_treatment(use) and (use.history or use.first) for use in study.scope.uses(*analysis.hazard.inputs)
        )
    ]


def _is_cloned(analysis: PooledLogistic | Cox) -> bool:
    return isinstance(analysis, PooledLogistic) and analysis.clone


def _confounders(study: PeriodStudy, name: str, uses: tuple[Use, ...]) -> Iterator[Finding]:
    reading = study.analysis_reading(name)
    found = {use.column: use for use in reversed(uses) if study.is_confounder(use)}
    for use in reversed(found.values()):
        if reading and not study.is_late(use, reading):
            message = f"the hazard of `{name}` uses the time-varying covariate `{use.column}`"
            yield CONFOUNDER_IN_MSM.finding(study, message, use.chain[0].location, label=chain_of(study, use))


def _numerators(study: PeriodStudy, name: str, hazard: tuple[Use, ...]) -> Iterator[Finding]:
    def identity(use: Use) -> tuple[str, bool, bool]:
        return use.column, use.first and not study.is_baseline(use.column), use.cluster

    held = set(map(identity, hazard))
    for column, models in study.weight_models.items():
        nodes = [*models.numerator.inputs, *filter(None, [models.by])] if models.numerator else []
        for use in study.scope.uses(*nodes):
            exempt = study.is_treatment(use) or use.column == study.timing.index or use.column not in study.places
            if not exempt and identity(use) not in held and study.moment(use) < study.place(column):
                held.add(identity(use))
                message = f"the numerator for `{column}` uses `{use.column}`, which the hazard of `{name}` lacks"
                yield NUMERATOR_NOT_IN_MSM.finding(study, message, use.chain[0].location, label=chain_of(study, use))
