"""Coordinates in which all the penalties of a smooth are diagonal at once.

There the log pseudo-determinant of any weighted sum of them is a sum of logarithms, exact however unequal the
weights (the problem of Wood 2011, section 3.1), and a huge weight cannot leak rounding into the other columns.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.errors import FormulaError
from linkwise.terms.bases.base import Basis, Smooth, TabledBasis, reflection


class Diagonal(NamedTuple):
    rotation: Floats
    """The smooth's coefficients are this times the new ones. The unpenalised columns come last."""
    penalties: Floats
    """The diagonal of one penalty in each row."""


@dataclass(frozen=True, eq=False)
class Combined(Basis):
    """Combinations of the functions of a basis that has no tables to absorb them."""

    whole: Basis
    weights: Floats

    @property
    def size(self) -> int:
        return int(self.weights.shape[1])

    def matrix(self, x: Floats) -> Floats:
        return np.asarray((self.weights.T @ self.whole.matrix(x).T).T)

    def slopes(self, x: Floats, change: Floats) -> Floats:
        return np.asarray(self.whole.slopes(x, change) @ self.weights)

    def reflected(self, mirror: Floats) -> Basis:
        return Combined(self.whole, self.weights @ reflection(mirror))


def combined(basis: Basis, weights: Floats) -> Basis:
    return basis.transformed(weights) if isinstance(basis, TabledBasis) else Combined(basis, weights)


def diagonalised(smooth: Smooth, label: str) -> Diagonal:
    """Any two penalties allow it (Golub & Van Loan 2013, 8.7.2), and so do more if they are a tensor product's."""
    size, penalties = smooth.basis.size, smooth.penalties
    if not penalties:
        return Diagonal(np.eye(size), np.zeros((0, size)))
    rank = size - smooth.null_dimension
    sizes, vectors = np.linalg.eigh(sum(penalty.matrix for penalty in penalties))
    sizes, rotation = sizes[::-1], vectors[:, ::-1].copy()
    if len(penalties) == 1:
        return Diagonal(rotation, np.where(np.arange(size) < rank, np.abs(sizes), 0.0)[None])
    leading: Floats = np.abs(sizes[:rank])
    whitening = rotation[:, :rank] / np.sqrt(leading)
    shares = [whitening.T @ penalty.matrix @ whitening for penalty in penalties]
    # The shares commute, so the eigenvectors of one generic combination serve them all.
    shared = np.linalg.eigh(sum(share * np.log(place + 1) for place, share in enumerate(shares)))[1]
    rotation[:, :rank] = whitening @ shared
    lengths = np.linalg.norm(rotation[:, :rank], axis=0)
    rotation[:, :rank] /= lengths
    diagonals = np.zeros((len(penalties), size))
    for diagonal, share, penalty in zip(diagonals, shares, penalties, strict=True):
        turned = shared.T @ share @ shared
        if np.abs(turned - np.diag(turned.diagonal())).max() > 1e-4:
            raise FormulaError(
                f"{label} has a shrinkage basis among three or more margins, which is not offered. "
                'Use bs="cr" or "tp", with select=True.'
            )
        largest = np.argsort(-turned.diagonal())[: penalty.rank]
        diagonal[largest] = np.abs(turned.diagonal()[largest]) / lengths[largest] ** 2
    return Diagonal(rotation, diagonals)
