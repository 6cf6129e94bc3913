"""The columns of the outcome's factor and the latent effects', in coordinates that make any units harmless."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.visits.cohort import Cohort, Levels, find_levels, level_numbers
from riskset.cohort.visits.schedule import SEEN, VISIT, by_visit
from riskset.errors import FitError
from riskset.language.evaluate import Evaluator
from riskset.language.formula import Formula, input_of
from riskset.language.syntax import Call, Constant, Node, column
from riskset.language.values import show
from riskset.models.basis import Basis
from riskset.models.matrix import Inputs
from riskset.numerics.arrays import Array
from riskset.numerics.rank import independent, whitening
from riskset.spec.visits.study import VisitStudy


def inputs_of(study: VisitStudy, formula: Formula, rows: pl.Expr, frame: pl.DataFrame) -> Inputs:
    values = pl.DataFrame(Evaluator(frame, study.scope).table(formula.inputs))
    return Inputs(values, frame.select(rows.arg_true()).to_series().to_numpy())


def learn(cohort: Cohort, owner: str, formula: Formula, rows: pl.Expr) -> Basis:
    formula = _with_reference(cohort.study, formula)
    basis = Basis.learn(owner, formula, cohort.rows.derive(partial(inputs_of, cohort.study, formula, rows)))[0]
    if not basis.width:
        raise FitError.of(f"{owner} has no column that is not 0", "give it an intercept", formula.root.location)
    return basis


def _with_reference(study: VisitStudy, formula: Formula) -> Formula:
    """`factor(treatment)` takes its reference from the listed levels, which numbers cannot carry as text does."""
    if not (levels := study.treatment.values) or isinstance(levels[0], str):
        return formula
    plain = Call("factor", (column(study.treatment.column), Constant(None)))

    def listed(atom: Node) -> Node:
        return Call("factor", (input_of(atom), Constant(levels[0])), span=atom.span) if atom == plain else atom

    return replace(formula, terms=tuple(tuple(map(listed, term)) for term in formula.terms))


@dataclass(frozen=True)
class Columns:
    """The outcome's columns x and the latent mean's w add up to one predictor, so they are whitened together."""

    study: VisitStudy
    name: str
    outcome: Basis
    effects: Basis
    mean: Basis | None
    """It has an intercept, so that its factors have a reference, and that column is never used."""
    groups: Levels
    """The levels of `covariance_by`, if any."""
    kept: Array
    """Which columns of w add anything to x."""
    transform: Array
    dependencies: Array
    least_squares: Array
    scale: float
    """The unit in which the outcome is fitted."""

    @classmethod
    def learn(cls, cohort: Cohort, name: str) -> "Columns":
        study, analysis, seen = cohort.study, cohort.study.analyses[name], pl.col(SEEN)
        mean, by = analysis.latent.mean, analysis.latent.covariance_by
        outcome = learn(cohort, f"the outcome model of `{name}`", analysis.outcome, seen)
        effects = learn(cohort, f"`latent.effects` of `{name}`", analysis.latent.effects, seen)
        owner, subjects = f"`latent.mean` of `{name}`", pl.col(VISIT) == 0
        shifts = learn(cohort, owner, replace(mean, intercept=True), subjects) if mean else None
        groups = find_levels(cohort.rows, study, by) if by else []
        unknown = np.zeros(0)
        draft = cls(study, name, outcome, effects, shifts, groups, unknown, unknown, unknown, unknown, 1.0)

        def triangle(frame: pl.DataFrame) -> list[Array]:
            rows = np.vstack([draft._plain(frame, "a missed visit")[0], frame[study.outcome.value].to_numpy()])
            padded = np.vstack([rows.T[frame[SEEN].to_numpy()], np.zeros((len(rows), len(rows)))])
            return [np.asarray(np.linalg.qr(padded, mode="r"))]

        root = np.linalg.qr(np.vstack(cohort.rows.total(triangle)), mode="r") / np.sqrt(outcome.size)
        x, y = root[:, :-1], root[:, -1]
        transform, dependencies = whitening(x, kept := independent(x))
        beta = transform @ (y @ x)
        scale = float(np.hypot.reduce(y - x @ (beta @ transform), initial=0))
        if not scale > 1e-10 * np.abs(y).max():
            message = f"the terms of `{name}` give `{study.outcome.value}` exactly, so nothing is left to model"
            raise FitError.of(message, "check that the outcome varies", analysis.outcome.root.location)
        if not 1e-50 < scale < 1e50:
            message = f"`{study.outcome.value}` has values too large or too small to square"
            raise FitError.of(message, "rescale them", study.locate("outcome", "value"))
        scale = scale if analysis.family == "gaussian" else 1.0
        found = kept[outcome.width :], transform, dependencies, beta / scale, scale
        return cls(study, name, outcome, effects, shifts, groups, *found)

    @property
    def shift_names(self) -> list[str]:
        return self.mean.names[1:] if self.mean else []

    def at(self, frame: pl.DataFrame, purpose: str) -> tuple[Array, Array, Array]:
        """x with w, and z, each (columns, visits, subjects); and each subject's covariance group."""
        count, analysis = len(self.study.timing.visits), self.study.analyses[self.name]
        x, z = self._plain(frame, purpose)
        if (np.abs(self.dependencies @ x) > 1e-6 * (1 + np.abs(self.dependencies) @ np.abs(x))).any():
            message = f"`{self.name}` cannot predict {purpose}: the data cannot tell `latent.mean` from `outcome`"
            raise FitError.of(message, "keep each term in one of them", analysis.outcome.root.location)
        group = np.zeros(frame.height // count, np.int8)
        if by := analysis.latent.covariance_by:
            group = level_numbers(frame, self.study, by, self.groups)[::count]
            if (group < 0).any():
                message = f"`{self.name}` cannot predict {purpose}: `{by.text}` takes a value that nobody has"
                raise FitError.of(message, f"keep it to {', '.join(map(show, self.groups))}", by.location)
        return by_visit(self.transform @ x, count), by_visit(z, count), group

    def shifts(self, frame: pl.DataFrame, purpose: str = "a missed visit") -> Array:
        """Every column of w as written, (columns, rows)."""
        return self._dense(self.mean, frame, purpose)[self.mean.kept][1:] if self.mean else np.zeros((0, frame.height))

    def _plain(self, frame: pl.DataFrame, purpose: str) -> tuple[Array, Array]:
        # The first whitened effect is a multiple of the first as written, so a shift of one is a shift of the other.
        x, z = (basis.transform @ self._dense(basis, frame, purpose) for basis in (self.outcome, self.effects))
        return np.vstack([x, z[0] * self.shifts(frame, purpose)]), z

    def _dense(self, basis: Basis, frame: pl.DataFrame, purpose: str) -> Array:
        return basis.at(inputs_of(self.study, basis.coding.formula, pl.col(VISIT) >= 0, frame), purpose).dense()
