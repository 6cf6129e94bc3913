"""Inverse probability weights: the product of the factors that come before a moment, capped if the study says so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from riskset.cohort.periods.columns import PERIOD, at_risk, followers, free
from riskset.cohort.sample import Units
from riskset.data.parts import Parts
from riskset.data.quantiles import Ranked, quantiles, ranked
from riskset.estimators.periods.probabilities import Chances, Probabilities
from riskset.estimators.periods.rows import Rows, cells, numbered, picked, rows_where, subject_starts
from riskset.language.layout import SUBJECT
from riskset.numerics.arrays import Array, cumulate
from riskset.spec.periods.study import PeriodStudy

_LARGEST_LOG = 70.0


@dataclass(frozen=True)
class Copies:
    """One part's rows of an analysis. With regimes, a row comes once for each that it follows."""

    rows: Rows
    regime: Array
    """Each copy's regime, by its number in the analysis; all 0 without regimes."""

    def cells(self, frame: pl.DataFrame, periods: int) -> Array:
        """Each copy's place in a table of regimes by periods."""
        cell = cells(frame, PERIOD, self.rows).astype(np.intp)
        return np.asarray(cell + self.regime * np.intp(periods) if self.regime.any() else cell)


@dataclass(frozen=True)
class Weighting:
    """The rows of a column's risk set, with numerators; or, with regimes, their followers, without numerators."""

    study: PeriodStudy
    column: str | None
    regimes: Sequence[str] = ()
    since: int = 0
    """The first period that is used."""

    def copies(self, frame: pl.DataFrame) -> Copies:
        flags = [followers(self.study, name, self.column) for name in self.regimes] or [pl.col(at_risk(self.column))]
        groups = [rows_where(frame, flag & (pl.col(PERIOD) >= self.since) if self.since else flag) for flag in flags]
        if len(groups) == 1:
            return Copies(
                groups[0], np.zeros(frame.height if isinstance(groups[0], slice) else len(groups[0]), np.uint8)
            )
        lists = [numbered(rows, frame).astype(np.uint32) for rows in groups]
        rows = np.concatenate(lists)
        order = np.argsort(rows, kind="stable")
        numbers = np.arange(len(lists), dtype=np.min_scalar_type(len(lists)))
        return Copies(rows[order], np.repeat(numbers, list(map(len, lists)))[order])

    def alike(self) -> Iterator[tuple[str | None, list[int]]]:
        """The regimes that share their weights, by number, and the one that says where treatment is free, if any."""
        if fixed := [at for at, name in enumerate(self.regimes or [""]) if not self.study.leaves_free(name)]:
            yield None, fixed
        yield from ((name, [at]) for at, name in enumerate(self.regimes) if at not in fixed)

    def weights(self, frame: pl.DataFrame, copies: Copies, chances: Chances) -> Array:
        """(resamples, copies), before truncation and sampling weights."""
        place, found = self.study.place(self.column), None
        for name, numbers in self.alike():
            exempt = frame[free(name)].to_numpy() if name else False
            weights = running_weights(self.study, frame, chances, place, not self.regimes, exempt)
            weights = picked(weights, copies.rows)
            found = weights if found is None else np.where(np.isin(copies.regime, numbers), weights, found)
        assert found is not None
        return found


def running_weights(
    study: PeriodStudy, frame: pl.DataFrame, chances: Chances, place: int, stabilised: bool, exempt: Array | bool
) -> Array:
    """Every row's weight just before a place in its period. Where `exempt`, the treatment's factor is 1."""
    treatment, starts = study.treatment.column, subject_starts(frame)
    used = [key for key in chances if (stabilised or not key[1]) and (key[0] != treatment or exempt is not True)]
    later = [key for key in used if study.place(key[0]) >= place]

    def factor(keys: Sequence[tuple[str, bool]], member: int) -> Array:
        product = np.ones(frame.height, np.result_type(np.float32, *(chances[key] for key in keys)))
        for key in keys:
            chance = chances[key][member]
            chance = np.where(exempt, 1, chance) if key[0] == treatment and exempt is not False else chance
            (np.multiply if key[1] else np.divide)(product, chance, out=product)
        return product

    weights = np.empty((max(map(len, chances.values()), default=1), frame.height))
    with np.errstate(all="ignore"):
        for member, own in enumerate(weights):
            _multiply_up(factor(used, member), factor(later, member) if later else None, starts, own)
    return weights


