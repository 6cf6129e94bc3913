"""Treatment and censoring models, each on its own risk set, and the probability that they give to what was observed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from riskset import progress
from riskset.cohort.periods.cohort import Cohort
from riskset.cohort.periods.columns import LEVEL, PERIOD, modelled
from riskset.cohort.sample import Sample
from riskset.data.parts import Parts
from riskset.errors import listing
from riskset.estimators.output import Output, Remarks
from riskset.estimators.periods.rows import Rows, cells, inputs_of, numbered, rows_where
from riskset.language.formula import MAX_COLUMNS, Formula
from riskset.language.layout import INDEX, SUBJECT
from riskset.language.values import show
from riskset.models.basis import Basis
from riskset.models.matrix import Matrix
from riskset.models.problem import Problem
from riskset.models.regression import Fit, Regression, Response
from riskset.models.resamples import Resampler
from riskset.numerics.arrays import Array
from riskset.numerics.families import LINKS, Multinomial
from riskset.results import estimates
from riskset.spec.periods.study import PeriodStudy

Chances = dict[tuple[str, bool], Array]
"""For a column's model (False) or numerator (True): the probability of what each row of a part recorded, and 1 outside
the risk set. (resamples, rows)."""
Piece = tuple[Rows, Matrix, Response]
"""One part's share of a stratum."""
_Key = tuple[int | None, object]
"""A stratum's period and `by` value."""


@dataclass(frozen=True)
class Stratum:
    """One regression: a whole model, or its share for one period or value of `by`."""

    column: str
    numerator: bool
    rows: Parts[Rows]
    problem: Problem
    fit: Fit
    probabilities: Parts[Array]

    @cached_property
    def resampler(self) -> Resampler:
        return Resampler(self.problem, self.fit)


@dataclass(frozen=True)
class Probabilities:
    """The weight models, fitted to the sample or to a batch of its resamples."""

    cohort: Cohort
    sample: Sample
    strata: Sequence[Stratum]
    """Always the fits to the original sample."""
    chances: Parts[Chances]
    failed: Array
    """The resamples in which a model did not converge."""

    @cached_property
    def pieces(self) -> Parts[tuple[Piece, ...]]:
        """Each part's share of every stratum."""
        shares = [parts for each in self.strata for parts in (each.rows, each.problem.matrices, each.problem.responses)]
        return self.cohort.rows.derive(lambda _, *flat: tuple(zip(*[iter(flat)] * 3, strict=True)), *shares)

    def resampled(self, sample: Sample, models: bool, numerators: bool) -> "Probabilities":
        """Fitted again, leaving out what is not needed."""
        strata = [each for each in self.strata if (numerators if each.numerator else models)]
        found, failed = [], np.zeros(sample.size, bool)
        for stratum in strata:
            fit = stratum.resampler.refit(sample)
            lost = np.isnan(fit.theta).any(axis=1, keepdims=True)
            # A stratum that a resample leaves empty needs no fit.
            failed |= np.ravel(lost) & (fit.weight > 0)
            found.append(stratum.resampler.probabilities(np.where(lost, stratum.fit.theta, fit.theta)))
        return Probabilities(self.cohort, sample, strata, _chances(self.cohort, strata, found), failed)


def fit_probabilities(cohort: Cohort) -> tuple[Probabilities, Output]:
    study, output = cohort.study, Output()
    strata: list[Stratum] = []
    for column, models in study.weight_models.items():
        groups, tallies = cohort.rows.derive_and_total(partial(_split, study, column))
        if models.by and len({value for _, value in tallies}) > MAX_COLUMNS:
            raise models.by.refuse(f"`{models.by.text}` has over {MAX_COLUMNS:,} values", "group them, or drop `by`")
        varied = {key: groups.derive(partial(_rows_of, key)) for key in sorted(tallies) if (tallies[key] > 0).sum() > 1}
        if skipped := [key for key in sorted(tallies) if key not in varied]:
            where = _where(cohort, column, skipped)
            output += Output(notes=[f"`{column}` never varies{where}, so its probability is 1 and no model is fitted"])
        for numerator, formula in ((False, models.model), (True, models.numerator)):
            if formula:
                fitted, said = _fit_model(cohort, column, numerator, formula, varied, sum(map(sum, tallies.values())))
                strata, output = strata + fitted, output + said
    found = [each.probabilities for each in strata]
    return Probabilities(cohort, cohort.sample, strata, _chances(cohort, strata, found), np.zeros(1, bool)), output


def _response(study: PeriodStudy, column: str) -> tuple[str, str, Sequence[str]]:
    """A model's risk set, the column of its level numbers, and the levels."""
    rows = modelled(study, column)
    return (rows, LEVEL, study.treatment.levels) if column == study.treatment.column else (rows, column, "01")


