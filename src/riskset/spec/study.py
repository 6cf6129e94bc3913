"""The keys of every design, and what the rest of the library asks of any study."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PrivateAttr

from riskset.errors import Location, Problem
from riskset.language.syntax import Node, column
from riskset.language.text import locate
from riskset.language.timing import BASELINE, Scope, Use
from riskset.spec.data import Data
from riskset.spec.document import Document
from riskset.spec.fields import Expression, Label, Section

Severity = Literal["error", "warning", "note"]


def _truth_values_as_numbers(levels: object) -> object:
    return [int(x) if isinstance(x, bool) else x for x in levels] if isinstance(levels, list) else levels


Levels = Annotated[list[Label], BeforeValidator(_truth_values_as_numbers)]


class Role(Enum):
    """What a study needs a column to be, which settles how its cells are read."""

    ID = "text, compared as written"
    NUMBER = "a number"
    INDICATOR = "0 or 1, also written as words"
    LEVEL = "one of the names that the study lists"
    TIME = "a number or a date"
    ANY = "whatever all its cells are"


@dataclass(frozen=True)
class Reading:
    """Expressions that are evaluated together, and the moment by which their inputs must be known."""

    owner: str
    """Who reads them, as a message would say it: "the treatment model"."""
    nodes: tuple[Node, ...]
    before: int | None = None
    """Inputs must have an earlier place than this. None admits baseline variables alone."""
    deadline: str = "follow-up starts"
    """The same moment, in words."""
    marginal: bool = False
    """It is the hazard of a marginal structural model."""


class Bootstrap(Section):
    replicates: int = Field(500, ge=2, le=100_000)
    """How many resamples to draw."""
    seed: int = Field(1, ge=0, lt=2**63)
    """Analyses with the same seed share their resamples."""


class Analysis(Section):
    method: str
    bootstrap: Bootstrap | None = None
    """Resample clusters and refit everything, for errors, percentile intervals and bands."""


class Eligibility(Section):
    entry: dict[Label, Expression] = {}
    """Named criteria that a subject must meet, judged in this order."""


class AuditSettings(Section):
    severity: dict[Label, Severity] = {}
    """Rules whose severity differs from the default."""


class Study(Section):
    """A study file. Each design adds its own keys, and says what it reads and when."""

    format: Literal[1] = 1
    """The version of the study file format."""
    title: Label | None = None
    """Free text that heads the reports."""
    design: str
    data: Data
    variables: dict[Label, Expression] = {}
    """Named expressions, for use anywhere. One may use another."""
    eligibility: Eligibility = Eligibility()
    analyses: Mapping[Label, Analysis] = {}
    """The analyses to fit, by name."""
    audit: AuditSettings = AuditSettings()

    _document: Document = PrivateAttr()
    _folder: Path = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._document, self._folder = context["document"], context["folder"]

    @property
    def document(self) -> Document:
        return self._document

    @property
    def folder(self) -> Path:
        """What the paths in the study file are relative to."""
        return self._folder

    def locate(self, *path: str | int) -> Location | None:
        return self._document.locate(path)

    def problem(self, message: str, remedy: str, *path: str | int) -> Problem:
        return Problem(message, remedy, self.locate(*path))

    # What each design says about itself.

    @abstractmethod
    def placed(self) -> Iterator[tuple[str, int]]:
        """The names that the study gives a moment, with that moment."""

    @property
    def decision_place(self) -> int:
        """The moment of treatment, in a design that decides it period by period."""
        return 0

    def roles(self) -> dict[str, Role]:
        """The names that play a part in the design."""
        roles = dict.fromkeys(filter(None, [self.data.subject, self.data.cluster]), Role.ID)
        optional = {self.data.cluster_order: Role.ANY, self.data.weight: Role.NUMBER}
        return {name: role for name, role in optional.items() if name} | roles

    def readings(self) -> Iterator[Reading]:
        """Every expression that is evaluated, other than through a variable."""
        if self.data.where:
            yield Reading("`data.where`", (self.data.where,))

    def problems(self) -> Iterator[Problem]:
        """The faults that lie between keys, each of which is valid alone."""
        seen: set[str] = set()
        for name, _ in self.placed():
            if name in seen:
                yield Problem(f"`{name}` is placed twice in `timing`", "give each column one moment", locate(name))
            seen.add(name)
        for name in filter(None, [self.data.subject, self.data.cluster]):
            if name in self.variables:
                yield Problem(f"`{name}` must be a column of the data", "rename the variable", locate(name))
        for node in (node for reading in self.readings() for node in reading.nodes):
            if node == column(self.data.subject):
                message = f"`{node.text}` is the subject's id: as a factor it expands to too many columns, one each"
                yield Problem(message, "remove it; errors are already clustered by subject", node.location)
        if self.data.cluster_order and not self.data.cluster:
            yield self.problem("`cluster_order` needs `cluster`", "name the cluster", "data", "cluster_order")

    # What follows from that.

    @cached_property
    def full_scope(self) -> Scope:
        """Traces every variable to the columns of the data file."""
        return Scope(self._definitions())

    def _definitions(self) -> dict[str, Node]:
        return self.variables

    @cached_property
    def derived(self) -> list[str]:
        """Variables that play a column's part, such as an event `status == 2`. They become columns when read."""
        return [name for name in self.roles() if name in self.variables]

    @cached_property
    def scope(self) -> Scope:
        return Scope({name: node for name, node in self._definitions().items() if name not in self.derived})

    @cached_property
    def places(self) -> dict[str, int]:
        """The moment of each column. Placing a variable places the columns behind it that have no other moment."""
        fixed = filter(None, [self.data.subject, self.data.cluster, self.data.cluster_order, self.data.weight])
        places = dict.fromkeys(fixed, BASELINE) | dict(self.placed())
        behind = sorted((place, name) for name, place in places.items() if name in self.variables)
        return {each: place for place, name in behind for each in self.full_scope.columns(column(name))} | places

    def moment(self, use: Use) -> int:
        place = BASELINE if use.lag else self.places.get(use.column, BASELINE)
        # A cluster's earlier decisions are known just before treatment, but what follows them in the period is not.
        return self.decision_place - 1 if use.cluster and not use.lag and place <= self.decision_place else place

    def is_late(self, use: Use, reading: Reading) -> bool:
        return not self.is_baseline(use.column) if reading.before is None else self.moment(use) >= reading.before

    def is_baseline(self, name: str) -> bool:
        return self.places.get(name) == BASELINE

    def columns(self) -> dict[str, Role]:
        """The columns to read. Each name keeps the place where the study first spells it."""
        nodes = [node for reading in self.readings() for node in reading.nodes]
        named = {name: Role.ANY for name, _ in self.placed()} | self.roles()
        used = self.full_scope.uses(*nodes, *self.variables.values())
        columns = {name: role for name, role in named.items() if name not in self.variables}
        return columns | {use.chain[-1].spelling: Role.ANY for use in used if use.column not in columns}
