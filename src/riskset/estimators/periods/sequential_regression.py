"""The g-formula by sequential regression (Bang and Robins 2005). It has no valid analytic error."""

from collections.abc import Iterator

from riskset.errors import listing
from riskset.estimators.output import Output
from riskset.estimators.periods.method import Estimated, Weighted
from riskset.estimators.periods.recursion import Recursive
from riskset.estimators.periods.support import count_followers, describe_support
from riskset.estimators.periods.weights import Weighting, weigh


def estimate(weighted: Weighted, name: str, diagnose: bool) -> Estimated:
    cohort = weighted.probabilities.cohort
    study, recursive = cohort.study, Recursive.of(cohort, name)
    _, means, output = recursive.run(cohort.sample)
    output += Output(recursive.curves(means).rows(name), notes=list(_limits(recursive)))
    if recursive.timeline.analysis.uses_followers:
        weights = weigh(weighted.probabilities, Weighting(study, study.outcome_column, recursive.regimes))
        output += describe_support(cohort, name, weights, recursive.periods)
    else:
        output += count_followers(cohort, name, recursive.periods)
    return Estimated(output, lambda batch: recursive.curves(recursive.run(batch.probabilities.sample)[1]).rows(name))


def _limits(recursive: Recursive) -> Iterator[str]:
    study, name, analysis = recursive.cohort.study, recursive.name, recursive.timeline.analysis
    if not analysis.bootstrap:
        yield f"`{name}` has no intervals, since sequential regression has no valid analytic error: add a `bootstrap`"
    for column, models in study.censoring.items():
        uses = study.scope.uses(*models.model.inputs) if models.model else ()
        if unseen := dict.fromkeys(use.column for use in uses if study.moment(use) > study.decision_place):
            yield f"`{name}` cannot adjust `{column}` for {listing(unseen)}, measured after the decision; tmle can"
