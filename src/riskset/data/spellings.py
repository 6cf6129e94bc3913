"""The ways in which numbers, dates and missing values are written in text."""

from enum import Enum, auto

import polars as pl

from riskset.data.wants import Want
from riskset.language.values import INDICATOR_WORDS
from riskset.spec.study import Role


class Spelling(Enum):
    MARKER = auto()
    COMPACT = auto()
    """20210304: a number, or a date."""
    WHOLE = auto()
    POINT_OR_GROUP = auto()
    """1.234"""
    COMMA_OR_GROUP = auto()
    """1,234"""
    POINT = auto()
    COMMA = auto()
    WORD = auto()
    """yes, no, true or false."""
    DATE = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    BAD_DATE = auto()
    TEXT = auto()


MARKERS = ["NA", "N/A", "#N/A", "<NA>", ".", "NULL", "null", "NaN", "nan", "\\N"]
"""What means missing in any column. Among numbers, case does not matter, and `.a` to `.z` are missing too."""

_SPACE = "[ '\u2019\u00a0\u202f]"
_SIGN, _LEAD, _POWER = "[-+\u2212]?", "[1-9][0-9]{0,2}", "([eE][-+]?[0-9]+)?"


def _decimal(mark: str, group: str) -> str:
    whole = f"([0-9]+|{_LEAD}(({group}|{_SPACE})[0-9]{{3}})+)"
    return f"^{_SIGN}({whole}({mark}[0-9]*)?|{mark}[0-9]+){_POWER}$"


PATTERNS = {
    Spelling.MARKER: r"(?i)^(|#?n/a|na|<na>|null|nan|\\n|\.[a-z_]?)$",
    Spelling.COMPACT: "^(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])$",
    Spelling.WHOLE: f"^{_SIGN}([0-9]+{_POWER}|{_LEAD}({_SPACE}[0-9]{{3}})+|[iI]nf(inity)?)$",
    Spelling.POINT_OR_GROUP: rf"^{_SIGN}{_LEAD}\.[0-9]{{3}}$",
    Spelling.COMMA_OR_GROUP: f"^{_SIGN}{_LEAD},[0-9]{{3}}$",
    Spelling.POINT: _decimal(r"\.", ","),
    Spelling.COMMA: _decimal(",", r"\."),
    Spelling.WORD: f"(?i)^({'|'.join(INDICATOR_WORDS)})$",
}
"""The first that matches counts. Both `re` and polars understand them."""

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<day>\d{{1,4}}[-/.] ?\d{{1,2}}[-/.] ?\d{{1,4}}|\d{{1,4}}[-/. ]*{_MONTH}[-/., ]*\d{{1,4}}"
    rf"|{_MONTH}[-/. ]+\d{{1,2}}[-/, ]+\d{{2,4}})"
    r"(?:(?:[T:]|,? +)(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT|(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)


def cleaned(text: pl.Series, want: Want) -> pl.Series:
    """With accents composed and no outer spaces, recoded, and empty where the study says that a cell is missing."""
    bare = text.str.normalize("NFC").str.strip_chars()
    if not (changes := dict.fromkeys(want.missing, "") | dict(want.recode)):
        return bare.replace("", None)
    changed = [each.replace_strict(changes, default=None, return_dtype=pl.String) for each in (text, bare)]
    if want.role is not Role.ID and want.declared != "text":
        codes = _shortest(pl.Series(list(changes)), want.decimal)
        by_value = dict(zip(codes, changes.values(), strict=True))
        changed.append(_shortest(bare, want.decimal).replace_strict(by_value, default=None, return_dtype=pl.String))
    return pl.select(pl.coalesce(*changed, bare)).to_series().replace(list({"", *want.missing}), None)


def _shortest(text: pl.Series, decimal: str | None) -> pl.Series:
    """9.0 as 9, and 9,50 as 9.5. A cell that may hold a thousands separator stays as it is."""
    grouped = text.str.contains(PATTERNS[Spelling.POINT_OR_GROUP if decimal == "," else Spelling.COMMA_OR_GROUP])
    short = text.str.replace(r"^(-?\d+)[.,]0+$", "$1").str.replace(r"^(-?\d+)[.,](\d*[1-9])0*$", "$1.$2")
    return text.zip_with(grouped.fill_null(True), short)


def spellings(text: pl.Series, want: Want) -> pl.Series:
    """The value of each clean cell's Spelling."""
    tests = (pl.when(pl.lit(text).str.contains(pattern)).then(each.value) for each, pattern in PATTERNS.items())
    found = pl.select(pl.coalesce(*tests, Spelling.TEXT.value)).to_series()
    if not len(rest := (found == Spelling.TEXT.value).arg_true()):
        return found
    dated = text[rest].str.contains(_DATE)
    if not (want.date_format or dated.any()):
        return found
    day, month = (pl.lit(dates(text[rest], want.date_format, day_first)) for day_first in (True, False))
    kinds = [
        (day == month, Spelling.DATE),
        (day != month, Spelling.EITHER_FIRST),
        (day.is_not_null(), Spelling.DAY_FIRST),
        (month.is_not_null(), Spelling.MONTH_FIRST),
        (pl.lit(dated), Spelling.BAD_DATE),
    ]
    kind = pl.coalesce(*(pl.when(test).then(each.value) for test, each in kinds), Spelling.TEXT.value)
    return found.scatter(rest, pl.select(kind).to_series())


def numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Empty where a cell is no number."""
    digits = text.str.replace_all(_SPACE + ("|," if decimal == "." else r"|\."), "")
    return digits.str.replace_many([",", "\u2212"], [".", "-"]).cast(pl.Float64, strict=False).fill_nan(None)


def dates(text: pl.Series, form: str | None, day_first: bool) -> pl.Series:
    """By `form` where that fits, or else by the usual spellings. Times with a zone are given in UTC."""
    if form and "%m" in form and not form.startswith(("%Y", "%y")):
        day_first = not form.startswith("%m")
    parts = text.str.extract_groups(_DATE).struct.unnest()
    day = pl.col("day").str.replace_all(r"[-/., ]*([A-Za-z]+)[-/., ]*", "-$1-").str.replace_all(r"[-/., ]+", "-")
    day = day.str.strip_chars("-").str.replace("(?i)sept-", "sep-")
    forms = {
        r"^\d{4}-": ["%Y-%m-%d", "%Y-%B-%d"],
        r"^\w{1,9}-\w+-\d{4}$": ["%d-%m-%Y" if day_first else "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y"],
    }
    date = pl.coalesce(
        pl.when(pl.col("day").str.contains(shape)).then(pl.col("day").str.to_date(each, strict=False))
        for shape, group in forms.items()
        for each in group
    )
    usual = parts.with_columns(day).select(date.cast(pl.Datetime("us")) + _time_of_day()).to_series()
    if not form:
        return usual
    given = text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    # %Y would read a two-digit year as one of the first century.
    return pl.select(pl.when(given.dt.year() >= 1000).then(given).otherwise(usual)).to_series()


def _time_of_day() -> pl.Expr:
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (60 * zone_hour + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return (((60 * hour + minute - zone) * 60 + second) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
