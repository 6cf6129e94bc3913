"""What `likelihood: selected` divides by: each subject's probability of being in a selected state at entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import ENTRY, ON_PATH, SOURCE
from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts, add
from riskset.estimators.histories.exposure import Exposure, inputs_of
from riskset.estimators.histories.parametric import Kernel, Sums
from riskset.language.layout import SUBJECT, previous
from riskset.models.basis import Basis
from riskset.models.proportional import Covariates
from riskset.numerics.arrays import Array
from riskset.numerics.hazards import Piecewise, Weibull
from riskset.numerics.selection import fourth_order, log_probability

PATH_OPENS = pl.col(ON_PATH) & ~previous(pl.col(ON_PATH), False)

_BLOCK = 4096
_ACCURACY = 1e-7
"""The mean change in a log probability, from halving the mesh, at which the mesh is fine enough."""
_MAX_CELLS = 96
_NUDGE = 1e-6


@dataclass(frozen=True)
class Entrants:
    """One part's subjects who were selected after time 0."""

    subject: Array
    state: Array
    """At time 0."""
    entry: Array
    z: dict[int, Array]
    """Their covariates for each transition that happens."""


def entrants(cohort: Cohort, exposures: Sequence[Exposure]) -> Parts[Entrants]:
    bases = {each.move: each.basis for each in exposures if each.basis}
    return cohort.rows.derive(partial(_entrants, bases))


def _entrants(bases: dict[int, Basis], frame: pl.DataFrame) -> Entrants:
    rows, purpose = PATH_OPENS & (pl.col(ENTRY) > 0), "every subject's selection"
    subject, state, entry = (each.to_numpy() for each in frame.select(pl.col(SUBJECT, SOURCE, ENTRY).filter(rows)))
    matrices = {move: basis.at(inputs_of(basis.coding.formula, rows, frame), purpose) for move, basis in bases.items()}
    return Entrants(subject, state, entry, {move: Covariates(bases[move]).of(x) for move, x in matrices.items()})


@dataclass(frozen=True, eq=False)
class _Chain:
    """What a part needs to know. Parameters are one x for each kernel."""

    kernels: Sequence[Kernel]
    ends: Sequence[tuple[int, int]]
    wanted: Array
    cells: int = 4
    grading: float = 1.0
    """The mesh crowds towards time 0 by this power, where a Weibull hazard is not smooth."""

    def evaluate(self, xs: Sequence[Array], part: Entrants, rows: slice) -> tuple[Array, Array]:
        """Each subject's log probability, and its gradient in all parameters."""
        hazard, entry = self.kernels[0].hazard, part.entry[rows]
        if isinstance(hazard, Piecewise):
            edges = np.minimum(np.array([0, *hazard.cuts, np.inf])[:, None], entry)
        else:
            mesh = np.linspace(0, 1, self.cells + 1) ** self.grading
            edges = np.interp(np.arange(2 * self.cells + 1) / 2, range(len(mesh)), mesh)[:, None] * entry

        def mixed(x: Array) -> Array:
            return x if isinstance(hazard, Piecewise) else fourth_order(x)

        start, stop, shape = edges[:-1].ravel(), edges[1:].ravel(), edges[1:].shape
        amounts, gradients = [], []
        for kernel, x in zip(self.kernels, xs, strict=True):
            b, theta = kernel.split(x)
            area, risk = kernel.hazard.area(b, start, stop), np.exp(theta @ part.z[kernel.move][:, rows])
            amounts.append(area.value.reshape(shape) * risk)
            gradients.append(area.gradient.reshape(-1, *shape) * risk)
        states = np.eye(len(self.wanted))[:, part.state[rows]]
        value, slopes = log_probability(mixed(np.array(amounts)), self.ends, states, self.wanted)
        found = []
        for kernel, slope, gradient in zip(self.kernels, mixed(slopes), gradients, strict=True):
            own = (gradient * slope).sum(axis=1)
            found += [own, part.z[kernel.move][:, rows] * (kernel.hazard.level @ own)]
        return value, np.vstack(found)

    def curvature(self, xs: Sequence[Array], part: Entrants, rows: slice, weight: Array) -> Array:
        """By differences of the gradient. Covariates act as a shift of the baseline, so they need none of their own."""
        gradient, columns = self.evaluate(xs, part, rows)[1], []
        for at, kernel in enumerate(self.kernels):
            level, shifted = kernel.hazard.level, 0 * gradient
            for step, share in zip(np.eye(len(level), kernel.size) * _NUDGE, level, strict=True):
                nudged = [x + step if number == at else x for number, x in enumerate(xs)]
                change = (self.evaluate(nudged, part, rows)[1] - gradient) * (weight / _NUDGE)
                columns.append(change.sum(axis=1, keepdims=True))
                shifted += share * change
            columns.append(shifted @ part.z[kernel.move][:, rows].T)
        found: Array = np.hstack(columns)
        return np.add(found, found.T) / 2


