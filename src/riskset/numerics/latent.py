"""The likelihood of a shared-parameter model, and its score, subject by subject.

    L = integral of N(u) prod_seen f(y_j | m_j) prod_asked E[expit(s_j (eta_j + delta y_j))] du,
    m_j = x_j'beta + z_j'L u,    eta_j = v_j'alpha + lambda_1 w'gamma + lambda'L u,

where s_j is 1 for a response and -1 for none, and the inner mean is over y_j if that is unseen. Gaussian outcomes
leave u normal, in closed form, so nodes are spent only along the directions that the response reads. Binary outcomes
put the nodes about each subject's mode. The score is the posterior mean of the score given u (Fisher's identity).

A predictor is held as its coefficients of (1, u), and a derivative in it as its posterior mean times (1, u). Both
are (1 + q, visits, n).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from riskset.numerics.arrays import Array
from riskset.numerics.families import expit
from riskset.numerics.latent_kernels import log_expit, unseen_binary, unseen_gaussian
from riskset.numerics.panel import Panel, Parameters, Shape
from riskset.numerics.quadrature import Factor, Rule, axes_along, combine, gauss_hermite, integrate, invert_each


@dataclass(frozen=True)
class Contributions:
    value: Array
    """Each subject's log-likelihood."""
    scores: Array
    """Its derivatives in theta, (parameters, n)."""
    outcome: Array
    """The posterior mean of m_j, and for a hidden Gaussian outcome of y_j itself, (visits, n)."""
    response: Array
    """The posterior mean of eta_j."""


@dataclass
class _Posterior:
    """What is known of u from the factors taken so far, and their derivatives."""

    value: Array
    mean: Array
    covariance: Array
    d_outcome: Array
    d_response: Array
    d_delta: Array
    """Through the hidden outcomes alone, as is the next."""
    d_log_sigma: Array


def contributions(shape: Shape, theta: Array, panel: Panel, order: int) -> Contributions:
    if shape.gaussian:
        return _contributions(shape, theta, panel, order)
    # Binary outcomes take many nodes, and many subjects have the same ones.
    distinct, which = panel.distinct
    found = _contributions(shape, theta, distinct, order)
    return Contributions(*(each.take(which, axis=-1) for each in vars(found).values()))


def _contributions(shape: Shape, theta: Array, panel: Panel, order: int) -> Contributions:
    at = shape.unpack(theta)
    # Plain indexing would put the subject first in memory, and slow down every sum that follows.
    root, delta = at.roots.take(panel.group, axis=-1), at.delta[panel.arm]
    outcome = np.concatenate([combine(at.beta[None], panel.x), np.einsum("atn,abn->btn", panel.z, root)])
    response, shift = np.zeros_like(outcome), combine(at.gamma, panel.w) if shape.shared else np.zeros(1)
    if shape.responds:
        response[0] = combine(at.alpha, panel.v) + at.loading[0] * shift + delta * panel.y
        response[1:] = at.kappa.take(panel.group, axis=-1)[:, None]
    if shape.gaussian:
        value, mean, covariance = _given_gaussian(outcome, panel, at.sigma)
    else:
        signs = np.concatenate([_outcome_signs(panel), *[_plain_signs(shape, panel)] * shape.shared])
        value, mean, covariance = _mode(np.concatenate([outcome, *[response] * shape.shared], axis=1) * signs)
    zeros = (np.zeros_like(each) for each in (outcome, outcome, value, value))
    found = _Posterior(value, mean, covariance, *zeros)
    _integrate(found, shape, panel, outcome, response, delta, at.sigma, order)
    expected = _at(outcome, found.mean)
    if shape.gaussian:
        hidden_errors = at.sigma**2 * found.d_outcome[0]
        _add_gaussian(found, outcome, panel.y - expected, panel.seen, at.sigma)
        expected += hidden_errors
    scores = _scores(shape, at, panel, found, root, shift)
    return Contributions(found.value, scores, expected, _at(response, found.mean) - delta * panel.y)


