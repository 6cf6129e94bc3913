"""What the cells of a column look like. Surveys of pieces add up, so that types are judged on all rows."""

from dataclasses import dataclass, field, replace
from datetime import time
from typing import NamedTuple

import polars as pl

from riskset.data.formats.table import Flaw
from riskset.data.runs import Runs
from riskset.data.spellings import MARKERS, Spelling, cleaned, dates, spellings
from riskset.data.wants import Want
from riskset.language.layout import ROW
from riskset.language.values import is_date, is_text, show
from riskset.spec.study import Role

MOST_EXAMPLES = 5000
_DATES = {Spelling.DATE, Spelling.DAY_FIRST, Spelling.MONTH_FIRST, Spelling.EITHER_FIRST}
_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.Int64)
_SHORTENED = r"^\d[.,]\d+E\+\d\d$"
_TOTAL = r"(?i)^(grand |sub)?(totals?|sum|mean|average):?$"


class Place(NamedTuple):
    file: str
    column: str
    row: int

    def __str__(self) -> str:
        return f"row {self.row} of {self.file}"


@dataclass
class Survey:
    counts: dict[Spelling, int] = field(default_factory=dict)
    examples: dict[Spelling, dict[str, Place]] = field(default_factory=dict)
    """The first distinct cells of each spelling, as written, and where each first stands."""
    parsed: bool = False
    """Some cells came as numbers, so how they were written is lost."""
    untidy: bool = False
    """Some cells are not read as they are written."""
    timed: bool = False
    """Some dates have a time of day."""
    long: bool = False
    """Some ids are whole numbers of over 32 bits."""

    def add(self, other: "Survey", file: str = "", rows: int = 0) -> None:
        """Pool another, which may be of a piece that starts at row `rows` of `file`."""
        for spelling, count in other.counts.items():
            self.counts[spelling] = self.counts.get(spelling, 0) + count
            known = self.examples.setdefault(spelling, {})
            for text, place in other.examples[spelling].items():
                if text not in known and len(known) < MOST_EXAMPLES:
                    known[text] = Place(file or place.file, place.column, place.row + rows)
        self.parsed |= other.parsed
        self.untidy |= other.untidy
        self.timed |= other.timed
        self.long |= other.long

    def cells(self, *kinds: Spelling) -> dict[str, Place]:
        """The examples of these spellings, from the top."""
        found = (item for kind in kinds for item in self.examples.get(kind, {}).items())
        return dict(sorted(found, key=lambda item: item[1]))

    def count(self, *kinds: Spelling) -> int:
        return sum(self.counts.get(kind, 0) for kind in kinds)


def surveyed(values: pl.Series, rows: pl.Series, want: Want, decimal: str | None) -> tuple[pl.Series, Survey]:
    """A piece's column in a small type, and its survey. `decimal` is the mark that its numbers were written with."""
    if values.dtype == pl.Null or not values.count():
        return values.cast(pl.String if want.role is Role.ID else pl.Null), Survey()
    if want.role is Role.ID:
        if want.whole and values.dtype.is_signed_integer() and values.dtype != pl.Int128:
            ids = _as_key(values)
        else:
            ids = _ids(values, rows, want)
        return ids, Survey(parsed=ids.dtype.is_integer(), untidy=ids.dtype == pl.String, long=ids.dtype == pl.Int64)
    exotic = values.dtype.is_nested() or values.dtype.is_extension() or values.dtype in (pl.Binary, pl.Time, pl.Object)
    if exotic and not want.used:
        return pl.repeat(None, len(values), dtype=pl.Null, eager=True), Survey()
    values = _plain(as_written(values) if want.computed else values, rows)
    if values.dtype == pl.Int32 and 19000101 <= values.min() <= values.max() <= 20991231:  # type: ignore[operator]
        if not want.recode and not want.is_text:
            return values, replace(_of_text(values.cast(pl.String), rows, want), parsed=True)
    if want.recode or want.is_text or (want.missing and is_date(values)):
        if not is_text(values):
            marked = values.dtype.is_float() and not want.is_text
            values = with_mark(as_text(values), decimal) if marked else as_text(values)
    if values.dtype == pl.String and values.head(1000).n_unique() < 100:
        values = values.cast(pl.Categorical)
    return values, _of_text(values, rows, want) if is_text(values) else _of_values(values, rows, decimal)


def as_written(values: pl.Series) -> pl.Series:
    """2.7 in single precision is not the 2.7 of a study file, until it has been through text."""
    return values.cast(pl.String).cast(pl.Float64) if values.dtype == pl.Float32 else values


def as_text(values: pl.Series) -> pl.Series:
    """Whole numbers have no decimals."""
    text = values.cast(pl.String)
    if values.dtype.is_decimal():
        return text.str.replace(r"\.0+$", "")
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def with_mark(text: pl.Series, decimal: str | None) -> pl.Series:
    """Numbers that were made text, written as the study says that its numbers are."""
    return text.str.replace(r"^(-?\d+)\.(\d+(e.*)?)$", "$1,$2") if decimal == "," else text


def smallest(values: pl.Series) -> pl.Series:
    """Numbers without NaN, and whole ones in the narrowest type that holds them."""
    if values.dtype.is_float():
        if (total := values.sum()) != total:
            values = values.fill_nan(None)
        # A look at the first few spares most columns of decimals the whole test.
        for some in (values.head(64), values):
            if not ((some == some.floor()) & (some.abs() < 2**53)).all():
                return values
        values = values.cast(pl.Int64)
    return values if values.dtype == pl.Int8 else values.cast(_narrowest(values), wrap_numerical=True)


