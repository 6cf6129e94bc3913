"""What fitting gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from riskset.audit.findings import Audit, ran
from riskset.audit.rules.fitted import SEPARATION, separation
from riskset.errors import listing
from riskset.language.formula import Formula
from riskset.models.basis import Basis
from riskset.numerics.arrays import Array
from riskset.results import Table
from riskset.spec.study import Study

Key = TypeVar("Key")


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


@dataclass
class Remarks(Generic[Key]):
    """The dropped columns and infinite coefficients of a model that is fitted in several strata, each said once."""

    study: Study
    owner: str
    formula: Formula
    where: Callable[[Sequence[Key]], str]
    """Some strata, as the end of a sentence."""
    _dropped: dict[str, dict[Key, None]] = field(default_factory=dict)
    _infinite: dict[Key, list[str]] = field(default_factory=dict)

    def add(self, key: Key, basis: Basis, coefficients: Array) -> None:
        """Infinite coefficients are NaN."""
        if basis.dropped:
            self._dropped.setdefault(listing(basis.dropped), {})[key] = None
        infinite = np.asarray(np.isnan(coefficients).reshape(-1, max(basis.width, 1)).any(axis=0))
        if terms := [name for name, lost in zip(basis.names, infinite, strict=False) if lost]:
            self._infinite.setdefault(key, []).extend(terms)

    def output(self) -> Output:
        notes = [
            f"{self.owner} drops the constant or aliased {terms}{self.where(list(keys))}"
            for terms, keys in self._dropped.items()
        ]
        if not self._infinite:
            return Output(audit=ran([SEPARATION], []), notes=notes)
        terms = list(dict.fromkeys(term for each in self._infinite.values() for term in each))
        found = separation(self.study, self.owner + self.where(list(self._infinite)), terms, self.formula.root.location)
        return Output(audit=ran([SEPARATION], [found]), notes=notes)


def remarks(study: Study, basis: Basis, coefficients: Array) -> Output:
    """A single model's dropped columns, and those whose coefficients are infinite, and so NaN."""
    found: Remarks[None] = Remarks(study, basis.owner, basis.coding.formula, lambda _: "")
    found.add(None, basis, coefficients)
    return found.output()
