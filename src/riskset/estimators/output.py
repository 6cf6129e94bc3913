"""What fitting gives."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from riskset.audit.findings import Audit, ran
from riskset.audit.rules.fitted import SEPARATION, separation
from riskset.errors import listing
from riskset.models.basis import Basis
from riskset.numerics.arrays import Array
from riskset.results import Table
from riskset.spec.study import Study


@dataclass(frozen=True)
class Output:
    """The outputs of several models add up."""

    estimates: list[pl.DataFrame] = field(default_factory=list)
    """Each made by `results.estimates`."""
    audit: Audit = field(default_factory=Audit)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Whatever was dropped, skipped or assumed, as sentences without a full stop."""

    def __add__(self, other: "Output") -> "Output":
        audit = self.audit + other.audit
        return Output(self.estimates + other.estimates, audit, self.tables + other.tables, self.notes + other.notes)


def remarks(study: Study, basis: Basis, coefficients: Array) -> Output:
    """A model's dropped columns, and those whose coefficients are infinite, and so NaN."""
    notes = [f"{basis.owner} drops the constant or aliased {listing(basis.dropped)}"] if basis.dropped else []
    infinite = np.asarray(np.isnan(coefficients).reshape(-1, max(basis.width, 1)).any(axis=0))
    terms = [name for name, lost in zip(basis.names, infinite, strict=False) if lost]
    found = [separation(study, basis.owner, terms, basis.coding.formula.root.location)] if terms else []
    return Output(audit=ran([SEPARATION], found), notes=notes)
