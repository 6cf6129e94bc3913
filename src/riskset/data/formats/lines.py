"""Parsing a stretch of delimited text. Arrow reads the regular ones; the rest are gone through line by line."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from string import ascii_letters
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow

from riskset.data.formats.table import Block, CutInCell, Flaw, frame_of
from riskset.data.spellings import MARKERS
from riskset.language.layout import ROW
from riskset.numerics.arrays import Array

_TYPES = {
    "digit": pa.int8(),
    "whole": pa.int64(),
    "decimal": pa.float64(),
    "factor": pa.dictionary(pa.int32(), pa.string()),
    "text": pa.string(),
}
_BLOCK_BYTES = 4 << 20
"""Arrow needs twice this much to parse in, and leaves a longer row to be read line by line."""
_SEARCHED_BYTES = 1 << 18
_HEXADECIMAL = re.compile(rb"0(?<!\w0)[xX]")
_ALL_MARKERS = [*MARKERS, *map(str.lower, MARKERS), *(f".{letter}" for letter in ascii_letters + "_")]
csv.field_size_limit(max(csv.field_size_limit(), 1 << 30))


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    columns: Mapping[str, tuple[int, str]]
    """The place and the likely type of each column to read."""
    markers: tuple[str, ...]
    """The likely spellings of a missing number."""
    decimal: str
    certain: bool
    """No number can have another decimal mark."""
    encoding: str


def parse(chars: Array, layout: Layout, whole: bool) -> Block:
    """`chars` are UTF-8, in an array so that they can wait on disk. Unless `whole`, they may end inside a cell."""
    quoted, hexadecimal = _traps(chars)
    text = chars.tobytes() if quoted else b""
    # Arrow takes a quote that follows a space for part of the cell.
    if quoted and any(before.encode() + b' "' in text for before in (layout.separator, " ")):
        return _by_line(text, layout, whole)
    wider = {"digit": "whole"} | (dict.fromkeys(["digit", "whole"], "decimal") if layout.certain else {})
    as_text = dict.fromkeys(["digit", "whole", "decimal"], "text")
    attempts = [({}, layout.markers), (wider, _ALL_MARKERS), (as_text, ())]
    for change, markers in attempts[-1:] if hexadecimal else attempts:
        with suppress(pa.ArrowInvalid):
            frame = _by_arrow(chars, layout, change, markers, quoted)
            if not quoted:
                return Block.of(frame, layout.decimal)
            if (found := _row_starts(text, layout.separator)) and len(found[0]) == frame.height:
                return Block(frame.with_columns(pl.Series(ROW, found[0], pl.UInt32)), found[1], layout.decimal)
            break
    return _by_line(chars.tobytes(), layout, whole)


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record, with the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _traps(chars: Array) -> tuple[bool, bool]:
    """Whether there is a quote, and whether there may be a cell such as 0x10, which Arrow would read as 16."""
    quoted = hexadecimal = False
    for at in range(0, len(chars), _SEARCHED_BYTES):
        text = chars[at : at + _SEARCHED_BYTES + 1].tobytes()
        quoted |= b'"' in text
        # A single byte is found many times faster than two.
        if any(x in text and b"0" + x in text for x in (b"x", b"X")):
            hexadecimal |= bool(_HEXADECIMAL.search(text))
    return quoted, hexadecimal


def _by_arrow(
    chars: Array, layout: Layout, change: Mapping[str, str], markers: Iterable[str], quoted: bool
) -> pl.DataFrame:
    types = {str(at): _TYPES[change.get(guess, guess)] for at, guess in layout.columns.values()}
    names = list(map(str, range(layout.width)))
    table = arrow.read_csv(
        pa.py_buffer(chars),
        arrow.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        arrow.ParseOptions(
            delimiter=layout.separator, quote_char=quoted and '"', newlines_in_values=quoted, ignore_empty_lines=False
        ),
        arrow.ConvertOptions(
            include_columns=list(types), column_types=types, null_values=["", *markers], decimal_point=layout.decimal
        ),
        # What this pool frees, numpy can use again.
        memory_pool=pa.system_memory_pool(),
    )
    return frame_of(table.rename_columns(list(layout.columns)))


def _row_starts(text: bytes, separator: str) -> tuple[Array, int] | None:
    """The line on which each row starts, and the number of lines. None unless every quote opens or closes a cell.

    Arrow puts up with stray quotes, of which two can make one cell of all the rows between them.
    """
    chars = np.frombuffer(b"\n" + text + b"\n", np.uint8)
    quotes, edges = np.flatnonzero(chars == ord('"')), np.zeros(256, bool)
    edges[list(b'"\r\n' + separator.encode())] = True
    if len(quotes) % 2 or not (edges[chars[quotes[::2] - 1]].all() and edges[chars[quotes[1::2] + 1]].all()):
        return None
    breaks = np.flatnonzero(chars[:-2] == ord("\n"))
    return np.flatnonzero(np.searchsorted(quotes, breaks) % 2 == 0), len(breaks)


def _by_line(text: bytes, layout: Layout, whole: bool) -> Block:
    lines = list(StringIO(text.decode(errors="surrogateescape"), newline=""))
    places = [at for at, _ in layout.columns.values()]
    rows: list[list[Any]] = []
    start = 0
    # An open quote swallows the extra line.
    for end, cells in records([*lines, "\n"], layout.separator):
        if start < len(lines) < end:
            raise (Flaw if whole else CutInCell)(start, "a quote is never closed", "close it, or export the file again")
        if end > start + 1:
            _check_quotes(lines[start:end], layout, start)
        if len(cells) == layout.width:
            rows.append([start, *(cells[at] for at in places)])
        elif "".join(cells).strip():
            count = f"there {'is 1 cell' if len(cells) == 1 else f'are {len(cells)} cells'}"
            remedy = "put quotes around a cell that holds the separator; a decimal comma needs `;` between cells"
            if len(cells) == layout.width + 1 and not rows:
                remedy += "; if the first cell is a row name from R, write the file with row.names = FALSE"
            if len(cells) < layout.width:
                remedy = "complete or remove the row; if it is the last, the file may have been cut off"
            raise Flaw(start, f"{count}, but the header has {layout.width}", remedy)
        start = end
    for row, *cells in rows if not text.isascii() else ():
        for name, cell in zip(layout.columns, cells, strict=True):
            if re.search("[\udc80-\udcff]", str(cell)):
                remedy = "name the file's encoding with `data.encoding`, such as windows-1252"
                raise Flaw(row, f"`{name}` has bytes that are not {layout.encoding}", remedy)
    schema = {ROW: pl.UInt32()} | dict.fromkeys(layout.columns, pl.String())
    return Block(pl.DataFrame(rows, schema, orient="row"), len(lines))


def _check_quotes(lines: list[str], layout: Layout, start: int) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    try:
        list(csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True))
    except csv.Error:
        remedy = 'close it, and write a quote inside a cell as ""'
        raise Flaw(start, f"a quote opens a cell that runs over {len(lines):,} lines", remedy) from None
