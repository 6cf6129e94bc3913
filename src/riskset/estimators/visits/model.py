"""One analysis's factors and their data, ready for the likelihood."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.visits.cohort import Cohort
from riskset.cohort.visits.schedule import ARM, IN_STUDY, SEEN, asked, by_visit, responds
from riskset.data.parts import Parts
from riskset.errors import FitError, InputError, listing
from riskset.estimators.visits.columns import Columns, inputs_of, learn
from riskset.language.syntax import column
from riskset.models.basis import Basis
from riskset.numerics.arrays import Array
from riskset.numerics.panel import Panel, Shape
from riskset.spec.visits.sections import Response, SharedParameter

MAX_EFFECTS, MAX_INTEGRATED, MAX_PARAMETERS = 12, 4, 400


@dataclass(frozen=True)
class Model:
    columns: Columns
    response: Basis | None
    """None in a pattern mixture, or if everybody always responds."""
    panels: Parts[list[Panel]]
    ignorable: Shape
    """The outcome model alone. Its parameters are the first of the joint model's."""
    centres: Array
    """As in `Shape`."""
    shift_centres: Array
    """What of the latent mean's columns lies along the response's, and is left out of `Panel.w`."""
    alpha: Array
    """A start for the response: everybody has the overall rate."""
    notes: list[str]
    no_returns: bool
    """The pattern is `intermittent`, yet everyone who misses a visit has left for good."""

    def joint(self, shared: bool, delta: Array | None) -> Shape:
        """`delta` is by arm, in the outcome's own units."""
        if not self.response:
            return self.ignorable
        scaled = None if delta is None else delta * self.columns.scale
        return replace(self.ignorable, centres=self.centres, shared=shared, delta=scaled)


def model_of(cohort: Cohort, name: str) -> Model:
    analysis, columns, arms = cohort.study.analyses[name], Columns.learn(cohort, name), len(cohort.levels)
    response = analysis.response if isinstance(analysis, SharedParameter) else None
    basis, rate, notes, no_returns = None, 0.5, [], False
    if response:
        rows = asked(response.pattern)
        counts = rows.sum().alias("asked"), (rows & responds(response.pattern)).sum().alias("answers")
        size, answers, stays = cohort.rows.total(
            lambda frame: frame.select(*counts, (rows & pl.col(IN_STUDY)).sum()).row(0)
        )
        no_returns = response.pattern == "intermittent" and 0 < answers == stays < size
        if no_returns:
            notes.append(f"nobody comes back after a missed visit, so `pattern: dropout` suits `{name}` better")
        if 0 < answers < size:
            basis, rate = learn(cohort, f"the response model of `{name}`", response.formula, rows), answers / size
        else:
            notes.append(f"every response is the same, so `{name}` fits no response model and is the ignorable fit")
            response = None
    shape = Shape(
        analysis.family == "gaussian",
        len(columns.transform),
        int(columns.kept.sum()),
        columns.effects.width,
        len(columns.groups) or 1,
        np.zeros((arms, 0)),
        delta=np.zeros(arms),
    )
    selects = bool(response and response.outcome != 0)
    _require_tractable(columns, shape, basis, selects)
    panels = cohort.rows.derive(partial(_panel, columns, response, basis))
    products = panels.total(partial(_products, columns.least_squares, arms)) / (basis.size if basis else 1)
    constant, centres, along = products[0], products[1 : 1 + arms], products[1 + arms :]
    if basis and response and response.latent:
        _require_distinct(columns, panels, along)
    to_gamma = columns.transform[columns.outcome.width :, columns.outcome.width :]

    def blocks(panel: Panel) -> list[Panel]:
        return replace(panel, w=np.tensordot(to_gamma, _apart(panel, along), 1)).blocks(by_gaps=selects)

    for each in filter(None, [columns.outcome, columns.effects, columns.mean, basis]):
        dropped = each.dropped + (_aliased(columns) if each is columns.mean else [])
        notes += [f"{each.owner} drops the constant or aliased {listing(dropped)}"] if dropped else []
    notes += _as_dose(cohort, columns.outcome)
    alpha = np.log(rate / (1 - rate)) * constant
    return Model(columns, basis, panels.derive(blocks), shape, centres, to_gamma @ along, alpha, notes, no_returns)


