"""Observed against fitted treatment, among eligible decisions, by time and by fitted probability.

For n independent decisions with mean probability p, a share q or further from p has probability at most
exp(-n KL(q, p)) (Hoeffding). Unlike a normal test, that holds for rare treatments and small groups too.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from riskset.audit.findings import Audit, ran
from riskset.audit.rules.diagnostics import POOR_CALIBRATION
from riskset.cohort.periods.cohort import Cohort
from riskset.estimators.periods.diagnostics.decisions import Decisions
from riskset.numerics.arrays import Array, ratio
from riskset.results import Table

FALSE_ALARMS = 0.01
"""A bound on the share of correct models that are warned of."""
MATERIAL = 1.5
"""Large data can prove a misfit that is too small to matter. This is the least odds ratio that does."""

_SPANS, _BANDS = 128, 56
_FIRST_BAND = int(np.float32(2.0**-14).view(np.int32)) >> 22
_ODDS = ((np.arange(_BANDS + 1, dtype=np.int32) + _FIRST_BAND) << 22).view(np.float32).astype(float)
_EDGES = np.concatenate([[0], (_ODDS / (1 + _ODDS))[1:-1], [1]])


def tally(periods: int, decisions: Decisions) -> Array:
    """Sums of 1, w, w p and w^2, (4, levels - 1, spans of time, bands of p, whether given)."""
    span, w = _span(periods), decisions.weight
    shape, found = (-(-periods // span), _BANDS, 2), []
    time = (decisions.period if span == 1 else decisions.period // np.int32(span)).astype(np.int32) * _BANDS
    for level, p in enumerate(decisions.fitted, 1):
        # The leading bits of a float grow as its logarithm, and give bands of log odds without taking one.
        single = p.astype(np.float32)
        band = (single / (np.float32(1.0000001) - single)).view(np.int32) >> 22
        cell = ((np.clip(band - _FIRST_BAND, 0, _BANDS - 1) + time) * 2 + (decisions.level == level)).astype(np.intp)
        terms = [None, p] if w is None else [None, w, w * p, w * w]
        sums = [np.bincount(cell, x, int(np.prod(shape))).reshape(shape) for x in terms]
        found.append([sums[at] for at in ((0, 0, 1, 0) if w is None else range(4))])
    return np.array(found, float).swapaxes(0, 1)


def _span(periods: int) -> int:
    return -(-periods // _SPANS)


@dataclass(frozen=True)
class _Groups:
    """Some groups of one level's decisions, each from `first` to `last` on the scale of time or of probability."""

    first: Array
    last: Array
    sums: Array
    """As `tally` has them, (4, groups, whether given)."""

    @property
    def observed(self) -> Array:
        return ratio(self.sums[1, :, 1], self.sums[1].sum(axis=1), 0)

    @property
    def fitted(self) -> Array:
        return ratio(self.sums[2].sum(axis=1), self.sums[1].sum(axis=1), 0)

    def surprise(self) -> Array:
        """n KL, with the effective n under sampling weights; 0 where the misfit is not material."""
        q, p = (np.clip(x, 1e-9, 1 - 1e-9) for x in (self.observed, self.fitted))
        weights, squares = self.sums[1], self.sums[3]
        # Sampling may depend on treatment, and a small group may lack the heavier level by chance. So take the heaviest
        # typical weight of either level, in the group or in all.
        typical = np.maximum(ratio(squares, weights, 0), ratio(squares.sum(axis=0), weights.sum(axis=0), 0))
        size = ratio(weights.sum(axis=1), typical.max(axis=1), 0)
        divergence = q * np.log(q / p) + (1 - q) * np.log((1 - q) / (1 - p))
        return np.asarray(size * divergence * (np.abs(np.log(q / (1 - q) * (1 - p) / p)) > np.log(MATERIAL)))

    def frame(self, level: str, scale: str) -> pl.DataFrame:
        ends = {scale: self.first} if (self.first == self.last).all() else {"from": self.first, "to": self.last}
        columns = {"decisions": self.sums[0].sum(axis=1).astype(int), "observed": self.observed, "fitted": self.fitted}
        return pl.DataFrame({"level": str(level), **ends, **columns}).filter(pl.col("decisions") > 0)


def _grouped(sums: Array, first: Array, last: Array, count: int | None = None) -> _Groups:
    """Neighbours merged into about `count` groups of equal size."""
    if count is None:
        return _Groups(first, last, sums)
    sizes = sums[0].sum(axis=1)
    starts = np.unique((np.cumsum(sizes) - sizes) * count // (sizes.sum() + 1), return_index=True)[1]
    return _Groups(first[starts], last[np.append(starts[1:], len(last)) - 1], np.add.reduceat(sums, starts, axis=1))


def _views(cohort: Cohort, sums: Array) -> Iterator[tuple[str, list[_Groups], list[_Groups]]]:
    """For each level, its groups by time and by probability, the finest first."""
    times, span = cohort.grid.times, _span(cohort.grid.size)
    first, last = times[::span], np.append(times[span - 1 : -1 : span], times[-1])
    for level, cells in zip(cohort.study.treatment.levels[1:], sums.swapaxes(0, 1), strict=True):
        by_time = [_grouped(cells.sum(axis=2), first, last, count) for count in (None, 4)]
        yield level, by_time, [_grouped(cells.sum(axis=1), _EDGES[:-1], _EDGES[1:], count) for count in (10, None)]


def audit_calibration(cohort: Cohort, sums: Array) -> Audit:
    study, worst, tests = cohort.study, (0.0, ""), 0
    for level, by_time, by_chance in _views(cohort, sums):
        for groups, scale in [(x, f"`{study.timing.index}`") for x in by_time] + [(x, "it") for x in by_chance]:
            surprise = groups.surprise()
            at, tests = surprise.argmax(), tests + int((groups.sums[0].sum(axis=1) > 0).sum())
            ends = dict.fromkeys(
                f"{100 * x[at]:.3g}%" if scale == "it" else str(x[at]) for x in (groups.first, groups.last)
            )
            message = (
                f"the fitted probability that `{study.treatment.column}` is {level} averages {groups.fitted[at]:.1%} "
                f"where {scale} is {' to '.join(ends)}, but {groups.observed[at]:.1%} is observed"
            )
            worst = max(worst, (surprise[at], message))
    poor = worst[0] > np.log(2 * max(tests, 1) / FALSE_ALARMS)
    return ran(
        [POOR_CALIBRATION], [POOR_CALIBRATION.finding(study, worst[1], study.locate("treatment", "model"))] * int(poor)
    )


def calibration_tables(cohort: Cohort, sums: Array) -> list[Table]:
    views, note = (
        list(_views(cohort, sums)),
        "Among eligible decisions: the share given the level, and its mean probability.",
    )
    by_time = pl.concat(groups[0].frame(level, "time") for level, groups, _ in views)
    by_chance = pl.concat(groups[0].frame(level, "probability") for level, _, groups in views)
    overlap = pl.concat(
        pl.DataFrame(
            {"level": str(level), "from": x.first, "to": x.last, "given": x.sums[0, :, 1], "not_given": x.sums[0, :, 0]}
        )
        for level, _, (_, x) in views
    )
    overlap = overlap.cast({"given": int, "not_given": int}).filter(pl.col("given") + pl.col("not_given") > 0)
    return [
        Table("calibration", "Calibration by time", by_time, note),
        Table("calibration_by_probability", "Calibration by fitted probability", by_chance, note),
        Table("overlap", "Overlap", overlap, "Eligible decisions, by their fitted probability of the level."),
    ]
