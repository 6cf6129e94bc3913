"""The analyses of a person-period study."""

from typing import Annotated, Literal

from pydantic import Field

from riskset.spec.fields import Labels, ModelFormula, Numbers
from riskset.spec.study import Analysis


class CausalAnalysis(Analysis):
    @property
    def uses_weights(self) -> bool:
        return True

    @property
    def uses_numerators(self) -> bool:
        return False


class RegimeAnalysis(CausalAnalysis):
    regimes: Labels | None = Field(None, min_length=1)
    """The regimes to compare, the reference first. The default is all."""
    times: Numbers | None = Field(None, min_length=1)
    """The periods to report. The default is all, or the last for `sequential_regression` and `tmle`."""

    @property
    def uses_followers(self) -> bool:
        return True


class WeightedAnalysis(RegimeAnalysis):
    variance: Literal["stacked", "robust"] = "stacked"
    """`stacked` accounts for the estimation of the weights; `robust` treats them as known, as truncation does."""


class PooledLogistic(WeightedAnalysis):
    """A weighted marginal structural model of the discrete hazard."""

    method: Literal["pooled_logistic"]
    hazard: ModelFormula
    """A formula in time, baseline variables and treatment history, or `regime` if cloned."""
    clone: bool = False
    """Gives each subject one copy per regime, which leaves when it deviates."""

    @property
    def uses_followers(self) -> bool:
        return self.clone

    @property
    def uses_numerators(self) -> bool:
        return not self.clone


class Cox(CausalAnalysis):
    """A weighted marginal structural Cox model, with robust variance."""

    method: Literal["cox"]
    hazard: ModelFormula
    """A formula in baseline variables and treatment history."""
    ties: Literal["efron", "breslow"] = "efron"
    """How events in one period are handled."""

    @property
    def uses_numerators(self) -> bool:
        return True


class Ipw(WeightedAnalysis):
    """Each regime's followers, weighted by the inverse of their probability of following."""

    method: Literal["ipw"]


class Recursion(RegimeAnalysis):
    formula: ModelFormula
    """The formula of each period's regression, in what is known up to and including treatment."""
    fit_on: Literal["all", "followers"] = "all"
    """Whose rows the regressions are fitted on."""


class SequentialRegression(Recursion):
    """The g-formula by one regression per period, last to first."""

    method: Literal["sequential_regression"]

    @property
    def uses_followers(self) -> bool:
        return self.fit_on == "followers"

    @property
    def uses_weights(self) -> bool:
        return False


class Tmle(Recursion):
    """Sequential regression, targeted with the weights so that either set of models may be wrong."""

    method: Literal["tmle"]
    min_probability: float | None = Field(None, ge=0, lt=1)
    """A floor on the cumulative probability of following. The default is 5 / (sqrt(n) ln n)."""


PeriodAnalysis = Annotated[PooledLogistic | Cox | Ipw | SequentialRegression | Tmle, Field(discriminator="method")]
