"""From each regime's cumulative incidences, or means, to everything that an analysis reports of them.

Arrays are (..., regimes, endpoints, periods), with the endpoints in the order of a period. A leading axis holds
resamples; or, for changes to first order, the directions of change, such as each cluster's influence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from riskset.cohort.periods.grid import Grid
from riskset.estimators.output import Output
from riskset.numerics.arrays import Array, ratio, shifted
from riskset.results import Scale, Table, estimates, stacked
from riskset.spec.periods.study import PeriodStudy

_DRAWN = 200
_LIMIT = 1e-7
"""A fit that tends to a risk of 0 or 1 stops nearer than this, and a ratio of such risks would be noise."""
_SCALES: dict[str, Scale] = {
    "risk": "probability",
    "hazard": "probability",
    "competing_risk": "probability",
    "risk_ratio": "ratio",
}


def incidence(hazards: Array) -> Array:
    """Each endpoint's cumulative incidence, from hazards (..., endpoints, periods)."""
    h = _in_sequence(hazards)
    reach = shifted(np.cumprod(1 - h, axis=-1), 1)
    return _accumulated(np.where(reach == 0, 0, reach * h), hazards.shape[-2])


def incidence_change(hazards: Array, change: Array) -> Array:
    """How `incidence` changes with the hazards. A hazard of exactly 1 cannot change."""
    h, dh = _in_sequence(hazards), _in_sequence(change)
    reach = shifted(np.cumprod(1 - h, axis=-1), 1)
    relative = dh * ratio(1, 1 - h, 0)
    return _accumulated((dh - h * (np.cumsum(relative, axis=-1) - relative)) * reach, hazards.shape[-2])


def incidence_slopes(hazards: Array, endpoint: int, shares: Array, columns: Array) -> Array:
    """How a sum of subjects' incidences changes with each coefficient of one endpoint's logistic hazard.

    `hazards` are (subjects, endpoints, periods). A coefficient's column of the design matrix is the product of
    `shares` (coefficients, subjects), which also hold the subjects' weights, and `columns` (coefficients, subjects or
    1, periods). The result is (coefficients, endpoints, periods).
    """
    h, own = _in_sequence(hazards), hazards[:, endpoint]
    jumps = (h * shifted(np.cumprod(1 - h, axis=-1), 1)).reshape(len(h), -1, hazards.shape[1]).mT
    gains, slopes = jumps[:, endpoint] * (1 - own), np.zeros((len(shares), *hazards.shape[1:]))
    # Baseline terms all have the column 1, and a regime without treatment makes others 0.
    firsts: dict[bytes, int] = {}
    alike = [firsts.setdefault(column.tobytes(), at) for at, column in enumerate(columns)]
    for first in (at for at in firsts.values() if columns[at].any()):
        same, takes = np.equal(alike, first), own * columns[first]
        taken = np.cumsum(takes, axis=-1)
        slopes[same, endpoint] = shares[same] @ (gains * columns[first])
        for at in range(hazards.shape[1]):
            # An endpoint loses what this one took in earlier periods, and in the same one if it comes later.
            slopes[same, at] -= shares[same] @ (jumps[:, at] * (taken if at > endpoint else taken - takes))
    return np.cumsum(slopes, axis=-1)


def drawn(periods: Array, last: int) -> Array:
    """`periods`, and enough others up to `last` to draw a curve."""
    return np.union1d(periods, np.linspace(0, last, min(last + 1, _DRAWN)).round().astype(int))


