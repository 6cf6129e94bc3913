"""A formula's columns, coded and named as R's `model.matrix` has them."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from riskset.data.parts import Parts
from riskset.language.formula import MAX_COLUMNS, Formula, input_of, too_wide
from riskset.models.atoms import Atom, Factor, learn_atom
from riskset.models.matrix import Feature, Inputs, Matrix, Product

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Coding:
    formula: Formula
    atoms: tuple[Atom, ...]
    terms: tuple[Product, ...]
    names: tuple[str, ...]

    @classmethod
    def learn(cls, formula: Formula, inputs: Parts[Inputs]) -> "Coding":
        """From the rows that a model is fitted on, of which there must be some."""
        atoms = tuple(learn_atom(atom, inputs) for atom in formula.atoms)
        terms = _products(formula, [isinstance(atom, Factor) for atom in atoms])
        labels = [[atoms[number].names[first:] for number, first in term] for term in terms]
        if sum(prod(map(len, each)) for each in labels) > MAX_COLUMNS:
            raise too_wide(formula.root)
        names = (":".join(name[::-1]) or INTERCEPT for each in labels for name in product(*each[::-1]))
        return cls(formula, atoms, terms, tuple(names))

    @property
    def single_levels(self) -> list[str]:
        """The factors that are constant in the fitted rows."""
        return [atom.names[0] for atom in self.atoms if isinstance(atom, Factor) and len(atom.names) == 1]

    def matrix(self, inputs: Inputs) -> Matrix:
        """An atom whose input is not given counts as 1, so the whole matrix is the product of such partial ones."""
        features = []
        for node, atom in zip(map(input_of, self.formula.atoms), self.atoms, strict=True):
            if node in inputs.own:
                features.append(Feature(*atom.encode(inputs.own[node], node)))
            elif node.key in inputs.frame:
                features.append(Feature(*atom.encode(inputs.frame[node.key], node), inputs.index))
            else:
                features.append(Feature(np.zeros(inputs.size, np.int8), np.ones((len(atom.names), 1))))
        return Matrix(inputs.size, len(self.names), tuple(features), self.terms)


def _products(formula: Formula, is_factor: list[bool]) -> tuple[Product, ...]:
    """A factor leaves out its reference level if the term without it lies within an earlier term."""
    terms: list[Product] = [()] if formula.intercept else []
    earlier: list[set[int]] = [set()]
    stands_in = not formula.intercept
    for atoms in formula.terms:
        numbers, term = list(map(formula.atoms.index, atoms)), []
        for number in numbers:
            contrasts = is_factor[number] and any(set(numbers) - {number} <= each for each in earlier)
            term.append((number, int(contrasts and not stands_in)))
            # Without an intercept, the first factor keeps every level.
            stands_in &= not is_factor[number]
        terms.append(tuple(term))
        earlier.append(set(numbers))
    return tuple(terms)