def _at(predictor: Array, u: Array) -> Array:
    return np.asarray(predictor[0] + np.einsum("atn,an->tn", predictor[1:], u))


def _outcome_signs(panel: Panel) -> Array:
    return np.asarray((2 * panel.y - 1) * panel.seen)


def _plain_signs(shape: Shape, panel: Panel) -> Array:
    """Of the response factors that need no unseen outcome."""
    return np.asarray(panel.sign * (panel.seen if shape.selects else shape.responds))


def _given_gaussian(outcome: Array, panel: Panel, sigma: float) -> tuple[Array, Array, Array]:
    """The log density of the seen outcomes, and the mean and covariance of u given them."""
    loads, residual = outcome[1:] * (panel.seen / sigma), (panel.y - outcome[0]) * (panel.seen / sigma)
    covariance, log_determinant = invert_each(np.eye(len(loads))[..., None] + np.einsum("atn,btn->abn", loads, loads))
    pull = np.einsum("atn,tn->an", loads, residual)
    mean = (covariance * pull).sum(axis=1)
    squares = np.einsum("tn,tn->n", residual, residual) - (pull * mean).sum(axis=0)
    return -(panel.seen.sum(axis=0) * np.log(2 * np.pi * sigma**2) + log_determinant + squares) / 2, mean, covariance


def _add_gaussian(found: _Posterior, outcome: Array, residual: Array, seen: Array, sigma: float) -> None:
    precision = seen / sigma**2
    slope, spread = residual * precision, np.einsum("abn,btn->atn", found.covariance, outcome[1:]) * precision
    found.d_outcome[0] += slope
    found.d_outcome[1:] += slope * found.mean[:, None] - spread
    found.d_log_sigma += (slope * residual - seen).sum(axis=0) + np.einsum("atn,atn->n", spread, outcome[1:])


def _mode(signed: Array) -> tuple[Array, Array, Array]:
    """The log of the nodes' scale, and the mode and inverse curvature of N(u) times a product of logistic factors."""
    loads, identity = signed[1:], np.eye(len(signed) - 1)[..., None]
    u, squares = np.zeros_like(loads[:, 0]), loads[:, None] * loads
    for _ in range(50):
        miss = expit(-_at(signed, u))
        covariance, log_determinant = invert_each(identity + np.einsum("abtn,tn->abn", squares, miss * (1 - miss)))
        step = (covariance * (np.einsum("atn,tn->an", loads, miss) - u)).sum(axis=1)
        # Newton's method overshoots on a logistic curve if it moves a predictor by more than about 2.
        reach = np.abs(np.einsum("atn,an->tn", loads, step)).max(axis=0)
        u += step / np.maximum(reach / 2, 1)
        if not reach.max() > 1e-4:
            break
    return -log_determinant / 2, u, covariance


