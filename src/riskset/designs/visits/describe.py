"""What a cohort of scheduled visits shows without a model."""

from collections import Counter
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Units
from riskset.cohort.subjects import FILE, UNSELECTED, failing
from riskset.cohort.visits.cohort import Cohort
from riskset.cohort.visits.schedule import ARM, IN_STUDY, SEEN, by_visit
from riskset.estimators.output import Output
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
