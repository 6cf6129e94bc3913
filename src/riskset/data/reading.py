"""From the files of one table to typed pieces: survey every cell, judge each column, then convert."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from riskset.data.convert import Conversion, Kind
from riskset.data.formats import files_of, open_table
from riskset.data.formats.table import Block, CutInCell, Flaw, Piece, Request, Table, explained, fold, slices
from riskset.data.kinds import judge
from riskset.data.parts import Parts, Runner
from riskset.data.survey import Survey, surveyed
from riskset.data.wants import Want
from riskset.errors import InputError, Location, listing, suggest
from riskset.language.layout import ROW
from riskset.language.text import locate
from riskset.spec.data import Data

Source = Path | pl.DataFrame


def open_tables(source: Source, data: Data, names: Collection[str], location: Location | None = None) -> list[Table]:
    """The files that make up one table."""
    if isinstance(source, pl.DataFrame):
        return [Table("the data", source.columns, partial(slices, source), rows=source.height)]
    files = files_of(source, location)
    return [_with_folders(open_table(file, data, names), file, source) for file in files]


def find_column(table: Table, name: str) -> str | None:
    """The table's spelling of a name. The study's own spelling wins over those that differ in case."""
    alike = [each for each in table.columns if fold(each) == fold(name)]
    found = [each for each in alike if each.strip() == name.strip()] or alike
    if len(found) > 1:
        message = f"{table.name} has {len(found)} columns that are called {listing(dict.fromkeys(found))}"
        raise InputError.of(message, "rename all but one", locate(name))
    return next(iter(found), None)


def read_pieces(
    tables: Sequence[Table], columns: Mapping[str, Want], data: Data, runner: Runner, rows: int
) -> Parts[pl.DataFrame]:
    """`columns` and ROW, in pieces of about `rows` rows. In several files, ROW runs on from each to the next."""
    wants = {want.name: want for want in columns.values()}
    request = Request({}, rows, runner.task_memory // 12, data.decimal)
    found = _survey(tables, columns, runner, request)
    # Files that differ in their separator may differ in their decimal mark too.
    separator = tables[0].separator if len({table.separator for table in tables}) == 1 else None
    judged = partial(judge, wants=wants, decimal=data.decimal, separator=separator)
    plan = judged(found.surveys)
    if lost := [name for name in wants if plan[name].kind is Kind.TEXT and found.surveys[name].parsed]:
        # These turned out to be text after some of their cells had been read as numbers.
        as_text = {name: replace(x, declared="text") if x.name in lost else x for name, x in columns.items()}
        found.handles.clear()
        found = _survey(tables, as_text, runner, request)
        plan = judged(found.surveys)
    return Parts(runner, found.handles).consume(
        partial(_converted, columns, plan), Parts(runner, runner.store(found.first_rows))
    )


@dataclass
class _Found:
    surveys: dict[str, Survey]
    handles: list[object] = field(default_factory=list)
    first_rows: list[int] = field(default_factory=list)
    rows: int = 0
    """The rows that are not empty."""


def _survey(tables: Sequence[Table], columns: Mapping[str, Want], runner: Runner, request: Request) -> _Found:
    found = _Found({want.name: Survey() for want in columns.values()})
    pieces = _pieces(tables, columns, request)
    current, at, before = None, 0, 0
    # Pieces of a stream hold their own bytes, so only a few may wait at once.
    while batch := list(islice(pieces, 8 * runner.jobs)):
        waiting: Parts[Any] = Parts(runner, runner.store(piece for _, piece in batch))
        frames, reports = waiting.derive_and_total(lambda piece: piece())
        for (table, _), report in zip(batch, reports, strict=True):
            if table is not current:
                current, at, before = table, table.first_row, before + max(at - 1, 0)
            if isinstance(report, CutInCell) and not request.in_order:
                found.handles.clear()
                return _survey(tables, columns, runner, replace(request, in_order=True))
            if isinstance(report, Flaw):
                raise report.error(table.name, at)
            for name, survey in report.surveys.items():
                found.surveys[columns[name].name].add(survey, table.name, at)
            found.first_rows.append(before + at)
            found.rows += report.filled
            at += report.rows
        found.handles += frames.handles
    if not found.rows:
        raise InputError.of(f"there are no rows of data in {tables[0].name}", "check the export")
    return found


@dataclass(frozen=True)
class _Report:
    rows: int
    filled: int
    surveys: dict[str, Survey]


def _pieces(tables: Sequence[Table], columns: Mapping[str, Want], request: Request) -> Iterator[tuple[Table, object]]:
    for table in tables:
        spelt = {}
        for name in columns:
            if (found := find_column(table, name)) is None:
                raise InputError.of(f"{table.name} has no column `{name}`", suggest(name, table.columns), locate(name))
            spelt[str(name)] = (found, replace(columns[name], name=str(columns[name].name)))
        with explained(table.name):
            for piece in table.pieces(replace(request, columns=dict(spelt.values()))):
                yield table, partial(_look, piece, table.name, spelt, request.decimal)


def _look(
    piece: Piece, file: str, columns: Mapping[str, tuple[str, Want]], decimal: str | None
) -> tuple[pl.DataFrame | None, list[_Report | Flaw]]:
    try:
        with explained(file):
            block = piece()
        frame = _without_empty_rows(block.frame)
        seen = {
            name: surveyed(frame[spelt], frame[ROW], want, block.decimal or decimal)
            for name, (spelt, want) in columns.items()
        }
    except Flaw as flaw:
        return None, [flaw.with_traceback(None)]
    kept = pl.DataFrame({name: values for name, (values, _) in seen.items()})
    # Where no row is left out, their numbers need not be kept.
    kept = kept if frame.height == block.rows else kept.hstack([frame[ROW]])
    return kept, [_Report(block.rows, frame.height, {name: survey for name, (_, survey) in seen.items()})]


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    cells = frame.drop(ROW).get_columns()
    if any(not (values.dtype in (pl.String, pl.Categorical) or values.has_nulls()) for values in cells):
        return frame
    filled = pl.repeat(False, frame.height, eager=True)
    for values in cells:
        text = values.dtype in (pl.String, pl.Categorical)
        filled |= values.cast(pl.String).str.contains(r"\S").fill_null(False) if text else values.is_not_null()
        if filled.all():
            return frame
    return frame.filter(filled)


def _converted(
    columns: Mapping[str, Want], plan: Mapping[str, Conversion], frame: pl.DataFrame, first_row: int
) -> pl.DataFrame:
    values = {str(name): plan[want.name](frame[name], want) for name, want in columns.items()}
    if ROW in frame:
        rows = frame[ROW] + first_row
    else:
        rows = pl.int_range(first_row, first_row + frame.height, dtype=pl.UInt32, eager=True)
    return pl.DataFrame({ROW: rows} | values)


def _with_folders(table: Table, file: Path, source: Path) -> Table:
    """Folders such as `year=2020`, below the path that was given, are columns that the file itself leaves out."""
    pairs = (name.split("=", 1) for name in file.parent.parts if "=" in name and name not in source.parts)
    keys = {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
    if not (keys := {key: value for key, value in keys.items() if key not in table.columns}):
        return table

    def pieces(request: Request) -> Iterator[Piece]:
        own = {name: want for name, want in request.columns.items() if name not in keys}
        return (partial(_labelled, piece, keys) for piece in table.pieces(replace(request, columns=own)))

    return replace(table, columns=[*table.columns, *keys], pieces=pieces)


def _labelled(piece: Piece, keys: Mapping[str, str]) -> Block:
    block = piece()
    frame = _without_empty_rows(block.frame)
    return replace(block, frame=frame.with_columns(pl.lit(value).alias(key) for key, value in keys.items()))
