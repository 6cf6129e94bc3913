"""A result's tables as a page shows them: in words, rounded, and never longer than a reader can take in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.page.words import Row
from riskset.report.summaries import sections_of
from riskset.report.summaries.cells import Section, clipped, number, spread
from riskset.results import Table

MOST_ROWS, MOST_TIMES, MOST_COLUMNS, MOST_LETTERS, MOST_SECTIONS = 60, 13, 12, 800, 40


def tables(result: Result, *names: str) -> Iterator[Section]:
    """Those among them that the run made."""
    return (section_of(table) for name in names if (table := result.tables.get(name)) and table.frame.height)


def summaries(result: Result) -> Iterator[Section]:
    """The tables that the terminal shows."""
    yield from sections_of(result)[:MOST_SECTIONS]


def section_of(table: Table, labels: int | None = None) -> Section:
    frame = table.frame.select(each for each in table.frame if each.count())
    at = list(range(min(frame.height, MOST_ROWS)))
    if frame.columns[0] == "time":
        drops = list(frame["sudden_drop"].is_not_null().arg_true()[:MOST_TIMES]) if "sudden_drop" in frame else []
        at = sorted({0, *spread(range(frame.height), MOST_TIMES), *drops})
    rows = [[_cell(name, value) for name, value in row.items()] for row in frame[at].rows(named=True)]
    labels = labels or next((at for at, kind in enumerate(frame.dtypes) if kind.is_numeric()), frame.width)
    header = [name.replace(".", ": ", 1) if "." in name else name.replace("_", " ") for name in frame.columns]
    note = f" {len(at)} of {frame.height:,} rows are shown; `tables/{table.name}.csv` has them all."
    return Section(table.title, header, rows, (table.note + note * (len(at) < frame.height)).strip(), labels)


def _cell(column: str, value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    assert isinstance(value, int | float)
    if column == "p":
        return f"{value:.2g}" if value >= 0.001 else "< 0.001"
    if column == "share":
        return f"{value:.1%}"
    return show(value) if column == "time" else f"{value:,}" if isinstance(value, int) else number(value)


def bounded(section: Section) -> Section:
    """Whatever made it, a table has a largest size."""
    rows = [[clipped(cell, MOST_LETTERS) for cell in row[:MOST_COLUMNS]] for row in section.rows[:MOST_ROWS]]
    cut = [f"{MOST_ROWS} of {len(section.rows):,} rows"] * (len(section.rows) > MOST_ROWS)
    cut += [f"{MOST_COLUMNS} of {len(section.header):,} columns"] * (len(section.header) > MOST_COLUMNS)
    note = f" The first {' and '.join(cut)} are shown; the CSV files have them all." * bool(cut)
    return replace(section, header=section.header[:MOST_COLUMNS], rows=rows, note=(section.note + note).strip())


def mean_and_sd(row: Row) -> str:
    return number(row["mean"]) + ("" if row["sd"] is None else f" ({number(row['sd'])})")


def characteristics(title: str, cells: Sequence[tuple[str, str, str]], note: str) -> list[Section]:
    """A baseline table, from the row, the column and the text of each cell."""
    frame = pl.DataFrame(cells, dict.fromkeys(["row", "column", "text"], pl.String()), orient="row")
    rows, columns = (frame[key].unique(maintain_order=True).to_list() for key in ("row", "column"))
    found = {(row, column): text for row, column, text in cells}
    body = [[row, *(found.get((row, column), "") for column in columns)] for row in rows]
    return [Section(title, ["", *columns], body, note)] if cells else []
