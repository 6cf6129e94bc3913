"""Fitted intensities, parametric or Cox's, in the one form that estimates and predictions are read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from riskset.data.parts import Parts
from riskset.estimators.histories.parametric import Paths, Sums
from riskset.estimators.histories.selection import Selection
from riskset.models.cox import CoxFit
from riskset.models.proportional import Solution, solve
from riskset.numerics import newton, timeline
from riskset.numerics.arrays import Array, sum_by

ByMove = Mapping[int, Array]
"""Something for each transition that has a fit."""


class Parameters(NamedTuple):
    values: Array
    """Any log rates and shape, then the coefficients. NaN where the likelihood has no maximum."""
    errors: Array


class Fits(Protocol):
    """The transitions that happen in a sample. `z` is a subject's covariates, and `edges` bound cells of time."""

    @property
    def log_likelihood(self) -> float: ...

    def parameters(self, move: int) -> Parameters: ...

    def knows(self, move: int, z: Array) -> bool:
        """Whether the fit settles the intensity at these covariates."""

    def increments(self, move: int, z: Array, edges: Array) -> Array:
        """The cumulative intensity in each cell."""

    def errors(self, z: ByMove, edges: Array, slopes: ByMove) -> Array:
        """Of functions with these derivatives in the increments, each (functions, cells)."""


@dataclass(frozen=True)
class CoxFits:
    fits: dict[int, CoxFit]
    times: ByMove
    sandwich: bool | None
    """None if no errors are wanted."""

    @property
    def log_likelihood(self) -> float:
        return sum(fit.solution.log_likelihood for fit in self.fits.values())

    def parameters(self, move: int) -> Parameters:
        values, errors = self.fits[move].coefficients(self.sandwich)
        return Parameters(values, values * np.nan if errors is None else errors)

    def knows(self, move: int, z: Array) -> bool:
        return self.fits[move].knows(z)

    def increments(self, move: int, z: Array, edges: Array) -> Array:
        return sum_by(self.fits[move].jumps(z), self._cells(move, edges), len(edges) + 1)[1:-1]

    def errors(self, z: ByMove, edges: Array, slopes: ByMove) -> Array:
        at_jumps = {move: np.pad(x, ((0, 0), (1, 1)))[:, self._cells(move, edges)] for move, x in slopes.items()}
        if not self.sandwich:
            return np.sqrt(sum(self.fits[move].variance(x, z[move]) for move, x in at_jumps.items()))
        first, *others = (self.fits[move].influence(x, z[move]) for move, x in at_jumps.items())
        errors: Array = np.sqrt(first.total(lambda *parts: (np.sum(parts, axis=0) ** 2).sum(axis=1), *others))
        return errors

    def _cells(self, move: int, edges: Array) -> Array:
        """The cell of each jump, from 1."""
        return np.searchsorted(timeline.just_after(edges), self.times[move])


