"""Treatment levels and their numbers, and treatments that are defined by earlier treatments."""

from collections.abc import Callable

import polars as pl

from riskset.cohort.periods.columns import INVALID, LEVEL
from riskset.language.evaluate import Evaluator
from riskset.language.layout import INDEX, anywhere, earlier
from riskset.language.syntax import Node, column
from riskset.language.values import as_number, is_text
from riskset.spec.periods.study import PeriodStudy

_FIXED, _WHERE = "<fixed>", "<where>"


def level_numbers(values: pl.Series, node: Node, study: PeriodStudy) -> pl.Series:
    """0 for the reference level, and so on; INVALID for what is no level."""
    levels = study.treatment.values
    counted = levels == list(range(len(levels))) and values.dtype.is_integer()
    if counted and (values >= 0).all() and (values < len(levels)).all():
        return values.cast(pl.Int8)
    if isinstance(levels[0], str):
        x = pl.lit(values.cast(pl.String) if is_text(values) or not values.count() else values.cast(pl.String) + "?")
    else:
        x = pl.lit(as_number(values, node))
    number: pl.Expr = pl.when(x.is_not_null()).then(pl.lit(INVALID, pl.Int8))
    for at, level in enumerate(levels):
        value = int(level) if isinstance(level, float) and level.is_integer() else level
        number = pl.when(x == value).then(pl.lit(at, pl.Int8)).otherwise(number)
    return pl.select(number).to_series()


def evaluate_level(values: Evaluator, node: Node, study: PeriodStudy) -> pl.Series:
    numbers = level_numbers(values(node), node, study)
    if (numbers == INVALID).any():
        levels = ", ".join(study.treatment.levels)
        raise node.refuse(f"`{node.text}` can give a value that is no treatment level", f"the levels are {levels}")
    return numbers


def recorded_levels(frame: pl.DataFrame, study: PeriodStudy) -> pl.Series:
    return level_numbers(frame[study.treatment.column], column(study.treatment.column), study)


def with_levels(frame: pl.DataFrame, numbers: pl.Series, study: PeriodStudy) -> pl.DataFrame:
    """The table as it is under these treatments."""
    values = study.treatment.values
    if values == [0, 1]:
        return frame.with_columns(numbers.alias(LEVEL), numbers.alias(study.treatment.column))
    levels = pl.Series(values, dtype=pl.Enum(map(str, values)) if isinstance(values[0], str) else pl.Float64)
    return frame.with_columns(numbers.alias(LEVEL), levels.gather(numbers).alias(study.treatment.column))


def run_forward(
    frame: pl.DataFrame, study: PeriodStudy, open_rows: pl.Series, rule: Callable[[pl.DataFrame], pl.Series]
) -> pl.DataFrame:
    """The table in which each of `open_rows` has the level that `rule` gives it from the earlier ones.

    Going period by period would recompute every history once per period. Instead guess whole histories and apply the
    rule: a subject is right up to and including its first change, and the next guess is that this level continues.
    That takes one round for each switch of treatment, among the subjects who have that many.
    """
    levels = frame[LEVEL].clone()
    active = frame.with_columns(INDEX.alias(_WHERE), (~open_rows).alias(_FIXED))
    level, changed = pl.col(LEVEL), pl.col("<changed>")
    while active.height:
        proposed = pl.when(_FIXED).then(level).otherwise(pl.lit(rule(active)))
        active = active.with_columns(proposed.alias(LEVEL), proposed.ne_missing(level).alias("<changed>"))
        active = active.filter(anywhere(changed))
        continued = level.gather((INDEX * ~earlier(changed)).cum_max())
        guess = active.select(pl.when(_FIXED).then(level).otherwise(continued)).to_series()
        settled = pl.col(_FIXED) | ~earlier(changed)
        active = with_levels(active.with_columns(settled.alias(_FIXED)), guess, study)
        levels.scatter(active[_WHERE], guess)
    return with_levels(frame, levels, study)
