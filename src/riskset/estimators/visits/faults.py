"""What is wrong with a maximum, or why there is none, in words."""

from collections.abc import Iterator, Mapping

import numpy as np

from riskset.audit.findings import Audit, Rule, ran
from riskset.audit.rules.fitted import SEPARATION
from riskset.audit.rules.visits_fitted import (
    FLAT_LIKELIHOOD,
    LATENT_BOUNDARY,
    LIKELIHOOD_RULES,
    SEVERAL_MAXIMA,
    UNSETTLED_QUADRATURE,
)
from riskset.errors import FitError, listing
from riskset.estimators.visits.likelihood import STEEPEST, Maximum
from riskset.estimators.visits.model import Model
from riskset.estimators.visits.quantities import parameters, singular_groups
from riskset.language.values import show
from riskset.numerics.panel import Shape

NOTICEABLE = 0.02
"""A move of the estimates, in standard errors, that could change a printed digit."""


def audit_maxima(model: Model, maxima: Mapping[str, Maximum]) -> Audit:
    """A fault that the fits of a sweep share is said once."""
    study, shared = model.columns.study, dict[tuple[Rule, str], list[str]]()
    for name, best in maxima.items():
        for fault in _faults(model, best):
            shared.setdefault(fault, []).append(name)
    place = study.locate("analyses", model.columns.name)
    findings = [rule.finding(study, f"in {listing(names, 3)}, {text}", place) for (rule, text), names in shared.items()]
    return ran([*LIKELIHOOD_RULES, SEPARATION], findings)


def no_maximum(model: Model, label: str, shape: Shape) -> FitError:
    study, name = model.columns.study, model.columns.name
    if shape.delta is not None and (logits := np.abs(shape.delta).max()) > STEEPEST:
        y, scale = study.outcome.value, model.columns.scale
        step = f"a standard deviation of `{y}` ({scale:.3g})" if shape.gaussian else f"`{y}`"
        return FitError.of(
            f"`{label}` cannot be fitted: {step} would move the log odds of responding by {logits:.3g}",
            f"`response.outcome` is per unit of `{y}`; try values up to about {2 / scale:.1g}",
            study.locate("analyses", name, "response", "outcome"),
        )
    message = f"the likelihood of `{label}` has no maximum: it keeps rising as some parameters run off"
    remedies = {
        "use `pattern: dropout`, as nobody comes back after a missed visit": shape.responds and model.no_returns,
        "sweep `response.outcome` in place of estimating it": shape.delta is None,
        "set `response.latent: false`": shape.shared,
        "use fewer latent effects": shape.effects > 1,
        "check that the outcome varies within subjects": not shape.responds,
        "look for extreme outcomes": shape.gaussian,
    }
    remedy = "; or ".join(text for text, applies in remedies.items() if applies) or "use fewer terms"
    return FitError.of(message, remedy, study.locate("analyses", name))


def _faults(model: Model, best: Maximum) -> Iterator[tuple[Rule, str]]:
    if (singular := singular_groups(best)).any():
        groups = [show(group) for group, lost in zip(model.columns.groups, singular, strict=False) if lost]
        where = f" of {listing(groups)}" if groups else ""
        yield (
            LATENT_BOUNDARY,
            f"the latent covariance{where} is on its boundary: a variance is 0 or a correlation perfect",
        )
    for quantity in parameters(model, best) if best.flat.size else ():
        terms = [term for term, lost in zip(quantity.terms or (), quantity.moves_along(best.flat), strict=True) if lost]
        if not terms:
            continue
        logistic = quantity.group == "response" or (quantity.group == "outcome" and not best.shape.gaussian)
        if logistic and not any(term == "outcome" or term.startswith("latent[") for term in terms):
            yield SEPARATION, f"the {quantity.group}'s coefficients of {listing(terms)} are infinite"
        else:
            kind = f"{quantity.group} coefficient" if quantity.name == "coefficient" else quantity.name
            yield FLAT_LIKELIHOOD, f"the likelihood is flat: the data do not settle the {kind} of {listing(terms)}"
    if any(not other.converged for other in best.others):
        yield SEVERAL_MAXIMA, "the maximum is only local: from another start the likelihood rises past it without end"
    elif best.others:
        gap = best.value - best.others[0].value
        yield (
            SEVERAL_MAXIMA,
            f"the likelihood has {len(best.others) + 1} maxima; the next is {gap:.2f} lower on the log scale",
        )
    if best.moved > NOTICEABLE:
        yield UNSETTLED_QUADRATURE, f"the finest quadrature still moved the estimates by {best.moved:.2f} of an error"
