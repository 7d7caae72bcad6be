"""A fit's random effects: their covariance, their conditional modes, and the estimands that hold them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints, Numbers
from linkwise.design.chunk import Membership
from linkwise.design.random import RandomTerm
from linkwise.errors import MethodError
from linkwise.estimation.mixed.block_cholesky import BlockCholesky
from linkwise.estimation.mixed.conditional import Terms
from linkwise.estimation.mixed.curvature import WorkingModel
from linkwise.estimation.mixed.modes import Mode
from linkwise.estimation.mixed.objective import Parameters
from linkwise.estimation.mixed.problem import Problem
from linkwise.estimation.mixed.structure import Blocks, Factor, Grouping, Structure
from linkwise.results.components import Component, components
from linkwise.results.estimands import Estimands, LinearEstimands

_STRIP_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class ConditionalModes:
    """Of random effects that were eliminated, with their conditional covariance as an operator."""

    problem: Problem
    mode: Mode
    changes: Sequence[Floats] | None
    """The derivatives of each term's covariance, unless the modes follow only the coefficients, as in mgcv."""
    inflation: float = 1.0
    """Multiplies their covariance, where the reported dispersion is not the one that the criterion estimates."""

    centre: Floats | None = None
    """The parameters at which they are the modes, unless those are the estimates."""

    def about(self, centre: Floats) -> ConditionalModes:
        """Without the mode's arrays over the rows, so that many can be kept."""
        none = np.zeros(0)
        light = replace(self, mode=replace(self.mode, eta=none, terms=Terms(none, none, none)), centre=centre)
        vars(light)["slopes"] = self.slopes
        return light

    @cached_property
    def values(self) -> list[Floats]:
        return self.problem.by_term(self.mode.effects)

    @cached_property
    def slopes(self) -> list[Floats]:
        """How the modes change with the leading parameters."""
        working, structure = WorkingModel(self.problem, self.mode), self.problem.structure
        if self.changes is None:
            return self.problem.by_term(-structure.transformed(self.mode.elimination.roots, working.fixed_modes))
        return self.problem.by_term(working.effect_slopes(self.changes))

    def level_covariances(self, term: int) -> Floats:
        """Of the standardised effects of each level."""
        place = self.problem.places[term]
        return self.inflation * self.mode.elimination.inverse[place.factor, place.factor][place.columns, place.columns]

    def covariance(self, membership: Membership) -> Floats:
        problem, count = self.problem, len(membership.codes[0])
        total, strip = np.empty((count, count)), max(_STRIP_CELLS // problem.structure.size, 16)
        for start in range(0, count, strip):
            which = np.arange(start, min(start + strip, count))
            some, rows = membership.take(which).known(), np.zeros((len(which), problem.structure.size))
            for target, columns, codes in zip(problem.by_term(rows), some.columns, some.codes, strict=True):
                target[np.arange(len(which)), :, codes] = columns.T
            total[which] = sum(membership.times(problem.by_term(self.mode.elimination.covariance_times(rows))))
        return self.inflation * total

    def draws(self, rng: np.random.Generator, count: int) -> Iterator[Floats]:
        """Batches of all the effects, less their modes."""
        for start in range(0, count, 64):
            yield math.sqrt(self.inflation) * self.mode.elimination.draws(rng, min(64, count - start))

    def variances(self, membership: Membership, roots: Sequence[Floats], dispersion: float) -> Floats:
        """Away from the estimates this is exact for a Gaussian model only, which is all that Satterthwaite needs."""
        problem, known, structure = self.problem, membership.known(), self.problem.structure
        terms = [
            [at for at, place in enumerate(problem.places) if place.factor == f] for f in range(len(structure.factors))
        ]
        rows = [(known.codes[own[0]], np.vstack([known.columns[at] for at in own])) for own in terms]
        products = self._products(dispersion)
        if len(rows) > 1:
            structure, products = self._with_cells_for(rows, products)
        elimination = BlockCholesky(structure, products, problem.by_factor(roots))
        covariance = elimination.covariance(elimination.inverse)
        if len(rows) > 1:
            return self.inflation * structure.row_quadratic(covariance)[len(self._examples) :]
        ((codes, columns),) = rows
        return np.asarray(self.inflation * np.einsum("an,abn,bn->n", columns, covariance[0, 0][:, :, codes], columns))

    def _products(self, dispersion: float) -> Blocks:
        ratio = self.mode.conditional.dispersion / dispersion
        return {pair: ratio * blocks for pair, blocks in self.mode.elimination.products.items()}

    def covariance_of(self, rows: Floats, roots: Sequence[Floats], dispersion: float) -> Floats:
        """Of some linear combinations of all the effects. It moves with the parameters as `variances` does."""
        elimination = BlockCholesky(self.problem.structure, self._products(dispersion), self.problem.by_factor(roots))
        return np.asarray(self.inflation * rows @ elimination.covariance_times(rows).T)

    @cached_property
    def _examples(self) -> Ints:
        """A row of the data for each pair of levels that any row has."""
        return np.unique(np.concatenate([cells.rows.examples() for cells in self.problem.structure.cells.values()]))

    def _with_cells_for(self, rows: Sequence[tuple[Ints, Floats]], products: Blocks) -> tuple[Structure, Blocks]:
        """New rows have no weight, so they change nothing. But the inverse is then known at their pairs of levels."""
        old, examples, factors = self.problem.structure, self._examples, []
        for f, (factor, (codes, columns)) in enumerate(zip(old.factors, rows, strict=True)):
            # A level for each row of a new group keeps nested factors nested.
            codes = np.where(codes < 0, factor.rows.size - 1 + np.cumsum(codes < 0) if f < old.n_nested else 0, codes)
            size = max(factor.rows.size, int(codes.max(initial=0)) + 1)
            groups = Grouping(np.concatenate([factor.rows.codes[examples], codes]), size)
            factors.append(Factor(groups, np.pad(columns, ((0, 0), (len(examples), 0)))))
        structure, moved = Structure(factors), {}
        for pair, cells in structure.cells.items():
            moved[pair] = np.zeros((*products[pair].shape[:2], cells.rows.size))
            moved[pair][..., cells.rows.codes[: len(examples)]] = products[pair][
                ..., old.cells[pair].rows.codes[examples]
            ]
        return structure, moved


@dataclass(frozen=True, eq=False)
class RandomEffects:
    terms: Sequence[RandomTerm]
    parameters: Parameters
    """Where their covariances lie among the model's parameters."""
    modes: ConditionalModes | None
    """None if the effects are among the coefficients."""
    conditional_modes: list[tuple[Floats, ConditionalModes]] = field(default_factory=list)
    """Those at other variances, each after the very array of parameters that stands for it."""

    def modes_at(self, params: Floats) -> ConditionalModes:
        assert self.modes is not None
        return next((modes for own, modes in self.conditional_modes if own is params), self.modes)

    @cached_property
    def components(self) -> list[Component]:
        return list(components(self.parameters, self.terms))

    def variances(self, params: Floats, membership: Membership) -> Floats:
        """Of the rows' random part, before anything is known of their groups."""
        pairs = zip(self.parameters.exact_roots(params), membership.columns, strict=True)
        return np.asarray(sum(np.square(root.T @ columns).sum(axis=0) for root, columns in pairs))

    def covariances_at(self, params: Floats) -> tuple[Sequence[Floats], float]:
        """The root of each term's covariance, and the dispersion."""
        parameters = self.parameters
        return parameters.exact_roots(params), parameters.family.at_own_parameters(params[parameters.own])[1]

    def variance_jacobian(self, params: Floats, membership: Membership) -> Floats:
        jacobian, parameters = np.zeros((len(membership.codes[0]), len(params))), self.parameters
        for span, changes, columns in zip(
            parameters.spans, parameters.changes(params), membership.columns, strict=True
        ):
            jacobian[:, span] = ((changes @ columns) * columns).sum(axis=1).T
        return jacobian

    def draws(self, params: Floats, membership: Membership, rng: np.random.Generator, count: int) -> list[Floats]:
        """`count` draws of what each term adds to the rows, with new effects for each group."""
        each = zip(self.parameters.exact_roots(params), membership.columns, membership.codes, strict=True)
        return [
            np.sum(
                [rng.normal(size=(count, groups.max(initial=0) + 1))[:, groups] * one for one in root.T @ columns],
                axis=0,
            )
            for root, columns, groups in each
        ]

    def with_modes(self, params: Floats, fixed: Estimands, membership: Membership) -> Estimands:
        if self.modes is None or not any(columns.any() for columns in membership.known().columns):
            return fixed
        limits.CELLS.check(fixed.size * len(params))
        return _WithModes(self, params, fixed, membership)

    def linearised(
        self, modes: ConditionalModes, params: Floats, fixed: Estimands, membership: Membership
    ) -> Estimands:
        """The modes are taken as linear in the parameters (Kackar & Harville 1984; Booth & Hobert 1998)."""
        (values, jacobian), slopes = fixed.at(params), np.sum(membership.times(modes.slopes), axis=0).T
        # Rounding must not tie a mode to an infinite coefficient, whose rows no longer pull on it.
        leading = slopes[:, : self.parameters.n_fixed]
        leading[np.abs(leading) < 1e-11 * np.abs(leading).max(initial=0.0)] = 0.0
        jacobian = jacobian + np.pad(slopes, ((0, 0), (0, len(params) - slopes.shape[1])))
        shift = values + sum(membership.times(modes.values)) - jacobian @ params
        return LinearEstimands(jacobian, shift, fixed.scale, fixed.estimable)


class _WithModes(Estimands):
    """Linear predictors that hold the modes of some known groups."""

    def __init__(self, random: RandomEffects, fitted: Floats, fixed: Estimands, membership: Membership) -> None:
        super().__init__(fixed.size, fixed.scale, fixed.estimable)
        self._random, self._fitted, self._fixed, self._membership = random, fitted, fixed, membership
        self._own = self._last = self._linearised(random.modes_at(fitted))

    def _linearised(self, modes: ConditionalModes) -> tuple[ConditionalModes, Estimands]:
        centre = self._fitted if modes.centre is None else modes.centre
        return modes, self._random.linearised(modes, centre, self._fixed, self._membership)

    def _linear(self, params: Floats) -> Estimands:
        modes, last = self._random.modes_at(params), self._last
        if modes is not last[0]:
            self._last = last = self._own if modes is self._own[0] else self._linearised(modes)
        return last[1]

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return self._linear(params).at(params)

    def values(self, params: Floats) -> Floats:
        return self._linear(params).values(params)

    def values_many(self, stack: Floats) -> Floats:
        return self._own[1].values_many(stack)

    def take(self, which: Ints) -> Estimands:
        return _WithModes(self._random, self._fitted, self._fixed.take(which), self._membership.take(which))


class GroupEstimands(Estimands):
    """Quantities that hold random effects, whose own variance adds to that from the parameters.

    `membership` has their derivatives in the effects. `partitions` numbers the groups of each term, so that the rows of
    one new group share its effect.
    """

    not_profilable = "A prediction for a known or a new group holds a random effect, which is not a parameter."
    has_own_variance = True

    def __init__(
        self, random: RandomEffects, inner: Estimands, membership: Membership, partitions: Callable[[], list[Ints]]
    ) -> None:
        super().__init__(inner.size, inner.scale, inner.estimable)
        self._random, self._inner, self._membership, self._partitions = random, inner, membership, partitions
        self._modes = random.modes if any((codes >= 0).any() for codes in membership.codes) else None

    @staticmethod
    def pooled(sums: Sequence[Sequence[tuple[Any, Floats]]]) -> Estimands:
        """What the known groups' effects add to the errors of some weighted sums of these estimands."""
        random = sums[0][0][0]._random
        if any(one._modes is None or (np.max(one._membership.codes, axis=0) < 0).any() for s in sums for one, _ in s):
            raise MethodError("Means and slopes by group are for groups that the fit has seen. Use predict().")
        problem = random.modes.problem
        limits.CELLS.check(len(sums) * problem.structure.size, "cells times groups")
        rows = np.zeros((len(sums), problem.structure.size))
        for row, parts in zip(rows, sums, strict=True):
            for one, weights in parts:
                known = one._membership.known()
                for target, columns, codes in zip(problem.by_term(row), known.columns, known.codes, strict=True):
                    np.add.at(target.T, codes, (columns * weights).T)
        return _SummedEffects(random, random.modes, rows)

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return self._inner.at(params)

    def values(self, params: Floats) -> Floats:
        return self._inner.values(params)

    def values_many(self, stack: Floats) -> Floats:
        return self._inner.values_many(stack)

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        return self._inner.pullback(params, weights)

    def take(self, which: Ints) -> Estimands:
        partitions, membership = self._partitions, self._membership.take(which)
        return GroupEstimands(
            self._random, self._inner.take(which), membership, lambda: [p[which] for p in partitions()]
        )

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        total = self._inner.variances(params, covariance) + self._random.variances(params, self._membership.unknown())
        if self._modes is None:
            return total
        return total + self._random.modes_at(params).variances(self._membership, *self._random.covariances_at(params))

    def covariance(self, params: Floats, covariance: Floats) -> Floats:
        total, roots = self._inner.covariance(params, covariance), self._random.parameters.exact_roots(params)
        for root, columns, groups in zip(roots, self._membership.unknown().columns, self._partitions(), strict=True):
            total = total + (columns.T @ root @ root.T @ columns) * np.equal.outer(groups, groups)
        return total if self._modes is None else total + self._random.modes_at(params).covariance(self._membership)

    def own_draws(self, rng: np.random.Generator, count: int) -> Numbers:
        if (modes := self._modes) is None:
            return 0.0
        return np.vstack([sum(self._membership.times(modes.problem.by_term(one))) for one in modes.draws(rng, count)])


class _SummedEffects(LinearEstimands):
    """`rows` times the random effects, less its value at the modes."""

    not_profilable = GroupEstimands.not_profilable

    def __init__(self, random: RandomEffects, modes: ConditionalModes, rows: Floats) -> None:
        super().__init__(np.zeros((len(rows), 1)))
        self._random, self._modes, self._rows = random, modes, rows

    def covariance(self, params: Floats, covariance: Floats) -> Floats:
        return self._random.modes_at(params).covariance_of(self._rows, *self._random.covariances_at(params))

    def own_draws(self, rng: np.random.Generator, count: int) -> Numbers:
        return np.vstack([effects @ self._rows.T for effects in self._modes.draws(rng, count)])
