"""The JSON Schema of a study file, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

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
