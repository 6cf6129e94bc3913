"""What the commands ask of any design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import polars as pl

from riskset.audit.findings import Audit
from riskset.cohort.sample import Sample
from riskset.data.ids import with_text_ids
from riskset.data.parts import Parts
from riskset.estimators.bootstrap import Refit
from riskset.estimators.output import Output
from riskset.results import Table


@dataclass(frozen=True)
class Rows:
    """The built table, as users get it. This is patient-level data."""

    name: str
    """The stem of its file."""
    subject: str
    parts: Sequence[Parts[object]]
    """The cohort's rows first."""
    make: Callable[..., pl.DataFrame]
    """One part of the table, from that part of each of `parts`. Every part has the same schema."""
    compression: Literal["lz4", "uncompressed"] = "lz4"
    """Fitted values do not compress."""

    @property
    def part(self) -> Callable[..., pl.DataFrame]:
        """`make`, with the ids as text."""
        subject, make = self.subject, self.make
        return lambda frame, *others: make(with_text_ids(subject, frame), *others)

    def collect(self) -> pl.DataFrame:
        return pl.concat(self.parts[0].each(self.part, *self.parts[1:]))


@dataclass(frozen=True)
class Fitted:
    output: Output
    rows: Rows
    refit: Refit
    batch: int = 8
    """How many resamples `refit` should be given at once."""
    conclude: Callable[[Output], Output] = field(default=lambda output: output)
    """Adds what follows from the final intervals, after any bootstrap."""


class Built(Protocol):
    """A cohort whose audit has no error."""

    @property
    def sample(self) -> Sample: ...

    @property
    def rows(self) -> Rows: ...

    def describe(self) -> Output:
        """The counts that need no model."""

    def fit(self, names: Sequence[str], diagnose: bool) -> Fitted:
        """The named analyses and what they rest on. `diagnose` adds the tables that only the page shows."""

    def trace(self, subject: str) -> list[Table]:
        """One subject's rows. Empty if the cohort has no such subject."""


class Design(Protocol):
    def audit_study(self) -> Audit:
        """What the study file alone can show. The rules that need data are listed as skipped."""

    def prepare(self, parts: Parts[pl.DataFrame], names: Sequence[str]) -> tuple[Audit, Callable[[], Built]]:
        """The whole audit, of the study file too, for the named analyses; and what builds the cohort if it passes."""
