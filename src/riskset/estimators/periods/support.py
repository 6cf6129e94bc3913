"""How much the weighted data hold in each period, overall or for each regime."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import polars as pl

from riskset.audit.rules.weights import audit_weights
from riskset.cohort.periods.cohort import Cohort
from riskset.estimators.output import Output
from riskset.estimators.periods.rows import cells
from riskset.estimators.periods.weights import Copies, Weights
from riskset.numerics.arrays import Array, ratio
from riskset.results import Table, estimates


@dataclass(frozen=True)
class _Tally:
    """Sums and extremes of the weights, each (regimes, periods)."""

    sums: dict[str, Array]
    least: Array
    most: Array

    def __add__(self, other: "_Tally") -> "_Tally":
        sums = {name: total + other.sums[name] for name, total in self.sums.items()}
        return _Tally(sums, np.fmin(self.least, other.least), np.fmax(self.most, other.most))

    def overall(self) -> "_Tally":
        sums = {name: total.sum(axis=1, keepdims=True) for name, total in self.sums.items()}
        return _Tally(sums, self.least.min(axis=1, keepdims=True), self.most.max(axis=1, keepdims=True))

    def summaries(self) -> dict[str, Array]:
        n, total, squares = self.sums["rows"], self.sums["weight"], self.sums["square"]
        spread = np.where(self.least == self.most, 0, np.maximum(squares - ratio(total**2, n, 0), 0))
        return {
            "mean": ratio(total, n),
            "sd": np.sqrt(ratio(spread, np.maximum(n - 1, 0))),
            "min": self.least,
            "max": self.most,
            "effective_size": ratio(total**2, squares),
            "share_capped": ratio(self.sums["capped"], n),
        }


def describe_weights(cohort: Cohort, weights: Weights) -> Output:
    """The `weights` rows of the estimates."""
    tally, truncated = _tally(cohort, weights), cohort.study.weights.truncate
    seen = tally.sums["rows"][0] > 0
    rows = [
        estimates("weights", quantity, values[0, at], time=time, scale="count")
        for each, at, time in ((tally.overall(), slice(None), None), (tally, seen, cohort.grid.times[seen]))
        for quantity, values in each.summaries().items()
        if truncated or quantity != "share_capped"
    ]
    return Output(rows) + _audited(cohort, "the weights", [""], tally)


def describe_support(cohort: Cohort, name: str, weights: Weights, periods: Array) -> Output:
    """A follower-based analysis's own weights: in the estimates at `periods`, and in a table up to the last of them."""
    tally, regimes, times = _tally(cohort, weights, periods[-1] + 1), weights.weighting.regimes, cohort.grid.times
    summaries = tally.summaries()
    columns = {
        "followers": tally.sums["rows"],
        **({"events": tally.sums["events"]} if cohort.study.outcome.event else {}),
        **{f"{quantity}_weight": summaries[quantity] for quantity in ("mean", "max")},
        **{quantity: summaries[quantity] for quantity in ("effective_size", "share_capped")},
    }
    rows = [
        estimates(name, quantity, values[at, periods], group=regime, time=times[periods], scale="count")
        for quantity, values in columns.items()
        for at, regime in enumerate(regimes)
    ]
    used = np.arange(weights.weighting.since, periods[-1] + 1)
    keys = {"analysis": str(name), "regime": np.repeat(regimes, len(used)), "time": np.tile(times[used], len(regimes))}
    table = pl.DataFrame(keys | {key: values[:, used].ravel() for key, values in columns.items()}, nan_to_null=True)
    labels = [f" under `{regime}`" for regime in regimes]
    audited = _audited(cohort, f"the weights of `{name}`", labels, tally)
    return Output(rows, tables=[Table("support", "Support by regime and time", table)]) + audited


def count_followers(cohort: Cohort, name: str, periods: Array) -> Output:
    """For an analysis that rests on a model, and not on them."""
    regimes, times = cohort.study.regimes_of(cohort.study.analyses[name]), cohort.grid.times[periods]
    count = partial(estimates, name, "followers", time=times, scale="count")
    return Output([count(cohort.counts["followers", regime][periods], group=regime) for regime in regimes])


def _audited(cohort: Cohort, owner: str, labels: list[str], tally: _Tally) -> Output:
    sums, effective = tally.sums, tally.summaries()["effective_size"]
    removed = ratio(sums["removed"].sum(axis=1), (sums["weight"] + sums["removed"]).sum(axis=1), 0)
    audits = (
        audit_weights(cohort.study, owner + label, cohort.grid.times, sums["rows"][at], effective[at], removed[at])
        for at, label in enumerate(labels)
    )
    return Output(audit=reduce(lambda a, b: a + b, audits))


def _tally(cohort: Cohort, weights: Weights, periods: int | None = None) -> _Tally:
    regimes, size = weights.weighting.regimes, cohort.grid.size
    event, capped = cohort.study.outcome.event if regimes else None, weights.values is not weights.raw
    count = partial(_tally_part, (len(regimes) or 1, size), periods or size, event, capped)
    return cohort.rows.total(count, weights.copies, weights.raw, weights.values)


def _tally_part(
    shape: tuple[int, int],
    periods: int,
    event: str | None,
    capped: bool,
    frame: pl.DataFrame,
    copies: Copies,
    raw: Array,
    values: Array,
) -> _Tally:
    cell, w = copies.cells(frame, shape[1]), values[0]
    least, most = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.minimum.at(least.reshape(-1), cell, w)
    np.maximum.at(most.reshape(-1), cell, w)
    terms = {"rows": None, "weight": w, "square": w * w}
    terms |= {"events": cells(frame, event, copies.rows)} if event else {}
    terms |= {"capped": w != raw[0], "removed": np.maximum(raw[0] - w, 0)} if capped else {}
    used = np.arange(shape[1]) < periods
    sums = {name: np.bincount(cell, x, least.size).reshape(shape) * used for name, x in terms.items()}
    return _Tally(dict.fromkeys(["capped", "removed"], np.zeros(shape)) | sums, least, most)
