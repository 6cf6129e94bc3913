"""What a study file says about each column, so that reading need not guess."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from riskset.errors import InputError, Problem, suggest
from riskset.language.formula import Formula
from riskset.language.syntax import Call, Constant, Items, Name, Node, Scalar
from riskset.language.text import locate
from riskset.language.values import show
from riskset.spec.data import EVERY_COLUMN
from riskset.spec.study import Role, Study

_SAME_VALUES = ("I", "lag", "first", "locf", "coalesce")
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in", "coalesce", "lag")
_OF_NUMBERS = ("+", "-", "*", "/", "^", "log", "sqrt", "exp", "abs", "floor", "ns", "bs", "poly")


@dataclass(frozen=True)
class Want:
    """One column of the study. Every source column of a wide family has the family's."""

    name: str
    role: Role = Role.ANY
    declared: str | None = None
    """Its entry in `data.types`."""
    used: bool = True
    """Something other than `timing` mentions it."""
    read: bool = False
    """An expression reads it."""
    computed: bool = False
    """It enters arithmetic, or is compared with a number."""
    factor: bool = False
    spelled: frozenset[str] = frozenset()
    """The text values that the study expects of it."""
    missing: tuple[str, ...] = ()
    recode: Mapping[str, str] = field(default_factory=dict)
    date_format: str | None = None
    decimal: str | None = None
    """The study's word on the decimal mark."""
    whole: bool = False
    """It is an id that may be held as a whole number, if every cell is written as one."""

    @property
    def is_text(self) -> bool:
        """Whether it is text whatever its cells look like."""
        return self.role in (Role.ID, Role.LEVEL) or self.declared == "text"


def wants_of(study: Study) -> dict[str, Want]:
    data, columns = study.data, study.columns()
    _check_settings(study, columns)
    leaves = list(_leaves([value for key, value in study if key != "data"]))
    nodes = [node for reading in study.readings() for node in reading.nodes]
    nodes += [each for each in leaves if isinstance(each, Node)]
    read, roles = set(study.full_scope.columns(*nodes)), study.roles()
    functions: defaultdict[str, set[str]] = defaultdict(set)
    constants: defaultdict[str, list[Scalar]] = defaultdict(list)
    atoms = (atom for each in leaves if isinstance(each, Formula) for atom in each.atoms)
    for call in study.full_scope.calls([*_COMPARISONS, *_OF_NUMBERS, "factor"], *nodes, *atoms):
        for name in filter(None, (_column_behind(node, study) for node in call.arguments)):
            functions[name].add(call.function)
            constants[name] += _constants(call)
    listed = {show(each) for each in leaves if isinstance(each, str | int | float)}

    def want(name: str, role: Role) -> Want:
        recode = {str(cell): str(value) for cell, value in data.recode.get(name, {}).items()}
        if role not in (Role.ID, Role.LEVEL) and data.types.get(name) != "text":
            recode = {cell: _without_mark(value) for cell, value in recode.items()}
        texts = {value for value in constants[name] if isinstance(value, str)} | set(recode.values())
        shared = [] if role is Role.ID else data.missing.get(EVERY_COLUMN, [])
        date_format = data.date_format.get(name) or data.date_format.get(EVERY_COLUMN)
        return Want(
            name,
            role,
            declared=data.types.get(name) or ("date" if name in data.date_format else None),
            used=name in read or name in roles,
            read=name in read,
            computed=not functions[name].isdisjoint(_OF_NUMBERS)
            or ("factor" not in functions[name] and any(type(value) in (int, float) for value in constants[name])),
            factor="factor" in functions[name],
            spelled=frozenset(texts | listed if role is Role.LEVEL else texts),
            missing=tuple(map(str, [*shared, *data.missing.get(name, [])])),
            recode=recode,
            date_format=date_format and str(date_format),
            decimal=data.decimal,
        )

    return {name: want(name, role) for name, role in columns.items()}


def _without_mark(value: str) -> str:
    """0.25 as 025e-2, which means the same whatever the file's decimal mark."""
    parts = re.fullmatch(r"(-?\d+)\.(\d+)", value)
    return f"{parts[1]}{parts[2]}e-{len(parts[2])}" if parts else value


def _check_settings(study: Study, columns: Mapping[str, Role]) -> None:
    problems = [
        Problem(f"`data.{key}` names `{name}`, which the study does not use", suggest(name, columns), locate(name))
        for key in ("date_format", "missing", "recode", "types")
        for name in getattr(study.data, key)
        if name not in columns and (name != EVERY_COLUMN or key in ("recode", "types"))
    ]
    allowed = {Role.ANY: ("number", "text", "date"), Role.TIME: ("number", "date"), Role.LEVEL: ("text",)}
    for name, kind in study.data.types.items():
        role = columns.get(name, Role.ANY)
        if kind not in allowed.get(role, ("text" if role is Role.ID else "number",)):
            problems.append(Problem(f"`{name}` must be {role.value}, not `{kind}`", "remove this entry", locate(name)))
    if problems:
        raise InputError(*problems)


def _column_behind(node: Node, study: Study) -> str | None:
    """The column whose own values the node takes, if there is one."""
    match node:
        case Name(name) if name in study.full_scope.variables:
            return _column_behind(study.full_scope.variables[name], study)
        case Name(name):
            return name
        case Call(function, (first, *_)) if function in _SAME_VALUES:
            return _column_behind(first, study)
    return None


def _constants(call: Call) -> Iterator[Scalar]:
    for node in call.arguments[2:] if call.function == "lag" else call.arguments:
        if isinstance(node, Constant | Items):
            yield from [node.value] if isinstance(node, Constant) else node.values


def _leaves(content: object) -> Iterator[object]:
    """The values in a part of the study, and the names that are keys in it."""
    if isinstance(content, BaseModel):
        content = [value for _, value in content]
    if isinstance(content, Mapping):
        content = [*content, *content.values()]
    if isinstance(content, list | tuple):
        for item in content:
            yield from _leaves(item)
    else:
        yield content
