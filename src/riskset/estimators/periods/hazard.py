"""One endpoint's weighted logistic regression of the discrete hazard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.sample import Sample, Units
from riskset.errors import FitError
from riskset.estimators.periods.rows import cells, numbered, subject_starts
from riskset.estimators.periods.stacked import Terms
from riskset.estimators.periods.weights import Copies, Weighting, Weights
from riskset.language.evaluate import Evaluator
from riskset.language.formula import Formula
from riskset.language.layout import SUBJECT
from riskset.models.basis import Basis
from riskset.models.columns import Columns
from riskset.models.matrix import Inputs, Matrix
from riskset.models.problem import Problem
from riskset.models.regression import Fit, Regression, Response
from riskset.models.resamples import Resampler
from riskset.numerics.arrays import Array, add_runs, still_to_come
from riskset.spec.periods.study import REGIME

_EQUATIONS = 24
"""How many equations' terms are laid out over a part's rows at once."""


@dataclass(frozen=True)
class Hazard:
    weights: Weights
    problem: Problem
    fit: Fit

    @classmethod
    def of(cls, cohort: Cohort, name: str, formula: Formula, weights: Weights) -> "Hazard":
        column = str(weights.weighting.column)
        owner = f"the {'hazard' if column == cohort.study.outcome.event else 'competing hazard'} of `{name}`"
        if column == cohort.study.outcome.event and not cohort.counts["ended", column].any():
            raise FitError.of(
                f"{owner} cannot be fitted, since `{column}` never happens", "check the outcome", formula.root.location
            )
        inputs = cohort.rows.derive(partial(hazard_inputs, weights.weighting, formula), weights.copies)
        basis, matrices = Basis.learn(owner, formula, inputs)

        def respond(frame: pl.DataFrame, copies: Copies, values: Array) -> Response:
            y = cells(frame, column, copies.rows).astype(np.int8, copy=False)
            return Response(y[None], cells(frame, SUBJECT, copies.rows), values)

        problem = Problem(
            Regression(basis), matrices, cohort.rows.derive(respond, weights.copies, weights.values), cohort.sample
        )
        return cls(weights, problem, problem.solve())

    def refit(self, weights: Weights, sample: Sample) -> Fit:
        responses = self.problem.responses.derive(
            lambda response, values: replace(response, weight=values), weights.values
        )
        return self._resampler.refit(sample, responses)

    @cached_property
    def _resampler(self) -> Resampler:
        return Resampler(self.problem, self.fit)


def hazard_inputs(weighting: Weighting, formula: Formula, frame: pl.DataFrame, copies: Copies) -> Inputs:
    """Copies share their subject's row, and differ only in what reads `regime`."""
    if not weighting.regimes:
        return Inputs(
            frame.select(SUBJECT, *(node.key for node in formula.inputs)),
            None if isinstance(copies.rows, slice) else copies.rows,
        )
    rows, own = numbered(copies.rows, frame), {}
    regimes = pl.Series(weighting.regimes, dtype=pl.Enum(weighting.regimes))
    places = np.argsort(np.argsort(copies.regime, kind="stable"))
    for node in (node for node in formula.inputs if node.key not in frame):
        values = [
            Evaluator(frame.with_columns(pl.lit(name, regimes.dtype).alias(REGIME)), weighting.study.scope)(
                node
            ).gather(rows[copies.regime == at])
            for at, name in enumerate(regimes)
        ]
        own[node] = pl.concat(values).gather(places)
    return Inputs(frame.select(SUBJECT, *(node.key for node in formula.inputs if node not in own)), rows, own)


def hazard_terms(
    models: Sequence[tuple[Weighting, Fit]],
    frame: pl.DataFrame,
    units: Units,
    shares: Sequence[tuple[Copies, Matrix, Response]],
) -> Iterator[Terms]:
    """The scores of all endpoints' models, one after another, for the stacked variance."""
    starts, offset = subject_starts(frame), 0
    for (weighting, fit), (copies, matrix, response) in zip(models, shares, strict=True):
        rows, width, regression = numbered(copies.rows, frame), fit.theta.shape[1], fit.regression
        for exempt, numbers in weighting.alike():
            chosen = np.isin(copies.regime, numbers)
            for first in range(0, width, _EQUATIONS):
                to = regression.remaining[first : first + _EQUATIONS]
                total = np.zeros((len(to), frame.height))
                for block in regression.blocks(fit.theta, matrix, response, units.weights):
                    scores = block.weighted(block.likelihood.score())[0, 0] * chosen[block.rows]
                    add_runs(total, block.x.times(to) * scores, rows[block.rows])
                equations, place = offset + first + np.arange(len(to)), weighting.study.place(weighting.column)
                yield Terms(equations, place, exempt, partial(_slope, still_to_come(total, starts)))
        offset += width


def _slope(onwards: Array, rows: Array, scores: Array, x: Columns) -> Array:
    return x.sums(onwards[:, rows] * scores)
