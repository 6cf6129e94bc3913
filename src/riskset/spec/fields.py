"""The kinds of value that a study file holds."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, WithJsonSchema, model_validator

from riskset.errors import InputError
from riskset.language.formula import Formula, parse_formula
from riskset.language.parser import parse_expression
from riskset.language.syntax import Node


class Section(BaseModel):
    """A mapping of the study file. An attribute's docstring is its entry in the schema and in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_default(cls, value: Any) -> Any:
        """A key with nothing after it means the same as no key."""
        if isinstance(value, dict):
            return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}
        return {} if value is None else value

    def given(self, key: str) -> bool:
        return key in self.model_fields_set


def _label(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        raise ValueError("must be a name")
    return value if isinstance(value, str) else str(value)


def _parsed(parse: Callable[[str], object]) -> PlainValidator:
    def validate(value: object) -> object:
        if not isinstance(value, str | int | float):
            raise ValueError("must be an expression; put it in quotes if it starts with a bracket")
        try:
            return parse(value if isinstance(value, str) else str(value))
        except InputError as error:
            # pydantic collects only ValueErrors, and every problem is to be reported at once.
            raise ValueError(error) from None

    return PlainValidator(validate)


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})

Label = Annotated[str, PlainValidator(_label), WithJsonSchema({"type": ["string", "number"]})]
"""A name, which keeps its place in the file."""
Labels = Annotated[list[Label], BeforeValidator(_listed, json_schema_input_type=list[Label] | Label)]
Numbers = Annotated[list[float], BeforeValidator(_listed, json_schema_input_type=list[float] | float)]
Expression = Annotated[Node, _parsed(parse_expression), _SCALAR]
ModelFormula = Annotated[Formula, _parsed(parse_formula), _SCALAR]
