"""The sections of a person-period study that describe the data and the weights."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag, field_validator

from riskset.language.syntax import Node
from riskset.spec.fields import Expression, Label, Labels, ModelFormula, Section
from riskset.spec.study import Eligibility, Levels


class Timing(Section):
    index: Label
    """The column that numbers the periods, on a grid of whole numbers."""
    step: int = Field(1, ge=1, le=10**15)
    """The distance between periods."""
    start: int | None = Field(None, ge=-(10**15), le=10**15)
    """The first period of follow-up; earlier rows are history only. The default is the smallest value in the data."""
    end: int | None = Field(None, ge=-(10**15), le=10**15)
    """The last period; later rows are left out."""
    late_entry: bool = False
    """Lets subjects start after `start`. Refused together with `regimes`."""
    administrative_exit: bool = False
    """Declares that follow-up may stop early for reasons unrelated to the subject."""
    baseline: Labels = []
    """Columns that are known before the first period and constant within a subject."""
    order: list[Labels] = Field(min_length=1)
    """What happens within one period, first to last. An inner list holds things measured together."""
    measured_at: dict[Label, Label] = {}
    """Each column's timestamp column, audited against `order`."""


class PeriodEligibility(Eligibility):
    decision: Expression | None = None
    """Whether a treatment decision exists in the period. The default is always."""
    otherwise: Expression | None = None
    """The treatment where no decision exists. Needed if there is a `decision` and an analysis."""


class WeightModel(Section):
    model: ModelFormula | None = None
    """The formula of the probability. Without one there is no weight for this column."""
    numerator: ModelFormula | None = None
    """The formula of the probability that stabilises the weight."""
    link: Literal["logit", "probit", "cloglog"] = "logit"
    """The link of both models."""
    pooled: bool = True
    """False fits one model per period."""
    by: Expression | None = None
    """Fits one model per value of this expression."""


class Treatment(WeightModel):
    column: Label
    """The column that records treatment."""
    levels: Levels = Field(["0", "1"], min_length=2)
    """Its values, the reference first. More than two make the models multinomial."""
    missing: Literal["error", "censor"] = "error"
    """`censor` ends follow-up at the first eligible decision that is not recorded."""

    @property
    def values(self) -> list[float] | list[str]:
        """The levels as the data hold them: numbers if all are, or else text."""
        if any(isinstance(level, str) and not _is_number(level) for level in self.levels):
            return [str(level) for level in self.levels]
        return [float(level) for level in self.levels]


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


class Outcome(Section):
    event: Label | None = None
    """The column that is 1 in the period of the event."""
    competing: Label | None = None
    """The column that is 1 in the period of an event that rules it out."""
    value: Label | None = None
    """In place of an event, a column that is read in the last period."""


class Weights(Section):
    truncate: tuple[float, float] | None = None
    """The lower and upper quantile at which finished weights are capped."""

    @field_validator("truncate")
    @classmethod
    def _are_quantiles(cls, limits: tuple[float, float] | None) -> tuple[float, float] | None:
        if limits and not 0 <= limits[0] < limits[1] <= 1:
            raise ValueError("must be two rising quantiles between 0 and 1; write [0.01, 0.99]")
        return limits


class RegimeRule(Section):
    treat: Expression | None = None
    """The treatment to give. With `start_when`, the level to start, which is needed if there are more than two."""
    free_when: Expression | None = None
    """While this holds, whatever was recorded follows the regime."""
    start_when: Expression | None = None
    """Untreated before the first period in which this holds, and treated once started."""
    grace: int = Field(0, ge=0, le=100_000)
    """How many periods after that the start may wait."""


def _shape(value: object) -> str:
    return "<rule>" if isinstance(value, dict) else "<list>" if isinstance(value, list) else "<expression>"


Regime = Annotated[
    Annotated[Expression, Tag("<expression>")]
    | Annotated[list[Expression], Tag("<list>")]
    | Annotated[RegimeRule, Tag("<rule>")],
    Discriminator(_shape),
]


def nodes_of(regime: Node | list[Node] | RegimeRule) -> tuple[Node, ...]:
    if isinstance(regime, RegimeRule):
        return tuple(filter(None, [regime.treat, regime.free_when, regime.start_when]))
    return tuple(regime) if isinstance(regime, list) else (regime,)
