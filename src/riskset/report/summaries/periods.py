"""A person-period result as short tables."""

from collections.abc import Iterator

from riskset.designs.result import Result
from riskset.report.summaries.cells import Section


def sections(result: Result) -> Iterator[Section]:
    yield from ()
