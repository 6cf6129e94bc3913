"""What a data file's columns look like, and what their names suggest."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import gcd
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from riskset.data.cut import cut, part_rows
from riskset.data.formats.table import ROW_NAMES, Table, fold
from riskset.data.parts import Runner
from riskset.data.reading import find_column, open_tables, read_pieces
from riskset.data.runners import runner_for
from riskset.data.runs import Runs
from riskset.data.wants import Want
from riskset.errors import InputError, suggest
from riskset.language.layout import ROW
from riskset.language.values import INDICATOR_WORDS, is_date, show
from riskset.spec.data import Data
from riskset.spec.study import Role

FEW = 24
"""Up to this many distinct values are listed."""
_LOOKED_AT = 20_000
_SUBJECT = (
    "(u?subj|subject|patient|person|participant|pat|pt|p|study|record|case)?_?(id|identifier)|subject|patient|.*_id"
)


@dataclass(frozen=True)
class Column:
    name: str
    is_number: bool
    is_date: bool
    step: int
    """The distance between its values if they are whole numbers, or else 0."""
    varies: bool
    """Within some subject."""
    is_key: bool
    """No subject has a value of it twice."""
    values: list[str] | None
    """The distinct values, if they are few."""

    @property
    def is_indicator(self) -> bool:
        return self.values is not None and 0 < len(self.values) <= 2 and all(map(_is_indicator, self.values))


@dataclass(frozen=True)
class Profile:
    subject: str
    rows: int
    subjects: int
    columns: list[Column]
    """All but the subject."""

    def families(self) -> dict[str, list[str]]:
        """Numbered columns, such as treatment_1 and treatment_2, in a table with one row per subject."""
        found = defaultdict(list)
        for column in self.columns if self.rows == self.subjects else ():
            if parts := re.fullmatch(r"(.*?[^\W_])[-_. ]?(\d{1,9})[a-zA-Z]{0,6}", column.name):
                found[parts[1]].append((int(parts[2]), column.name))
        return {stem: [name for _, name in sorted(members)] for stem, members in found.items() if len(members) > 1}


def named(pattern: str, names: Iterable[str]) -> str | None:
    """The name that fits the earliest of the pattern's choices, which are parted by ` | `."""
    words = {name: re.sub(r"[\W_]+", "_", fold(name)) for name in names}
    return next((x for each in pattern.split(" | ") for x, word in words.items() if re.fullmatch(each, word)), None)


def profile(path: Path, data: Data) -> Profile:
    """Of all rows. If `data.subject` is `?`, the subject is guessed from its name, or else from its values."""
    tables = open_tables(path, data, [] if data.subject == "?" else [data.subject])
    spelt = [name.strip() for name in tables[0].columns]
    names = [name for name in spelt if name and spelt.count(name) == 1]
    if not names:
        raise InputError.of(f"{tables[0].name} has no named columns", "put a header above the data")
    given = data.subject != "?" and find_column(tables[0], data.subject)
    if given is None:
        raise InputError.of(f"there is no column `{data.subject}` in {tables[0].name}", suggest(data.subject, names))
    runner = runner_for()
    subject = given.strip() if given else named("id | " + _SUBJECT, names) or _by_values(tables, names, data, runner)
    names = [name for name in names if name not in (subject, ROW_NAMES)]
    wants = {subject: Want(subject, Role.ID)} | {name: Want(name, used=False) for name in names}
    rows = part_rows(runner, len(wants))
    parts = cut(read_pieces(tables, wants, data, runner, rows), Data(subject=subject), rows, 1 << 40)
    height, subjects, facts = parts.total(partial(_facts, subject, names))
    return Profile(subject, height, subjects, [_column(name, *facts[name]) for name in names])


def _by_values(tables: Sequence[Table], names: Sequence[str], data: Data, runner: Runner) -> str:
    """The column that looks most like an id in the first rows."""
    wants = {name: Want(name, used=False) for name in names}
    pieces = read_pieces(tables[:1], wants, data, runner, part_rows(runner, len(wants)))
    frame = next(top for top in pieces.each(lambda piece: piece.drop(ROW).head(_LOOKED_AT)) if top.height)
    counts = {values.name: values.n_unique() for values in frame}
    whole: list[str] = [x.name for x in frame if not (x.dtype.is_float() or is_date(x) or x.has_nulls())]
    # A time comes back from one subject to the next, which a measurement seldom does.
    times = [x.name for x in frame if (x.dtype.is_numeric() or is_date(x)) and 3 * counts[x.name] <= 2 * frame.height]

    def has_periods(name: str) -> bool:
        # A table that is sorted by age has runs too, but no column that tells the rows of each run apart.
        runs = 1 < counts[name] == len(Runs.of(frame[name]).starts) < frame.height
        return runs and any(frame[name, time].n_unique() >= 0.98 * frame.height for time in times if time != name)

    distinct = (name for name in whole if counts[name] == frame.height)
    repeated = sorted(filter(has_periods, whole), key=lambda name: -counts[name])
    for subject in (*repeated, *distinct):
        return subject
    remedy = "name it with --subject; if each row is a subject, add a column that numbers them"
    raise InputError.of(f"no column of {tables[0].name} looks like a subject's id", remedy)


def _facts(subject: str, names: Sequence[str], frame: pl.DataFrame) -> tuple[int, int, dict[str, tuple[Any, ...]]]:
    ids = frame[subject].rank("dense")
    subjects = ids.n_unique()

    def facts(values: pl.Series) -> tuple[object, ...]:
        pairs = subjects if subjects == len(ids) else pl.DataFrame({"id": ids, "value": values}).n_unique()
        distinct = values.unique().drop_nulls()
        whole = distinct.to_numpy().astype(np.int64) if values.dtype.is_integer() else np.empty(0)
        # Two points of a part's grid stand for all of it.
        grid = [whole[0], whole[0] + np.gcd.reduce(np.diff(whole))] if len(whole) else []
        kinds = (values.dtype.is_numeric(), is_date(values), values.dtype.is_float())
        return *kinds, grid, pairs - subjects, len(ids) - pairs, set(distinct.head(FEW + 1))

    return frame.height, subjects, {name: facts(frame[name]) for name in names}


def _column(
    name: str, numeric: int, dated: int, decimal: int, grid: list[int], changes: int, repeats: int, some: set[str]
) -> Column:
    values = list(map(show, sorted(some))) if len(some) <= FEW else None
    step = 0 if decimal else gcd(*(point - grid[0] for point in grid))
    return Column(name, bool(numeric), bool(dated), step, changes > 0, not repeats, values)


def _is_indicator(value: str) -> bool:
    return value.lower() in ("0", "1", "y", "n", *INDICATOR_WORDS)
