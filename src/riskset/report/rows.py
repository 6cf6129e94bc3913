"""The built table as Parquet: one file, or a folder with one for each part."""

from io import BytesIO
from typing import IO, Any

import polars as pl

from riskset.data.memory import give_back
from riskset.data.parts import Threads
from riskset.designs.stages import Rows
from riskset.report.folder import PRIVATE, Folder


def write_rows(folder: Folder, rows: Rows) -> None:
    (first, *others), make, compression = rows.parts, rows.part, rows.compression
    stem = f"{PRIVATE}/{rows.name}.parquet"
    names = [stem] if len(first) == 1 else [f"{stem}/part-{number:05}.parquet" for number in range(len(first))]

    def write(target: IO[bytes], *values: Any) -> None:
        table = make(*values)
        try:
            table.write_parquet(target, compression=compression, statistics=False, row_group_size=1 << 18)
        except pl.exceptions.ComputeError as error:
            raise OSError(error) from None

    def encode(*values: Any) -> bytes:
        write(buffer := BytesIO(), *values)
        return buffer.getvalue()

    def save(number: int, *values: Any) -> None:
        with paths[number].open("wb") as file:
            write(file, *values)

    give_back()
    with folder.creating(*names) as paths:
        if isinstance(first.runner, Threads):
            first.numbers().total(save, first, *others)
            return
        # A cluster's workers may share no disk with this process.
        for path, content in zip(paths, first.each(encode, *others), strict=True):
            path.write_bytes(content)
