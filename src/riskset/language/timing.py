"""Time as a type: which columns an expression reads, and so when it becomes known."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from riskset.errors import InputError
from riskset.language.parser import MAX_DEPTH
from riskset.language.signatures import CLUSTER, HISTORY
from riskset.language.syntax import Call, Constant, Name, Node
from riskset.language.text import locate

MAX_USES = 5000
BASELINE = -1
"""The moment of whatever is known when a period opens. Moments within a period are places in its order, from 0."""


@dataclass(frozen=True)
class Use:
    """One way in which an expression reads a column."""

    column: str
    lag: int = 0
    """How many periods back it is read."""
    first: bool = False
    """It is read in the first period only."""
    history: bool = False
    """It passes through a function of earlier periods."""
    running: bool = False
    """It is read in a run of periods, as by `cumsum`, and not in one alone."""
    cluster: bool = False
    """It is read from earlier decisions in the cluster."""
    tested: bool = False
    """Only whether it is missing matters."""
    chain: tuple[Name, ...] = field(default=(), compare=False)
    """The variables that lead to the column, outermost first, and then the column."""

    @property
    def current(self) -> bool:
        """Whether the value may come from the period in which the expression is evaluated."""
        return self.lag == 0 and not self.cluster


class Scope:
    """The named variables of a study, through which every expression is traced to its columns."""

    def __init__(self, variables: Mapping[str, Node]) -> None:
        self.variables = dict(variables)
        self._uses: dict[str, tuple[Use, ...]] = {}
        depths: dict[str, int] = {}
        for name in self._in_order():
            depths[name] = _depth(self.variables[name], depths)
            if depths[name] > MAX_DEPTH:
                message = f"`{name}` is nested more than {MAX_DEPTH} deep, counting the variables that it uses"
                raise self.variables[name].refuse(message, "simplify it")
            self._uses[name] = self.uses(self.variables[name])
            if len(self._uses[name]) > MAX_USES:
                raise self.variables[name].refuse(f"`{name}` reads over {MAX_USES:,} columns and lags", "simplify it")

    def uses(self, *nodes: Node) -> tuple[Use, ...]:
        return tuple(dict.fromkeys(use for node in nodes for use in self._trace(node)))

    def columns(self, *nodes: Node) -> list[str]:
        return list(dict.fromkeys(use.column for use in self.uses(*nodes)))

    def calls(self, functions: Iterable[str], *nodes: Node) -> list[Call]:
        """Every call of these functions, in the nodes or in the variables behind them."""
        reached = list(dict.fromkeys(inner for node in nodes for inner in node.walk()))
        known = set(reached)
        for node in reached:
            if isinstance(node, Name) and node.name in self.variables:
                fresh = [inner for inner in dict.fromkeys(self.variables[node.name].walk()) if inner not in known]
                known.update(fresh)
                reached.extend(fresh)
        return [node for node in reached if isinstance(node, Call) and node.function in functions]

    def _trace(self, node: Node) -> Iterator[Use]:
        match node:
            case Name(name) if name in self.variables:
                yield from (replace(use, chain=(node, *use.chain)) for use in self._uses[name])
            case Name(name):
                yield Use(name, chain=(node,))
            case Call("lag", (x, Constant(int(n)), fill)):
                # The first period's value is no older for being lagged: history rows hold it too.
                yield from (use if use.first else replace(use, lag=use.lag + n, history=True) for use in self.uses(x))
                yield from self.uses(fill)
            case Call("is_missing", (x,)):
                yield from (replace(use, tested=True) for use in self.uses(x))
            case Call("first", (x,)):
                yield from (replace(use, first=True) for use in self.uses(x))
            case Call(function, (x, fill)) if function in CLUSTER:
                yield from (replace(use, cluster=True) for use in self.uses(x))
                yield from self.uses(fill)
            case Call(function, arguments) if function in HISTORY:
                yield from (replace(use, history=True, running=True) for use in self.uses(*arguments))
            case _:
                yield from self.uses(*node.children)

    def _in_order(self) -> list[str]:
        needs = {
            name: [node.name for node in root.walk() if isinstance(node, Name) and node.name in self.variables]
            for name, root in self.variables.items()
        }
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise InputError.of(
                "variables are defined in a circle: " + " uses ".join(f"`{name}`" for name in cycle),
                "define one of them from columns alone; a variable cannot share the name of a column that it uses",
                locate(self.variables[cycle[0]].span.source),
            ) from None


def _depth(node: Node, variables: Mapping[str, int]) -> int:
    if isinstance(node, Name):
        return variables.get(node.name, -1) + 1
    return max((1 + _depth(child, variables) for child in node.children), default=0)
