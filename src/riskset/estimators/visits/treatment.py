"""f(a | x): the treatment model, and the overlap between arms that it shows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from riskset.audit.findings import ran
from riskset.audit.rules.visits_fitted import POOR_OVERLAP
from riskset.cohort.visits.cohort import Cohort
from riskset.cohort.visits.schedule import ARM, VISIT
from riskset.data.parts import Parts
from riskset.estimators.output import Output, remarks
from riskset.estimators.visits.columns import inputs_of
from riskset.language.formula import Formula
from riskset.models.basis import Basis
from riskset.models.matrix import Matrix
from riskset.models.problem import Problem
from riskset.models.regression import Regression, Response
from riskset.numerics.arrays import Array
from riskset.numerics.families import Logit, Multinomial
from riskset.results import Table, estimates

_BINS = 20


@dataclass(frozen=True)
class TreatmentFit:
    output: Output
    probabilities: Parts[Array]
    """Of each arm, (arms, subjects)."""


def fit_treatment(cohort: Cohort, formula: Formula) -> TreatmentFit:
    study, arms, others = cohort.study, cohort.arms, len(cohort.arms) - 1
    inputs = cohort.rows.derive(partial(inputs_of, study, formula, pl.col(VISIT) == 0))
    basis, matrices = Basis.learn("the treatment model", formula, inputs)
    regression = Regression(basis, Logit if others == 1 else Multinomial, others)
    problem = Problem(regression, matrices, cohort.rows.derive(_assigned), cohort.sample)
    fit = problem.solve()
    errors = fit.errors(problem.covariance(fit, bool(study.data.cluster or study.data.weight)))
    groups = [arm for arm in arms[1:] for _ in basis.names] if others > 1 else None
    rows = [
        estimates("treatment", "coefficient", fit.coefficients, errors, term=basis.names * others, group=groups),
        estimates("treatment", "rows", basis.size, scale="count"),
        estimates("treatment", "log_likelihood", fit.log_likelihood),
    ]

    def chances(matrix: Matrix) -> Array:
        eta = np.vstack([np.zeros(matrix.size), regression.predict(fit.theta, matrix)[0]])
        return np.asarray(np.exp(eta - np.logaddexp.reduce(eta, axis=0)))

    probabilities = matrices.derive(chances)
    output = replace(remarks(study, basis, fit.coefficients), estimates=rows)
    return TreatmentFit(output + _overlap(cohort, probabilities, problem.responses), probabilities)


def _assigned(frame: pl.DataFrame) -> Response:
    arm = frame[ARM].filter(frame[VISIT] == 0).to_numpy()
    return Response(arm[None], np.arange(len(arm)))


def _overlap(cohort: Cohort, probabilities: Parts[Array], assigned: Parts[Response]) -> Output:
    study, arms, subjects = cohort.study, cohort.arms, cohort.sample.subjects
    shares = probabilities.total(lambda p: p.sum(axis=1)) / subjects

    def tally(p: Array, given: Response) -> tuple[int, Array]:
        cells = given.y[0].astype(int) * _BINS + np.minimum(p * _BINS, _BINS - 1).astype(int)
        counts = np.array([np.bincount(each, minlength=len(arms) * _BINS) for each in cells])
        return int((p < shares[:, None] / 20).any(axis=0).sum()), counts

    rare, counts = probabilities.total(tally, assigned)
    of, arm, low = np.indices((len(arms), len(arms), _BINS)).reshape(3, -1)
    labels = pl.Series(arms)
    cells = {"probability_of": labels[of], "arm": labels[arm], "lower": low / _BINS, "upper": (low + 1) / _BINS}
    frame = pl.DataFrame(cells | {"subjects": counts.ravel()}).filter(pl.Series(of) >= (len(arms) == 2))
    message = f"{rare:,} of {subjects:,} subjects have almost no chance of some arm"
    found = [POOR_OVERLAP.finding(study, message, study.locate("treatment", "model"))] * (rare > 0.02 * subjects)
    table = Table("overlap", "Subjects of each arm by their probability of treatment", frame)
    return Output(audit=ran([POOR_OVERLAP], found), tables=[table])
