"""Stata, SPSS and SAS. Special and user-defined missing codes are missing."""

import json
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import polars as pl
from polars_readstat import ScanReadstat, scan_readstat

from riskset.data.formats.table import Block, Piece, Request, Table
from riskset.data.survey import as_text, as_written
from riskset.data.wants import Want
from riskset.errors import InputError
from riskset.language.values import INDICATOR_WORDS
from riskset.spec.data import Data
from riskset.spec.study import Role

Labels = dict[float, str]


def open_table(path: Path, data: Data, names: Collection[str]) -> Table:
    if path.suffix.lower() == ".xpt" and path.stat().st_size % 80:
        raise ValueError("it does not end with a whole record")
    reader = ScanReadstat(str(path))
    about = reader.metadata
    labels = {
        column["name"]: _labels(column["value_labels"])
        for column in about.get("variables") or about.get("columns") or ()
        if column.get("value_labels") and reader.schema[column["name"]].is_numeric()
    }
    return Table(str(path), list(reader.schema), partial(_pieces, path, labels, about.get("row_count")))


def _labels(given: str | dict[str, str]) -> Labels:
    pairs = json.loads(given) if isinstance(given, str) else given
    codes = pl.Series(list(map(str, pairs))).cast(pl.Float64, strict=False)
    return {code: label for code, label in zip(codes, pairs.values(), strict=True) if code is not None}


def _pieces(path: Path, labels: dict[str, Labels], rows: int | None, request: Request) -> Iterator[Piece]:
    # One thread keeps the rows in order without holding them all.
    scan = scan_readstat(str(path), threads=1, missing_string_as_null=True, batch_size=request.rows)
    meant = {}
    for name in labels.keys() & request.columns.keys():
        codes = scan.select(pl.selectors.by_name(name).drop_nulls().unique()).collect(engine="streaming").to_series()
        if set(codes) <= labels[name].keys() and _means_labels(request.columns[name], [labels[name][x] for x in codes]):
            meant[name] = labels[name]
    read = 0
    for frame in scan.select(pl.selectors.by_name(list(request.columns))).collect_batches(chunk_size=request.rows):
        read += frame.height
        columns = (_meaning(values, request.columns[values.name], meant.get(values.name)) for values in frame)
        yield partial(Block.of, pl.DataFrame(columns))
    if read < (rows or 0):
        raise InputError.of(f"{path} is cut off after {read:,} of its {rows:,} rows", "export or copy it again")


def _means_labels(want: Want, labels: list[str]) -> bool:
    """Whether the study reads a column whose every value is labelled by its labels, and not by its codes."""
    if want.role is Role.INDICATOR:
        return all(label.strip().lower() in INDICATOR_WORDS for label in labels)
    if want.role is Role.LEVEL:
        return not want.spelled.isdisjoint(labels)
    return want.role is Role.ANY and (want.declared == "text" if want.declared else not want.computed)


def _meaning(values: pl.Series, want: Want, labels: Labels | None) -> pl.Series:
    if labels:
        missing = {
            code: None
            for code, text in zip(labels, as_text(pl.Series(list(labels))), strict=True)
            if text in want.missing
        }
        return values.cast(pl.Float64).replace_strict(labels | missing, return_dtype=pl.String)
    # Single precision is Stata's default.
    return values if want.role is Role.ID else as_written(values)
