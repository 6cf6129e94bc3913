"""From a maximum to the rows of the estimates, in the data's own units, with errors by the delta method."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from riskset.estimators.visits.likelihood import Maximum
from riskset.estimators.visits.model import Model
from riskset.language.values import show
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.panel import Shape
from riskset.results import Scale, estimates

SINGULAR = 1e-3
"""A latent standard deviation below which a direction has none, in logits or as a share of the outcome's."""


@dataclass(frozen=True)
class Quantity:
    """Some estimates of one kind, and their derivatives in the parameters."""

    name: str
    values: Array
    slopes: Array
    terms: list[str] | None = None
    group: list[str] | str | None = None
    time: Array | None = None
    scale: Scale = "linear"

    def moves_along(self, flat: Array) -> Array:
        slopes = self.slopes[:, : len(flat)]
        return np.asarray(((slopes @ flat) ** 2).sum(axis=1) > 1e-6 * (slopes**2).sum(axis=1))

    def rows(self, analysis: str, flat: Array, covariance: Array | None) -> pl.DataFrame:
        values, errors, size = np.where(self.moves_along(flat), np.nan, self.values), None, self.slopes.shape[1]
        if covariance is not None:
            errors = np.sqrt(np.maximum(((self.slopes @ covariance[:size, :size]) * self.slopes).sum(axis=1), 0))
        labels = {"term": self.terms, "group": self.group}
        rows = estimates(analysis, self.name, values, errors, **labels, time=self.time, scale=self.scale)
        if self.name != "correlation":
            return rows
        # Fisher's transformation keeps the limits between -1 and 1.
        r = pl.col("estimate")
        reach = (pl.col("upper") - r) / (1 - r**2)
        return rows.with_columns(lower=(r.arctanh() - reach).tanh(), upper=(r.arctanh() + reach).tanh()).fill_nan(None)


def singular_groups(best: Maximum) -> Array:
    roots = np.moveaxis(best.shape.unpack(best.theta).roots, -1, 0)
    return np.asarray(np.linalg.svd(roots, compute_uv=False)[:, -1] < SINGULAR)


def parameters(model: Model, best: Maximum) -> list[Quantity]:
    """The coefficients of each factor, and the latent covariance."""
    shape, columns = best.shape, model.columns
    effects, groups = columns.effects.names, list(map(show, columns.groups))
    response = model.response.names if model.response and shape.responds else []
    response = response + [f"latent[{name}]" for name in effects if shape.shared] + ["outcome"] * (shape.delta is None)
    shifts = [name for name, kept in zip(columns.shift_names, columns.kept, strict=True) if kept]
    labels: list[tuple[str, list[str], str | None]] = [
        ("coefficient", columns.outcome.names, "outcome"),
        ("coefficient", shifts, "latent"),
        ("coefficient", response, "response"),
        ("sd", ["residual"] * shape.gaussian, None),
    ]
    for group in groups or (None,):
        labels += [("sd", effects, group), ("correlation", list(map(":".join, combinations(effects, 2))), group)]
    steps = 1e-5 * np.eye(shape.size)
    values = _natural(model, shape, best.theta)
    slopes = np.array([_natural(model, shape, best.theta + h) - _natural(model, shape, best.theta - h) for h in steps])
    edges = np.cumsum([len(terms) for _, terms, _ in labels])[:-1]
    # On the boundary a standard deviation or a correlation has no normal distribution, and so no error.
    regular = [True] * 4 + np.repeat(~singular_groups(best), 2).tolist()
    found = zip(labels, np.split(values, edges), np.split(slopes.T / 2e-5, edges), regular, strict=True)
    return [
        Quantity(name, x, dx, terms, group, scale="positive" if name == "sd" else "linear")
        if has_error
        else _OnBoundary(name, x, dx, terms, group)
        for (name, terms, group), x, dx, has_error in found
        if terms
    ]


class _OnBoundary(Quantity):
    def rows(self, analysis: str, flat: Array, covariance: Array | None) -> pl.DataFrame:
        return super().rows(analysis, flat, None)


def _natural(model: Model, shape: Shape, theta: Array) -> Array:
    at, columns = shape.unpack(theta), model.columns
    width, to_effects = columns.outcome.width, columns.scale * columns.effects.to_coefficients
    beta = at.beta @ columns.transform
    found = [
        columns.scale * columns.outcome.to_coefficients @ beta[:width],
        to_effects[0, 0] * beta[width:][columns.kept],
    ]
    if model.response and shape.responds:
        found.append(model.response.to_coefficients @ (at.alpha - at.loading[0] * at.gamma @ model.shift_centres))
    if shape.shared:
        loading = at.loading
        if shape.direct:
            root = at.roots[..., 0]
            defined = np.linalg.svd(root, compute_uv=False)[-1] >= SINGULAR
            loading = np.linalg.solve(root.T, at.kappa[:, 0]) if defined else loading * np.nan
        found.append(np.linalg.solve(to_effects.T, loading))
    found += [at.delta[:1] / columns.scale] if shape.delta is None else []
    found += [np.array([at.sigma * columns.scale])] if shape.gaussian else []
    for root in np.moveaxis(at.roots, -1, 0):
        covariance = (to_effects @ root) @ (to_effects @ root).T
        sd = np.sqrt(covariance.diagonal())
        varies = sd > SINGULAR * np.linalg.norm(to_effects, axis=1)
        correlation = ratio(covariance, np.outer(sd * varies, sd * varies)).clip(-1, 1)
        found += [sd * varies, correlation[np.triu_indices(len(sd), 1)]]
    return np.concatenate(found)
