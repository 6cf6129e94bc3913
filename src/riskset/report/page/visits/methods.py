"""The assumptions and the methods paragraph of a study of scheduled visits."""

from collections.abc import Iterator

from riskset.designs.result import Result
from riskset.language.values import show
from riskset.report.formats import counted
from riskset.report.page.words import (
    code,
    independence,
    intervals,
    joined,
    model_errors,
    named,
    quoted,
    selection,
    terms,
    total,
)
from riskset.spec.visits.sections import MixedModel, Response, SharedParameter
from riskset.spec.visits.study import DROPPED, VisitStudy


def assumptions(study: VisitStudy, names: list[str]) -> Iterator[tuple[str, str]]:
    if not names:
        yield "No model", "Means of the outcomes that were seen need not hold for those who missed a visit."
        return
    yield (
        "Missed visits",
        "No data can show what a missed visit would have found. Each analysis supplies that by the assumptions in its "
        "table below, in which f(u | v) is the model of u given v. Trust a conclusion as far as it survives them all.",
    )
    yield (
        "No unmeasured confounding",
        f"A difference between arms is the effect of {code(study.treatment.column)} only if that was assigned at "
        "random, or as good as at random given the covariates of the outcome model.",
    )
    yield independence(study)


def methods(result: Result, study: VisitStudy, names: list[str]) -> Iterator[str]:
    visits = list(map(show, study.timing.visits))
    schedule = joined(visits) if len(visits) <= 12 else f"{visits[0]} to {visits[-1]} ({len(visits)} visits)"
    yield (
        f"We studied {counted(total(result, 'subjects'), 'subject')}, by {code(study.treatment.column)}, with "
        f"{code(study.outcome.value)} due at {code(study.timing.index)} {schedule}."
    )
    yield from selection(study)
    if study.treatment.model and result.pick("treatment", "rows").height:
        yield f"Treatment was modelled by logistic regression on {terms(study.treatment.model)}, only to show overlap."
    for name in names:
        analysis = study.analyses[name]
        if isinstance(analysis, SharedParameter):
            yield (
                f"The analysis {code(name)} fitted jointly, by maximum likelihood, {_outcome(study, analysis)}, and "
                f"{_response(analysis.response)}; unseen outcomes were integrated out."
            )
            yield "Its outcome model was also fitted alone, which assumes that visits are missing at random."
        else:
            yield (
                f"The analysis {code(name)} was a pattern mixture: {_outcome(study, analysis)}, where {code(DROPPED)} "
                "marks a missed last visit, averaged over each arm's shares of the two patterns."
            )
        yield intervals(result, name, f"Its 95% intervals come from {model_errors(study)}, and the delta method.")
    yield from ["Means were marginal over the latent effects, and standardised over all subjects."] * bool(names)


def _outcome(study: VisitStudy, analysis: MixedModel) -> str:
    latent = analysis.latent
    effects = ["an intercept"] * latent.effects.intercept
    effects += [f"a slope in {code(':'.join(atom.text for atom in term))}" for term in latent.effects.terms]
    extras = [f"; the first shifted by {terms(latent.mean)}"] if latent.mean else []
    extras += (
        [f"; a covariance for each level of {quoted(study, latent.covariance_by)}"] if latent.covariance_by else []
    )
    return (
        f"a {'linear' if analysis.family == 'gaussian' else 'logistic'} mixed model of the outcome on "
        f"{terms(analysis.outcome)}, with normal latent effects ({joined(effects)}{''.join(extras)})"
    )


def _response(response: Response) -> str:
    given, parts = response.outcome, [terms(response.formula), *["the latent effects"] * response.latent]
    if given:
        how = "estimated" if given == "estimate" else f"fixed at {show(given)}"
        if isinstance(given, list | dict):
            lists = given if isinstance(given, dict) else {"": given}
            how = "swept " + joined(
                f"from {show(min(x))} to {show(max(x))}{f' in {named([arm])}' * bool(arm)}" for arm, x in lists.items()
            )
        parts.append(f"the current outcome (its coefficient {how})")
    what = "staying in the study" if response.pattern == "dropout" else "attending each visit"
    return f"a logistic model of {what} on {joined(parts)}"
