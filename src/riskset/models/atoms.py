"""How one atom of a formula becomes columns. Levels and knots are fixed over all parts of the fitted rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from riskset.data.parts import Parts
from riskset.data.quantiles import quantiles, ranked
from riskset.data.runs import Runs
from riskset.errors import FitError, listing
from riskset.language.formula import MAX_COLUMNS, input_of, label_of, too_wide
from riskset.language.syntax import Call, Constant, Items, Node
from riskset.language.values import as_days, as_number, is_date, is_text, show
from riskset.models.matrix import Inputs
from riskset.numerics import splines
from riskset.numerics.arrays import Array

UNSEEN = -1


@dataclass(frozen=True)
class Numeric:
    """A number as it is, or expanded into a basis."""

    names: list[str]
    expand: Callable[[Array], Array] | None = None

    def encode(self, values: pl.Series, node: Node) -> tuple[Array, Array | None]:
        x = (as_days(values) if is_date(values) else as_number(values, node)).to_numpy()
        if self.expand is None:
            return x[None], None
        if x.dtype.kind in "iu" and len(x) and (span := int(x.max()) - int(x.min())) < len(x):
            codes = np.subtract(x, x.min(), dtype=np.int64).astype(np.min_scalar_type(span))
            return codes, self.expand(np.arange(span + 1.0) + x.min())
        return self.expand(np.where(np.isfinite(x), x, np.nan)), None


@dataclass(frozen=True)
class Factor:
    names: list[str]
    levels: pl.Series
    """The reference first."""

    def encode(self, values: pl.Series, node: Node) -> tuple[Array, Array | None]:
        numbers = np.arange(len(self.levels), dtype=np.int8 if len(self.levels) < 128 else np.int16)
        if values.dtype == pl.Categorical and not values.has_nulls():
            codes, known = values.to_physical().to_numpy(), self.levels.cast(values.dtype).to_physical().to_numpy()
            lookup = np.full(max(known.max(), codes.max(initial=0)) + 1, UNSEEN, numbers.dtype)
            lookup[known] = numbers
            return lookup.take(codes), numbers
        if is_text(self.levels):
            found = values.cast(pl.String).cast(pl.Enum(self.levels), strict=False).to_physical()
        else:
            found = _plain(values).replace_strict(self.levels, numbers, default=None)
        return found.cast(pl.Int16).fill_null(UNSEEN).to_numpy(), numbers


Atom = Numeric | Factor


def learn_atom(atom: Node, inputs: Parts[Inputs]) -> Atom:
    node, label = input_of(atom), label_of(atom)
    match atom:
        case Call("factor", (_, Constant(reference))):
            return _factor(atom, inputs, reference)
        case Call("ns" | "bs" | "poly"):
            expand = _polynomials(atom, inputs) if atom.function == "poly" else _spline(atom, inputs)
            return Numeric([f"{label}[{at + 1}]" for at in range(len(expand(np.zeros(1))))], expand)
    if inputs.total(lambda part: is_text(part.own[node] if node in part.own else part.frame[node.key])):
        return _factor(atom, inputs, None)
    return Numeric([label])


def _plain(values: pl.Series) -> pl.Series:
    """Levels in one type, whatever type a part holds them in."""
    return values.cast(pl.String if is_text(values) or is_date(values) else pl.Float64)


def _factor(atom: Node, inputs: Parts[Inputs], reference: object) -> Factor:
    def distinct(part: Inputs) -> list[pl.Series]:
        return [Runs.of(part.values(input_of(atom))).values.unique().drop_nulls().head(MAX_COLUMNS + 2)]

    found = [each for each in inputs.total(distinct) if len(each)]
    pooled = pl.concat(each if each.dtype == pl.Enum else _plain(each) for each in found)
    levels = _plain(pooled.unique().sort()).to_list()
    if len(levels) > MAX_COLUMNS:
        raise too_wide(atom)
    if reference is not None:
        shown = list(map(show, levels))
        if show(reference) not in shown:
            message = f"`{show(reference)}` is not a level in the rows that `{atom.text}` is fitted on"
            raise atom.refuse(message, f"choose from {listing(shown)}")
        levels.insert(0, levels.pop(shown.index(show(reference))))
    return Factor([f"{label_of(atom)}[{show(level)}]" for level in levels], pl.Series(levels))


def _numbers(part: Inputs, atom: Node) -> Array:
    return Numeric([]).encode(part.values(input_of(atom)), input_of(atom))[0].ravel()


def _listed(node: Node) -> list[float] | None:
    return sorted(float(value or 0) for value in node.values) if isinstance(node, Items) else None


def _count(node: Node) -> int | None:
    return node.value if isinstance(node, Constant) and isinstance(node.value, int) else None


def _spline(atom: Call, inputs: Parts[Inputs]) -> Callable[[Array], Array]:
    df, knots, boundary = _count(atom.arguments[1]), _listed(atom.arguments[2]), _listed(atom.arguments[-1])
    least = 1 if atom.function == "ns" else _count(atom.arguments[3]) or 3
    if df is not None and df < least:
        raise atom.refuse(f"`{atom.text}` needs a `df` of at least its degree", "raise `df`, or lower `degree`")
    low, high = boundary or (-np.inf, np.inf)

    def inside(part: Inputs) -> tuple[Array, Array]:
        x = _numbers(part, atom)
        return ranked(x[(x >= low) & (x <= high)])

    if boundary is None or (knots is None and df):
        found = quantiles(inputs.derive(inside), np.linspace(0, 1, (df or least) - least + 2))
        boundary = boundary or [found[0], found[-1]]
        knots = _off_the_boundary(found[1:-1], boundary) if knots is None else knots
    knots = knots or []
    if not boundary[0] < boundary[1] or not all(boundary[0] < knot < boundary[1] for knot in knots):
        message = f"the knots of `{atom.text}` do not lie inside its range, {show(boundary[0])} to {show(boundary[1])}"
        raise FitError.of(
            message, "lower `df`, give other `knots` or a wider `boundary`, or drop the spline", atom.location
        )
    if atom.function == "ns":
        return partial(splines.natural_spline, knots=knots, boundary=boundary)
    return partial(splines.b_spline, knots=knots, boundary=boundary, degree=least)


def _off_the_boundary(knots: Array, boundary: list[float]) -> list[float]:
    """As R does, move knots that fall on the boundary an eighth of the way to the next one."""
    for edge in boundary:
        if len(others := knots[knots != edge]):
            knots = np.where(knots == edge, edge + (others[np.abs(others - edge).argmin()] - edge) / 8, knots)
    return list(map(float, knots))


def _polynomials(atom: Call, inputs: Parts[Inputs]) -> Callable[[Array], Array]:
    centres: list[float] = []
    norms: list[float] = []

    def moments(part: Inputs) -> Array:
        x = _numbers(part, atom).astype(float)
        squares = splines.orthogonal_polynomials(x, centres, norms)[-1] ** 2
        return np.array([squares.sum(), squares @ x])

    degree = _count(atom.arguments[1]) or 1
    if len(inputs.total(lambda part: set(np.unique(_numbers(part, atom))[: degree + 1].tolist()))) <= degree:
        raise FitError.of(f"`{atom.text}` has too few distinct values", "lower its degree", atom.location)
    for _ in range(degree + 1):
        norm, moment = inputs.total(moments)
        centres, norms = [*centres, moment / norm], [*norms, norm]
    return lambda x: (splines.orthogonal_polynomials(x, centres[:-1], norms) / np.sqrt(norms)[:, None])[1:]