def _panel(columns: Columns, response: Response | None, basis: Basis | None, frame: pl.DataFrame) -> Panel:
    study, count = columns.study, len(columns.study.timing.visits)
    x, z, group = columns.at(frame, "a missed visit")
    v, sign = np.zeros((basis.width if basis else 0, frame.height)), np.zeros(frame.height, np.int8)
    if response and basis:
        inputs = inputs_of(study, response.formula, asked(response.pattern), frame)
        v[:, inputs.index] = basis.whitened(basis.coding.matrix(inputs))
        sign[inputs.index] = np.where(frame.select(responds(response.pattern)).to_series(), 1, -1)[inputs.index]
    y = frame[study.outcome.value].fill_null(0).to_numpy() / columns.scale
    visits = (by_visit(each, count) for each in (y, frame[SEEN], v, columns.shifts(frame), sign))
    return Panel(np.arange(len(group)), frame[ARM].to_numpy()[::count], group, x, z, *visits)


def _products(least_squares: Array, arms: int, panel: Panel) -> Array:
    """The response's columns times 1, each arm's typical outcome, and the latent mean's columns."""
    typical = np.tensordot(least_squares, panel.x, 1) * (panel.arm == np.arange(arms)[:, None, None])
    others = np.concatenate([np.ones((1, *panel.y.shape)), typical, panel.w])
    return np.asarray(np.tensordot(others, panel.v, ((1, 2), (1, 2))))


def _apart(panel: Panel, along: Array) -> Array:
    return np.asarray((panel.w - np.tensordot(along, panel.v, 1)) * (panel.sign != 0))


def _as_dose(cohort: Cohort, outcome: Basis) -> list[str]:
    """Arms that are coded 1, 2, 3 are seldom meant as amounts."""
    name, atoms = cohort.study.treatment.column, outcome.coding.formula.atoms
    uses = [atom for atom in atoms if cohort.study.reads(name, atom)]
    if len(cohort.levels) < 3 or isinstance(cohort.levels[0], str) or uses != [column(name)]:
        return []
    return [f"{outcome.owner} takes `{name}` for a dose; write `factor({name})` to give each arm its own effect"]


def _aliased(columns: Columns) -> list[str]:
    return [name for name, kept in zip(columns.shift_names, columns.kept, strict=True) if not kept]


def _require_distinct(columns: Columns, panels: Parts[Panel], along: Array) -> None:
    """Dropping a term of the latent mean must not take it out of the response's sight."""
    if not columns.mean or columns.kept.all():
        return
    through = columns.dependencies[:, columns.outcome.width :]

    def squares(panel: Panel) -> Array:
        return np.array([(np.tensordot(through, w, 1) ** 2).sum(axis=(1, 2)) for w in (_apart(panel, along), panel.w)])

    unexplained, whole = panels.total(squares)
    if terms := [name for name, lost in zip(_aliased(columns), unexplained > 1e-16 * whole, strict=True) if lost]:
        raise FitError.of(
            f"`{columns.name}` has {listing(terms)} in both `outcome` and `latent.mean`, where it is aliased",
            "move it from `latent.mean` to `response.formula`, which gives the same likelihood",
            columns.mean.coding.formula.root.location,
        )


def _require_tractable(columns: Columns, shape: Shape, response: Basis | None, selects: bool) -> None:
    most = MAX_INTEGRATED if selects or not shape.gaussian else MAX_EFFECTS
    if shape.effects > most:
        message = f"`{columns.name}` has {shape.effects} latent effects, and such a model can have at most {most}"
        raise InputError.of(message, "use fewer terms", columns.effects.coding.formula.root.location)
    if shape.size + (response.width if response else 0) > MAX_PARAMETERS:
        message = f"`{columns.name}` has more than {MAX_PARAMETERS} parameters"
        raise InputError.of(message, "use fewer terms or levels", columns.study.locate("analyses", columns.name))
