"""A marginal structural model's risks under each regime, averaged over the entered subjects' baseline variables.

Subjects who agree in everything that the hazard and the regime's path read share one pattern, which is worked out once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import LEVEL, PERIOD, RECORDED
from riskset.cohort.periods.grid import Grid
from riskset.cohort.periods.regimes import on_path
from riskset.cohort.periods.treatment import with_levels
from riskset.cohort.sample import Units
from riskset.estimators.periods.curves import incidence, incidence_change
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED, POSITION, SUBJECT
from riskset.models.matrix import Inputs, Matrix
from riskset.models.regression import Fit
from riskset.numerics.arrays import Array, sum_by
from riskset.numerics.families import expit
from riskset.spec.periods.analyses import PooledLogistic
from riskset.spec.periods.sections import nodes_of
from riskset.spec.periods.study import REGIME, PeriodStudy

_CELLS = 1 << 20


@dataclass(frozen=True)
class Patterns:
    """One part's patterns."""

    rows: pl.DataFrame
    """The history rows and the first row of one subject with each, whose SUBJECT is the pattern's number."""
    of_subject: Array
    size: int


@dataclass(frozen=True)
class Standard:
    study: PeriodStudy
    analysis: PooledLogistic
    grid: Grid
    periods: int
    """How many periods to predict."""

    def patterns(self, frame: pl.DataFrame) -> Patterns:
        study, nodes = self.study, list(self.analysis.hazard.inputs)
        if not self.analysis.clone:
            regimes = (study.regimes[name] for name in study.regimes_of(self.analysis))
            nodes += [study.decision, study.otherwise, *(node for regime in regimes for node in nodes_of(regime))]
        columns = [name for name in study.scope.columns(*nodes) if name in frame and name != study.treatment.column]
        columns = list(dict.fromkeys([*columns, study.timing.index, PERIOD]))
        history = pl.when(pl.col(PERIOD) < 0).then(LEVEL).otherwise(0).cast(pl.Int8).alias(LEVEL)
        rows = (
            frame.select(SUBJECT, POSITION, FOLLOWED, LEVEL, *columns)
            .filter(frame[FOLLOWED] <= 0)
            .with_columns(history)
        )
        keys = rows.select(SUBJECT, LEVEL, *columns)
        if (rows[FOLLOWED] < 0).any():
            keys = keys.group_by(SUBJECT, maintain_order=True).all()
        leaders = keys.select(pl.first(SUBJECT).over(LEVEL, *columns)).to_series().to_numpy()
        chosen, of_subject = np.unique(leaders, return_inverse=True)
        rows = rows.filter(pl.col(SUBJECT).is_in(chosen.tolist())).with_columns(pl.col(SUBJECT).rle_id())
        return Patterns(rows, of_subject, len(chosen))

    def average(self, fits: Sequence[Fit], patterns: Patterns, units: Units) -> Array:
        """The weighted sum of the subjects' incidences, (resamples, regimes, endpoints, periods)."""
        shares = sum_by(units.weights, patterns.of_subject, patterns.size)
        total = np.zeros((len(shares), len(self.study.regimes_of(self.analysis)), len(fits), self.periods))
        for regime, chunk, _, hazards in self._hazards(fits, patterns):
            # A resample may say nothing about a pattern that it leaves out.
            each = np.where(shares[:, chunk, None, None] > 0, incidence(hazards), 0)
            total[:, regime] += np.einsum("bp,bpet->bet", shares[:, chunk], each)
        return total

    def linearised(self, fits: Sequence[Fit], patterns: Patterns, units: Units) -> tuple[Array, tuple[Array, Array]]:
        """Each pattern's incidences; their weighted sum; and its derivative in each parameter, along the first axis."""
        shares = sum_by(units.sampling, patterns.of_subject, patterns.size)
        shape = (len(self.study.regimes_of(self.analysis)), len(fits), self.periods)
        each = np.empty((patterns.size, *shape))
        slopes = [np.zeros((len(fit.regression.basis.coding.names), *shape)) for fit in fits]
        for regime, chunk, matrices, (hazards,) in self._hazards(fits, patterns):
            each[chunk, regime] = incidence(hazards)
            for at, matrix in enumerate(matrices):
                change, h = np.zeros((matrix.width, *hazards.shape)), hazards[:, at]
                change[:, :, at] = matrix.dense().reshape(matrix.width, *h.shape) * (h * (1 - h))
                slopes[at][:, regime] += np.einsum("p,qpet->qet", shares[chunk], incidence_change(hazards, change))
        whitened = [
            np.tensordot(fit.regression.basis.transform, slope, 1) for fit, slope in zip(fits, slopes, strict=True)
        ]
        return each, (np.tensordot(shares, each, 1)[None], np.concatenate(whitened))

    def _hazards(self, fits: Sequence[Fit], patterns: Patterns) -> Iterator[tuple[int, slice, list[Matrix], Array]]:
        """For each regime and run of patterns: the design matrices, and (resamples, patterns, endpoints, periods)."""
        study, regimes = self.study, self.study.regimes_of(self.analysis)
        length = max(_CELLS // (self.periods * max(*fits[0].theta.shape)), 1)
        for start in range(0, patterns.size, length):
            chunk = slice(start, min(start + length, patterns.size))
            world = self._followed(patterns.rows.filter(pl.col(SUBJECT).is_between(start, chunk.stop, "left")))
            for at, name in enumerate(regimes):
                copy = pl.lit(name, pl.Enum(regimes)).alias(REGIME)
                table = world.with_columns(copy) if self.analysis.clone else on_path(world, study, name)
                values = table.select(PERIOD, *Evaluator(table, study.scope).table(self.analysis.hazard.inputs))
                inputs = Inputs(values.filter(pl.col(PERIOD) >= 0))
                matrices = [fit.regression.basis.at(inputs, f"the regime `{name}`") for fit in fits]
                etas = [
                    fit.predict(matrix).reshape(len(fit.theta), -1, self.periods)
                    for fit, matrix in zip(fits, matrices, strict=True)
                ]
                yield at, chunk, matrices, expit(np.stack(etas, axis=2))

    def _followed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The patterns, followed to the last period. Only what is fixed at the start is read from the added rows."""
        repeats = np.where(rows[FOLLOWED] == 0, self.periods, 1)
        later = pl.lit(pl.Series(np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)))
        world = rows[np.repeat(np.arange(rows.height), repeats)].with_columns(
            pl.col(POSITION, FOLLOWED, PERIOD) + later,
            pl.col(self.study.timing.index) + later * self.grid.step,
            pl.lit(None, pl.Int8).alias(RECORDED),
        )
        return with_levels(world, world[LEVEL], self.study)
