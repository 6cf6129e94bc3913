"""The logistic factors of a shared-parameter likelihood, as kernels for `quadrature.Factor`."""

import numpy as np

from riskset.numerics.arrays import Array
from riskset.numerics.families import expit
from riskset.numerics.quadrature import Rule, combine


def log_expit(eta: Array) -> tuple[Array, list[Array]]:
    """The sum of log expit(eta), with its derivatives."""
    p = expit(eta)
    return np.log(p).sum(axis=1), [1 - p]


def unseen_gaussian(rule: Rule, eta: Array, tau: Array) -> tuple[Array, list[Array]]:
    """The mean of expit(eta + tau e) over a standard normal e, with the derivatives of its log in eta and tau."""
    weights = rule.basis.T * np.exp(rule.log_weights)
    odds = np.exp(np.minimum(-rule.basis[:, 1, None, None, None] * tau, 300)) * np.exp(np.minimum(-eta, 300))
    odds += 1
    p = np.reciprocal(odds, out=odds)
    mean = combine(weights[0], p)
    p *= 1 - p
    return np.log(mean).sum(axis=1), list(combine(weights, p) / mean)


def unseen_binary(eta: Array, m: Array, delta: Array) -> tuple[Array, list[Array]]:
    """The mean of expit(eta + delta y) where logit P(y = 1) = m, with its log's derivatives in eta, delta and m."""
    one, if_one, if_zero = expit(m), expit(eta + delta), expit(eta)
    mean = one * if_one + (1 - one) * if_zero
    posterior = one * if_one / mean
    d_delta = posterior * (1 - if_one)
    return np.log(mean).sum(axis=1), [d_delta + (1 - posterior) * (1 - if_zero), d_delta, posterior - one]
