"""What a cohort of scheduled visits shows without a model."""

from collections import Counter
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Units
from riskset.cohort.subjects import FILE, UNSELECTED, failing
from riskset.cohort.visits.cohort import MAX_LEVELS, Cohort
from riskset.cohort.visits.schedule import ARM, IN_STUDY, LEFT, SEEN, VISIT, by_visit, plain_levels
from riskset.estimators.output import Output
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import column
from riskset.language.values import is_text
from riskset.numerics.arrays import Array, ratio, sum_by
from riskset.results import Table, estimates
from riskset.spec.visits.study import VisitStudy

MAX_PATTERNS = 20


def attrition(study: VisitStudy, unselected: int, excluded: dict[str, int], entered: int, left: int) -> Table:
    """`subjects` is how many leave at a step, and `remaining` how many go on."""
    steps = [("entry", FILE, 0), *[("entry", UNSELECTED, unselected)] * bool(study.data.where)]
    steps += [("entry", failing(name), size) for name, size in excluded.items()]
    frame = pl.DataFrame(
        [*steps, ("follow-up", "missed the last visit", left)], ["stage", "step", "subjects"], orient="row"
    )
    frame = frame.with_columns(remaining=entered + unselected + sum(excluded.values()) - pl.col("subjects").cum_sum())
    return Table("attrition", "Attrition", frame, "A subject counts under the first step that applies.")


def count_visits(cohort: Cohort) -> Output:
    study, arms, times = cohort.study, cohort.arms, cohort.study.timing.visits
    size, seen, in_study, weight, total = cohort.rows.total(partial(_counts, study, len(arms)), cohort.sample.units)
    count = partial(estimates, "cohort", scale="count")
    rows = [
        count("subjects", cohort.sample.subjects),
        count("rows", seen.sum()),
        count("subjects", size[0], group=arms),
    ]
    for quantity, values in (("seen", seen), ("in_study", in_study), ("observed_mean", ratio(total, weight))):
        rows += [count(quantity, values[:, at], group=arm, time=times) for at, arm in enumerate(arms)]
    notes = []
    if unseen := int((size[0] - in_study[0]).sum()):
        notes.append(f"{unseen:,} subjects have no outcome at any visit; the means are standardised over them too")
    return Output(rows, tables=[_patterns(cohort)], notes=notes)


def _counts(study: VisitStudy, arms: int, frame: pl.DataFrame, units: Units) -> Array:
    count = len(study.timing.visits)
    seen, in_study, y = (
        by_visit(x, count) for x in frame.select(SEEN, IN_STUDY, pl.col(study.outcome.value).fill_null(0))
    )
    terms = np.array([np.ones_like(y), seen, in_study, seen * units.sampling, y * units.sampling])
    return sum_by(terms, frame[ARM].to_numpy()[::count], arms)


def _patterns(cohort: Cohort) -> Table:
    count = len(cohort.study.timing.visits)

    def tally(frame: pl.DataFrame) -> dict[tuple[int, str], int]:
        marks = np.where(frame[SEEN].to_numpy(), b"x", b".").view(f"S{count}").astype(str)
        return dict(Counter(zip(frame[ARM].gather_every(count).to_list(), marks.tolist(), strict=True)))

    found, rows = cohort.rows.total(tally), []
    for at, arm in enumerate(cohort.arms):
        sizes = sorted(((-size, marks) for (own, marks), size in found.items() if own == at))
        rows += [(arm, marks, -size) for size, marks in sizes[:MAX_PATTERNS]]
        rows += [(arm, "other", -sum(size for size, _ in sizes[MAX_PATTERNS:]))] * (len(sizes) > MAX_PATTERNS)
    frame = pl.DataFrame(rows, ["arm", "pattern", "subjects"], orient="row")
    frame = frame.with_columns(share=pl.col("subjects") / pl.col("subjects").sum().over("arm"))
    return Table("response_patterns", "Response patterns by arm", frame, "Each visit is x if seen and . if missed.")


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
