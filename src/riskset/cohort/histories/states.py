"""From the cells of `from` and `to` to the numbers of states and transitions."""

from contextlib import suppress

import numpy as np
import polars as pl

from riskset.cohort.histories.columns import MOVE, SOURCE, STAYS, TARGET, UNLISTED
from riskset.language.layout import previous, so_far
from riskset.language.values import INDICATOR_WORDS, show
from riskset.spec.histories.sections import States

_EMPTY = ("", "NA", ".", "NULL")


def with_states(frame: pl.DataFrame, states: States) -> tuple[pl.DataFrame, set[str]]:
    """Add SOURCE, TARGET and MOVE to an arranged table. Also gives the cells that name no state."""
    entered, unknown = _decoded(frame[states.to], states, states.censored)
    if states.source:
        source, others = _decoded(frame[states.source], states, [])
        frame, unknown = frame.with_columns(source.alias(SOURCE)), unknown | others
    else:
        last, initial = pl.lit(entered), pl.lit(states.names.index(str(states.initial)), pl.Int16)
        now = pl.when(so_far(last.is_not_null())).then(last.forward_fill()).otherwise(initial)
        frame = frame.with_columns(previous(now, initial).alias(SOURCE))
    frame = frame.with_columns(pl.lit(entered).fill_null(pl.col(SOURCE)).alias(TARGET))
    # Two spare rows and columns, so that UNLISTED can be an index.
    moves = np.full((len(states.names) + 2,) * 2, UNLISTED, np.int16)
    np.fill_diagonal(moves, STAYS)
    moves[tuple(np.transpose(states.ends))] = range(len(states.ends))
    found = moves[tuple(frame[name].fill_null(UNLISTED).to_numpy() for name in (SOURCE, TARGET))]
    return frame.with_columns(pl.Series(MOVE, found)), unknown


def _decoded(cells: pl.Series, states: States, censored: list[str]) -> tuple[pl.Series, set[str]]:
    """Each cell's state, UNLISTED, or empty for no state."""
    names = {name: name for name in [*states.names, *censored]} | states.labels
    numbers = {name: at for at, name in enumerate(states.names)}
    exact = dict.fromkeys(_EMPTY) | {str(code): numbers.get(name) for code, name in names.items()}
    loose = {_plain(code): number for code, number in exact.items()}
    text = cells.cast(pl.String)
    found = {cell: exact.get(cell, loose.get(_plain(cell), UNLISTED)) for cell in text.unique().drop_nulls()}
    unknown = {cell for cell, number in found.items() if number == UNLISTED}
    codes = text.cast(pl.Enum(list(found))).to_physical()
    return pl.Series(list(found.values()), dtype=pl.Int16).gather(codes), unknown


def _plain(cell: str) -> str:
    """One spelling for a code that a file may hold as 1, 1.0 or TRUE, and a name that it may hold in any case."""
    cell = cell.strip().casefold()
    with suppress(ValueError):
        return show(float(INDICATOR_WORDS.get(cell, cell)))
    return cell
