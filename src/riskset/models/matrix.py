"""A design matrix that is never held whole: its columns stay in their small types and fill one reused block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, pairwise
from math import prod

import numpy as np
import polars as pl

from riskset.language.syntax import Node
from riskset.models.columns import Columns, WithFactor
from riskset.numerics.arrays import Array

BLOCK_CELLS = 1 << 20
MANY_LEVELS = 16


@dataclass(frozen=True)
class Inputs:
    """The values of a formula's inputs in some rows of one part, in columns named by `Node.key`."""

    frame: pl.DataFrame
    index: Array | None = None
    """The rows of `frame`, in rising order, each as often as it is used. The default is all."""
    own: dict[Node, pl.Series] = field(default_factory=dict)
    """Inputs that differ between the uses of one row, with a value for each."""

    @property
    def size(self) -> int:
        return self.frame.height if self.index is None else len(self.index)

    def values(self, node: Node) -> pl.Series:
        if node in self.own:
            return self.own[node]
        return self.frame[node.key] if self.index is None else self.frame[node.key].gather(self.index)


@dataclass(frozen=True)
class Feature:
    """The columns of one atom: `values` themselves (k, n), or those of `table` (k, distinct) at `values` (n,)."""

    values: Array
    table: Array | None = None
    """A factor's has one dimension, and holds the numbers of its levels."""
    index: Array | None = None

    @property
    def is_factor(self) -> bool:
        return self.table is not None and self.table.ndim == 1

    def columns(self, rows: slice, first: int) -> Array:
        values = self._at(rows)
        if self.table is None:
            return values
        return (
            np.asarray(values == self.table[first:, None])
            if self.is_factor
            else self.table[first:].take(values, axis=1)
        )

    def is_fixed(self, starts: Array) -> bool:
        """Whether it changes nowhere but at `starts`. The first few rows settle most that do."""
        for rows in (slice(2000), slice(None)):
            values = self._at(rows)
            changes = values[..., 1:] != values[..., :-1]
            changes[..., starts[1 : np.searchsorted(starts, values.shape[-1])] - 1] = False
            if changes.any():
                return False
        return True

    def taken(self, rows: slice | Array) -> "Feature":
        return Feature(np.ascontiguousarray(self._at(rows)), self.table)

    def _at(self, rows: slice | Array) -> Array:
        rows = rows if self.index is None else self.index[rows]
        return self.values[..., rows] if isinstance(rows, slice) else self.values.take(rows, axis=-1)


Product = tuple[tuple[int, int], ...]
"""A term: the number of each of its features, with 1 if that is a factor which leaves out its reference level."""


@dataclass(frozen=True)
class Matrix:
    size: int
    width: int
    features: tuple[Feature, ...]
    terms: tuple[Product, ...]

    def blocks(
        self, batch: int = 1, dtype: type = np.float64, cuts: Sequence[int] = ()
    ) -> Iterator[tuple[slice, Array]]:
        """Runs of rows and their (columns, rows) array, which the next block overwrites.

        `batch` shortens them. `cuts`, from 0 to the size, says where they end instead.
        """
        cuts = cuts or [*range(0, self.size, block_rows(self.width, batch, dtype)), self.size]
        space: Array = np.empty(self.width * np.diff(cuts).max(initial=0), dtype)
        for start, stop in pairwise(cuts):
            rows = slice(start, stop)
            yield rows, self._fill(rows, space[: self.width * (stop - start)].reshape(self.width, stop - start))

    def columns(
        self, batch: int = 1, dtype: type = np.float64, cuts: Sequence[int] = ()
    ) -> Iterator[tuple[slice, Columns]]:
        """`blocks`, with a factor of many levels kept as levels."""
        if (at := self.large_factor()) is None:
            yield from ((rows, Columns(x)) for rows, x in self.blocks(batch, dtype, cuts))
        else:
            ((number, first),), widths = self.terms[at], self.widths()
            own, levels = slice(sum(widths[:at]), sum(widths[: at + 1])), replace(self.features[number], table=None)
            for rows, x in self.with_terms([term != self.terms[at] for term in self.terms]).blocks(batch, dtype, cuts):
                yield rows, WithFactor(x, levels.columns(rows, 0).astype(np.intp) + (1 - first), own)

    def dense(self) -> Array:
        """(columns, rows)."""
        return self._fill(slice(None), np.empty((self.width, self.size)))

    def taken(self, rows: slice | Array) -> "Matrix":
        size = len(range(self.size)[rows] if isinstance(rows, slice) else rows)
        return Matrix(size, self.width, tuple(feature.taken(rows) for feature in self.features), self.terms)

    def thinned(self, stride: int) -> "Matrix":
        return self if stride == 1 else self.taken(slice(None, None, stride))

    def widths(self) -> list[int]:
        """Of each term."""
        return [prod(len(self.features[at].columns(slice(0), first)) for at, first in term) for term in self.terms]

    def with_terms(self, chosen: Sequence[bool] | Array) -> "Matrix":
        return replace(self, width=sum(compress(self.widths(), chosen)), terms=tuple(compress(self.terms, chosen)))

    def large_factor(self) -> int | None:
        """The largest factor that is a term of its own, if it has many levels."""
        factors = [at for at, term in enumerate(self.terms) if len(term) == 1 and self.features[term[0][0]].is_factor]
        if self.width < MANY_LEVELS or not factors:
            return None
        widths = self.widths()
        at = max(factors, key=widths.__getitem__)
        return at if widths[at] >= MANY_LEVELS else None

    def _fill(self, rows: slice, out: Array) -> Array:
        at = 0
        for term in self.terms:
            product, *others = [self.features[number].columns(rows, first) for number, first in term] or [np.ones(1)]
            for other in others:
                # As in R, the first variable's columns vary fastest.
                pairs = np.multiply(other[:, None], product, dtype=out.dtype)
                product = pairs.reshape(len(other) * len(product), out.shape[1])
            out[at : at + len(product)] = product
            at += len(product)
        return out


def block_rows(width: int, batch: int, dtype: type) -> int:
    return min(max(BLOCK_CELLS // max(width, 4 * batch), 512), 1 << 17) * (2 if dtype is np.float32 else 1)
