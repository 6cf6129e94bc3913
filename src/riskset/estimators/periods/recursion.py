"""Sequential regression: E[Y under a regime] by one quasi-binomial regression per stage, last to first.

One pass backwards serves every horizon and endpoint: each is a member of the batch, which joins at its own moment and
shares the design matrix. Arrays by subject are (targets, resamples, subjects).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
from riskset.estimators.periods.step import Design, StageModel, Step
from riskset.estimators.periods.timeline import LOST, Fates, Stage, Timeline
from riskset.language.evaluate import Evaluator
from riskset.models.regression import Fit
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.families import expit
from riskset.spec.periods.analyses import Recursion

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
    """The formula's inputs that read treatment, under each regime."""
    stages: dict[Stage, list[int]]
    """Last to first, each with the numbers of the regimes that have it."""
    span: tuple[float, float]
    """The outcome's least value and its range."""
    _kept: dict[Stage, dict[int, StageModel]] = field(default_factory=dict)
    """What the resamples use again."""

    @classmethod
    def of(cls, cohort: Cohort, name: str) -> "Recursive":
        study, analysis = cohort.study, cohort.study.analyses[name]
        assert isinstance(analysis, Recursion)
        timeline, periods = Timeline(study, analysis, cohort.grid.size - 1), asked_periods(study, name, cohort.grid)

        inputs, regimes = study.recursion_formula(analysis).inputs, study.regimes_of(analysis)

        def path(regime: str, frame: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame(
                Evaluator(on_path(frame, study, regime), study.scope).table(filter(study.reads_treatment, inputs))
            )

        fates = cohort.rows.derive(timeline.fates)
        losses, values = fates.total(_ends)
        span = (min(values), max(values) - min(values) or 1.0) if study.outcome.value and values else (0.0, 1.0)
        stages: dict[Stage, list[int]] = {}
        for at, regime in enumerate(regimes):
            for stage in timeline.stages(int(timeline.moment(periods[-1], study.endpoints[-1])), losses, regime):
                stages.setdefault(stage, []).append(at)
        stages = dict(sorted(stages.items(), key=lambda item: -item[0].opens))
        return cls(
            cohort,
            name,
            timeline,
            periods,
            fates,
            [cohort.rows.derive(partial(path, each)) for each in regimes],
            stages,
            span,
        )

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
        values = self.span[0] + self.span[1] * by_endpoint(means, len(self.periods))
        return Curves(self.cohort.study, self.cohort.grid, self.regimes, self.periods, self.periods, values)

    def run(self, sample: Sample, target: Targeting | None = None) -> tuple[list[Parts[Array]], Array, Output]:
        """Each regime's last predictions by subject, and their means (regimes, targets, resamples)."""
        study, analysis, size = self.cohort.study, self.timeline.analysis, sample.size
        remarks: Remarks[int] = Remarks(study, f"the regression of `{self.name}`", analysis.formula, self._where)
        states = [self.fates.derive(lambda fates: np.zeros((0, size, len(fates.end))))] * len(self.regimes)
        latest: dict[int, Fit | None] = {}
        essential = np.tile(np.array(study.endpoints) == study.outcome_column, len(self.periods))
        with progress.step("Regressions, last to first", len(self.stages)) as advance:
            for stage, regimes in self.stages.items():
                respond = partial(_respond, stage, self.horizons, len(study.endpoints), self.span)
                for regime in regimes:
                    states[regime] = states[regime].derive(respond, self.fates)
                models = self._kept.get(stage) or self._models(stage)
                for regime, model in models.items():
                    steps, varies = model.step(states[regime], sample, essential, latest.get(regime))
                    latest[regime] = model.original
                    steps = target(stage, regime, steps, varies) if target else steps
                    states[regime] = steps.derive(
                        lambda step: np.broadcast_to(expit(step.prediction), step.response.shape)
                    )
                    if sample.original and model.original:
                        remarks.add(stage.row, model.original.regression.basis, model.original.coefficients)
                if analysis.bootstrap:
                    self._kept[stage] = models
                advance(1)
        sums = np.array([state.total(_weighted_sum, sample.units) for state in states])
        means, output = ratio(sums, sample.units.total(lambda units: units.weights.sum(axis=1))), remarks.output()
        if study.recursion_formula(analysis) is not analysis.formula:
            reason = "since each predicts the outcome that follows its period's decision"
            output += Output(notes=[f"the regressions of `{self.name}` add `{study.treatment.column}`, {reason}"])
        return states, means, output

    def _models(self, stage: Stage) -> dict[int, StageModel]:
        """By regime. Before the first decision nothing is to be predicted, unless somebody is lost."""
        study, rows, restricted = self.cohort.study, self.cohort.rows, self.timeline.analysis.fit_on == "followers"
        # The stage before needs predictions for those who followed through its own period's decision.
        decision = self.timeline.moment(stage.period + (not stage.on_path), study.treatment.column)
        models: dict[int, StageModel] = {}
        for at in self.stages[stage] if stage.row >= 0 else ():
            reach, regime, where = (
                partial(_reaching, at if restricted else None),
                self.regimes[at],
                self._where([stage.row]),
            )
            if restricted or not models:
                fitted, owner = (
                    self.fates.derive(partial(reach, stage.seen, stage.weighed)),
                    f"the regression of `{self.name}`{where}",
                )
                wanted = self.fates.derive(partial(reach, stage.opens, min(stage.opens, int(decision))))
                design = Design(owner, self.timeline.formula(stage), stage, rows, self.fates, wanted, fitted)
            who = f"follows `{regime}`" if restricted else "is followed"
            remedy = "ask for earlier `times`, or " * (stage.row > 0) + "check the censoring and the regimes"
            message = f"nobody {who} long enough for the regression of `{self.name}`{where}"
            unsupported = FitError.of(message, remedy, study.locate("analyses", self.name, "times"))
            models[at] = StageModel(design, regime, self.paths[at] if stage.on_path else None, unsupported)
        return models

    def _where(self, periods: Sequence[int]) -> str:
        times = self.cohort.grid.times[np.unique(periods)]
        return f" at `{self.cohort.study.timing.index}` {listing(times)}"


def by_endpoint(values: Array, periods: int) -> Array:
    """From (regimes, targets, directions) to the axes of `Curves`."""
    regimes, targets, size = values.shape
    return values.reshape(regimes, periods, targets // periods, size).transpose(3, 0, 2, 1)


def _ends(fates: Fates) -> tuple[set[int], list[float]]:
    """The moments at which subjects are lost, and the extremes of a value outcome."""
    lost, values = np.unique(fates.end[fates.endpoint == LOST]), fates.value[fates.endpoint != LOST]
    return set(lost.tolist()), [values.min(), values.max()] if len(values) else []


def _reaching(regime: int | None, moment: int, following: int, fates: Fates) -> Array:
    """The subjects who reach a moment; with a regime, those who also follow it until `following`."""
    reach = fates.end >= moment
    return np.flatnonzero(reach if regime is None else reach & (fates.deviates[regime] >= following))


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


def _weighted_sum(predictions: Array, units: Units) -> Array:
    """A resample may say nothing about a subject whom it leaves out."""
    return np.asarray(np.where(units.weights > 0, predictions * units.weights, 0).sum(axis=-1))
