"""What can go wrong, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import ClassVar, Self


@dataclass(frozen=True)
class Location:
    """A stretch of one line of a study file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    length: int
    source: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Problem:
    """What is wrong, how to mend it, and where."""

    message: str
    remedy: str = ""
    location: Location | None = None

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return place + self.message + (f" ({self.remedy})" if self.remedy else "")


class RisksetError(Exception):
    """One or more problems that stop a run."""

    exit_code: ClassVar[int]

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def of(cls, message: str, remedy: str = "", location: Location | None = None) -> Self:
        return cls(Problem(message, remedy, location))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class InputError(RisksetError):
    """The command line, the study file or a data file cannot be used."""

    exit_code = 2


class FitError(RisksetError):
    """A model could not be fitted, or the data cannot support what was asked."""

    exit_code = 3


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names in backticks, for a message."""
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def suggest(name: str, known: Iterable[str]) -> str:
    """A remedy for a name that is not known: the nearest one, or else the choices."""
    folded = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean `{folded[nearest[0]]}`?"
    return f"choose from {listing(folded.values(), most=20)}" if folded else "remove it"
