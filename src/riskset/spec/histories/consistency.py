"""The faults that lie between the keys of an event-history study."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from riskset.errors import Problem, listing, suggest
from riskset.language.syntax import Name, Node
from riskset.language.text import locate
from riskset.language.values import show
from riskset.spec.histories.analyses import EVERY, Intensities, Prediction, transition_key
from riskset.spec.histories.sections import MAX_STATES
from riskset.spec.histories.study import HistoryStudy


def problems_of(study: HistoryStudy) -> Iterator[Problem]:
    yield from _timing(study)
    if len(study.states.names) > MAX_STATES:
        yield study.problem(f"there are more than {MAX_STATES} states", "merge some", "states", "transitions")
        return
    yield from _states(study)
    for name, analysis in study.analyses.items():
        if name == "cohort":
            yield Problem("`cohort` names the counts among the estimates", "rename the analysis", locate(name))
        if isinstance(analysis, Intensities):
            yield from _baseline(study, name, analysis)
            yield from _formulas(study, analysis)
            yield from _selection(study, name, analysis)
            if analysis.predict:
                yield from _prediction(study, name, analysis.predict)
        else:
            yield from _changing(study, analysis.by, "use a baseline variable, or its value at entry, with `first`")
            yield from _transient(study, [analysis.from_state] if analysis.from_state else [])
            yield from _times(study, analysis.times or [], analysis.from_time, "from_time", "analyses", name)


def _timing(study: HistoryStudy) -> Iterator[Problem]:
    timing = study.timing
    if study.data.wide:
        yield study.problem("this design has no `data.wide`", "give one row per spell", "data", "wide")
    if study.data.cluster_order:
        yield study.problem("this design has no decisions to order", "remove it", "data", "cluster_order")
    if timing.unit and not timing.origin:
        yield study.problem("`unit` needs `origin`", "name the date that time is counted from", "timing", "unit")
    if any(use.history or use.first for use in study.full_scope.uses(timing.stop)):
        message = f"`{timing.stop.text}` reads other spells, whose order it has to settle"
        yield Problem(message, "compute it from the spell's own row", timing.stop.location)
    yield from _changing(study, timing.origin, "give each subject one origin")
    endings = [study.states.to, *([timing.stop.name] if isinstance(timing.stop, Name) else [])]
    for name, _ in study.placed():
        if name in endings:
            yield Problem(f"`{name}` is not known until its spell ends", "remove it from this list", locate(name))


def _changing(study: HistoryStudy, node: Node | None, remedy: str) -> Iterator[Problem]:
    if node and any(use.history and not use.first for use in study.full_scope.uses(node)):
        yield Problem(f"`{node.text}` can change from one spell to the next", remedy, node.location)


def _states(study: HistoryStudy) -> Iterator[Problem]:
    states = study.states
    if bool(states.source) == bool(states.initial):
        remedy = "name the column of each spell's state, or the state that everyone starts in"
        yield study.problem("`states` needs exactly one of `from` and `initial`", remedy, "states")
    if states.source == states.to:
        yield study.problem("`from` and `to` are the same column", "give each its own", "states", "to")
    if not states.transient:
        yield study.problem("no state can be left", "list a transition, as in {alive: [dead]}", "states", "transitions")
    for source, targets in states.transitions.items():
        for at, target in enumerate(targets):
            if target == source:
                yield Problem(f"`{source}` cannot lead to itself", "give each episode its own state", locate(target))
            elif target in targets[:at]:
                yield Problem(f"`{source}->{target}` is listed twice", "remove one", locate(target))
    yield from _transient(study, [states.initial] if states.initial else [])
    for name in states.labels.values():
        if name not in states.names and name not in states.censored:
            yield Problem(f"`transitions` has no state `{name}`", suggest(name, states.names), locate(name))
    # A state that cannot be entered leaves its code free to mean censoring in `to`.
    for code in states.censored:
        if any(states.labels.get(code, code) in targets for targets in states.transitions.values()):
            yield study.problem(f"`{code}` is both a state and censoring", "make it one", "states", "censored")


def _transient(study: HistoryStudy, names: Sequence[str]) -> Iterator[Problem]:
    known = study.states.names
    left = known[: study.states.transient]
    for name in names:
        if name not in known:
            yield Problem(f"`transitions` has no state `{name}`", suggest(name, left), locate(name))
        elif name not in left:
            yield Problem(f"`{name}` is absorbing", f"choose from {listing(left)}", locate(name))


def _times(study: HistoryStudy, times: Sequence[float], start: float, key: str, *path: str) -> Iterator[Problem]:
    if early := [time for time in times if time < start]:
        message = f"the time {show(early[0])} is before `{key}`, {show(start)}"
        yield study.problem(message, "give times on the study's own scale", *path, "times")


def _baseline(study: HistoryStudy, name: str, analysis: Intensities) -> Iterator[Problem]:
    for key, baseline in (("cuts", "piecewise"), ("ties", "cox")):
        if analysis.given(key) and analysis.baseline != baseline:
            yield study.problem(f"`{key}` needs `baseline: {baseline}`", "remove it", "analyses", name, key)
    if analysis.baseline == "piecewise" and not analysis.cuts:
        yield study.problem("a piecewise baseline needs `cuts`", "list them", "analyses", name, "baseline")
    if any(a >= b for a, b in pairwise([0, *analysis.cuts])):
        remedy = "put them in order, and leave out 0, where the first piece starts"
        yield study.problem("`cuts` must be positive and rising", remedy, "analyses", name, "cuts")


def _formulas(study: HistoryStudy, analysis: Intensities) -> Iterator[Problem]:
    labels, seen = [move.label for move in study.states.moves], set()
    for key, formula in analysis.formula.items():
        if key != EVERY and transition_key(key) not in labels:
            yield Problem(f"there is no transition `{key}`", suggest(key, labels), locate(key))
        elif transition_key(key) in seen:
            yield Problem(f"`{key}` has two formulas", "remove one", locate(key))
        seen.add(transition_key(key))
        if not formula.intercept:
            yield Problem("the baseline is an intensity's intercept", "remove `0 +`", formula.root.location)


def _selection(study: HistoryStudy, name: str, analysis: Intensities) -> Iterator[Problem]:
    path = "analyses", name, "likelihood"
    yield from _transient(study, analysis.selected_in)
    if not analysis.selected:
        if analysis.selected_in:
            yield study.problem("`selected_in` needs `likelihood: selected`", "add it", *path[:2], "selected_in")
        return
    conditional = "use `likelihood: conditional`"
    if not analysis.selected_in:
        yield study.problem("`selected` needs `selected_in`", "list the states in which subjects could enter", *path)
    if not study.timing.entry:
        yield study.problem("`selected` needs `timing.entry`", "say when each subject was selected", *path)
    if analysis.baseline == "cox":
        yield study.problem("`selected` needs a parametric baseline", f"choose one, or {conditional}", *path)
    if analysis.resets:
        yield study.problem("`selected` needs `clock: forward`", f"remove `clock`, or {conditional}", *path)
    for use in study.scope.uses(*study.analysis_reading(name).nodes):
        if use.column in study.places and (use.history or not study.is_baseline(use.column)):
            message = f"the probability of selection needs `{use.chain[0].name}` on paths that were not taken"
            yield Problem(message, f"use baseline covariates alone, or {conditional}", use.chain[0].location)


def _prediction(study: HistoryStudy, name: str, prediction: Prediction) -> Iterator[Problem]:
    path = "analyses", name, "predict"
    yield from _transient(study, [prediction.state])
    yield from _times(study, prediction.times, prediction.time, "predict.time", *path)
    uses = study.scope_at(prediction).uses(*study.analysis_reading(name).nodes)
    needed = list(dict.fromkeys(use.column for use in uses))
    for use in uses:
        if use.history:
            message = f"a prediction has no earlier spells from which to compute `{use.chain[0].name}`"
            yield Problem(message, "name the term under `variables`, and set that in `at`", use.chain[0].location)
    if absent := [each for each in needed if each not in prediction.at]:
        yield study.problem(f"`predict.at` lacks {listing(absent)}", "give every covariate a value", *path)
    for key in prediction.at:
        if key not in needed:
            yield Problem(f"no formula of `{name}` reads `{key}`", suggest(key, needed), locate(key))
