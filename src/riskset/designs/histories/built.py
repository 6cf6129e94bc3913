"""A cohort of spells whose audit has no error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from riskset import progress
from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.flows import Flows
from riskset.cohort.members import one_by_one
from riskset.cohort.sample import Sample
from riskset.designs.histories.spells import NAME, built_rows, traced
from riskset.designs.histories.tables import baseline_table
from riskset.designs.stages import Fitted, Rows
from riskset.estimators.histories.aalen_johansen import Curves
from riskset.estimators.histories.intensities import IntensityModel
from riskset.estimators.output import Output
from riskset.results import Table, estimates
from riskset.spec.histories.analyses import AalenJohansen


@dataclass(frozen=True)
class BuiltHistories:
    cohort: Cohort
    flows: dict[str, list[Flows]]
    excluded: dict[str, int]
    unselected: int
    """The subjects that `data.where` leaves out."""
    at_entry: int
    """The transitions exactly at entry."""

    @property
    def sample(self) -> Sample:
        return self.cohort.sample

    @property
    def rows(self) -> Rows:
        return Rows(NAME, self.cohort.study.data.subject, [self.cohort.rows], partial(built_rows, self.cohort.study))

    def describe(self) -> Output:
        counts, count = self.cohort.counts, partial(estimates, "cohort", scale="count")
        totals = {"subjects": "entered", "rows": "spells", "events": "events", "exposure": "used"}
        rows = [count(quantity, counts[name].sum()) for quantity, name in totals.items()]
        rows += [count("excluded", size, term=name) for name, size in self.excluded.items()]
        left_out = {
            "`data.where` leaves out {:,} of the subjects": self.unselected,
            "{:,} of the subjects had no time at risk after entry": self.sample.subjects - int(counts["entered"].sum()),
            "{:,} of the transitions fell exactly on entry, not after it": self.at_entry,
        }
        return Output(rows, notes=[note.format(size) for note, size in left_out.items() if size])

    def fit(self, names: Sequence[str], diagnose: bool) -> Fitted:
        output = Output(tables=[baseline_table(self.cohort)] if diagnose else [])
        fitted: dict[str, Curves | IntensityModel] = {}
        for name in names:
            analysis = self.cohort.study.analyses[name]
            with progress.step(f"Fitting {name}"):
                if isinstance(analysis, AalenJohansen):
                    fitted[name] = Curves(self.cohort, name, analysis, self.flows[name])
                else:
                    fitted[name] = IntensityModel.of(self.cohort, name, analysis)
                output += fitted[name].output(diagnose)

        def refit(batch: Sample, names: Sequence[str]) -> list[pl.DataFrame]:
            return [rows for name in names for rows in one_by_one(batch, fitted[name].refit)]

        return Fitted(output, self.rows, refit)

    def trace(self, subject: str) -> list[Table]:
        return traced(self.cohort, subject)
