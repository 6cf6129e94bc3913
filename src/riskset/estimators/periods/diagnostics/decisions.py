"""A part's eligible decisions, with the treatment model's probability of each level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import LEVEL, PERIOD
from riskset.cohort.sample import Units
from riskset.estimators.periods.probabilities import Chances, Piece, Probabilities
from riskset.estimators.periods.rows import Rows, cells, rows_where
from riskset.language.layout import DECIDES, SUBJECT
from riskset.models.regression import Fit
from riskset.numerics.arrays import Array


@dataclass(frozen=True)
class Decisions:
    rows: Rows
    period: Array
    level: Array
    observed: Array
    """The probability of the level that was given."""
    fitted: Array
    """The probability of each level but the reference, (levels - 1, decisions)."""
    weight: Array | None
    """Sampling weights, if the study has them."""


@dataclass(frozen=True)
class Reader:
    """Makes each part's `Decisions`."""

    column: str
    levels: int
    weighted: bool
    fits: Sequence[Fit | None]
    """For each stratum of the weight models, its fit if the other levels' probabilities must be predicted."""

    @classmethod
    def of(cls, probabilities: Probabilities) -> "Reader":
        study = probabilities.cohort.study
        name, levels = study.treatment.column, len(study.treatment.levels)
        fits = [x.fit if x.column == name and not x.numerator and levels > 2 else None for x in probabilities.strata]
        return cls(name, levels, bool(study.data.weight), fits)

    def __call__(self, frame: pl.DataFrame, chances: Chances, pieces: Sequence[Piece], units: Units) -> Decisions:
        rows = rows_where(frame, pl.col(DECIDES))
        level, key = cells(frame, LEVEL, rows), (self.column, False)
        observed = chances[key][0][rows] if key in chances else np.ones(len(level))
        # With two levels, the probability of what was given already says everything.
        fitted = np.abs(observed - (level == 0))[None] if self.levels == 2 else self._predicted(frame, pieces)[:, rows]
        weight = units.sampling[cells(frame, SUBJECT, rows)] if self.weighted else None
        return Decisions(rows, cells(frame, PERIOD, rows), level, observed, fitted, weight)

    def _predicted(self, frame: pl.DataFrame, pieces: Sequence[Piece]) -> Array:
        fitted: Array = (frame[LEVEL].fill_null(0).to_numpy() == np.arange(1, self.levels)[:, None]).astype(float)
        for fit, (rows, matrix, _) in zip(self.fits, pieces, strict=True):
            if fit:
                eta = fit.regression.predict(fit.theta, matrix)[0]
                fitted[:, rows] = np.exp(eta - np.logaddexp.reduce(eta, axis=0, initial=0))
        return fitted
