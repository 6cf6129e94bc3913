"""Figures of boxes and arrows, which a template turns into SVG. Lengths are in points."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot
from typing import Literal

import polars as pl

from riskset.designs.result import Result
from riskset.report.curves import rows_of
from riskset.report.formats import counted
from riskset.report.page.words import label

WIDTH, LETTER, LINE = 518, 5.2, 12
MOST_STEPS = 10

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    x: float
    """Of its middle."""
    top: float
    width: float
    lines: Sequence[str]
    """The first is bold."""
    tone: Literal["plain", "blue", "orange", "grey", "bare"] = "plain"
    least: float = 0

    @property
    def height(self) -> float:
        return max(len(self.lines) * LINE + 12, self.least)

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def y(self) -> float:
        return self.top + self.height / 2

    def edge(self, towards: Point) -> Point:
        """Where a line from its middle leaves it."""
        dx, dy = towards[0] - self.x, towards[1] - self.y
        reach = max(abs(dx) / (self.width / 2 + 1), abs(dy) / (self.height / 2 + 1))
        return self.x + dx / reach, self.y + dy / reach


@dataclass(frozen=True)
class Arrow:
    start: Point
    via: Point
    """The control point of a quadratic curve."""
    end: Point
    text: str = ""

    @property
    def middle(self) -> Point:
        x, y = ((a + 2 * b + c) / 4 for a, b, c in zip(self.start, self.via, self.end, strict=True))
        return x, y


@dataclass(frozen=True)
class Diagram:
    name: str
    title: str
    caption: str
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]

    @property
    def extent(self) -> tuple[float, float]:
        """Its top and its height."""
        ys = [y for box in self.boxes for y in (box.top, box.bottom)]
        ys += [arrow.middle[1] + gap for arrow in self.arrows for gap in (-8, 8)]
        return min(ys) - 2, max(ys) - min(ys) + 4


def fitting(texts: Sequence[str], width: float) -> list[str]:
    """As lines that fit a box."""
    letters = max(int((width - 10) / LETTER), 6)
    return [line for text in texts for line in textwrap.wrap(label(text.replace("`", ""), 2 * letters), letters)]


def straight(start: Point, end: Point) -> Arrow:
    return Arrow(start, ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), end)


def link(source: Box, target: Box, text: str = "", bend: float = 0) -> Arrow:
    """`bend` moves the control point to the left of the way."""
    dx, dy = target.x - source.x, target.y - source.y
    share = bend / hypot(dx, dy)
    via = source.x + dx / 2 + dy * share, source.y + dy / 2 - dx * share
    return Arrow(source.edge(via), via, target.edge(via), text)


def attrition(result: Result) -> list[Diagram]:
    """From the data to the cohort and, where the design counts it, to the end of follow-up."""
    if (frame := rows_of(result, "attrition")).is_empty():
        return []
    entry, size = frame.filter(stage="entry"), frame.filter(stage="entry")["remaining"][-1]
    stages = [("In the data", entry["remaining"][0], "", entry[:0]), ("In the cohort", size, "Left out", entry[1:])]
    if entry.height < frame.height:
        ends = frame.filter(pl.col("stage") != "entry", pl.col("step") != "followed to the end", pl.col("subjects") > 0)
        stages.append(("Followed to the end", size - ends["subjects"].sum(), "Follow-up ended", ends))
    x = 125 if any(losses.height for *_, losses in stages) else WIDTH / 2
    boxes: list[Box] = []
    arrows, top = [], 0.0
    for title, size, heading, losses in stages:
        above = boxes[-1] if boxes else None
        if losses.height:
            steps = [f"{count:,}  {step}" for step, count in losses.select("step", "subjects").rows()]
            if len(steps) > MOST_STEPS:
                steps[MOST_STEPS - 1 :] = [f"{losses['subjects'][MOST_STEPS - 1 :].sum():,}  at later steps"]
            lines = fitting([f"{heading}: {losses['subjects'].sum():,}", *steps], 250)
            boxes.append(side := Box(365, top - 12, 250, lines, "grey"))
            arrows.append(straight((x, side.y), side.edge((x, side.y))))
            top = side.bottom + 10
        boxes.append(box := Box(x, top, 170, [title, counted(size, "subject")], "blue"))
        arrows += [link(above, box)] if above else []
        top = box.bottom + 22
    return [Diagram("attrition", "Who was included", result.tables["attrition"].note, boxes, arrows)]


def level(boxes: Sequence[Box]) -> list[Box]:
    """All as tall as the tallest."""
    return [replace(box, least=max(each.height for each in boxes)) for box in boxes]