def _narrowest(whole: pl.Series) -> type[pl.DataType]:
    """With an unchecked cast, this is several times faster than `shrink_dtype`."""
    low, high = (int(end or 0) for end in (whole.min(), whole.max()))  # type: ignore[arg-type]
    return _WHOLE[(max(high, ~low).bit_length() // 8).bit_length()]


def _plain(values: pl.Series, rows: pl.Series) -> pl.Series:
    """One of the few types that the rest of the library knows."""
    dtype = values.dtype
    if dtype.is_numeric():
        whole = dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
        return smallest(
            values if dtype.is_signed_integer() and whole else values.cast(pl.Int64 if whole else pl.Float64)
        )
    if dtype == pl.Duration:
        return smallest(values.dt.total_microseconds() / 86_400e6)
    if isinstance(dtype, pl.Datetime):
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if dtype.time_zone else values
        return values.dt.cast_time_unit("us")
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return values.cast(pl.Categorical())
    if is_text(values) or dtype in (pl.Boolean, pl.Date):
        return values
    remedy = "save it as numbers, text or dates"
    raise Flaw(rows[0], f"`{values.name}` holds values of the type {dtype.base_type()}", remedy)


def _of_values(values: pl.Series, rows: pl.Series, decimal: str | None) -> Survey:
    if not values.count():
        return Survey()
    first = values.is_not_null().arg_max() or 0 if values.has_nulls() else 0
    spelling, cells = Spelling.WHOLE, [values[first]]
    if values.dtype == pl.Boolean:
        spelling, cells = Spelling.WORD, [str(values[first]).lower()]
    elif is_date(values):
        spelling = Spelling.DATE
    elif values.dtype.is_integer():
        cells += [values.min(), values.max()]
    else:
        spelling = Spelling.COMMA if decimal == "," else Spelling.POINT
    examples = dict.fromkeys(map(show, cells), Place("", values.name, rows[first]))
    return Survey({spelling: values.count()}, {spelling: examples}, not is_date(values), timed=_timed(values))


def _timed(values: pl.Series) -> bool:
    return values.dtype == pl.Datetime and bool((values.dt.time() != time()).any())


def _of_text(values: pl.Series, rows: pl.Series, want: Want) -> Survey:
    runs = Runs.of(values)
    cells = pl.DataFrame({"text": runs.values, "len": runs.lengths, ROW: rows.gather(runs.starts)})
    cells = cells.group_by("text").agg(pl.sum("len"), pl.first(ROW))
    cells = cells.with_columns(pl.col("text").cast(pl.String))
    cells = cells.with_columns(clean=cleaned(cells["text"], want))
    survey = Survey(untidy=bool(cells["clean"].ne_missing(cells["text"]).any()))
    cells = cells.drop_nulls("clean").sort(ROW)
    if want.recode:
        cells = cells.with_columns(text="clean")
    for (value,), some in cells.group_by(spellings(cells["clean"], want).alias("spelling")) if cells.height else ():
        spelling = Spelling(value)
        survey.counts[spelling] = int(some["len"].sum())
        shown = some.head(MOST_EXAMPLES if spelling is Spelling.TEXT else 50)
        survey.examples[spelling] = {text: Place("", values.name, row) for text, row in shown["text", ROW].iter_rows()}
        if spelling in _DATES and len(clocked := some["clean"].filter(some["clean"].str.contains(":"))):
            survey.timed |= any(_timed(dates(clocked, want.date_format, order)) for order in (True, False))
    return survey


def _as_key(ids: pl.Series) -> pl.Series:
    return ids.cast(pl.Int64 if _narrowest(ids) == pl.Int64 else pl.Int32, wrap_numerical=True)


def _ids(values: pl.Series, rows: pl.Series, want: Want) -> pl.Series:
    if not values.dtype.is_integer() and not values.dtype.is_decimal():
        exact = 2**24 if values.dtype == pl.Float32 else 2**53
        if values.dtype.is_float() and (rounded := values.fill_nan(None).abs() > exact).any():
            message = f"the id in `{values.name}` has more digits than its type can hold"
            raise Flaw(rows[rounded.arg_max() or 0], message, "save the ids as text, from their source")
        values = _plain(values, rows)
    runs = Runs.of(values)
    written = as_text(runs.values)
    if values.dtype.is_numeric() and not (want.recode or want.missing):
        return runs.spread(written)
    if want.whole and (whole := written.cast(pl.Int64, strict=False)).cast(pl.String).equals(written):
        return runs.spread(_as_key(whole))
    ids = cleaned(written, want).replace([cell for cell in MARKERS if cell not in want.spelled], None)
    for pattern, fault, remedy in (
        (_SHORTENED, "was shortened by a spreadsheet, as in 1.23E+11", "save the ids as text, from their source"),
        (_TOTAL, "names a summary of other rows", "remove the row"),
    ):
        if (found := ids.str.contains(pattern).fill_null(False)).any():
            raise Flaw(rows[int(runs.starts[found.arg_max() or 0])], f"the id in `{values.name}` {fault}", remedy)
    if values.dtype == pl.String and ids.equals(written):
        return values
    return runs.spread(ids).alias(values.name)
