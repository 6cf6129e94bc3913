"""R's formula algebra: from a syntax tree to an ordered list of terms."""

from dataclasses import dataclass
from functools import cached_property, reduce

from riskset.language.parser import parse, require_expression
from riskset.language.signatures import BASES
from riskset.language.syntax import Call, Constant, Node

MAX_COLUMNS = 2000

Term = tuple[Node, ...]
_Terms = list[frozenset[Node]]


@dataclass(frozen=True)
class Formula:
    """A term is a product of atoms, such as `age` or `ns(month, df=3)`. Terms come in R's order."""

    root: Node
    intercept: bool
    terms: tuple[Term, ...]

    @property
    def text(self) -> str:
        return " ".join(self.root.span.source.split())

    @cached_property
    def atoms(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(atom for term in self.terms for atom in term))

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        """The expressions whose values a model needs."""
        return tuple(dict.fromkeys(map(input_of, self.atoms)))


def input_of(atom: Node) -> Node:
    """The expression that an atom expands into columns: `month` for `ns(month, df=3)`."""
    return atom.arguments[0] if isinstance(atom, Call) and atom.function in BASES else atom


def label_of(atom: Node) -> str:
    return atom.text.replace("`", "")


def parse_formula(source: str) -> Formula:
    root = parse(source)
    summands = root.arguments if isinstance(root, Call) and root.function == "+" else (root,)
    switches = [node.value == 1 for node in summands if isinstance(node, Constant)]
    seen: dict[Node, None] = {}
    terms = sorted(_expand(root, seen), key=len)
    return Formula(root, switches[-1] if switches else True, tuple(tuple(a for a in seen if a in t) for t in terms))


def _expand(node: Node, seen: dict[Node, None]) -> _Terms:
    match node:
        case Constant(0 | 1 | -1):
            return []
        case Constant():
            raise node.refuse(f"`{node.text}` is not a term", "use 1 for the intercept, or 0 to leave it out")
        case Call("+", summands):
            terms: _Terms = []
            for summand in summands:
                if isinstance(summand, Call) and summand.function == "-":
                    removed = _expand(summand.arguments[0], seen)
                    terms = [term for term in terms if term not in removed]
                else:
                    terms = _distinct(node, terms + _expand(summand, seen))
            return terms
        case Call(":" | "*" as operator, operands):
            left, right = (_expand(operand, seen) for operand in operands)
            if not left or not right:
                raise _arithmetic(node)
            return _distinct(node, (left + right if operator == "*" else []) + _cross(node, left, right))
        case Call("^", (Call("+") as base, Constant(int(power)))) if 1 <= power <= 20:
            terms = _expand(base, seen)
            return reduce(lambda so_far, _: _cross(node, so_far, terms), range(power - 1), terms)
        case Call("^" | "/" | "-"):
            raise _arithmetic(node)
        case Call("ns" | "bs" as function, (_, df, knots, *_)) if Constant(None) not in (df, knots):
            raise node.refuse(f"`{function}` takes `df` or `knots`, not both", "remove one")
    require_expression(input_of(node))
    seen.setdefault(node)
    return [frozenset([node])]


def _cross(node: Node, left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) > 100 * MAX_COLUMNS:
        raise too_wide(node)
    return _distinct(node, [a | b for a in left for b in right])


def _distinct(node: Node, terms: _Terms) -> _Terms:
    terms = list(dict.fromkeys(terms))
    if len(terms) > MAX_COLUMNS:
        raise too_wide(node)
    return terms


def too_wide(node: Node) -> Exception:
    return node.refuse(
        f"`{node.text[:80]}` expands to more than {MAX_COLUMNS:,} columns",
        "use fewer interactions or levels; an id or a measurement cannot be a factor",
    )


def _arithmetic(node: Node) -> Exception:
    return node.refuse(f"`{node.text}` is not arithmetic in a formula", f"write I({node.text})")
