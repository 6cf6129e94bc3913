"""The states and their transitions as a picture."""

from collections.abc import Iterator
from dataclasses import replace
from math import cos, pi, sin

from riskset.designs.result import Result
from riskset.report.curves import rows_of
from riskset.report.page.diagrams import WIDTH, Box, Diagram, Point, fitting, link
from riskset.spec.histories.sections import States
from riskset.spec.histories.study import HistoryStudy

MOST_STATES, MOST_LABELS = 12, 16


def transitions(result: Result, study: HistoryStudy) -> Iterator[Diagram]:
    """Nothing, for more states than a picture can hold."""
    states, width = study.states, 100 if len(study.states.names) <= 6 else 78
    if len(states.names) > MOST_STATES:
        return
    boxes = []
    for at, (name, (x, y)) in enumerate(zip(states.names, _places(states), strict=True)):
        box = Box(x, 0, width, fitting([name], width), "blue" if at < states.transient else "grey")
        boxes.append(replace(box, top=y - box.height / 2))
    counts = rows_of(result, "transitions") if len(states.moves) <= MOST_LABELS else None
    events = {} if counts is None else {row["transition"]: f"{row['events']:,}" for row in counts.to_dicts()}
    arrows = [
        link(boxes[a], boxes[b], events.get(label, ""), 30 * ((b, a) in states.ends)) for label, a, b in states.moves
    ]
    caption = "Numbers count the transitions after entry. " * bool(events)
    caption += "A grey state cannot be left." * (states.transient < len(boxes))
    yield Diagram("transitions", "States and transitions", caption, boxes, arrows)


def _places(states: States) -> list[Point]:
    """Two columns if every transition is final; or else a ring, in which no arrow passes through a state."""
    size, left = len(states.names), states.transient
    if all(target >= left for _, target in states.ends):
        columns = (WIDTH / 2 - 110, left), (WIDTH / 2 + 110, size - left)
        return [(x, 44 * (at - (count - 1) / 2)) for x, count in columns for at in range(count)]
    across, down = min(115 + 14 * size, 215), 20 * size
    angles = [pi * (1.5 - (1 - 2 * at) / size) for at in range(size)]
    return [(WIDTH / 2 + across * cos(angle), down * sin(angle)) for angle in angles]
