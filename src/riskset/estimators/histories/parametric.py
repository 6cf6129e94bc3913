"""The path likelihood with a parametric baseline: the sum of log h at each transition, less the integral of h.

A transition's parameters x are its baseline's b, followed by the theta of its covariates.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts, add
from riskset.estimators.histories.exposure import Exposure, Spells
from riskset.models.basis import Basis
from riskset.models.matrix import Matrix
from riskset.models.proportional import Covariates
from riskset.numerics.arrays import Array, add_runs, ratio
from riskset.numerics.hazards import Gompertz, Hazard, Piecewise, Terms, Weibull
from riskset.numerics.timeline import just_after
from riskset.spec.histories.analyses import Intensities

Sums = tuple[float, Array, Array]
Window = tuple[float, float]
ALWAYS = (0.0, np.inf)


@dataclass(frozen=True)
class _Block:
    """Some spells at some x."""

    subject: Array
    z: Array
    events: Array
    eta: Array
    height: Terms
    area: Terms

    @cached_property
    def risk(self) -> Array:
        risk: Array = np.exp(self.eta)
        return risk

    def sums(self, weight: Array) -> Sums:
        z, area, at_event, risk = self.z, self.area, weight[self.events], weight * self.risk
        expected, slopes = risk * area.value, area.gradient * risk
        value = at_event @ (self.height.value + self.eta[self.events]) - expected.sum()
        score = np.append(
            self.height.gradient @ at_event - slopes.sum(axis=1), z[:, self.events] @ at_event - z @ expected
        )
        own, cross = area.curvature(risk) - self.height.curvature(at_event), slopes @ z.T
        return value, score, np.block([[own, cross], [cross.T, z * expected @ z.T]])

    def scores(self) -> Array:
        """Each spell's, unweighted."""
        terms: Array = np.vstack([self.area.gradient, self.z * self.area.value]) * -self.risk
        terms[:, self.events] += np.vstack([self.height.gradient, self.z[:, self.events]])
        return terms


@dataclass(frozen=True)
class Kernel:
    """What a part needs to know of one transition's model."""

    basis: Basis
    hazard: Hazard
    move: int

    @property
    def size(self) -> int:
        return len(self.hazard.level) + self.basis.width - 1

    def split(self, x: Array) -> tuple[Array, Array]:
        return x[: len(self.hazard.level)], x[len(self.hazard.level) :]

    def blocks(self, x: Array, matrix: Matrix, spells: Spells, window: Window) -> Iterator[_Block]:
        b, theta = self.split(x)
        for rows, columns in matrix.blocks(len(b)):
            start, stop, subject = spells.start[rows], spells.stop[rows], spells.subject[rows]
            z, ends = self.basis.transform[1:] @ columns, spells.move[rows] == self.move
            if window != ALWAYS:
                inside = np.flatnonzero((start < window[1]) & (stop > just_after(window[0])))
                ends, z, subject = (ends & (stop <= just_after(window[1])))[inside], z[:, inside], subject[inside]
                start, stop = start[inside].clip(*window), stop[inside].clip(*window)
            events = np.flatnonzero(ends)
            height, area = self.hazard.log_height(b, stop[events]), self.hazard.area(b, start, stop)
            yield _Block(subject, z, events, theta @ z, height, area)

    def reported(self, x: Array) -> tuple[Array, Array]:
        """The log rates at covariates 0, any shape, and the coefficients; and their Jacobian in x."""
        (b, theta), covariates = self.split(x), Covariates(self.basis)
        baseline, slopes = self.hazard.reported(b)
        shift, to = np.outer(self.hazard.level, covariates.at_zero), covariates.to_coefficients
        jacobian = np.block([[slopes, shift], [np.zeros((len(to), len(b))), to]])
        return np.append(baseline + shift @ theta, to @ theta), jacobian


@dataclass(frozen=True)
class Paths:
    """One transition's likelihood in one sample, in which it has events."""

    kernel: Kernel
    matrices: Parts[Matrix]
    spells: Parts[Spells]
    sample: Sample
    totals: Array
    """The weighted events and time at risk in each piece."""

    @classmethod
    def of(cls, exposure: Exposure, analysis: Intensities, sample: Sample, totals: Array) -> Self:
        assert exposure.basis and exposure.matrices
        hazard: Hazard = Piecewise(np.array(analysis.cuts), totals[0] > 0)
        if analysis.baseline == "weibull":
            hazard = Weibull(np.exp(np.log(exposure.event_times).mean()))
        elif analysis.baseline == "gompertz":
            centre = exposure.event_times.mean()
            squares, size = exposure.spells.total(
                lambda each: (((each.start - centre) ** 2 + (each.stop - centre) ** 2).sum(), 2 * len(each.stop))
            )
            hazard = Gompertz(centre, np.sqrt(squares / size))
        return cls(Kernel(exposure.basis, hazard, exposure.move), exposure.matrices, exposure.spells, sample, totals)

    @property
    def start(self) -> Array:
        log_rates = np.log(np.where(self.totals[0] > 0, ratio(self.totals[0], self.totals[1], 1), 1))
        return np.append(self.kernel.hazard.flat_at(log_rates), np.zeros(self.kernel.basis.width - 1))

    def sums(self, x: Array, window: Window = ALWAYS) -> Sums:
        """The log-likelihood, score and information of what happens in a window of time."""
        kernel = self.kernel

        def sums(matrix: Matrix, spells: Spells, units: Units) -> Sums:
            total = 0.0, np.zeros(len(x)), np.zeros((len(x), len(x)))
            with np.errstate(all="ignore"):
                for block in kernel.blocks(x, matrix, spells, window):
                    total = add(total, block.sums(units.weights[0].take(block.subject)))
            return total

        return self.matrices.total(sums, self.spells, self.sample.units)

    def scores(self, x: Array, window: Window = ALWAYS) -> Parts[Array]:
        """Each cluster's, (parameters, clusters)."""
        kernel = self.kernel

        def scores(matrix: Matrix, spells: Spells, units: Units) -> Array:
            total = np.zeros((len(x), len(units.cluster)))
            for block in kernel.blocks(x, matrix, spells, window):
                add_runs(total, block.scores(), block.subject)
            return units.by_cluster(total * units.sampling)

        return self.matrices.derive(scores, self.spells, self.sample.units)
