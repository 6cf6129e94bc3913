"""The audit's counts as tables: who is at risk and eligible, and where every subject, row and event went."""

from itertools import pairwise

import numpy as np
import polars as pl

from riskset.audit.rules.support import sudden_drops
from riskset.cohort.periods import flow
from riskset.cohort.periods.cohort import Counts
from riskset.cohort.periods.factors import FactorCounts
from riskset.cohort.periods.grid import Grid
from riskset.cohort.subjects import FILE, failing
from riskset.language.values import show
from riskset.numerics.arrays import Array
from riskset.results import Table
from riskset.spec.periods.study import PeriodStudy


def count_tables(
    study: PeriodStudy, grid: Grid, counts: Counts, factors: FactorCounts, steps: flow.Flow, models: flow.Flow
) -> list[Table]:
    tables = [_reconciliation(study, steps, models), _attrition(study, counts, steps), _by_time(study, grid, counts)]
    return [*tables, _by_factor(study, factors)] if factors else tables


def removed(steps: flow.Flow) -> flow.Flow:
    """What each step takes out."""
    return {name: steps[before] - steps[name] for before, name in pairwise(steps)}


def _denominators(study: PeriodStudy, counts: Counts) -> dict[str, Array]:
    return {
        "at_risk": counts["reached", ""],
        "ineligible": counts["ineligible", ""],
        "eligible": counts["decisions", ""] + counts["unrecorded", ""],
        "unrecorded": counts["unrecorded", ""],
        **{f"assigned.{level}": counts["assigned", level] for level in study.treatment.levels},
    }


def _by_time(study: PeriodStudy, grid: Grid, counts: Counts) -> Table:
    drops = sudden_drops(counts)
    columns = {
        "time": grid.times,
        **_denominators(study, counts),
        **{f"ended.{name}": counts["ended", name] for name in study.stops},
        "sudden_drop": pl.Series([drops.get(at) for at in range(grid.size)], dtype=pl.String),
    }
    note = f"Those at risk are still followed when `{study.treatment.column}` is decided."
    return Table("denominators", "Denominators by time", pl.DataFrame(columns), note)


def _by_factor(study: PeriodStudy, factors: FactorCounts) -> Table:
    rows = [
        {"factor": name, "level": show(level), **{key: int(x) for key, x in _denominators(study, found).items()}}
        for (name, level), found in sorted(factors.items())
    ]
    return Table("denominators_by_factor", "Denominators by the treatment model's factors", pl.DataFrame(rows))


def _reconciliation(study: PeriodStudy, steps: flow.Flow, models: flow.Flow) -> Table:
    losses = {name: -lost for name, lost in removed(steps).items() if lost.any()}
    lines = {FILE: steps[FILE], **losses, "in the cohort": steps[flow.AFTER_FOLLOW_UP], **models}
    sizes = np.array(list(lines.values()))
    frame = pl.DataFrame({"step": list(lines), "subjects": sizes[:, 0], "rows": sizes[:, 1], "events": sizes[:, 2]})
    note = "Below the cohort are the rows that its models are fitted on."
    note += f" Events are rows in which `{study.outcome.event}` is 1." if study.outcome.event else ""
    note += " Wide data count one row for each period." if study.data.wide else ""
    return Table("reconciliation", "From the data to the models", frame if study.outcome.event else frame[:, :3], note)


def _attrition(study: PeriodStudy, counts: Counts, steps: flow.Flow) -> Table:
    """`subjects` is how many leave at a step, and `remaining` how many go on."""
    criteria, entered = list(map(failing, study.eligibility.entry)), int(steps[flow.AFTER_FOLLOW_UP][0])
    rows = [("entry", FILE, 0, int(steps[FILE][0]))]
    rows += [
        ("entry", name, int(lost[0]), int(steps[name][0]))
        for name, lost in removed(steps).items()
        if lost[0] or name in criteria
    ]
    ends = {f"ended by `{name}`": counts["ended", name].sum() for name in study.stops}
    if study.treatment.missing == "censor":
        ends["ended at an unrecorded decision"] = counts["unrecorded", ""].sum()
    completed = counts["stays", ""][-1]
    ends |= {"left without an event or censoring": entered - sum(ends.values()) - completed}
    for name, size in (ends | {"followed to the end": completed}).items():
        rows.append(("follow-up", name, int(size), rows[-1][3] - int(size)))
    frame = pl.DataFrame(rows, schema=["stage", "step", "subjects", "remaining"], orient="row")
    return Table("attrition", "Attrition", frame, "A subject counts under the first step that applies.")
