"""What every design does with subjects: sorting their rows, `data.where`, and entry criteria."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from riskset.data.runs import Runs
from riskset.language.evaluate import Evaluator
from riskset.language.layout import CLUSTER, FOLLOWED, INDEX, POSITION, ROW, SUBJECT, anywhere, previous
from riskset.language.syntax import column
from riskset.language.values import as_number
from riskset.numerics.arrays import Array
from riskset.spec.study import Study

SELECTED = "<selected>"
"""The value of `data.where` in the row."""
VERDICT = "<verdict>"
"""The number of the first entry criterion that the subject does not pass; empty for those who enter."""
UNDECIDED = "<undecided>"
"""That criterion is neither true nor false."""

# The steps of the attrition table that every design has.
FILE = "in the data"
UNSELECTED = "left out by `data.where`"


def failing(criterion: str) -> str:
    return f"excluded by `{criterion}`"


def keep(frame: pl.DataFrame, mask: pl.Expr | pl.Series) -> pl.DataFrame:
    """`filter`, without a copy in the usual case that nothing goes."""
    rows = mask if isinstance(mask, pl.Series) else frame.select(mask).to_series()
    return frame if rows.all(ignore_nulls=False) else frame.filter(rows)


def arrange(frame: pl.DataFrame, study: Study, by: Sequence[str] = ()) -> pl.DataFrame:
    """Sort by cluster, subject, `by` and source row, and add the columns of `language.layout`."""
    subject, cluster = study.data.subject, study.data.cluster
    runs = Runs.of(frame[subject])
    if not all(map(_is_distinct, (runs.values.head(20_000), runs.values))):
        first = frame.select(subject, INDEX.alias(SUBJECT)).select(pl.first(SUBJECT).over(subject))
        frame = frame[_order(first.hstack(frame.select(*by, ROW)))]
        runs = Runs.of(frame[subject])
    frame = _number(frame, runs)
    if cluster:
        names = frame[cluster].gather(runs.starts)
        if names.has_nulls():
            names = frame.group_by(SUBJECT, maintain_order=True).agg(pl.col(cluster).first(ignore_nulls=True))[cluster]
        leader = names.to_frame(CLUSTER).with_row_index().select(pl.first("index").over(CLUSTER)).to_series()
        frame = frame.with_columns(leader.gather(frame[SUBJECT]).alias(CLUSTER))
        frame = _renumbered(frame if leader.is_sorted() else frame.sort(CLUSTER, maintain_order=True))
    if frame.select(_out_of_order([*by, ROW]).any()).item():
        return _renumbered(frame[_order(frame.select(SUBJECT, *by, ROW))])
    return frame


def renumber(frame: pl.DataFrame, mask: pl.Expr) -> pl.DataFrame:
    """Keep some rows of an arranged table, and bring its layout up to date, but for FOLLOWED."""
    kept = keep(frame, mask)
    return frame if kept is frame else _renumbered(kept).with_columns(kept[FOLLOWED])


def joined(*frames: pl.DataFrame) -> pl.DataFrame:
    """Arranged tables as one."""
    tables, subjects, clusters = [], 0, 0
    for frame in (frame for frame in frames if frame.height):
        tables.append(frame.with_columns(pl.col(SUBJECT) + subjects, pl.col(CLUSTER) + clusters))
        subjects, clusters = tables[-1][SUBJECT][-1] + 1, tables[-1][CLUSTER][-1] + 1
    return pl.concat(tables or frames[:1], how="vertical_relaxed", rechunk=True)


def select_subjects(frame: pl.DataFrame, study: Study) -> tuple[pl.DataFrame, int]:
    """An arranged table without the subjects for whom `data.where` is false, and how many they are."""
    if not study.data.where:
        return frame, 0
    frame = frame.with_columns(Evaluator(frame, study.full_scope).truth(study.data.where).alias(SELECTED))
    selected, name = pl.col(SELECTED), study.data.subject
    if frame[name].has_nulls() or frame.select((selected.is_null() | (selected != previous(selected))).any()).item():
        # Those for whom it is unknown or changes are kept, for the audit to say so.
        doubtful = anywhere(selected) | ~anywhere(~selected)
        selected = pl.when(pl.col(name).is_null()).then(selected.fill_null(True)).otherwise(doubtful)
    kept = renumber(frame, selected)
    before, after = (each[name].filter(each[POSITION] == 0).count() for each in (frame, kept))
    return kept, before - after


def with_derived(frame: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Compute the variables that play a column's part."""
    if not study.derived:
        return frame
    values = Evaluator(frame, study.full_scope)
    computed = {name: values(column(name)) for name in study.derived}
    return frame.with_columns(
        (as_number(x, column(name)) if x.dtype in (pl.Boolean, pl.Null) else x).alias(name)
        for name, x in computed.items()
    )


