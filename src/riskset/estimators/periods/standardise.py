"""A marginal structural model's risks under each regime, averaged over the entered subjects' baseline variables.

Subjects who agree in everything that the hazard reads share a pattern, and those who agree in what varies over time
share a path, which usually all do. Each column of the design matrix is a pattern's number times its path's numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import LEVEL, PERIOD, RECORDED
from riskset.cohort.periods.grid import Grid
from riskset.cohort.periods.regimes import on_path
from riskset.cohort.periods.treatment import with_levels
from riskset.cohort.sample import Units
from riskset.errors import FitError
from riskset.estimators.periods.curves import incidence, incidence_slopes
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED, INDEX, POSITION, SUBJECT
from riskset.language.signatures import HISTORY
from riskset.language.syntax import Node
from riskset.models.matrix import Inputs
from riskset.models.regression import Fit
from riskset.numerics.arrays import Array, sum_by
from riskset.numerics.families import expit
from riskset.spec.periods.analyses import PooledLogistic
from riskset.spec.periods.sections import nodes_of
from riskset.spec.periods.study import REGIME, PeriodStudy

_PATH_CELLS, _HAZARD_CELLS = 1 << 21, 1 << 18
_PATH = "<path>"


@dataclass(frozen=True)
class Patterns:
    """One part's patterns."""

    table: pl.DataFrame
    """The number of each one's path, in rising order, and its values of the inputs that do not vary over time."""
    paths: pl.DataFrame
    """The history rows and the first row of one subject on each path, whose SUBJECT is the path's number."""
    of_subject: Array


@dataclass(frozen=True)
class _Design:
    """Some patterns' design matrix over all periods."""

    fixed: Array
    """(columns, patterns)."""
    varying: Array
    """(columns, patterns or 1, periods)."""

    def times(self, beta: Array) -> Array:
        """From (batch, columns) to (batch, patterns, periods)."""
        scaled = beta[:, None] * self.fixed.T
        shared = self.varying.shape[1] == 1
        return np.asarray(scaled @ self.varying[:, 0] if shared else np.einsum("bpc,cpt->bpt", scaled, self.varying))

    def hazards(self, fit: Fit, purpose: str) -> Array:
        basis = fit.regression.basis
        if len(basis.dependencies):
            basis.require_dependencies(self.times(basis.dependencies), purpose)
        hazards = expit(self.times(fit.theta @ basis.transform))
        if fit.flat.any():
            # Along a direction with no maximum a hazard has a limit only if the fit has driven it to 0 or 1.
            loose = np.abs(self.times(fit.drift @ basis.transform)) > 1e-4
            hazards = np.where(loose, np.where(np.abs(hazards - 0.5) > 0.5 - 1e-6, hazards.round(), np.nan), hazards)
        if fit.vanished is not None:
            hazards[np.abs(self.times(fit.vanished @ basis.transform)) > 1e-6] = np.nan
        return hazards


