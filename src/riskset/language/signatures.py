"""The functions of the language and their parameters."""

from dataclasses import dataclass, field

from riskset.errors import listing, suggest
from riskset.language.syntax import Constant, Items, Name, Node, Scalar, constant


@dataclass(frozen=True)
class Signature:
    required: tuple[str, ...] = ("x",)
    optional: dict[str, Scalar] = field(default_factory=dict)
    variadic: bool = False


POINTWISE = {
    **dict.fromkeys(("log", "sqrt", "exp", "abs", "floor", "is_missing", "I"), Signature()),
    **dict.fromkeys(("min", "max", "coalesce"), Signature(("x", "y"), variadic=True)),
}
HISTORY = {
    **dict.fromkeys(("first", "cumsum", "ever", "periods_since"), Signature()),
    "lag": Signature(optional={"n": 1, "fill": None}),
    "locf": Signature(optional={"max_age": None}),
    "rolling_sum": Signature(("x", "n")),
}
CLUSTER = dict.fromkeys(("cluster_previous", "cluster_mean"), Signature(("a",), {"fill": None}))
BASES = {
    "factor": Signature(optional={"ref": None}),
    "ns": Signature(optional={"df": None, "knots": None, "boundary": None}),
    "bs": Signature(optional={"df": None, "knots": None, "degree": 3, "boundary": None}),
    "poly": Signature(optional={"degree": 1}),
}
SIGNATURES = POINTWISE | HISTORY | CLUSTER | BASES

_FROM_R = {
    **dict.fromkeys(("ifelse", "if_else"), "write `a if test else b`"),
    **dict.fromkeys(("as.numeric", "as.integer"), "leave it out: true and false count as 1 and 0"),
    "is.na": "write `is_missing(x)`",
    "c": "write a list in square brackets, as in [10, 20]",
    "log10": "write `log(x) / log(10)`, inside I() in a formula",
    "log2": "write `log(x) / log(2)`, inside I() in a formula",
    "relevel": "write `factor(x, ref='a')`",
}
_COUNTS = {"n": (1, 100_000), "max_age": (0, 100_000), "df": (1, 100), "degree": (1, 20)}


def bind(function: Name, positional: list[Node], keywords: list[tuple[Name, Node]]) -> tuple[Node, ...]:
    """The arguments of a call in the order of its parameters."""
    if function.name not in SIGNATURES:
        remedy = _FROM_R.get(function.name) or suggest(function.name, SIGNATURES)
        raise function.refuse(f"there is no function `{function.name}`", remedy)
    signature = SIGNATURES[function.name]
    parameters = [*signature.required, *signature.optional]
    usage = f"its arguments are {listing(parameters)}"
    if len(positional) > len(parameters) and not signature.variadic:
        raise positional[-1].refuse(f"`{function.name}` has too many arguments", usage)
    given = dict(zip(parameters, positional, strict=False))
    for keyword, value in keywords:
        if keyword.name not in parameters:
            raise keyword.refuse(f"`{function.name}` has no argument `{keyword.name}`", usage)
        if keyword.name in given:
            raise keyword.refuse(f"`{keyword.name}` is given twice", usage)
        given[keyword.name] = value
    if absent := [name for name in signature.required if name not in given]:
        raise function.refuse(f"`{function.name}` needs {listing(absent)}", usage)
    for name, value in given.items():
        _check(name, value)
    bound = [given[name] if name in given else constant(signature.optional[name]) for name in parameters]
    return (*bound, *positional[len(parameters) :])


def _check(parameter: str, argument: Node) -> None:
    if parameter in _COUNTS:
        least, most = _COUNTS[parameter]
        value = argument.value if isinstance(argument, Constant) else None
        if type(value) is not int or not least <= value <= most:
            raise argument.refuse(
                f"`{parameter}` cannot be `{argument.text}`", f"give a whole number, {least} to {most}"
            )
    elif parameter in ("knots", "boundary"):
        values = argument.values if isinstance(argument, Items) else (None,)
        if not all(type(value) in (int, float) for value in values) or len(set(values)) < len(values):
            raise argument.refuse(f"`{parameter}` must list distinct numbers", f"write {parameter}=[10, 20]")
        if parameter == "boundary" and len(values) != 2:
            raise argument.refuse("`boundary` must list two numbers", "write boundary=[0, 60]")
    elif parameter == "ref" and not isinstance(argument, Constant):
        raise argument.refuse("`ref` must be a number or quoted text", f"write ref='{argument.text}'")
