"""A design matrix that is never held whole: its columns stay in their small types and fill one reused block."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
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
    """The rows of `frame`, each as often as it is used. The default is all."""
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
        values = self.values[..., rows] if self.index is None else self.values.take(self.index[rows], axis=-1)
        if self.table is None:
            return values
        return (
            np.asarray(values == self.table[first:, None])
            if self.is_factor
            else self.table[first:].take(values, axis=1)
        )

    def thinned(self, stride: int) -> "Feature":
        values = self.values[..., ::stride] if self.index is None else self.values[..., self.index[::stride]]
        return Feature(np.ascontiguousarray(values), self.table)


Product = tuple[tuple[int, int], ...]
"""A term: the number of each of its features, with 1 if that is a factor which leaves out its reference level."""


@dataclass(frozen=True)
class Matrix:
    size: int
    width: int
    features: tuple[Feature, ...]
    terms: tuple[Product, ...]

    def blocks(self, batch: int = 1, dtype: type = np.float64) -> Iterator[tuple[slice, Array]]:
        """Runs of rows and their (columns, rows) array, which the next block overwrites. `batch` shortens them."""
        length = int(np.clip(BLOCK_CELLS // max(self.width, 4 * batch), 512, 1 << 17))
        space: Array = np.empty(self.width * min(length, self.size), dtype)
        for start in range(0, self.size, length):
            rows = slice(start, min(start + length, self.size))
            yield (
                rows,
                self._fill(rows, space[: self.width * (rows.stop - start)].reshape(self.width, rows.stop - start)),
            )

    def columns(self, batch: int = 1, dtype: type = np.float64) -> Iterator[tuple[slice, Columns]]:
        """`blocks`, with the largest factor that is a term of its own kept as levels, if it has many."""
        widths = [
            prod(len(self.features[number].columns(slice(0), first)) for number, first in term) for term in self.terms
        ]
        factors = [at for at, term in enumerate(self.terms) if len(term) == 1 and self.features[term[0][0]].is_factor]
        at = max(factors, key=widths.__getitem__, default=None)
        if at is None or widths[at] < MANY_LEVELS:
            yield from ((rows, Columns(x)) for rows, x in self.blocks(batch, dtype))
            return
        ((number, first),), own = self.terms[at], slice(sum(widths[:at]), sum(widths[: at + 1]))
        levels = replace(self.features[number], table=None)
        others = replace(self, width=self.width - widths[at], terms=self.terms[:at] + self.terms[at + 1 :])
        for rows, x in others.blocks(batch, dtype):
            yield rows, WithFactor(x, levels.columns(rows, 0).astype(np.intp) + (1 - first), own)

    def dense(self) -> Array:
        """(columns, rows)."""
        return self._fill(slice(None), np.empty((self.width, self.size)))

    def thinned(self, stride: int) -> "Matrix":
        features = tuple(feature.thinned(stride) for feature in self.features)
        return replace(self, size=-(-self.size // stride), features=features)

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
