"""Weighted regression of a categorical response: what each part computes, and what a fit holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from riskset.cohort.sample import Units
from riskset.models.basis import Basis
from riskset.models.columns import Columns
from riskset.models.matrix import Matrix
from riskset.numerics import newton
from riskset.numerics.arrays import Array
from riskset.numerics.families import Family, Likelihood, Logit


@dataclass(frozen=True)
class Response:
    """One part's rows of a model. `y` and `weight` are (1, rows), or have a row for each member of the batch."""

    y: Array
    subject: Array
    """Each row's SUBJECT, in rising order."""
    weight: Array | None = None
    """In addition to the subject's own."""

    def thinned(self, stride: int) -> tuple[slice | Array, "Response"]:
        """Every so many rows. Rare events say most, so all are kept, each at a share of the weight."""
        rows: slice | Array = slice(None, None, stride)
        rare = self.y.dtype.kind == "i" and 2 * stride * np.count_nonzero(self.y) < self.y.size
        if rare:
            chosen = self.y[0] != 0
            chosen[rows] = True
            rows = np.flatnonzero(chosen)
        y, weight = self.y[:, rows].copy(), None if self.weight is None else self.weight[:, rows].copy()
        if rare:
            weight = np.where(y, 1 / stride, 1) * (1 if weight is None else weight)
        return rows, Response(y, self.subject[rows].copy(), weight)


@dataclass(frozen=True)
class Block:
    rows: slice
    x: Columns
    likelihood: Likelihood
    weight: Array | None

    def weighted(self, values: Array) -> Array:
        """For values (batch, ..., rows)."""
        return values if self.weight is None else values * np.expand_dims(self.weight, tuple(range(1, values.ndim - 1)))


@dataclass(frozen=True)
class Regression:
    """What a part needs to know of a model. Parameters are theta, (batch, predictors * kept columns)."""

    basis: Basis
    family: Family = Logit
    predictors: int = 1
    dtype: type = np.float64
    """Single precision serves the first steps towards a logistic fit."""

    @cached_property
    def remaining(self) -> Array:
        return np.kron(np.eye(self.predictors), self.basis.remaining)

    def linear(self, theta: Array, matrix: Matrix) -> Iterator[tuple[slice, Columns, Array]]:
        """Each block's rows, columns and linear predictors."""
        beta = (theta @ self.remaining).reshape(len(theta) * self.predictors, self.basis.remaining.shape[1])
        for rows, x in self.basis.columns(matrix, len(beta), self.dtype):
            yield rows, x, x.times(beta).reshape(len(theta), self.predictors, rows.stop - rows.start)

    def predict(self, theta: Array, matrix: Matrix) -> Array:
        """The linear predictors, (batch, predictors, rows)."""
        eta = np.empty((len(theta), self.predictors, matrix.size))
        for rows, _, block in self.linear(theta, matrix):
            eta[..., rows] = block
        return eta

    def blocks(
        self, theta: Array, matrix: Matrix, response: Response, weights: Array | None, members: Array | None = None
    ) -> Iterator[Block]:
        """`weights` are the subjects', and `members` says which of a batch `theta` belongs to."""

        def chosen(values: Array) -> Array:
            return values if members is None or len(values) in (1, len(members)) else values[members]

        weights = None if weights is None else chosen(weights)
        for rows, x, eta in self.linear(theta, matrix):
            weight = None if weights is None else weights.take(response.subject[rows], axis=1)
            if response.weight is not None:
                weight = (
                    chosen(response.weight[:, rows]) if weight is None else weight * chosen(response.weight[:, rows])
                )
            weight = None if weight is None else weight.astype(eta.dtype, copy=False)
            yield Block(rows, x, self.family(eta, chosen(response.y[:, rows]).astype(eta.dtype, copy=False)), weight)

    def gradient(self, block: Block) -> Array:
        score = block.weighted(block.likelihood.score())
        return block.x.sums(score.reshape(-1, score.shape[-1])).reshape(len(score), -1)

    def information(self, block: Block, expected: bool = False) -> Array:
        p, j, likelihood = block.x.width, self.predictors, block.likelihood
        curvature = block.weighted(likelihood.expected_curvature() if expected else likelihood.curvature())
        total = np.empty((len(curvature), j, p, j, p))
        for a, b in combinations_with_replacement(range(j), 2):
            products = block.x.products(curvature[:, a, b]) if a == b else -block.x.products(-curvature[:, a, b])
            total[:, a, :, b] = total[:, b, :, a] = products
        return total.reshape(len(curvature), j * p, j * p)


@dataclass(frozen=True)
class Fit:
    regression: Regression
    theta: Array
    """NaN for a resample that could not be fitted."""
    log_likelihood: Array
    information: Array
    """Observed, per unit of weight."""
    weight: Array
    vanished: Array | None = None
    """For each member, a change of theta that alters none of its rows, with a share of every such change."""

    @cached_property
    def _inverted(self) -> tuple[Array, Array]:
        return newton.invert(self.information)

    @property
    def bread(self) -> Array:
        """The inverse of the first member's total information."""
        inverse: Array = self._inverted[0][0] / self.weight[0]
        return inverse

    @property
    def flat(self) -> Array:
        """The projection on the directions in which the likelihood has no maximum."""
        return self._inverted[1]

    @property
    def drift(self) -> Array:
        """For each member, a change of theta with a share of every flat direction."""
        return np.broadcast_to(newton.mixture(self.flat), self.theta.shape)

    @cached_property
    def to_coefficients(self) -> Array:
        return np.kron(np.eye(self.regression.predictors), self.regression.basis.to_coefficients)

    @property
    def coefficients(self) -> Array:
        """NaN where they are infinite."""
        to = self.to_coefficients
        infinite = ((to @ self.flat) * to).sum(axis=-1) > 1e-8 * (to**2).sum(axis=-1)
        return np.where(infinite, np.nan, self.theta @ to.T)

    def predict(self, matrix: Matrix) -> Array:
        """The linear predictors, (batch, predictors, rows); NaN where a resample has no row that bears on them."""
        eta = self.regression.predict(self.theta, matrix)
        if self.vanished is not None:
            eta[np.abs(self.regression.predict(self.vanished, matrix)) > 1e-6] = np.nan
        return eta

    def errors(self, covariance: Array) -> Array:
        """The coefficients' errors, from the covariance of theta."""
        errors: Array = np.sqrt(np.maximum(((self.to_coefficients @ covariance) * self.to_coefficients).sum(axis=1), 0))
        return errors

    def scores(self, matrix: Matrix, response: Response, units: Units) -> Array:
        """Each cluster's score in theta, (parameters, clusters)."""
        return units.by_cluster(self.subject_scores(matrix, response, len(units.cluster)) * units.sampling)

    def subject_scores(self, matrix: Matrix, response: Response, subjects: int) -> Array:
        """(parameters, subjects), before the subjects' weights."""
        regression = self.regression
        total = np.zeros((regression.predictors, regression.basis.remaining.shape[1], subjects))
        for block in regression.blocks(self.theta, matrix, response, None):
            for own, score in zip(total, block.weighted(block.likelihood.score())[0], strict=True):
                block.x.add_by(own, score, response.subject[block.rows])
        return np.asarray(regression.remaining @ total.reshape(regression.remaining.shape[1], subjects))

    def probabilities(self, matrix: Matrix, response: Response) -> Array:
        """Of each row's response, (batch, rows)."""
        found = np.empty((len(self.theta), matrix.size))
        for block in self.regression.blocks(self.theta, matrix, replace(response, weight=None), None):
            found[:, block.rows] = block.likelihood.probability()
        return found
