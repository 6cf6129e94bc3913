"""What proportional-hazards models share, whatever their baseline: covariates, maximising, and score tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import erfc, exp, lgamma, log, sqrt

import numpy as np

from riskset.errors import FitError
from riskset.models.basis import Basis
from riskset.models.matrix import Matrix
from riskset.numerics import newton
from riskset.numerics.arrays import Array

Objective = Callable[[Array], tuple[float, Array, Array]]
"""A log-likelihood's value, score and information."""


@dataclass(frozen=True)
class Covariates:
    """A basis without its intercept, which leaves the other columns centred."""

    basis: Basis

    def of(self, matrix: Matrix) -> Array:
        """z, (parameters, rows)."""
        z = np.empty((self.basis.width - 1, matrix.size))
        for rows, x in matrix.blocks():
            np.matmul(self.basis.transform[1:], x, out=z[:, rows])
        return z

    @property
    def names(self) -> list[str]:
        return self.basis.names[1:]

    @property
    def to_coefficients(self) -> Array:
        return self.basis.to_coefficients[1:, 1:]

    @property
    def at_zero(self) -> Array:
        """The z of a row whose columns are all 0."""
        return self.basis.transform[1:, 0]


@dataclass(frozen=True)
class Solution:
    x: Array
    log_likelihood: float
    information: Array
    events: float
    """Their total weight, by which the information is judged to be flat or not."""

    @cached_property
    def _inverted(self) -> tuple[Array, Array]:
        return newton.invert(self.information / self.events)

    @property
    def bread(self) -> Array:
        return self._inverted[0] / self.events

    def is_lost(self, combinations: Array, least: float = 0) -> Array:
        """Which rows of `combinations` times x the likelihood has no maximum in. `least` is a floor on their size."""
        sizes = np.maximum((combinations**2).sum(-1), least)
        lost: Array = (combinations @ self._inverted[1] * combinations).sum(-1) > 1e-8 * sizes
        return lost


def solve(objective: Objective, start: Array, events: float, basis: Basis) -> Solution:
    def means(points: Array, _: Array) -> tuple[Array, Array, Array]:
        value, score, information = objective(points[0])
        return np.array([value]) / events, score[None] / events, information[None] / events

    with np.errstate(all="ignore"):
        found = newton.maximise(means, start[None], tolerance=5e-7, passes=100)
    if not found.converged[0]:
        remedy = "it has too few events for its terms or baseline, or a covariate orders them perfectly: simplify it"
        place = basis.coding.formula.root.location
        raise FitError.of(f"the likelihood of {basis.owner} has no maximum", remedy, place)
    return Solution(found.x[0], found.value[0] * events, found.information[0] * events, events)


@dataclass(frozen=True)
class Test:
    statistic: float
    df: int

    @property
    def p(self) -> float:
        """The upper tail of chi-squared, which for whole degrees of freedom is a finite sum."""
        half = max(self.statistic / 2, 1e-300)
        orders = np.arange(self.df % 2 / 2, self.df / 2)
        return self.df % 2 * erfc(sqrt(half)) + sum(exp(k * log(half) - half - lgamma(k + 1)) for k in orders)


def score_test(score: Array, information: Array, meat: Array, fitted: Array, tested: Array) -> Test | None:
    """Whether a model gains from more parameters. None if they add nothing to what it has.

    The score, its information and its variance `meat` span all parameters. The rows of `fitted` and of `tested` are
    the combinations of them that the model has, and that it might add.
    """
    scale = np.trace(information)
    inverse = newton.invert(fitted @ information @ fitted.T / scale)[0] / scale
    efficient = tested - tested @ information @ fitted.T @ inverse @ fitted
    sizes, directions = np.linalg.eigh(efficient @ information @ efficient.T)
    efficient = directions[:, sizes > 1e-9 * scale * (tested**2).sum(axis=1).max()].T @ efficient
    if not len(efficient):
        return None
    surprise = efficient @ score
    return Test(surprise @ np.linalg.lstsq(efficient @ meat @ efficient.T, surprise)[0], len(efficient))
