"""What a method's module exports as `estimate`. The module is named after the method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from riskset.estimators.output import Output
from riskset.estimators.periods.probabilities import Probabilities
from riskset.estimators.periods.weights import Weighting, Weights, weigh


@dataclass(frozen=True)
class Weighted:
    """What every analysis of the sample, or of one batch of resamples, shares."""

    probabilities: Probabilities

    @cached_property
    def outcome(self) -> Weights:
        """The stabilised weights of the outcome's risk set."""
        study = self.probabilities.cohort.study
        return weigh(self.probabilities, Weighting(study, study.outcome_column))


@dataclass(frozen=True)
class Estimated:
    output: Output
    again: Callable[[Weighted], list[pl.DataFrame]]
    """The estimates in a batch of resamples."""


Method = Callable[[Weighted, str, bool], Estimated]
"""From the weights, the analysis's name, and whether to add the tables that only the page shows."""
