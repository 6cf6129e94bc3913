"""A study of scheduled visits: its keys, and what each factor of the joint law reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from riskset.errors import Problem
from riskset.language.syntax import Node, column
from riskset.language.text import locate
from riskset.language.timing import BASELINE, Use
from riskset.spec.fields import Label
from riskset.spec.study import Reading, Role, Study
from riskset.spec.visits.sections import Outcome, PatternMixture, SharedParameter, Timing, Treatment, VisitAnalysis

DROPPED = "dropped"
"""The variable that a pattern mixture offers: the last visit was missed."""
_OUTCOME, _END = 0, 1


@dataclass(frozen=True)
class GivenPattern(Reading):
    """A reading that is conditional on the response pattern."""


class VisitStudy(Study):
    """One treatment per subject, and an outcome at each visit of a schedule, some of which are missed."""

    design: Literal["visits"]
    timing: Timing
    treatment: Treatment
    outcome: Outcome
    analyses: dict[Label, VisitAnalysis] = {}
    """The analyses to fit, by name."""

    @property
    def has_mixture(self) -> bool:
        return any(isinstance(analysis, PatternMixture) for analysis in self.analyses.values())

    @property
    def is_binary(self) -> bool:
        return any(analysis.family == "binomial" for analysis in self.analyses.values())

    @cached_property
    def baseline_columns(self) -> list[str]:
        names = self.scope.columns(*map(column, [self.treatment.column, *self.timing.baseline]))
        return [name for name in names if self.is_fixed(name)]

    def is_fixed(self, name: str) -> bool:
        """Whether a column has one value per subject, from the start."""
        return self.is_baseline(name) and name != self.timing.index

    def reads(self, name: str, *nodes: Node) -> bool:
        return name in self.scope.columns(*nodes)

    def placed(self) -> Iterator[tuple[str, int]]:
        treatment = [] if self.treatment.column in self.timing.baseline else [self.treatment.column]
        yield from ((name, BASELINE) for name in [self.timing.index, *self.timing.baseline, *treatment])
        yield self.outcome.value, _OUTCOME

    @cached_property
    def places(self) -> dict[str, int]:
        return super().places | ({DROPPED: _END} if self.has_mixture else {})

    def is_late(self, use: Use, reading: Reading) -> bool:
        if use.column == DROPPED and self.has_mixture:
            return not isinstance(reading, GivenPattern)
        # Responses start at the second visit, when the first outcome is past.
        return super().is_late(use, reading) and not (use.first and reading.before == _OUTCOME)

    def roles(self) -> dict[str, Role]:
        values = self.treatment.values
        listed = Role.INDICATOR if set(values) == {0, 1} else Role.LEVEL if str in map(type, values) else Role.NUMBER
        return {
            self.timing.index: Role.NUMBER,
            self.outcome.value: Role.INDICATOR if self.is_binary else Role.NUMBER,
            self.treatment.column: listed if values else Role.ANY,
            **super().roles(),
        }

    def columns(self) -> dict[str, Role]:
        return {name: role for name, role in super().columns().items() if name != DROPPED or not self.has_mixture}

    def readings(self) -> Iterator[Reading]:
        yield from super().readings()
        yield from self.entry_readings()
        yield from filter(None, [self.treatment_reading()])
        for name in self.analyses:
            yield from filter(None, [self.outcome_reading(name), self.response_reading(name)])

    def entry_readings(self) -> list[Reading]:
        return [Reading(f"the entry criterion `{name}`", (node,)) for name, node in self.eligibility.entry.items()]

    def treatment_reading(self) -> Reading | None:
        return Reading("the treatment model", self.treatment.model.inputs) if self.treatment.model else None

    def outcome_reading(self, name: str) -> Reading:
        """The outcome's factor and that of its latent effects."""
        analysis = self.analyses[name]
        nodes = [node for formula in analysis.formulas for node in formula.inputs]
        nodes += filter(None, [analysis.latent.covariance_by])
        kind = GivenPattern if isinstance(analysis, PatternMixture) else Reading
        return kind(f"the outcome model of `{name}`", tuple(dict.fromkeys(nodes)))

    def response_reading(self, name: str) -> Reading | None:
        if not isinstance(analysis := self.analyses[name], SharedParameter):
            return None
        return Reading(f"the response model of `{name}`", analysis.response.formula.inputs, _OUTCOME, "the response")

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.data.cluster_order:
            yield self.problem("this design has no decisions to order", "remove it", "data", "cluster_order")
        if len(set(self.treatment.values)) < len(self.treatment.values):
            yield self.problem("a treatment level is listed twice", "list each once", "treatment", "levels")
        if model := self.treatment.model:
            yield from self._refuse(self.treatment.column, "the treatment model", *model.inputs)
            yield from self._refuse(self.timing.index, "the treatment model", *model.inputs)
        if self.has_mixture:
            yield from self._dropped_problems()
        for name in self.analyses:
            yield from self._analysis_problems(name)

    def _dropped_problems(self) -> Iterator[Problem]:
        for name in [*self.variables, *dict(self.placed()), *self.roles()]:
            if name == DROPPED:
                message = f"`pattern_mixture` defines `{DROPPED}` itself, as a missed last visit"
                yield Problem(message, "remove this one, or give it another name", locate(name))
        early = [self.data.where, *self.eligibility.entry.values(), *map(self.variables.get, self.derived)]
        yield from self._refuse(DROPPED, "what defines the cohort", *filter(None, early))

    def _analysis_problems(self, name: str) -> Iterator[Problem]:
        latent, path = self.analyses[name].latent, ("analyses", name)
        if name in ("cohort", "treatment") or name.endswith(".ignorable") or "[outcome=" in name:
            yield self.problem(f"the results already use the name `{name}`", "rename the analysis", *path)
        if not latent.effects.intercept and not latent.effects.terms:
            yield self.problem("`effects` has no terms", "write 1 for a latent intercept", *path, "latent", "effects")
        if latent.mean and not latent.mean.terms:
            yield self.problem("`mean` has no terms", "name baseline variables, or remove it", *path, "latent", "mean")
        yield from self._refuse(self.timing.index, "`latent.mean`", *(latent.mean.inputs if latent.mean else ()))
        yield from self._refuse(self.timing.index, "`covariance_by`", *filter(None, [latent.covariance_by]))

    def _refuse(self, name: str, owner: str, *nodes: Node) -> Iterator[Problem]:
        for use in self.scope.uses(*nodes):
            if use.column == name:
                yield Problem(f"{owner} cannot use `{name}`", "use other baseline variables", use.chain[0].location)
