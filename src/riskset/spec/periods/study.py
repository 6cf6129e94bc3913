"""A person-period study: its keys, and what it reads at each moment of a period."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from riskset.errors import Problem
from riskset.language.formula import Formula
from riskset.language.syntax import Constant, Node, column, constant
from riskset.language.timing import BASELINE, Use
from riskset.spec.fields import Label
from riskset.spec.periods.analyses import (
    Cox,
    PeriodAnalysis,
    PooledLogistic,
    Recursion,
    RegimeAnalysis,
    WeightedAnalysis,
)
from riskset.spec.periods.sections import (
    Outcome,
    PeriodEligibility,
    Regime,
    RegimeRule,
    Timing,
    Treatment,
    WeightModel,
    Weights,
    nodes_of,
)
from riskset.spec.study import Analysis, Reading, Role, Study

REGIME = "regime"
"""The factor that tells cloned copies apart."""


class PeriodStudy(Study):
    """One row per subject and period, with a treatment decision in each."""

    design: Literal["person_periods"]
    timing: Timing
    eligibility: PeriodEligibility = PeriodEligibility()
    treatment: Treatment
    censoring: dict[Label, WeightModel] = {}
    """Each column that is 1 when follow-up ends, with the models of that probability."""
    outcome: Outcome = Outcome()
    weights: Weights = Weights()
    regimes: dict[Label, Regime] = {}
    """Treatment strategies by name: an expression, one value per period, or a rule. The first is the reference."""
    analyses: dict[Label, PeriodAnalysis] = {}
    """The analyses to fit, by name."""

    # The columns with a part to play, and their places.

    @property
    def outcome_column(self) -> str | None:
        return self.outcome.event or self.outcome.value

    @property
    def events(self) -> list[str]:
        """The event and the competing event, in the order of a period."""
        return sorted(filter(None, [self.outcome.event, self.outcome.competing]), key=self.place)

    @property
    def endpoints(self) -> list[str]:
        """The events, or else the value outcome."""
        return self.events or list(filter(None, [self.outcome.value]))

    @property
    def stops(self) -> list[str]:
        """The columns that end follow-up, in the order of a period."""
        return sorted([*self.events, *self.censoring], key=self.place)

    @property
    def weight_models(self) -> dict[str, WeightModel]:
        """The columns whose probability is modelled."""
        models = {self.treatment.column: self.treatment, **self.censoring}
        return {name: models for name, models in models.items() if models.model}

    def model_name(self, column: str) -> str:
        return "treatment" if column == self.treatment.column else f"censoring.{column}"

    def place(self, column: str | None) -> int:
        """A column's place in the order; with no column, the end of the period."""
        return self.places.get(column or "", len(self.timing.order))

    @property
    def decision_place(self) -> int:
        return self.place(self.treatment.column)

    @property
    def decision(self) -> Node:
        return self.eligibility.decision or constant(True)

    @property
    def otherwise(self) -> Node:
        return self.eligibility.otherwise or constant(self.treatment.values[0])

    def regimes_of(self, analysis: Analysis) -> list[str]:
        return list(analysis.regimes or self.regimes) if isinstance(analysis, RegimeAnalysis) else []

    def leaves_free(self, regime: str) -> bool:
        """Whether a regime can accept more than one treatment."""
        rule = self.regimes.get(regime)
        return isinstance(rule, RegimeRule) and bool(rule.grace or rule.free_when)

    def is_stacked(self, analysis: WeightedAnalysis) -> bool:
        return analysis.variance == "stacked" and not self.weights.truncate

    def recursion_formula(self, analysis: Recursion) -> Formula:
        """A period's regression predicts what follows its decision. If that holds the next period's event, a formula
        in earlier treatments alone would miss the last one before the event, so it gains this period's treatment."""
        formula, early = analysis.formula, any(self.place(name) < self.decision_place for name in self.endpoints)
        current = any(self.is_treatment(use) and use.current for use in self.scope.uses(*formula.inputs))
        if current or not early or analysis.fit_on == "followers":
            return formula
        return Formula(formula.root, formula.intercept, ((column(self.treatment.column),), *formula.terms))

    def opening_place(self, analysis: Recursion, last: bool = False, regime: str | None = None) -> int:
        """The first place in a period from which its regression can predict under a regime, by default the first.

        Its covariates and the regime's inputs are known by then, and no endpoint comes between then and treatment.
        """
        regime = regime or self.regimes_of(analysis)[0]
        if self.leaves_free(regime):
            return self.decision_place + 1
        uses = self.scope.uses(*analysis.formula.inputs, self.decision, self.otherwise, *nodes_of(self.regimes[regime]))
        places = [*map(self.moment, uses), *map(self.place, self.endpoints if last else self.events)]
        return max((place for place in places if place < self.decision_place), default=BASELINE) + 1

    def known_before(self, formula: Formula, place: int) -> Formula:
        """The terms that are known before a place in the period."""
        known = [term for term in formula.terms if all(self.moment(use) < place for use in self.scope.uses(*term))]
        return Formula(formula.root, True, tuple(known))

    def is_treatment(self, use: Use) -> bool:
        """Whether a use reads the subject's own treatment."""
        return use.column == self.treatment.column and not use.cluster

    def is_confounder(self, use: Use) -> bool:
        """Whether a use reads a time-varying covariate: anything but time, baseline and the subject's own treatment."""
        if self.is_treatment(use) or use.column not in self.places:
            return False
        if use.first and not use.cluster:
            return self.moment(use) >= self.decision_place
        return use.cluster or not self.is_baseline(use.column)

    def is_late(self, use: Use, reading: Reading) -> bool:
        # A covariate in a hazard is wrong at any lag, which is for another rule to say.
        covariate = self.is_confounder(use) and not (use.current and use.column in self.stops)
        return super().is_late(use, reading) and not (reading.marginal and covariate)

    def reads_treatment(self, *nodes: Node) -> bool:
        return any(map(self.is_treatment, self.scope.uses(*nodes)))

    def _definitions(self) -> dict[str, Node]:
        """A treatment level's bare name means that level, unless the study gives the name another meaning."""
        taken = {name for name, _ in self.placed()}
        names = [level for level in self.treatment.values if isinstance(level, str) and level not in taken]
        return {name: Constant(name) for name in names} | self.variables

    # What the study reads.

    def placed(self) -> Iterator[tuple[str, int]]:
        yield from ((name, BASELINE) for name in [self.timing.index, *self.timing.baseline])
        yield from ((name, place) for place, names in enumerate(self.timing.order) for name in names)

    def roles(self) -> dict[str, Role]:
        values = self.treatment.values
        role = Role.INDICATOR if set(values) == {0, 1} else Role.LEVEL if isinstance(values[0], str) else Role.NUMBER
        return {
            **dict.fromkeys(self.timing.measured_at.values(), Role.TIME),
            **dict.fromkeys(filter(None, [self.timing.index, self.outcome.value]), Role.NUMBER),
            **dict.fromkeys(
                filter(None, [self.outcome.event, self.outcome.competing, *self.censoring]), Role.INDICATOR
            ),
            self.treatment.column: role,
            **super().roles(),
        }

    def columns(self) -> dict[str, Role]:
        columns = super().columns()
        if self.clones:
            columns.pop(REGIME, None)
        return columns

    @property
    def clones(self) -> bool:
        return any(isinstance(analysis, PooledLogistic) and analysis.clone for analysis in self.analyses.values())

    @cached_property
    def places(self) -> dict[str, int]:
        return ({REGIME: BASELINE} if self.clones else {}) | super().places

    def readings(self) -> Iterator[Reading]:
        yield from super().readings()
        yield from self.eligibility_readings()
        yield from map(self.regime_reading, self.regimes)
        for name in self.weight_models:
            yield from self.model_readings(name)
        yield from filter(None, map(self.analysis_reading, self.analyses))

    def eligibility_readings(self) -> Iterator[Reading]:
        for name, criterion in self.eligibility.entry.items():
            yield self._before_treatment(f"the entry criterion `{name}`", criterion)
        for key in ("decision", "otherwise"):
            if node := getattr(self.eligibility, key):
                yield self._before_treatment(f"`eligibility.{key}`", node)

    def regime_reading(self, name: str) -> Reading:
        return self._before_treatment(f"the regime `{name}`", *nodes_of(self.regimes[name]))

    def model_readings(self, column: str) -> Iterator[Reading]:
        models = self.weight_models[column]
        owner = "the treatment" if column == self.treatment.column else f"the `{column}` censoring"
        deadline = "the decision" if column == self.treatment.column else f"`{column}`"
        by = (models.by,) if models.by else ()
        if models.model:
            yield Reading(f"{owner} model", (*models.model.inputs, *by), self.place(column), deadline)
        if models.numerator:
            yield Reading(f"{owner} numerator", models.numerator.inputs, self.place(column), deadline)

    def analysis_reading(self, name: str) -> Reading | None:
        analysis = self.analyses[name]
        if isinstance(analysis, PooledLogistic | Cox):
            first = self.outcome_column if isinstance(analysis, Cox) or not self.events else self.events[0]
            owner = f"the hazard of `{name}`"
            return Reading(owner, analysis.hazard.inputs, self.place(first), f"`{first}`", marginal=True)
        if isinstance(analysis, Recursion):
            return Reading(
                f"the formula of `{name}`",
                self.recursion_formula(analysis).inputs,
                self.decision_place + 1,
                "the decision",
            )
        return None

    def _before_treatment(self, owner: str, *nodes: Node) -> Reading:
        return Reading(owner, nodes, self.decision_place, "the decision")

    def problems(self) -> Iterator[Problem]:
        from riskset.spec.periods.consistency import problems_of

        yield from super().problems()
        yield from problems_of(self)