def _integrate(
    found: _Posterior,
    shape: Shape,
    panel: Panel,
    outcome: Array,
    response: Array,
    delta: Array,
    sigma: float,
    order: int,
) -> None:
    """Take in every factor that is not Gaussian."""
    q, n = found.mean.shape
    hides = shape.selects and bool(len(panel.gaps[0]))
    gaps = (slice(None), *panel.gaps) if hides else ()
    plain = _plain_signs(shape, panel)
    if shape.responds and not shape.shared:
        log, (miss,) = log_expit((response[0] * plain)[None])
        found.value += log[0] + _padding(plain)
        found.d_response[0] = miss[0] * plain
    if not (dimensions := shape.dimensions(len(panel.gaps[0]) if hides else 0)):
        return
    directions = list(np.eye(q)[..., None])
    if dimensions < q:
        directions = [response[1:, 0]] * shape.shared + ([outcome[gaps][1:, 0]] if hides else [])
    axes, rule = axes_along(found.covariance, directions), gauss_hermite(order, dimensions)
    frame = np.zeros((1 + dimensions, 1 + q, n))
    frame[0, 0], frame[0, 1:], frame[1:, 1:] = 1, found.mean, axes
    on_nodes, off_nodes = partial(np.einsum, "kan,atn->ktn", frame), partial(np.einsum, "kan,ktn->atn", frame)

    logistic = [(response, plain, found.d_response)] * shape.shared
    logistic += [] if shape.gaussian else [(outcome, _outcome_signs(panel), found.d_outcome)]
    factors = [Factor(log_expit, [on_nodes(predictor) * signs]) for predictor, signs, _ in logistic]
    if hides:
        sign = (panel.sign * panel.hidden)[panel.gaps]
        eta, m = on_nodes(response[gaps]) * sign, on_nodes(outcome[gaps])
        if shape.gaussian:
            kernel = partial(unseen_gaussian, gauss_hermite(order, 1))
            factors.append(Factor(kernel, [eta + sign * delta * m], [sign * delta * sigma], cost=order))
        else:
            factors.append(Factor(unseen_binary, [eta, m], [sign * delta]))
    if not shape.gaussian:
        # The nodes follow no factor of the integrand, so their density gives way to the prior's.
        factors.append(Factor(lambda u: (-(u**2).sum(axis=1) / 2, ()), [frame[:, 1:]]))
        rule = Rule(rule.basis, rule.log_weights + (rule.basis[:, 1:] ** 2).sum(axis=1) / 2)
    value, moments, derivatives = integrate(factors, rule)

    found.value += value
    for (_, signs, total), (miss,) in zip(logistic, derivatives, strict=False):
        found.value += _padding(signs)
        total += off_nodes(miss * signs)
    if hides:
        found.value += _padding(sign)
        d_eta, extra, *d_mean = derivatives[len(logistic)]
        d_eta, d_extra = off_nodes(d_eta * sign), (extra[0] * sign).sum(axis=0)
        found.d_response[gaps] += d_eta
        found.d_outcome[gaps] += delta * d_eta if shape.gaussian else off_nodes(d_mean[0])
        found.d_delta += (d_eta * outcome[gaps]).sum(axis=(0, 1)) + sigma * d_extra if shape.gaussian else d_extra
        found.d_log_sigma += delta * sigma * d_extra
    t = moments[0, 1:]
    change = moments[1:, 1:] - t[:, None] * t - np.eye(dimensions)[..., None]
    found.mean = found.mean + np.einsum("kan,kn->an", axes, t)
    found.covariance = found.covariance + np.einsum("kan,kbn->abn", axes, np.einsum("kln,lbn->kbn", change, axes))


def _padding(signs: Array) -> Array:
    """A row whose sign is 0 is no factor, but enters the product as one half."""
    return np.asarray((signs == 0).sum(axis=0) * np.log(2))


def _scores(shape: Shape, at: Parameters, panel: Panel, found: _Posterior, root: Array, shift: Array) -> Array:
    scores, slices = np.empty((shape.size, len(panel.subject))), shape.slices
    d_eta, d_kappa = found.d_response[0], found.d_response[1:].sum(axis=1)
    scores[slices["beta"]] = np.einsum("ptn,tn->pn", panel.x, found.d_outcome[0])
    d_root = np.einsum("atn,btn->abn", panel.z, found.d_outcome[1:]) + at.loading[:, None, None] * d_kappa
    own = panel.group == np.arange(shape.groups)[:, None]
    scores[slices["roots"]] = (d_root[shape.triangle][:, None] * own).reshape(-1, len(panel.subject))
    scores[slices["sigma"]] = found.d_log_sigma
    if shape.responds:
        scores[slices["alpha"]] = d_alpha = np.einsum("ptn,tn->pn", panel.v, d_eta)
    if shape.shared:
        scores[shape.columns - shape.shifts : shape.columns] += at.loading[0] * np.einsum("ptn,tn->pn", panel.w, d_eta)
        scores[slices["loading"]] = d_kappa if shape.direct else (root * d_kappa).sum(axis=1)
        scores[slices["loading"].start] += (shift * d_eta).sum(axis=0)
    if shape.delta is None:
        scores[-1] = found.d_delta + (panel.y * d_eta).sum(axis=0) - shape.centres.sum(axis=0) @ d_alpha
    return scores
