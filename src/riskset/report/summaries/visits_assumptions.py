"""The factorisation of a joint law as fitted, and what each variable left out of a factor asserts."""

from collections.abc import Iterable

from riskset.language.syntax import Node
from riskset.language.values import show
from riskset.report.summaries.cells import Section
from riskset.spec.visits.sections import Response, SharedParameter
from riskset.spec.visits.study import DROPPED, VisitStudy


def assumptions(study: VisitStudy, name: str) -> Section:
    """One row per factor, with what it asserts. The note says what no data can test."""
    analysis, y, a = study.analyses[name], study.outcome.value, study.treatment.column
    latent, joint = analysis.latent, isinstance(analysis, SharedParameter)
    covariates = [each for each in study.baseline_columns if each != a]
    offered = [a, *covariates, *[DROPPED] * (not joint)]

    def factor(of: str, nodes: Iterable[Node], known: list[str], given: Iterable[str] = ()) -> tuple[str, list[str]]:
        """As a formula, and the variables that it leaves out."""
        used = study.scope.columns(*nodes)
        kept = [each for each in known if each in used]
        if len(covariates) > 1 and set(covariates) <= set(kept):
            kept = list(dict.fromkeys("x" if each in covariates else each for each in kept))
        conditions = ", ".join([*given, *kept])
        return f"f({of} | {conditions})" if conditions else f"f({of})", [each for each in known if each not in used]

    rows = [["x", f"The baseline covariates: {_listed(covariates)}."]] if len(covariates) > 1 else []
    if model := study.treatment.model:
        law, omitted = factor(a, model.inputs, covariates)
        rows.append([law, "Treatment is logistic, and fitted only to show overlap." + _free(a, omitted)])
    if not joint:
        rows.append(
            [f"f({DROPPED} | {a})", "Each arm has its own share of dropouts." + _free("dropping out", covariates)]
        )
    nodes = [*(latent.mean.inputs if latent.mean else ()), *filter(None, [latent.covariance_by])]
    terms = [":".join(atom.text for atom in term) for term in latent.effects.terms]
    effects = " and ".join(["intercept"] * latent.effects.intercept + [f"slope in {term}" for term in terms])
    law, omitted = factor("b", nodes, offered)
    rows.append([law, f"b, the latent {effects}, is normal." + _free("b", omitted)])
    law, omitted = factor(y, [*analysis.outcome.inputs, *latent.effects.inputs], offered, ["b"])
    family = "normal, with one variance" if analysis.family == "gaussian" else "binary, with a logit link"
    rows.append([law, f"Given b, visits are independent and {family}." + _free(y, omitted)])
    if not isinstance(analysis, SharedParameter):
        note = "Dropouts are taken to stay on their own curve after leaving. The data cannot test that."
        return Section(f"{name}: assumptions", ["", ""], rows, note, 2)
    response = analysis.response
    remembers, selects = study.reads(y, *response.formula.inputs), response.outcome != 0
    links = {y: selects, f"earlier {y}": remembers, "b": response.latent}
    law, omitted = factor("r", response.formula.inputs, offered, [each for each, used in links.items() if used])
    omitted = [f"the current {y}" if each == y else each for each, used in links.items() if not used] + omitted
    r = "staying in the study" if response.pattern == "dropout" else "attending a visit"
    gaps = " A visit missed before the last one seen is missing at random." * (response.pattern == "dropout")
    rows.append([law, f"r is {r}, and is logistic.{_coefficient(response, y)}{_free('r', omitted)}{gaps}"])
    note = "Dependence on unseen outcomes cannot be tested with the data: "
    if not selects and not response.latent:
        note += "this model assumes none, and so agrees with the ignorable fit (missing at random)."
    else:
        note += "it rests on these forms. The ignorable fit assumes none (missing at random)."
    return Section(f"{name}: assumptions", ["", ""], rows, note, 2)


def _free(subject: str, omitted: list[str]) -> str:
    return f" Given the rest, {subject} is independent of {_listed(omitted)}." if omitted else ""


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _coefficient(response: Response, y: str) -> str:
    given, start = response.outcome, f" The coefficient of the current {y} is"
    if given == "estimate":
        return f"{start} estimated."
    if isinstance(given, dict):
        return f"{start} swept in {' and '.join(given)}, and 0 in any other arm."
    return f"{start} swept." if isinstance(given, list) else f"{start} fixed at {show(given)}." if given else ""
