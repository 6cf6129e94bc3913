"""From a study file to a validated study, with every problem reported at once."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from riskset.errors import InputError, Problem, listing, suggest
from riskset.spec.document import MAX_BYTES, Document
from riskset.spec.study import Study

DESIGNS = {"person_periods": "periods", "event_history": "histories", "visits": "visits"}
"""Each design, and the name of its module in `spec` and in `designs`."""

_DATA_FILES = (".csv", ".tsv", ".gz", ".parquet", ".arrow", ".feather", ".xlsx", ".dta", ".sav", ".sas7bdat", ".xpt")
_EXPECTED = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
    "list_type": "a list, such as [a, b]",
    "tuple_type": "a list, such as [a, b]",
}


def study_model(design: str) -> type[Study]:
    model: type[Study] = import_module(f"riskset.spec.{DESIGNS[design]}").STUDY
    return model


def read_study(path: Path, also: Callable[[Study], Iterable[Problem]] = lambda _: ()) -> Study:
    """The study in a file. `also` finds the problems that only higher layers can see."""
    # A syntax error would quote a line of the data.
    if path.suffix.lower() in _DATA_FILES:
        raise InputError.of(f"{path} is a data file, not a study file", f"`riskset init {path}` drafts a study for it")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError.of(f"{path} is over 1 MB, too large for a study file", "give the study file, not the data")
        document = Document(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise InputError.of(f"cannot read {path}: {error.strerror}", "check the path of the study file") from None
    except UnicodeDecodeError:
        raise InputError.of(f"{path} is not UTF-8 text", "save the study file as UTF-8") from None
    model = study_model(_design(document))
    problems = list(document.problems)
    try:
        study = model.model_validate(document.content, context={"document": document, "folder": path.parent})
        problems += [*study.problems(), *also(study)]
        study.full_scope  # noqa: B018 - refuses circular variables
    except ValidationError as error:
        problems += _explained(error.errors(), model, document)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*sorted(dict.fromkeys(problems), key=lambda each: each.location.line if each.location else 0))
    return study


def _design(document: Document) -> str:
    if not isinstance(document.content, dict):
        raise InputError.of(f"{document.file} is not a mapping of keys", "`riskset init` drafts a study file")
    design = document.content.get("design")
    if isinstance(design, str) and design in DESIGNS:
        return design
    message = "the key `design` is missing" if design is None else f"there is no design `{design}`"
    raise InputError.of(message, suggest(str(design or ""), DESIGNS), document.locate(["design"]))


def _explained(errors: list[ErrorDetails], model: type[Study], document: Document) -> list[Problem]:
    problems = [(error, problem) for error in errors for problem in _explain(error, model, document)]
    # A misspelt key is one fault, not an unknown key and a missing one.
    misspelt = {(error["loc"][:-1], problem.remedy) for error, problem in problems}
    return [
        problem
        for error, problem in problems
        if error["type"] != "missing" or (error["loc"][:-1], f"did you mean `{error['loc'][-1]}`?") not in misspelt
    ]


def _explain(error: ErrorDetails, model: type[Study], document: Document) -> Iterator[Problem]:
    path, context = error["loc"], error.get("ctx", {})
    place, key = document.locate(path), _dotted(path, document.content)
    cause = next(iter(getattr(context.get("error"), "args", ())), None)
    match error["type"]:
        case "value_error" if isinstance(cause, InputError):
            yield from (Problem(each.message, each.remedy, each.location or place) for each in cause.problems)
        case "value_error":
            message, _, remedy = str(cause).partition("; ")
            yield Problem(f"`{key}` {message}", remedy or "correct it", place)
        case "extra_forbidden":
            remedy = suggest(str(path[-1]), _keys_at(model, path[:-1]))
            if error["input"] is None and ")" in str(path[-1]):
                remedy = "inside {...}, put an expression that has commas in quotes"
            yield Problem(f"there is no key `{key}`", remedy, place)
        case "missing" if isinstance(path[-1], str):
            section = _dotted(path[:-1], document.content)
            fault = "is missing" if section == key else "is not filled in"
            remedy = "add it" if section == key else "give it a value"
            yield Problem(f"the key `{'.'.join(filter(None, [section, path[-1]]))}` {fault}", remedy, place)
        case "union_tag_not_found":
            yield Problem(f"the key `{key}.method` is missing", "add it", place)
        case "union_tag_invalid":
            known = [tag.strip("'") for tag in context["expected_tags"].split(", ")]
            message = f"this design has no method `{context['tag']}`"
            yield Problem(message, suggest(context["tag"], known), document.locate([*path, "method"]))
        case kind:
            wanted = _EXPECTED.get(kind) or error["msg"].removeprefix("Input should be ").partition(", unable")[0]
            found = "that" if isinstance(error["input"], dict | list) else listing([error["input"]])
            yield Problem(f"`{key}` cannot be {found}", wanted if wanted[0].isupper() else f"make it {wanted}", place)


def _dotted(path: tuple[str | int, ...], content: Any) -> str:
    """The keys of an error's path that the file really has: pydantic adds the names of union members."""
    keys = []
    for key in path:
        if isinstance(content, dict) and key in content:
            keys.append(str(key))
            content = content[key]
    return ".".join(keys)


def _keys_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    """The keys that the section at `path` allows."""
    candidates = [model]
    for key in path:
        fields = [
            field for each in candidates for name, field in each.model_fields.items() if key in (name, field.alias)
        ]
        tagged = [each for each in candidates if key in _methods(each)]
        candidates = tagged or [inner for field in fields for inner in _sections(field.annotation)] or candidates
    return list(dict.fromkeys(field.alias or name for each in candidates for name, field in each.model_fields.items()))


def _methods(model: type[BaseModel]) -> tuple[str, ...]:
    return get_args(model.model_fields["method"].annotation) if "method" in model.model_fields else ()


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)
