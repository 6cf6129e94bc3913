"""Parquet and Arrow IPC."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TypeAlias

import polars as pl
import pyarrow as pa
from pyarrow import ipc, parquet

from riskset.data.cut import runs_of
from riskset.data.formats.table import Block, Piece, Request, Stamped, Table, frame_of, slices
from riskset.data.wants import Want
from riskset.spec.data import Data
from riskset.spec.study import Role

_Arrow: TypeAlias = "pa.Table | pa.RecordBatch"
_PARQUET = (".parquet", ".pq")


def open_table(path: Path, data: Data, names: Collection[str]) -> Table:
    if path.suffix.lower() in _PARQUET:
        file, about = Stamped.of(path), parquet.read_metadata(path)
        return Table(str(path), about.schema.to_arrow_schema().names, partial(_row_groups, file), rows=about.num_rows)
    with _batches(path) as reader:
        return Table(str(path), reader.schema.names, partial(_record_batches, path))


def _row_groups(file: Stamped, request: Request) -> Iterator[Piece]:
    """Runs of whole row groups, and slices of those that are too large for one piece."""
    about, columns = parquet.read_metadata(file.path), list(request.columns)
    sizes = [about.row_group(at).num_rows for at in range(about.num_row_groups)]
    edges = [0, *accumulate(sizes)]
    schema = about.schema.to_arrow_schema()
    sliceable = not any(pa.types.is_decimal256(field.type) for field in schema if field.name in columns)
    for run in runs_of(sizes, request.rows * 9 // 8) if about.num_rows else ():
        start, end = edges[run.start], edges[run.stop]
        if end - start <= 2 * request.rows or not sliceable:
            yield partial(_groups, file, about, range(run.start, run.stop), request.columns)
        else:
            yield from (
                partial(_slice, file, columns, *span) for span in pairwise([*range(start, end, request.rows), end])
            )


def _groups(file: Stamped, about: parquet.FileMetaData, groups: range, columns: Mapping[str, Want]) -> Block:
    first = max(map(about.row_group, groups), key=lambda group: group.num_rows)
    chunks = map(first.column, range(first.num_columns))
    # Text that takes so little room has few levels, and is never spelt out for every row.
    small = {each.path_in_schema for each in chunks if each.total_uncompressed_size < 2 * first.num_rows}
    factors = [name for name, want in columns.items() if name in small and want.role is not Role.ID]
    with parquet.ParquetFile(
        file.checked(),
        metadata=about,
        read_dictionary=factors,
        pre_buffer=False,
        # Nanoseconds would wrap around at the year 9999, which stands for "never" in many warehouses.
        coerce_int96_timestamp_unit="us",
    ) as reader:
        # One column at a time can use the last one's working memory.
        table = pa.table({name: reader.read_row_groups(groups, [name], use_threads=False)[name] for name in columns})
    return Block.of(frame_of(_without_long_decimals(table, columns)))


def _without_long_decimals(table: _Arrow, columns: Mapping[str, Want]) -> _Arrow:
    """polars has no type for the widest decimals, which some warehouses write. An id must keep every digit."""
    for at, field in enumerate(table.schema):
        if pa.types.is_decimal256(field.type):
            values, is_id = table.column(at), columns[field.name].role is Role.ID
            values = values.cast(pa.decimal256(76, 0)) if is_id else values
            values = values.cast(pa.string())
            table = table.set_column(at, field.name, values if is_id else values.cast(pa.float64()))
    return table


def _slice(file: Stamped, columns: list[str], start: int, end: int) -> Block:
    """Unlike Arrow, polars can start inside a row group."""
    scan = pl.scan_parquet(file.checked(), glob=False, hive_partitioning=False)
    return Block.of(scan.select(pl.selectors.by_name(columns)).slice(start, end - start).collect().rechunk())


def _batches(path: Path):  # type: ignore[no-untyped-def]
    with path.open("rb") as file:
        return ipc.open_file(path) if file.read(6) == b"ARROW1" else ipc.open_stream(path)


def _record_batches(path: Path, request: Request) -> Iterator[Piece]:
    with _batches(path) as reader:
        count = getattr(reader, "num_record_batches", None)
        waiting: list[pl.DataFrame] = []
        for batch in reader if count is None else map(reader.get_batch, range(count)):
            waiting.append(pl.DataFrame(_without_long_decimals(batch.select(list(request.columns)), request.columns)))
            if sum(map(len, waiting)) >= request.rows:
                yield from slices(pl.concat(waiting), request)
                waiting.clear()
        if waiting:
            yield from slices(pl.concat(waiting), request)
