"""The assumptions and the methods paragraph of an event-history study."""

from collections.abc import Iterator

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.formats import counted
from riskset.report.page.histories.answer import start_of
from riskset.report.page.words import (
    code,
    independence,
    intervals,
    joined,
    model_errors,
    named,
    quoted,
    selection,
    terms,
    total,
    units,
)
from riskset.spec.histories.analyses import EVERY, AalenJohansen, Intensities
from riskset.spec.histories.study import HistoryStudy

_BASELINES = {
    "constant": "a constant",
    "piecewise": "a piecewise constant",
    "weibull": "a Weibull",
    "gompertz": "a Gompertz",
    "cox": "an unspecified (Cox)",
}


def assumptions(study: HistoryStudy, names: list[str]) -> Iterator[tuple[str, str]]:
    models = {name: each for name in names if isinstance(each := study.analyses[name], Intensities)}
    given = "the same state, time and covariates of the analysis"
    yield "Censoring", f"Those whose follow-up stops go on to move at the same rates as those who stay, in {given}."
    if study.timing.entry or study.timing.start:
        yield (
            "Delayed entry",
            "Those who come under observation late move at the same rates as those already followed. Nothing is "
            "learnt of the time before anybody was at risk.",
        )
    if study.states.transient > 1 and names:
        resets = [name for name, each in models.items() if each.resets]
        forward = [name for name in names if name not in resets]
        said = [
            f"In {named(forward)}, rates depend on the present state and time, and not on how or when the state was "
            "reached (the Markov assumption), except through covariates."
        ] * bool(forward)
        if len(models) < len(names):
            said.append("Aalen-Johansen probabilities for a whole cohort followed from the start do not need this.")
        said += [f"In {named(resets)}, rates depend on the time since the last transition."] * bool(resets)
        yield "The past", " ".join(said)
    if models:
        yield "Models", " ".join(_form(name, each) for name, each in models.items())
    for name, each in models.items():
        if each.selected:
            yield (
                "Selection",
                f"{code(name)} takes being in {named(each.selected_in, 'or')} at entry to be the only way in which the "
                "path decided who is in the data, and the paths before entry to be recorded truly.",
            )
    yield "No causal claim", "Differences between groups are associations. They need not be what a change would cause."
    yield independence(study)


def _form(name: str, analysis: Intensities) -> str:
    varied = any(formula.terms for formula in analysis.formula.values())
    ratios = ", which its covariates multiply by the same factor at all times (proportional hazards)" * varied
    return f"{code(name)} gives each transition {_BASELINES[analysis.baseline]} baseline rate{ratios}."


def methods(result: Result, study: HistoryStudy, names: list[str]) -> Iterator[str]:
    timing, states = study.timing, study.states
    yield (
        f"We followed {counted(total(result, 'subjects'), 'subject')} through the states {named(states.names)}, with "
        f"the transition{'s' * (len(states.moves) > 1)} {named(move.label for move in states.moves)}."
    )
    scale = f", in {timing.unit} since {quoted(study, timing.origin)}" if timing.origin and timing.unit else ""
    yield (
        f"Each spell ran from {quoted(study, timing.start) if timing.start else 'time 0'} to "
        f"{quoted(study, timing.stop)}{scale}."
    )
    if timing.entry or timing.start:
        entry = quoted(study, timing.entry) if timing.entry else "the start of their first spell"
        yield f"Subjects were at risk only after {entry}, which allows for delayed entry."
    yield from ["A transition exactly at entry did not count."] * (timing.event_at_entry == "exclude")
    yield from selection(study)
    for name in names:
        analysis = study.analyses[name]
        if isinstance(analysis, AalenJohansen):
            split = f", separately by {quoted(study, analysis.by)}" if analysis.by else ""
            yield (
                f"The analysis {code(name)} estimated state probabilities by the Aalen-Johansen method{split}, for "
                f"{start_of(study, name)}."
            )
            errors = f"the infinitesimal jackknife over {units(study)}"
        else:
            yield from _intensities(study, name, analysis)
            errors = model_errors(study) + ", and the delta method" * bool(analysis.predict)
        yield intervals(result, name, f"Its 95% intervals come from {errors}.")


def _intensities(study: HistoryStudy, name: str, analysis: Intensities) -> Iterator[str]:
    text = (
        f"The analysis {code(name)} modelled each transition's intensity with {_BASELINES[analysis.baseline]} baseline"
    )
    text += f", cut at {joined(map(show, analysis.cuts))}" * bool(analysis.cuts)
    text += f" and {analysis.ties.capitalize()}'s method for ties" * (analysis.baseline == "cox")
    text += ", in the time since the last transition" * analysis.resets
    formulas = [terms(x) + f" for {code(key)}" * (key != EVERY) for key, x in analysis.formula.items() if x.terms]
    yield text + f", with proportional hazards in {joined(formulas)}" * bool(formulas) + "."
    if analysis.selected:
        yield (
            "Its likelihood used whole paths from time 0, each divided by the probability of being in "
            f"{named(analysis.selected_in, 'or')} at entry."
        )
    if analysis.predict:
        yield f"It predicted state probabilities for {start_of(study, name)}."
