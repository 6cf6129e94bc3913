"""`shared_parameter` and `pattern_mixture`: the outcome model alone, then each joint fit, then their means."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from riskset import progress
from riskset.cohort.sample import Sample, Units
from riskset.cohort.visits.cohort import Cohort
from riskset.errors import FitError, InputError, suggest
from riskset.estimators.output import Output
from riskset.estimators.visits.faults import audit_maxima
from riskset.estimators.visits.likelihood import Likelihood, Maximum, subject_scores
from riskset.estimators.visits.means import Dropouts, Means
from riskset.estimators.visits.model import Model, model_of
from riskset.estimators.visits.quantities import Quantity, parameters
from riskset.estimators.visits.sensitivity import nearest_first, sweep_output
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.panel import Panel, Shape
from riskset.numerics.quadrature import ORDERS
from riskset.results import Table, estimates, stacked
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.sweep import EVERY_LEVEL, Setting, ignorable, is_sweep, settings, table_name


@dataclass(frozen=True)
class FittedAnalysis:
    cohort: Cohort
    name: str
    model: Model
    means: Means
    dropouts: Dropouts
    maxima: dict[str, Maximum]
    """Each fit, by its name in the estimates."""
    central: str
    """The fit that diagnostics show: in a sweep, the one nearest to 0."""

    def output(self) -> Output:
        study, sample = self.cohort.study, self.cohort.sample
        rows = self._rows(self.maxima, sample, 0)
        output = Output([rows], audit_maxima(self.model, self.maxima), list(self._others()), self.model.notes)
        return output + sweep_output(self.cohort, self.name, rows) if is_sweep(study.analyses[self.name]) else output

    def refit(self, sample: Sample) -> Iterator[pl.DataFrame]:
        for member in range(sample.size):
            found = {
                name: Likelihood(best.shape, self.model.panels, sample, member).follow(best)
                for name, best in self.maxima.items()
            }
            rows = self._rows({name: best for name, best in found.items() if best.converged}, sample, member)
            yield rows.with_columns(replicate=pl.lit(member, pl.Int32))

    def _rows(self, maxima: dict[str, Maximum], sample: Sample, member: int) -> pl.DataFrame:
        shares, sizes = self.dropouts.shares(sample, member)
        arms, visits = self.cohort.arms, np.array(self.cohort.study.timing.visits)
        means = {name: self.means.at(best.shape, best.theta, shares, sample, member) for name, best in maxima.items()}
        rows = []
        for name, best in maxima.items():
            values, slopes = means[name]
            by_visit = [("mean", arm, values[at], slopes[at]) for at, arm in enumerate(arms)]
            for at, contrast in enumerate(self.cohort.contrasts, 1):
                by_visit.append(("mean_difference", contrast, values[at] - values[0], slopes[at] - slopes[0]))
            found = parameters(self.model, best) + [
                Quantity(kind, x, dx, group=group, time=visits) for kind, group, x, dx in by_visit
            ]
            if not best.shape.gaussian:
                found = [replace(each, scale="probability") if each.name == "mean" else each for each in found]
            covariance = self._covariance(best, shares, sizes) if sample.original else None
            rows += [each.rows(name, best.flat, covariance) for each in found]
            value = best.value
            if best.shape.gaussian:
                value -= np.log(self.model.columns.scale) * self._outcomes(sample, member)
            rows.append(estimates(name, "log_likelihood", value))
            if name != ignorable(self.name) and ignorable(self.name) in means:
                shift = ratio(values[:, -1] - means[ignorable(self.name)][0][:, -1], shares)
                rows.append(
                    Quantity("implied_shift", shift, slopes[:, -1], None, arms, visits[-1:]).rows(name, best.flat, None)
                )
        return stacked(rows)

    def _outcomes(self, sample: Sample, member: int) -> float:
        """The total weight of the seen outcomes."""

        def total(blocks: list[Panel], units: Units) -> float:
            return float(sum(panel.seen.sum(axis=0) @ units.weights[member, panel.subject] for panel in blocks))

        return self.model.panels.total(total, sample.units)

    def _covariance(self, best: Maximum, shares: Array, sizes: Array) -> Array:
        """Of theta, and then of each arm's share of dropouts."""
        data, size = self.cohort.study.data, best.shape.size
        bread = np.diag(np.concatenate([np.zeros(size), 1 / sizes]))
        bread[:size, :size] = best.inverse
        if not (data.cluster or data.weight):
            return np.asarray(bread * np.concatenate([np.ones(size), shares * (1 - shares)]))

        def meat(blocks: list[Panel], who: Array, units: Units) -> Array:
            scores = np.vstack([subject_scores(best, blocks, units), who[1] - shares[:, None] * who[0]])
            totals = units.by_cluster(scores * units.sampling)
            return totals @ totals.T

        return np.asarray(
            bread @ self.model.panels.total(meat, self.dropouts.subjects, self.cohort.sample.units) @ bread
        )

    def _others(self) -> Iterator[Table]:
        """What each rival maximum would have answered."""
        cohort, rows = self.cohort, []
        for name, best in self.maxima.items():
            for other in (best, *best.others) if best.others else ():
                last = self.means.at(other.shape, other.theta, np.zeros(len(cohort.arms)), cohort.sample, 0)[0][:, -1]
                found = zip(cohort.contrasts, last[1:] - last[0], strict=True)
                rows += [(name, contrast, other.value - best.value, x) for contrast, x in found]
        if rows:
            frame = pl.DataFrame(rows, ["analysis", "contrast", "log_likelihood", "difference"], orient="row")
            note = "The log-likelihood is relative to that of the maximum which is reported."
            yield Table(
                table_name(cohort.study, "maxima", self.name),
                "The last visit's difference at each maximum",
                frame,
                note,
            )


