"""A formula's columns less the aliased ones, in coordinates that make any units harmless.

With x a row of the design matrix, z = T x is uncorrelated with unit mean squares over the fitted rows. Models are
fitted in z, as z'theta, and their coefficients are beta = T'theta.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riskset.data.parts import Parts
from riskset.errors import FitError
from riskset.language.formula import Formula, input_of
from riskset.language.values import show
from riskset.models.atoms import UNSEEN, Factor
from riskset.models.coding import Coding
from riskset.models.columns import Columns
from riskset.models.matrix import Inputs, Matrix
from riskset.models.split import by_subject
from riskset.numerics.arrays import Array
from riskset.numerics.rank import independent, is_sound, whitening

STRIDE = 17
"""A first look at many rows takes every seventeenth: a prime, so that it falls on every period."""
_FIRST_ROWS = 2_000_000


@dataclass(frozen=True)
class Basis:
    owner: str
    """The model, as a message would say it."""
    coding: Coding
    size: int
    kept: Array
    transform: Array
    """T, (kept columns, all columns)."""
    dependencies: Array
    """One row per dropped column: the combination of columns that is 0 in every fitted row."""
    scales: Array
    """Each column's root mean square."""
    fragile: bool

    @classmethod
    def learn(cls, owner: str, formula: Formula, inputs: Parts[Inputs]) -> tuple["Basis", Parts[Matrix]]:
        """The basis of a model's rows, and their matrices."""
        size = inputs.total(lambda part: part.size)
        if not size:
            raise FitError.of(f"{owner} has no rows to be fitted on", "check who is at risk", formula.root.location)
        coding = Coding.learn(formula, inputs)
        matrices = inputs.derive(lambda part: by_subject(coding.matrix(part), part))
        root = _root(matrices, size, len(coding.names))
        if not np.isfinite(root).all():
            raise FitError.of(f"{owner} has values too large to square", "rescale them", formula.root.location)
        kept, gram = independent(root), root.T @ root
        fragile = not is_sound(gram[kept][:, kept])
        return cls(owner, coding, size, kept, *whitening(root, kept), np.sqrt(np.diag(gram)), fragile), matrices

    @property
    def width(self) -> int:
        return len(self.transform)

    @property
    def is_large(self) -> bool:
        return _is_large(self.size, self.width)

    @property
    def names(self) -> list[str]:
        return [name for name, kept in zip(self.coding.names, self.kept, strict=True) if kept]

    @property
    def dropped(self) -> list[str]:
        aliased = [name for name, kept in zip(self.coding.names, self.kept, strict=True) if not kept]
        return [name for name in self.coding.single_levels if name not in self.coding.names] + aliased

    @property
    def to_coefficients(self) -> Array:
        """The matrix that takes theta to the kept columns' coefficients."""
        matrix: Array = self.transform[:, self.kept].T
        return matrix

    @property
    def remaining(self) -> Array:
        """What takes a block's columns to z. Where no digits are at stake it is left to be applied to the sums."""
        return np.eye(self.width) if self.fragile else self.transform

    def blocks(self, matrix: Matrix, batch: int = 1) -> Iterator[tuple[slice, Array]]:
        for rows, x in matrix.blocks(batch):
            yield rows, self.transform @ x if self.fragile else x

    def columns(self, matrix: Matrix, batch: int, dtype: type) -> Iterator[tuple[slice, Columns]]:
        return (
            ((rows, Columns(z)) for rows, z in self.blocks(matrix, batch))
            if self.fragile
            else matrix.columns(batch, dtype)
        )

    def whitened(self, matrix: Matrix) -> Array:
        """z, (kept columns, rows)."""
        return self.transform @ matrix.dense()

    def at(self, inputs: Inputs, purpose: str) -> Matrix:
        """The matrix of other rows, if the fit says anything about them. `purpose` ends "... cannot predict"."""
        matrix = self.encode(inputs, purpose)
        for _, x in matrix.columns() if len(self.dependencies) else ():
            self.require_dependencies(x.times(self.dependencies), purpose)
        return matrix

    def encode(self, inputs: Inputs, purpose: str) -> Matrix:
        """The matrix of other rows, none of whose values may be empty, or a level that the fit has not seen."""
        matrix = self.coding.matrix(inputs)
        for node, atom, feature in zip(self.coding.formula.atoms, self.coding.atoms, matrix.features, strict=True):
            values = feature.values if feature.index is None else feature.values[..., feature.index]
            unknown = values == UNSEEN if isinstance(atom, Factor) else ~np.isfinite(values).all(axis=0)
            if unknown.any():
                value = inputs.values(input_of(node))[int(unknown.argmax())]
                reason = "is empty" if value is None else f"is `{show(value)}`, as in none of the fitted rows"
                message = f"{self.owner} cannot predict {purpose}: `{input_of(node).text}` {reason}"
                raise FitError.of(message, "merge levels, drop the term, or ask for less", node.location)
        return matrix

    def require_dependencies(self, residuals: Array, purpose: str) -> None:
        """`residuals` are the `dependencies` times the columns of other rows, (dropped columns, ...)."""
        largest = np.abs(residuals).reshape(len(residuals), -1).max(axis=1, initial=0)
        if (broken := largest > 1e-6 * np.abs(self.dependencies) @ self.scales).any():
            name = np.array(self.coding.names)[~self.kept][broken.argmax()]
            message = f"{self.owner} cannot predict {purpose}: the data cannot tell `{name}` from the other terms"
            remedy = "drop the term, or ask for a prediction that the data support"
            raise FitError.of(message, remedy, self.coding.formula.root.location)


def first_step(rows: int, parts: int) -> int:
    """The very first look at so many rows may do with every so many parts."""
    return max(min(rows // _FIRST_ROWS, parts // 2), 1)


def _is_large(size: int, width: int) -> bool:
    return size > STRIDE * max(2000, 50 * width)


def _root(matrices: Parts[Matrix], size: int, width: int) -> Array:
    """A triangle whose sums of products are the columns' means of products, by the cheapest way that is accurate."""

    def products(matrix: Matrix) -> tuple[Array, int]:
        each = (x.products(np.ones((1, rows.stop - rows.start)))[0] for rows, x in matrix.columns())
        with np.errstate(all="ignore"):
            return sum(each, np.zeros((width, width))), matrix.size

    def triangle(matrix: Matrix) -> list[Array]:
        root: Array = np.zeros((width, width))
        for _, x in matrix.blocks():
            root = np.asarray(np.linalg.qr(np.vstack([root, x.T]), mode="r"))
        return [root]

    looks = [(first_step(size, len(matrices)), STRIDE), (1, STRIDE)] * _is_large(size, width)
    for step, stride in dict.fromkeys([*looks, (1, 1)]):
        gram, rows = matrices.every(step).total(lambda matrix, by=stride: products(matrix.thinned(by)))
        if not np.isfinite(gram).all():
            return gram
        if is_sound(gram):
            return np.linalg.cholesky(gram / rows, upper=True)
    root: Array = np.linalg.qr(np.vstack(matrices.total(triangle)), mode="r") / np.sqrt(size)
    return root
