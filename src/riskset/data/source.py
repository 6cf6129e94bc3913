"""From a study's data source to typed parts."""

from pathlib import Path
from typing import Any

import polars as pl

from riskset.data.cut import cut
from riskset.data.parts import Parts, Runner
from riskset.errors import InputError, Problem, suggest
from riskset.language.layout import ROW
from riskset.language.text import locate
from riskset.language.values import INDICATOR_WORDS
from riskset.spec.study import Role, Study

Source = Path | pl.DataFrame


def resolve(study: Study, data: Any = None) -> Source:
    """The study's own data, or what was given in its place: a path, a polars frame or an Arrow table."""
    if data is None and study.data.path is None:
        raise InputError.of("the study names no data", "add `data.path`, or give --data", study.locate("data"))
    if data is None:
        return study.folder / str(study.data.path)
    return Path(data) if isinstance(data, str | Path) else pl.DataFrame(data)


def input_files(study: Study, source: Source) -> list[Path]:
    """The data files that the study reads."""
    return [*([source] if isinstance(source, Path) else []), *(study.folder / path for path in study.data.join)]


def read_parts(study: Study, source: Source, runner: Runner) -> Parts[pl.DataFrame]:
    """The columns that the study uses, under its spelling, with ROW, in parts that hold whole clusters.

    Ids are text. Other columns are numbers (never NaN), truth values, text or dates, of the same kind in every part.
    An indicator's cell that is neither a number nor a known word is infinite, for the audit to find.
    """
    if isinstance(source, Path):
        if not source.is_file():
            raise InputError.of(f"there is no data file {source}", "check the path", study.locate("data", "path"))
        table = pl.read_parquet(source) if source.suffix == ".parquet" else pl.read_csv(source, infer_schema=False)
    else:
        table = source
    if table.is_empty():
        raise InputError.of(f"{source} has no rows of data", "check the export")
    table = table.with_row_index(ROW, 2)
    if wide := study.data.wide:
        index = study.timing.index  # type: ignore[attr-defined]
        table = pl.concat(
            table.with_columns(
                pl.lit(at).alias(index),
                **{
                    name: pl.col(c) if (c := columns[at]) else pl.lit(None, pl.String) for name, columns in wide.items()
                },
            )
            for at in range(len(next(iter(wide.values()))))
        )
    columns = study.columns()
    if absent := [name for name in columns if name not in table]:
        raise InputError(
            *(Problem(f"the data have no column `{x}`", suggest(x, table.columns), locate(x)) for x in absent)
        )
    return cut(table.select(ROW, *(_typed(table[name], role) for name, role in columns.items())), study.data, runner)


def _typed(values: pl.Series, role: Role) -> pl.Series:
    if role in (Role.ID, Role.LEVEL):
        return values.cast(pl.String)
    if values.dtype == pl.String:
        numbers = values.cast(pl.Float64, strict=False)
        if role == Role.INDICATOR:
            numbers = values.str.to_lowercase().replace(INDICATOR_WORDS).cast(pl.Float64, strict=False)
        if numbers.count() < values.count():
            return values.str.to_datetime() if role == Role.TIME else values.cast(pl.Categorical)
        values = numbers
    if values.dtype.is_float():
        values = values.fill_nan(None)
        if (values == values.floor()).all() and values.is_finite().all():
            values = values.cast(pl.Int64)
    return values.shrink_dtype() if values.dtype.is_integer() else values
