"""The JSON Schema of a study file, for editors."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core.core_schema import ModelSchema

from riskset.language.formula import Formula
from riskset.language.syntax import Node
from riskset.spec.fields import Section
from riskset.spec.load import DESIGNS, study_model


class _Generator(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        """A default as a study file would write it."""
        if isinstance(dft, Formula | Node):
            return dft.text
        return {} if isinstance(dft, Section) else super().encode_default(dft)

    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        """Adds the keys' docstrings. pydantic would read them from the source at the start of every command."""
        found, model = super().model_schema(schema), schema["cls"]
        for name, text in _docstrings(model).items():
            found["properties"][model.model_fields[name].alias or name]["description"] = text
        return found


def _docstrings(model: type) -> dict[str, str]:
    texts = {}
    for section in (each for each in reversed(model.__mro__) if issubclass(each, Section)):
        (definition,) = ast.parse(inspect.getsource(section)).body
        for field, after in pairwise(getattr(definition, "body", ())):
            match field, after:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    texts[name] = inspect.cleandoc(text)
    return texts


def study_schema() -> dict[str, Any]:
    models = {design: study_model(design) for design in DESIGNS}
    roots, shared = models_json_schema([(x, "validation") for x in models.values()], schema_generator=_Generator)
    for section in (each for each in shared["$defs"].values() if "properties" in each):
        # A key with nothing after it is allowed wherever the key may be left out.
        required = section.get("required", [])
        section["type"] = "object" if required else ["object", "null"]
        for key, field in section["properties"].items():
            if key not in required and isinstance(field.get("type"), str):
                field["type"] = [field["type"], "null"]
    return {
        "$schema": _Generator.schema_dialect,
        "title": "riskset study",
        "type": "object",
        "required": ["design"],
        "properties": {"design": {"enum": list(DESIGNS), "description": "The kind of study."}},
        # With `if`, and not `oneOf`, an editor reports the faults of the chosen design alone.
        "allOf": [
            {"if": {"properties": {"design": {"const": name}}, "required": ["design"]}, "then": roots[x, "validation"]}
            for name, x in models.items()
        ],
        **shared,
    }
