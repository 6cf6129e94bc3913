"""From the numbers or dates of the data to the study's time scale."""

import polars as pl

from riskset.cohort.histories.columns import ENTRY, START, STOP
from riskset.cohort.subjects import arrange
from riskset.errors import InputError
from riskset.language.evaluate import Evaluator
from riskset.language.layout import at_first_row
from riskset.language.values import as_date, as_days, as_number, is_date, is_text
from riskset.spec.histories.study import HistoryStudy

_DAYS = {"days": 1.0, "years": 365.25}
_COLUMNS = {"start": START, "stop": STOP, "entry": ENTRY}


def with_times(frame: pl.DataFrame, study: HistoryStudy) -> pl.DataFrame:
    """The table arranged in time order, with START, STOP and ENTRY, which are empty unless finite."""
    timing = study.timing
    frame = frame.with_columns(_recorded(frame, study, "stop").alias(STOP))
    if timing.start and any(use.history or use.first for use in study.full_scope.uses(timing.start)):
        frame = arrange(frame, study, [STOP])
    start = _recorded(frame, study, "start") if timing.start else pl.lit(0.0)
    frame = arrange(frame.with_columns(start.alias(START)), study, [START, STOP])
    if timing.entry:
        frame = frame.with_columns(_recorded(frame, study, "entry").alias(ENTRY))
    if timing.origin:
        # An origin that changes is one fault, which must not also make the spells overlap.
        own, given = _recorded(frame, study, "origin"), [_COLUMNS[key] for key in timing.moments if key != "origin"]
        origin = pl.when(own.is_not_null()).then(at_first_row(own).fill_null(own))
        frame = frame.with_columns((pl.col(given) - origin) / (_DAYS[timing.unit] if timing.unit else 1.0))
    return frame if timing.entry else frame.with_columns(at_first_row(pl.col(START)).alias(ENTRY))


def _recorded(frame: pl.DataFrame, study: HistoryStudy, key: str) -> pl.Expr:
    """A key of `timing` as the data have it, with dates as days."""
    node, place = study.timing.moments[key], study.locate("timing", key)
    values = Evaluator(frame, study.full_scope)(node)
    if study.timing.unit:
        if values.count() and not (is_date(values) or is_text(values)):
            remedy = "give every time as a date, such as the origin plus some days; or all as numbers, without `unit`"
            raise InputError.of(f"`{node.text}` is a number, but `timing.unit` is for dates", remedy, place)
        times = as_days(as_date(values, node))
    elif is_date(values):
        remedy = "set `timing.origin` to the date that time is counted from, and `timing.unit` to days or years"
        raise node.refuse(f"`{node.text}` is a date", remedy)
    else:
        times = as_number(values, node).cast(pl.Float64)
    return pl.when(pl.lit(times).is_finite()).then(pl.lit(times))
