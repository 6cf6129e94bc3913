"""The `data` section: where the data are, and who is who in them."""

from collections import Counter
from io import BytesIO, TextIOWrapper
from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from riskset.spec.fields import Expression, Label, Labels, Section

EVERY_COLUMN = "*"


def _by_column(value: object) -> object:
    return value if isinstance(value, dict) else {EVERY_COLUMN: value}


def _filled_in(columns: object) -> object:
    if columns is None:
        raise ValueError("is not filled in; list its columns in periods 0, 1, ..., with null where a period has none")
    return columns


def _as_cell(value: object) -> object:
    if value is None:
        raise ValueError("is empty; to read a cell as missing, list it in `data.missing`")
    return str(value).lower() if isinstance(value, bool) else value


class Data(Section):
    path: Label | None = None
    """A file, folder or glob, relative to the study file. `--data` takes its place."""
    subject: Label
    """The column that identifies a subject."""
    join: Labels = []
    """Tables with one row per subject, whose columns are added."""
    where: Expression | None = None
    """Which whole subjects to keep, by baseline variables."""
    cluster: Label | None = None
    """The unit of variances and resamples. The default is the subject."""
    cluster_order: Label | None = None
    """The order in which a cluster takes the decisions of one period."""
    weight: Label | None = None
    """A sampling weight, one positive value per subject."""
    wide: dict[Label, Annotated[list[Label | None], BeforeValidator(_filled_in)]] = {}
    """For one row per subject: each time-varying column's source columns, in periods 0, 1, ..."""
    sheet: Label | None = None
    """The sheet of a workbook. The default is the one that has the study's columns."""
    encoding: Label = "utf-8"
    """The encoding of text files, such as `windows-1252` or `utf-16`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files whose numbers can be read both ways, such as 1,234."""
    date_format: Annotated[
        dict[Label, Label], BeforeValidator(_by_column, json_schema_input_type=dict[Label, Label] | Label)
    ] = {}
    """How dates are written, such as `'%d/%m/%Y'`: one format for all columns, or one for each."""
    missing: Annotated[
        dict[Label, Labels], BeforeValidator(_by_column, json_schema_input_type=dict[Label, Labels] | Labels)
    ] = {}
    """Further cells that mean missing, such as `[-99, unknown]`: one list for all columns, or one for each."""
    recode: dict[Label, dict[Label, Annotated[Label, BeforeValidator(_as_cell)]]] = {}
    """For each column, cells and what to read in their place, such as `{viral_load: {'<50': 25}}`."""
    types: dict[Label, Literal["number", "text", "date"]] = {}
    """What a column is, where its cells leave that open."""

    @field_validator("wide")
    @classmethod
    def _one_entry_a_period(cls, wide: dict[str, list[str | None]]) -> dict[str, list[str | None]]:
        if len({len(columns) for columns in wide.values()}) > 1:
            raise ValueError("has lists of different lengths; write `null` for a period in which a column has no value")
        if empty := [name for name, columns in wide.items() if not any(columns)]:
            raise ValueError(f"names no column for `{empty[0]}`; list its columns in periods 0, 1, ...")
        sources = Counter(column for columns in wide.values() for column in set(columns) if column)
        if shared := [column for column, count in sources.items() if count > 1]:
            raise ValueError(f"has `{shared[0]}` in two lists; keep it in one, and define the other in `variables`")
        return wide

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            TextIOWrapper(BytesIO(), encoding)
        except (LookupError, ValueError):
            raise ValueError("is not an encoding; the usual ones are utf-8, windows-1252 and utf-16") from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _has_a_year(cls, formats: dict[str, str]) -> dict[str, str]:
        if not all("%y" in each.lower() and ("%d" in each or "%e" in each) for each in formats.values()):
            raise ValueError("needs a day, a month and a year; write it with %d, %m and %Y, as in '%d/%m/%Y'")
        return formats
