"""A built cohort of subjects at every scheduled visit, and its counts."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from riskset.cohort.sample import Sample, sample_of
from riskset.cohort.visits.schedule import ARM, VISIT, plain_levels
from riskset.data.parts import Parts
from riskset.errors import InputError
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import Node, column
from riskset.language.values import show
from riskset.numerics.arrays import Array
from riskset.spec.visits.study import VisitStudy

MAX_LEVELS = 50
Levels = list[float] | list[str]


@dataclass(frozen=True)
class Cohort:
    study: VisitStudy
    levels: Levels
    """The treatment's, the reference first."""
    rows: Parts[pl.DataFrame]
    """Every scheduled visit of the entered subjects, with the columns of `layout` and `schedule`."""
    sample: Sample

    @property
    def arms(self) -> list[str]:
        return list(map(show, self.levels))

    @property
    def contrasts(self) -> list[str]:
        return [f"{arm} vs {self.arms[0]}" for arm in self.arms[1:]]


def cohort_of(rows: Parts[pl.DataFrame], study: VisitStudy, levels: Levels) -> Cohort:
    treatment = column(study.treatment.column)

    def numbered(frame: pl.DataFrame) -> pl.DataFrame:
        return with_arms(frame, study, levels, pl.Series(level_numbers(frame, study, treatment, levels)))

    rows = rows.derive(numbered)
    return Cohort(study, levels, rows, sample_of(rows, study))


def with_arms(frame: pl.DataFrame, study: VisitStudy, levels: Levels, numbers: pl.Series) -> pl.DataFrame:
    """The table as it is under these treatments. Text keeps the order of `levels`, so formulas share the reference."""
    values = pl.Series(levels, dtype=pl.Enum(map(str, levels)) if isinstance(levels[0], str) else pl.Float64)
    return frame.with_columns(numbers.alias(ARM), values.gather(numbers).alias(study.treatment.column))


def find_levels(rows: Parts[pl.DataFrame], study: VisitStudy, node: Node) -> Levels:
    """The sorted values of a baseline factor."""
    found = rows.total(partial(_distinct, study, node))
    if len(found) > MAX_LEVELS:
        remedy = "use a column with a few values, or group them under `variables`"
        raise InputError.of(f"`{node.text}` has more than {MAX_LEVELS} levels", remedy, node.location)
    return sorted(found)


def level_numbers(frame: pl.DataFrame, study: VisitStudy, node: Node, levels: Levels) -> Array:
    """Each row's number among the levels, and -1 for any other value."""
    values = plain_levels(Evaluator(frame, study.scope)(node), node.text)
    values = values.cast(pl.String if isinstance(levels[0], str) else pl.Float64)
    return values.replace_strict(levels, range(len(levels)), default=-1, return_dtype=pl.Int8).to_numpy()


def _distinct(study: VisitStudy, node: Node, frame: pl.DataFrame) -> set[Any]:
    values = Evaluator(frame, study.scope)(node).filter(frame[VISIT] == 0)
    return set(plain_levels(values, node.text).drop_nulls().unique().head(MAX_LEVELS + 1))
