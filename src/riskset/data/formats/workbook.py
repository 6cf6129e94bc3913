"""Excel workbooks."""

from collections.abc import Collection, Iterator
from pathlib import Path

import fastexcel
import polars as pl

from riskset.data.formats.table import HEADER_ROWS, Piece, Request, Table, find_header, slices, with_row_names
from riskset.data.survey import with_mark
from riskset.errors import InputError, listing, suggest
from riskset.language.text import locate
from riskset.spec.data import Data


def open_table(path: Path, data: Data, names: Collection[str]) -> Table:
    book = fastexcel.read_excel(path)
    if data.sheet and data.sheet not in book.sheet_names:
        message = f"{path} has no sheet `{data.sheet}`"
        raise InputError.of(message, suggest(data.sheet, book.sheet_names), locate(data.sheet))
    sheets = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in ([str(data.sheet)] if data.sheet else book.sheet_names)
    }
    tops = {name: sheet.to_polars().head(HEADER_ROWS).rows() for name, sheet in sheets.items() if sheet.height}
    if not tops:
        raise InputError.of(f"{path} is empty", "check the export, and `data.sheet`")
    headers = {name: find_header(rows, names) for name, rows in tops.items()}
    most = max(matches for (matches, _), _ in headers.values())
    name, *others = (name for name, ((matches, _), _) in headers.items() if matches == most)
    if others:
        message = f"{path} has several sheets that could be the data: {listing([name, *others])}"
        raise InputError.of(message, "name one with `data.sheet`" if names else "name one with --sheet")
    above = headers[name][1] + 1
    header = with_row_names([cell or "" for cell in tops[name][above - 1]])

    def pieces(request: Request) -> Iterator[Piece]:
        cells = _cells(book, sheets[name], [header.index(column) for column in request.columns])
        columns = {
            name: text if want.is_text else with_mark(text, request.decimal)
            for (name, want), text in zip(request.columns.items(), cells, strict=True)
        }
        return slices(pl.DataFrame(columns)[above:], request)

    title = f"{path}, sheet {name}" if len(book.sheet_names) > 1 else str(path)
    return Table(title, header, pieces, above + 1, sheet=name)


def _cells(book: fastexcel.ExcelReader, sheet: fastexcel.ExcelSheet, places: list[int]) -> Iterator[pl.Series]:
    """Columns as text, since a column of a sheet can hold anything."""
    batch, errors = sheet.to_arrow_with_errors()
    texts = pl.DataFrame(batch)
    values = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    faulty = [error.offset_position for error in (errors.errors if errors else ()) if "(NA)" not in error.detail]
    for at in places:
        text, value = texts.to_series(at), values.to_series(at)
        # The reader writes numbers with nine decimals.
        text = value.cast(pl.String).zip_with((text.cast(pl.Float64, strict=False) != value).fill_null(False), text)
        yield text.scatter([row for row, column in faulty if column == at], "#ERROR!")
