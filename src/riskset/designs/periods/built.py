"""A person-period cohort whose audit has no error."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riskset.cohort.periods import flow
from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.sample import Sample
from riskset.cohort.subjects import UNSELECTED, failing
from riskset.designs.periods.baseline import baseline_table
from riskset.designs.periods.denominators import removed
from riskset.designs.periods.fit import fit_cohort
from riskset.designs.periods.table import NAME, built_rows
from riskset.designs.periods.trace import trace_subject
from riskset.designs.stages import Fitted, Rows
from riskset.estimators.output import Output
from riskset.numerics.arrays import ratio
from riskset.results import Table, estimates


@dataclass(frozen=True)
class BuiltPeriods:
    cohort: Cohort
    steps: flow.Flow

    @property
    def sample(self) -> Sample:
        return self.cohort.sample

    @property
    def rows(self) -> Rows:
        return Rows(NAME, self.cohort.study.data.subject, [self.cohort.rows], partial(built_rows, self.cohort.study))

    def describe(self) -> Output:
        study, counts, times = self.cohort.study, self.cohort.counts, self.cohort.grid.times
        count = partial(estimates, scale="count")
        rows = [count("cohort", "subjects", self.sample.subjects), count("cohort", "rows", counts["outcome", ""].sum())]
        for quantity, column in (("events", study.outcome.event), ("competing_events", study.outcome.competing)):
            rows += [count("cohort", quantity, counts["ended", column].sum())] if column else []
        rows += [count("cohort", "censored", counts["ended", name].sum(), term=name) for name in study.censoring]
        lost = {name: size[0] for name, size in removed(self.steps).items()}
        rows += [count("cohort", "excluded", lost[failing(name)], term=name) for name in study.eligibility.entry]
        rows.append(count("treatment", "eligible", counts["decisions", ""], time=times))
        for level in study.treatment.levels:
            assigned = counts["assigned", level]
            fraction = ratio(assigned, np.asarray(counts["decisions", ""], float))
            rows.append(count("treatment", "assigned", assigned, group=level, time=times))
            rows.append(count("treatment", "fraction", fraction, group=level, time=times))
        reasons = {
            UNSELECTED: "`data.where` leaves out {:,} subjects",
            flow.AFTER_END: "{:,} subjects have no row until after `end`, and are left out",
            flow.BEFORE_START: "{:,} subjects are followed only before `start`, and are left out",
        }
        notes = [text.format(lost[step]) for step, text in reasons.items() if lost[step]]
        if unrecorded := counts["unrecorded", ""].sum():
            notes.append(
                f"follow-up of {unrecorded:,} subjects ends at an unrecorded decision, which no weight offsets"
            )
        return Output(rows, notes=notes)

    def fit(self, names: Sequence[str], diagnose: bool) -> Fitted:
        fitted = fit_cohort(self.cohort, names, diagnose)
        tables = [baseline_table(self.cohort)] if diagnose else []
        return replace(fitted, output=Output(tables=tables) + fitted.output)

    def trace(self, subject: str) -> list[Table]:
        return trace_subject(self.cohort, subject)
