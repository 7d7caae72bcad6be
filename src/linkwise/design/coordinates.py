"""Converts between the solver's well-conditioned coefficients and the ones that R would report."""

from functools import cached_property

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.conditioning import Reduction
from linkwise.design.layout import Layout
from linkwise.linalg.block import Block


class Coordinates:
    def __init__(self, layout: Layout, reduction: Reduction) -> None:
        self._layout, self._reduction = layout, reduction
        expansion = layout.expansion()
        self.rows = reduction.block(expansion)
        """Reported coefficients are these times the solver's. The row of an aliased one is zero."""
        self.aliased: Bools = np.zeros(expansion.n_rows, dtype=bool)
        self.null: Floats = np.zeros((0, expansion.n_rows))
        """Changes to the reported coefficients that change no fitted value, one in each row."""
        if reduction.aliased.size:
            dropped, whole = np.argsort(layout.places)[reduction.aliased], expansion.expanded()
            self.aliased[dropped] = True
            cleaned = np.where(
                np.abs(reduction.null) > 1e-9 * np.abs(reduction.null).max(axis=1, keepdims=True), reduction.null, 0.0
            )
            self.null = cleaned @ whole.T
            self.null[np.abs(self.null) < 1e-9 * (np.abs(cleaned) @ np.abs(whole).T)] = 0.0
            if (rows := self.rows.expanded())[dropped].any():
                rows = rows - self.null.T @ np.linalg.solve(self.null[:, dropped].T, rows[dropped])
                rows[dropped] = 0.0
                self.rows = Block(rows)

    @cached_property
    def to_reported(self) -> Floats:
        """`rows` as a plain matrix."""
        return self.rows.expanded()

    @cached_property
    def columns(self) -> Ints:
        """The reported coefficient that each of the solver's columns stands for."""
        return np.argsort(self._layout.places)[self._reduction.leaders]

    @cached_property
    def from_reported(self) -> Floats:
        """The solver's coefficients are this times reported ones. R's model matrix is the solver's times this."""
        reduction, size = self._reduction, len(self.aliased)
        expansion = self._layout.expansion().expanded()
        triangle = np.zeros((size, size))
        triangle[:, self.columns] = reduction.columns(expansion)
        triangle[:, np.argsort(self._layout.places)[reduction.aliased]] = expansion @ reduction.null.T
        return np.asarray(linalg.solve_triangular(triangle, np.eye(size))[self.columns])

    def estimable(self, gradients: Floats) -> Bools:
        """Whether each row, a combination of reported coefficients, is determined by the data."""
        return np.asarray(
            (np.abs(gradients @ self.null.T) <= 1e-7 * (np.abs(gradients) @ np.abs(self.null).T)).all(axis=1)
        )
