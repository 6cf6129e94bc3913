"""Each transition's Nelson-Aalen estimate, beside what a parametric model expects of it given who is at risk."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.sample import Units
from riskset.estimators.histories.exposure import Exposure, Spells, inputs_of
from riskset.estimators.histories.fits import Fits, ParametricFits
from riskset.estimators.histories.occupancy import GRID
from riskset.models.proportional import Covariates
from riskset.numerics import timeline
from riskset.numerics.arrays import Array, ratio, sum_by
from riskset.results import Table

_FINE = 32
"""How many cells the fitted intensity is summed over, between two drawn times."""


def cumulative_table(cohort: Cohort, name: str, observed: Sequence[Exposure], fits: Fits) -> Table:
    frames = []
    for each in filter(lambda each: each.basis, observed):
        edges = np.linspace(*each.span(0), (GRID - 1) * _FINE + 1)
        fitted = _fitted(cohort, each, fits, edges)[::_FINE] if isinstance(fits, ParametricFits) else np.nan
        frames.append(_observed(cohort, each, edges[::_FINE]).with_columns(fitted=fitted).fill_nan(None))
    note = (
        "On the model's clock. `fitted` adds up the mean intensity of those at risk. "
        "A Cox model has none, since it agrees with Nelson-Aalen by construction."
    )
    return Table(
        "cumulative",
        "Cumulative intensities",
        pl.concat(frames).select(pl.lit(str(name)).alias("analysis"), pl.all()),
        note,
    )


def _turnover(values: Array, spells: Spells, grid: Array) -> Array:
    return timeline.turnover(
        values, timeline.reached(grid, spells.start), timeline.reached(grid, spells.stop), len(grid)
    )


def _observed(cohort: Cohort, exposure: Exposure, times: Array) -> pl.DataFrame:
    move, jumps = exposure.move, exposure.event_times

    def sums(spells: Spells, units: Units) -> tuple[Array, Array, Array]:
        weight, events = units.sampling.take(spells.subject), spells.move == move
        moved = sum_by(weight[events], timeline.reached(jumps, spells.stop[events]) - 1, len(jumps))
        return moved, _turnover(weight, spells, jumps), _turnover(weight**0, spells, times)

    moved, weights, counts = exposure.spells.total(sums, cohort.sample.units)
    total = timeline.running(ratio(moved, timeline.covering(weights), 0))[timeline.reached(jumps, times)]
    at_risk = timeline.covering(counts).astype(int)
    return pl.DataFrame({"transition": exposure.label, "time": times, "at_risk": at_risk, "nelson_aalen": total})


def _fitted(cohort: Cohort, exposure: Exposure, fits: ParametricFits, edges: Array) -> Array:
    kernel, middles = fits.paths[exposure.move].kernel, (edges[1:] + edges[:-1]) / 2
    (b, theta), coding = kernel.split(fits.x(exposure.move)), kernel.basis.coding
    inputs = partial(inputs_of, coding.formula, exposure.rows)

    def sums(frame: pl.DataFrame, spells: Spells, units: Units) -> Array:
        weight = units.sampling.take(spells.subject)
        risk = np.exp(theta @ Covariates(kernel.basis).of(coding.matrix(inputs(frame))))
        return _turnover(np.array([weight**0, weight, weight * risk]), spells, middles)

    present, weight, risk = timeline.covering(cohort.rows.total(sums, exposure.spells, cohort.sample.units))
    return timeline.running(kernel.hazard.area(b, edges[:-1], edges[1:]).value * ratio(risk, weight * (present > 0), 0))
