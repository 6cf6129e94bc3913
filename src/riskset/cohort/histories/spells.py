"""The one definition of who is at risk: in the state just before each jump, during (entry, exit]."""

import polars as pl

from riskset.cohort.histories.columns import (
    AT_RISK,
    BEGIN,
    ELIGIBLE,
    ENTRY,
    ENTRY_STATE,
    HOLED,
    JUMPS,
    ON_PATH,
    ONSET,
    SOURCE,
    START,
    STOP,
    TARGET,
    UNSEEN_ONSET,
    same_time,
)
from riskset.cohort.histories.states import require_cells, with_states
from riskset.cohort.subjects import judge_entry, renumber, with_derived
from riskset.language.layout import (
    CLOSES,
    FOLLOWED,
    INDEX,
    OPENS,
    POSITION,
    anywhere,
    at_first_row,
    previous,
    rows_since,
)
from riskset.numerics.timeline import ROUNDING
from riskset.spec.histories.analyses import Intensities
from riskset.spec.histories.study import HistoryStudy

_START, _STOP, _ENTRY = map(pl.col, (START, STOP, ENTRY))


def usable_rows(frame: pl.DataFrame, study: HistoryStudy) -> pl.DataFrame:
    """The rows that have a subject and times."""
    keyed = pl.all_horizontal(pl.col(study.data.subject, START, STOP, ENTRY).is_not_null())
    if frame.select(keyed.all()).item():
        return frame.with_columns(pl.lit(False).alias(HOLED))
    return renumber(frame.with_columns(anywhere(~keyed).alias(HOLED)), keyed)


def risk_sets(frame: pl.DataFrame, study: HistoryStudy) -> tuple[pl.DataFrame, set[str]]:
    """Add the columns of `columns` to the usable rows. Also gives the cells that name no state."""
    frame = _without_rounding(frame.with_columns(pl.col(POSITION).alias(FOLLOWED)), study)
    frame, unknown = with_states(with_derived(frame, study), study.states)
    require_cells(frame, study)
    # A subject is judged in the first spell that ends after entry, or else in the last.
    followed = (_STOP > _ENTRY) | CLOSES
    if not frame.select(followed.all()).item():
        row = pl.when(followed & (rows_since(followed).shift() >= pl.col(POSITION)).fill_null(True)).then(INDEX)
        frame = frame.with_columns((INDEX - at_first_row(row.backward_fill())).alias(FOLLOWED))
    frame = judge_entry(frame, study).with_columns(pl.max_horizontal(_START, _ENTRY).alias(BEGIN))
    can_leave = pl.col(SOURCE).is_between(0, study.states.transient - 1).fill_null(False)
    frame = frame.with_columns((ELIGIBLE & can_leave & (pl.col(BEGIN) < _STOP)).alias(AT_RISK))
    models = [each for each in study.analyses.values() if isinstance(each, Intensities)]
    if any(model.resets for model in models):
        frame = _with_onset(frame, study)
    if any(model.selected for model in models):
        frame = _with_path(frame, study, can_leave)
    return frame, unknown


def _without_rounding(frame: pl.DataFrame, study: HistoryStudy) -> pl.DataFrame:
    def snapped(name: str, to: pl.Expr) -> pl.Expr:
        return pl.when(same_time(pl.col(name), to)).then(to).otherwise(name).alias(name)

    # Zero has no size of its own by which to judge rounding. A start where the last spell stopped is no zero.
    times, joined = pl.col(START, ENTRY), same_time(_START, previous(_STOP)).fill_null(False)
    real = (times.abs() > ROUNDING * _STOP.abs()) | joined & (times == _START)
    frame = frame.with_columns(pl.when(real).then(times).otherwise(0.0).name.keep())
    if study.timing.entry:
        frame = frame.with_columns(snapped(ENTRY, at_first_row(_ENTRY)))
        frame = frame.with_columns(snapped(START, _ENTRY), snapped(STOP, _ENTRY))
    return frame.with_columns(snapped(START, previous(_STOP))).with_columns(snapped(STOP, _START))


def _with_onset(frame: pl.DataFrame, study: HistoryStudy) -> pl.DataFrame:
    changed = ~OPENS & (pl.col(SOURCE) != pl.col(TARGET).shift())
    fresh = OPENS | previous(JUMPS, False) | changed
    can_enter = pl.col(SOURCE).is_in([move.target for move in study.states.moves])
    unseen = changed | (OPENS & (_START > 0) & can_enter)
    return frame.with_columns(
        pl.when(fresh).then(previous(_STOP, _START)).forward_fill().alias(ONSET),
        pl.when(fresh).then(unseen).forward_fill().alias(UNSEEN_ONSET),
    )


def _with_path(frame: pl.DataFrame, study: HistoryStudy, can_leave: pl.Expr) -> pl.DataFrame:
    state = pl.when(_STOP > _ENTRY).then(SOURCE).otherwise(TARGET)
    state = pl.when(previous(_STOP) == _ENTRY).then(pl.col(TARGET).shift()).otherwise(state)
    frame = frame.with_columns(state.gather(INDEX - pl.col(FOLLOWED)).alias(ENTRY_STATE))
    selected = (_STOP >= _ENTRY).gather(INDEX - pl.col(FOLLOWED)) & (pl.col(ENTRY_STATE) < study.states.transient)
    return frame.with_columns((ELIGIBLE & selected & can_leave & (_STOP > 0)).alias(ON_PATH))
