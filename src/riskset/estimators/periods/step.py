"""One step of the backward recursion: a stage's regression under one regime, for a batch of responses.

Arrays by subject are (targets, resamples, subjects).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.estimators.periods.rows import inputs_of
from riskset.estimators.periods.timeline import Earlier, Fates, Stage
from riskset.language.formula import Formula
from riskset.language.syntax import Node
from riskset.models.basis import Basis
from riskset.models.matrix import Inputs, Matrix
from riskset.models.problem import Problem
from riskset.models.regression import Fit, Regression, Response
from riskset.numerics.arrays import Array

CONSTANT = 1e-9
"""Responses that differ by less are one value."""
_TOLERANCE = 2e-5
"""No error rests on these fits' information, so they need only a step whose square is negligible."""


@dataclass(frozen=True)
class Step:
    """One part's share, for the targets that have joined."""

    response: Array
    prediction: Array
    """On the logit scale, where a constant response of 0 or 1 is infinite."""


@dataclass(frozen=True)
class Design:
    """The rows of a stage's regression. They are only read if some response varies."""

    owner: str
    formula: Formula
    stage: Stage
    rows: Parts[pl.DataFrame]
    fates: Parts[Fates]
    wanted: Parts[Array]
    """The subjects to predict for,"""
    subjects: Parts[Array]
    """and those among them to fit on."""

    @cached_property
    def recorded(self) -> Parts[Inputs]:
        return self.rows.derive(partial(_inputs, self.formula.inputs, self.stage.row), self.fates, self.wanted)

    @cached_property
    def learnt(self) -> tuple[Basis, Parts[Matrix]]:
        return Basis.learn(self.owner, self.formula, self.recorded.derive(_among, self.wanted, self.subjects))


@dataclass
class StageModel:
    design: Design
    regime: str
    path: Parts[pl.DataFrame] | None
    """The inputs that differ under the regime; None to predict from the record."""
    unsupported: FitError
    """What to say if there is nobody to fit on."""
    original: Fit | None = None
    _member: Array | None = None
    """Each target's member of `original`, or -1."""

    def step(
        self, responses: Parts[Array], sample: Sample, essential: Array, like: Fit | None
    ) -> tuple[Parts[Step], Array]:
        """Also whether each target's response varies in each resample; if not, it is its own prediction.

        `essential` says which of all targets cannot be left empty. The others are the competing event's. `like` is
        the fit of the regime's last step.
        """
        found = np.array(list(responses.each(_extremes, self.design.subjects, sample.units)))
        least, most = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
        if sample.original and (least > most)[essential[len(essential) - len(least) :]].any():
            raise self.unsupported
        varies, constant = most - least > CONSTANT, np.where(np.isfinite(least) & np.isfinite(most), least, np.nan)
        steps = responses.derive(partial(_constant, constant))
        if not varies.any():
            return steps, varies
        return steps.derive(
            partial(_predict, self._fit(responses, sample, varies, like), varies), self._matrices, self.design.wanted
        ), varies

    def _fit(self, responses: Parts[Array], sample: Sample, varies: Array, like: Fit | None) -> Fit:
        (basis, matrices), (target, resample) = self.design.learnt, np.nonzero(varies)
        if sample.size > 1:
            sample = replace(
                sample, units=sample.units.derive(lambda units: replace(units, counts=units.counts[resample]))
            )
        chosen = responses.derive(
            lambda y, at: Response(np.nan_to_num(y[varies].take(at, axis=1), copy=False), at), self.design.subjects
        )
        problem = Problem(
            Regression(basis), matrices, chosen, sample, len(target), _TOLERANCE, like if sample.original else None
        )
        if sample.original:
            self.original, self._member = problem.solve(), np.where(varies[:, 0], np.cumsum(varies) - 1, -1)
            return self.original
        if self.original is None or self._member is None or (at := self._member[target]).min() < 0:
            return problem.solve()
        return problem.solve(
            replace(self.original, theta=self.original.theta[at], information=self.original.information[at])
        )

    @cached_property
    def _matrices(self) -> Parts[Matrix]:
        design, purpose = self.design, f"the regime `{self.regime}`"
        basis, period = design.learnt[0], design.stage.row

        def changed(inputs: Inputs, path: pl.DataFrame, fates: Fates, subjects: Array) -> Matrix:
            columns = [each.gather(fates.first_row[subjects] + period) for each in path]
            return basis.at(replace(inputs, frame=inputs.frame.with_columns(columns)), purpose)

        if self.path is None:
            return design.recorded.derive(lambda inputs: basis.at(inputs, purpose))
        return design.recorded.derive(changed, self.path, design.fates, design.wanted)


def _inputs(nodes: Sequence[Node], period: int, frame: pl.DataFrame, fates: Fates, subjects: Array) -> Inputs:
    rows, earlier = fates.first_row[subjects] + period, [node for node in nodes if isinstance(node, Earlier)]
    now = inputs_of(frame, (node for node in nodes if node not in earlier), rows)
    return replace(now, own={node: frame[node.node.key].gather(rows - 1) for node in earlier})


def _among(inputs: Inputs, wanted: Array, subjects: Array) -> Inputs:
    if len(subjects) == len(wanted):
        return inputs
    chosen = pl.Series(np.isin(wanted, subjects, kind="table"))
    return Inputs(inputs.frame.filter(chosen), own={node: each.filter(chosen) for node, each in inputs.own.items()})


def _extremes(response: Array, subjects: Array, units: Units) -> Array:
    """NaN if a response that counts is unknown."""
    y, counts = response.take(subjects, axis=-1), units.counts.take(subjects, axis=-1) > 0
    return np.array(
        [
            np.where(counts, y, np.inf).min(axis=-1, initial=np.inf),
            np.where(counts, y, -np.inf).max(axis=-1, initial=-np.inf),
        ]
    )


def _constant(constant: Array, response: Array) -> Step:
    with np.errstate(divide="ignore"):
        return Step(response, (np.log(constant) - np.log1p(-constant))[..., None])


def _predict(fit: Fit, varies: Array, step: Step, matrix: Matrix, subjects: Array) -> Step:
    prediction, fitted = (
        np.broadcast_to(step.prediction, step.response.shape).copy(),
        np.zeros((len(fit.theta), step.response.shape[-1])),
    )
    fitted[:, subjects] = fit.predict(matrix)[:, 0]
    prediction[varies] = fitted
    return replace(step, prediction=prediction)
