"""From the cells of `from` and `to` to the numbers of states and transitions."""

from contextlib import suppress

import numpy as np
import polars as pl

from riskset.cohort.histories.columns import MOVE, SOURCE, STAYS, TARGET, UNLISTED
from riskset.language.layout import previous, so_far
from riskset.language.syntax import Call, Constant, Items, Name, Node
from riskset.language.values import INDICATOR_WORDS, show
from riskset.spec.histories.sections import States
from riskset.spec.histories.study import HistoryStudy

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


def require_cells(frame: pl.DataFrame, study: HistoryStudy) -> None:
    """Expressions see `from` and `to` as the data hold them, where a comparison with a label would never be true."""
    states, nodes = study.states, [node for reading in study.readings() for node in reading.nodes]
    for call in study.scope.calls(["==", "!=", "in"], *nodes, *study.variables.values()):
        asked = [x.value for x in call.arguments if isinstance(x, Constant)]
        asked += [value for x in call.arguments if isinstance(x, Items) for value in x.values]
        for name in {_column_behind(x, study) for x in call.arguments} & ({states.source, states.to} - {None}):
            cells = frame[str(name)].cast(pl.String).unique().drop_nulls().sort()
            for cell, number in zip(cells, _decoded(cells, states, [])[0].fill_null(UNLISTED), strict=True):
                if number >= 0 and states.names[number] in asked and cell not in asked:
                    message = f"`{name}` holds `{cell}` for `{states.names[number]}`, and expressions see that cell"
                    raise call.refuse(message, f"compare it with '{cell}'")


def _column_behind(node: Node, study: HistoryStudy) -> str | None:
    """The column whose cells a node gives unchanged."""
    match node:
        case Name(name):
            return _column_behind(study.scope.variables[name], study) if name in study.scope.variables else name
        case Call("lag" | "first" | "locf", arguments):
            return _column_behind(arguments[0], study)
    return None


def _decoded(cells: pl.Series, states: States, censored: list[str]) -> tuple[pl.Series, set[str]]:
    """Each cell's state, UNLISTED, or empty for no state."""
    names = {name: name for name in [*states.names, *censored]} | states.labels
    numbers = {name: at for at, name in enumerate(states.names) if name not in censored}
    exact = dict.fromkeys(_EMPTY) | {str(code): numbers.get(name) for code, name in names.items()}
    exact |= dict.fromkeys(map(str, censored))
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
