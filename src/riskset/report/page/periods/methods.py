"""The methods paragraph of a person-period study."""

from collections.abc import Iterator

from riskset.designs.result import Result
from riskset.language.syntax import Node
from riskset.language.values import show
from riskset.report.formats import counted
from riskset.report.page.words import code, intervals, joined, named, quoted, selection, terms, total, units
from riskset.report.summaries.cells import clipped
from riskset.spec.periods.analyses import Cox, Ipw, PooledLogistic, Recursion, Tmle, WeightedAnalysis
from riskset.spec.periods.sections import RegimeRule, WeightModel
from riskset.spec.periods.study import PeriodStudy

_LINKS = {"logit": "logistic", "probit": "probit", "cloglog": "complementary log-log"}


def methods(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[str]:
    times, outcome = result.pick("treatment", "eligible")["time"], study.outcome
    span = f"period by period, from {code(study.timing.index)} {show(times.min())} to {show(times.max())}"
    yield f"We followed {counted(total(result, 'subjects'), 'subject')} {span if len(times) > 1 else 'for one period'}."
    yield from ["Subjects could enter after the first period."] * study.timing.late_entry
    yield from selection(study)
    if outcome.event:
        competing = f", with {code(outcome.competing)} as a competing event" * bool(outcome.competing)
        yield f"The outcome was the event {code(outcome.event)}{competing}."
    elif outcome.value:
        yield f"The outcome was {code(outcome.value)} in the last period."
    yield from [f"Follow-up was censored at {named(study.censoring, 'or')}."] * bool(study.censoring)
    yield from ["Follow-up ended at the first decision that was not recorded."] * (study.treatment.missing == "censor")
    if study.eligibility.decision:
        yield (
            f"A decision on {code(study.treatment.column)} existed only where {quoted(study, study.decision)}; "
            f"elsewhere treatment was {quoted(study, study.otherwise)}."
        )
    if regimes := dict.fromkeys(regime for name in names for regime in study.regimes_of(study.analyses[name])):
        yield f"The regimes were {joined(f'{code(name)} ({_regime(study, name)})' for name in regimes)}."
    for column, models in study.weight_models.items():
        yield _weight_model(study, column, models)
    if study.weight_models and any(study.analyses[name].uses_weights for name in names):
        stable = any(each.numerator for each in study.weight_models.values())
        numerators = "; stabilised weights also held the numerators" * stable
        yield f"Each weight was the product over time of the inverse probabilities of what was observed{numerators}."
    if limits := study.weights.truncate:
        yield f"Weights were capped at their {limits[0]:g} and {limits[1]:g} quantiles."
    for name in names:
        yield f"The analysis {code(name)} {_method(study, name)}."
        yield intervals(result, name, _variance(study, name))


def _regime(study: PeriodStudy, name: str) -> str:
    rule = study.regimes[name]
    if isinstance(rule, list):
        return f"treatment {code(clipped(', '.join(node.text for node in rule), 120))} in successive periods"
    if isinstance(rule, Node):
        return f"treatment {quoted(study, rule)}"
    assert isinstance(rule, RegimeRule)
    text = f"treatment {quoted(study, rule.treat)}" if rule.treat else "treatment"
    if rule.start_when:
        grace = f" or up to {counted(rule.grace, 'period')} later" * bool(rule.grace)
        text += f" starting when {quoted(study, rule.start_when)} first held{grace}"
    return text + (f", but as recorded while {quoted(study, rule.free_when)}" if rule.free_when else "")


def _weight_model(study: PeriodStudy, column: str, models: WeightModel) -> str:
    assert models.model
    treatment = column == study.treatment.column
    kind = "multinomial " * (treatment and len(study.treatment.levels) > 2) + _LINKS[models.link]
    strata = ["each period"] * (not models.pooled) + (
        [f"each value of {quoted(study, models.by)}"] if models.by else []
    )
    how = f"fitted separately for {joined(strata)}" if strata else "pooled over periods"
    stable = f", and its stabilising numerator on {terms(models.numerator)}" if models.numerator else ""
    return (
        f"The probability of {code(column)}{', among eligible decisions,' * treatment} was modelled by {kind} "
        f"regression, {how}, on {terms(models.model)}{stable}."
    )


def _method(study: PeriodStudy, name: str) -> str:
    analysis = study.analyses[name]
    if isinstance(analysis, Cox):
        return (
            f"was a weighted marginal structural Cox model on {terms(analysis.hazard)}, with "
            f"{analysis.ties.capitalize()}'s method for ties"
        )
    if isinstance(analysis, PooledLogistic):
        text = f"was a weighted pooled logistic marginal structural model on {terms(analysis.hazard)}"
        if analysis.clone:
            text += ", fitted to one copy of each subject per regime, which was censored when it deviated and had"
            text += " unstabilised weights"
        text += ", with a second such model for the competing event" * bool(study.outcome.competing)
        standardised = "; risks were standardised over the baseline variables of all who entered"
        return text + standardised * bool(study.regimes_of(analysis))
    if isinstance(analysis, Ipw):
        what = "a product-limit risk" if study.outcome.event else "a normalised mean"
        return f"took {what} among those who followed each regime, with unstabilised inverse probability weights"
    assert isinstance(analysis, Recursion)
    regressions = f"one quasi-binomial regression per period, last to first, on {terms(analysis.formula)}"
    regressions += ", among each regime's followers" * (analysis.fit_on == "followers")
    if not isinstance(analysis, Tmle):
        return f"used the g-formula by sequential regression: {regressions}"
    floor = "5 / (\N{SQUARE ROOT}n ln n)" if analysis.min_probability is None else f"{analysis.min_probability:g}"
    return (
        f"used targeted minimum loss estimation: {regressions}, each targeted with unstabilised weights, with "
        f"cumulative probabilities bounded below by {floor}"
    )


def _variance(study: PeriodStudy, name: str) -> str:
    analysis = study.analyses[name]
    if isinstance(analysis, Tmle):
        return f"Its 95% intervals come from the influence curve, summed over {units(study)}."
    if isinstance(analysis, Recursion):
        return "It has no intervals, since no bootstrap was asked for."
    stacked = isinstance(analysis, WeightedAnalysis) and study.is_stacked(analysis)
    weights = "accounts for the estimation of the weights" if stacked else "treats the weights as known"
    return f"Its 95% intervals come from a sandwich variance over {units(study)}, which {weights}."
