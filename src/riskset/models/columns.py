"""Some rows of a design matrix, and the products that a regression takes of them.

A factor with many levels is held as each row's level, so that it costs no more than one column. Columns that never
change within a subject are held once for each, so that they cost almost nothing.
"""

from dataclasses import dataclass

import numpy as np

from riskset.numerics.arrays import Array, add_runs, inner, run_sums, sum_by

_SHARED_PRODUCTS = 40
_NARROW = 8
"""BLAS multiplies fewer columns than this faster one at a time."""


@dataclass(frozen=True)
class Columns:
    dense: Array
    """(columns, rows)."""

    @property
    def width(self) -> int:
        return len(self.dense)

    def times(self, beta: Array) -> Array:
        """From (batch, columns) to (batch, rows)."""
        return np.asarray(beta.astype(self.dense.dtype, copy=False) @ self.dense)

    def sums(self, weights: Array) -> Array:
        """From (batch, rows) to each column's weighted sum, (batch, columns)."""
        return inner(weights, self.dense)

    def products(self, weights: Array) -> Array:
        """From (batch, rows), none negative, to the weighted sums of products, (batch, columns, columns)."""
        x, total = self.dense, np.empty((len(weights), len(self.dense), len(self.dense)))
        if len(weights) > 2 and len(x) <= min(4 * len(weights), _SHARED_PRODUCTS):
            i, k = np.triu_indices(len(x))
            total[:, i, k] = total[:, k, i] = inner(weights, x[i] * x[k])
            return total
        for member, each in zip(total, weights, strict=True):
            if len(x) < _NARROW:
                member[:] = _gram(x * each, x)
            else:
                member[:] = inner(scaled := x * np.sqrt(each), scaled)
        return total

    def scaled(self, weights: Array) -> Array:
        """Every column times one set of weights, (columns, rows)."""
        return np.asarray(self.dense * weights)

    def add_by(self, total: Array, weights: Array, labels: Array) -> None:
        """Add `scaled` to `total`, (columns, labels). Equal labels must be adjacent."""
        add_runs(total, self.scaled(weights), labels)


@dataclass(frozen=True)
class WithFactor(Columns):
    """The factor's columns stand between the dense ones."""

    level: Array
    """Each row's column among the factor's, counting from 1; 0 for a level that has none."""
    own: slice

    @property
    def width(self) -> int:
        return len(self.dense) + self._levels

    def times(self, beta: Array) -> Array:
        effects = np.pad(beta[:, self.own], ((0, 0), (1, 0))).astype(self.dense.dtype)
        return np.asarray(super().times(beta[:, self._others]) + effects.take(self.level, axis=1))

    def sums(self, weights: Array) -> Array:
        total = np.empty((len(weights), self.width))
        total[:, self._others], total[:, self.own] = super().sums(weights), self._by_level(weights)
        return total

    def products(self, weights: Array) -> Array:
        total, others = np.zeros((len(weights), self.width, self.width)), self._others
        total[:, others[:, None], others] = super().products(weights)
        for member, each in zip(total, weights, strict=True):
            member[others, self.own] = self._by_level(self.dense * each)
            member[self.own, others] = member[others, self.own].T
            np.fill_diagonal(member[self.own, self.own], self._by_level(each))
        return total

    def scaled(self, weights: Array) -> Array:
        full, rows = np.zeros((self.width, len(weights))), np.flatnonzero(self.level)
        full[self._others], full[self.own.start + self.level[rows] - 1, rows] = self.dense * weights, weights[rows]
        return full

    def add_by(self, total: Array, weights: Array, labels: Array) -> None:
        start, rows = self.own.start, np.flatnonzero(self.level)
        add_runs(total[:start], self.dense[:start] * weights, labels)
        add_runs(total[self.own.stop :], self.dense[start:] * weights, labels)
        np.add.at(total, (start + self.level[rows] - 1, labels[rows]), weights[rows])

    @property
    def _levels(self) -> int:
        return int(self.own.stop - self.own.start)

    @property
    def _others(self) -> Array:
        return np.delete(np.arange(self.width), self.own)

    def _by_level(self, values: Array) -> Array:
        return sum_by(values, self.level, self._levels + 1)[..., 1:]


@dataclass(frozen=True)
class BySubject(Columns):
    """`dense` holds the columns that change within a subject."""

    fixed: Columns
    """The others, with one row for each subject."""
    starts: Array
    lengths: Array
    """Each subject's first row, and how many it has."""
    is_fixed: Array
    """For each of all columns."""

    @property
    def width(self) -> int:
        return len(self.is_fixed)

    def times(self, beta: Array) -> Array:
        eta = super().times(beta[:, ~self.is_fixed])
        eta += self.fixed.times(beta[:, self.is_fixed]).repeat(self.lengths, axis=1)
        return eta

    def sums(self, weights: Array) -> Array:
        total = np.empty((len(weights), self.width))
        total[:, ~self.is_fixed] = super().sums(weights)
        total[:, self.is_fixed] = self.fixed.sums(run_sums(weights, self.starts))
        return total

    def products(self, weights: Array) -> Array:
        total = np.empty((len(weights), self.width, self.width))
        fixed, varying = np.flatnonzero(self.is_fixed), np.flatnonzero(~self.is_fixed)
        total[:, fixed[:, None], fixed] = self.fixed.products(run_sums(weights, self.starts))
        for member, each in zip(total, weights, strict=True):
            scaled = self.dense * each
            member[varying[:, None], varying] = _gram(scaled, self.dense)
            member[varying[:, None], fixed] = member[fixed, varying[:, None]] = self.fixed.sums(
                run_sums(scaled, self.starts)
            )
        return total

    def scaled(self, weights: Array) -> Array:
        full = np.empty((self.width, len(weights)))
        full[~self.is_fixed] = self.dense
        full[self.is_fixed] = self.fixed.scaled(np.ones(len(self.lengths))).repeat(self.lengths, axis=1)
        full *= weights
        return full

    def add_by(self, total: Array, weights: Array, labels: Array) -> None:
        """A subject's rows must share their label."""
        sums = np.empty((self.width, len(self.lengths)))
        sums[~self.is_fixed] = run_sums(self.dense * weights, self.starts)
        sums[self.is_fixed] = self.fixed.scaled(run_sums(weights, self.starts))
        add_runs(total, sums, labels[self.starts])


def _gram(scaled: Array, x: Array) -> Array:
    """The sums of products of some columns with themselves, one side of which is weighted."""
    if len(x) >= _NARROW:
        return inner(scaled, x)
    total = np.empty((len(x), len(x)))
    for at, column in enumerate(scaled):
        total[at, : at + 1] = total[: at + 1, at] = inner(column, x[: at + 1])
    return total
