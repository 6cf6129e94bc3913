"""What every format gives: a header, and pieces that can be read apart from each other."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unicodedata import normalize

import polars as pl

from riskset.data.wants import Want
from riskset.errors import InputError, RisksetError
from riskset.language.layout import ROW

HEADER_ROWS = 100
"""How far down a header is looked for."""
ROW_NAMES = "row.names"
"""What a first column without a name is called. R and pandas write one."""


class Flaw(Exception):
    """A fault in a piece. Only the caller knows where in its file the piece starts."""

    def __init__(self, row: int, message: str, remedy: str) -> None:
        super().__init__(row, message, remedy)

    def error(self, file: str, first_row: int) -> InputError:
        row, message, remedy = self.args
        return InputError.of(f"in row {first_row + row} of {file}, {message}", remedy)


class CutInCell(Flaw):
    """A piece ends inside quotes, so the file must be cut by reading it from the start."""


@dataclass(frozen=True)
class Block:
    """The cells of a piece, under the file's column names, with ROW counting from 0."""

    frame: pl.DataFrame
    rows: int
    """How many rows of the file it covers, empty ones included."""
    decimal: str | None = None
    """The mark of the numbers that are already parsed."""

    @classmethod
    def of(cls, frame: pl.DataFrame, decimal: str | None = None) -> "Block":
        return cls(frame.with_row_index(ROW), frame.height, decimal)


Piece = Callable[[], Block]


@dataclass(frozen=True)
class Request:
    columns: Mapping[str, Want]
    """By the file's spelling."""
    rows: int
    """About how many rows a piece should have."""
    space: int
    """The most bytes of a file that a piece may take."""
    decimal: str | None = None
    """The study's decimal mark."""
    in_order: bool = False


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    pieces: Callable[[Request], Iterator[Piece]]
    first_row: int = 1
    """The number that the user sees beside the first row of data."""
    separator: str | None = None
    sheet: str | None = None
    rows: int = 0
    """About how many, where that is known without reading them."""


def slices(frame: pl.DataFrame, request: Request) -> Iterator[Piece]:
    """The pieces of a table that is in memory."""
    return (partial(Block.of, piece) for piece in frame[list(request.columns)].iter_slices(request.rows))


def frame_of(table: Any) -> pl.DataFrame:
    """An Arrow table in single chunks. Taken whole, every column would be copied if any had several."""
    # Given Arrow's own objects and not just their streams, polars would import all of Arrow's functions.
    streams = (SimpleNamespace(__arrow_c_stream__=column.__arrow_c_stream__) for column in table.columns)
    return pl.DataFrame(dict(zip(table.column_names, (pl.Series(each).rechunk() for each in streams), strict=True)))


def fold(name: str) -> str:
    """Column names match if they are equal after this."""
    return " ".join(normalize("NFC", name).replace("\ufeff", "").split()).casefold()


def find_header(rows: Sequence[Sequence[str | None]], names: Collection[str]) -> tuple[tuple[int, int], int]:
    """How good the best header among these rows is, and its place.

    It has the most of `names`. Failing that, it is the first row without numbers that is nearly as full as any.
    """
    wanted = set(map(fold, names))
    cells = [[fold(cell) for cell in row if cell and cell.strip()] for row in rows[:HEADER_ROWS]] or [[]]
    matches = [len(wanted.intersection(row)) for row in cells]
    if not max(matches):
        full = [at for at, row in enumerate(cells) if len(row) >= 0.8 * max(map(len, cells)) - 0.7]
        at = next((at for at in full[:3] if not any(re.fullmatch(r"[-\d.,]+", cell) for cell in cells[at])), full[0])
    else:
        at = matches.index(max(matches))
    return (matches[at], len(cells[at])), at


def with_row_names(header: list[str]) -> list[str]:
    unnamed = header and not header[0].strip() and ROW_NAMES not in map(fold, header)
    return [ROW_NAMES, *header[1:]] if unnamed else header


@dataclass(frozen=True)
class Stamped:
    """A file that may be read again later, or on another machine, and must then be the same."""

    path: Path
    stamp: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> "Stamped":
        status = path.stat()
        return cls(path.absolute(), (status.st_size, int(status.st_mtime)))

    def checked(self) -> Path:
        if not self.path.is_file() or Stamped.of(self.path) != self:
            remedy = "leave it alone during the run; a cluster's workers must see it under the same path"
            raise InputError.of(f"{self.path} has changed, or cannot be reached", remedy)
        return self.path


@contextmanager
def explained(path: Path | str) -> Iterator[None]:
    """Each reader has errors of its own for a damaged file, and some only panic."""
    try:
        yield
    except (RisksetError, Flaw, MemoryError):
        raise
    except UnicodeError:
        remedy = "name its encoding with `data.encoding`, such as windows-1252 or utf-16"
        raise InputError.of(f"{path} is not text in the expected encoding", remedy) from None
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError.of(f"cannot read {path}: {os.strerror(error.errno)}", "check the file") from error
        message = f"{path} is cut off, damaged, or not what its name says: {str(error).partition(chr(10))[0][:200]}"
        raise InputError.of(message, "export or copy it again") from error
