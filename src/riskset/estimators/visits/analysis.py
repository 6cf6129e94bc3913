"""The fits of a `shared_parameter` or a `pattern_mixture`, as estimates: of the data, or of resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from riskset.cohort.sample import Sample, Units
from riskset.cohort.visits.cohort import Cohort
from riskset.estimators.output import Output
from riskset.estimators.visits.faults import audit_maxima
from riskset.estimators.visits.likelihood import Likelihood, Maximum, subject_scores
from riskset.estimators.visits.means import Dropouts, Means
from riskset.estimators.visits.model import Model
from riskset.estimators.visits.quantities import Quantity, parameters
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.panel import Panel
from riskset.results import Table, stacked
from riskset.spec.visits.sweep import ignorable, table_name

_NO_ERRORS = [pl.lit(None, pl.Float64).alias(name) for name in ("std_error", "lower", "upper")]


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
        rows = stacked(self._rows.values())
        return Output([rows], audit_maxima(self.model, self.maxima), list(self._others()), self.model.notes)

    def refit(self, sample: Sample) -> Iterator[pl.DataFrame]:
        for member in range(sample.size):
            found = {
                name: Likelihood(best.shape, self.model.panels, sample, member).follow(best)
                for name, best in self.maxima.items()
            }
            found = {name: best for name, best in found.items() if best.converged}
            for name, quantities in self._quantities(found, sample, member):
                values = np.concatenate([each.settled(found[name].flat) for each in quantities])
                estimate = pl.Series("estimate", values, nan_to_null=True)
                yield self._rows[name].with_columns(estimate, *_NO_ERRORS, replicate=pl.lit(member, pl.Int32))

    @cached_property
    def _rows(self) -> dict[str, pl.DataFrame]:
        rows, sample = {}, self.cohort.sample
        for name, quantities in self._quantities(self.maxima, sample, 0):
            best = self.maxima[name]
            covariance = self._covariance(best, *self.dropouts.shares(sample))
            rows[name] = stacked(each.rows(name, best.flat, covariance) for each in quantities)
        return rows

    def _quantities(
        self, maxima: dict[str, Maximum], sample: Sample, member: int
    ) -> Iterator[tuple[str, list[Quantity]]]:
        """Those of each fit, which are the same ones in every resample."""
        shares, alone = self.dropouts.shares(sample, member)[0], ignorable(self.name)
        arms, visits = self.cohort.arms, np.array(self.cohort.study.timing.visits)
        means = {name: self.means.at(best.shape, best.theta, shares, sample, member) for name, best in maxima.items()}
        jacobian = np.log(self.model.columns.scale) * self._outcomes(sample, member)
        for name, best in maxima.items():
            (values, slopes), binary = means[name], not best.shape.gaussian
            by_visit = partial(Quantity, time=visits, bounded=binary)
            found = parameters(self.model, best, sample.original)
            for arm, x, dx in zip(arms, values, slopes, strict=True):
                found.append(by_visit("mean", x, dx, group=arm, scale="probability" if binary else "linear"))
            for contrast, x, dx in zip(self.cohort.contrasts, values[1:], slopes[1:], strict=True):
                found.append(by_visit("mean_difference", x - values[0], dx - slopes[0], group=contrast))
            height = np.array([best.value - jacobian])
            found.append(Quantity("log_likelihood", height, np.zeros((1, best.shape.size)), has_error=False))
            if name != alone and alone in self.maxima:
                shift = ratio(values[:, -1] - (means[alone][0][:, -1] if alone in means else np.nan), shares)
                found.append(
                    by_visit("implied_shift", shift, slopes[:, -1], None, arms, time=visits[-1:], has_error=False)
                )
            yield name, found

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
