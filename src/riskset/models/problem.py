"""Fitting a regression over parts, for the sample or a batch of its resamples."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts, Threads
from riskset.errors import FitError
from riskset.models.basis import STRIDE, first_step
from riskset.models.cells import Cells, tabulated
from riskset.models.matrix import Matrix
from riskset.models.regression import Fit, Regression, Response
from riskset.numerics import newton
from riskset.numerics.arrays import Array, add_runs, ratio
from riskset.numerics.families import Logit, logit

_TABULATED_ROWS = 300_000
_MANY_ROWS = 5000
"""With fewer, one period's fit says too little about the next."""


@dataclass(frozen=True)
class Problem:
    """A regression and its data."""

    regression: Regression
    matrices: Parts[Matrix]
    responses: Parts[Response]
    sample: Sample
    size: int = 1
    """How many problems the batch holds."""
    tolerance: float = newton.TOLERANCE
    """The information errs by about this much, and theta by its square."""
    like: Fit | None = None
    """A fit to other rows, such as those of the next period, which may be a good start."""
    _left: list[Parts[Array]] | None = None
    """Where each exact pass leaves its probabilities, if they are wanted."""

    def solve(self, near: Fit | None = None) -> Fit:
        """`near` is a fit to start from, such as that of the original sample for its resamples."""
        return self._solve_cells(cells) if near is None and (cells := self._cells()) else self._solve_rows(near)

    def solve_for_probabilities(self) -> tuple[Fit, Parts[Array]]:
        """The fit, and its probability of each row's response. A large fit has them from its last pass, to 7 digits."""
        if cells := self._cells():
            fit = self._solve_cells(cells)
            return fit, cells.spread(fit.probabilities(cells.matrix, cells.response))
        left: list[Parts[Array]] = []
        fit = replace(self, _left=left if self.regression.basis.is_large else None)._solve_rows(None)
        exact = not left or fit.flat.any()
        return fit, self.matrices.derive(fit.probabilities, self.responses) if exact else left[0]

    def complete(self, theta: Array, near: Fit, weight: Array) -> Fit:
        """The batch's fit, given the members of `theta` that are known, whose information is taken from `near`."""
        unknown = np.asarray(np.isnan(theta).any(axis=1))
        if not unknown.any():
            return Fit(self.regression, theta, weight * np.nan, near.information, weight)
        start = self._start() if near.flat.any() else np.broadcast_to(near.theta, theta.shape)
        fit = self._finish(start, np.flatnonzero(unknown & (weight > 0)), self.tolerance)
        fit.theta[~unknown], fit.information[~unknown] = theta[~unknown], near.information[0]
        return fit

    def covariance(self, fit: Fit, sandwich: bool) -> Array:
        """Of theta, from the expected information."""
        regression, uniform, bread = self.regression, self.sample.uniform, fit.bread

        def expected(matrix: Matrix, response: Response, units: Units) -> Array:
            blocks = regression.blocks(fit.theta, matrix, response, None if uniform else units.weights)
            return sum((regression.information(block, True) for block in blocks), np.zeros(1))

        def meat(matrix: Matrix, response: Response, units: Units) -> Array:
            scores = fit.scores(matrix, response, units)
            return scores @ scores.T

        if regression.family.expected_curvature is not regression.family.curvature:
            total = self.matrices.total(expected, self.responses, self.sample.units)
            bread = replace(
                fit, information=regression.remaining @ total @ regression.remaining.T / fit.weight[0]
            ).bread
        return bread @ self.matrices.total(meat, self.responses, self.sample.units) @ bread if sandwich else bread

    @cached_property
    def _weight(self) -> Array:
        return np.broadcast_to(
            self.responses.total(partial(_weighted_sum, False, self.sample.uniform), self.sample.units), self.size
        )

    def _cells(self) -> Cells | None:
        size = self.regression.basis.size
        worthwhile = self.size == 1 and size >= _TABULATED_ROWS
        return tabulated(self.matrices, self.responses, self.sample, size) if worthwhile else None

    def _solve_cells(self, cells: Cells) -> Fit:
        here, basis = Threads(1), replace(self.regression.basis, size=cells.matrix.size)
        problem = replace(
            self,
            regression=replace(self.regression, basis=basis),
            matrices=Parts(here, [cells.matrix]),
            responses=Parts(here, [cells.response]),
            sample=replace(self.sample, units=Parts(here, [None]), uniform=True),
        )
        return replace(problem._solve_rows(None), regression=self.regression)

    def _solve_rows(self, near: Fit | None) -> Fit:
        members, everyone = np.flatnonzero(self._weight > 0), np.arange(self.size)
        thinned = self._thinned() if self.regression.basis.is_large and len(members) == self.size else None
        if thinned and near is None:
            near = thinned._roughly(first_step(self.regression.basis.size, len(self.matrices)))
        if near is None or np.isnan(near.theta).any() or near.flat.any():
            return self._finish(self._start(), members, self.tolerance)
        theta = np.broadcast_to(near.theta, (self.size, near.theta.shape[1]))
        if not thinned:
            return self._finish(theta, members, self.tolerance)
        # Steps on all rows' score and some rows' information cost a fifth as much as the one exact pass that follows.
        single, tolerance = self.regression.family is Logit, max(self.tolerance, 1e-6)
        rough = replace(self, regression=replace(self.regression, dtype=np.float32 if single else np.float64))
        gradient = partial(rough._gradient, self._weight)
        start, theta = theta, newton.approach(gradient, theta, near.information, 0, passes=1)[0]
        if not newton.invert(information := thinned._means(theta, everyone)[2])[1].any():
            # Steps shrink by a steady factor, so a second one below this leaves an error below the tolerance.
            enough = max(np.sqrt(tolerance / 2 * np.linalg.norm(theta - start, axis=1).min()), 10 * tolerance)
            theta = newton.approach(gradient, theta, information, enough, passes=10)[0]
        return self._finish(theta, members, tolerance)

    def _start(self) -> Array:
        """A logistic model starts with the right mean, which saves several steps if the response is rare."""
        basis, like = self.regression.basis, self.like
        start = np.zeros((self.size, self.regression.predictors * basis.width))
        if self.regression.family is not Logit or not basis.coding.formula.intercept:
            return start
        alike = like and like.regression.basis.names == basis.names and len(like.theta) == self.size
        if like and alike and basis.size > _MANY_ROWS and not like.flat.any():
            return np.asarray(np.linalg.solve(basis.to_coefficients, like.coefficients.T).T)
        total = self.responses.total(partial(_weighted_sum, True, self.sample.uniform), self.sample.units)
        start[:, 0] = logit(np.clip(ratio(total, self._weight, 0.5), 1e-6, 1 - 1e-6)) / basis.transform[0, 0]
        return start

    def _finish(self, start: Array, members: Array, tolerance: float) -> Fit:
        """Members that are not listed have no rows."""
        found, basis = self._newton(start[members], members, tolerance), self.regression.basis
        information = np.zeros(start.shape + start.shape[1:])
        fit = Fit(self.regression, start * np.nan, self._weight * np.nan, information, self._weight)
        fit.theta[members], fit.log_likelihood[members] = found.theta, found.log_likelihood
        information[members] = found.information
        if self.sample.original and np.isnan(fit.theta).any():
            remedy = "simplify its formula, or look for extreme values and weights"
            raise FitError.of(f"{basis.owner} did not converge", remedy, basis.coding.formula.root.location)
        if self.sample.original or not len(flat := members[found.flat.any(axis=(1, 2))]):
            return fit
        # At theta = 0 nothing is separated, so what is still flat has no rows.
        vanished = np.zeros(start.shape)
        vanished[flat] = newton.mixture(newton.invert(self._means(vanished[flat], flat)[2])[1])
        return replace(fit, vanished=vanished)

    def _thinned(self) -> "Problem":
        chosen = self.responses.derive(lambda each: each.thinned(STRIDE))
        matrices = self.matrices.derive(lambda matrix, each: matrix.taken(each[0]), chosen)
        responses = chosen.derive(itemgetter(1))
        basis = replace(self.regression.basis, size=self.regression.basis.size // STRIDE)
        return replace(
            self, regression=replace(self.regression, basis=basis), matrices=matrices, responses=responses, _left=None
        )

    def _roughly(self, step: int = 1) -> Fit:
        """Near enough to start from. NaN if that is not soon reached, as under separation."""
        near = None
        if step > 1:
            sample = replace(self.sample, units=self.sample.units.every(step))
            few = replace(self, matrices=self.matrices.every(step), responses=self.responses.every(step), sample=sample)
            near = few._roughly()
        start = self._start() if near is None or np.isnan(near.theta).any() else near.theta
        return self._newton(start, np.arange(self.size), 0.1, passes=10)

    def _newton(self, start: Array, members: Array, tolerance: float, passes: int = 200) -> Fit:
        found = newton.maximise(lambda theta, at: self._means(theta, members[at]), start, tolerance, passes)
        theta, weight = np.where(found.converged[:, None], found.x, np.nan), self._weight[members]
        return Fit(self.regression, theta, found.value * weight, found.information, weight)

    def _gradient(self, weight: Array, theta: Array, members: Array) -> Array:
        gradient = self._total(theta, members, exact=False)[1]
        return np.asarray(gradient @ self.regression.remaining.T / weight[members, None])

    def _means(self, theta: Array, members: Array) -> tuple[Array, Array, Array]:
        value, gradient, information = self._total(theta, members, exact=True)
        to, share = self.regression.remaining, ratio(1, self._weight[members])
        return value * share, gradient @ to.T * share[:, None], to @ information @ to.T * share[:, None, None]

    def _total(self, theta: Array, members: Array, exact: bool) -> tuple[Array, Array, Array]:
        keeps = exact and self._left is not None
        sums = partial(_sums, self.regression, theta, members, exact, keeps, self.sample.uniform)
        if self._left is None or not keeps:
            return self.matrices.total(lambda *part: sums(*part)[1], self.responses, self.sample.units)
        self._left.clear()
        probabilities, total = self.matrices.derive_and_total(sums, self.responses, self.sample.units)
        self._left.append(probabilities)
        return total


def _weighted_sum(of_y: bool, uniform: bool, response: Response, units: Units) -> Array:
    values = response.y if of_y else response.weight
    values = values * response.weight if of_y and response.weight is not None else values
    if uniform:
        return (
            np.array([float(len(response.subject))]) if values is None else np.asarray(values.sum(axis=1, dtype=float))
        )
    values = np.ones((1, len(response.subject))) if values is None else values.astype(float, copy=False)
    sums = np.zeros((len(values), len(units.cluster)))
    add_runs(sums, values, response.subject)
    return np.asarray((sums * units.weights).sum(axis=1))


def _sums(
    regression: Regression,
    theta: Array,
    members: Array,
    exact: bool,
    keeps: bool,
    uniform: bool,
    matrix: Matrix,
    response: Response,
    units: Units,
) -> tuple[Array, tuple[Array, Array, Array]]:
    m, p = len(theta), regression.remaining.shape[1]
    value, gradient, information = np.zeros(m), np.zeros((m, p)), np.zeros((m, p, p) if exact else 0)
    probabilities = np.empty((m, matrix.size * keeps))
    for block in regression.blocks(theta, matrix, response, None if uniform else units.weights, members):
        gradient += regression.gradient(block)
        if exact:
            value += block.likelihood.total(block.weight)
            information += regression.information(block)
        if keeps:
            probabilities[:, block.rows] = block.likelihood.probability()
    return probabilities, (value, gradient, information)
