"""The linear predictor of new rows, for a known, a typical or a new group, or averaged over groups."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.errors import MethodError
from linkwise.fitted.estimands import Estimands, LinearEstimands, Scale
from linkwise.fitting.mixed.conditional import Conditional
from linkwise.fitting.mixed.curvature import WorkingModel
from linkwise.fitting.mixed.elimination import Elimination
from linkwise.fitting.mixed.optimum import MixedOptimum
from linkwise.fitting.mixed.problem import Problem
from linkwise.fitting.mixed.structure import Factor, Grouping, Structure

_STRIP_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Modes:
    """The fitted random effects, and how they would change with the parameters."""

    problem: Problem
    optimum: MixedOptimum

    @cached_property
    def values(self) -> Floats:
        return self.optimum.mode.effects

    @cached_property
    def slopes(self) -> Floats:
        optimum = self.optimum
        return WorkingModel(self.problem, optimum.mode).effect_slopes(optimum.parameters.changes(optimum.params))

    def table(self) -> dict[str, Any]:
        """The reported effects, each term's columns in turn, with their conditional standard deviations."""
        problem, optimum, parts = self.problem, self.optimum, []
        roots, inverse = optimum.parameters.exact_roots(optimum.params), optimum.mode.elimination.inverse
        for term, place, root, modes in zip(
            problem.terms, problem.places, roots, problem.by_term(self.values), strict=True
        ):
            rows, labels = term.to_reported @ root, term.factor.labels()
            variances = np.einsum(
                "ka,abl,kb->kl", rows, inverse[place.factor, place.factor][place.columns, place.columns], rows
            )
            names = np.repeat(term.names, len(labels))
            parts.append(
                (
                    [term.bar.name] * len(names),
                    labels * term.width,
                    names,
                    (term.to_reported @ modes).ravel() + 0.0,
                    np.sqrt(variances).ravel(),
                )
            )
        columns = map(np.concatenate, zip(*parts, strict=True))
        return dict(zip(("group", "level", "term", "estimate", "std_error"), columns, strict=True))


@dataclass(frozen=True, eq=False)
class Members:
    """Some rows' working columns for each term, and their levels: -1 in a new group."""

    columns: Sequence[Floats]
    codes: Sequence[Ints]

    def take(self, which: Ints) -> Members:
        return Members([columns[:, which] for columns in self.columns], [codes[which] for codes in self.codes])

    def known(self) -> Members:
        """With no part for any new group."""
        return replace(
            self, columns=[columns * (codes >= 0) for columns, codes in zip(self.columns, self.codes, strict=True)]
        )

    def unknown(self) -> list[Floats]:
        return [columns * (codes < 0) for columns, codes in zip(self.columns, self.codes, strict=True)]

    def times(self, problem: Problem, effects: Floats) -> Floats:
        """The rows' random part, for a vector of effects or a stack."""
        each = zip(problem.by_term(effects), self.known().columns, self.codes, strict=True)
        return np.asarray(sum(np.einsum("...kn,kn->...n", own[..., codes], columns) for own, columns, codes in each))

    def factors(self, problem: Problem) -> list[tuple[Ints, Floats]]:
        """The codes and known columns of each of the problem's factors."""
        known = self.known().columns
        members = [
            [at for at, place in enumerate(problem.places) if place.factor == f]
            for f in range(len(problem.structure.factors))
        ]
        return [(self.codes[own[0]], np.vstack([known[at] for at in own])) for own in members]


def prior_variances(roots: Sequence[Floats], columns: Sequence[Floats]) -> Floats:
    return np.asarray(sum(np.square(root.T @ own).sum(axis=0) for root, own in zip(roots, columns, strict=True)))


