"""Syntax trees compiled, node by node, to polars expressions and evaluated on one table."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce

import polars as pl

from riskset.language import history
from riskset.language.layout import POSITION, TURN, previous
from riskset.language.signatures import CLUSTER
from riskset.language.syntax import Call, Constant, Items, Name, Node
from riskset.language.timing import Scope
from riskset.language.values import alike, as_days, as_number, as_truth, from_days, is_date, is_text

Operation = Callable[..., pl.Expr]


def _unless_missing(extreme: Operation) -> Operation:
    return lambda *xs: pl.when(pl.all_horizontal(x.is_not_null() for x in xs)).then(extreme(*xs))


_ARITHMETIC: dict[str, Operation] = {
    "+": lambda *xs: reduce(operator.add, xs),
    "-": operator.neg,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "log": pl.Expr.log,
    "sqrt": pl.Expr.sqrt,
    "exp": pl.Expr.exp,
    "abs": pl.Expr.abs,
    "floor": pl.Expr.floor,
}
_LOGIC: dict[str, Operation] = {
    "and": pl.all_horizontal,
    "or": pl.any_horizontal,
    "not": operator.inv,
    "ever": history.ever,
    "periods_since": history.periods_since,
}
_OF_ONE_KIND: dict[str, Operation] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "min": _unless_missing(pl.min_horizontal),
    "max": _unless_missing(pl.max_horizontal),
    "coalesce": pl.coalesce,
}


class Evaluator:
    """The values of expressions in a table that is laid out as `layout` describes. Each node is computed once."""

    def __init__(self, frame: pl.DataFrame, scope: Scope) -> None:
        self.frame = frame
        self.scope = scope
        self._known: dict[Node, pl.Series] = {}

    def __call__(self, node: Node) -> pl.Series:
        values = self._values(node)
        return values if len(values) == self.frame.height else values.new_from_index(0, self.frame.height)

    def truth(self, node: Node) -> pl.Series:
        return as_truth(self(node), node)

    def number(self, node: Node) -> pl.Series:
        return as_number(self(node), node)

    def table(self, nodes: Iterable[Node]) -> list[pl.Series]:
        """One column per node, named by its key."""
        return [self(node).alias(node.key) for node in dict.fromkeys(nodes)]

    def _values(self, node: Node) -> pl.Series:
        """As many values as rows, or a single one if the node is constant."""
        if node not in self._known:
            self._known[node] = self._compute(node)
        return self._known[node]

    def _compute(self, node: Node) -> pl.Series:
        match node:
            case Constant(value):
                return pl.Series([value]).shrink_dtype() if type(value) is int else pl.Series([value])
            case Name(name) if name in self.scope.variables:
                return self._values(self.scope.variables[name])
            case Name(name):
                return self.frame[name]
            case Call("+", _) if any(is_date(self._values(_unsigned(term))) for term in node.arguments):
                return self._date_sum(node)
            case Call(function, arguments) if function in _ARITHMETIC:
                numbers = (as_number(self._values(x), x).cast(pl.Float64) for x in arguments)
                return _defined(self._apply(_ARITHMETIC[function], *numbers))
            case Call(function, arguments) if function in _LOGIC:
                return self._apply(_LOGIC[function], *map(self.truth, arguments))
            case Call(function, arguments) if function in _OF_ONE_KIND:
                return self._apply(_OF_ONE_KIND[function], *self._alike(*arguments))
            case Call(function, _) if function in CLUSTER:
                return self._in_cluster(node)
            case Call():
                return self._special(node)
        raise node.refuse(f"`{node.text}` has no value")

    def _special(self, node: Call) -> pl.Series:
        x = node.arguments[0]
        match node.function, node.arguments[1:]:
            case "I", _:
                return self._values(x)
            case "is_missing", _:
                return self._values(x).is_null()
            case "if", (test, other):
                return self._apply(_choose, self.truth(test), *self._alike(x, other))
            case "in", (Items() as items,):
                return self._member(x, items)
            case "first", _:
                return self._apply(history.first, self(x))
            case "lag", (Constant(int(n)), fill):
                return self._apply(
                    lambda x, fill: previous(x, fill, n), *alike([self(x), self._values(fill)], [x, fill])
                )
            case "locf", (Constant(int() | None as max_age),):
                return self._apply(lambda x: history.locf(x, max_age), self(x))
            case "rolling_sum", (Constant(int(n)),):
                return _defined(history.rolling_sum(self.number(x), self.frame[POSITION], n))
        return _defined(history.cumsum(self.number(x), self.frame[POSITION]))

    def _member(self, x: Node, items: Items) -> pl.Series:
        values, given = self._values(x), items.values
        if is_text(values) and given and all(isinstance(each, str) for each in given):
            return values.cast(pl.String).is_in(given)
        if values.dtype.is_numeric() and given and all(type(each) in (int, float) for each in given):
            return values.cast(pl.Float64).is_in(pl.Series(given, dtype=pl.Float64, strict=False).implode())
        equals = (Call("==", (x, Constant(value, span=items.span))) for value in given)
        return self._values(Call("or", (Constant(False), *equals)))

    def _in_cluster(self, node: Call) -> pl.Series:
        # These are facts about the record, which a regime's path must not recompute, so the risk sets store them.
        if node.key in self.frame:
            return self.frame[node.key]
        if TURN not in self.frame:
            raise node.refuse(
                f"`{node.function}` reads the eligible decisions of a cluster, which are not yet settled here",
                "use it in the models or regimes of a person_periods study",
            )
        a, fill = node.arguments
        if node.function == "cluster_mean":
            return self._apply(history.cluster_mean, self.number(a).cast(pl.Float64), self.number(fill))
        return self._apply(history.cluster_previous, *alike([self(a), self(fill)], node.arguments))

    def _date_sum(self, node: Call) -> pl.Series:
        """A date less a date is days; a date plus days is a date."""
        dates, terms = 0, []
        for term in node.arguments:
            sign, values = 1 if term is _unsigned(term) else -1, self._values(_unsigned(term))
            dates += sign * is_date(values)
            terms.append(sign * (as_days(values) if is_date(values) else as_number(values, term).cast(pl.Float64)))
        if dates not in (0, 1):
            raise node.refuse(f"`{node.text}` is neither a date nor a number of days", "subtract one date from another")
        days = self._apply(_ARITHMETIC["+"], *terms)
        return from_days(days) if dates else days

    def _alike(self, *nodes: Node) -> list[pl.Series]:
        return alike([self._values(node) for node in nodes], nodes)

    def _apply(self, operation: Operation, *operands: pl.Series) -> pl.Series:
        # Operands become columns, since a window would take a literal whole in every group.
        columns = {f"<operand {at}>": x for at, x in enumerate(operands) if len(x) == self.frame.height}
        values = (
            pl.col(name) if (name := f"<operand {at}>") in columns else pl.lit(x).first()
            for at, x in enumerate(operands)
        )
        return self.frame.hstack([x.alias(name) for name, x in columns.items()]).select(operation(*values)).to_series()


def _defined(values: pl.Series) -> pl.Series:
    """polars sorts NaN above every number, so an undefined result must be empty before it is compared."""
    return values.fill_nan(None) if values.dtype.is_float() and math.isnan(values.sum()) else values


def _choose(test: pl.Expr, if_true: pl.Expr, if_false: pl.Expr) -> pl.Expr:
    return pl.when(test).then(if_true).when(~test).then(if_false)


def _unsigned(term: Node) -> Node:
    return term.arguments[0] if isinstance(term, Call) and term.function == "-" else term