def _split(study: PeriodStudy, column: str, frame: pl.DataFrame) -> tuple[dict[_Key, Rows], dict[_Key, Array]]:
    """The rows of each stratum, and how many have each level."""
    models, (risk_set, response, levels) = study.weight_models[column], _response(study, column)
    rows = rows_where(frame, pl.col(risk_set))
    groups: dict[_Key, Rows] = {(None, None): rows}
    if models.by or not models.pooled:
        keys = {"period": None if models.pooled else PERIOD, "by": models.by.key if models.by else None}
        table = frame.select(row=INDEX, **keys)[numbered(rows, frame)]
        split = table.partition_by(*keys, as_dict=True).items()
        groups = {(period, value): each["row"].to_numpy() for (period, value), each in split}
    y = frame[response].cast(pl.Int8, strict=False).fill_null(0).to_numpy()
    return groups, {
        key: np.array([np.count_nonzero(y[at] == k) for k in range(len(levels))]) for key, at in groups.items()
    }


def _rows_of(key: _Key, groups: dict[_Key, Rows]) -> Rows:
    return groups.get(key, np.zeros(0, np.uint32))


def _fit_model(
    cohort: Cohort, column: str, numerator: bool, formula: Formula, groups: dict[_Key, Parts[Rows]], size: int
) -> tuple[list[Stratum], Output]:
    study, name = cohort.study, cohort.study.model_name(column) + ".numerator" * numerator
    (_, response, levels), owner = _response(study, column), list(study.model_readings(column))[numerator].owner
    family = LINKS[study.weight_models[column].link] if len(levels) == 2 else Multinomial

    def respond(frame: pl.DataFrame, rows: Rows) -> Response:
        return Response(cells(frame, response, rows).astype(np.int8, copy=False)[None], cells(frame, SUBJECT, rows))

    strata: list[Stratum] = []
    found = [estimates(name, "rows", size, scale="count")]
    remarks: Remarks[_Key] = Remarks(study, owner, formula, partial(_where, cohort, column))
    with progress.step(f"Fitting {owner}", len(groups) if len(groups) > 1 else None) as advance:
        for key, rows in groups.items():
            inputs = cohort.rows.derive(lambda frame, at: inputs_of(frame, formula.inputs, at), rows)
            basis, matrices = Basis.learn(owner + _where(cohort, column, [key]), formula, inputs)
            regression = Regression(basis, family, len(levels) - 1)
            problem = Problem(
                regression,
                matrices,
                cohort.rows.derive(respond, rows),
                cohort.sample,
                like=strata[-1].fit if strata and not study.weight_models[column].by else None,
            )
            strata.append(Stratum(column, numerator, rows, problem, *problem.solve_for_probabilities()))
            found += _coefficients(cohort, name, key, levels, strata[-1])
            remarks.add(key, basis, strata[-1].fit.coefficients)
            advance(1)
    total = sum(float(each.fit.log_likelihood[0]) for each in strata)
    return strata, Output([*found, estimates(name, "log_likelihood", total, scale="count")]) + remarks.output()


def _coefficients(
    cohort: Cohort, name: str, key: _Key, levels: Sequence[str], stratum: Stratum
) -> Iterator[pl.DataFrame]:
    fit, basis, data = stratum.fit, stratum.fit.regression.basis, cohort.study.data
    time, by = None if key[0] is None else cohort.grid.times[key[0]], None if key[1] is None else show(key[1])
    errors = fit.errors(stratum.problem.covariance(fit, sandwich=bool(data.cluster or data.weight)))
    groups = [by] if len(levels) == 2 else [level if by is None else f"{by}:{level}" for level in levels[1:]]
    terms, labels = basis.names * len(groups), [group for group in groups for _ in basis.names]
    yield estimates(name, "coefficient", fit.coefficients, errors, term=terms, group=labels, time=time)
    if key != (None, None):
        yield estimates(name, "rows", basis.size, group=by, time=time, scale="count")
        yield estimates(name, "log_likelihood", fit.log_likelihood, group=by, time=time, scale="count")


def _where(cohort: Cohort, column: str, keys: Sequence[_Key]) -> str:
    """Some strata, as the end of a sentence."""
    models = cohort.study.weight_models[column]
    names = [f"`{cohort.study.timing.index}`"] * (not models.pooled) + [
        f"`{models.by.text}`" for _ in [models.by] if models.by
    ]
    values = [[None if period is None else cohort.grid.times[period], value] for period, value in keys]
    shown = [", ".join(show(each) for each in pair if each is not None) for pair in values]
    return f" where {' and '.join(names)} {'are' if len(names) > 1 else 'is'} {listing(shown)}" if names else ""


def _chances(cohort: Cohort, strata: Sequence[Stratum], found: Sequence[Parts[Array]]) -> Parts[Chances]:
    """Each stratum's probabilities, put in their rows."""
    keys = [(each.column, each.numerator) for each in strata]

    def place(frame: pl.DataFrame, *shares: Any) -> Chances:
        chances: Chances = {}
        for key, rows, values in zip(keys, shares, shares[len(keys) :], strict=False):
            if isinstance(rows, slice):
                chances[key] = values
                continue
            if key not in chances:
                chances[key] = np.ones((len(values), frame.height), values.dtype)
            chances[key][:, rows] = values
        return chances

    return cohort.rows.derive(place, *(each.rows for each in strata), *found)
