"""Checks of an intensity model's assumptions.

Proportional hazards and entry are tested in the Cox model of the same formula, whatever the baseline, so that a poor
baseline is not mistaken for either.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from riskset.audit.findings import Rule, ran
from riskset.audit.rules.intensities import (
    INFORMATIVE_ENTRY,
    LEVEL,
    MIN_EVENTS,
    NON_PROPORTIONAL_HAZARDS,
    POOR_BASELINE,
)
from riskset.cohort.histories.cohort import Cohort
from riskset.errors import FitError
from riskset.estimators.histories.exposure import Exposure
from riskset.estimators.histories.fits import CoxFits, Fits, ParametricFits
from riskset.estimators.histories.parametric import Paths
from riskset.estimators.output import Output
from riskset.models.cox import CoxFit
from riskset.models.proportional import Covariates, Test, score_test
from riskset.numerics.arrays import Array
from riskset.results import Table
from riskset.spec.histories.analyses import Intensities
from riskset.spec.study import Study

_WINDOWS = 6
_SAYS = {
    NON_PROPORTIONAL_HAZARDS: "effects change with time",
    INFORMATIVE_ENTRY: "the time of entry predicts the intensity",
    POOR_BASELINE: "the baseline does not follow the events over time",
}


@dataclass(frozen=True)
class Outcome:
    rule: Rule
    transition: str
    test: Test
    term: str | None = None
    """Empty for the test of a transition as a whole, which alone can warn."""


def examine(cohort: Cohort, name: str, analysis: Intensities, observed: Sequence[Exposure], fits: Fits) -> Output:
    """`observed` holds what follows entry, whichever likelihood was fitted."""
    sandwich, notes = bool(cohort.study.data.cluster or cohort.study.data.weight), []
    outcomes: list[Outcome] = []
    tests_baseline = isinstance(fits, ParametricFits) and not analysis.selected
    for each in observed:
        events = int(cohort.counts["events"][cohort.study.states.ends[each.move]])
        if events < 2 * MIN_EVENTS:
            continue
        try:
            fit = fits.fits[each.move] if isinstance(fits, CoxFits) else each.cox(cohort.sample, True).fit()
            outcomes += _cox_checks(each, fit, sandwich)
        except FitError:
            notes.append(f"the assumptions of {each.owner} are not tested: its Cox model has no maximum")
        if isinstance(fits, ParametricFits) and tests_baseline:
            outcomes += _baseline_check(each, fits.paths[each.move], fits.x(each.move), events, sandwich)
    rules = [NON_PROPORTIONAL_HAZARDS, INFORMATIVE_ENTRY] + [POOR_BASELINE] * tests_baseline
    return _verdicts(cohort.study, name, outcomes, rules) + Output(notes=notes)


def _cox_checks(exposure: Exposure, fit: CoxFit, sandwich: bool) -> Iterator[Outcome]:
    """Score tests of adding the time of entry, and of adding each covariate times the rank of time."""
    model, size = fit.model, len(fit.point.theta)
    events, covariates = model.counts.sum(), Covariates(model.basis)
    total, squares, count = exposure.spells.total(
        lambda each: (each.entry.sum(), each.entry @ each.entry, len(each.entry))
    )
    mean, spread = total / count, np.sqrt(max(squares / count - (total / count) ** 2, 1e-12 * squares / count)) or 1
    point = fit.point.extended(exposure.spells.derive(lambda each: (each.entry - mean) / spread))
    rank = (np.cumsum(model.counts) - model.counts / 2) / events - 0.5
    (score, own), (drift, cross), (_, outer) = point.moments([rank**0, rank, rank**2])
    information = meat = np.block([[own, cross], [cross.T, outer]])
    if sandwich:
        meat = point.scores([rank**0, rank]).total(lambda scores: scores @ scores.T)
    unit = np.eye(2 * size + 2)
    drifts = np.linalg.inv(covariates.to_coefficients).T @ unit[size + 1 : -1]
    drifts /= np.linalg.norm(drifts, axis=1, keepdims=True)
    wanted: list[tuple[Rule, str | None, Array]] = [(INFORMATIVE_ENTRY, None, unit[size : size + 1])]
    if size:
        wanted.append((NON_PROPORTIONAL_HAZARDS, None, unit[size + 1 : -1]))
    if size > 1:
        wanted += [
            (NON_PROPORTIONAL_HAZARDS, name, row[None]) for name, row in zip(covariates.names, drifts, strict=True)
        ]
    for rule, term, tested in wanted:
        test = score_test(np.append(score, drift), information, meat, unit[:size], tested)
        if test and events >= MIN_EVENTS * (test.df + 1):
            yield Outcome(rule, exposure.label, test, term)


def _baseline_check(exposure: Exposure, paths: Paths, x: Array, events: int, sandwich: bool) -> Iterator[Outcome]:
    """The score test of giving the baseline its own level in each of a few windows with equally many event times."""
    count, times = min(_WINDOWS, events // MIN_EVENTS - 1), exposure.event_times
    if count < 2:
        return
    windows = list(pairwise([0, *np.unique(times[len(times) * np.arange(1, count) // count]), np.inf]))
    level = np.append(paths.kernel.hazard.level, np.zeros(paths.kernel.basis.width - 1))
    # Each window's parameters are taken as its own. The model has their sum, and might add each window's level.
    fitted, tested = np.tile(np.eye(len(x)), len(windows)), np.kron(np.eye(len(windows)), level)
    _, scores, informations = zip(*(paths.sums(x, window) for window in windows), strict=True)
    information = np.zeros((tested.shape[1],) * 2)
    for at, block in enumerate(informations):
        information[at * len(x) : (at + 1) * len(x), at * len(x) : (at + 1) * len(x)] = block
    meat = information
    if sandwich:
        first, *others = (paths.scores(x, window) for window in windows)
        meat = first.total(lambda *parts: np.vstack(parts) @ np.vstack(parts).T, *others)
    if test := score_test(np.concatenate(scores), information, meat, fitted, tested):
        yield Outcome(POOR_BASELINE, exposure.label, test)


def _verdicts(study: Study, name: str, outcomes: Sequence[Outcome], rules: list[Rule]) -> Output:
    """The warnings and the table of an analysis's tests."""
    findings = []
    for rule in rules:
        whole = [each for each in outcomes if each.rule is rule and each.term is None]
        failed = [each for each in whole if each.test.p < LEVEL / len(whole)]
        places = [f"`{each.transition}` ({_evidence(each, outcomes)})" for each in failed]
        if places:
            message = f"in `{name}`, {_SAYS[rule]} for {' and '.join(places)}"
            findings.append(rule.finding(study, message, study.locate("analyses", name)))
    schema = {
        "analysis": str,
        "check": str,
        "transition": str,
        "term": str,
        "chi_squared": float,
        "df": int,
        "p": float,
    }
    rows = [(str(name), x.rule.name, x.transition, x.term, x.test.statistic, x.test.df, x.test.p) for x in outcomes]
    note = f"Score tests. One that is absent had nothing to test, or fewer than {MIN_EVENTS} (df + 1) events."
    table = Table("assumptions", "Checks of the assumptions", pl.DataFrame(rows, schema, orient="row"), note)
    return Output(audit=ran(rules, findings), tables=[table] if rows else [])


def _evidence(whole: Outcome, outcomes: Sequence[Outcome]) -> str:
    terms = [each for each in outcomes if each.term and (each.rule, each.transition) == (whole.rule, whole.transition)]
    worst = f", most of all for `{max(terms, key=lambda each: each.test.statistic).term}`" if terms else ""
    return (f"p = {whole.test.p:.1g}" if whole.test.p >= 1e-4 else "p < 0.0001") + worst
