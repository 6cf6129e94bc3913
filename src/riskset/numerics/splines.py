"""Spline and polynomial bases, with the same columns as R's `bs`, `ns` and `poly`. Each gives (columns, rows)."""

from collections.abc import Sequence

import numpy as np

from riskset.numerics.arrays import Array


def b_spline(x: Array, knots: Sequence[float], boundary: Sequence[float], degree: int) -> Array:
    """B-splines without the first. Beyond the boundary the outer polynomials continue."""
    return _b_splines(x, knots, boundary, degree)[1:]


def natural_spline(x: Array, knots: Sequence[float], boundary: Sequence[float]) -> Array:
    """Cubic B-splines without the first, combined so as to be straight at and beyond the boundary."""
    inside = np.clip(x, boundary[0], boundary[1])
    basis = _b_splines(inside, knots, boundary, 3) + (x - inside) * _b_splines(inside, knots, boundary, 3, 1)
    bends = _b_splines(np.array(boundary, float), knots, boundary, 3, 2)[1:]
    unbent: Array = np.linalg.qr(bends, mode="complete").Q[:, 2:].T @ basis[1:]
    return unbent


def orthogonal_polynomials(x: Array, centres: Sequence[float], norms: Sequence[float]) -> Array:
    """P[0] = 1 up to P[len(centres)], by P[k+1] = (x - centres[k]) P[k] - norms[k] / norms[k-1] P[k-1]."""
    polynomials = [np.ones(len(x))]
    for k, centre in enumerate(centres):
        polynomials.append((x - centre) * polynomials[k] - (norms[k] / norms[k - 1] * polynomials[k - 1] if k else 0))
    return np.array(polynomials)


def _b_splines(x: Array, knots: Sequence[float], boundary: Sequence[float], degree: int, derivative: int = 0) -> Array:
    from scipy.interpolate import BSpline

    all_knots = np.concatenate([[boundary[0]] * (degree + 1), knots, [boundary[1]] * (degree + 1)])
    values: Array = BSpline(all_knots, np.eye(len(all_knots) - degree - 1), degree)(x, derivative).T
    return values
