"""A small study, and its data as `read_parts` gives them."""

from functools import partial

import polars as pl
import pytest

import riskset
from riskset.data.ids import with_text_ids
from riskset.data.parts import Threads
from riskset.data.source import read_parts, resolve
from riskset.errors import InputError

STUDY = """
design: person_periods
data: {{path: '{path}', subject: id, {data}}}
timing: {{index: t, order: [[x, {also}], a]}}
treatment: {{column: a, model: "{model}", {treatment}}}
"""


def study_of(folder, path="data.csv", data="", model="x", also="", treatment=""):
    text = STUDY.format(path=path, data=data, model=model, also=also, treatment=treatment)
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    return riskset.load(folder / "study.yaml")


def parts_of(folder, content=None, path="data.csv", runner=None, **keys):
    if content is not None:
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    study = study_of(folder, path, **keys)
    return list(read_parts(study, resolve(study), runner or Threads(2)).each(partial(with_text_ids, "id")))


def read(folder, content=None, **keys):
    return pl.concat(parts_of(folder, content, **keys), how="vertical_relaxed").sort("<row>", "t")


def refusal(folder, content=None, **keys):
    with pytest.raises(InputError) as caught:
        read(folder, content, **keys)
    return str(caught.value)


def with_x(cells, separator=";"):
    """A file of one row per subject, whose column `x` has these cells."""
    rows = [("id", "t", "a", "x"), *((str(at), "0", "1", cell) for at, cell in enumerate(cells))]
    return "".join(separator.join(row) + "\n" for row in rows)
