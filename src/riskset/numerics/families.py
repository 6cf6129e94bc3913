"""Likelihoods of a categorical response, as functions of its linear predictors.

With m problems in a batch, j predictors (levels less one) and n rows, `eta` is (m, j, n) and `y` is (m or 1, n).
"""

from typing import Protocol

import numpy as np

from riskset.numerics.arrays import Array, inner

_MAX_EXPONENT = 700.0
_GROUP = 16


class Likelihood(Protocol):
    def __init__(self, eta: Array, y: Array) -> None: ...

    def log_probability(self) -> Array:
        """log P(y), (m, n)."""

    def total(self, weights: Array | None) -> Array:
        """Its weighted sum, (m,)."""
        values = self.log_probability()
        return np.asarray((values if weights is None else values * weights).sum(axis=1))

    def probability(self) -> Array:
        return np.asarray(np.exp(self.log_probability()))

    def score(self) -> Array:
        """The derivative of log P(y) in eta, (m, j, n)."""

    def curvature(self) -> Array:
        """Minus its second derivative, (m, j, j, n)."""

    def expected_curvature(self) -> Array:
        """The mean of that over y."""


Family = type[Likelihood]


def expit(eta: Array) -> Array:
    """Single precision stays single."""
    p: Array = np.negative(eta, dtype=np.result_type(eta, np.float32))
    with np.errstate(over="ignore"):
        np.exp(p, out=p)
    p += 1
    return np.reciprocal(p, out=p)


def logit(p: Array) -> Array:
    eta: Array = np.log(p) - np.log1p(-p)
    return eta


class Logit(Likelihood):
    """P(y = 1) = 1 / (1 + exp(-eta)). With y anywhere in [0, 1] this is the quasi-binomial likelihood."""

    def __init__(self, eta: Array, y: Array) -> None:
        self.eta, self.y = eta, y[:, None]
        self._p: Array | None = None

    @property
    def p(self) -> Array:
        # Before Python 3.12, cached_property would make all threads wait for one lock.
        if self._p is None:
            self._p = expit(self.eta)
        return self._p

    def log_probability(self) -> Array:
        # log(1 - p) = log(p) - eta, which stays accurate where p rounds to 1.
        value: Array = np.log(np.maximum(self.p, np.exp(-_MAX_EXPONENT)))
        value += (self.y - 1.0) * np.maximum(self.eta, -_MAX_EXPONENT)
        return value[:, 0]

    def total(self, weights: Array | None) -> Array:
        eta, p = self.eta[:, 0], self.p[:, 0]
        if eta.shape[1] < _GROUP**3 or not eta.min() > -_MAX_EXPONENT / _GROUP:
            return super().total(weights)
        if weights is not None:
            return _dots(np.log(p), weights) + _dots(eta, (self.y[:, 0] - 1) * weights)
        # A logarithm takes ten times as long as a product.
        end = p.shape[1] - p.shape[1] % _GROUP
        products = np.hstack([p[:, :end].reshape(len(p), _GROUP, -1).prod(axis=1), p[:, end:]])
        return np.asarray(np.log(products).sum(axis=1) + _dots(eta, self.y[:, 0] - 1))

    def probability(self) -> Array:
        known = self._p is not None and self._p.dtype == np.float64
        return np.asarray(np.abs(self.p + (self.y - 1)) if known else expit(self.eta * (2 * self.y - 1)))[:, 0]

    def score(self) -> Array:
        return self.y - self.p

    def curvature(self) -> Array:
        return np.expand_dims(self.p * (1 - self.p), 1)

    expected_curvature = curvature


def _dots(a: Array, b: Array) -> Array:
    return np.array([inner(*pair) for pair in zip(*np.broadcast_arrays(a, b), strict=True)])


class Probit(Likelihood):
    """P(y = 1) = Phi(eta)."""

    def __init__(self, eta: Array, y: Array) -> None:
        from scipy.special import log_ndtr

        self.sign = 2.0 * y[:, None] - 1
        self.z, self._log_cdf = self.sign * eta, log_ndtr
        self.log_p: Array = log_ndtr(self.z)
        self.log_density = -(self.z**2 + np.log(2 * np.pi)) / 2
        self.mills: Array = np.exp(self.log_density - self.log_p)

    def log_probability(self) -> Array:
        return self.log_p[:, 0]

    def score(self) -> Array:
        return np.asarray(self.sign * self.mills)

    def curvature(self) -> Array:
        return np.maximum(self.mills * (self.mills + self.z), 0)[:, None]

    def expected_curvature(self) -> Array:
        return np.expand_dims(self.mills * np.exp(self.log_density - self._log_cdf(-self.z)), 1)


class Cloglog(Likelihood):
    """P(y = 1) = 1 - exp(-exp(eta))."""

    def __init__(self, eta: Array, y: Array) -> None:
        self.event = y[:, None] == 1
        self.rate = np.exp(np.clip(eta, -300, 300))
        self.p = -np.expm1(-self.rate)
        self.slope: Array = self.rate * np.exp(-self.rate) / self.p

    def log_probability(self) -> Array:
        return np.asarray(np.where(self.event, np.log(self.p), -self.rate)[:, 0])

    def score(self) -> Array:
        return np.where(self.event, self.slope, -self.rate)

    def curvature(self) -> Array:
        return np.asarray(np.where(self.event, self.slope * np.maximum(self.rate / self.p - 1, 0), self.rate)[:, None])

    def expected_curvature(self) -> Array:
        return np.expand_dims(self.slope * self.rate, 1)


class Multinomial(Likelihood):
    """log(P(y = k) / P(y = 0)) = eta[k - 1]."""

    def __init__(self, eta: Array, y: Array) -> None:
        top = eta.max(axis=1, keepdims=True, initial=0)
        odds = np.exp(eta - top)
        total = np.exp(-top) + odds.sum(axis=1, keepdims=True)
        self.eta, self.p, self.log_reference = eta, odds / total, -top - np.log(total)
        self.chosen = y[:, None] == np.arange(1, eta.shape[1] + 1)[:, None]

    def log_probability(self) -> Array:
        value: Array = (self.chosen * self.eta).sum(axis=1) + self.log_reference[:, 0]
        return value

    def score(self) -> Array:
        score: Array = self.chosen - self.p
        return score

    def curvature(self) -> Array:
        curvature: Array = self.p[:, :, None] * (np.eye(self.p.shape[1])[..., None] - self.p[:, None])
        return curvature

    expected_curvature = curvature


LINKS: dict[str, Family] = {"logit": Logit, "probit": Probit, "cloglog": Cloglog}