def _blocks(part: Entrants) -> Iterator[slice]:
    return (slice(at, at + _BLOCK) for at in range(0, len(part.entry), _BLOCK))


@dataclass(frozen=True)
class Selection:
    chain: _Chain
    entrants: Parts[Entrants]
    sample: Sample

    @classmethod
    def of(
        cls, cohort: Cohort, states: Sequence[str], kernels: Sequence[Kernel], entrants: Parts[Entrants], sample: Sample
    ) -> Self:
        graph = cohort.study.states
        wanted = np.isin(graph.names, list(map(str, states))).astype(float)
        return cls(_Chain(kernels, [graph.ends[kernel.move] for kernel in kernels], wanted), entrants, sample)

    def refined(self, xs: Sequence[Array]) -> Self:
        """With a mesh that is fine enough at these parameters."""
        chain = self.chain
        if isinstance(chain.kernels[0].hazard, Piecewise):
            return self
        if isinstance(chain.kernels[0].hazard, Weibull) and chain.cells == _Chain.cells:
            chain = replace(chain, grading=float(np.clip(2.5 / np.exp(min(x[1] for x in xs)), 1, 12)))
        while chain.cells < _MAX_CELLS:
            finer = replace(chain, cells=2 * chain.cells)
            change, weight = self.entrants.total(partial(_change, chain, finer, xs), self.sample.units)
            if not change > _ACCURACY * weight:
                break
            # The error falls with the fourth power of the cells' width.
            wanted = chain.cells * 1.1 * (change / weight / _ACCURACY) ** 0.25
            chain = replace(chain, cells=min(int(np.ceil(wanted)), _MAX_CELLS))
        return replace(self, chain=chain)

    def sums(self, xs: Sequence[Array], exact: bool = True) -> Sums:
        """What dividing adds to the log-likelihood, to its score and, if `exact`, to its information."""
        chain, size = self.chain, sum(map(len, xs))
        # The information takes most of the passes, and five digits of it are enough.
        coarse = replace(chain, cells=max(chain.cells // 3, _Chain.cells))

        def sums(part: Entrants, units: Units) -> Sums:
            total = 0.0, np.zeros(size), np.zeros((size, size))
            with np.errstate(all="ignore"):
                for rows in _blocks(part):
                    (value, gradient), weight = chain.evaluate(xs, part, rows), units.weights[0, part.subject[rows]]
                    curvature = coarse.curvature(xs, part, rows, weight) if exact and np.isfinite(value).all() else 0
                    total = add(total, (-value @ weight, -gradient @ weight, curvature))
            return total

        return self.entrants.total(sums, self.sample.units)

    def scores(self, xs: Sequence[Array]) -> Parts[Array]:
        """What it adds to each cluster's score."""
        chain = self.chain

        def scores(part: Entrants, units: Units) -> Array:
            total = np.zeros((sum(map(len, xs)), len(units.cluster)))
            for rows in _blocks(part):
                total[:, part.subject[rows]] = -chain.evaluate(xs, part, rows)[1]
            return units.by_cluster(total * units.sampling)

        return self.entrants.derive(scores, self.sample.units)


def _change(chain: _Chain, finer: _Chain, xs: Sequence[Array], part: Entrants, units: Units) -> Array:
    total = np.zeros(2)
    with np.errstate(all="ignore"):
        for rows in _blocks(part):
            change = np.abs(chain.evaluate(xs, part, rows)[0] - finer.evaluate(xs, part, rows)[0])
            total += np.array([change, change**0]) @ units.weights[0, part.subject[rows]]
    return total
