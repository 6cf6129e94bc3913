"""Rules about whether the risk sets can carry a curve or a prediction."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from riskset.audit.checks import Check, audit_of, offending
from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import MOVE, STOP
from riskset.cohort.histories.flows import Flows
from riskset.errors import Location
from riskset.language.values import show
from riskset.numerics import markov, timeline
from riskset.numerics.arrays import Array
from riskset.spec.study import Study

SMALL_RISK_SET = Rule(
    "small-risk-set",
    "warning",
    detects="A transition out of a risk set of fewer than 5 moves a curve by 5% or more, before that risk set has "
    "doubled and reached 5; or fewer than 5 subjects settle the mix of states that a curve starts from.",
    bias="Every later value rests on those few subjects, however many enter afterwards. The curve can fall to 0.",
    remedy="start the curve later, with `from_time` and `from_state`, or `predict.time`",
    failing="curve: {method: aalen_johansen, times: [80]}   # 2 men are at risk at age 65, and 1 dies",
    mended="curve: {method: aalen_johansen, times: [80], from_time: 68, from_state: alive}",
)
UNOBSERVED_TIME = Rule(
    "unobserved-time",
    "warning",
    detects="A curve or a prediction starts before anyone is under observation, or runs on after everyone has left; "
    "or a curve or a Cox prediction passes through a time when nobody is.",
    bias="The data say nothing about that time. A curve stays flat through it, and a parametric model extrapolates.",
    remedy="ask only for times at which subjects are under observation",
    failing="curve: {method: aalen_johansen, times: [80]}   # from age 0, but nobody enters before 61",
    mended="curve: {method: aalen_johansen, times: [80], from_time: 68}",
)
CURVE_RULES = [SMALL_RISK_SET, UNOBSERVED_TIME]

SMALL = 5
DOMINANT = 0.05


def curve_name(name: str, flows: Flows) -> str:
    return f"`{name}`" if flows.group is None else f"`{name}` for `{flows.group}`"


def short(time: float) -> str:
    return show(float(f"{time:.6g}"))


def unobserved(
    study: Study, owner: str, asked: tuple[float, float], seen: tuple[float, float], place: Location | None
) -> Iterator[Finding]:
    """`asked` and `seen` are spans of time."""
    if seen[0] == np.inf:
        yield UNOBSERVED_TIME.finding(study, f"{owner} has nobody under observation after {short(asked[0])}", place)
        return
    if seen[0] > timeline.just_after(asked[0]):
        message = (
            f"{owner} starts at {short(asked[0])}, but nobody is under observation until {short(seen[0])}, "
            "so lengths of stay are left out"
        )
        yield UNOBSERVED_TIME.finding(study, message, place, "start it later, with `from_time` or `predict.time`")
    if asked[1] > timeline.just_after(seen[1]):
        message = f"{owner} runs to {short(asked[1])}, but nobody is under observation after {short(seen[1])}"
        yield UNOBSERVED_TIME.finding(study, message, place)


def audit_span(study: Study, name: str, flows: Flows) -> Audit:
    asked, seen = (flows.start, flows.reported[-1]), (flows.counts.opening, flows.end)
    found = unobserved(study, curve_name(name, flows), asked, seen, study.locate("analyses", name))
    return ran([UNOBSERVED_TIME], list(found))


def audit_risk_sets(cohort: Cohort, name: str, flows: Flows, state: str | None) -> Audit:
    study, counts, owner = cohort.study, flows.counts, curve_name(name, flows)
    place, audit = study.locate("analyses", name), ran(CURVE_RULES, list(_thin_start(cohort, name, flows, state)))
    if len(holes := flows.holes[timeline.just_after(flows.holes[:, 0]) < flows.reported[-1]]):
        message = (
            f"{owner} stays flat from {short(holes[-1, 0])} to {short(holes[-1, 1])}, when nobody is under observation"
        )
        audit += ran([], [UNOBSERVED_TIME.finding(study, message, place, "start it after that, or end it before")])
    moves, times = _dominant(flows, state)
    if not len(times):
        return audit
    source = study.states.moves[moves[0]].source
    message = (
        f"{owner} turns on a transition out of `{study.states.names[source]}` at {short(flows.times[times[0]])}, "
        f"with only {counts.at_risk[source, times[0]]:.0f} at risk"
    )
    ends = [
        (pl.col(MOVE) == move) & pl.col(STOP).is_between(time, float(timeline.just_after(time)))
        for move, time in zip(moves.tolist(), flows.times[times].tolist(), strict=True)
    ]
    checks = [Check(SMALL_RISK_SET, flows.rows & pl.any_horizontal(ends), message, place)]
    offenders = cohort.rows.total(lambda frame: offending(frame, checks, study, pl.col(STOP)))
    return audit + audit_of(offenders, checks, study)


def _thin_start(cohort: Cohort, name: str, flows: Flows, state: str | None) -> Iterator[Finding]:
    study, counts, owner = cohort.study, flows.counts, curve_name(name, flows)
    place, size = study.locate("analyses", name), counts.openers.sum()
    if not state and np.count_nonzero(cohort.counts["entered"]) > 1 and 0 < size < SMALL <= counts.at_risk.sum(0).max():
        message = f"{owner} takes its starting states from the first {size:.0f} under observation"
        yield SMALL_RISK_SET.finding(study, message, place)
    observed = counts.opening <= timeline.just_after(flows.start)
    if state and observed and not counts.openers[study.states.names.index(state)]:
        message = f"{owner} starts from `{state}` at {short(flows.start)}, when nobody is under observation in it"
        yield UNOBSERVED_TIME.finding(study, message, place)


def _dominant(flows: Flows, state: str | None) -> tuple[Array, Array]:
    """The numbers of the transitions and of the times, earliest first."""
    counts, sources = flows.counts, np.transpose(flows.states.ends)[0]
    later = np.maximum.accumulate(counts.at_risk[:, ::-1], axis=1)[:, ::-1]
    early = (counts.at_risk < SMALL) & (later >= np.maximum(SMALL, 2 * counts.at_risk))
    times, moves = np.nonzero((early[sources] & (counts.moves > 0)).T[: flows.marks[-1] + 1])
    if not len(times):
        return moves, times
    hazards = flows.hazards(counts)[:, : times[-1] + 1]
    path = markov.scan(flows.initial(counts, state)[None], flows.steps(hazards))[:, 0]
    large = path[times, sources[moves]] * hazards[moves, times] >= DOMINANT
    return moves[large], times[large]
