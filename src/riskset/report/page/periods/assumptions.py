"""What the estimates of a person-period study rest on."""

from collections.abc import Iterator

from riskset.designs.result import Result
from riskset.language.syntax import Node
from riskset.report.curves import rows_of
from riskset.report.formats import counted
from riskset.report.page.words import code, independence, named
from riskset.spec.periods.analyses import Cox, PooledLogistic, Recursion, SequentialRegression, Tmle
from riskset.spec.periods.sections import RegimeRule
from riskset.spec.periods.study import PeriodStudy


def assumptions(result: Result, study: PeriodStudy, names: list[str]) -> Iterator[tuple[str, str]]:
    treatment = code(study.treatment.column)
    order = ", then ".join(map(named, study.timing.order[:12])) + ", and so on" * (len(study.timing.order) > 12)
    checked = "checked it against the timestamps given" if study.timing.measured_at else "had no timestamps to check it"
    timing = "Timing", f"Within a period the order is {order}. The study file declares this; the audit {checked}."
    if not names:
        described = "These results describe who was treated, and say nothing of what treatment does."
        yield from [("No causal claim", described), timing, independence(study)]
        return
    yield "No unmeasured confounding", _confounding(study, names)
    yield "Positivity", "Whatever a subject's history, each treatment being compared had a real chance of being given."
    yield (
        "Consistency",
        f"Each value of {treatment} means one well-defined treatment, and nobody's outcome depends on another's.",
    )
    if losses := _losses(result, study, names):
        yield "Loss to follow-up", losses
    if competing := study.outcome.competing:
        yield (
            "Competing event",
            f"{code(competing)} is left to happen, so treatment can also lower the risk by causing more of it.",
        )
    regimes = {regime: study.regimes[regime] for name in names for regime in study.regimes_of(study.analyses[name])}
    if free := [name for name, rule in regimes.items() if isinstance(rule, RegimeRule) and study.leaves_free(name)]:
        yield "Free choices", f"Where {named(free, 'or')} leaves a choice, it is made as it was in these data."
    yield "Models", " ".join(_models(study, name) for name in names)
    yield timing
    yield independence(study)


def _given(study: PeriodStudy, *nodes: Node) -> str:
    """What a model adjusts for, traced to the columns of the data."""
    columns = [name for name in study.scope.columns(*nodes) if name != study.treatment.column]
    earlier = any(study.is_treatment(use) and (use.lag or use.history) for use in study.scope.uses(*nodes))
    known = [named(columns)] * bool(columns) + ["earlier treatment"] * earlier
    return f"given {', and '.join(known)}" if known else "with no adjustment"


def _model_inputs(study: PeriodStudy, column: str) -> tuple[Node, ...]:
    return next(study.model_readings(column)).nodes if column in study.weight_models else ()


def _confounding(study: PeriodStudy, names: list[str]) -> str:
    analyses, said = {name: study.analyses[name] for name in names}, []
    if any(each.uses_weights for each in analyses.values()):
        said.append(f"The weights take this to hold {_given(study, *_model_inputs(study, study.treatment.column))}.")
    for name, analysis in analyses.items():
        if isinstance(analysis, Recursion):
            said.append(f"The regressions of {code(name)} take it to hold {_given(study, *analysis.formula.inputs)}.")
    return (
        f"Each decision on {code(study.treatment.column)} is as good as random among subjects with the same measured "
        f"past. {' '.join(said)} The data cannot test this."
    )


def _losses(result: Result, study: PeriodStudy, names: list[str]) -> str:
    weighted, said = any(study.analyses[name].uses_weights for name in names), []
    for column in study.censoring:
        modelled = column in study.weight_models
        given = _given(study, *_model_inputs(study, column)) if modelled else "and has no weight"
        given = given if weighted else "given what the regressions hold"
        said.append(f"Censoring by {code(column)} is taken to be unrelated to the outcome, {given}.")
    ends = rows_of(result, "attrition", stage="follow-up")
    # The steps after the columns that end follow-up, but for the last, are exits that no model accounts for.
    if ends.height and (silent := int(ends["subjects"][len(study.stops) : -1].sum())):
        said.append(
            f"For {counted(silent, 'subject')} follow-up stops early with no event or censoring. No weight offsets "
            "that, so it is taken to be unrelated to the outcome."
        )
    return " ".join(said)


def _models(study: PeriodStudy, name: str) -> str:
    analysis = study.analyses[name]
    needs = "the models of the weights to be right"
    if isinstance(analysis, Tmle):
        needs = "either its regressions or the models of the weights to be right, and both for its interval"
    elif isinstance(analysis, SequentialRegression):
        needs = "each of its regressions to be right"
    elif isinstance(analysis, PooledLogistic | Cox):
        needs = "both the models of the weights and its model of the hazard to be right"
        needs += ", with proportional hazards" * isinstance(analysis, Cox)
    capped = "; capping the weights trades some bias for precision" * bool(study.weights.truncate)
    return f"{code(name)} needs {needs}{capped * analysis.uses_weights}."
