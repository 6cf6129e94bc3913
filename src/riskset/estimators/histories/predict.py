"""Where a subject with given covariates will be, and for how long, with errors by the delta method."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.errors import FitError, Location
from riskset.estimators.histories.exposure import Exposure
from riskset.estimators.histories.fits import ByMove, Fits
from riskset.estimators.histories.occupancy import drawn, occupancy_rows
from riskset.language.evaluate import Evaluator
from riskset.language.layout import FOLLOWED, POSITION
from riskset.language.syntax import column
from riskset.language.values import is_text, show
from riskset.models.matrix import Inputs
from riskset.models.proportional import Covariates
from riskset.numerics import markov, renewal, timeline
from riskset.numerics.arrays import Array
from riskset.numerics.hazards import overlaps
from riskset.results import Table
from riskset.spec.histories.analyses import Intensities, Prediction
from riskset.spec.histories.sections import States

_CELLS = 2048
_RENEWAL_CELLS = 8192
_DRAWN_JUMPS, _DRAWN_TIMES = 500_000, 30
_CERTAIN = 1e12
"""A cumulative intensity within one cell beyond which nothing can be computed."""


@dataclass(frozen=True)
class Predictor:
    name: str
    analysis: Intensities
    asked: Prediction
    states: States
    place: Location | None
    z: ByMove
    """For the transitions that can happen on the way."""
    breaks: Array
    """The times, on the model's clock, at which a baseline jumps or steps."""
    seen: tuple[float, float]
    """On the study's scale, the span from the prediction's start in which the data inform the baselines."""
    coarseness: int = 1
    """How many cells are merged into one."""

    @classmethod
    def of(cls, cohort: Cohort, name: str, analysis: Intensities, exposures: Sequence[Exposure]) -> Self:
        study, asked = cohort.study, analysis.predict
        assert asked
        row, states = _row(cohort, asked), study.states
        reached = states.reachable(states.names.index(asked.state), (each.move for each in exposures if each.basis))
        values, z = Evaluator(row, study.scope_at(asked)), {}
        for each in exposures:
            if each.basis and states.moves[each.move].source in reached:
                inputs = Inputs(row.select(POSITION).with_columns(values.table(each.basis.coding.formula.inputs)))
                z[each.move] = Covariates(each.basis).of(each.basis.at(inputs, "at `predict.at`"))[:, 0]
        breaks = [each.event_times for each in exposures] if analysis.baseline == "cox" else [np.array(analysis.cuts)]
        zero = asked.time if analysis.resets else 0
        lows, highs = zip(*(each.span(asked.time - zero) for each in exposures), strict=True)
        return cls(
            name,
            analysis,
            asked,
            states,
            study.locate("analyses", name, "predict"),
            z,
            timeline.distinct(breaks),
            (min(lows) + zero, max(highs) + zero),
        )

    def require(self, fits: Fits, totals: Sequence[Array]) -> None:
        """Refuse what the fit does not settle. `totals` holds each transition's events and time at risk, by piece."""
        zero, names = self.asked.time if self.analysis.resets else 0, self.states.names
        span = np.array([[self.asked.time], [max(self.asked.times)]]) - zero
        needed = overlaps(np.array(self.analysis.cuts), *span)[:, 0] > 0
        reached = self.states.reachable(names.index(self.asked.state), (at for at in self.z if totals[at][0].any()))
        for move, (label, source, _) in enumerate(self.states.moves):
            events, exposure = totals[move]
            if source in reached and not exposure[needed].all():
                reason = f"nobody is at risk of `{label}`" + " in a piece that it passes through" * len(needed[1:2])
                remedy = "ask for other times, or merge pieces or states"
            elif source in reached and events.any() and not fits.knows(move, self.z[move]):
                reason = f"the likelihood of `{label}` has no maximum at `predict.at`"
                remedy = "merge levels, drop the term, or choose a simpler baseline"
            else:
                continue
            raise FitError.of(f"`{self.name}` cannot predict: {reason}", remedy, self.place)

    def outputs(self, fits: Fits, moves: Sequence[int], times: Array, derive: bool) -> tuple[Array, Array | None]:
        """As in `markov`, (times, 2 states), and their errors. `moves` are the transitions that have a fit."""
        moves = [move for move in moves if move in self.z]
        solve = renewal.occupancy if self.analysis.resets else markov.occupancy
        start = np.eye(len(self.states.names))[self.states.names.index(self.asked.state)]
        values, errors = np.tile(np.append(start, 0 * start), (len(times), 1)), np.zeros((len(times), 2 * len(start)))
        for at in np.flatnonzero(times > timeline.just_after(self.asked.time)) if moves else ():
            edges = self._edges(times[at])
            with np.errstate(all="ignore"):
                increments = np.array([fits.increments(move, self.z[move], edges) for move in moves])
            if not increments.max() < _CERTAIN:
                message = f"the intensities of `{self.name}` are too large to compute by time {times[at]:g}"
                remedy = "check the units of `times` and of `at`"
                raise FitError.of(message, remedy, self.place)
            ends = [self.states.ends[move] for move in moves]
            values[at], slopes = solve(increments, edges, ends, start, self.analysis.baseline == "cox", derive)
            if slopes is not None:
                with np.errstate(under="ignore"):
                    errors[at] = fits.errors(self.z, edges, dict(zip(moves, slopes.swapaxes(0, 1), strict=True)))
        if not moves:
            values[:, len(start) :] = np.outer(times - self.asked.time, start)
        return values, errors if derive else None

    def curve(self, fits: Fits, moves: Sequence[int]) -> Table:
        """To draw, which needs fewer digits. Each time costs a pass over a Cox model's jumps."""
        count = int(np.clip(_DRAWN_JUMPS // max(len(self.breaks), 1), 5, _DRAWN_TIMES)) + 1
        times = np.unique(np.linspace(self.asked.time, max(self.asked.times), count))
        values, errors = replace(self, coarseness=8).outputs(fits, moves, times, derive=True)
        return drawn(occupancy_rows(self.name, self.states.names, times, values, errors, None, stays=False))

    def _edges(self, end: float) -> Array:
        start = self.asked.time
        if self.analysis.resets:
            return np.linspace(0, end - start, _RENEWAL_CELLS // self.coarseness + 1)
        inside = self.breaks[(self.breaks > timeline.just_after(start)) & (timeline.just_after(self.breaks) < end)]
        # The mesh is finest at the start, where probabilities change fastest and a Weibull hazard may be infinite.
        mesh = np.linspace(0, 1, 2 if self.analysis.baseline == "cox" else _CELLS // self.coarseness + 1) ** 3
        return np.union1d(inside, start + (end - start) * mesh)


def _row(cohort: Cohort, asked: Prediction) -> pl.DataFrame:
    """`predict.at` as a table. A value is text or a number as its column is, however it was quoted."""
    scope, cells = cohort.study.scope, {str(key): value for key, value in asked.at.items()}
    keys = list(cells)
    texts = cohort.rows.total(lambda frame: {x for x in keys if is_text(Evaluator(frame.head(1), scope)(column(x)))})
    for key, value in cells.items():
        if key in texts:
            cells[key] = show(value)
        elif isinstance(value, str):
            with suppress(ValueError):
                cells[key] = float(value)
    return pl.DataFrame({key: [value] for key, value in cells.items()} | {POSITION: [0], FOLLOWED: [0]})
