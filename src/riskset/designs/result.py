"""Everything that a run found."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from riskset.audit.findings import Audit
from riskset.designs.stages import Rows
from riskset.estimators.output import Output
from riskset.results import KEYS, Table, stacked
from riskset.spec.study import Study

COLUMNS = [*KEYS, "estimate", "std_error", "lower", "upper"]


@dataclass(frozen=True)
class Result:
    """The findings, estimates and tables of a run. Only `rows()` and `audit.offenders` hold patient-level data."""

    study: Study = field(repr=False)
    output: Output = field(repr=False)
    built: Rows | None = field(default=None, repr=False)

    @property
    def audit(self) -> Audit:
        return self.output.audit

    @cached_property
    def estimates(self) -> pl.DataFrame:
        """The table of `estimates.csv`."""
        return stacked(self.output.estimates).select(COLUMNS)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By name. Analyses that give a table of the same name share it."""
        tables: dict[str, Table] = {}
        for table in (*self.audit.tables, *self.output.tables):
            frames = [tables[table.name].frame, table.frame] if table.name in tables else [table.frame]
            tables[table.name] = replace(table, frame=pl.concat(frames, how="diagonal_relaxed"))
        return tables

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self.output.notes))

    def pick(self, analysis: str, *quantities: str) -> pl.DataFrame:
        """Some rows of the estimates."""
        return self.estimates.filter(pl.col("analysis") == analysis, pl.col("quantity").is_in(quantities))

    def rows(self) -> pl.DataFrame:
        """The built table in memory: keys, risk-set indicators and, after a fit, probabilities and weights."""
        return self.built.collect() if self.built else pl.DataFrame()
