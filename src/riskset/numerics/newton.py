"""Maximising a batch of smooth functions together, so that one pass over the data serves them all.

Scale the problem first: a function should be a mean over rows, in coordinates where a step of 1 moves a linear
predictor by about 1. The tolerances then mean the same for any data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riskset.numerics.arrays import Array, ratio

Objective = Callable[[Array, Array], tuple[Array, Array, Array]]
"""From points (m, p) and which members of the batch they belong to: values, gradients and minus the Hessians."""
Gradient = Callable[[Array, Array], Array]

FLAT = 1e-10
"""Curvature below which a direction is flat: the maximum along it is at infinity, or anywhere."""
TOLERANCE = 1e-7
_LONGEST_STEP, _STALLS = 8.0, 5


@dataclass(frozen=True)
class Maximum:
    x: Array
    value: Array
    information: Array
    converged: Array


def maximise(objective: Objective, start: Array, tolerance: float = TOLERANCE, passes: int = 200) -> Maximum:
    """Newton's method with step halving. The last step is taken but not evaluated, so `x` errs by its square."""
    size, p = start.shape
    x, step = start.astype(float), np.zeros((size, p))
    value, information = np.full(size, -np.inf), np.zeros((size, p, p))
    converged, active, stalls = np.zeros(size, bool), np.arange(size), np.zeros(size, int)
    for _ in range(passes):
        if not len(active):
            break
        new, gradient, curvature = objective(x[active] + step[active], active)
        finite = np.isfinite(new) & np.isfinite(curvature).all(axis=(1, 2))
        better = finite & (new >= value[active] - 1e-12 * (1 + np.abs(np.where(finite, new, 0))))
        moved, halved = active[better], active[~better]
        x[moved] += step[moved]
        # Towards a maximum at infinity the steps need not shrink, but the gains and the gradient do.
        idle = (new[better] - value[moved] < FLAT) & (np.abs(gradient[better]).max(axis=1, initial=0) < 100 * FLAT)
        stalls[moved] = (stalls[moved] + 1) * idle
        # Where few of many rows are separated, the gains vanish long before the curvature shows it.
        if (stalled := stalls[moved] >= _STALLS).any():
            stalls[moved[stalled]] -= _is_flattening(information[moved[stalled]], curvature[better][stalled])
        value[moved], information[moved] = new[better], curvature[better]
        step[moved] = _newton_step(gradient[better], curvature[better], x[moved])
        step[halved] /= 2
        step[stalls >= _STALLS] = 0
        length = np.linalg.norm(step, axis=1)
        converged[moved] = length[moved] < tolerance
        active = active[~converged[active] & (length[active] > 1e-14)]
    return Maximum(x + step * converged[:, None], value, information, converged)


def approach(
    gradient: Gradient, start: Array, information: Array, tolerance: float, passes: int
) -> tuple[Array, Array]:
    """Quasi-Newton (BFGS) steps from near the maximum, given nearly its information. Returns x and who arrived."""
    size, p = start.shape
    x, inverse = start.astype(float), np.broadcast_to(np.linalg.inv(information), (size, p, p)).copy()
    step, slope = np.zeros((size, p)), np.zeros((size, p))
    arrived, active = np.zeros(size, bool), np.arange(size)
    for _ in range(passes):
        if not len(active):
            break
        new = gradient(x[active], active)
        s, y = step[active][:, :, None], (slope[active] - new)[:, None, :]
        rho = np.maximum(ratio(1, y @ s, 0), 0)
        left = np.eye(p) - rho * s @ y
        inverse[active] = left @ inverse[active] @ left.mT + rho * s @ s.mT
        slope[active], step[active] = new, (inverse[active] @ new[:, :, None])[:, :, 0]
        length = np.linalg.norm(step[active], axis=1)
        near = length < 1
        x[active] = np.where(near[:, None], x[active] + step[active], start[active])
        arrived[active] = length < tolerance
        active = active[near & ~arrived[active]]
    return x, arrived


def invert(information: Array) -> tuple[Array, Array]:
    """The inverse over the directions that are not flat, and the projection on those that are."""
    curvature, directions = np.linalg.eigh(information)
    flat = (curvature < 50 * FLAT)[..., None, :]
    scaled = np.where(flat, 0, ratio(directions, curvature[..., None, :]))
    return scaled @ directions.mT, (directions * flat) @ directions.mT


def mixture(projections: Array) -> Array:
    """A vector in each projection's range that nothing but chance makes orthogonal to another one there."""
    return np.asarray(projections @ np.cos(np.arange(projections.shape[-1]) ** 2))


def _is_flattening(before: Array, after: Array) -> Array:
    """Whether some direction that is not yet flat is losing its curvature, which falls e-fold a step if it runs off."""
    old, new = np.linalg.eigvalsh(before), np.linalg.eigvalsh(after)
    return np.asarray(((new > 25 * FLAT) & (new < 0.8 * old)).any(axis=1))


def _newton_step(gradient: Array, information: Array, x: Array) -> Array:
    curvature, directions = np.linalg.eigh(information)
    slope = (gradient[:, None] @ directions)[:, 0]
    # Where the function is not concave, the absolute curvature still gives a step uphill.
    moves = slope / np.maximum(np.abs(curvature), FLAT)
    moves[(np.abs(curvature) < FLAT) & (np.abs(slope) < 10 * FLAT)] = 0
    step: Array = (directions @ moves[:, :, None])[:, :, 0]
    longest = np.maximum(np.linalg.norm(x, axis=1, keepdims=True) / 2, _LONGEST_STEP)
    step *= longest / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), longest)
    return step
