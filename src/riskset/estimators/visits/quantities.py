"""From a maximum to the rows of the estimates, in the data's own units, with errors by the delta method."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from riskset.estimators.visits.likelihood import Maximum
from riskset.estimators.visits.model import Model
from riskset.language.values import show
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.panel import Parameters, Shape
from riskset.results import Scale, estimates

SINGULAR = 1e-3
"""A latent standard deviation below which a direction has none, in logits or as a share of the residual's."""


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
    has_error: bool = True
    bounded: bool = False
    """They are made of probabilities, which have a limit when coefficients are infinite."""

    def moves_along(self, flat: Array) -> Array:
        slopes = self.slopes[:, : len(flat)]
        return np.asarray(((slopes @ flat) ** 2).sum(axis=1) > 1e-6 * (slopes**2).sum(axis=1))

    def settled(self, flat: Array) -> Array:
        """The values, with NaN for those that a flat likelihood leaves open."""
        at_limit = self.bounded & (np.abs(self.slopes[:, : len(flat)]).max(axis=1) < 1e-7)
        return np.where(self.moves_along(flat), np.where(at_limit, self.values.round(6) + 0.0, np.nan), self.values)

    def rows(self, analysis: str, flat: Array, covariance: Array) -> pl.DataFrame:
        values, size = self.settled(flat), self.slopes.shape[1]
        errors = np.sqrt(np.maximum(((self.slopes @ covariance[:size, :size]) * self.slopes).sum(axis=1), 0))
        errors[self.moves_along(flat) | (not self.has_error)] = np.nan
        labels = {"term": self.terms, "group": self.group}
        rows = estimates(analysis, self.name, values, errors, **labels, time=self.time, scale=self.scale)
        if self.name != "correlation":
            return rows
        # Fisher's transformation keeps the limits between -1 and 1.
        r = pl.col("estimate")
        reach = (pl.col("upper") - r) / (1 - r**2)
        return rows.with_columns(lower=(r.arctanh() - reach).tanh(), upper=(r.arctanh() + reach).tanh()).fill_nan(None)


def singular_groups(best: Maximum) -> Array:
    return _singular(best.shape.unpack(best.theta))


def _singular(at: Parameters) -> Array:
    return np.asarray(np.linalg.svd(np.moveaxis(at.roots, -1, 0), compute_uv=False)[:, -1] < SINGULAR * at.sigma)


def parameters(model: Model, best: Maximum, with_errors: bool = False) -> list[Quantity]:
    """The coefficients of each factor, and the latent covariance. Slopes are 0 unless errors or flatness need them."""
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
    natural = partial(_natural, model, shape)
    values = natural(best.theta)
    slopes = np.zeros((shape.size, len(values)))
    if with_errors or best.flat.size:
        slopes = np.array([natural(best.theta + h) - natural(best.theta - h) for h in 1e-5 * np.eye(shape.size)])
    edges = np.cumsum([len(terms) for _, terms, _ in labels])[:-1]
    # On the boundary a standard deviation or a correlation has no normal distribution, and so no error.
    regular = [True] * 4 + np.repeat(~singular_groups(best), 2).tolist()
    found = zip(labels, np.split(values, edges), np.split(slopes.T / 2e-5, edges), regular, strict=True)
    return [
        Quantity(name, x, dx, terms, group, scale="positive" if name == "sd" else "linear", has_error=has_error)
        for (name, terms, group), x, dx, has_error in found
        if terms
    ]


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
            loading = loading * np.nan if _singular(at)[0] else np.linalg.solve(at.roots[..., 0].T, at.kappa[:, 0])
        found.append(np.linalg.solve(to_effects.T, loading))
    found += [at.delta[:1] / columns.scale] if shape.delta is None else []
    found += [np.array([at.sigma * columns.scale])] if shape.gaussian else []
    for root in np.moveaxis(at.roots, -1, 0):
        covariance = (to_effects @ root) @ (to_effects @ root).T
        sd = np.sqrt(covariance.diagonal())
        varies = sd > SINGULAR * at.sigma * np.linalg.norm(to_effects, axis=1)
        correlation = ratio(covariance, np.outer(sd * varies, sd * varies)).clip(-1, 1)
        found += [sd * varies, correlation[np.triu_indices(len(sd), 1)]]
    return np.concatenate(found)
