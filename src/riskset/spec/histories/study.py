"""An event-history study: its keys, and what is known at the start and at the end of a spell."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from riskset.errors import Problem
from riskset.language.syntax import Name, Node, column
from riskset.language.timing import BASELINE, Scope, Use
from riskset.spec.fields import Label
from riskset.spec.histories.analyses import AalenJohansen, HistoryAnalysis, Prediction
from riskset.spec.histories.sections import SpellTiming, States
from riskset.spec.study import Reading, Role, Study

OPENING, CLOSING = 0, 1
"""The two moments of a spell."""


class HistoryStudy(Study):
    """One row per spell that a subject spends in a state."""

    design: Literal["event_history"]
    timing: SpellTiming
    states: States
    analyses: dict[Label, HistoryAnalysis] = {}
    """The analyses to fit, by name."""

    def placed(self) -> Iterator[tuple[str, int]]:
        yield from ((name, BASELINE) for name in self.timing.baseline)
        yield from ((name, OPENING) for name in self.timing.spell)

    @cached_property
    def places(self) -> dict[str, int]:
        """The columns behind the times and states need no declaring."""
        timing, states = self.timing, self.states
        # A start that is worked out from the stop, as by subtracting a duration, tells when the spell will end.
        opening = self.full_scope.uses(*filter(None, [timing.start]))
        backwards = any(use.current and timing.stop in use.chain for use in opening)
        implied = [
            (column(states.to), CLOSING),
            (timing.stop, CLOSING),
            (timing.entry, BASELINE),
            (timing.start, CLOSING if backwards else OPENING),
            (column(states.source) if states.source else None, OPENING),
            (timing.origin, BASELINE),
        ]
        # A start that is the previous spell's stop does not make this spell's stop known.
        uses = ((use, place) for node, place in implied if node for use in self.full_scope.uses(node))
        behind = {use.column: place for use, place in uses if use.current and not use.first}
        own = {name: place for name, place in ((states.source, OPENING), (states.to, CLOSING)) if name}
        return behind | super().places | own

    def is_late(self, use: Use, reading: Reading) -> bool:
        """`first` reads the spell of entry, whose opening is baseline. `data.where` comes before entry is known."""
        at_entry = use.first and self.places.get(use.column) == OPENING and self.data.where not in reading.nodes
        return not at_entry and super().is_late(use, reading)

    def roles(self) -> dict[str, Role]:
        bare = [node.spelling for node in self.timing.moments.values() if isinstance(node, Name)]
        return {
            **{name: Role.TIME for name in bare if name not in self.variables},
            **dict.fromkeys(filter(None, [self.states.source, self.states.to]), Role.LEVEL),
            **super().roles(),
        }

    def columns(self) -> dict[str, Role]:
        used = self.full_scope.uses(*self.timing.moments.values())
        columns = super().columns()
        return columns | {use.chain[-1].spelling: Role.ANY for use in used if use.column not in columns}

    def readings(self) -> Iterator[Reading]:
        yield from super().readings()
        yield from self.entry_readings()
        yield from map(self.analysis_reading, self.analyses)

    def entry_readings(self) -> Iterator[Reading]:
        for name, criterion in self.eligibility.entry.items():
            yield Reading(f"the entry criterion `{name}`", (criterion,), CLOSING, "the spell's start")

    def analysis_reading(self, name: str) -> Reading:
        analysis = self.analyses[name]
        if isinstance(analysis, AalenJohansen):
            return Reading(f"`by` of `{name}`", (analysis.by,) if analysis.by else ())
        nodes = tuple(dict.fromkeys(node for formula in analysis.formula.values() for node in formula.inputs))
        return Reading(f"the formula of `{name}`", nodes, CLOSING, "the spell's start")

    @property
    def inputs(self) -> list[Node]:
        """The expressions whose values the analyses need."""
        return list(dict.fromkeys(node for name in self.analyses for node in self.analysis_reading(name).nodes))

    def scope_at(self, prediction: Prediction) -> Scope:
        """A variable that a prediction sets is not computed from the columns behind it."""
        return Scope({name: node for name, node in self.scope.variables.items() if name not in prediction.at})

    def problems(self) -> Iterator[Problem]:
        from riskset.spec.histories.consistency import problems_of

        yield from super().problems()
        yield from problems_of(self)
