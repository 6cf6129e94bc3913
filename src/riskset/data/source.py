"""From a study's data source to typed parts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from riskset.data.cut import cut, part_rows, rows_within
from riskset.data.formats import files_of
from riskset.data.formats.table import Table
from riskset.data.ids import coded
from riskset.data.join import joined
from riskset.data.parts import Parts, Runner
from riskset.data.reading import Source, find_column, open_tables, read_pieces
from riskset.data.wants import Want, wants_of
from riskset.data.wide import Wide
from riskset.errors import InputError, Problem, suggest
from riskset.language.layout import ROW
from riskset.language.text import locate
from riskset.spec.study import Study

__all__ = ["Source", "input_files", "read_parts", "resolve"]

_LEAST_PIECE = 1 << 12


def resolve(study: Study, data: Any = None) -> Source:
    """The study's own data, or what was given in its place: a path, a polars frame or an Arrow table."""
    if data is None and study.data.path is None:
        raise InputError.of("the study names no data", "add `data.path`, or give --data", study.locate("data"))
    if data is None:
        return study.folder / str(study.data.path)
    if isinstance(data, str | Path):
        return Path(data)
    try:
        return data.collect() if isinstance(data, pl.LazyFrame) else pl.DataFrame(data)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        remedy = "give a path, a polars frame or an Arrow table"
        raise InputError.of(f"the {type(data).__name__} that was given is not a table", remedy) from error


def input_files(study: Study, source: Source) -> list[Path]:
    """The data files that the study reads. One that does not exist yet is listed too, for a build tool to make."""
    paths = [*([source] if isinstance(source, Path) else []), *(study.folder / path for path in study.data.join)]
    many = [path.is_dir() or not set(path.name + path.parent.name).isdisjoint("*?[") for path in paths]
    return [file for path, is_many in zip(paths, many, strict=True) for file in (files_of(path) if is_many else [path])]


def read_parts(study: Study, source: Source, runner: Runner) -> Parts[pl.DataFrame]:
    """The columns that the study uses, under its spelling, with ROW, in parts that hold whole clusters.

    Ids are text, or one of the smaller types of `ids`. Other columns are numbers (never NaN), truth values, text or
    dates, of the same kind in every part. An indicator's cell that is neither a number nor a known word is infinite,
    for the audit to find.
    """
    data, wants, wide = study.data, wants_of(study), Wide.of(study)
    subject = wants[data.subject]
    only_key = not subject.read and all(name != data.subject for name, _ in study.placed())
    if only_key and not (data.join or subject.recode or subject.missing):
        wants[data.subject] = replace(subject, whole=True)
    columns = {
        member: want
        # A source column that the study also uses on its own is read as one of its family.
        for name, want in sorted(wants.items(), key=lambda item: item[0] in data.wide)
        if not (wide and name == wide.index)
        for member in filter(None, data.wide.get(name, [name]))
    }
    own = isinstance(source, Path) and source == study.folder / str(data.path)
    tables = [open_tables(source, data, columns, study.locate("data", "path") if own else None)]
    rest = [name for name in columns if name == data.subject or find_column(tables[0][0], name) is None]
    # A sheet that the main table has taken is not also the joined one.
    settings = data.model_copy(update={"sheet": None}) if tables[0][0].sheet else data
    tables += [open_tables(study.folder / path, settings, rest, locate(path)) for path in data.join]
    main, *others = _shares([files[0] for files in tables], columns, data.subject)
    periods = len(wide.times) if wide else 1
    rows = max(part_rows(runner, len(wants), periods * sum(table.rows for table in tables[0])) // periods, 1)
    read = partial(read_pieces, data=data, runner=runner, rows=max(rows, _LEAST_PIECE))
    pieces = read(tables[0], main)
    for path, files, share in zip(data.join, tables[1:], others, strict=True):
        pieces = joined(pieces, read(files, share), str(data.subject), str(study.folder / path), locate(path))
    parts = cut(pieces, data, rows, rows_within(runner.task_limit, len(wants)) // periods)
    names = [ROW, *map(str, wants)]
    parts = parts.consume(partial(wide.lengthened, names) if wide else lambda frame: frame[names])
    if only_key:
        parts = coded(parts, str(data.subject))
    return parts


def _check_header(table: Table, columns: Mapping[str, Want]) -> None:
    """What was taken for a header may be somebody's data, which no message should list."""
    cells = [cell.strip() for cell in table.columns]
    doubtful = len(cells) == 1 or any("\n" in cell or re.fullmatch(r"[-\d.,]+", cell) for cell in cells)
    if table.first_row > 1 and doubtful and not any(find_column(table, name) for name in columns):
        remedy = "put a header above the data"
        if table.separator:
            remedy += ", part the cells with commas, semicolons or tabs, and close any quote in a title"
        raise InputError.of(f"no row near the top of {table.name} has any of the study's column names", remedy)


def _shares(tables: Sequence[Table], columns: Mapping[str, Want], subject: str) -> list[dict[str, Want]]:
    """The columns that each table gives. All give the subject."""
    shares: list[dict[str, Want]] = [{subject: columns[subject]} for _ in tables]
    problems = []
    for table in tables:
        _check_header(table, columns)
    for name, want in columns.items():
        having = [at for at, table in enumerate(tables) if find_column(table, name) is not None]
        lacking = [table for at, table in enumerate(tables) if at not in having]
        if not having or (name == subject and lacking):
            known = [each.strip() for table in lacking for each in table.columns if each.strip()]
            files = " or ".join(table.name for table in lacking)
            problems.append(Problem(f"there is no column `{name}` in {files}", suggest(name, known), locate(name)))
        elif len(having) > 1 and name != subject:
            message = f"`{name}` is in both {tables[having[0]].name} and {tables[having[1]].name}"
            problems.append(Problem(message, "remove or rename it in one of them", locate(name)))
        else:
            shares[having[0]][name] = want
    if problems:
        raise InputError(*problems)
    return shares
