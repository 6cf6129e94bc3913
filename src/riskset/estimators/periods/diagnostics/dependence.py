"""Whether the treatment model's residuals agree within clusters.

U sums r_i r_j over the pairs of a group: a cluster's decisions in one period, or its subjects' totals over time. Under
a correct model U has mean 0. With few, large clusters it is skewed, so it is referred to the gamma distribution that
has its variance and a bound on its third cumulant.
"""

import numpy as np
import polars as pl

from riskset.audit.findings import Audit, ran
from riskset.audit.rules.diagnostics import DEPENDENT_ASSIGNMENTS
from riskset.cohort.sample import Units
from riskset.estimators.periods.diagnostics.decisions import Decisions
from riskset.estimators.periods.rows import cells
from riskset.language.layout import SUBJECT
from riskset.numerics.arrays import Array, ratio, run_starts
from riskset.results import Table
from riskset.spec.periods.study import PeriodStudy

CRITICAL = 3.5
"""In standard normal units, one-sided: a term for each cluster makes residuals disagree, and does no harm."""
MATERIAL = 0.01
"""The least correlation that is warned of."""
PAIRS = ("in the same period", "over all periods")


def tally(frame: pl.DataFrame, decisions: Decisions, units: Units) -> Array:
    """U, its variance, its third cumulant and its value under a correlation of 1, (4, levels - 1, PAIRS)."""
    found = np.zeros((4, len(decisions.fitted), len(PAIRS)))
    if not len(subject := cells(frame, SUBJECT, decisions.rows)):
        return found
    starts = run_starts(subject)
    cluster, period = units.cluster[subject[starts]].astype(np.intp), decisions.period
    # Each cluster gets one cell for each period that it spans.
    leaders = run_starts(cluster)
    first, last = (extreme.reduceat(period, starts[leaders]).astype(np.intp) for extreme in (np.minimum, np.maximum))
    offsets = np.cumsum(last - first + 1) - last - 1
    cell = offsets.repeat(np.diff(starts[leaders], append=len(period))) + period
    if cell.max() > 4 * len(cell):
        cell = np.unique(cell, return_inverse=True)[1]
    for at, p in enumerate(decisions.fitted):
        residual, variance = (decisions.level == at + 1) - p, p * (1 - p)
        third = variance
        if (w := decisions.weight) is not None:
            # The sample may be chosen by treatment, and the squared residual allows for that.
            residual, variance = residual * w, np.maximum(variance, residual**2) * w * w
            third = variance * w
        found[:, at, 0] = _cumulants(cell, residual, variance, third * np.abs(1 - 2 * p))
        totals = (np.add.reduceat(x, starts) for x in (residual, variance, third))
        found[:, at, 1] = _cumulants(cluster, *totals)
    return found


def _cumulants(group: Array, residual: Array, variance: Array, third: Array) -> list[float]:
    """Sums over pairs and triples are largest when a group's members are alike, and are taken so."""
    others = np.maximum(np.bincount(group) - 1.0, 0)
    total, spread, skew = (np.bincount(group, x) for x in (residual, variance, third))
    share = others / (others + 1)
    pairs = spread * spread * share
    return [
        (total @ total - residual @ residual) / 2,
        pairs.sum() / 2,
        (skew * share) @ skew / 2 + (pairs * spread) @ (2 * share - 1),
        others @ spread / 2,
    ]


def dependence(study: PeriodStudy, sums: Array) -> tuple[Audit, Table]:
    u, variance, third, perfect = sums
    z, skew = ratio(u, np.sqrt(variance), 0), np.maximum(ratio(third, variance**1.5, 1), 1e-6)
    # Wilson and Hilferty's cube root.
    normal = np.where(variance > 1e-12, 6 / skew * (np.cbrt(1 + z * skew / 2) - 1) + skew / 6, 0)
    normal, correlation = np.minimum(normal, z), np.clip(ratio(u, perfect, 0), -1, 1)
    levels, findings = study.treatment.levels[1:], []
    if (alarms := (normal > CRITICAL) & (correlation > MATERIAL)).any():
        at = np.unravel_index(np.argmax(normal * alarms), alarms.shape)
        message = (
            f"decisions within a `{study.data.cluster}` agree beyond what the treatment model explains: "
            f"their residuals have a correlation of {correlation[at]:.2f} {PAIRS[at[1]]}"
        )
        findings.append(DEPENDENT_ASSIGNMENTS.finding(study, message, study.locate("treatment", "model")))
    keys = {"level": np.repeat(levels, len(PAIRS)), "pairs": PAIRS * len(levels)}
    frame = pl.DataFrame(keys | {"correlation": correlation.ravel(), "z": normal.ravel()})
    note = f"Of the treatment model's residuals, between subjects of one cluster. A z over {CRITICAL} is beyond chance."
    return ran([DEPENDENT_ASSIGNMENTS], findings), Table("dependence", "Dependence within clusters", frame, note)
