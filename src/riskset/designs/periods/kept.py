"""What a cohort keeps of each audited part, in as little memory and as few parts as will do."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import ENTERED, HOLED, OPEN, OTHERWISE, PERIOD, REPEAT, unknown
from riskset.cohort.subjects import SELECTED, UNDECIDED, VERDICT, joined, renumber
from riskset.data.cut import rows_within
from riskset.data.parts import Parts
from riskset.language.evaluate import Evaluator
from riskset.language.syntax import Name, Node
from riskset.spec.periods.study import PeriodStudy


def kept_rows(values: Evaluator, study: PeriodStudy, needed: Sequence[Node]) -> pl.DataFrame:
    """The entered subjects' history rows and open periods, with a column for each input of a model."""
    aliases, frame = _aliases(study, needed), values.frame
    computed = values.table(node for node in needed if node.key not in aliases and node.key not in frame)
    audited = [REPEAT, HOLED, OTHERWISE, SELECTED, UNDECIDED, VERDICT, *map(unknown, study.regimes)]
    frame = frame.drop(audited, strict=False).hstack(list(map(_narrow, computed)))
    return _aliased(renumber(frame, pl.col(OPEN) | pl.col(ENTERED) & (pl.col(PERIOD) < 0)), aliases)


def fewer_parts(
    rows: Parts[pl.DataFrame], study: PeriodStudy, needed: Sequence[Node], heights: Sequence[int], room: int
) -> Parts[pl.DataFrame]:
    """Neighbours as one where parts have shrunk from `room` rows, since every later pass pays a cost for each."""
    total = sum(heights)
    if math.ceil(total / room) > len(rows) * 2 / 3:
        return rows
    # Since they are copied anyway, they may grow further if memory allows. An even number keeps two threads busy,
    # but threads only slow down the small fits of a small cohort.
    most = np.clip(rows_within(rows.runner.task_memory, len(needed)), room, 3 * room)
    count = 1 if 2 * total < most else 2 * math.ceil(total / 2 / most)
    shares = (np.cumsum(heights) - np.divide(heights, 2)) * count // (total + 1)
    groups = [[rows.handles[at] for at in run] for _, run in groupby(range(len(rows)), shares.__getitem__)]
    return Parts(rows.runner, rows.runner.keep(partial(_joined, _aliases(study, needed)), groups))


def _aliases(study: PeriodStudy, needed: Sequence[Node]) -> dict[str, str]:
    """The inputs that are plain columns. They are added after any copy, so that both names share their memory."""
    return {node.key: node.name for node in needed if isinstance(node, Name) and node.name not in study.scope.variables}


def _aliased(frame: pl.DataFrame, aliases: dict[str, str]) -> pl.DataFrame:
    return frame.hstack([frame[name].alias(key) for key, name in aliases.items()])


def _joined(aliases: dict[str, str], *frames: pl.DataFrame) -> pl.DataFrame:
    return _aliased(joined(*(frame.drop(list(aliases)) for frame in frames)), aliases)


def _narrow(values: pl.Series) -> pl.Series:
    """Arithmetic gives floats, but many inputs are small whole numbers."""
    if values.dtype not in (pl.Float64, pl.Int64, pl.Int32):
        return values
    known = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
    for sample in (known[:100], known):
        with np.errstate(invalid="ignore"):
            small = sample.astype(np.int16)
        if not (small == sample).all():
            return values
    tiny = small.min(initial=0) >= -128 and small.max(initial=0) < 128
    return (values if values.has_nulls() else pl.Series(values.name, small)).cast(pl.Int8 if tiny else pl.Int16)
