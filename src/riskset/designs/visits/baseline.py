"""The table of baseline variables by arm and dropout."""

from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Units
from riskset.cohort.visits.cohort import MAX_LEVELS, Cohort
from riskset.cohort.visits.schedule import ARM, LEFT, VISIT, plain_levels
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import column
from riskset.language.values import is_text
from riskset.numerics.arrays import Array
from riskset.results import Table
from riskset.spec.visits.study import VisitStudy


def baseline_table(cohort: Cohort) -> list[Table]:
    """Each baseline variable by arm, among those who attend the last visit and those who do not."""
    study = cohort.study
    private = (study.treatment.column, study.data.subject, study.data.cluster)
    rows = []
    for name in (name for name in study.timing.baseline if name not in private):
        sums = cohort.rows.total(partial(_baseline_sums, study, name), cohort.sample.units)
        levels = sorted({level for level, _, _ in sums})
        groups = sorted({(arm, left) for _, arm, left in sums})
        # Text with a value for nearly everyone names people, and is no factor.
        for level in levels if len(levels) <= min(MAX_LEVELS, cohort.sample.subjects / 2) else ():
            for arm, left in groups:
                size, weight = sum(sums.get((each, arm, left), np.zeros(4)) for each in levels)[:2]  # type: ignore[index]
                mean, square = sums.get((level, arm, left), np.zeros(4))[2:] / weight
                sd = None if level else float(np.sqrt(max(square - mean**2, 0)))
                labels = str(name), level or None, cohort.arms[arm], "missed" if left else "seen"
                rows.append((*labels, int(size), float(mean), sd))
    schema = dict.fromkeys(["variable", "level", "arm", "last_visit"], pl.String()) | {"subjects": pl.Int64()}
    frame = pl.DataFrame(rows, schema | dict.fromkeys(["mean", "sd"], pl.Float64()), orient="row")
    note = "A level's mean is its share. Empty cells are left out."
    return [Table("baseline", "Baseline variables by arm and dropout", frame, note)] if rows else []


def _baseline_sums(
    study: VisitStudy, name: str, frame: pl.DataFrame, units: Units
) -> dict[tuple[str, int, bool], Array]:
    first = frame[VISIT] == 0
    values = plain_levels(Evaluator(frame, study.scope)(column(name)).filter(first), name)
    level, x = (pl.lit(values), pl.lit(1.0)) if is_text(values) else (pl.lit(""), pl.lit(values))
    table = frame.select(ARM, LEFT).filter(first).with_columns(level=level, x=x, w=pl.Series(units.sampling))
    w, x = pl.col("w"), pl.col("x")
    sums = table.drop_nulls().filter(x.is_finite()).group_by("level", ARM, LEFT)
    cells = sums.agg(pl.len(), w.sum(), first=(w * x).sum(), second=(w * x * x).sum())
    return {(level, arm, left): np.array(rest) for level, arm, left, *rest in cells.iter_rows()}
