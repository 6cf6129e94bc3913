"""One period of follow-up as a picture."""

from dataclasses import replace
from itertools import pairwise

from riskset.report.page.diagrams import WIDTH, Arrow, Box, Diagram, fitting, level, link
from riskset.report.page.words import code, quoted
from riskset.spec.periods.study import PeriodStudy

MOST_STEPS, MOST_NAMES, _GAP = 6, 5, 14


def timeline(study: PeriodStudy) -> Diagram:
    roles = dict.fromkeys(study.censoring, "Censoring") | {study.treatment.column: "Treatment"}
    roles |= {study.outcome.competing or "": "Competing", study.outcome_column or "": "Outcome"}
    steps: list[tuple[str, list[str]]] = [("Baseline", study.timing.baseline)] * bool(study.timing.baseline)
    for names in study.timing.order:
        role = next((roles[name] for name in names if name in roles), "Covariates")
        if len(study.timing.order) > MOST_STEPS and steps and steps[-1][0] == role:
            steps[-1] = role, [*steps[-1][1], *names]
        else:
            steps.append((role, names))
    width = min((WIDTH - 2 + _GAP) / len(steps) - _GAP, 110)
    left = (WIDTH - (len(steps) - 1) * (width + _GAP)) / 2
    boxes = level([_box(left + at * (width + _GAP), width, *step) for at, step in enumerate(steps)])
    arrows, first, last = [link(*pair) for pair in pairwise(boxes)], boxes[bool(study.timing.baseline)], boxes[-1]
    if first is not last:
        back = (first.x + last.x) / 2, last.bottom + 52
        text = fitting([f"next {study.timing.index}"], 200)[0]
        arrows.append(Arrow((last.x, last.bottom), back, (first.x, first.bottom + 1), text))
    caption = "Each model and rule may read only what comes before its own step, or an earlier period."
    caption += " Follow-up ends at the first event or censoring." * bool(study.stops)
    if study.eligibility.decision:
        caption += f" Treatment is decided only where {quoted(study, study.decision)}."
    return Diagram("timeline", f"What happens within one {code(study.timing.index)}", caption, boxes, arrows)


def _box(x: float, width: float, role: str, names: list[str]) -> Box:
    shown = names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES - 1], f"and {len(names) - MOST_NAMES + 1} more"]
    box = Box(x, 0, width, fitting([role, *shown], width))
    if role in ("Treatment", "Outcome"):
        return replace(box, tone="blue" if role == "Treatment" else "orange")
    return replace(box, tone="grey") if role == "Baseline" else box
