"""What a clock or a likelihood needs of the data, beyond what the audit asks of every analysis."""

from collections.abc import Sequence

import polars as pl

from riskset.audit.checks import SHOWN_ROWS
from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import AT_RISK, ENTRY, ENTRY_STATE, ON_PATH, START, STOP, UNSEEN_ONSET
from riskset.errors import FitError
from riskset.estimators.histories.selection import PATH_OPENS
from riskset.language.layout import FOLLOWED, ROW


def require_onsets(cohort: Cohort, name: str) -> None:
    message = "`clock: reset` needs the onset of each state, which is unknown for those first seen in it after time 0"
    remedy = "record their spells from the onset, with `timing.entry` for when observation began, or use `forward`"
    _refuse(cohort, pl.col(AT_RISK) & pl.col(UNSEEN_ONSET), f"{message}, or after a gap", remedy, name, "clock")


def require_paths(cohort: Cohort, name: str, states: Sequence[str]) -> None:
    start, stopped = pl.col(START), pl.col(STOP).shift()
    broken = pl.when(PATH_OPENS).then(start > 0).otherwise((start > stopped) & (stopped < pl.col(ENTRY)))
    message = "`likelihood: selected` needs paths that are recorded without a gap from time 0 to entry"
    remedy = "add the missing spells, or use `likelihood: conditional`"
    _refuse(cohort, pl.col(ON_PATH) & broken, message, remedy, name, "likelihood")
    wanted = [cohort.study.states.names.index(state) for state in states]
    stray = pl.col(ON_PATH) & (pl.col(FOLLOWED) == 0) & ~pl.col(ENTRY_STATE).is_in(wanted)
    message = "some subjects enter in a state that is not in `selected_in`"
    _refuse(cohort, stray, message, "list that state, or leave them out with an entry criterion", name, "selected_in")


def _refuse(cohort: Cohort, rows: pl.Expr, message: str, remedy: str, name: str, key: str) -> None:
    def found(frame: pl.DataFrame) -> tuple[int, list[int]]:
        numbers = frame.select(pl.col(ROW).filter(rows)).to_series()
        return len(numbers), numbers.sort().head(SHOWN_ROWS).to_list()

    count, numbers = cohort.rows.total(found)
    if count:
        shown = ", ".join(map(str, sorted(numbers)[:SHOWN_ROWS])) + ", ..." * (count > SHOWN_ROWS)
        message += f" ({count:,} spell{'s' * (count > 1)}: source row{'s' * (count > 1)} {shown})"
        raise FitError.of(message, remedy, cohort.study.locate("analyses", name, key))
