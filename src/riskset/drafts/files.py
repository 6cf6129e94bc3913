"""Writing a draft or a shipped example. Nothing that exists is replaced."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from riskset.drafts.designs import DRAFTS, likely_design, scalar
from riskset.drafts.profile import profile
from riskset.errors import InputError, listing, suggest
from riskset.spec.data import Data

_SAMPLE = re.compile(r"\.\./sample_data/([\w.-]+)")
_LICENCE = re.compile(r"Licence\W+(\w+)[- (>=]+(\d)")


def write_draft(source: Path, target: Path, design: str | None = None, **settings: str | None) -> None:
    """`settings` are keys of `data`: subject, sheet and encoding."""
    if design is not None and design not in DRAFTS:
        raise InputError.of(f"there is no design `{design}`", suggest(design, DRAFTS))
    _refuse_existing(target)
    given = {key: value for key, value in settings.items() if value}
    try:
        data = profile(source, Data.model_validate({"subject": "?"} | given))
    except ValidationError:
        raise InputError.of(f"`{given['encoding']}` is not an encoding", "try windows-1252 or utf-16") from None
    path = source if source.is_absolute() else Path(os.path.relpath(source.resolve(), target.resolve().parent))
    lines = [
        f"# Drafted from {data.rows:,} rows of {data.subjects:,} subjects.",
        "# Complete each line marked FILL IN, check the guesses, and run `riskset audit` on this file.",
        f"title: {scalar(source.stem or 'Study')}",
        f"design: {design or likely_design(data)}" + ("" if design else "  # a guess: --design picks another"),
        "\ndata:",
        f"  path: {scalar(path.as_posix())}",
        f"  subject: {scalar(data.subject)}" + ("" if "subject" in given else "  # a guess: --subject picks another"),
        *(f"  {key}: {scalar(value)}" for key, value in given.items() if key != "subject"),
        *DRAFTS[design or likely_design(data)](data),
    ]
    _create({target: "\n".join([*lines, ""]).encode(errors="replace")})


def write_example(name: str, folder: Path) -> list[Path]:
    """The study file, its data and their credits and licences, side by side."""
    root = _examples()
    if name not in (names := sorted(path.stem for path in root.glob("configs/*.yaml"))):
        raise InputError.of(f"there is no example `{name}`", f"choose from {listing(names, most=50)}")
    study = (root / "configs" / f"{name}.yaml").read_text(encoding="utf-8")
    samples = [root / "sample_data" / file for file in _SAMPLE.findall(study)]
    credits = [credit for sample in samples if (credit := sample.with_suffix(".md")).is_file()]
    named = {"-".join(found) for each in credits for found in _LICENCE.findall(each.read_text(encoding="utf-8"))}
    licences = {folder / x.name: x.read_bytes() for x in sorted(root.glob("sample_data/licences/*")) if x.name in named}
    files = {folder / f"{name}.yaml": _SAMPLE.sub(r"\1", study).replace(f"configs/{name}", name).encode()}
    files |= {folder / sample.name: sample.read_bytes() for sample in [*samples, *credits]}
    # Two examples in one folder may share a licence.
    files |= {path: text for path, text in licences.items() if not (path.is_file() and path.read_bytes() == text)}
    _create(files)
    return list(files)


def _examples() -> Path:
    """A wheel has them inside the package, and a checkout beside `src`."""
    package = Path(__file__).parent.parent
    return package / "examples" if (package / "examples").is_dir() else package.parent.parent


def _refuse_existing(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError.of(f"{path} exists, and is left as it is", "move it away, or choose another --out")


def _create(files: Mapping[Path, bytes]) -> None:
    _refuse_existing(*files)
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise InputError.of(f"cannot write {path}: {error.strerror}", "check --out") from None
