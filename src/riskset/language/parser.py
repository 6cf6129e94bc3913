"""From text to a syntax tree. One grammar serves expressions and formulas."""

from dataclasses import replace
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from riskset.errors import InputError
from riskset.language.signatures import BASES, bind
from riskset.language.syntax import Call, Constant, Items, Name, Node, Span
from riskset.language.text import locate

MAX_DEPTH = 100

_GRAMMAR = r"""
?start: test
?test: either | either "if" either "else" test -> choice
?either: both (("or" | "|" | "||") both)*
?both: negation (("and" | "&" | "&&") negation)*
?negation: comparison | ("not" | "!") negation -> denial
?comparison: sum
    | sum COMPARE sum -> binary
    | sum "in" items -> member
    | sum "not" "in" items -> nonmember
?sum: product ((PLUS | MINUS) product)*
?product: interaction | product (TIMES | OVER) interaction -> binary
?interaction: signed | interaction COLON signed -> binary
?signed: power | (PLUS | MINUS) signed -> sign
?power: atom | atom POWER signed -> binary
?atom: NUMBER -> number
    | STRING -> string
    | name
    | name "(" (argument ("," argument)*)? ")" -> call
    | "(" test ")" -> group
name: NAME | QUOTED
?argument: test | name "=" (test | items) -> keyword
items: "[" (signed ("," signed)*)? "]"

COMPARE: "==" | "!=" | "<=" | ">=" | "<" | ">"
POWER: "**" | "^"
PLUS: "+"
MINUS: "-"
TIMES: "*"
OVER: "/"
COLON: ":"
NAME: /[^\W\d][\w.]*/
QUOTED: /`[^`]+`/
NUMBER: /(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?/
STRING: /'[^']*'|"[^"]*"/
%ignore /\s+/
"""

_WORDS = {"true": True, "false": False, "null": None}
_OPERATORS = {"either": "or", "both": "and", "denial": "not", "choice": "if", "member": "in"}
_HINTS = {
    "=": "compare with `==`",
    "~": "give only the right-hand side of a formula",
    "%": "test membership with `x in [1, 2]`",
    "<": "join comparisons with `and`",
    "[": "a list may follow `in`, `knots=` or `boundary=`",
}


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


def parse(source: str) -> Node:
    """The syntax tree of an expression or a formula."""
    try:
        tree = _parser().parse(str(source))
    except UnexpectedInput as error:
        raise _syntax_error(source, error) from None
    return _build(tree, source, 0)


def parse_expression(source: str) -> Node:
    return require_expression(parse(source))


def require_expression(root: Node) -> Node:
    """Refuse the notation that has a meaning only among the terms of a formula."""
    for node in root.walk():
        if isinstance(node, Call) and (node.function in BASES or node.function == ":"):
            raise node.refuse(f"`{node.text}` can only be a term of a formula", "move it into the model's formula")
    return root


def _syntax_error(source: str, error: UnexpectedInput) -> InputError:
    shown = source if len(source) <= 80 else source[:77] + "..."
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return InputError.of(f"`{shown}` ends too early", "complete it, and close every bracket", locate(source))
    start = error.pos_in_stream or 0
    found = str(error.token) if isinstance(error, UnexpectedToken) else source[start]
    remedy = _HINTS.get(found[0], "check the operators and quotes; a name with spaces or signs goes in backticks")
    return InputError.of(f"`{found}` is not expected in `{shown}`", remedy, locate(source, start, start + len(found)))


def _build(tree: Tree[Token], source: str, depth: int) -> Node:
    span = Span(source, tree.meta.start_pos, tree.meta.end_pos)
    if depth > MAX_DEPTH:
        raise InputError.of(f"this expression is nested more than {MAX_DEPTH} deep", "simplify it", locate(source))
    if tree.data == "call":
        return _call(tree, span, depth)
    tokens = [str(child) for child in tree.children if isinstance(child, Token)]
    nodes = tuple(_build(child, source, depth + 1) for child in tree.children if isinstance(child, Tree))
    match tree.data:
        case "number":
            return Constant(
                int(tokens[0]) if tokens[0].isdigit() and len(tokens[0]) < 19 else float(tokens[0]), span=span
            )
        case "string":
            return Constant(tokens[0][1:-1], span=span)
        case "name" if tokens[0].lower() in _WORDS:
            return Constant(_WORDS[tokens[0].lower()], span=span)
        case "name":
            return Name(tokens[0].strip("`"), span=span)
        case "group":
            return nodes[0]
        case "items":
            if other := next((node for node in nodes if not isinstance(node, Constant)), None):
                raise other.refuse(f"a list cannot hold `{other.text}`", "list numbers, or text in quotes")
            return Items(tuple(node.value for node in nodes if isinstance(node, Constant)), span=span)
        case "sign":
            return replace(_negative(nodes[0]), span=span) if tokens[0] == "-" else nodes[0]
        case "sum":
            signed = zip(["+", *tokens], nodes, strict=True)
            return Call("+", tuple(_negative(node) if sign == "-" else node for sign, node in signed), span=span)
        case "binary":
            return Call(tokens[0].replace("**", "^"), nodes, span=span)
        case "nonmember":
            return Call("not", (Call("in", nodes, span=span),), span=span)
    return Call(_OPERATORS[tree.data], nodes, span=span)


def _negative(node: Node) -> Node:
    if isinstance(node, Constant) and isinstance(node.value, int | float):
        return Constant(-node.value, span=node.span)
    return Call("-", (node,), span=node.span)


def _call(tree: Tree[Token], span: Span, depth: int) -> Call:
    def build(child: Tree[Token] | Token) -> Node:
        assert isinstance(child, Tree)
        return _build(child, span.source, depth + 1)

    def name(child: Tree[Token] | Token) -> Name:
        node = build(child)
        return Name(node.text, span=node.span)

    function, *arguments = (child for child in tree.children if isinstance(child, Tree))
    positional = [build(argument) for argument in arguments if argument.data != "keyword"]
    keywords = [(name(each.children[0]), build(each.children[1])) for each in arguments if each.data == "keyword"]
    return Call(name(function).name, bind(name(function), positional, keywords), span=span)
