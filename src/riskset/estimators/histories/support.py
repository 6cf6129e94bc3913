"""What a clock or a likelihood needs of the data, beyond what the audit asks of every analysis."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from riskset.audit.checks import SHOWN_ROWS
from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.histories.columns import AT_RISK, ENTRY, ENTRY_STATE, ON_PATH, START, STOP, UNSEEN_ONSET
from riskset.errors import FitError
from riskset.estimators.histories.exposure import Exposure
from riskset.estimators.histories.selection import PATH_OPENS
from riskset.language.layout import FOLLOWED, ROW
from riskset.language.values import show
from riskset.spec.histories.analyses import Intensities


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


def require_exits(
    cohort: Cohort, name: str, analysis: Intensities, paths: Sequence[Exposure], observed: Sequence[Exposure]
) -> None:
    """A transition that rules out selection can only be seen after entry. Its absence before that is no rate of 0."""
    states, cuts = cohort.study.states, np.array(analysis.cuts)
    wanted = set(map(states.names.index, analysis.selected_in))
    for move, whole, after in zip(states.moves, paths, observed, strict=True):
        if wanted & states.reachable(move.target, (each.move for each in paths if each.basis)):
            continue
        if (unseen := (whole.totals(cuts)[1] > 0) & (after.totals(cuts)[1] == 0)).any():
            piece = f" in the piece from {show([0, *analysis.cuts][unseen.argmax()])}" * bool(analysis.cuts)
            message = (
                f"{whole.owner} cannot be estimated{piece}: nobody is at risk of it after entry, "
                "and those who made it earlier were not selected"
            )
            remedy = "merge that piece with the next, or " * bool(analysis.cuts) + "use `likelihood: conditional`"
            raise FitError.of(message, remedy, cohort.study.locate("analyses", name, "likelihood"))


def _refuse(cohort: Cohort, rows: pl.Expr, message: str, remedy: str, name: str, key: str) -> None:
    def found(frame: pl.DataFrame) -> tuple[int, list[int]]:
        numbers = frame.select(pl.col(ROW).filter(rows)).to_series()
        return len(numbers), numbers.sort().head(SHOWN_ROWS).to_list()

    count, numbers = cohort.rows.total(found)
    if count:
        shown = ", ".join(map(str, sorted(numbers)[:SHOWN_ROWS])) + ", ..." * (count > SHOWN_ROWS)
        message += f" ({count:,} spell{'s' * (count > 1)}: source row{'s' * (count > 1)} {shown})"
        raise FitError.of(message, remedy, cohort.study.locate("analyses", name, key))
