"""Delimited text: finding its layout, and cutting it into stretches of whole lines."""

import codecs
import gzip
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, pairwise
from math import ceil
from pathlib import Path
from typing import TextIO

import numpy as np

from riskset.data.formats.lines import Layout, parse, records
from riskset.data.formats.table import HEADER_ROWS, Block, Piece, Request, Stamped, Table, find_header, with_row_names
from riskset.data.spellings import MARKERS, PATTERNS, Spelling
from riskset.errors import InputError
from riskset.spec.data import Data
from riskset.spec.study import Role

MAX_LINE = 1 << 24
_SAMPLE_ROWS = 200
_SEPARATORS = ",;\t|"


def open_table(path: Path, data: Data, names: Collection[str]) -> Table:
    with _text(path, data, newline="") as file:
        lines = list(islice(iter(partial(_line, file, path), ""), HEADER_ROWS + _SAMPLE_ROWS))
    if not any(line.strip("\ufeff \t\r\n") for line in lines):
        raise InputError.of(f"{path} is empty", "check the export")
    if "\0" in lines[0]:
        raise UnicodeError
    sample = [lines[0].removeprefix("\ufeff"), *lines[1:]]
    tables = {mark: list(records(sample, mark)) for mark in _SEPARATORS}
    headers = {mark: find_header([cells for _, cells in rows], names) for mark, rows in tables.items()}
    separator = max(headers, key=lambda mark: headers[mark][0])
    above, header = tables[separator][headers[separator][1]]
    if names and not set(names) & set(header) and re.search("[\udc80-\udcff]", "".join(header)):
        raise UnicodeError
    rows = [cells for _, cells in tables[separator][headers[separator][1] + 1 :] if "".join(cells).strip()]
    header = with_row_names(_fitted(header, rows[:-1] or rows))
    plain = codecs.lookup(data.encoding).name == "utf-8" and path.suffix.lower() != ".gz"
    file_ = _File(path, data, separator, header, rows, lines[:above], _bytes(lines) // len(lines), plain)
    return Table(
        str(path), header, file_.pieces, above + 1, separator, rows=plain * path.stat().st_size // file_.line_bytes
    )


@dataclass(frozen=True)
class _File:
    path: Path
    data: Data
    separator: str
    header: list[str]
    sample: list[list[str]]
    above: list[str]
    """The lines before the data."""
    line_bytes: int
    plain: bool
    """Its bytes are UTF-8 as they stand."""

    def pieces(self, request: Request) -> Iterator[Piece]:
        layout, size = self._layout(request), min(request.rows * self.line_bytes, request.space)
        if self.plain and not request.in_order and self.above[-1].endswith("\n"):
            file = Stamped.of(self.path)
            ids = [self.header.index(name) for name, want in request.columns.items() if want.role is Role.ID]
            cuts = self._cuts(size, ids[0] if ids else 0)
            return (partial(_stretch, file, start, end, layout) for start, end in pairwise(cuts))
        return (partial(parse, np.frombuffer(text, np.uint8), layout, True) for text in self._in_order(size))

    def _cuts(self, size: int, key: int) -> Iterator[int]:
        """The ends of lines, in the hope that none lies inside quotes. Parsing finds out."""
        at, end, mark = _bytes(self.above), self.path.stat().st_size, self.separator.encode()
        # An even number of equal pieces, an eighth larger if need be, leaves no thread waiting for the last.
        size = ceil(end / (2 * ceil(end / (2.25 * size)))) if end > size else size
        with self.path.open("rb") as file:
            while at < end:
                yield at
                file.seek(at + size)
                at += size + len(file.readline(MAX_LINE))
                # A cut between subjects spares the pieces a copy.
                for _, run in islice(groupby(islice(file, 2000), lambda line: line.split(mark)[key : key + 1]), 1):
                    at += sum(map(len, run))
        yield end

    def _in_order(self, size: int) -> Iterator[bytes]:
        with _text(self.path, self.data, newline=None) as file:
            for _ in self.above:
                file.readline()
            while text := file.read(size) + _line(file, self.path):
                lines, quotes = [text], text.count('"')
                # A quote that stays open for this long is a stray one.
                while quotes % 2 and len(lines) < 10_000 and (line := _line(file, self.path)):
                    lines.append(line)
                    quotes += line.count('"')
                yield "".join(lines).encode(errors="surrogateescape")

    def _layout(self, request: Request) -> Layout:
        """Guess each column's type from the sample. A guess only saves time: cells that break it are read as text."""
        places = {name: self.header.index(name) for name in request.columns}
        cells = {name: {row[at].strip() for row in self.sample if at < len(row)} for name, at in places.items()}
        spelt = {name: set(map(_spelling, cells[name])) - {Spelling.MARKER} for name in places}
        commas = self.separator != "," and any(Spelling.COMMA in each for each in spelt.values())
        decimal = self.data.decimal or ("," if commas else ".")
        certain = bool(self.data.decimal) or self.separator == ","
        proof = Spelling.COMMA if decimal == "," else Spelling.POINT
        doubt = Spelling.COMMA_OR_GROUP if decimal == "," else Spelling.POINT_OR_GROUP

        def guess(name: str) -> str:
            want, found = request.columns[name], spelt[name]
            plain = all(re.fullmatch(rf"[-+\d{decimal}eE]+", x) or _spelling(x) is Spelling.MARKER for x in cells[name])
            if plain and found and not (want.is_text or want.recode):
                if found == {Spelling.WHOLE}:
                    return "digit" if all(len(x) < 2 or x in MARKERS for x in cells[name]) else "whole"
                if found <= {Spelling.WHOLE, proof, doubt} and (certain or proof in found):
                    return "decimal"
            return "text" if want.role is Role.ID or 2 * len(cells[name]) > len(self.sample) else "factor"

        guesses = {name: (at, guess(name)) for name, at in places.items()}
        markers = tuple(marker for marker in MARKERS if any(marker in each for each in cells.values()))
        return Layout(self.separator, len(self.header), guesses, markers, decimal, certain, self.data.encoding)


def _stretch(file: Stamped, start: int, end: int, layout: Layout) -> Block:
    return parse(np.fromfile(file.checked(), np.uint8, end - start, offset=start), layout, end == file.stamp[0])


def _text(path: Path, data: Data, newline: str | None) -> TextIO:
    """Bytes that do not fit the encoding are kept, since they do no harm in a column that is not read."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=data.encoding, errors="surrogateescape", newline=newline)
    return path.open(encoding=data.encoding, errors="surrogateescape", newline=newline)


def _line(file: TextIO, path: Path) -> str:
    if len(line := file.readline(MAX_LINE)) == MAX_LINE:
        raise InputError.of(f"{path} has a line of over {MAX_LINE:,} characters", "check that it is delimited text")
    return line


def _bytes(lines: list[str]) -> int:
    return len("".join(lines).encode(errors="surrogateescape"))


def _fitted(header: list[str], rows: list[list[str]]) -> list[str]:
    """Some programs end the header with a separator, or every row but the header."""
    if len({len(row) for row in rows}) != 1:
        return header
    width = len(rows[0])
    surplus = [*header[width:], *(cell for row in rows for cell in row[len(header) :])]
    return header if "".join(surplus).strip() else [*header, *[""] * width][:width]


def _spelling(cell: str) -> Spelling:
    return next((each for each, pattern in _PATTERNS.items() if pattern.match(cell)), Spelling.TEXT)


_PATTERNS = {spelling: re.compile(pattern) for spelling, pattern in PATTERNS.items()}
