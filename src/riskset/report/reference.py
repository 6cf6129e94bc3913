"""The manual's reference of study-file keys, from the same models that validate them."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from riskset.spec.load import DESIGNS
from riskset.spec.schema import study_schema

Schema = dict[str, Any]

_OPENING = """\
# The study file

A study file is YAML 1.2, so `no`, `on` and `off` are text. An unknown or repeated key is refused, and a key with
nothing after it counts as left out. [The language](language.md) describes expressions and formulas, and
`riskset schema` prints these keys as a JSON Schema for editors.

To change this page, edit the models in `src/riskset/spec` and run
`python -m riskset.report.reference > docs/study-file.md`.
"""


def manual() -> str:
    schema = study_schema()
    roots = [each["then"] for each in schema["allOf"]]
    designs = {name: list(_keys("", root, schema["$defs"])) for name, root in zip(DESIGNS, roots, strict=True)}
    first, *others = designs.values()
    common = [row for row in first if all(row in rows for rows in others)]
    lines = [_OPENING, *_table("Keys of every design", common)]
    for (name, rows), root in zip(designs.items(), roots, strict=True):
        lines += _table(f"`design: {name}`", [row for row in rows if row not in common])
        for method in _parts(
            _parts(root, schema["$defs"])[0]["properties"]["analyses"]["additionalProperties"], schema["$defs"]
        ):
            own = list(_keys("", method, schema["$defs"], without=("method", "bootstrap")))
            lines += _table(
                f"`method: {method['properties']['method']['const']}`", own, "###", method.get("description", "")
            )
    bootstrap = list(_keys("bootstrap.", schema["$defs"]["Bootstrap"], schema["$defs"]))
    return "\n".join([*lines, *_table("In any analysis", bootstrap, lead="See [the bootstrap](bootstrap.md).")])


def _parts(node: Schema, known: Schema) -> list[Schema]:
    """The plain alternatives behind references and unions."""
    if "$ref" in node:
        return _parts(known[node["$ref"].rpartition("/")[2]], known)
    options = node.get("anyOf") or node.get("oneOf")
    return [part for option in options for part in _parts(option, known)] if options else [node]


def _keys(prefix: str, node: Schema, known: Schema, without: tuple[str, ...] = ("design", "analyses")) -> Iterator[str]:
    for section in _parts(node, known):
        if isinstance(values := section.get("additionalProperties"), dict):
            yield from _keys(f"{prefix}NAME.", values, known, ())
        for key, field in section.get("properties", {}).items():
            if key not in without:
                inner = list(_keys(f"{prefix}{key}.", field, known, ()))
                if "description" in field or not inner:
                    yield _row(prefix + key, field, key in section.get("required", ()), known)
                yield from inner


def _row(key: str, field: Schema, required: bool, known: Schema) -> str:
    choices = [f"`{choice}`" for part in _parts(field, known) for choice in part.get("enum", ())]
    default = field.get("default")
    shown = (
        "required"
        if required
        else ""
        if default in (None, [], "") or isinstance(default, dict)
        else f"`{json.dumps(default)}`"
    )
    meaning = " ".join([*field.get("description", "").split(), *[f"One of {', '.join(choices)}."] * bool(choices)])
    cells = f"`{key}`", shown.replace('"', ""), meaning.replace("|", "\\|")
    return f"| {' | '.join(cells)} |"


def _table(title: str, rows: list[str], level: str = "##", lead: str = "") -> list[str]:
    return [
        f"{level} {title}\n",
        *[f"{lead}\n"] * bool(lead),
        "| key | default | meaning |",
        "| --- | --- | --- |",
        *rows,
        "",
    ]


if __name__ == "__main__":
    sys.stdout.write(manual())
