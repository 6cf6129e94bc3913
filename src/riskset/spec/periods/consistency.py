"""The faults of a person-period study that lie between its keys."""

from collections.abc import Iterator
from itertools import permutations
from typing import TYPE_CHECKING

from riskset.errors import Problem, listing, suggest
from riskset.language.signatures import CLUSTER
from riskset.language.syntax import Call, Constant, Items, Name, Node
from riskset.language.text import locate
from riskset.spec.periods.questions import analysis_problems
from riskset.spec.periods.sections import RegimeRule, WeightModel, nodes_of

if TYPE_CHECKING:
    from riskset.spec.periods.study import PeriodStudy


def problems_of(study: "PeriodStudy") -> Iterator[Problem]:
    yield from _timing(study)
    yield from _outcome(study)
    yield from _treatment(study)
    yield from _comparisons(study)
    yield from _weight_model(study, study.treatment, "treatment")
    for column, models in study.censoring.items():
        yield from _weight_model(study, models, "censoring", column)
    for name in study.regimes:
        yield from _regime(study, name)
    for name, analysis in study.analyses.items():
        yield from analysis_problems(study, name, analysis)


def _timing(study: "PeriodStudy") -> Iterator[Problem]:
    timing = study.timing
    ordered = {name: group for group in timing.order for name in group}
    parts = [
        study.treatment.column,
        study.outcome.event,
        study.outcome.competing,
        study.outcome.value,
        *study.censoring,
    ]
    named = [name for name in parts if name]
    for at, name in enumerate(named):
        if name in named[:at]:
            yield Problem(f"`{name}` plays two parts in the study", "use a column for each", locate(name))
        elif name not in ordered:
            yield Problem(f"`{name}` is not in `timing.order`", "list it where it happens in a period", locate(name))
        elif clash := [other for other in named[:at] if other in ordered[name]]:
            message = f"`timing.order` does not say whether `{name}` or `{clash[0]}` comes first"
            yield study.problem(message, "take them out of the inner list", "timing", "order")
    if len(ordered.get(study.treatment.column, ())) > 1:
        message = f"`timing.order` does not say what is known before `{study.treatment.column}`"
        yield study.problem(message, "give the treatment a place of its own, outside any inner list", "timing", "order")
    for name in timing.measured_at.keys() - study.places.keys():
        yield Problem(f"`{name}` has a timestamp but no place in `timing`", suggest(name, ordered), locate(name))
    if timing.index in study.variables:
        yield study.problem("`timing.index` must be a column of the data", "rename the variable", "timing", "index")
    if timing.start is not None and timing.end is not None:
        if timing.end < timing.start or (timing.end - timing.start) % timing.step:
            remedy = f"make it `start` plus a multiple of {timing.step}"
            yield study.problem(f"`end: {timing.end}` is not a period of follow-up", remedy, "timing", "end")
    if timing.late_entry and study.regimes:
        message = "`late_entry` cannot be combined with `regimes`, which start together at `start`"
        yield study.problem(
            message, "count time from each subject's entry, or drop the regimes", "timing", "late_entry"
        )
    if study.data.wide and timing.step != 1:
        yield study.problem("the periods of wide data are 0, 1, ...", "remove `step`", "timing", "step")


def _outcome(study: "PeriodStudy") -> Iterator[Problem]:
    outcome = study.outcome
    if outcome.event and outcome.value:
        yield study.problem("an outcome is an `event` or a `value`, not both", "remove one", "outcome")
    if outcome.competing and not outcome.event:
        yield study.problem("a competing event needs an `event`", "add `event`", "outcome", "competing")
    if study.analyses and not study.outcome_column:
        yield study.problem("analyses need an outcome", "add `outcome: {event: ...}` or `{value: ...}`", "analyses")


