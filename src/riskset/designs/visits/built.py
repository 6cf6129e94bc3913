"""A cohort of scheduled visits whose audit has no error."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Sample
from riskset.cohort.visits.cohort import Cohort
from riskset.data.ids import is_subject
from riskset.designs.stages import Fitted, Rows
from riskset.designs.visits.baseline import baseline_table
from riskset.designs.visits.describe import count_visits
from riskset.designs.visits.table import NAME, built_rows, fitted_columns, treatment_columns
from riskset.estimators.output import Output
from riskset.estimators.visits.calibration import calibration
from riskset.estimators.visits.search import fit_analysis
from riskset.estimators.visits.sensitivity import with_sweeps
from riskset.results import Table, estimates


@dataclass(frozen=True)
class BuiltVisits:
    cohort: Cohort
    excluded: dict[str, int]
    unselected: int
    """The subjects that `data.where` leaves out."""

    @property
    def sample(self) -> Sample:
        return self.cohort.sample

    @property
    def rows(self) -> Rows:
        return Rows(NAME, self.cohort.study.data.subject, [self.cohort.rows], partial(built_rows, self.cohort.study))

    def describe(self) -> Output:
        rows = [estimates("cohort", "excluded", size, term=name, scale="count") for name, size in self.excluded.items()]
        notes = [f"`data.where` leaves out {self.unselected:,} subjects"] if self.unselected else []
        return count_visits(self.cohort) + Output(rows, notes=notes)

    def fit(self, names: Sequence[str], diagnose: bool) -> Fitted:
        cohort, study, visits = self.cohort, self.cohort.study, len(self.cohort.study.timing.visits)
        output = Output(tables=baseline_table(cohort) if diagnose else [])
        columns = [self.sample.units.derive(lambda units: [pl.Series("weight", np.repeat(units.sampling, visits))])]
        if len(cohort.levels) == 1:
            output += Output(notes=[f"everybody has the same `{study.treatment.column}`, so no arms are compared"])
        elif study.treatment.model:
            from riskset.estimators.visits.treatment import fit_treatment

            treatment = fit_treatment(cohort, study.treatment.model)
            output += treatment.output
            columns.append(cohort.rows.derive(treatment_columns, treatment.probabilities))
        analyses = {name: fit_analysis(cohort, name) for name in names}
        for fitted in analyses.values():
            output += fitted.output() + Output(tables=[calibration(fitted)] if diagnose else [])
            best, scale = fitted.maxima[fitted.central], fitted.model.columns.scale
            columns.append(fitted.model.panels.derive(partial(fitted_columns, fitted.central, best, scale, visits)))

        def refit(sample: Sample, names: Sequence[str]) -> list[pl.DataFrame]:
            return [rows for name in names for rows in analyses[name].refit(sample)]

        rows = Rows(NAME, study.data.subject, [cohort.rows, *columns], partial(built_rows, study))
        return Fitted(output, rows, refit, conclude=partial(with_sweeps, cohort, names))

    def trace(self, subject: str) -> list[Table]:
        study = self.cohort.study

        def own_rows(frame: pl.DataFrame) -> list[pl.DataFrame]:
            own = frame.filter(is_subject(frame[study.data.subject], subject))
            return [built_rows(study, own).drop(study.data.subject, strict=False)] if own.height else []

        if not (found := self.cohort.rows.total(own_rows)):
            return []
        rows = found[0]
        fixed = [name for name in rows.columns if study.is_fixed(name) or name == "dropped"]
        note = "A visit is at risk where the response has a factor under that pattern."
        return [
            Table("baseline", f"Subject {subject}", rows.select(fixed).head(1)),
            Table(NAME, "Visit by visit", rows.drop(fixed), note),
        ]
