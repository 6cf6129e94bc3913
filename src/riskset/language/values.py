"""The kinds of value (numbers, text and dates), and the conversions between them that the language allows."""

from collections.abc import Sequence

import polars as pl

from riskset.language.syntax import Constant, Node

INDICATOR_WORDS = {"yes": 1, "true": 1, "no": 0, "false": 0}
_MICROSECONDS_A_DAY = 86_400e6


def is_text(values: pl.Series) -> bool:
    return values.dtype in (pl.String, pl.Categorical, pl.Enum)


def is_date(values: pl.Series) -> bool:
    return values.dtype in (pl.Date, pl.Datetime)


def as_number(values: pl.Series, node: Node) -> pl.Series:
    """Numbers in their own small type. True and false, or yes and no, count as 1 and 0."""
    if values.dtype.is_numeric():
        return values
    if values.dtype == pl.Boolean:
        return as_digits(values)
    if not values.count():
        return values.cast(pl.String).cast(pl.Int8)
    if is_text(values):
        words = values.cast(pl.String).str.to_lowercase()
        numbers = words.replace_strict(INDICATOR_WORDS, default=None, return_dtype=pl.Int8)
        if numbers.count() == values.count():
            return numbers
        remedy = f"compare it with text in quotes, as in {node.text} == '...'"
        raise node.refuse(f"`{node.text}` is text, but a number is needed here", remedy)
    raise node.refuse(f"`{node.text}` is a date, but a number is needed here", "subtract another date to get days")


def as_digits(flags: pl.Series) -> pl.Series:
    """Truth values as 1 and 0. Without empty ones, a choice is several times faster than a cast."""
    if flags.has_nulls() or len(flags) < 1 << 16:
        return flags.cast(pl.Int8)
    return pl.select(
        pl.when(flags).then(pl.lit(1, pl.Int8)).otherwise(pl.lit(0, pl.Int8)).alias(flags.name)
    ).to_series()


def as_truth(values: pl.Series, node: Node) -> pl.Series:
    return values if values.dtype == pl.Boolean else as_number(values, node) != 0


def as_date(values: pl.Series, node: Node) -> pl.Series:
    if is_date(values) or not values.count():
        return values.cast(pl.Datetime("us"))
    if is_text(values):
        dates = values.cast(pl.String).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        if dates.count() == values.count():
            return dates
    raise node.refuse(f"`{node.text}` is not a date, but stands beside one", "write a date as '2020-12-31'")


def as_days(dates: pl.Series) -> pl.Series:
    """Days since 1970."""
    return dates.cast(pl.Datetime("us")).cast(pl.Int64) / _MICROSECONDS_A_DAY


def from_days(days: pl.Series) -> pl.Series:
    return (days * _MICROSECONDS_A_DAY).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def alike(values: Sequence[pl.Series], nodes: Sequence[Node]) -> list[pl.Series]:
    """Values brought to one kind, so that they can be compared or stand in for each other."""
    pairs = list(zip(values, nodes, strict=True))
    known = [each for each in values if each.count()] or [each for each in values if each.dtype != pl.Null]
    if any(map(is_date, known)):
        return [as_date(*pair) for pair in pairs]
    if known and all(map(is_text, known)):
        return [each.cast(pl.String) for each in values]
    if known and all(each.dtype == pl.Boolean for each in known):
        return [as_truth(*pair) for pair in pairs]
    for each, node in pairs:
        if isinstance(node, Constant) and is_text(each) and str(node.value).lower() not in INDICATOR_WORDS:
            other = next(other for values, other in pairs if values.count() and not is_text(values))
            remedy = "give a number, or make a column of codes a factor with `data.types`"
            raise node.refuse(f"`{node.text}` is text, but `{other.text}` beside it is not", remedy)
    return [as_number(*pair) for pair in pairs]


def show(value: object) -> str:
    """A level or a group as it is printed: whole numbers and truth values have no decimals."""
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer() and abs(value) < 1e16):
        return str(int(value))
    return f"{value:.15g}" if isinstance(value, float) else str(value)