@dataclass(frozen=True)
class Curves:
    study: PeriodStudy
    grid: Grid
    regimes: Sequence[str]
    periods: Array
    """The periods of the last axis."""
    shown: Array
    """Those among them to report."""
    values: Array

    def __post_init__(self) -> None:
        if self.study.outcome.event:
            object.__setattr__(
                self, "values", np.where(np.abs(self.values - 0.5) > 0.5 - _LIMIT, self.values.round(), self.values)
            )

    def quantities(self) -> dict[str, Array]:
        """Each (resamples, regimes or contrasts, shown periods)."""
        found, gain, free = self._linear(self.values, 1)
        if not self.study.outcome.event:
            return found
        return found | {"hazard": ratio(gain, free), "risk_ratio": ratio(found["risk"][:, 1:], found["risk"][:, :1])}

    def changes(self, change: Array) -> Array:
        """The changes of all quantities, a ratio's on the log scale, (directions, reported numbers)."""
        found, gain, free = self._linear(change, 0)
        if self.study.outcome.event:
            relative = found["risk"] * ratio(1, self._own[0]["risk"])
            hazard = (gain - ratio(*self._own[1:]) * free) * ratio(1, self._own[2])
            found |= {"hazard": hazard, "risk_ratio": relative[:, 1:] - relative[:, :1]}
        return np.concatenate([each.reshape(len(change), np.prod(each.shape[1:])) for each in found.values()], axis=1)

    def rows(self, name: str, variances: Array | None = None) -> list[pl.DataFrame]:
        """`variances` are sums of squared `changes`."""
        contrasts, rows, start = [f"{regime} vs {self.regimes[0]}" for regime in self.regimes[1:]], [], 0
        for quantity, values in self.quantities().items():
            groups = contrasts if quantity.endswith(("_difference", "_ratio")) else self.regimes
            known, count = np.tile(self._known(quantity), len(groups)), len(groups) * len(self.shown)
            errors = None if variances is None else np.sqrt(variances[start : start + count])[known]
            labels, times = (
                np.repeat(groups, len(self.shown))[known],
                np.tile(self.grid.times[self.shown], len(groups))[known],
            )
            numbers, scale = values.reshape(len(values), count)[:, known], _SCALES.get(quantity, "linear")
            if self.study.outcome.event and not quantity.endswith("_ratio"):
                noise = _LIMIT / 100
                numbers, errors = (
                    numbers * (np.abs(numbers) > noise),
                    None if errors is None else errors * (errors > noise),
                )
            rows.append(estimates(name, quantity, numbers, errors, group=labels.tolist(), time=times, scale=scale))
            start += count
        return rows

    def output(self, name: str, variances: Array, asked: Array) -> Output:
        """The estimates at the periods that were asked for; and whole risk curves as a table, if more are shown."""
        rows = stacked(self.rows(name, variances))
        if len(asked) == len(self.shown):
            return Output([rows])
        curves = rows.filter(quantity="risk").select("analysis", "group", "time", "estimate", "lower", "upper")
        table = Table("curves", "Risk curves between the times asked for", curves, "Intervals are analytic.")
        return Output(
            [rows.filter(pl.col("time").is_in(self.grid.times[asked].astype(float).tolist()))], tables=[table]
        )

    @cached_property
    def _own(self) -> tuple[dict[str, Array], Array, Array]:
        return self._linear(self.values, 1)

    def _linear(self, f: Array, whole: int) -> tuple[dict[str, Array], Array, Array]:
        """The quantities that are linear in `f`, and the hazard's two halves. `whole` is 1, or 0 for changes."""
        at, outcome = np.searchsorted(self.periods, self.shown), self.study.outcome
        if not outcome.event:
            return {"mean": f[:, :, 0, at], "mean_difference": f[:, 1:, 0, at] - f[:, :1, 0, at]}, f, f
        own, free = f[:, :, self.study.events.index(outcome.event)], whole - f.sum(axis=2)
        found = {"risk": own[..., at], "restricted_mean": self.grid.step * np.cumsum(free, axis=-1)[..., at]}
        found |= {f"{name}_difference": each[:, 1:] - each[:, :1] for name, each in found.items()}
        if outcome.competing:
            found["competing_risk"] = f[:, :, self.study.events.index(outcome.competing), at]
        return found, own[..., at] - np.where(at > 0, own[..., at - 1], 0), np.where(at > 0, free[..., at - 1], whole)

    def _known(self, quantity: str) -> Array:
        """A hazard needs the period before, and a restricted mean all earlier ones."""
        if quantity == "hazard":
            return np.asarray((self.shown == 0) | np.isin(self.shown - 1, self.periods))
        complete = np.searchsorted(self.periods, self.shown) == self.shown
        return np.asarray(complete | (not quantity.startswith("restricted_mean")))


def _in_sequence(x: Array) -> Array:
    return x.mT.reshape(*x.shape[:-2], x.shape[-1] * x.shape[-2])


def _accumulated(jumps: Array, endpoints: int) -> Array:
    return np.cumsum(jumps.reshape(*jumps.shape[:-1], jumps.shape[-1] // endpoints, endpoints).mT, axis=-1)
