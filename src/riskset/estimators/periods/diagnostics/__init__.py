"""Checks of the fitted models against the data."""

from riskset.cohort.periods.cohort import Cohort
from riskset.estimators.output import Output
from riskset.estimators.periods.hazard import Hazard
from riskset.estimators.periods.method import Weighted


def diagnose_weights(weighted: Weighted, for_page: bool) -> Output:
    return Output()


def diagnose_hazard(cohort: Cohort, label: str, hazard: Hazard, for_page: bool) -> Output:
    return Output()