def _multiply_up(factors: Array, later: Array | None, starts: Array, out: Array) -> None:
    """Each subject's running product of `factors`, less the share of each row's own that comes `later`."""
    out[:] = factors
    cumulate(out, starts, np.multiply)
    if later is not None:
        out /= later
    if out.min(initial=1) > np.exp(-_LARGEST_LOG) and out.max(initial=1) < np.exp(_LARGEST_LOG):
        return
    # Logarithms take three times as long, but keep one subject's overflow from the next. A resample can rule out what
    # happened to someone whom it leaves out, whose weight must stay finite.
    log = partial(np.nan_to_num, posinf=100, neginf=-100)
    out[:] = log(np.log(factors))
    cumulate(out, starts)
    np.exp(np.minimum(out if later is None else out - log(np.log(later)), _LARGEST_LOG), out=out)


@dataclass(frozen=True)
class Weights:
    """A weighting of every part."""

    weighting: Weighting
    copies: Parts[Copies]
    raw: Parts[Array]
    values: Parts[Array]
    """`raw` within `limits`."""
    limits: Array
    """The lowest and highest weight allowed in each resample, (2, resamples, 1)."""


def weigh(
    probabilities: Probabilities,
    weighting: Weighting,
    copies: Parts[Copies] | None = None,
    limits: Array | None = None,
    most: float = np.inf,
) -> Weights:
    """`limits` are those of the outcome's weights; without them these are the outcome's. `most` is a further cap."""
    rows = probabilities.cohort.rows
    copies = copies or rows.derive(weighting.copies)
    raw = rows.derive(weighting.weights, copies, probabilities.chances)
    bounds = np.minimum(_limits(probabilities, copies, raw) if limits is None else limits, most)
    capped = (bounds[0] > 0).any() or np.isfinite(bounds[1]).any()
    return Weights(
        weighting, copies, raw, raw.derive(lambda w: np.clip(w, bounds[0], bounds[1])) if capped else raw, bounds
    )


def _limits(probabilities: Probabilities, copies: Parts[Copies], raw: Parts[Array]) -> Array:
    cohort, sample = probabilities.cohort, probabilities.sample
    if not (levels := cohort.study.weights.truncate):
        return np.array([0, np.inf]).reshape(2, 1, 1)
    original = sample.original

    def limits(member: int) -> Array:
        def ranks(weights: Array, frame: pl.DataFrame, used: Copies, units: Units) -> Ranked:
            values = weights[min(member, len(weights) - 1)]
            return ranked(values, None if original else units.counts[member, cells(frame, SUBJECT, used.rows)])

        return quantiles(raw.derive(ranks, cohort.rows, copies, sample.units), levels)

    # Weights of other moments can lie beyond these, and a quantile of 0 or 1 is to cap none of them.
    found = np.where(np.equal(levels, [0, 1]), [0, np.inf], list(map(limits, range(sample.size))))
    return found.T[:, :, None]


def weigh_endpoints(
    probabilities: Probabilities,
    weightings: Sequence[Weighting],
    copies: Sequence[Parts[Copies]] = (),
    outcome: Weights | None = None,
) -> list[Weights]:
    """The weights of the outcome, unless they are given, and of the competing event.

    The two are capped at the same limits, unless a factor between them makes them different weights.
    """
    known = dict(zip((each.column for each in weightings), copies, strict=False))
    (own,) = (each for each in weightings if each.column == each.study.outcome_column)
    study, outcome = own.study, outcome or weigh(probabilities, own, known.get(own.column))
    first, last = (study.place(study.endpoints[at]) for at in (0, -1))
    limits = None if any(first < study.place(name) < last for name in study.weight_models) else outcome.limits
    return [
        outcome if each is own else weigh(probabilities, each, known.get(each.column), limits) for each in weightings
    ]
