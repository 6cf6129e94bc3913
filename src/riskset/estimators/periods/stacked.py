"""What estimating the weights adds to an estimator's influence.

An estimator solves sum_r w_r u_r = 0 over rows r, and log w_r adds +log p_k for each numerator and -log p_k for each
model, over the subject's factors k before r. So the sum's derivative in a weight model's parameters is

    D = sum_k +-score_k * (sum of w_r u_r over the rows after k),

and a cluster's estimating function gains D I^-1 S, with I the model's observed information and S the cluster's score
(Stefanski and Boos 2002).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import free
from riskset.cohort.sample import Units
from riskset.data.parts import Parts
from riskset.estimators.periods.probabilities import Piece, Probabilities
from riskset.estimators.periods.rows import numbered
from riskset.language.layout import CLOSES
from riskset.models.columns import Columns
from riskset.numerics.arrays import Array


@dataclass(frozen=True)
class Terms:
    """The terms w u of some estimating equations in one part, sampling weights included."""

    equations: Array
    place: int
    """Where in a period the terms stand."""
    exempt: str | None
    """The regime whose free decisions have no factor."""
    slope: Callable[[Array, Array, Columns], Array]
    """From some rows, a number for each, and their columns x: the sum of each number times its x times its subject's
    terms from that row on, (equations, columns)."""


def corrections(
    probabilities: Probabilities,
    size: int,
    stabilised: bool,
    terms: Callable[..., Iterator[Terms]],
    *others: Parts[Any],
) -> Parts[Array]:
    """Each cluster's D I^-1 S, (equations, clusters). `terms` takes a part's rows, its units and its `others`."""
    study, units = probabilities.cohort.study, probabilities.sample.units
    models = {
        at: (each.column, 1 if each.numerator else -1, each.fit)
        for at, each in enumerate(probabilities.strata)
        if stabilised or not each.numerator
    }

    def derivatives(frame: pl.DataFrame, pieces: Sequence[Piece], *values: Any) -> dict[int, Array]:
        found = {at: np.zeros((size, fit.regression.remaining.shape[1])) for at, (_, _, fit) in models.items()}
        stays = frame.select(~CLOSES).to_series().to_numpy()
        for each in terms(frame, *values):
            bound = ~frame[free(each.exempt)].to_numpy() if each.exempt else None
            for at, (column, sign, fit) in models.items():
                rows, matrix, response = pieces[at]
                # A factor that comes after the terms of its own period weighs on those of later periods alone.
                rows, after = numbered(rows, frame), study.place(column) > each.place
                masks = [stays] * after + ([bound] if bound is not None and column == study.treatment.column else [])
                for block in fit.regression.blocks(fit.theta, matrix, response, None):
                    here = rows[block.rows]
                    since, scores = (
                        here + stays[here] if after else here,
                        block.likelihood.score()[0] * prod((mask[here] for mask in masks), start=sign),
                    )
                    found[at][each.equations] += np.hstack([each.slope(since, score, block.x) for score in scores])
        return found

    total = probabilities.cohort.rows.total(derivatives, probabilities.pieces, units, *others)
    slopes = {at: total[at] @ fit.regression.remaining.T @ fit.bread for at, (_, _, fit) in models.items()}

    def correction(pieces: Sequence[Piece], subjects: Units) -> Array:
        shares = (slopes[at] @ fit.scores(*pieces[at][1:], subjects) for at, (_, _, fit) in models.items())
        return sum(shares, np.zeros((size, subjects.clusters)))

    return probabilities.pieces.derive(correction, units)
