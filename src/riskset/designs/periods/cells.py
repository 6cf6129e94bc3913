"""Cells of the data by name and period, as the timing tables write them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from riskset.cohort.periods.grid import Grid
from riskset.language.syntax import Node
from riskset.language.timing import Use
from riskset.spec.periods.study import PeriodStudy

T = TypeVar("T")
Row = tuple[str, ...]
UNKNOWN_PERIODS = 4
"""Where the data have not been read, so many periods stand for the first, the middle and the last."""


@dataclass(frozen=True)
class Calendar:
    """Long data are indexed from a period t, as in `cd4[t-1]`; wide data give the source column."""

    study: PeriodStudy
    grid: Grid | None

    @property
    def size(self) -> int:
        return self.grid.size if self.grid else UNKNOWN_PERIODS

    def source(self, name: str, period: int) -> str | None:
        """The column of wide data that became this period of `name`, if there is one."""
        columns, at = self.study.data.wide[name], period + (self.grid.start if self.grid else 0)
        return columns[at] if 0 <= at < len(columns) else None

    def cell(self, name: str, period: int, offset: int = 0, since: int | None = None) -> str:
        """A column `offset` periods from this one; with `since`, in every period from that one up to there."""
        if name in self.study.data.wide:
            periods = range(period + offset if since is None else since, period + offset + 1)
            return ", ".join(filter(None, (self.source(name, at) for at in periods)))
        steps = offset * self.study.timing.step
        index = ("" if since is None else "..") + (f"t{steps:+}" if steps else "t")
        return name if self.study.is_baseline(name) else f"{name}[{index}]"

    def reads(self, nodes: Iterable[Node], period: int) -> str:
        """The cells behind some expressions."""
        cells = (self._read(use, period) for use in self.study.scope.uses(*nodes))
        return ", ".join(dict.fromkeys(filter(None, cells))) or "nothing"

    def runs(self, values: Sequence[T]) -> list[tuple[str, T]]:
        """From one value per period to one per run of equal values, with its periods."""
        runs = [(value, list(run)) for value, run in groupby(range(len(values)), values.__getitem__)]
        return [(self._periods(run[0], run[-1]), value) for value, run in runs]

    def folded(self, rows: Sequence[Row]) -> list[Row]:
        return [(periods, *row) for periods, row in self.runs(rows) if row]

    def by_period(self, row: Callable[[int], Row]) -> list[Row]:
        """Folded rows. Of long data, only the first and the last period can differ from the rest."""
        if self.study.data.wide or self.size <= 3:
            return self.folded(list(map(row, range(self.size))))
        return self.folded([row(0), *[row(1)] * (self.size - 2), row(self.size - 1)])

    def _read(self, use: Use, period: int) -> str:
        if use.cluster:
            return f"{use.column}[earlier in the cluster]"
        if use.first and not self.study.is_baseline(use.column):
            wide = use.column in self.study.data.wide
            return (
                self.cell(use.column, 0, -use.lag)
                if wide
                else self.cell(use.column, 0, -use.lag).replace("[t", "[start")
            )
        return self.cell(use.column, period, -use.lag, -(self.grid.start if self.grid else 0) if use.running else None)

    def _periods(self, first: int, last: int) -> str:
        if self.grid:
            a, b = (self.grid.start + self.grid.step * at for at in (first, last))
            return str(a) if a == b else f"{a} to {b}"
        if first == last and first in (0, self.size - 1):
            return "last" if first else "first"
        left_out = ["the first"] * (first > 0) + ["the last"] * (last < self.size - 1)
        return f"all but {' and '.join(left_out)}" if left_out else "each"
