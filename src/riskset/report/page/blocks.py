"""What a page is made of. All text is plain, but for `backticks`, which mark a name from the study file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from riskset.audit.findings import Finding
from riskset.report.page.charts import Chart
from riskset.report.page.diagrams import Diagram
from riskset.report.summaries.cells import Section


@dataclass(frozen=True)
class Points:
    """Short paragraphs, each under a few words."""

    items: Sequence[tuple[str, str]]


Block = str | Points | Section | Chart | Diagram | Finding


@dataclass(frozen=True)
class Chapter:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Contents:
    """What a design has to say of a run. Parts that the run has nothing for are empty."""

    design: str
    question: str
    data: str
    answer: Sequence[str]
    assumptions: Iterable[Block]
    cohort: Iterable[Block]
    results: Iterable[Block]
    checks: Iterable[Block]
    methods: Iterable[str]
    """Sentences."""
