"""What every design does with subjects: sorting their rows, `data.where`, and entry criteria."""

from collections.abc import Sequence

import polars as pl

from riskset.language.evaluate import Evaluator
from riskset.language.layout import CLUSTER, FOLLOWED, INDEX, POSITION, ROW, SUBJECT, anywhere, rows_since
from riskset.language.syntax import column
from riskset.language.values import as_number
from riskset.spec.study import Study

SELECTED = "<selected>"
"""The value of `data.where` in the row."""
VERDICT = "<verdict>"
"""The number of the first entry criterion that the subject does not pass; empty for those who enter."""
UNDECIDED = "<undecided>"
"""That criterion is neither true nor false."""


def keep(frame: pl.DataFrame, mask: pl.Expr | pl.Series) -> pl.DataFrame:
    """`filter`, without a copy in the usual case that nothing goes."""
    rows = mask if isinstance(mask, pl.Series) else frame.select(mask).to_series()
    return frame if rows.fill_null(False).all() else frame.filter(rows)


def arrange(frame: pl.DataFrame, study: Study, by: Sequence[str] = ()) -> pl.DataFrame:
    """Sort by cluster, subject, `by` and source row, and add the columns of `language.layout`."""
    subject, cluster = pl.col(study.data.subject), study.data.cluster
    groups = [pl.col(cluster).first(ignore_nulls=True).over(subject), subject] if cluster else [subject]
    keys = frame.select(group.alias(str(at)) for at, group in enumerate(groups))
    if (
        not all(key.filter(key.ne_missing(key.shift())).is_unique().all() for key in keys)
        or keys.null_count().row(0)[-1]
    ):
        order = keys.with_row_index().select(pl.first("index").over(name).alias(name) for name in keys.columns)
        order = order.hstack(frame.select(*by, ROW))
        rows = order.select(pl.arg_sort_by(order.columns, nulls_last=True)).to_series()
        frame, keys = frame[rows], keys[rows]
    frame = _number(frame, keys.to_series(0), keys.to_series(-1))
    if frame.select(_out_of_order([*by, ROW]).any()).item():
        return _number(frame.sort(SUBJECT, *by, ROW, nulls_last=True), frame[CLUSTER], frame[SUBJECT])
    return frame


def renumber(frame: pl.DataFrame, mask: pl.Expr) -> pl.DataFrame:
    """Keep some rows of an arranged table, and bring its layout up to date, but for FOLLOWED."""
    kept = keep(frame, mask)
    return frame if kept is frame else _number(kept, kept[CLUSTER], kept[SUBJECT]).with_columns(kept[FOLLOWED])


def select_subjects(frame: pl.DataFrame, study: Study) -> tuple[pl.DataFrame, int]:
    """An arranged table without the subjects for whom `data.where` is false, and how many they are."""
    if not study.data.where:
        return frame, 0
    frame = frame.with_columns(Evaluator(frame, study.full_scope).truth(study.data.where).alias(SELECTED))
    keyless = pl.col(study.data.subject).is_null()
    wanted = pl.when(keyless).then(pl.col(SELECTED).fill_null(True))
    kept = renumber(frame, wanted.otherwise(anywhere(pl.col(SELECTED)) | ~anywhere(~pl.col(SELECTED))))
    subjects = pl.col(study.data.subject).drop_nulls().n_unique()
    return kept, frame.select(subjects).item() - kept.select(subjects).item()


def with_derived(frame: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Compute the variables that play a column's part."""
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
    verdicts = frame.select(pl.col(VERDICT).filter(pl.col(FOLLOWED) == 0)).to_series()
    return {str(name): int((verdicts == number).sum()) for number, name in enumerate(study.eligibility.entry)}


def _number(frame: pl.DataFrame, cluster: pl.Series, subject: pl.Series) -> pl.DataFrame:
    frame = frame.with_columns(cluster.rle_id().alias(CLUSTER), subject.rle_id().alias(SUBJECT))
    position = frame.select(rows_since(pl.col(SUBJECT).ne_missing(pl.col(SUBJECT).shift()))).to_series().shrink_dtype()
    return frame.with_columns(position.alias(POSITION), position.alias(FOLLOWED))


def _out_of_order(keys: Sequence[str]) -> pl.Expr:
    """Whether a row sorts before the one above it in its subject. Empty keys are always taken to."""
    first, *rest = keys
    key = pl.col(first)
    tie = _out_of_order(rest) if rest else pl.lit(False)
    return (pl.col(POSITION) > 0) & ((key < key.shift()) | ((key == key.shift()) & tie)).fill_null(True)
