"""`method: intensities`: a proportional-hazards model of each transition."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import polars as pl

from riskset.audit.findings import ran
from riskset.audit.rules import intensities as rules
from riskset.audit.rules.curves import UNOBSERVED_TIME, short, unobserved
from riskset.audit.rules.fitted import SEPARATION
from riskset.cohort.histories.cohort import Cohort
from riskset.cohort.sample import Sample
from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.estimators.cox import cox_remarks, exponentials, hazard_ratios
from riskset.estimators.histories import checks
from riskset.estimators.histories.cumulative import cumulative_table
from riskset.estimators.histories.exposure import Exposure, exposures
from riskset.estimators.histories.fits import CoxFits, ParametricFits
from riskset.estimators.histories.occupancy import occupancy_rows
from riskset.estimators.histories.parametric import Paths
from riskset.estimators.histories.predict import Predictor
from riskset.estimators.histories.selection import Entrants, Selection, entrants
from riskset.estimators.histories.support import require_exits, require_onsets, require_paths
from riskset.estimators.output import Output, remarks
from riskset.models.proportional import Covariates
from riskset.numerics.arrays import Array
from riskset.numerics.timeline import just_after
from riskset.results import estimates
from riskset.spec.histories.analyses import Intensities


@dataclass(frozen=True)
class _Fit:
    totals: list[Array]
    """Each transition's weighted events and time at risk, by piece."""
    fits: CoxFits | ParametricFits

    @property
    def moves(self) -> list[int]:
        return [move for move, totals in enumerate(self.totals) if totals[0].any()]