class GroupEstimands(Estimands):
    """Linear predictors that hold random effects, whose own variance adds to that from the parameters.

    The modes are taken as linear in the parameters (Kackar & Harville 1984; Booth & Hobert 1998).
    """

    not_profilable = "A prediction for a known or a new group holds a random effect, which is not a parameter."
    has_own_variance = True

    def __init__(self, modes: Modes, linear: Estimands, members: Members, partitions: Callable[[], list[Ints]]) -> None:
        super().__init__(linear.size, linear.scale, linear.estimable)
        self._modes, self._linear, self._members, self._partitions = modes, linear, members, partitions
        self._has_known = any((codes >= 0).any() for codes in members.codes)

    @staticmethod
    def of(
        modes: Modes, fixed: LinearEstimands, members: Members, partitions: Callable[[], list[Ints]]
    ) -> GroupEstimands:
        """`partitions` numbers the rows' groups for each term, so that rows of one new group share its effect."""
        if any((codes >= 0).any() for codes in members.codes):
            params = modes.optimum.params
            limits.CELLS.check(fixed.size * len(params))
            values, jacobian = fixed.at(params)
            jacobian = jacobian + members.times(modes.problem, modes.slopes).T
            shift = values + members.times(modes.problem, modes.values) - jacobian @ params
            fixed = LinearEstimands(jacobian, shift, fixed.scale, fixed.estimable)
        return GroupEstimands(modes, fixed, members, partitions)

    @staticmethod
    def pooled(sums: Sequence[Sequence[tuple[Any, Floats]]]) -> tuple[Estimands, Any]:
        """The known effects in weighted sums of rows: a row for each sum and group, and the matrix that adds them."""
        parts = [(at, rows._members.known(), weights) for at, one in enumerate(sums) for rows, weights in one]
        keys = np.hstack([[np.full(len(weights), at), *members.codes] for at, members, weights in parts])
        (owners, *codes), which = np.unique(keys, axis=1, return_inverse=True)
        if not (np.array(codes) >= 0).any(axis=0).all():
            raise MethodError("Means and slopes by group are for groups that the fit has seen. Use predict().")
        limits.CELLS.check((size := len(owners)) ** 2, "pairs of groups")
        each = zip(*([own * weights for own in members.columns] for _, members, weights in parts), strict=True)
        columns = [np.array([np.bincount(which, row) for row in np.hstack(term)]) for term in each]
        nothing = LinearEstimands(np.zeros((size, 1)))
        effects = GroupEstimands(sums[0][0][0]._modes, nothing, Members(columns, codes), lambda: codes)
        return effects, sparse.csr_array((np.ones(size), (owners, np.arange(size))))

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        return self._linear.at(params)

    def values(self, params: Floats) -> Floats:
        return self._linear.values(params)

    def values_many(self, stack: Floats) -> Floats:
        return self._linear.values_many(stack)

    def take(self, which: Ints) -> Estimands:
        partitions = self._partitions
        return GroupEstimands(
            self._modes, self._linear.take(which), self._members.take(which), lambda: [p[which] for p in partitions()]
        )

    def variances(self, params: Floats, covariance: Floats) -> Floats:
        optimum = self._modes.optimum
        own = prior_variances(optimum.parameters.exact_roots(params), self._members.unknown())
        return (
            self._linear.variances(params, covariance)
            + own
            + (self._conditional_variances(params) if self._has_known else 0.0)
        )

    def covariance(self, params: Floats, covariance: Floats) -> Floats:
        problem, optimum = self._modes.problem, self._modes.optimum
        total = self._linear.covariance(params, covariance)
        for root, columns, groups in zip(
            optimum.parameters.exact_roots(params), self._members.unknown(), self._partitions(), strict=True
        ):
            total = total + (columns.T @ root @ root.T @ columns) * np.equal.outer(groups, groups)
        for start in range(0, self.size * self._has_known, strip := max(_STRIP_CELLS // problem.structure.size, 16)):
            which = np.arange(start, min(start + strip, self.size))
            some, rows = self._members.take(which).known(), np.zeros((len(which), problem.structure.size))
            for target, columns, codes in zip(problem.by_term(rows), some.columns, some.codes, strict=True):
                target[np.arange(len(which)), :, codes] = columns.T
            total[which] += self._members.times(problem, optimum.mode.elimination.covariance_times(rows))
        return total

    def own_draws(self, rng: np.random.Generator, count: int) -> Floats:
        """Draws of the known groups' effects less their modes."""
        problem, mode = self._modes.problem, self._modes.optimum.mode
        if not self._has_known:
            return np.zeros((count, self.size))
        draws = [mode.elimination.draws(rng, min(64, count - start)) for start in range(0, count, 64)]
        return np.vstack([self._members.times(problem, effects) for effects in draws])

    def _conditional_variances(self, params: Floats) -> Floats:
        """Away from the estimates this is exact for a Gaussian model only, which is all that Satterthwaite needs."""
        problem, optimum = self._modes.problem, self._modes.optimum
        parameters, mode = optimum.parameters, optimum.mode
        roots = problem.by_factor(parameters.exact_roots(params))
        ratio = mode.conditional.dispersion / Conditional.at(parameters.family, params[parameters.own]).dispersion
        if len(roots) == 1:
            ((codes, columns),) = self._members.factors(problem)
            elimination = Elimination(problem.structure, {(0, 0): ratio * mode.elimination.products[0, 0]}, roots)
            blocks = elimination.covariance(elimination.inverse)[0, 0]
            return np.asarray(np.einsum("an,abn,bn->n", columns, blocks[:, :, codes], columns))
        products = self._joined.products(np.concatenate([ratio * mode.terms.weight, np.zeros(self.size)]))
        elimination = Elimination(self._joined, products, roots)
        return self._joined.row_quadratic(elimination.covariance(elimination.inverse))[-self.size :]

    @cached_property
    def _joined(self) -> Structure:
        """The data's rows and then these. With no weight they change nothing, but their pairs of levels get cells."""
        problem, factors = self._modes.problem, []
        for f, ((groups, columns), (codes, own)) in enumerate(
            zip(problem.structure.factors, self._members.factors(problem), strict=True)
        ):
            new = codes < 0
            # A level for each row of a new group keeps nested factors nested.
            codes = np.where(new, groups.size - 1 + np.cumsum(new) if f < problem.structure.n_nested else 0, codes)
            joined = Grouping(np.concatenate([groups.codes, codes]), max(groups.size, int(codes.max()) + 1))
            factors.append(
                Factor(joined, np.hstack([np.ones((1, len(groups.codes))) if columns is None else columns, own]))
            )
        return Structure(factors)


class AverageEstimands(Estimands):
    """The link of the mean over all groups (Zeger, Liang & Albert 1988)."""

    def __init__(self, optimum: MixedOptimum, fixed: Estimands, columns: Sequence[Floats]) -> None:
        family = optimum.parameters.family
        if not family.link.increasing:
            raise MethodError(
                f"Under the {family.link} link the mean over normal random effects does not exist. "
                'Use group="typical", or fit with link="log".'
            )
        super().__init__(fixed.size, Scale.of_mean(family), fixed.estimable)
        self._optimum, self._fixed, self._columns = optimum, fixed, columns

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        parameters = self._optimum.parameters
        eta, jacobian = self._fixed.at(params)
        values, in_eta, in_variance = self._averaged(
            eta, prior_variances(parameters.exact_roots(params), self._columns)
        )
        jacobian = jacobian * in_eta[:, None]
        for span, changes, columns in zip(parameters.spans, parameters.changes(params), self._columns, strict=True):
            jacobian[:, span] = ((changes @ columns) * columns).sum(axis=1).T * in_variance[:, None]
        return values, jacobian

    def take(self, which: Ints) -> Estimands:
        return AverageEstimands(
            self._optimum, self._fixed.take(which), [columns[:, which] for columns in self._columns]
        )

    def _averaged(self, eta: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """With its derivatives. The trapezoid rule converges geometrically here (Trefethen & Weideman 2014)."""
        link = self.scale.link
        if link.name == "log":
            return eta + variances / 2, np.ones_like(eta), np.full_like(eta, 0.5)
        widest = min(math.sqrt(variances.max(initial=0.0)), 100.0)
        nodes = np.linspace(-1, 1, 2 * math.ceil((8 + min(widest, 6)) * max(widest, 0.6) / 0.35) + 1) * (
            8 + min(widest, 6)
        )
        weights = np.exp(-nodes * nodes / 2)
        weights /= weights.sum()
        sums = np.empty((3, len(eta)))
        for start in range(0, len(eta), strip := _STRIP_CELLS // len(nodes)):
            at = slice(start, start + strip)
            spread = eta[at] + nodes[:, None] * np.sqrt(variances[at])
            slopes = link.derivative(spread)
            sums[:, at] = [
                weights @ part for part in (link.inverse(spread), slopes, slopes * link.bends(spread)[0] / 2)
            ]
        # A mean that rounds to the end of its range stays just inside.
        values = link.forward(np.clip(sums[0], 1e-300, np.nextafter(link.mean_range[1], 0)))
        return values, sums[1] / link.derivative(values), sums[2] / link.derivative(values)
