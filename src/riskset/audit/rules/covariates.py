"""Whether each model and regime of a person-period study has its inputs, in the rows that need them."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from riskset.audit.checks import Check
from riskset.audit.damage import BROKEN_HISTORY, GAPPED, reads_history
from riskset.audit.rules.subjects import (
    MISSING_COVARIATE,
    VARYING_BASELINE,
    covariate_check,
    lacking,
)
from riskset.audit.rules.timing import is_timely
from riskset.cohort.periods.columns import (
    ELIGIBLE,
    LEVEL,
    OPEN,
    OTHERWISE,
    REACHED,
    UNRECORDED,
    at_risk,
    modelled,
    unknown,
)
from riskset.language.layout import DECIDES, FOLLOWED, at_first_row
from riskset.language.syntax import Node, column
from riskset.spec.periods.analyses import Cox, PooledLogistic, Recursion
from riskset.spec.periods.study import REGIME, PeriodStudy
from riskset.spec.study import Reading


def needs(study: PeriodStudy) -> Iterator[tuple[Reading, pl.Expr]]:
    """What each model reads, and the rows in which it needs it."""
    for name in study.weight_models:
        rows = pl.col(modelled(study, name))
        yield from ((reading, rows) for reading in study.model_readings(name))
    if study.data.cluster_order:
        yield Reading("the order of a cluster's decisions", (column(study.data.cluster_order),)), pl.col(DECIDES)
    for name, analysis in study.analyses.items():
        if not (reading := study.analysis_reading(name)):
            continue
        if isinstance(analysis, PooledLogistic | Cox):
            # Standardising reads every entered subject's baseline, whether or not the subject reaches the outcome.
            rows = pl.col(at_risk(study.events[0]))
            baseline = tuple(node for node in reading.nodes if not study.reads_treatment(node))
            yield (
                Reading(reading.owner, baseline, reading.before, marginal=True),
                pl.col(OPEN) & (pl.col(FOLLOWED) == 0),
            )
        else:
            assert isinstance(analysis, Recursion)
            rows = pl.col(REACHED) & ~pl.col(UNRECORDED)
            yield from _predicted(study, reading, analysis)
        yield reading, rows


def _predicted(study: PeriodStudy, reading: Reading, analysis: Recursion) -> Iterator[tuple[Reading, pl.Expr]]:
    """A recursion also predicts for those who are censored before their treatment."""
    losses = {study.place(name): at_risk(name) for name in study.censoring}
    losses |= {study.decision_place: REACHED} if study.treatment.missing == "censor" else {}
    for place, rows in losses.items():
        if place <= study.decision_place:
            yield replace(reading, nodes=study.known_before(analysis.formula, place).inputs), pl.col(rows)


def needed_nodes(study: PeriodStudy) -> list[tuple[str, Node, pl.Expr]]:
    return [
        (reading.owner, node, rows)
        for reading, rows in needs(study)
        if is_timely(study, reading)
        for node in reading.nodes
        if not (study.clones and REGIME in study.scope.columns(node))
    ]


def covariate_checks(study: PeriodStudy, periods: int) -> Iterator[Check]:
    for owner, node, rows in needed_nodes(study):
        yield covariate_check(owner, node, rows & ~_blamed_elsewhere(study, node))
    intact = ~pl.col(BROKEN_HISTORY) & ~(pl.col(REACHED) & pl.col(LEVEL).is_null())
    settled = (pl.col(ELIGIBLE) | ~pl.col(ELIGIBLE) & pl.col(OTHERWISE).is_not_null()).fill_null(False)
    for name, regime in study.regimes.items():
        reading = study.regime_reading(name)
        if is_timely(study, reading) and not (isinstance(regime, list) and len(regime) != periods):
            rows, message = pl.col(unknown(name)) & intact & settled, f"{reading.owner} needs a value that is empty"
            yield Check(MISSING_COVARIATE, rows, message, study.locate("regimes", name), screen=unknown(name))


def _blamed_elsewhere(study: PeriodStudy, node: Node) -> pl.Expr:
    """The rows in which another error explains why a node has no value."""
    uses, reached = study.scope.uses(node), pl.col(REACHED)
    causes = [pl.col(GAPPED) & reads_history(study, node)]
    if any(use.column == study.treatment.column for use in uses):
        causes.append(pl.col(BROKEN_HISTORY))
    if any(study.is_treatment(use) and use.current for use in uses):
        causes.append(reached & pl.col(LEVEL).is_null())
    if set(study.scope.columns(node)) & set(study.scope.columns(study.decision)):
        causes.append(reached & pl.col(ELIGIBLE).is_null())
    baseline = uses and all(use.column in study.timing.baseline and not use.history for use in uses)
    if baseline and VARYING_BASELINE.stops(study):
        causes.append(~at_first_row(pl.col(lacking(node))))
    return pl.any_horizontal(causes)
