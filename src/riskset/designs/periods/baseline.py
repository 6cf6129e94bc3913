"""The entered subjects' characteristics at the start, by the first treatment."""

from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.periods.columns import LEVEL, REACHED
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED
from riskset.language.syntax import column
from riskset.language.values import is_date, is_text, show
from riskset.numerics.arrays import Array, ratio
from riskset.results import Table
from riskset.spec.periods.study import PeriodStudy

MAX_LEVELS = 20
"""Text with more values than this may identify people, and is not listed."""

_Sums = dict[tuple[str, str, str], Array]
"""By variable, statistic and level: a sum for each first treatment, and last for those who have none."""


def baseline_table(cohort: Cohort) -> Table:
    study = cohort.study
    before = (name for names in study.timing.order[: study.decision_place] for name in names)
    hidden = {*study.stops, *study.endpoints, study.data.subject, study.data.cluster}
    names = [name for name in [*study.timing.baseline, *before] if name not in hidden]
    found = cohort.rows.total(partial(_sums, study, names))
    sums = {key: np.array([x.sum(), *x[:-1]]) for key, x in found.items()}
    rows = [["subjects", *(f"{size:,.0f}" for size in sums["", "subjects", ""])]]
    rows += [row for name in names for row in _described(name, sums)]
    header = ["variable", "all", *(f"{study.treatment.column} = {level}" for level in study.treatment.levels)]
    note = "Unweighted, in each subject's first period, by the treatment in that period."
    return Table("baseline", "Baseline characteristics", pl.DataFrame(rows, header, orient="row"), note)


def _sums(study: PeriodStudy, names: list[str], frame: pl.DataFrame) -> _Sums:
    values, first, size = Evaluator(frame, study.scope), frame[FOLLOWED] == 0, len(study.treatment.levels)
    group = frame.select(pl.when(REACHED).then(LEVEL).fill_null(size)).to_series().filter(first).to_numpy()

    def total(x: pl.Series) -> Array:
        return np.bincount(group, x.cast(pl.Float64).fill_null(0).to_numpy(), size + 1)

    sums = {("", "subjects", ""): np.bincount(group, minlength=size + 1)}
    for name in names:
        x = values(column(name)).filter(first)
        if is_date(x) or not x.count():
            continue
        if is_text(x):
            levels = x.drop_nulls().unique().head(MAX_LEVELS + 1)
            sums |= {(name, "level", str(level)): total(x == level) for level in levels}
        else:
            x = x.cast(pl.Float64).set(~x.cast(pl.Float64).is_finite().fill_null(True), None)
            terms = {"sum": x, "square": x * x, "other": (x != 0) & (x != 1)}
            sums |= {(name, key, ""): total(y) for key, y in terms.items()}
        sums[name, "recorded", ""] = total(x.is_not_null())
    return sums


def _described(name: str, sums: _Sums) -> list[list[str]]:
    if (n := sums.get((name, "recorded", ""))) is None:
        return []

    def shares(label: str, counts: Array, of: Array) -> list[str]:
        return [f"{label}, n (%)", *(f"{x:,.0f} ({x / y:.1%})" if y else "" for x, y in zip(counts, of, strict=True))]

    if levels := sorted(level for variable, kind, level in sums if (variable, kind) == (name, "level")):
        rows = [shares(f"{name} = {show(x)}", sums[name, "level", x], n) for x in levels if len(levels) <= MAX_LEVELS]
    elif not sums[name, "other", ""].any():
        rows = [shares(name, sums[name, "sum", ""], n)]
    else:
        means = ratio(sums[name, "sum", ""], n)
        spreads = np.sqrt(ratio(np.maximum(sums[name, "square", ""] - n * means**2, 0), np.maximum(n - 1, 0)))
        cells = (
            "" if np.isnan(mean) else f"{mean:.4g}" + ("" if np.isnan(spread) else f" ({spread:.3g})")
            for mean, spread in zip(means, spreads, strict=True)
        )
        rows = [[f"{name}, mean (SD)", *cells]]
    everyone = sums["", "subjects", ""]
    return [*rows, shares(f"{name} missing", everyone - n, everyone)] if (everyone > n).any() else rows
