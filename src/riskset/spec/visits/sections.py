"""The sections of a study of scheduled visits."""

from itertools import pairwise
from math import prod
from typing import Annotated, Literal

from pydantic import Field, PlainValidator, WithJsonSchema, field_validator

from riskset.language.formula import Formula, parse_formula
from riskset.spec.fields import Expression, Label, Labels, ModelFormula, Section
from riskset.spec.study import Analysis, Levels

MAX_SWEEP = 500
Coefficient = float | Literal["estimate"] | list[float] | dict[str, list[float]]
Pattern = Literal["dropout", "intermittent"]


class Timing(Section):
    index: Label
    """The column that says which visit a row belongs to."""
    visits: list[float] = Field(min_length=2, max_length=500)
    """The schedule. An absent row and an empty outcome both mean a missed visit."""
    baseline: Labels = []
    """Columns that are known before the first visit and constant within a subject."""

    @field_validator("visits")
    @classmethod
    def _rise(cls, visits: list[float]) -> list[float]:
        if any(a >= b for a, b in pairwise(visits)):
            raise ValueError("must rise; list each visit once, first to last")
        return visits


class Treatment(Section):
    column: Label
    """The baseline column that records treatment."""
    levels: Levels | None = Field(None, min_length=2)
    """Its values, the reference first. The default is those in the data, sorted."""
    model: ModelFormula | None = None
    """The formula of f(a | x), in baseline variables. It is fitted to show overlap, and changes no other estimate."""

    @property
    def values(self) -> list[float] | list[str]:
        """The listed levels as the data hold them: numbers if all are, or else text."""
        levels = [str(level) for level in self.levels or ()]
        numeric = all(level.removeprefix("-").replace(".", "", 1).isdecimal() for level in levels)
        return list(map(float, levels)) if numeric else levels


class Outcome(Section):
    value: Label
    """The column that is measured at each visit."""


class Latent(Section):
    effects: ModelFormula = Field(default_factory=lambda: parse_formula("1"))
    """The terms whose coefficients vary between subjects, normally. The default is the intercept."""
    mean: ModelFormula | None = None
    """Baseline terms that shift the first effect. It has no intercept."""
    covariance_by: Expression | None = None
    """A baseline factor, each of whose levels has its own covariance."""


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e100:
        raise ValueError("is not a coefficient; give a number, `estimate`, a list, or a list for each treatment level")
    return float(value)


def _sweep(value: object) -> list[float]:
    numbers = list(map(_number, value if isinstance(value, list) else [value]))
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError("must list distinct numbers; write [-0.5, 0, 0.5]")
    return numbers


def _coefficient(value: object) -> Coefficient:
    if value == "estimate":
        return "estimate"
    if not isinstance(value, list | dict) or not value:
        return _number(value)
    lists = {key: _sweep(each) for key, each in value.items()} if isinstance(value, dict) else {"": _sweep(value)}
    if prod(map(len, lists.values())) > MAX_SWEEP:
        raise ValueError(f"asks for more than {MAX_SWEEP} fits; list fewer values")
    return lists if isinstance(value, dict) else lists[""]


_NUMBERS = {"type": ["number", "array"], "items": {"type": "number"}}
_SCHEMA = WithJsonSchema(
    {"anyOf": [_NUMBERS, {"const": "estimate"}, {"type": "object", "additionalProperties": _NUMBERS}]}
)


class Response(Section):
    formula: ModelFormula
    """The terms of logit P(responds): time, baseline variables and earlier outcomes."""
    pattern: Pattern = "dropout"
    """`dropout` responds through the last seen visit and fails at the next; `intermittent` responds visit by visit."""
    latent: bool = True
    """Gives the response one coefficient per latent effect."""
    outcome: Annotated[Coefficient, PlainValidator(_coefficient), _SCHEMA] = 0.0
    """The coefficient of the current outcome, seen or not: a number, `estimate`, a list to sweep, or a list for each
    treatment level, which are crossed."""


class MixedModel(Analysis):
    family: Literal["gaussian", "binomial"] = "gaussian"
    """The outcome's distribution, given the latent effects. `binomial` is a 0/1 outcome with a logit link."""
    outcome: ModelFormula
    """The terms of f(y | b, a, x), in time and baseline variables."""
    latent: Latent = Field(default_factory=Latent)
    """f(b | a, x)."""

    @property
    def formulas(self) -> list[Formula]:
        """Those of the outcome and of the latent effects."""
        return list(filter(None, [self.outcome, self.latent.effects, self.latent.mean]))


class SharedParameter(MixedModel):
    """The outcome and the response to each visit, fitted together and linked by latent effects."""

    method: Literal["shared_parameter"]
    response: Response
    """f(r | y, b, a, x)."""


class PatternMixture(MixedModel):
    """The outcome given `dropped`, which is 1 if the last visit was missed, averaged over the patterns."""

    method: Literal["pattern_mixture"]


VisitAnalysis = Annotated[SharedParameter | PatternMixture, Field(discriminator="method")]
