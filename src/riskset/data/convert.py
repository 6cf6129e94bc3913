"""Turning the cells of a piece into the kind of value that the whole column was judged to be."""

from dataclasses import dataclass
from enum import Enum, auto
from math import inf

import polars as pl

from riskset.data.spellings import PATTERNS, Spelling, cleaned, dates, numbers
from riskset.data.survey import as_text, smallest
from riskset.data.wants import Want
from riskset.language.values import INDICATOR_WORDS, is_text

_LETTERS = {"y": 1, "t": 1, "n": 0, "f": 0}


class Kind(Enum):
    ID = auto()
    WHOLE_ID = auto()
    LONG_ID = auto()
    LEVEL = auto()
    TEXT = auto()
    NUMBER = auto()
    INDICATOR = auto()
    TRUTH = auto()
    DATE = auto()
    DATETIME = auto()


_IDS = {Kind.ID: pl.String, Kind.WHOLE_ID: pl.Int32, Kind.LONG_ID: pl.Int64}
_TYPES: dict[Kind, pl.DataType] = {
    Kind.LEVEL: pl.String(),
    Kind.TEXT: pl.Categorical(),
    Kind.TRUTH: pl.Boolean(),
    Kind.DATE: pl.Date(),
    Kind.DATETIME: pl.Datetime("us"),
}


@dataclass(frozen=True)
class Conversion:
    kind: Kind
    markers: tuple[str, ...] = ()
    """What means missing among text."""
    lower: bool = False
    """Yes and no are written in several cases."""
    as_written: bool = False
    """No cell of the text needs a change."""
    decimal: str = "."
    day_first: bool = True
    words: tuple[str, str] | None = None
    """How the study writes no and yes."""

    def __call__(self, values: pl.Series, want: Want) -> pl.Series:
        if self.kind in _IDS:
            return values.cast(_IDS[self.kind])
        if values.dtype == pl.Null:
            return values.cast(_TYPES.get(self.kind, pl.Int8))
        if self.kind in (Kind.NUMBER, Kind.INDICATOR):
            if values.dtype == pl.Boolean:
                return values.cast(pl.Int8)
            found = values if values.dtype.is_numeric() else smallest(self._by_cell(values, want))
            if not want.missing:
                return found
            codes = pl.Series(want.missing).str.replace(",", ".") if self.decimal == "," else pl.Series(want.missing)
            codes = codes.cast(pl.Float64, strict=False).drop_nulls().unique()
            return smallest(found.cast(pl.Float64).replace(codes, None))
        if self.kind in (Kind.TEXT, Kind.LEVEL):
            ready = self.as_written and is_text(values)
        else:
            ready = not is_text(values) and not values.dtype.is_numeric()
        return (values if ready else self._by_cell(values, want)).cast(_TYPES[self.kind])

    def _by_cell(self, values: pl.Series, want: Want) -> pl.Series:
        """Each distinct cell is read once."""
        values = values if is_text(values) else as_text(values)
        cells = values.unique().drop_nulls()
        read = self._read(cleaned(cells.cast(pl.String), want), want)
        if read.dtype == pl.String and read.equals(cells.cast(pl.String)):
            return values
        return values.replace_strict(cells, read, default=None, return_dtype=read.dtype)

    def _read(self, text: pl.Series, want: Want) -> pl.Series:
        if self.kind in (Kind.DATE, Kind.DATETIME):
            return dates(text, want.date_format, self.day_first)
        if self.kind in (Kind.TEXT, Kind.LEVEL):
            text = text.replace(list(self.markers), None) if self.markers else text
            text = text.str.to_lowercase() if self.lower else text
            if self.words:
                spelt = {word: self.words[value] for word, value in INDICATOR_WORDS.items()}
                text = text.str.to_lowercase().replace_strict(spelt, default=text)
            return _listed(text, want) if self.kind is Kind.LEVEL else text
        known = INDICATOR_WORDS | _LETTERS
        words = text.str.to_lowercase().replace_strict(known, default=None, return_dtype=pl.Float64)
        written = pl.lit(text).str.contains
        numeric = pl.any_horizontal(map(written, (PATTERNS[each] for each in PATTERNS if each is not Spelling.MARKER)))
        value = pl.coalesce(words, pl.when(numeric).then(numbers(text, self.decimal)), inf)
        return pl.select(pl.when(~written(PATTERNS[Spelling.MARKER])).then(value)).to_series()


def _listed(text: pl.Series, want: Want) -> pl.Series:
    """A level that the study does not list as written may be one that it lists as a plain number: `1.0` for `1`."""
    plain = text.str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return text.zip_with(text.is_in(list(want.spelled)).fill_null(True), plain)
