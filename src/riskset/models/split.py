"""A design matrix split into the terms that change within a subject and those that do not, such as baseline ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from riskset.language.layout import SUBJECT
from riskset.models.columns import BySubject, Columns
from riskset.models.matrix import Feature, Inputs, Matrix, block_rows
from riskset.numerics.arrays import Array, run_starts

LEAST_RUN = 8
"""With fewer rows a subject than this, little is saved by looking at each subject once."""
_MANY_ROWS = 20_000
_LONGEST_RUN = 20_000
"""A block holds whole subjects."""


@dataclass(frozen=True)
class Split(Matrix):
    varying: Matrix
    fixed: Matrix
    """With a row for each subject."""
    edges: Array
    """Each subject's first row, and then the number of rows."""
    is_fixed: Array
    """For each column."""

    def columns(
        self, batch: int = 1, dtype: type = np.float64, cuts: Sequence[int] = ()
    ) -> Iterator[tuple[slice, Columns]]:
        assert not cuts
        width = self.varying.width + self.fixed.width * self.fixed.size // self.size
        count = -(-self.size // block_rows(width, batch, dtype))
        subjects = np.unique(np.searchsorted(self.edges, np.arange(count + 1) * self.size // count))
        blocks = self.varying.blocks(batch, dtype, self.edges[subjects].tolist())
        for (rows, x), (own, fixed) in zip(blocks, self.fixed.columns(batch, dtype, subjects.tolist()), strict=True):
            edges = self.edges[own.start : own.stop + 1] - rows.start
            yield rows, BySubject(x, fixed, edges[:-1], edges[1:] - edges[:-1], self.is_fixed)


def by_subject(matrix: Matrix, inputs: Inputs) -> Matrix:
    """The matrix of `inputs`, split if that pays. The values decide what is fixed, whatever the study declares."""
    if matrix.size < _MANY_ROWS or SUBJECT not in inputs.frame:
        return matrix
    starts = run_starts(inputs.frame[SUBJECT].to_numpy())
    edges = np.append(starts, inputs.frame.height)
    if inputs.index is not None:
        edges = np.unique(np.searchsorted(inputs.index, edges.astype(inputs.index.dtype)))
    if matrix.size < LEAST_RUN * (len(edges) - 1) or np.diff(edges).max() > _LONGEST_RUN:
        return matrix
    constant = [
        each.is_fixed(edges[:-1]) if each.index is None else replace(each, index=None).is_fixed(starts)
        for each in matrix.features
    ]
    is_fixed = np.array([all(constant[number] for number, _ in term) for term in matrix.terms], bool)
    varying = matrix.with_terms(~is_fixed)
    if not 0 < varying.width < min(matrix.width - 1, 0.8 * matrix.width) or varying.large_factor() is not None:
        return matrix
    features = matrix.features if inputs.index is None else _gathered(matrix.features, constant, inputs.index)
    firsts = replace(matrix, features=features).taken(edges[:-1])
    halves = replace(varying, features=features), firsts.with_terms(is_fixed)
    return Split(matrix.size, matrix.width, features, matrix.terms, *halves, edges, is_fixed.repeat(matrix.widths()))


def _gathered(features: Sequence[Feature], constant: Sequence[bool], index: Array) -> tuple[Feature, ...]:
    """Changing values that are no larger than their index may as well be kept in its place."""
    index = index.astype(np.intp)
    return tuple(
        each if same or each.index is None or each.values[..., 0].nbytes > 4 else replace(each, index=None).taken(index)
        for each, same in zip(features, constant, strict=True)
    )
