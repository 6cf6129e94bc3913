"""A regression's rows counted into a table, where they take few distinct values. Those of most numerators do.

One side of the table is a subject's kind: the features that never change within it. The other is a row's pattern: the
remaining features, which must be whole numbers, and the response. A fit to the cells, weighted by their counts, has the
same likelihood as a fit to the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from operator import itemgetter

import numpy as np

from riskset.cohort.sample import Sample, Units
from riskset.data.parts import Parts
from riskset.models.basis import STRIDE
from riskset.models.matrix import Feature, Matrix
from riskset.models.regression import Response
from riskset.models.split import LEAST_RUN
from riskset.numerics.arrays import Array, distinct_columns, run_starts

_MOST_CELLS, _MOST_CODES = 1 << 20, 1 << 22


@dataclass(frozen=True)
class Cells:
    """The cells that have rows."""

    matrix: Matrix
    response: Response
    _filled: Array
    """For each cell of the whole table."""
    _of_row: Parts[Array]

    def spread(self, values: Array) -> Parts[Array]:
        """From (1, cells) to each part's (1, rows)."""
        table = np.zeros((1, len(self._filled)))
        table[:, self._filled] = values
        return self._of_row.derive(lambda cell: np.asarray(table.take(cell, axis=1)))


@dataclass(frozen=True)
class _Coded:
    """One part's rows. Kinds and patterns are columns of numbers, which mean the same in every part."""

    kinds: Array
    kind: Array
    """Of each subject."""
    lengths: Array
    patterns: Array
    pattern: Array
    """Of each row."""


def tabulated(matrices: Parts[Matrix], responses: Parts[Response], sample: Sample, rows: int) -> Cells | None:
    """None unless the table is small beside the rows. A trial on the first part spares most others a pass."""
    trial = matrices.every(len(matrices)).derive(_trial, responses.every(len(matrices)))
    empty, fixed = next(trial.each(itemgetter(2, 3)))
    for some, their_responses in ((trial.derive(itemgetter(0)), trial.derive(itemgetter(1))), (matrices, responses)):
        coded = some.derive(partial(_code, fixed), their_responses)
        sides = list(coded.each(lambda each: (each.kinds, each.patterns) if each else ()))
        if not all(sides):
            return None
        kinds, patterns = (distinct_columns(np.hstack(side))[0] for side in zip(*sides, strict=True))
        if kinds.shape[1] * patterns.shape[1] > min(rows // 3, 2 * rows // len(matrices), _MOST_CELLS):
            return None
    of_row, weights = coded.derive_and_total(partial(_count, kinds, patterns, sample.uniform), responses, sample.units)
    kind, pattern = np.divmod(np.flatnonzero(filled := weights > 0), patterns.shape[1])
    numbers = {True: iter(kinds[:, kind]), False: iter(patterns[:, pattern])}
    features = tuple(_feature(each, numbers[same]) for each, same in zip(empty.features, fixed, strict=True))
    response = Response(next(numbers[False]).astype(np.int8)[None], kind, weights[None, filled].astype(float))
    return Cells(replace(empty, size=len(kind), features=features), response, filled, of_row)


def _trial(matrix: Matrix, response: Response) -> tuple[Matrix, Response, Matrix, list[bool]]:
    """Some of the rows; none of them; and whether each feature seems fixed."""
    long = matrix.size >= LEAST_RUN * len(run_starts(response.subject))
    rows, response = response.thinned(STRIDE)
    matrix, empty = matrix.taken(rows), matrix.taken(np.arange(0))
    starts = run_starts(response.subject)
    return matrix, response, empty, [long and each.is_fixed(starts) for each in matrix.features]


def _code(fixed: Sequence[bool], matrix: Matrix, response: Response) -> _Coded | None:
    steady = [each for each, same in zip(matrix.features, fixed, strict=True) if same]
    varying = [each for each, same in zip(matrix.features, fixed, strict=True) if not same] + [Feature(response.y)]
    if not all(each.values.dtype.kind in "iu" and each.values.size == each.values.shape[-1] for each in varying):
        return None
    values = [each.taken(slice(None)).values.ravel() for each in varying]
    ends = [(int(x.min()), int(x.max())) if len(x) else (0, 0) for x in values]
    spans = [high - low + 1 for low, high in ends]
    if prod(spans) > _MOST_CODES:
        return None
    starts = run_starts(response.subject)
    if not all(each.is_fixed(starts) for each in steady):
        return None
    code = np.zeros(matrix.size, np.int32)
    for x, (low, _), span in zip(values, ends, spans, strict=True):
        code *= span
        code += np.subtract(x, low, dtype=np.int64) if low else x
    codes, pattern = _numbered(code.astype(np.intp), prod(spans))
    digits = (digit + low for digit, (low, _) in zip(np.unravel_index(codes, spans), ends, strict=True))
    patterns = [
        Feature(x if each.table is not None else x[None], each.table) for each, x in zip(varying, digits, strict=True)
    ]
    kinds = distinct_columns(_numbers([each.taken(starts) for each in steady], len(starts)))
    return _Coded(*kinds, np.diff(starts, append=matrix.size), _numbers(patterns, len(codes)), pattern)


def _numbered(code: Array, size: int) -> tuple[Array, Array]:
    """What `np.unique` gives with the inverse, by tables and not by sorting."""
    seen = np.zeros(size, bool)
    seen[code] = True
    codes = np.flatnonzero(seen)
    numbers = np.empty(size, np.min_scalar_type(len(codes)))
    numbers[codes] = np.arange(len(codes))
    return codes, numbers.take(code)


def _count(
    kinds: Array, patterns: Array, uniform: bool, coded: _Coded | None, response: Response, units: Units
) -> tuple[Array, Array]:
    """Each row's cell, and each cell's weight."""
    assert coded
    cell = (_places(coded.kinds, kinds)[coded.kind] * patterns.shape[1]).astype(np.int32).repeat(coded.lengths)
    cell += _places(coded.patterns, patterns).astype(np.int32).take(coded.pattern)
    weight = None if response.weight is None else response.weight[0]
    if not uniform:
        weight = units.weights[0].take(response.subject) * (1 if weight is None else weight)
    return cell, np.bincount(cell, weight, kinds.shape[1] * patterns.shape[1])


def _places(some: Array, every: Array) -> Array:
    return distinct_columns(np.hstack([every, some]))[1][every.shape[1] :]


def _numbers(features: Sequence[Feature], size: int) -> Array:
    """A factor's level, or else a feature's columns."""
    rows = (each.values if each.is_factor else each.columns(slice(None), 0) for each in features)
    return np.vstack([np.empty((0, size)), *rows])


def _feature(like: Feature, numbers: Iterator[Array]) -> Feature:
    if like.is_factor:
        return Feature(next(numbers).astype(np.int16), like.table)
    return Feature(np.array([next(numbers) for _ in like.columns(slice(0), 0)]))
