"""The analyses that a person-period study asks for and their methods cannot answer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from riskset.errors import Problem, suggest
from riskset.spec.periods.analyses import (
    Cox,
    Ipw,
    PeriodAnalysis,
    PooledLogistic,
    Recursion,
    SequentialRegression,
    WeightedAnalysis,
)
from riskset.spec.periods.sections import RegimeRule, nodes_of

if TYPE_CHECKING:
    from riskset.spec.periods.study import PeriodStudy

_RESERVED = ("cohort", "treatment", "censoring", "weights", "observed")


def analysis_problems(study: "PeriodStudy", name: str, analysis: PeriodAnalysis) -> Iterator[Problem]:
    def problem(message: str, remedy: str, *key: str) -> Problem:
        return study.problem(message, remedy, "analyses", name, *key)

    if name.partition(".")[0] in _RESERVED or name.removesuffix(".competing") in study.analyses.keys() - {name}:
        yield problem(f"`{name}` names other rows of estimates.csv", "choose another name")
    if not study.treatment.model and not isinstance(analysis, SequentialRegression):
        yield problem(f"`{name}` needs a treatment model", "add `treatment.model`; `model: 1` adjusts for nothing")
    if isinstance(analysis, PooledLogistic | Cox) and study.outcome.value:
        yield problem(f"`{analysis.method}` needs an event outcome", "use ipw, sequential_regression or tmle", "method")
    if isinstance(analysis, Cox):
        yield from _uncloned(study, name, [])
        return
    picked = study.regimes_of(analysis)
    if unknown := [regime for regime in picked if regime not in study.regimes]:
        yield problem(f"there is no regime `{unknown[0]}`", suggest(unknown[0], study.regimes), "regimes")
        return
    if len(set(picked)) < len(picked):
        yield problem("a regime is listed twice", "list each once", "regimes")
    if not picked and (analysis.uses_followers or analysis.times or isinstance(analysis, Recursion)):
        yield problem(f"`{name}` has no regimes to estimate", "add `regimes: {never: 0, always: 1}` to the study")
    if isinstance(analysis, WeightedAnalysis) and study.weights.truncate:
        if analysis.given("variance") and analysis.variance == "stacked":
            yield problem("truncated weights have no stacked variance", "use `robust`, or a bootstrap", "variance")
    rules = {regime: rule for regime in picked if isinstance(rule := study.regimes[regime], RegimeRule)}
    takes_grace = isinstance(analysis, Ipw) or (isinstance(analysis, PooledLogistic) and analysis.clone)
    for regime, rule in rules.items():
        if rule.grace and not takes_grace:
            yield problem(f"`{name}` cannot take the grace period of `{regime}`", "use `clone: true` or `ipw`")
        elif rule.free_when and isinstance(analysis, PooledLogistic) and not analysis.clone:
            yield problem(f"`{name}` cannot predict `{regime}`, which leaves treatment free", "add `clone: true`")
    if isinstance(analysis, PooledLogistic):
        yield from _cloned(study, name, analysis) if analysis.clone else _uncloned(study, name, picked)
    if isinstance(analysis, Recursion) and analysis.fit_on == "all":
        if not study.reads_treatment(*analysis.formula.inputs):
            remedy = f"add `{study.treatment.column}`, or set `fit_on: followers`"
            yield problem(f"the formula of `{name}` has no treatment term", remedy, "formula")


def _cloned(study: "PeriodStudy", name: str, analysis: PooledLogistic) -> Iterator[Problem]:
    uses, path = study.scope.uses(*analysis.hazard.inputs), ("analyses", name, "hazard")
    if "regime" in study.variables or "regime" in dict(study.placed()):
        yield study.problem("`regime` names the copies of a cloned analysis", "rename the column or variable", *path)
    if all(use.column != "regime" for use in uses):
        yield study.problem("a cloned hazard must hold the factor `regime`", "add `regime`", *path)
    if any(map(study.is_treatment, uses)):
        yield study.problem("a cloned hazard cannot hold treatment", "`regime` stands for it: remove the term", *path)
    others = (reading for reading in study.readings() if not reading.marginal)
    for use in study.scope.uses(*(node for reading in others for node in reading.nodes)):
        if use.column == "regime":
            yield Problem("`regime` exists only in a cloned hazard", "remove it", use.chain[0].location)


def _uncloned(study: "PeriodStudy", name: str, regimes: list[str]) -> Iterator[Problem]:
    hazard = study.analysis_reading(name)
    if hazard and study.clones and "regime" in study.scope.columns(*hazard.nodes):
        yield study.problem("`regime` exists only in a cloned hazard", "add `clone: true`", "analyses", name, "hazard")
    if hazard and len(regimes) > 1 and not study.reads_treatment(*hazard.nodes):
        message = f"the hazard of `{name}` has no treatment term, so its regimes cannot differ"
        yield study.problem(message, f"add `{study.treatment.column}`", "analyses", name, "hazard")
    nodes = [study.decision, study.otherwise, *(node for each in regimes for node in nodes_of(study.regimes[each]))]
    # A use that looks ahead is the audit's to report.
    timely = (use for use in study.scope.uses(*nodes) if study.moment(use) < study.decision_place)
    if use := next(filter(study.is_confounder, timely), None):
        yield Problem(
            f"treatment depends on the time-varying `{use.column}`, which the weights of `{name}` cannot adjust for",
            "use pooled_logistic with `clone: true` and `regime` in the hazard, or ipw or tmle",
            use.chain[0].location,
        )
