"""A Cox model at some theta: its score, its information, and each cluster's share of the score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.models.cox_rows import Rows, by_time, products
from riskset.numerics.arrays import Array
from riskset.numerics.cox import RiskSets
from riskset.numerics.timeline import covering, running


@dataclass(frozen=True)
class CoxPoint:
    """A model at some theta. An `emphasis` g multiplies the covariates by a function of time, one value per time."""

    sample: Sample
    theta: Array
    sets: RiskSets
    rows: Parts[Rows]

    def expected(self) -> Array:
        """What the events' weighted sum of z is expected to be."""
        theta, totals, spared = self.theta, running(self.sets.hazard), self.sets.spared

        def sums(part: Rows) -> Array:
            with np.errstate(all="ignore"):
                rows = part.at(theta)
                total: Array = rows.z @ rows.compensated(totals, spared)
                return total

        return self.rows.total(sums)

    def extended(self, columns: Parts[Array]) -> "CoxPoint":
        """With one more covariate, whose coefficient is 0."""
        theta, sets, size = self.theta, self.sets, len(self.sets.hazard)

        def added(part: Rows, column: Array) -> Rows:
            return replace(part, columns=lambda: np.vstack([part.columns(), column]))

        net, ending = self.rows.total(lambda part, x: by_time(x[None] * part.at(theta).risk, part.spans, size), columns)
        sets = replace(sets, at_risk=np.vstack([sets.at_risk, covering(net)]), ending=np.vstack([sets.ending, ending]))
        return CoxPoint(self.sample, np.append(theta, 0), sets, self.rows.derive(added, columns))

    def moments(self, emphases: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each g, the sums over time of g times the score, and of g times the information."""
        sets, theta = self.sets, self.theta
        hazards = [(g, running(g * sets.hazard), g * sets.spared) for g in emphases]

        def sums(part: Rows) -> tuple[tuple[Array, Array], ...]:
            with np.errstate(all="ignore"):
                rows, found = part.at(theta), []
                for g, totals, spared in hazards:
                    expected = rows.compensated(totals, spared)
                    observed = rows.z.take(part.spans.events, axis=1) @ (rows.event_weight * g[rows.when])
                    found.append((observed - rows.z @ expected, products(rows.z, expected)))
                return tuple(found)

        totals = self.rows.total(sums)
        return [(score, outer - sets.centring(g)) for g, (score, outer) in zip(emphases, totals, strict=True)]

    def scores(self, emphases: Sequence[Array]) -> Parts[Array]:
        """Each cluster's share of those scores, one below the other, (emphases * parameters, clusters)."""
        sets, theta = self.sets, self.theta
        hazard, spared = np.vstack([sets.hazard, sets.hazard_drop]), np.vstack([sets.spared, sets.spared_drop])
        hazards, centre = [(g, running(g * hazard), g * spared) for g in emphases], sets.centre

        def residuals(part: Rows, units: Units) -> Array:
            rows, found = part.at(theta), []
            for g, totals, spared in hazards:
                expected = rows.compensated(totals, spared)
                terms = expected[1:] - rows.z * expected[0]
                surprise = rows.z.take(part.spans.events, axis=1) - centre[:, rows.when]
                terms[:, part.spans.events] += surprise * rows.event_weight * g[rows.when]
                found.append(rows.by_cluster(terms, units))
            return np.vstack(found)

        return self.rows.derive(residuals, self.sample.units)
