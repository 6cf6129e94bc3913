"""What proportional-hazards models report, in any design."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from riskset.errors import listing
from riskset.estimators.output import Output, remarks
from riskset.models.cox import CoxFit
from riskset.numerics.arrays import Array
from riskset.results import estimates
from riskset.spec.study import Study


def exponentials(logs: Array) -> Array:
    """NaN where the result is beyond the range of numbers, as a ratio per unit can be in small enough units."""
    values: Array = np.exp(np.where((np.abs(logs) < 700) | np.isneginf(logs), logs, np.nan))
    return values


def hazard_ratios(
    name: str, terms: Sequence[str], values: Array, errors: Array | None, group: str | None = None
) -> list[pl.DataFrame]:
    return [
        estimates(name, "coefficient", values, errors, term=terms, group=group),
        estimates(name, "hazard_ratio", exponentials(values), errors, term=terms, group=group, scale="ratio"),
    ]


def cox_remarks(study: Study, fit: CoxFit) -> Output:
    """A column that is constant within every risk set has no coefficient, but that is no separation."""
    basis, idle = fit.model.basis, fit.idle
    terms = [name for name, unused in zip(basis.names[1:], idle, strict=True) if unused]
    notes = [f"{basis.owner} cannot tell {listing(terms)} from its baseline"] if terms else []
    return remarks(study, basis, np.append(0, np.where(idle, 0, fit.coefficients(None)[0]))) + Output(notes=notes)
