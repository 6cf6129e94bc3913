"""The fits that one shared-parameter analysis asks for."""

import re
from dataclasses import dataclass
from itertools import product

from riskset.language.values import show
from riskset.spec.visits.sections import SharedParameter
from riskset.spec.visits.study import VisitStudy

EVERY_LEVEL = ""


@dataclass(frozen=True)
class Setting:
    name: str
    """Its `analysis` in the estimates."""
    coefficients: dict[str, float] | None
    """The current outcome's coefficient by treatment level, or for EVERY_LEVEL. None if it is estimated."""


def ignorable(name: str) -> str:
    return f"{name}.ignorable"


def table_name(study: VisitStudy, kind: str, name: str) -> str:
    """The name of one analysis's table. It becomes a file's, so only a plain name is used in it."""
    plain = re.fullmatch(r"[a-z][a-z0-9_-]{0,59}", name)
    return f"{kind}.{name if plain else list(study.analyses).index(name) + 1}"


def is_sweep(analysis: object) -> bool:
    return isinstance(analysis, SharedParameter) and isinstance(analysis.response.outcome, list | dict)


def settings(study: VisitStudy, name: str) -> list[Setting]:
    """In the order of the study file."""
    analysis = study.analyses[name]
    assert isinstance(analysis, SharedParameter)
    given = analysis.response.outcome
    if not isinstance(given, list | dict):
        return [Setting(name, None if given == "estimate" else {EVERY_LEVEL: given})]
    lists = given if isinstance(given, dict) else {EVERY_LEVEL: given}

    def label(level: str, value: float) -> str:
        place = study.locate("analyses", name, "response", "outcome", *[level] * bool(level), lists[level].index(value))
        written = place.source[place.column - 1 :][: place.length] if place else ""
        try:
            text = written if float(written) == value else show(value)
        except ValueError:
            text = show(value)
        return f"{level}:{text}" if level else text

    crossed = (dict(zip(map(str, lists), values, strict=True)) for values in product(*lists.values()))
    return [Setting(f"{name}[outcome={','.join(map(label, each, each.values()))}]", each) for each in crossed]
