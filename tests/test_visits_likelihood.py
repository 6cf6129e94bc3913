"""The shared-parameter likelihood on arrays: against a plain integral, and its score against differences."""

from itertools import product

import numpy as np
import pytest

from riskset.numerics import ascent
from riskset.numerics.latent import contributions
from riskset.numerics.panel import Panel, Shape
from riskset.numerics.quadrature import gauss_hermite

VISITS, SUBJECTS = 4, 14
DELTAS = {"none": np.zeros(2), "by arm": np.array([0.6, -0.4]), "estimated": None}


def expit(x):
    return 1 / (1 + np.exp(-x))


def problem(gaussian, effects, shared, delta):
    rng = np.random.default_rng(effects)
    seen = rng.random((VISITS, SUBJECTS)) < 0.6
    seen[:, 0], seen[:, 1], seen[:, 2] = True, False, [True, True, False, True]
    y = (rng.normal(size=seen.shape) if gaussian else rng.integers(0, 2, seen.shape)) * seen * 1.0
    sign = np.where(seen | (rng.random(seen.shape) < 0.3), 1, -1) * (np.arange(VISITS) > 0)[:, None]
    x, z, v, w = (0.7 * rng.normal(size=(size, *seen.shape)) for size in (3, effects, 2, 1))
    arm, group = rng.integers(0, 2, (2, SUBJECTS))
    if shared == "direct":
        group, w = 0 * group, w[:0]
    shape = Shape(gaussian, 3, len(w), effects, group.max() + 1, rng.normal(size=(2, 2)), bool(shared), DELTAS[delta])
    panel = Panel(np.arange(SUBJECTS), arm, group, x, z, y, seen, v, w, sign)
    return shape, 0.5 * rng.normal(size=shape.size), panel


def plain_integral(shape, theta, panel):
    """On an even grid that adapts to nothing."""
    at, grid = shape.unpack(theta), np.arange(-7, 7.1, 0.25)
    u = np.array(list(product(grid, repeat=shape.effects)))
    mass = np.exp(-(grid**2) / 2) * 0.25 / np.sqrt(2 * np.pi)
    for i in range(SUBJECTS):
        b, delta = u @ at.roots[..., panel.group[i]].T, at.delta[panel.arm[i]]
        pull = u @ at.kappa[:, 0] if shape.direct else b @ at.loading
        density = np.prod(list(product(mass, repeat=shape.effects)), axis=1)
        for j in range(VISITS):
            m = (at.beta @ panel.x[:, j, i] + b @ panel.z[:, j, i])[:, None]
            eta = (at.alpha @ panel.v[:, j, i] + at.loading[0] * at.gamma @ panel.w[:, j, i] + pull)[:, None]
            y = panel.y[j, i] if panel.seen[j, i] else m + at.sigma * grid if shape.gaussian else np.array([0, 1])
            if not shape.gaussian:
                chance = expit((2 * y - 1) * m)
            elif panel.seen[j, i]:
                chance = np.exp(-(((y - m) / at.sigma) ** 2) / 2) / (at.sigma * np.sqrt(2 * np.pi))
            else:
                chance = mass + 0 * m
            density *= (chance * (expit(panel.sign[j, i] * (eta + delta * y)) if panel.sign[j, i] else 1)).sum(axis=1)
        yield np.log(density.sum())


def evaluate(shape, theta, panel, order):
    found = np.zeros((1 + shape.size, SUBJECTS))
    for block in panel.blocks(by_gaps=True):
        each = contributions(shape, theta, block, order)
        found[:, block.subject] = np.vstack([each.value, each.scores])
    return found


@pytest.mark.parametrize("case", list(product([True, False], [1, 2], [True, False, "direct"], DELTAS)), ids=str)
def test_the_likelihood_is_the_plain_integral(case):
    shape, theta, panel = problem(*case)
    assert evaluate(shape, theta, panel, 42)[0] == pytest.approx(list(plain_integral(shape, theta, panel)), abs=1e-6)


@pytest.mark.parametrize("case", list(product([True, False], [1, 3], [True, False, "direct"], DELTAS)), ids=str)
def test_scores_are_the_derivatives(case):
    shape, theta, panel = problem(*case)
    direction = np.random.default_rng(0).normal(size=shape.size)
    above, here, below = (evaluate(shape, theta + h * direction, panel, 19) for h in (1e-5, 0, -1e-5))
    assert direction @ here[1:] == pytest.approx((above[0] - below[0]) / 2e-5, abs=2e-5)


def test_a_rule_gives_the_normal_moments():
    rule = gauss_hermite(19, 2)
    _, s, t = rule.basis.T
    assert np.array([s**2, s * t, s**2 * t**2, t**4]) @ np.exp(rule.log_weights) == pytest.approx(
        [1, 0, 1, 3], abs=1e-6
    )


def test_a_saddle_is_not_taken_for_a_maximum():
    def function(x):
        value = -(x[0] ** 2) - (x[1] ** 2 - 1) ** 2
        return ascent.Point(x, value, np.array([-2 * x[0], -4 * x[1] * (x[1] ** 2 - 1)]), np.eye(2))

    saddle = ascent.climb(function, function(np.array([1.0, 0.0])))[0]
    top, information, converged = ascent.confirm(function, saddle)
    assert saddle.x == pytest.approx([0, 0], abs=1e-4)
    assert converged
    assert abs(top.x) == pytest.approx([0, 1], abs=1e-4)
    assert information == pytest.approx(np.diag([2, 8]), abs=1e-3)
