"""Covariate balance between the levels of treatment, in each period, before and after weighting."""

import numpy as np
import polars as pl

from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.periods.factors import numbered_levels
from riskset.estimators.periods.diagnostics.decisions import Decisions
from riskset.language.layout import DECIDES
from riskset.language.syntax import Node
from riskset.language.values import as_days, is_date, is_text, show
from riskset.numerics.arrays import Array, ratio
from riskset.results import Table

MAX_LEVELS = 50

Sums = dict[tuple[str, str], Array]
"""By covariate and level: the sums of x, of x^2 and of x / P(treatment given), (3, periods, treatment levels)."""
_ONE = ("", "")


def tally(inputs: dict[Node, bool], periods: int, frame: pl.DataFrame, decisions: Decisions) -> Sums:
    shape, w = (periods, len(decisions.fitted) + 1), decisions.weight
    size, cell = shape[0] * shape[1], decisions.period.astype(np.intp) * shape[1] + decisions.level
    inverse = (1 if w is None else w) / decisions.observed

    def total(*terms: Array | None) -> Array:
        return np.array([np.bincount(cell, x, size) for x in terms], float).reshape(len(terms), *shape)

    sums = {_ONE: total(w, inverse)[[0, 0, 1]]}
    for node, declared in inputs.items() if len(cell) else ():
        values = frame[node.key]
        if declared or is_text(values):
            levels, codes = numbered_levels(values, frame[DECIDES], node)
            cells = codes.to_numpy()[decisions.rows].astype(np.intp) * size + cell
            counts = np.array([np.bincount(cells, x, len(levels) * size) for x in (w, inverse)], float)
            found = counts.reshape(2, len(levels), *shape)[[0, 0, 1]].swapaxes(0, 1)
            sums |= {(node.text, show(level)): x for level, x in zip(levels, found, strict=True)}
        else:
            x = (as_days(values) if is_date(values) else values.cast(pl.Float64)).to_numpy()[decisions.rows]
            weighted = x if w is None else x * w
            sums[node.text, ""] = total(weighted, weighted * x, x * inverse)
    return sums


def balance_table(cohort: Cohort, inputs: dict[Node, bool], sums: Sums) -> Table:
    frames = []
    for node in inputs:
        keys = sorted(key for key in sums if key[0] == node.text)
        for name, label in keys if len(keys) <= MAX_LEVELS else ():
            mean, square, weighted = ratio(sums[name, label], sums[_ONE])
            variance = np.where(square - mean**2 > 1e-12 * square, square - mean**2, 0)
            for at, level in enumerate(cohort.study.treatment.levels[1:], 1):
                spread = np.sqrt((variance[:, at] + variance[:, 0]) / 2)
                before, after = (ratio(x[:, at] - x[:, 0], spread) for x in (mean, weighted))
                keyed = {
                    "covariate": f"{name}[{label}]" if label else name,
                    "level": str(level),
                    "time": cohort.grid.times,
                }
                frames.append(pl.DataFrame(keyed | {"before": before, "after": after}).drop_nans())
    note = (
        "Standardised mean differences from the reference level, among eligible decisions. "
        "The weight is 1 over the probability of that period's treatment."
    )
    return Table("balance", "Balance before and after weighting", pl.concat(frames or [pl.DataFrame()]), note)
