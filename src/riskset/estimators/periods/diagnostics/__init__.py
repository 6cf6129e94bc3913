"""Checks of the fitted models against the data. The warnings never depend on whether a page is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from riskset.audit.findings import not_run
from riskset.audit.rules.diagnostics import DEPENDENT_ASSIGNMENTS, POOR_CALIBRATION
from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.periods.columns import LEVEL, PERIOD
from riskset.cohort.periods.factors import candidates
from riskset.cohort.sample import Units
from riskset.estimators.output import Output
from riskset.estimators.periods.diagnostics import balance, calibration, dependence
from riskset.estimators.periods.diagnostics.decisions import Reader
from riskset.estimators.periods.hazard import Hazard
from riskset.estimators.periods.method import Weighted
from riskset.estimators.periods.probabilities import Chances, Piece
from riskset.estimators.periods.rows import cells
from riskset.estimators.periods.weights import Copies
from riskset.models.matrix import Matrix
from riskset.models.regression import Response
from riskset.numerics.arrays import Array, ratio
from riskset.numerics.families import expit
from riskset.results import Table


def diagnose_weights(weighted: Weighted, for_page: bool) -> Output:
    probabilities = weighted.probabilities
    cohort, study = probabilities.cohort, probabilities.cohort.study
    if not study.treatment.model:
        return Output(audit=not_run([POOR_CALIBRATION, DEPENDENT_ASSIGNMENTS], "there is no treatment model"))
    reader, periods, clustered = Reader.of(probabilities), cohort.grid.size, bool(study.data.cluster)
    inputs = candidates(study) if for_page else {}

    def tally(frame: pl.DataFrame, chances: Chances, pieces: Sequence[Piece], units: Units) -> dict[str, Any]:
        decisions = reader(frame, chances, pieces, units)
        sums: dict[str, Any] = {"calibration": calibration.tally(periods, decisions)}
        sums |= {"dependence": dependence.tally(frame, decisions, units)} if clustered else {}
        return sums | ({"balance": balance.tally(inputs, periods, frame, decisions)} if inputs else {})

    sums = cohort.rows.total(tally, probabilities.chances, probabilities.pieces, cohort.sample.units)
    audit = calibration.audit_calibration(cohort, sums["calibration"])
    tables = calibration.calibration_tables(cohort, sums["calibration"]) if for_page else []
    tables += [balance.balance_table(cohort, inputs, sums["balance"])] if inputs else []
    if clustered:
        found, table = dependence.dependence(study, sums["dependence"])
        audit, tables = audit + found, [*tables, table] if for_page else []
    else:
        audit += not_run([DEPENDENT_ASSIGNMENTS], "the study names no cluster")
    return Output(audit=audit, tables=[table for table in tables if table.frame.height])


def diagnose_hazard(cohort: Cohort, label: str, hazard: Hazard, for_page: bool) -> Output:
    """Weighted observed and fitted hazards, by time and by regime, or else by that period's treatment."""
    if not for_page:
        return Output()
    study, fit, weighting = cohort.study, hazard.fit, hazard.weights.weighting
    treated = study.place(weighting.column) > study.decision_place
    levels = [f"{study.treatment.column} = {level}" for level in study.treatment.levels] if treated else ["all"]
    groups = list(map(str, weighting.regimes or levels))
    size = len(groups) * cohort.grid.size

    def tally(frame: pl.DataFrame, copies: Copies, matrix: Matrix, response: Response, units: Units) -> Array:
        group = cells(frame, LEVEL, copies.rows) if treated and not weighting.regimes else copies.regime
        cell = group.astype(np.intp) * (size // len(groups)) + cells(frame, PERIOD, copies.rows)
        weight = units.sampling[response.subject] * (1 if response.weight is None else response.weight[0])
        fitted = expit(fit.regression.predict(fit.theta, matrix)[0, 0])
        terms = None, response.y[0], weight, weight * response.y[0], weight * fitted
        return np.array([np.bincount(cell, x, size) for x in terms], float)

    shares = hazard.weights.copies, hazard.problem.matrices, hazard.problem.responses, cohort.sample.units
    rows, events, weight, observed, fitted = cohort.rows.total(tally, *shares)
    columns = {
        "analysis": str(label),
        "group": np.repeat(groups, cohort.grid.size),
        "time": np.tile(cohort.grid.times, len(groups)),
        "rows": rows.astype(int),
        "events": events.astype(int),
        "observed": ratio(observed, weight),
        "fitted": ratio(fitted, weight),
    }
    note = "Both are weighted. A steady gap calls for more terms in time or treatment history."
    return Output(
        tables=[Table("hazard_fit", "Observed and fitted hazards", pl.DataFrame(columns).filter(rows > 0), note)]
    )
