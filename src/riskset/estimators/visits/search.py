"""The fits of one analysis: the outcome model alone, and then each joint fit from several starts."""

from contextlib import suppress
from itertools import product

import numpy as np

from riskset import progress
from riskset.cohort.visits.cohort import Cohort
from riskset.errors import InputError, suggest
from riskset.estimators.visits.analysis import FittedAnalysis
from riskset.estimators.visits.faults import no_maximum
from riskset.estimators.visits.likelihood import Likelihood, Maximum
from riskset.estimators.visits.means import Dropouts, Means
from riskset.estimators.visits.model import Model, model_of
from riskset.estimators.visits.sensitivity import nearest_first
from riskset.language.values import show
from riskset.numerics.arrays import Array
from riskset.numerics.panel import Shape
from riskset.numerics.quadrature import ORDERS
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.sweep import EVERY_LEVEL, Setting, ignorable, settings


def fit_analysis(cohort: Cohort, name: str) -> FittedAnalysis:
    study, analysis, dropouts = cohort.study, cohort.study.analyses[name], Dropouts.of(cohort)
    joint = isinstance(analysis, SharedParameter)
    deltas = {each.name: _delta(cohort, name, each) for each in settings(study, name)} if joint else {}

    def maximum(label: str, shape: Shape, starts: list[Array], order: int) -> Maximum:
        best = Likelihood(shape, model.panels, cohort.sample).maximise(starts, order)
        if not best.converged:
            raise no_maximum(model, label, shape)
        advance(1)
        return best

    with progress.step(f"Fitting {name}", 1 + len(deltas)) as advance:
        model = model_of(cohort, name)
        means = Means.of(cohort, model.columns, None if joint else dropouts.shares(cohort.sample)[0])
        order = ORDERS[0] if model.ignorable.gaussian else ORDERS[1]
        alone = maximum(ignorable(name) if joint else name, model.ignorable, [_first_start(model)], order)
        if not isinstance(analysis, SharedParameter):
            return FittedAnalysis(cohort, name, model, means, dropouts, {name: alone}, name)
        found: dict[str, Maximum] = {}
        for label, neighbour in nearest_first(deltas):
            shape = model.joint(analysis.response.latent, deltas[label])
            starts = _joint_starts(model, shape, found[neighbour] if neighbour else alone)
            found[label] = maximum(label, shape, starts, alone.order)
    maxima = {label: found[label] for label in deltas} | {ignorable(name): alone}
    return FittedAnalysis(cohort, name, model, means, dropouts, maxima, next(iter(found)))


def _delta(cohort: Cohort, name: str, setting: Setting) -> Array | None:
    if (given := setting.coefficients) is None:
        return None
    by_arm: dict[str, float] = {}
    for level, value in given.items():
        arm, place = _arm(level, cohort.arms), cohort.study.locate("analyses", name, "response", "outcome", level)
        if arm not in (EVERY_LEVEL, *cohort.arms):
            raise InputError.of(f"`{level}` is not a treatment level", suggest(level, cohort.arms), place)
        if arm in by_arm:
            raise InputError.of(f"the treatment level `{arm}` is listed twice", "list it once", place)
        by_arm[arm] = value
    return np.array([by_arm.get(arm, by_arm.get(EVERY_LEVEL, 0.0)) for arm in cohort.arms])


def _arm(level: str, arms: list[str]) -> str:
    """A level as the results spell it, where `true` and `1.0` are 1."""
    with suppress(ValueError):
        return level if level in arms else show(float({"false": 0, "true": 1}.get(level.lower(), level)))
    return level


def _first_start(model: Model) -> Array:
    shape = model.ignorable
    sds = np.where(np.arange(shape.effects), 0.3, 0.7) * (1 if shape.gaussian else 2)
    roots = np.repeat(np.diag(sds)[shape.triangle], shape.groups)
    return np.concatenate([model.columns.least_squares * shape.gaussian, roots, [np.log(0.6)] * shape.gaussian])


def _joint_starts(model: Model, shape: Shape, near: Maximum) -> list[Array]:
    """Where a simpler or a neighbouring fit ended, and then each sign of the latent and outcome coefficients."""
    start = near.theta.copy()
    if len(start) < shape.size:
        start = np.concatenate([start, model.alpha, np.zeros(shape.size - len(start) - len(model.alpha))])
    # A variance of exactly 0 has no gradient, so a fit could never leave it.
    roots, diagonal = start[shape.slices["roots"]], np.repeat(np.equal(*shape.triangle), shape.groups)
    roots[diagonal & (np.abs(roots) < 0.05)] = 0.05
    sds = np.sqrt((shape.unpack(start).roots ** 2).sum(axis=1).mean(axis=1))
    sds = np.ones(shape.effects) if shape.direct else sds
    sizes = np.concatenate([0.7 / np.maximum(sds, 0.2)[: shape.effects * shape.shared], [1.0] * (shape.delta is None)])
    if not (count := len(sizes)):
        return [start]
    lone = 1 - 2 * np.eye(count)
    signs = product((1, -1), repeat=count) if count <= 3 else [np.ones(count), -np.ones(count), *lone, *-lone]
    # A response that mostly follows the latent effects lies beyond a valley, which mild starts do not cross.
    bold = np.outer([4, -4], np.ones(count))
    return [start, *(np.concatenate([start[:-count], sizes * each]) for each in [*signs, *bold])]
