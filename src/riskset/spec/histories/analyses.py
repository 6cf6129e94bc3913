"""The analyses of an event-history study."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from riskset.language.formula import Formula, parse_formula
from riskset.spec.fields import Expression, Label, Labels, ModelFormula, Numbers, Section
from riskset.spec.study import Analysis

EVERY = "*"
"""The key of a formula that is given once for all transitions."""
MAX_TIMES = 1000
MAX_CUTS = 200


def _by_transition(value: object) -> object:
    return value if isinstance(value, dict) else {EVERY: value}


def _value(value: object) -> object:
    if not isinstance(value, str | int | float) or (not isinstance(value, str) and not abs(value) < 1e18):
        raise ValueError("must be one number, text or truth value")
    return str(value) if isinstance(value, str) else value


Formulas = Annotated[
    dict[Label, ModelFormula],
    BeforeValidator(_by_transition, json_schema_input_type=dict[Label, ModelFormula] | ModelFormula),
]
Value = Annotated[object, PlainValidator(_value), WithJsonSchema({"type": ["string", "number", "boolean"]})]


def transition_key(written: str) -> str:
    return "->".join(name.strip() for name in written.split("->"))


class Prediction(Section):
    state: Label
    """The state at `time`. Under `clock: reset` it has just been entered."""
    time: float = Field(0, ge=0)
    """When the prediction starts."""
    times: Numbers = Field(min_length=1, max_length=MAX_TIMES)
    """The times to report, on the study's scale."""
    at: dict[Label, Value] = {}
    """The value of every covariate, which is held throughout."""


class Intensities(Analysis):
    """A proportional-hazards model of each transition."""

    method: Literal["intensities"]
    baseline: Literal["constant", "piecewise", "weibull", "gompertz", "cox"]
    """How each intensity depends on time."""
    cuts: Numbers = Field([], max_length=MAX_CUTS)
    """Where the pieces (a, b] of a `piecewise` baseline meet."""
    ties: Literal["efron", "breslow"] = "efron"
    """How a `cox` baseline handles transitions at the same time."""
    formula: Formulas = {}
    """One formula for all transitions, or one for each `a->b` that has covariates. Each has its own coefficients."""
    clock: Literal["forward", "reset"] = "forward"
    """Whether the baseline runs on the study's scale, or on the time since the last transition."""
    likelihood: Literal["conditional", "selected"] = "conditional"
    """`conditional` uses what follows entry. `selected` uses paths from time 0, divided by P(selected)."""
    selected_in: Labels = []
    """With `selected`: the states in which a subject had to be at entry to be in the data."""
    predict: Prediction | None = None
    """State probabilities and lengths of stay to predict."""

    def formula_of(self, transition: str) -> Formula:
        formulas = {transition_key(key): formula for key, formula in self.formula.items()}
        return formulas.get(transition) or formulas.get(EVERY) or parse_formula("1")

    @property
    def selected(self) -> bool:
        return self.likelihood == "selected"

    @property
    def resets(self) -> bool:
        return self.clock == "reset"


class AalenJohansen(Analysis):
    """State probabilities and lengths of stay, with no model."""

    method: Literal["aalen_johansen"]
    times: Numbers | None = Field(None, min_length=1, max_length=MAX_TIMES)
    """The times to report. The default is a few round ones that span follow-up."""
    by: Expression | None = None
    """A baseline variable, each of whose values gets its own curves."""
    from_time: float = Field(0, ge=0)
    """Only transitions after this time count."""
    from_state: Label | None = None
    """The state at `from_time`. The default is the mix of states of those first under observation."""


HistoryAnalysis = Annotated[Intensities | AalenJohansen, Field(discriminator="method")]
