"""A result as short tables of text, the answer first, for the terminal and the page.

Each design's module exports `sections(result)`.
"""

from importlib import import_module

from riskset.designs.result import Result
from riskset.report.summaries.cells import Section
from riskset.spec.load import DESIGNS


def sections_of(result: Result) -> list[Section]:
    return list(import_module(f"{__name__}.{DESIGNS[result.study.design]}").sections(result))