def _treatment(study: "PeriodStudy") -> Iterator[Problem]:
    treatment, eligibility = study.treatment, study.eligibility
    if len(set(treatment.values)) < len(treatment.values):
        yield study.problem("a treatment level is listed twice", "list each once", "treatment", "levels")
    if len(treatment.levels) > 2 and treatment.link != "logit":
        yield study.problem("a multinomial model has only the logit link", "remove `link`", "treatment", "link")
    if eligibility.decision and study.analyses and not eligibility.otherwise:
        remedy = "add `otherwise`: 0 if the ineligible are untreated, 1 if treatment never stops, or an expression"
        yield study.problem("the treatment where no decision exists is not stated", remedy, "eligibility", "decision")
    if eligibility.otherwise and not eligibility.decision:
        yield study.problem("`otherwise` has no effect without `decision`", "remove it", "eligibility", "otherwise")
    yield from _levels(study, study.otherwise)
    if study.weights.truncate and not study.weight_models:
        yield study.problem("there are no weights to truncate", "add a `model`", "weights", "truncate")
    nodes = [node for reading in study.readings() for node in reading.nodes]
    if study.data.cluster_order and not study.scope.calls(CLUSTER, *nodes):
        remedy = "use cluster_previous or cluster_mean in a model, or remove it"
        yield study.problem("`cluster_order` has no effect", remedy, "data", "cluster_order")


def _comparisons(study: "PeriodStudy") -> Iterator[Problem]:
    """A misspelt level or regime would make a comparison false in every row."""
    known = {study.treatment.column: study.treatment.levels} | ({"regime": list(study.regimes)} if study.clones else {})
    nodes = [node for reading in study.readings() for node in reading.nodes]
    for call in study.scope.calls({"==", "!=", "in"}, *nodes):
        for subject, other in permutations(call.arguments):
            while isinstance(subject, Call) and subject.function in ("lag", "first"):
                subject = subject.arguments[0]
            values = other.values if isinstance(other, Items) else [other.value] if isinstance(other, Constant) else []
            names = known.get(subject.name, []) if isinstance(subject, Name) else []
            for value in (each for each in values if names and isinstance(each, str) and each not in names):
                if names != ["0", "1"]:
                    yield Problem(f"`{subject.text}` is never `{value}`", suggest(value, names), other.location)


def _weight_model(study: "PeriodStudy", models: WeightModel, *path: str) -> Iterator[Problem]:
    for key in ("numerator", "link", "pooled", "by"):
        if models.given(key) and not models.model:
            yield study.problem(f"`{key}` has no effect without `model`", "add `model`", *path, key)


def _levels(study: "PeriodStudy", *nodes: Node) -> Iterator[Problem]:
    for node in nodes:
        if isinstance(node, Constant) and node.value not in study.treatment.values:
            remedy = f"the levels are {listing(study.treatment.levels)}"
            place = node.location or study.locate("eligibility" if node is study.otherwise else "regimes")
            yield Problem(f"`{node.text}` is not a treatment level", remedy, place)


def _regime(study: "PeriodStudy", name: str) -> Iterator[Problem]:
    regime, path = study.regimes[name], ("regimes", name)
    if not isinstance(regime, RegimeRule):
        yield from _levels(study, *nodes_of(regime))
        return
    yield from _levels(study, *filter(None, [regime.treat]))
    if not regime.treat and not regime.start_when:
        yield study.problem(f"the regime `{name}` gives no treatment", "add `treat` or `start_when`", *path)
    if regime.given("grace") and not regime.start_when:
        yield study.problem("`grace` has no effect without `start_when`", "add `start_when`", *path, "grace")
    if regime.start_when and len(study.treatment.levels) > 2:
        if not regime.treat:
            yield study.problem(f"the regime `{name}` does not say which level to start", "add `treat`", *path)
        if regime.grace:
            remedy = "use `free_when` to leave the choice among all levels open"
            yield study.problem("a grace period needs a treatment with two levels", remedy, *path, "grace")
