"""From the numbers or dates of the data to the study's time scale."""

import polars as pl

from riskset.cohort.histories.columns import ENTRY, START, STOP
from riskset.cohort.subjects import arrange
from riskset.language.evaluate import Evaluator
from riskset.language.layout import at_first_row
from riskset.language.syntax import Node
from riskset.language.values import as_date, as_days, as_number, is_date, is_text
from riskset.spec.histories.study import HistoryStudy

_DAYS = {"days": 1.0, "years": 365.25}


def with_times(frame: pl.DataFrame, study: HistoryStudy) -> pl.DataFrame:
    """The table arranged in time order, with START, STOP and ENTRY, which are empty unless finite."""
    timing = study.timing
    frame = frame.with_columns(_on_scale(frame, study, timing.stop).alias(STOP))
    if timing.start and any(use.history or use.first for use in study.full_scope.uses(timing.start)):
        frame = arrange(frame, study, [STOP])
    start = _on_scale(frame, study, timing.start) if timing.start else pl.lit(0.0)
    frame = arrange(frame.with_columns(start.alias(START)), study, [START, STOP])
    entry = _on_scale(frame, study, timing.entry) if timing.entry else at_first_row(pl.col(START))
    return frame.with_columns(entry.alias(ENTRY))


def _on_scale(frame: pl.DataFrame, study: HistoryStudy, node: Node) -> pl.Expr:
    values, timing = Evaluator(frame, study.full_scope), study.timing
    times = values(node)
    if timing.origin and timing.unit:
        days = as_days(_dates(times, node)) - as_days(_dates(values(timing.origin), timing.origin))
        times = days / _DAYS[timing.unit]
    else:
        times = _numbers(times, node)
        times = times - _numbers(values(timing.origin), timing.origin) if timing.origin else times
    return pl.when(pl.lit(times).is_finite()).then(pl.lit(times))


def _dates(values: pl.Series, node: Node) -> pl.Series:
    if values.count() and not (is_date(values) or is_text(values)):
        message = f"`{node.text}` is a number, but `timing.unit` is for dates"
        raise node.refuse(message, "give every time as a date; or give all as numbers, and remove `unit`")
    return as_date(values, node)


def _numbers(values: pl.Series, node: Node) -> pl.Series:
    if is_date(values):
        remedy = "set `timing.origin` to the date that time is counted from, and `timing.unit` to days or years"
        raise node.refuse(f"`{node.text}` is a date", remedy)
    return as_number(values, node).cast(pl.Float64)
