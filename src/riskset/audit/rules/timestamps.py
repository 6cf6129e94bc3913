"""The rule that holds recorded dates against the declared order of a period."""

from collections.abc import Iterator

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.findings import Rule
from riskset.cohort.periods.columns import ENTERED, OPEN, PERIOD
from riskset.errors import InputError
from riskset.language.evaluate import Evaluator
from riskset.language.layout import CLOSES, FOLLOWED
from riskset.language.syntax import column
from riskset.language.text import locate
from riskset.language.values import as_days, is_date
from riskset.spec.periods.study import PeriodStudy

MEASURED_LATE = Rule(
    "measured-late",
    "error",
    detects="A timestamp is later than that of something which `order`, or the next period, puts after it.",
    bias="The declared order is untrue in these rows, so the models look ahead although the study file does not.",
    remedy="check which period each measurement belongs to, and `timing.order`",
    failing="""
        timing: {measured_at: {cd4: cd4_date, haart: haart_date}}

        id,month,cd4_date,haart_date
        7,0,2021-03-24,2021-03-10
    """,
    mended="""
        timing: {measured_at: {cd4: cd4_date, haart: haart_date}}

        id,month,cd4_date,haart_date
        7,0,2021-03-02,2021-03-10
    """,
)


def timestamp_checks(study: PeriodStudy) -> Iterator[Check]:
    """The table must have the columns of `timestamps`."""
    stamped = study.timing.measured_at
    varying = [pl.col(stamp(name)) for name in stamped if not study.is_baseline(name)]
    for name, source in stamped.items():
        after = [pl.col(stamp(other)) for other in stamped if study.place(other) > study.place(name)]
        if study.is_baseline(name):
            after = [pl.when(pl.col(FOLLOWED) == 0).then(each) for each in after]
        else:
            after += [pl.when(~CLOSES).then(each.shift(-1)) for each in varying]
        late = pl.any_horizontal(pl.col(ENTERED) & False, *(pl.col(stamp(name)) > each for each in after))
        message = f"`{source}` is later than something that should come after `{name}`"
        yield Check(MEASURED_LATE, late.fill_null(False), message, locate(source))


def stamp(name: str) -> str:
    return f"<time of {name}>"


def timestamps(values: Evaluator, study: PeriodStudy) -> list[pl.Expr]:
    """Each timestamp as a number, empty once follow-up has ended."""
    stamps = {name: values(column(source)) for name, source in study.timing.measured_at.items()}
    if len({is_date(each) for each in stamps.values() if each.count()}) > 1:
        place = study.locate("timing", "measured_at")
        raise InputError.of("some timestamps are dates and some are numbers", "give them all in one way", place)
    # A date without a time of day cannot be ordered within its day.
    whole_days = any(each.dtype == pl.Date for each in stamps.values())
    stamped = []
    for name, each in stamps.items():
        ended = (pl.col(stop).eq_missing(1) for stop in study.stops if study.place(stop) < study.place(name))
        used = pl.any_horizontal(OPEN, pl.col(ENTERED) & (pl.col(PERIOD) < 0)) & ~pl.any_horizontal(False, *ended)
        number = as_days(each.cast(pl.Date) if whole_days else each) if is_date(each) else each.cast(pl.Float64)
        stamped.append(pl.when(used).then(pl.lit(number)).alias(stamp(name)))
    return stamped