@dataclass(frozen=True)
class IntensityModel:
    cohort: Cohort
    name: str
    analysis: Intensities
    exposures: list[Exposure]
    observed: list[Exposure]
    """What follows entry, whichever likelihood is fitted."""
    entrants: Parts[Entrants] | None
    predictor: Predictor | None

    @classmethod
    def of(cls, cohort: Cohort, name: str, analysis: Intensities) -> Self:
        """What is fixed by the original data: spells, knots, levels, dropped columns and event times."""
        if analysis.resets:
            require_onsets(cohort, name)
        found = observed = exposures(cohort, name, analysis, from_origin=False)
        if analysis.selected:
            require_paths(cohort, name, analysis.selected_in)
            found = exposures(cohort, name, analysis, from_origin=True)
            require_exits(cohort, name, analysis, found, observed)
        selected = entrants(cohort, found) if analysis.selected else None
        predictor = Predictor.of(cohort, name, analysis, found) if analysis.predict else None
        return cls(cohort, name, analysis, found, observed, selected, predictor)

    def output(self, diagnose: bool) -> Output:
        fit, observed = self._original, self.observed
        output = Output(self._parameters(fit)) + self._counts(fit) + self._predictions(fit, derive=True)
        for move in fit.moves:
            output += self._remarks(fit, move)
        output += checks.examine(self.cohort, self.name, self.analysis, observed, fit.fits)
        if diagnose and any(each.basis for each in observed):
            output += Output(tables=[cumulative_table(self.cohort, self.name, observed, fit.fits)])
        if diagnose and self.predictor:
            output += Output(tables=[self.predictor.curve(fit.fits, fit.moves)])
        return output

    def refit(self, sample: Sample, _: int) -> list[pl.DataFrame]:
        fit = self._fit(sample)
        rows = self._parameters(fit)
        with suppress(FitError):
            rows += self._predictions(fit, derive=False).estimates
        return rows

    @cached_property
    def _original(self) -> _Fit:
        return self._fit(self.cohort.sample)

    def _fit(self, sample: Sample) -> _Fit:
        analysis, data = self.analysis, self.cohort.study.data
        sandwich = bool(data.cluster or data.weight) if sample.original else None
        totals = [each.totals(np.array(analysis.cuts), sample) for each in self.exposures]
        live = [each for each in self.exposures if totals[each.move][0].any()]
        if analysis.baseline == "cox" or not live:
            near = {} if sample.original or not isinstance(first := self._original.fits, CoxFits) else first.fits
            fits = {each.move: each.cox(sample, analysis.ties == "efron").fit(near.get(each.move)) for each in live}
            return _Fit(totals, CoxFits(fits, {each.move: each.event_times for each in live}, sandwich))
        paths = {each.move: Paths.of(each, analysis, sample, totals[each.move]) for each in live}
        kernels = [each.kernel for each in paths.values()]
        selection = (
            Selection.of(self.cohort, analysis.selected_in, kernels, self.entrants, sample) if self.entrants else None
        )
        return _Fit(totals, ParametricFits.of(paths, selection, sandwich))

    @property
    def _lower_ends(self) -> Array | None:
        return np.array([0, *self.analysis.cuts]) if self.analysis.cuts else None

    def _parameters(self, fit: _Fit) -> list[pl.DataFrame]:
        rows, baseline = (
            [estimates(self.name, "log_likelihood", fit.fits.log_likelihood, scale="count")],
            self.analysis.baseline,
        )
        pieces, shaped = (len(self.analysis.cuts) + 1) * (baseline != "cox"), baseline in ("weibull", "gompertz")
        for each, (_, exposure) in zip(self.exposures, fit.totals, strict=True):
            row = partial(estimates, self.name, group=each.label)
            terms = Covariates(each.basis).names if each.basis else []
            values = errors = np.full(pieces + shaped + len(terms), np.nan)
            if each.move in fit.moves:
                values, errors = fit.fits.parameters(each.move)
            if pieces:
                logs = np.where(exposure > 0, values[:pieces] if each.move in fit.moves else -np.inf, np.nan)
                rates = exponentials(logs)
                spread = np.where(rates > 0, rates * errors[:pieces], np.nan)
                rows.append(row("rate", rates, spread, time=self._lower_ends, scale="positive"))
                rows.append(row("log_rate", logs, errors[:pieces], time=self._lower_ends))
            if shaped:
                rows.append(row("shape", values[1], errors[1], scale="positive" if baseline == "weibull" else "linear"))
            if terms:
                rows += hazard_ratios(self.name, terms, values[-len(terms) :], errors[-len(terms) :], each.label)
        return rows

    def _counts(self, fit: _Fit) -> Output:
        study, rows, empty = self.cohort.study, [], []
        for each, totals in zip(self.exposures, fit.totals, strict=True):
            events, exposure = totals if self.cohort.sample.uniform else each.totals(np.array(self.analysis.cuts))
            row = partial(estimates, self.name, group=each.label, time=self._lower_ends, scale="count")
            rows += [row("events", events), row("exposure", exposure)]
            if not events.any():
                empty.append(f"`{each.label}`")
            elif self._lower_ends is not None and not events.all():
                empty.append(
                    f"`{each.label}` in the pieces from {', '.join(map(short, self._lower_ends[events == 0]))}"
                )
        message, place = f"`{self.name}` has no events of {' or '.join(empty)}", study.locate("analyses", self.name)
        return Output(rows, ran([rules.NO_EVENTS], [rules.NO_EVENTS.finding(study, message, place)] * bool(empty)))

    def _remarks(self, fit: _Fit, move: int) -> Output:
        study, basis, values = self.cohort.study, self.exposures[move].basis, fit.fits.parameters(move).values
        assert basis
        if isinstance(fit.fits, CoxFits):
            return cox_remarks(study, fit.fits.fits[move])
        own = len(values) - (basis.width - 1)
        output = remarks(study, basis, np.append(0, values[own:]))
        if np.isnan(values[:own]).any() and not output.audit.findings:
            message = f"the likelihood of {basis.owner} has no maximum in the parameters of its baseline"
            found = SEPARATION.finding(study, message, study.locate("analyses", self.name), "try a simpler baseline")
            output += Output(audit=ran([SEPARATION], [found]))
        return output

    def _predictions(self, fit: _Fit, derive: bool) -> Output:
        predictor, study = self.predictor, self.cohort.study
        if not predictor:
            return Output()
        times, start = np.unique(predictor.asked.times), predictor.asked.time
        owner, place = f"the prediction of `{self.name}`", study.locate("analyses", self.name, "predict")
        predictor.require(fit.fits, fit.totals)
        values, errors = predictor.outputs(fit.fits, fit.moves, times, derive)
        stays = bool(predictor.seen[0] <= just_after(start))
        found = list(unobserved(study, owner, (start, times[-1]), predictor.seen, place))
        rows = occupancy_rows(self.name, study.states.names, times, values, errors, None, stays)
        return Output(rows, ran([UNOBSERVED_TIME], found))
