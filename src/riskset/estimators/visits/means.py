"""Marginal means by arm and visit: over the latent effects, and standardised over all subjects."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Sample, Units
from riskset.cohort.visits.cohort import Cohort, with_arms
from riskset.cohort.visits.schedule import ARM, LEFT, VISIT
from riskset.data.parts import Parts
from riskset.estimators.visits.columns import Columns
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.families import expit
from riskset.numerics.panel import Shape
from riskset.spec.visits.study import DROPPED

Design = tuple[Array, Array, Array]
"""What `Columns.at` gives."""


@dataclass(frozen=True)
class Dropouts:
    """Who misses the last visit, by arm."""

    subjects: Parts[Array]
    """For each arm, who is in it and who of those left: (2, arms, subjects)."""

    @classmethod
    def of(cls, cohort: Cohort) -> "Dropouts":
        arms = np.arange(len(cohort.levels))[:, None]

        def indicators(frame: pl.DataFrame) -> Array:
            first = frame.select(ARM, LEFT).filter(frame[VISIT] == 0)
            own = first[ARM].to_numpy() == arms
            return np.array([own, own & first[LEFT].to_numpy()])

        return cls(cohort.rows.derive(indicators))

    def shares(self, sample: Sample, member: int = 0) -> tuple[Array, Array]:
        """Each arm's share of dropouts, and its total weight."""
        size, left = self.subjects.total(lambda who, units: who @ units.weights[member], sample.units)
        return ratio(left, size), size


@dataclass(frozen=True)
class Means:
    scenarios: list[tuple[int, int | None]]
    """Each gives everybody one arm and, in a pattern mixture, one pattern that occurs in that arm."""
    designs: Parts[list[Design]]
    scale: float

    @classmethod
    def of(cls, cohort: Cohort, columns: Columns, shares: Array | None) -> "Means":
        study, levels, arms = cohort.study, cohort.levels, cohort.arms
        scenarios: list[tuple[int, int | None]] = [(arm, None) for arm in range(len(arms))]
        if shares is not None:
            scenarios = [(arm, left) for arm, share in enumerate(shares) for left in (0, 1) if share != 1 - left]

        def design(frame: pl.DataFrame, arm: int, left: int | None) -> Design:
            frame = with_arms(frame, study, levels, pl.repeat(arm, frame.height, dtype=pl.Int8, eager=True))
            if left is None:
                return columns.at(frame, f"the means under `{arms[arm]}`")
            frame = frame.with_columns(pl.lit(left, pl.Int8).alias(DROPPED))
            return columns.at(frame, f"the means of {'dropouts' if left else 'completers'} under `{arms[arm]}`")

        return cls(scenarios, cohort.rows.derive(lambda frame: [design(frame, *s) for s in scenarios]), columns.scale)

    def at(self, shape: Shape, theta: Array, shares: Array, sample: Sample, member: int) -> tuple[Array, Array]:
        """The means (arms, visits), and their derivatives in theta and then in each arm's share of dropouts."""
        sums, weight = self.designs.total(partial(_sums, shape, theta, member), sample.units)
        arms = len(shares)
        found = np.zeros((arms, sums.shape[1], 1 + shape.size + arms))
        for (arm, left), each in zip(self.scenarios, ratio(sums * self.scale, weight), strict=True):
            found[arm, :, :-arms] += each * (1 if left is None else shares[arm] if left else 1 - shares[arm])
            found[arm, :, arm - arms] += each[:, 0] * (0 if left is None else 2 * left - 1)
        return found[..., 0], found[..., 1:]


def _sums(shape: Shape, theta: Array, member: int, designs: list[Design], units: Units) -> tuple[Array, float]:
    """For each scenario and visit, the weighted sum of the means and then of their derivatives."""
    at, weights = shape.unpack(theta), units.weights[member]
    sums = np.zeros((len(designs), designs[0][0].shape[1], 1 + shape.size))
    for total, (x, z, group) in zip(sums, designs, strict=True):
        value, slopes = total[:, 0], total[:, 1:]
        if shape.gaussian:
            slopes[:, : shape.columns] = (x @ weights).T
            value += slopes @ theta
            continue
        loads = np.einsum("atn,abn->btn", z, at.roots.take(group, axis=-1))
        p, first, second = _logistic_normal(np.tensordot(at.beta, x, 1), np.sqrt((loads**2).sum(axis=0)))
        value += p @ weights
        slopes[:, : shape.columns] = ((x * first) @ weights).T
        own = weights[:, None] * (group[:, None] == np.arange(shape.groups))
        rows, columns = shape.triangle
        slopes[:, shape.slices["roots"]] = np.hstack(list((z[rows] * loads[columns] * second) @ own))
    return sums, weights.sum()


def _logistic_normal(mean: Array, sd: Array) -> Array:
    """E expit(mean + sd e) for a standard normal e, and its first two derivatives in the mean.

    An even grid is exact to about 1e-8 if its spacing resolves both the density and the curve.
    """
    pairs, where = np.unique(mean + 1j * sd, return_inverse=True)
    nodes = np.linspace(-6.5, 6.5, int(13 * np.clip(sd.max(initial=0), 1.25, 300)) + 2)
    weights = np.exp(-(nodes**2) / 2)
    total = np.zeros((3, len(pairs)))
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        p = expit(pairs.real + node * pairs.imag)
        total += weight * np.array([p, slope := p * (1 - p), slope * (1 - 2 * p)])
    return total[:, where.reshape(mean.shape)]
