"""A result's curves over time, as the page and the terminal draw them."""

import polars as pl

from riskset.designs.result import Result
from riskset.spec.visits.study import VisitStudy
from riskset.spec.visits.sweep import ignorable, is_sweep


def fitted(result: Result) -> list[str]:
    """The analyses that this run fitted, in the study's order."""
    labels = set(result.estimates["analysis"].unique())
    return [name for name in result.study.analyses if {name, ignorable(name)} & labels]


def fit_of(study: VisitStudy, name: str) -> str:
    """The fit that stands for an analysis. A sweep has many, and is read against its ignorable one."""
    return ignorable(name) if is_sweep(study.analyses[name]) else name


def rows_of(result: Result, table: str, **keys: object) -> pl.DataFrame:
    """Some rows of a table, which this run may not have made."""
    if table not in result.tables or result.tables[table].frame.is_empty():
        return pl.DataFrame()
    frame = result.tables[table].frame
    return frame.filter(**keys) if keys else frame


def risk_curves(result: Result, name: str) -> pl.DataFrame:
    """Each regime's risk, at as many times as are known. `group` is the regime."""
    whole = rows_of(result, "curves", analysis=name)
    return whole if whole.height else result.pick(name, "risk")


def state_curves(result: Result, name: str) -> pl.DataFrame:
    """Each `state`'s probability, at as many times as are known. `group` is the value of `by`."""
    whole = rows_of(result, "occupancy", analysis=name)
    return whole if whole.height else result.pick(name, "probability").rename({"group": "state", "term": "group"})


def by(frame: pl.DataFrame, column: str) -> dict[str, pl.DataFrame]:
    """The rows of each label, in order of appearance. An empty cell is the label ""."""
    parts = frame.partition_by(column, as_dict=True) if frame.height else {}
    return {"" if label is None else str(label): part for (label,), part in parts.items()}