def judge_entry(frame: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Add VERDICT and UNDECIDED to every row, from the row in which FOLLOWED is 0."""
    values = Evaluator(frame, study.scope)
    verdict, undecided = pl.lit(None, pl.Int16), pl.lit(False)
    for number, criterion in reversed(list(enumerate(study.eligibility.entry.values()))):
        passes = pl.lit(values.truth(criterion)).gather(INDEX - pl.col(FOLLOWED))
        verdict = pl.when(passes).then(verdict).otherwise(pl.lit(number, pl.Int16))
        undecided = pl.when(passes).then(undecided).otherwise(passes.is_null())
    return frame.with_columns(verdict.alias(VERDICT), undecided.alias(UNDECIDED))


def excluded(frame: pl.DataFrame, study: Study) -> dict[str, int]:
    """How many subjects each entry criterion is the first to exclude."""
    if not study.eligibility.entry:
        return {}
    verdicts = frame.select(pl.col(VERDICT).filter(pl.col(FOLLOWED) == 0)).to_series()
    return {str(name): int((verdicts == number).sum()) for number, name in enumerate(study.eligibility.entry)}


def _is_distinct(keys: pl.Series) -> bool:
    return keys.n_unique() == len(keys)


def _order(keys: pl.DataFrame) -> pl.Series:
    """The rows in sorted order. Whole numbers that fit in one word together sort several times faster as one."""
    if keys.height and all(key.dtype.is_integer() and not key.has_nulls() for key in keys):
        columns = [key.to_numpy() for key in keys]
        spans = [int(x.max()) - int(x.min()) + 1 for x in columns]
        if math.prod(spans) < 2**63:
            offsets = tuple(np.subtract(x, x.min(), dtype=np.int64, casting="unsafe") for x in columns)
            return pl.Series(np.argsort(np.ravel_multi_index(offsets, spans)).astype(np.uint32))
    return keys.select(pl.arg_sort_by(keys.columns, nulls_last=True)).to_series()


def _renumbered(frame: pl.DataFrame) -> pl.DataFrame:
    runs = Runs.of(frame[SUBJECT])
    return _number(frame, runs, frame[CLUSTER].gather(runs.starts).rle_id().to_numpy())


def _number(frame: pl.DataFrame, subjects: Runs, clusters: Array | None = None) -> pl.DataFrame:
    """The layout, from each subject's rows and cluster."""
    sizes, subject = subjects.lengths, pl.Series(subjects.numbers)
    cluster = subject if clusters is None else pl.Series(clusters.repeat(sizes))
    since = np.arange(frame.height, dtype=np.int32) - subjects.starts.astype(np.int32).repeat(sizes)
    position = pl.Series(since.astype(np.min_scalar_type(-sizes.max(initial=1) - 1)))
    return frame.with_columns(
        cluster.alias(CLUSTER), subject.alias(SUBJECT), position.alias(POSITION), position.alias(FOLLOWED)
    )


def _out_of_order(keys: Sequence[str]) -> pl.Expr:
    """Whether a row sorts before the one above it in its subject. Empty keys are always taken to."""
    first, *rest = keys
    key = pl.col(first)
    tie = _out_of_order(rest) if rest else pl.lit(False)
    return (pl.col(POSITION) > 0) & ((key < key.shift()) | ((key == key.shift()) & tie)).fill_null(True)
