"""The time scale and the states of an event-history study."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from riskset.language.syntax import Node
from riskset.spec.fields import Expression, Label, Labels, Section

MAX_STATES = 50


def _quoted_date(value: object) -> object:
    """2020-12-31 is a date, and not a subtraction."""
    return f"'{value}'" if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) else value


Moment = Annotated[Expression, BeforeValidator(_quoted_date)]


class SpellTiming(Section):
    start: Moment | None = None
    """When each spell (start, stop] begins. The default, for one row per subject, is time 0."""
    stop: Moment
    """When each spell ends, with a transition or without."""
    entry: Moment | None = None
    """When the subject came under observation. Nothing at or before it counts. The default is the first start."""
    origin: Moment | None = None
    """What time is counted from, such as the date of birth, or `first(start)`. Required with dates."""
    unit: Literal["days", "years"] | None = None
    """The unit of time, required with dates. A year is 365.25 days."""
    baseline: Labels = []
    """Covariates that are constant within a subject."""
    spell: Labels = []
    """Covariates that are known at the start of their spell, and hold throughout it."""
    event_at_entry: Literal["error", "exclude"] = "error"
    """With `exclude`, a transition exactly at entry does not count, and the subject enters in the state it led to."""

    @property
    def moments(self) -> dict[str, Node]:
        given = {"start": self.start, "stop": self.stop, "entry": self.entry, "origin": self.origin}
        return {key: node for key, node in given.items() if node}


class Transition(NamedTuple):
    label: str
    source: int
    target: int


class States(Section):
    source: Label | None = Field(None, alias="from")
    """The column that holds the state during each spell."""
    initial: Label | None = None
    """In place of `from`: everyone starts in this state, and each spell starts where the last ended."""
    to: Label
    """The column that holds the state entered at `stop`. An empty cell or the same state means no transition."""
    censored: Labels = []
    """Other values of `to` that mean no transition."""
    labels: dict[Label, Label] = {}
    """The state that each code in `from` and `to` stands for."""
    transitions: dict[Label, Labels] = Field(min_length=1)
    """The states that can be entered from each state. One that cannot be left is absorbing."""

    @cached_property
    def names(self) -> list[str]:
        """Those that can be left, and then the absorbing ones. A state's number is its place here."""
        left = [name for name, targets in self.transitions.items() if targets]
        entered = [name for targets in self.transitions.values() for name in targets]
        return list(map(str, dict.fromkeys([*left, *entered, *self.transitions])))

    @property
    def transient(self) -> int:
        """How many states can be left."""
        return sum(map(bool, self.transitions.values()))

    @cached_property
    def moves(self) -> list[Transition]:
        pairs = ((source, target) for source, targets in self.transitions.items() for target in targets)
        return [Transition(f"{a}->{b}", self.names.index(a), self.names.index(b)) for a, b in pairs]

    @property
    def ends(self) -> list[tuple[int, int]]:
        return [(move.source, move.target) for move in self.moves]

    def reachable(self, state: int, moves: Iterable[int]) -> set[int]:
        """The states that these transitions can lead to from one, which is among them."""
        reached, ends = {state}, [self.moves[move] for move in moves]
        for _ in self.names:
            reached |= {target for _, source, target in ends if source in reached}
        return reached
