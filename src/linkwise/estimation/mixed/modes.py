"""The conditional modes of the random effects, by Newton's method on the penalised loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.estimation.mixed.block_cholesky import BlockCholesky, NotPositive
from linkwise.estimation.mixed.conditional import Conditional, Terms
from linkwise.estimation.mixed.problem import Problem
from linkwise.families.derivatives import weighed

TOLERANCE = 1e-9
"""In conditional standard deviations. The determinant's error is of the same order, not of its square."""
_ROUNDING = 1e-5


class NoMode(ArithmeticError):
    """The search for the modes failed at these parameters."""


class _Trial(NamedTuple):
    u: Floats
    eta: Floats
    terms: Terms
    loss: float


@dataclass(frozen=True, eq=False)
class Mode:
    conditional: Conditional
    u: Floats
    eta: Floats
    terms: Terms
    loss: float
    """That of the rows, plus u'u / 2."""
    pulls: Floats
    """Z' times the rows' scores."""
    residual: Floats
    """What is left of the score in u."""
    elimination: BlockCholesky

    @property
    def effects(self) -> Floats:
        return self.elimination.structure.transformed(self.elimination.roots, self.u)

    def expected(self, problem: Problem) -> Mode:
        """With the expected curvature in place of the observed."""
        terms, structure = self.conditional.terms(problem.chunk.response, self.eta, "expected"), problem.structure
        return replace(
            self,
            terms=terms,
            elimination=BlockCholesky(structure, structure.products(terms.weight), self.elimination.roots),
        )

    def scaled(self, problem: Problem, dispersion: float) -> Mode:
        """With every variance, the dispersion too, multiplied by this."""
        if dispersion == 1:
            return self
        unit, terms = math.sqrt(dispersion), Terms(*(part / dispersion for part in self.terms))
        products = {pair: blocks / dispersion for pair, blocks in self.elimination.products.items()}
        elimination = BlockCholesky(problem.structure, products, [root * unit for root in self.elimination.roots])
        conditional = Conditional(self.conditional.family, self.conditional.dispersion * dispersion)
        return Mode(
            conditional,
            self.u / unit,
            self.eta,
            terms,
            self.loss / dispersion,
            self.pulls / dispersion,
            self.residual / unit,
            elimination,
        )


def find_mode(
    problem: Problem,
    conditional: Conditional,
    fixed: Floats,
    roots: Sequence[Floats],
    near: Mode | None = None,
    tolerance: float = TOLERANCE,
) -> Mode:
    """`fixed` is the rest of the linear predictor, and `near` the mode at nearby parameters."""
    search = _Search(problem, conditional, fixed, roots, tolerance)
    if near is not None and not problem.is_normal:
        try:
            return search.run(*search.predicted(near))
        except NoMode, NotPositive:
            pass
    start = search.trial(np.zeros(problem.structure.size))
    return search.exact(start) if problem.is_normal else search.run(start, None)


@dataclass(frozen=True, eq=False)
class _Search:
    problem: Problem
    conditional: Conditional
    fixed: Floats
    roots: Sequence[Floats]
    tolerance: float

    def trial(self, u: Floats) -> _Trial:
        structure = self.problem.structure
        eta = structure.times(structure.transformed(self.roots, u), self.fixed)
        terms = self.conditional.terms(self.problem.chunk.response, eta, "observed")
        return _Trial(u, eta, terms, float(np.add.reduce(terms.loss)) + 0.5 * float(u @ u))

    def predicted(self, near: Mode) -> tuple[_Trial, BlockCholesky]:
        """The mode if the rows' losses were the quadratics that they are around `near`."""
        structure, old = self.problem.structure, near.elimination
        if not all(map(np.array_equal, old.roots, self.roots, strict=False)):
            old = BlockCholesky(structure, old.products, self.roots)
        pulls = near.pulls + structure.transposed_times(weighed(near.terms.weight, near.eta - self.fixed))
        return self.trial(old.solve(structure.transformed(self.roots, pulls, transposed=True))), old

    def exact(self, start: _Trial) -> Mode:
        """One step is enough for a quadratic loss."""
        elimination = self._eliminated(start.terms.weight)
        at = self.trial(elimination.solve(self._scores(start)[1]))
        return Mode(self.conditional, *at, *self._scores(at), elimination)

    def run(self, at: _Trial, old: BlockCholesky | None) -> Mode:
        last, is_costly = math.inf, self.problem.structure.n_dense > 30
        for _ in range(200):
            if not math.isfinite(at.loss):
                break
            pulls, residual = self._scores(at)
            step, size = _step(old, residual) if is_costly and old is not None else (residual, 0.0)
            # An old dense factor serves for as long as each step is a tenth of the last.
            if not self.tolerance < size < 0.1 * min(last, 10.0):
                old, is_observed = self._curvature(at)
                step, size = _step(old, residual)
                if size <= self.tolerance or 0.5 * last <= size <= _ROUNDING:
                    if not is_observed:
                        break
                    return Mode(self.conditional, *at, pulls, residual, old)
            at, last = self._downhill(at, step, size), size
        raise NoMode

    def _scores(self, at: _Trial) -> tuple[Floats, Floats]:
        pulls = self.problem.structure.transposed_times(at.terms.score)
        return pulls, self.problem.structure.transformed(self.roots, pulls, transposed=True) - at.u

    def _eliminated(self, weights: Floats) -> BlockCholesky:
        return BlockCholesky(self.problem.structure, self.problem.structure.products(weights), self.roots)

    def _curvature(self, at: _Trial) -> tuple[BlockCholesky, bool]:
        try:
            return self._eliminated(at.terms.weight), True
        except NotPositive:
            return self._eliminated(
                self.conditional.terms(self.problem.chunk.response, at.eta, "expected").weight
            ), False

    def _downhill(self, at: _Trial, step: Floats, size: float) -> _Trial:
        for halvings in range(50):
            moved = self.trial(at.u + step * 0.5**halvings)
            if moved.loss <= at.loss + (1e-12 * abs(at.loss) if size > 1e-3 else 1e-3):
                return moved
        raise NoMode


def _step(elimination: BlockCholesky, residual: Floats) -> tuple[Floats, float]:
    step = elimination.solve(residual)
    return step, math.sqrt(float(np.abs(step * residual).max()))
