"""A regression fitted again on batches of resamples, at a small share of the cost of each fit.

Each resample starts one Newton step from the original fit, which the subjects' scores give without a pass over the
rows. Quasi-Newton passes, each a pair of matrix products for the whole batch, then take it to convergence. Whichever
does not get there, or leaves out most of what bears on some term, is fitted by Newton's method.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.models.matrix import Matrix
from riskset.models.problem import Problem
from riskset.models.regression import Fit, Response
from riskset.numerics import newton
from riskset.numerics.arrays import Array, add_runs, inner, ratio
from riskset.numerics.families import Family, Likelihood, Logit

SINGLE_PRECISION_ROWS = 100_000
"""From here on, rounding each row's term to 7 digits moves a logistic fit by about 1e-8, and halves its cost."""
_BATCH = 12
_PIVOTAL = 0.02
"""A cluster with less leverage is one of so many that a resample never leaves them all out."""


@dataclass(frozen=True)
class _Prepared:
    """One part's rows at the original fit."""

    blocks: list[tuple[slice, Array, Array]]
    """Rows, their z and their linear predictors."""
    y: Array
    scores: Array
    """(subjects, parameters), before the subjects' weights."""
    leverage: Array
    """Each subject's share of its cluster's, if that is pivotal."""

    def likelihoods(self, family: Family, change: Array) -> Iterator[tuple[slice, Array, Likelihood]]:
        for rows, z, origin in self.blocks:
            eta = (change.reshape(len(change) * len(origin), len(z)).astype(z.dtype) @ z).reshape(-1, *origin.shape)
            eta += origin
            yield rows, z, family(eta, self.y[:, rows])


@dataclass(frozen=True)
class Resampler:
    problem: Problem
    fit: Fit

    def refit(self, sample: Sample, responses: Parts[Response] | None = None) -> Fit:
        """`responses` differ from the original ones in their weights alone."""
        problem = replace(self.problem, responses=responses or self.problem.responses, sample=sample, size=sample.size)
        # What is separated in the sample is separated in every resample, and stays where it is.
        family, origin, flat = problem.regression.family, self.fit.theta, self.fit.flat[0]
        information, movable = self.fit.information + flat, np.eye(len(flat)) - flat
        weights, sums = self._prepared.derive_and_total(_weigh, problem.responses, sample.units)
        total, scores, absent = sums
        members = np.flatnonzero((total > 0) & (absent < 0.5))

        def gradient(theta: Array, among: Array) -> Array:
            sums = self._prepared.total(partial(_gradient, family, theta - origin, members[among]), weights)
            return np.asarray(sums @ movable / total[members[among], None])

        start = origin + ratio(scores, total[:, None])[members] @ np.linalg.inv(information[0])
        theta, arrived = newton.approach(gradient, start, information, 2e-6 if self._single else 1e-8, passes=25)
        found = np.full((sample.size, origin.shape[1]), np.nan)
        found[members[arrived]] = theta[arrived]
        return problem.complete(found, self.fit, total)

    def probabilities(self, theta: Array) -> Parts[Array]:
        """Of each row's response, (batch, rows)."""
        family, change, dtype = self.problem.regression.family, theta - self.fit.theta, self._dtype

        def evaluate(prepared: _Prepared) -> Array:
            found: Array = np.empty((len(change), prepared.y.shape[1]), dtype)
            for rows, _, likelihood in prepared.likelihoods(family, change):
                found[:, rows] = likelihood.probability()
            return found

        return self._prepared.derive(evaluate)

    @property
    def _single(self) -> bool:
        regression = self.problem.regression
        return regression.family is Logit and regression.basis.size >= SINGLE_PRECISION_ROWS

    @property
    def _dtype(self) -> type:
        return np.float32 if self._single else np.float64

    @cached_property
    def _prepared(self) -> Parts[_Prepared]:
        problem = self.problem
        return problem.matrices.derive(
            partial(_prepare, self.fit, self._dtype), problem.responses, problem.sample.units
        )


def _prepare(fit: Fit, dtype: type, matrix: Matrix, response: Response, units: Units) -> _Prepared:
    regression, leverage = fit.regression, np.zeros(len(units.cluster))
    blocks: list[tuple[slice, Array, Array]] = []
    for rows, x in regression.basis.blocks(matrix, _BATCH):
        z = regression.basis.remaining @ x
        blocks.append((rows, z.astype(dtype), (fit.theta.reshape(regression.predictors, len(z)) @ z).astype(dtype)))
        add_runs(leverage, (z * z).sum(axis=0) / regression.basis.size, response.subject[rows])
    pivotal = units.by_cluster(leverage)[units.cluster] > _PIVOTAL
    return _Prepared(blocks, response.y, fit.subject_scores(matrix, response, len(leverage)).T, leverage * pivotal)


def _weigh(prepared: _Prepared, response: Response, units: Units) -> tuple[list[Array], tuple[Array, Array, Array]]:
    """Each block's weights; and each resample's weight, score at the original fit, and missing leverage."""
    blocks, total = [], np.zeros(len(units.weights))
    subjects = units.weights.astype(prepared.blocks[0][1].dtype if prepared.blocks else float)
    for rows, _, _ in prepared.blocks:
        weights = subjects.take(response.subject[rows], axis=1)
        if response.weight is not None:
            weights *= response.weight[:, rows].astype(weights.dtype, copy=False)
        blocks.append(weights)
        total += weights.sum(axis=1)
    return blocks, (total, units.weights @ prepared.scores, (units.counts == 0) @ prepared.leverage)


def _gradient(family: Family, change: Array, members: Array, prepared: _Prepared, weights: list[Array]) -> Array:
    total = np.zeros(change.shape)
    for (_, z, likelihood), weight in zip(prepared.likelihoods(family, change), weights, strict=True):
        score = likelihood.score()
        score *= (weight if len(members) == len(weight) else weight[members])[:, None]
        total += inner(score.reshape(-1, z.shape[1]), z).reshape(change.shape)
    return total