def fit_analysis(cohort: Cohort, name: str) -> FittedAnalysis:
    study, analysis, dropouts = cohort.study, cohort.study.analyses[name], Dropouts.of(cohort)
    joint = isinstance(analysis, SharedParameter)
    deltas = {each.name: _delta(cohort, name, each) for each in settings(study, name)} if joint else {}

    def maximum(label: str, shape: Shape, starts: list[Array], order: int) -> Maximum:
        best = Likelihood(shape, model.panels, cohort.sample).maximise(starts, order)
        if not best.converged:
            message = f"the likelihood of `{label}` has no maximum: it keeps rising as some parameters run off"
            remedy = "look for extreme outcomes, or use fewer latent effects; or " + (
                "set `response.latent: false`, and fix `response.outcome` at a moderate value"
                if shape.responds
                else "check that the outcome varies within subjects"
            )
            raise FitError.of(message, remedy, study.locate("analyses", name))
        advance(1)
        return best

    with progress.step(f"Fitting {name}", 1 + len(deltas)) as advance:
        model = model_of(cohort, name)
        means = Means.of(cohort, model.columns, None if joint else dropouts.shares(cohort.sample)[0])
        order = ORDERS[0] if model.ignorable.gaussian else ORDERS[1]
        alone = maximum(ignorable(name) if joint else name, model.ignorable, [_first_start(model)], order)
        if not isinstance(analysis, SharedParameter):
            return FittedAnalysis(cohort, name, model, means, dropouts, {name: alone}, name)
        found: dict[str, Maximum] = {}
        for label, neighbour in nearest_first(deltas):
            shape = model.joint(analysis.response.latent, deltas[label])
            starts = _joint_starts(model, shape, found[neighbour] if neighbour else alone)
            found[label] = maximum(label, shape, starts, alone.order)
    maxima = {label: found[label] for label in deltas} | {ignorable(name): alone}
    return FittedAnalysis(cohort, name, model, means, dropouts, maxima, next(iter(found)))


def _delta(cohort: Cohort, name: str, setting: Setting) -> Array | None:
    if (given := setting.coefficients) is None:
        return None
    for level in given.keys() - {EVERY_LEVEL, *cohort.arms}:
        place = cohort.study.locate("analyses", name, "response", "outcome", level)
        raise InputError.of(f"`{level}` is not a treatment level", suggest(level, cohort.arms), place)
    return np.array([given.get(arm, given.get(EVERY_LEVEL, 0.0)) for arm in cohort.arms])


def _first_start(model: Model) -> Array:
    shape = model.ignorable
    sds = np.where(np.arange(shape.effects), 0.3, 0.7) * (1 if shape.gaussian else 2)
    roots = np.repeat(np.diag(sds)[shape.triangle], shape.groups)
    return np.concatenate([model.columns.least_squares * shape.gaussian, roots, [np.log(0.6)] * shape.gaussian])


def _joint_starts(model: Model, shape: Shape, near: Maximum) -> list[Array]:
    """Where a simpler or a neighbouring fit ended, and then each sign of the latent and outcome coefficients."""
    start = near.theta.copy()
    if len(start) < shape.size:
        start = np.concatenate([start, model.alpha, np.zeros(shape.size - len(start) - len(model.alpha))])
    # A variance of exactly 0 has no gradient, so a fit could never leave it.
    roots, diagonal = start[shape.slices["roots"]], np.repeat(np.equal(*shape.triangle), shape.groups)
    roots[diagonal & (np.abs(roots) < 0.05)] = 0.05
    sds = np.sqrt((shape.unpack(start).roots ** 2).sum(axis=1).mean(axis=1))
    sds = np.ones(shape.effects) if shape.direct else sds
    sizes = np.concatenate([0.7 / np.maximum(sds, 0.2)[: shape.effects * shape.shared], [1.0] * (shape.delta is None)])
    if not (count := len(sizes)):
        return [start]
    lone = 1 - 2 * np.eye(count)
    signs = product((1, -1), repeat=count) if count <= 3 else [np.ones(count), -np.ones(count), *lone, *-lone]
    # A response that mostly follows the latent effects lies beyond a valley, which mild starts do not cross.
    bold = np.outer([4, -4], np.ones(count))
    return [start, *(np.concatenate([start[:-count], sizes * each]) for each in [*signs, *bold])]