@dataclass(frozen=True)
class Standard:
    study: PeriodStudy
    analysis: PooledLogistic
    grid: Grid
    periods: int
    """How many periods to predict."""

    def patterns(self, frame: pl.DataFrame) -> Patterns:
        study, nodes = self.study, list(self._varying)
        if not self.analysis.clone:
            regimes = (study.regimes[name] for name in study.regimes_of(self.analysis))
            nodes += [study.decision, study.otherwise, *(node for regime in regimes for node in nodes_of(regime))]
        columns = [name for name in study.scope.columns(*nodes) if name in frame and name != study.treatment.column]
        columns = list(dict.fromkeys([*columns, study.timing.index, PERIOD, LEVEL]))
        fixed = [node.key for node in self.analysis.hazard.inputs if node not in self._varying]
        rows = frame.select(SUBJECT, POSITION, FOLLOWED, *columns, *fixed).filter(frame[FOLLOWED] <= 0)
        rows = rows.with_columns(pl.when(pl.col(PERIOD) < 0).then(LEVEL).otherwise(0).cast(pl.Int8))
        keys = rows.select(SUBJECT, *columns)
        leaders, path = _distinct(
            keys.group_by(SUBJECT, maintain_order=True).all() if (rows[FOLLOWED] < 0).any() else keys, columns
        )
        table = rows.filter(pl.col(FOLLOWED) == 0).select(SUBJECT, *fixed).with_columns(pl.Series(_PATH, path))
        chosen, pattern = _distinct(table, [_PATH, *fixed])
        order = np.argsort(path[chosen], kind="stable")
        paths = rows.filter(pl.col(SUBJECT).is_in(leaders.tolist())).with_columns(pl.col(SUBJECT).rle_id())
        return Patterns(table[chosen[order]], paths.drop(fixed), np.argsort(order)[pattern])

    def average(self, fits: Sequence[Fit], patterns: Patterns, units: Units) -> Array:
        """The weighted sum of the subjects' incidences, (resamples, regimes, endpoints, periods)."""
        shares = sum_by(units.weights, patterns.of_subject, patterns.table.height)
        total = np.zeros((len(shares), len(self.study.regimes_of(self.analysis)), len(fits), self.periods))
        for regime, chunk, _, hazards in self._hazards(fits, patterns):
            # A resample may say nothing about a pattern that it leaves out.
            hazards[shares[:, chunk] == 0] = 0
            total[:, regime] += np.einsum("bp,bpet->bet", shares[:, chunk], incidence(hazards))
        return total

    def linearised(self, fits: Sequence[Fit], patterns: Patterns, units: Units) -> tuple[Array, tuple[Array, Array]]:
        """Each pattern's incidences; their weighted sum; and its derivative in each parameter, along the first axis."""
        shares = sum_by(units.sampling, patterns.of_subject, patterns.table.height)
        shape = (len(self.study.regimes_of(self.analysis)), len(fits), self.periods)
        each, transforms = np.empty((len(shares), *shape)), [fit.regression.basis.transform for fit in fits]
        slopes = [np.zeros((transform.shape[1], *shape)) for transform in transforms]
        for regime, chunk, designs, (hazards,) in self._hazards(fits, patterns):
            if np.isnan(hazards).any():
                name, basis = self.study.regimes_of(self.analysis)[regime], fits[0].regression.basis
                message = f"{basis.owner} cannot predict the regime `{name}`: separation leaves some hazards open"
                raise FitError.of(message, "merge levels, or drop a term", self.analysis.hazard.root.location)
            each[chunk, regime] = incidence(hazards)
            for at, design in enumerate(designs):
                slopes[at][:, regime] += incidence_slopes(hazards, at, design.fixed * shares[chunk], design.varying)
        whitened = [np.tensordot(transform, slope, 1) for transform, slope in zip(transforms, slopes, strict=True)]
        return each, (np.tensordot(shares, each, 1)[None], np.concatenate(whitened))

    @cached_property
    def _varying(self) -> list[Node]:
        """The hazard's inputs that change with time, treatment or regime."""
        study = self.study
        moving = {study.timing.index, study.treatment.column, *[REGIME] * self.analysis.clone}
        return [
            node
            for node in self.analysis.hazard.inputs
            if moving & set(study.scope.columns(node)) or study.scope.calls(HISTORY.keys() - {"first"}, node)
        ]

    def _hazards(self, fits: Sequence[Fit], patterns: Patterns) -> Iterator[tuple[int, slice, list[_Design], Array]]:
        """For each regime and run of patterns: the design matrices, and (resamples, patterns, endpoints, periods)."""
        bases, path = [fit.regression.basis for fit in fits], patterns.table[_PATH].to_numpy()
        fixed = [basis.encode(Inputs(patterns.table), "every entered subject's risk").dense() for basis in bases]
        many, length = (
            max(_PATH_CELLS // (self.periods * len(fixed[0])), 1),
            max(_HAZARD_CELLS // (self.periods * len(fits[0].theta)), 8),
        )
        for first in range(0, path.max(initial=-1) + 1, many):
            start, stop = np.searchsorted(path, [first, first + many]).tolist()
            world = self._followed(patterns.paths.filter(pl.col(SUBJECT).is_between(first, first + many, "left")))
            for regime, name in enumerate(self.study.regimes_of(self.analysis)):
                inputs, purpose = self._under(name, world), f"the regime `{name}`"
                varying = [
                    basis.encode(inputs, purpose).dense().reshape(len(x), -1, self.periods)
                    for basis, x in zip(bases, fixed, strict=True)
                ]
                for chunk in (slice(at, min(at + length, stop)) for at in range(start, stop, length)):
                    which = path[chunk][: 1 if path[chunk.start] == path[chunk.stop - 1] else None] - first
                    designs = [_Design(x[:, chunk], w[:, which]) for x, w in zip(fixed, varying, strict=True)]
                    hazards = [design.hazards(fit, purpose) for design, fit in zip(designs, fits, strict=True)]
                    yield regime, chunk, designs, np.stack(hazards, axis=2)

    def _followed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The paths, followed to the last period. Only what is fixed at the start is read from the added rows."""
        repeats = np.where(rows[FOLLOWED] == 0, self.periods, 1)
        later = pl.lit(pl.Series(np.arange(repeats.sum()) - np.repeat(np.cumsum(repeats) - repeats, repeats)))
        world = rows[np.repeat(np.arange(rows.height), repeats)].with_columns(
            pl.col(POSITION, FOLLOWED, PERIOD) + later,
            pl.col(self.study.timing.index) + later * self.grid.step,
            pl.lit(None, pl.Int8).alias(RECORDED),
        )
        return with_levels(world, world[LEVEL], self.study)

    def _under(self, regime: str, world: pl.DataFrame) -> Inputs:
        copy = pl.lit(regime, pl.Enum(self.study.regimes_of(self.analysis))).alias(REGIME)
        table = world.with_columns(copy) if self.analysis.clone else on_path(world, self.study, regime)
        values = table.select(PERIOD, *Evaluator(table, self.study.scope).table(self._varying))
        return Inputs(values.filter(pl.col(PERIOD) >= 0))


def _distinct(table: pl.DataFrame, columns: Sequence[str]) -> tuple[Array, Array]:
    """The first row with each combination of values, and the number of each row's combination."""
    leaders = table.with_columns(INDEX.alias(SUBJECT)).select(pl.first(SUBJECT).over(columns))
    return np.unique(leaders.to_series().to_numpy(), return_inverse=True)
