"""Sequential regression: E[Y under a regime] by one quasi-binomial regression per stage, last to first.

One pass backwards serves every horizon and endpoint: each is a member of the batch, which joins at its own moment and
shares the design matrix. Arrays by subject are (targets, resamples, subjects).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from riskset import progress
from riskset.audit.rules.support import asked_periods
from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.periods.regimes import on_path
from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.errors import FitError, listing
from riskset.estimators.output import Output, Remarks
from riskset.estimators.periods.curves import Curves
from riskset.estimators.periods.rows import inputs_of
from riskset.estimators.periods.timeline import LOST, Fates, Stage, Timeline
from riskset.language.evaluate import Evaluator
from riskset.language.formula import Formula
from riskset.language.layout import POSITION
from riskset.models.basis import Basis
from riskset.models.matrix import Inputs, Matrix
from riskset.models.regression import Fit, Problem, Regression, Response
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.families import expit
from riskset.spec.periods.analyses import Recursion

CONSTANT = 1e-9
"""Responses that differ by less are one value."""


@dataclass(frozen=True)
class Step:
    """One part's share of one stage under one regime, for the targets that have joined."""

    response: Array
    prediction: Array
    """On the logit scale, where a constant response of 0 or 1 is infinite."""


Targeting = Callable[[Stage, int, Parts[Step], Array], Parts[Step]]
"""Updates a stage's predictions under the regime with this number, for the members whose response varies."""


@dataclass(frozen=True)
class Recursive:
    """What a recursion needs that is the same in every resample."""

    cohort: Cohort
    name: str
    timeline: Timeline
    periods: Array
    fates: Parts[Fates]
    paths: Sequence[Parts[pl.DataFrame]]
    """The formula's inputs under each regime."""
    stages: Sequence[Stage]
    losses: set[int]
    span: tuple[float, float]
    """The outcome's least value and its range."""

    @classmethod
    def of(cls, cohort: Cohort, name: str) -> "Recursive":
        study, analysis = cohort.study, cohort.study.analyses[name]
        assert isinstance(analysis, Recursion)
        timeline, periods = Timeline(study, analysis, cohort.grid.size - 1), asked_periods(study, name, cohort.grid)

        def path(regime: str, frame: pl.DataFrame) -> pl.DataFrame:
            changed = Evaluator(on_path(frame, study, regime), study.scope).table(
                filter(study.reads_treatment, analysis.formula.inputs)
            )
            return frame.select(POSITION, *(node.key for node in analysis.formula.inputs)).with_columns(changed)

        def ends(fates: Fates) -> tuple[set[int], list[float]]:
            values = fates.value[fates.endpoint != LOST]
            return set(np.unique(fates.end[fates.endpoint == LOST]).tolist()), [values.min(), values.max()] if len(
                values
            ) else []

        fates = cohort.rows.derive(timeline.fates)
        losses, values = fates.total(ends)
        span = (min(values), max(values) - min(values) or 1.0) if study.outcome.value and values else (0.0, 1.0)
        stages = timeline.stages(int(timeline.moment(periods[-1], study.endpoints[-1])), losses)
        paths = [cohort.rows.derive(partial(path, regime)) for regime in study.regimes_of(analysis)]
        return cls(cohort, name, timeline, periods, fates, paths, stages, losses, span)

    @property
    def regimes(self) -> list[str]:
        return self.cohort.study.regimes_of(self.timeline.analysis)

    @property
    def horizons(self) -> Array:
        """Each target's moment, in rising order: by period, and within it by endpoint."""
        return np.stack(
            [self.timeline.moment(self.periods, name) for name in self.cohort.study.endpoints], axis=1
        ).ravel()

    def curves(self, means: Array) -> Curves:
        """From the scaled means (regimes, targets, resamples)."""
        values = self.span[0] + self.span[1] * self.arranged(means)
        return Curves(self.cohort.study, self.cohort.grid, self.regimes, self.periods, self.periods, values)

    def arranged(self, values: Array) -> Array:
        return by_endpoint(values, len(self.periods))

    def run(self, sample: Sample, target: Targeting | None = None) -> tuple[list[Parts[Array]], Array, Output]:
        """Each regime's last predictions by subject, and their means (regimes, targets, resamples)."""
        study, formula, shape = self.cohort.study, self.timeline.analysis.formula, (len(self.horizons), sample.size)
        remarks: Remarks[int] = Remarks(study, f"the regression of `{self.name}`", formula, self._where)
        states = [self.fates.derive(lambda fates: np.zeros((0, shape[1], len(fates.end))))] * len(self.regimes)
        with progress.step("Regressions, last to first", len(self.stages)) as advance:
            for stage in reversed(self.stages):
                design = None
                for regime, state in enumerate(states):
                    responses = state.derive(
                        partial(_respond, stage, self.horizons, len(study.endpoints), self.span), self.fates
                    )
                    if stage.period < 0 and self.losses.isdisjoint(range(stage.opens, stage.seen)):
                        states[regime] = responses
                        continue
                    design = design if self.timeline.analysis.fit_on == "all" else None
                    steps, varies, design = self._regress(stage, regime, responses, sample, design, remarks)
                    steps = target(stage, regime, steps, varies) if target else steps
                    states[regime] = steps.derive(lambda step: expit(step.prediction))
                advance(1)
        sums = [
            state.total(lambda q, units: np.where(units.weights > 0, q * units.weights, 0).sum(axis=-1), sample.units)
            for state in states
        ]
        return (
            states,
            ratio(np.array(sums), sample.units.total(lambda units: units.weights.sum(axis=1))),
            remarks.output(),
        )

    def _regress(
        self,
        stage: Stage,
        regime: int,
        responses: Parts[Array],
        sample: Sample,
        design: "_Design | None",
        remarks: Remarks[int],
    ) -> "tuple[Parts[Step], Array, _Design | None]":
        reach = partial(_reaching, regime if self.timeline.analysis.fit_on == "followers" else None)
        fitted = self.fates.derive(lambda fates: reach(fates, stage.seen, stage.weighed))
        least, most = np.stack(list(responses.each(_extremes, fitted, sample.units)), axis=1)
        least, most = least.min(axis=0), most.max(axis=0)
        if sample.original and (least > most).any():
            who = f"follows `{self.regimes[regime]}`" if self.timeline.analysis.fit_on == "followers" else "is followed"
            message = f"nobody {who} beyond the decision{self._where([stage.period])}, which `{self.name}` needs"
            raise FitError.of(
                message, "ask for earlier `times`", self.cohort.study.locate("analyses", self.name, "times")
            )
        varies, constant = most - least > CONSTANT, np.where(np.isfinite(least) & np.isfinite(most), least, np.nan)
        matrices: Parts[Matrix | Array] = fitted
        fit = None
        if varies.any():
            design = design or self._design(stage, fitted)
            fit = _fit(design, responses, fitted, sample, varies)
            if sample.original:
                remarks.add(stage.period, design[0], fit.coefficients)
        # The stage before needs those who followed through its own period's decision.
        since = min(
            stage.opens,
            int(self.timeline.moment(max(stage.period + (not stage.on_path), 0), self.cohort.study.treatment.column)),
        )
        wanted = self.fates.derive(lambda fates: reach(fates, stage.opens, since))
        if fit:
            source, basis = self.paths[regime] if stage.on_path else self.cohort.rows, fit.regression.basis
            purpose, inputs = f"the regime `{self.regimes[regime]}`", partial(_inputs, basis.coding.formula, stage)
            matrices = source.derive(lambda *values: basis.at(inputs(*values), purpose), self.fates, wanted)
        return responses.derive(partial(_predict, fit, varies, constant), matrices, wanted), varies, design

    def _design(self, stage: Stage, subjects: Parts[Array]) -> "_Design":
        formula = self.timeline.analysis.formula
        formula = formula if stage.period >= 0 else self.cohort.study.known_at_start(formula)
        inputs = self.cohort.rows.derive(partial(_inputs, formula, stage), self.fates, subjects)
        return Basis.learn(f"the regression of `{self.name}`{self._where([stage.period])}", formula, inputs)

    def _where(self, periods: Sequence[int]) -> str:
        times = self.cohort.grid.times[np.unique(np.maximum(periods, 0))]
        return f" at `{self.cohort.study.timing.index}` {listing(times)}"