@dataclass(frozen=True)
class ParametricFits:
    paths: dict[int, Paths]
    solution: Solution
    """Of all transitions together."""
    selection: Selection | None
    sandwich: bool | None

    @classmethod
    def of(cls, paths: dict[int, Paths], selection: Selection | None, sandwich: bool | None) -> "ParametricFits":
        alone = [solve(each.sums, each.start, each.totals[0].sum(), each.kernel.basis) for each in paths.values()]
        solution = Solution(
            np.concatenate([each.x for each in alone]),
            sum(each.log_likelihood for each in alone),
            _diagonal([each.information for each in alone]),
            sum(each.events for each in alone),
        )
        fits = cls(paths, solution, None, sandwich)
        return fits._selected(selection) if selection else fits

    @property
    def log_likelihood(self) -> float:
        return self.solution.log_likelihood

    def x(self, move: int) -> Array:
        return self.solution.x[self._own[move]]

    def parameters(self, move: int) -> Parameters:
        values, jacobian = self.paths[move].kernel.reported(self.x(move))
        jacobian = self._embedded(move, jacobian)
        errors = values * np.nan if self.sandwich is None else self._errors(jacobian)
        return Parameters(np.where(self.solution.is_lost(jacobian), np.nan, values), errors)

    def knows(self, move: int, z: Array) -> bool:
        hazard = self.paths[move].kernel.hazard
        own = np.diag(hazard.reported(self.x(move)[: len(hazard.level)])[1].any(axis=1))
        return not self.solution.is_lost(self._embedded(move, np.hstack([own, np.outer(hazard.level, z)]))).any()

    def increments(self, move: int, z: Array, edges: Array) -> Array:
        return self._areas(move, z, edges)[0]

    def errors(self, z: ByMove, edges: Array, slopes: ByMove) -> Array:
        gradients = (self._embedded(move, x @ self._areas(move, z[move], edges)[1].T) for move, x in slopes.items())
        return self._errors(np.sum(list(gradients), axis=0))

    def _areas(self, move: int, z: Array, edges: Array) -> tuple[Array, Array]:
        kernel = self.paths[move].kernel
        b, theta = kernel.split(self.x(move))
        area = kernel.hazard.area(b + kernel.hazard.level * (theta @ z), edges[:-1], edges[1:])
        return area.value, np.vstack([area.gradient, np.outer(z, area.value)])

    def _errors(self, jacobian: Array) -> Array:
        errors: Array = np.sqrt(np.maximum((jacobian @ self._covariance * jacobian).sum(axis=1), 0))
        return errors

    @cached_property
    def _covariance(self) -> Array:
        bread = self.solution.bread
        if not self.sandwich:
            return bread
        first, *others = (each.scores(self.x(move)) for move, each in self.paths.items())
        scores: Parts[Array] = first.derive(lambda *parts: np.vstack(parts), *others)
        if self.selection:
            scores = scores.derive(np.add, self.selection.scores(self._split(self.solution.x)))
        covariance: Array = bread @ scores.total(lambda each: each @ each.T) @ bread
        return covariance

    @cached_property
    def _own(self) -> dict[int, slice]:
        ends = np.cumsum([each.kernel.size for each in self.paths.values()])
        return {
            move: slice(end - each.kernel.size, end) for (move, each), end in zip(self.paths.items(), ends, strict=True)
        }

    def _split(self, x: Array) -> list[Array]:
        return [x[own] for own in self._own.values()]

    def _embedded(self, move: int, jacobian: Array) -> Array:
        whole = np.zeros((len(jacobian), len(self.solution.x)))
        whole[:, self._own[move]] = jacobian
        return whole

    def _selected(self, selection: Selection) -> "ParametricFits":
        """From the fit that ignores selection to the one that divides by its probability."""
        x, events = self.solution.x, self.solution.events

        def objective(x: Array, exact: bool = True) -> Sums:
            xs = self._split(x)
            values, scores, informations = zip(*map(Paths.sums, self.paths.values(), xs), strict=True)
            value, score, information = selection.sums(xs, exact)
            return sum(values) + value, np.concatenate(scores) + score, _diagonal(informations) + information

        # The exact information costs a pass for each baseline parameter, so come close without it, on a coarse mesh.
        with np.errstate(all="ignore"):
            guess = self.solution.information / events + 1e-8 * np.eye(len(x))
            (x,), _ = newton.approach(lambda x, _: objective(x[0], False)[1][None] / events, x[None], guess, 1e-4, 40)
        basis = next(iter(self.paths.values())).kernel.basis
        for _ in range(2):
            selection = selection.refined(self._split(x))
            solution = solve(objective, x, events, basis)
            if np.linalg.norm(solution.x - x) < 0.05:
                break
            # The mesh was chosen far from here.
            x = solution.x
        return ParametricFits(self.paths, solution, selection, self.sandwich)


def _diagonal(blocks: Sequence[Array]) -> Array:
    return np.block([[a if a is b else np.zeros((len(a), len(b))) for b in blocks] for a in blocks])
