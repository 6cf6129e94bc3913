"""Maximising a log-likelihood that need not be concave, from its values and gradients alone.

Values are totals, so a gain of g'H^-1 g is a squared distance in standard errors. Coordinates should be such that a
step of 1 moves a linear predictor by about 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskset.numerics.arrays import Array, ratio

FLAT = 1e-3
"""Information below which a direction is flat: its standard error would be over 30."""
_LONGEST_MOVE = 2.0
_NOISE = 5e-5
"""The error of a curvature that is found by differences, as a share of a typical one."""


@dataclass(frozen=True)
class Point:
    x: Array
    value: float
    gradient: Array
    outer: Array
    """The sum of the squares of the subjects' scores, which is near the information if the model fits."""

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.outer).all())


Function = Callable[[Array], Point]


def climb(
    function: Function,
    point: Point,
    metric: Array | None = None,
    until: Callable[[Point], bool] = lambda _: False,
    passes: int = 100,
) -> tuple[Point, Array, bool]:
    """Damped BFGS, started from `metric` or by a few BHHH steps. Returns the end, its metric and whether it arrived."""
    fresh, metric = (3, point.outer) if metric is None else (0, metric)
    share, setbacks = 1.0, 0
    for _ in range(passes if point.finite else 0):
        step = step_from(point.gradient, metric)
        if step @ point.gradient < 1e-9:
            return point, metric, True
        if share < 1e-4 or setbacks > 1 or until(point):
            break
        step = step * share
        new = function(point.x + step)
        # Quadrature leaves values and gradients slightly at odds. Near the top the gradients are the better guide.
        if new.finite and new.value > point.value - 0.01 * (step @ (point.gradient + new.gradient) > 0):
            metric = new.outer if fresh > 0 else _updated(metric, step, point.gradient - new.gradient)
            setbacks += new.value < point.value - 1e-6 and share < 1
            point, share, fresh = new, 1.0, fresh - 1
        else:
            share /= 3
    return point, metric, False


def step_from(gradient: Array, metric: Array) -> Array:
    curvature, directions = np.linalg.eigh(metric)
    moves = gradient @ directions / np.maximum(np.abs(curvature), 1e-9)
    return np.asarray(directions @ np.clip(moves, -_LONGEST_MOVE, _LONGEST_MOVE))


def information(function: Function, point: Point) -> Array:
    """Minus the Hessian, by differences of the analytic gradient."""
    moved = point.x + 1e-6 * np.eye(len(point.x))
    slopes = np.array([point.gradient - function(x).gradient for x in moved]) / (moved - point.x).diagonal()[:, None]
    matrix = (slopes + slopes.T) / 2
    if not np.isfinite(matrix).all():
        return np.asarray(matrix)
    # Differences err in proportion to the data's size, which would hide a ridge. Along one, every score is 0 too.
    idle = split(point.outer)[1]
    curvature, directions = np.linalg.eigh(idle.T @ matrix @ idle)
    ridges = idle @ directions[:, np.abs(curvature) < _NOISE * np.median(point.outer.diagonal())]
    across = np.eye(len(matrix)) - ridges @ ridges.T
    return np.asarray(across @ matrix @ across)


def confirm(
    function: Function, point: Point, until: Callable[[Point], bool] = lambda _: False
) -> tuple[Point, Array, bool]:
    """Go on until the true curvature, and not just the metric, shows a maximum. Returns the information there."""
    for _ in range(4):
        matrix = information(function, point)
        if not np.isfinite(matrix).all():
            return point, point.outer, False
        curvature, directions = np.linalg.eigh(matrix)
        saddle = curvature[0] < -FLAT
        if not saddle and step_from(point.gradient, matrix) @ point.gradient < 1e-6:
            return point, matrix, True
        start = function(point.x + directions[:, 0] * min(0.1, (-curvature[0]) ** -0.5)) if saddle else point
        metric = directions * np.abs(curvature) @ directions.T
        if until(point := climb(function, start if start.finite else point, metric, until)[0]):
            break
    return point, matrix, False


def split(matrix: Array) -> tuple[Array, Array]:
    """The inverse of an information matrix over the directions that are not flat, and those that are, as columns."""
    curvature, directions = np.linalg.eigh(matrix)
    flat = curvature < FLAT
    return directions[:, ~flat] / curvature[~flat] @ directions[:, ~flat].T, directions[:, flat]


def _updated(metric: Array, step: Array, change: Array) -> Array:
    """Powell's damping keeps the metric positive where the function is not concave."""
    expected = metric @ step
    assumed, seen = step @ expected, step @ change
    if assumed <= 0:
        return metric
    if seen < 0.2 * assumed:
        change = expected + 0.8 * assumed / (assumed - seen) * (change - expected)
    return np.asarray(
        metric - np.outer(expected, expected) / assumed + ratio(np.outer(change, change), step @ change, 0)
    )