_Design = tuple[Basis, Parts[Matrix]]


def by_endpoint(values: Array, periods: int) -> Array:
    """From (regimes, targets, directions) to the axes of `Curves`."""
    regimes, targets, size = values.shape
    return values.reshape(regimes, periods, targets // periods, size).transpose(3, 0, 2, 1)


def _reaching(regime: int | None, fates: Fates, moment: int, following: int) -> Array:
    """The subjects who reach a moment; with a regime, those who also follow it until `following`."""
    reach = fates.end >= moment
    return np.flatnonzero(reach if regime is None else reach & (fates.deviates[regime] >= following))


def _inputs(formula: Formula, stage: Stage, frame: pl.DataFrame, fates: Fates, subjects: Array) -> Inputs:
    return inputs_of(frame, formula.inputs, fates.first_row[subjects] + max(stage.period, 0))


def _respond(
    stage: Stage, horizons: Array, endpoints: int, span: tuple[float, float], later: Array, fates: Fates
) -> Array:
    """An endpoint gives 1 to its own targets, if it comes in time, and 0 to the others. Survivors keep `later`."""
    joined = np.flatnonzero(horizons >= stage.seen)
    response = np.zeros((len(joined), *later.shape[1:]))
    response[len(joined) - len(later) :] = later
    ended = np.flatnonzero((fates.end >= stage.seen) & (fates.end < stage.until))
    counts = (fates.endpoint[ended] == joined[:, None] % endpoints) & (fates.end[ended] <= horizons[joined, None])
    response[:, :, ended] = (counts * (fates.value[ended] - span[0]) / span[1])[:, None]
    return response


def _extremes(response: Array, subjects: Array, units: Units) -> Array:
    """NaN if a response that counts is unknown."""
    y, counts = response[..., subjects], units.counts[:, subjects] > 0
    return np.array([y.min(axis=-1, where=counts, initial=np.inf), y.max(axis=-1, where=counts, initial=-np.inf)])


def _fit(design: _Design, responses: Parts[Array], subjects: Parts[Array], sample: Sample, varies: Array) -> Fit:
    resample = np.nonzero(varies)[1]
    if sample.size > 1:
        sample = replace(sample, units=sample.units.derive(lambda units: replace(units, counts=units.counts[resample])))
    chosen = responses.derive(lambda y, at: Response(np.nan_to_num(y[varies][:, at], copy=False), at), subjects)
    return Problem(Regression(design[0]), design[1], chosen, sample, len(resample)).solve()


def _predict(
    fit: Fit | None, varies: Array, constant: Array, response: Array, matrix: Matrix | Array, subjects: Array
) -> Step:
    with np.errstate(divide="ignore"):
        prediction = np.repeat((np.log(constant) - np.log1p(-constant))[..., None], response.shape[-1], axis=-1)
    if fit and isinstance(matrix, Matrix):
        fitted = np.zeros((len(fit.theta), response.shape[-1]))
        fitted[:, subjects] = fit.predict(matrix)[:, 0]
        prediction[varies] = fitted
    return Step(response, prediction)
