"""Numbers as they are shown to people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor, log10
from typing import Any


@dataclass(frozen=True)
class Section:
    """A small table of text. The first `labels` columns name a row; the others hold numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant digits."""
    if value is None:
        return "-"
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - floor(log10(abs(value))), 0) if value else 0}f}"


def count(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def with_interval(row: Mapping[str, Any] | None, digits: int = 3) -> str:
    """A row of the estimates as `estimate (lower, upper)`, with enough decimals to tell the three apart."""
    if row is None:
        return ""
    values = row["estimate"], row["lower"], row["upper"]
    if None in values:
        return number(values[0], digits)
    size, width = abs(values[0]) or 1, values[2] - values[1]
    if not (1e-4 <= max(map(abs, values)) < 1e6 and width < 20 * max(size, 1)):
        return "{} ({}, {})".format(*(number(value, digits) for value in values))
    decimals = max(
        digits - 1 - floor(log10(max(size, width, 0.1))), min(-floor(log10(width)) + 1, 6) if width > 0 else 0, 0
    )
    return "{} ({}, {})".format(*(f"{value:z,.{decimals}f}" for value in values))


def clipped(text: str, most: int) -> str:
    """Both ends are kept, since long names often differ only in their last letters."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]}...{text[3 - most // 3 :]}"


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most so many items, evenly spaced and ending with the last."""
    return list(items) if len(items) <= most else [items[len(items) * (at + 1) // most - 1] for at in range(most)]


def unrepeated(rows: list[list[str]], labels: int = 1) -> list[list[str]]:
    """Leave out the leading labels that are as in the row above."""
    return [
        ["" if at < labels and row[: at + 1] == above[: at + 1] else cell for at, cell in enumerate(row)]
        for row, above in zip(rows, [[], *rows], strict=False)
    ]
