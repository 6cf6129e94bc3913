"""Parquet and Arrow IPC."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import polars as pl

from riskset.data.formats.table import Block, Piece, Request, Stamped, Table, slices
from riskset.spec.data import Data

_PARQUET = (".parquet", ".pq")


def open_table(path: Path, data: Data, names: Collection[str]) -> Table:
    if path.suffix.lower() in _PARQUET:
        return Table(str(path), _scan(path).collect_schema().names(), partial(_row_groups, Stamped.of(path)))
    with _batches(path) as reader:
        return Table(str(path), reader.schema.names, partial(_record_batches, path))


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _row_groups(file: Stamped, request: Request) -> Iterator[Piece]:
    """Whole row groups where they are small enough, since a slice of one costs more than its share."""
    from pyarrow.parquet import read_metadata

    about = read_metadata(file.path)
    cuts = [0]
    for end in accumulate(about.row_group(at).num_rows for at in range(about.num_row_groups)):
        while end - cuts[-1] > 2 * request.rows:
            cuts.append(cuts[-1] + request.rows)
        if 4 * (end - cuts[-1]) >= 3 * request.rows or end == about.num_rows:
            cuts.append(end)
    return (partial(_rows, file, list(request.columns), start, end) for start, end in pairwise(cuts))


def _rows(file: Stamped, columns: list[str], start: int, end: int) -> Block:
    frame = _scan(file.checked()).select(pl.selectors.by_name(columns)).slice(start, end - start).collect()
    # Joining the row groups now lets the next piece use their memory again.
    return Block.of(frame.rechunk())


def _batches(path: Path):  # type: ignore[no-untyped-def]
    from pyarrow import ipc

    with path.open("rb") as file:
        return ipc.open_file(path) if file.read(6) == b"ARROW1" else ipc.open_stream(path)


def _record_batches(path: Path, request: Request) -> Iterator[Piece]:
    with _batches(path) as reader:
        count = getattr(reader, "num_record_batches", None)
        waiting: list[pl.DataFrame] = []
        for batch in reader if count is None else map(reader.get_batch, range(count)):
            waiting.append(pl.DataFrame(batch.select(list(request.columns))))
            if sum(map(len, waiting)) >= request.rows:
                yield from slices(pl.concat(waiting), request)
                waiting.clear()
        if waiting:
            yield from slices(pl.concat(waiting), request)
