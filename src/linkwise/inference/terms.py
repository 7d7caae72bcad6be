"""Analysis of deviance by term. A smaller model is a set of linear constraints on the model that was fitted."""

import math
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from linkwise.arrays import Bools, Floats
from linkwise.data.tables import Table
from linkwise.design.pieces import Piece
from linkwise.design.predictor import Predictor
from linkwise.errors import MethodError, OptionError
from linkwise.estimation.newton import minimise
from linkwise.estimation.subspace import Subspace
from linkwise.inference.hypotheses import TESTS, chosen_test, denominator, joint_wald, score_statistic
from linkwise.inference.profile.held import Holder
from linkwise.inference.reference import joint_test
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.linalg.quadratic import split_space
from linkwise.progress import track
from linkwise.results.base import FittedModel
from linkwise.results.estimands import LinearEstimands
from linkwise.results.estimators import is_additive
lazy from linkwise.inference.smooths.tests import smooth_table

_TYPES = frozendict({1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3})
_FEW = 8
"""Up to this many constraints are cheaper to hold than to eliminate."""


class _Comparison(NamedTuple):
    """Each model is the independent rows that it holds at zero. Those of `smaller` include those of `larger`."""

    label: str
    smaller: Floats
    larger: Floats


def terms_table(model: FittedModel, kind: int | str, method: str | None) -> Table:
    if not isinstance(kind, int | str) or kind not in _TYPES:
        raise OptionError(f"type={kind!r} is not offered. Choose from: 1, 2, 3.")
    count = sum(len(predictor.formula.terms) for predictor in model.spec.predictors)
    return _table(model, track(_comparisons(model, _TYPES[kind]), "Testing terms", count), method)


def anova_table(model: FittedModel, kind: int | str, method: str | None) -> Table:
    """`terms_table`, and then the tests of any smooths."""
    table = terms_table(model, kind, method)
    if not is_additive(model):
        return table
    smooths = smooth_table(model)
    count = len(smooths["term"])
    more = smooths | {"df": smooths["ref_df"]} | denominator(np.full(count, model.wald_df))
    headings = list(dict.fromkeys([*table, *denominator(np.array([model.wald_df]))]))[1:]
    numbers = {name: np.append(table.get(name, []), more.get(name, [np.nan] * count)) for name in headings}
    if "df_resid" in numbers and "df_resid" not in table:
        numbers["df_resid"] = np.append(np.full(len(table["term"]), np.inf), more["df_resid"])
        numbers["statistic"][: len(table["term"])] /= table["df"]
    return {"term": [*table["term"], *smooths["term"]]} | numbers


def omnibus_table(model: FittedModel, method: str | None) -> Table:
    if is_additive(model):
        if method not in (None, "lr"):
            raise MethodError("A GAM is tested as a whole only by its fall in deviance. Leave method= out.")
        (chi_square, count), df = model.omnibus(), model.wald_df
        statistic, p_value = np.array([joint_test(chi_square, count, df)]).T
        table = {"term": ["all terms"], "statistic": statistic, "df": np.array([count])}
        return table | denominator(np.array([df])) | {"p_value": p_value}
    normals = np.vstack(
        [_dropped(model, first, predictor, predictor.layout.terms >= 0) for first, predictor in _parts(model)]
    )
    return _table(model, iter([_Comparison("all terms", normals, normals[:0])]), method)


def _table(model: FittedModel, comparisons: Iterator[_Comparison], method: str | None) -> Table:
    chosen = chosen_test(model, method, TESTS[:-1])
    tester = None if chosen in ("wald", "integrated") or not Holder(model.likelihood()).resolves else _Refitter(model)
    labels, rows = [], []
    for label, smaller, larger in comparisons:
        count, (chi_square, df) = len(smaller) - len(larger), (math.nan, model.wald_df)
        if count and model.dispersion > 0:
            chi_square, df = (
                _wald(model, smaller, larger, chosen) if tester is None else tester.compare(smaller, larger, chosen)
            )
            if math.isnan(chi_square) and method is None and tester is None and model.errors == "model":
                # An infinite estimate has no Wald test.
                chi_square, df = _Refitter(model).compare(smaller, larger, "lr")
        labels.append(label)
        rows.append((chi_square * model.dispersion, count, df, *joint_test(chi_square, count, df)))
    deviance, counts, dfs, statistics, p_values = np.array(rows, dtype=float).reshape(-1, 5).T
    shown = {"deviance": deviance} if chosen == "lr" and np.isfinite(dfs).any() else {}
    return {"term": labels, **shown, "statistic": statistics, "df": counts, **denominator(dfs), "p_value": p_values}


def _parts(model: FittedModel) -> Iterator[tuple[int, Predictor]]:
    """Each linear predictor, after the place of its first parameter."""
    return zip((span.start for span in model.spec.spans), model.spec.predictors, strict=True)


def _comparisons(model: FittedModel, kind: int) -> Iterator[_Comparison]:
    for first, predictor in _parts(model):
        owners, terms = predictor.layout.terms, [{node.label for node in term} for term in predictor.formula.terms]
        for place, term in enumerate(terms):
            above = [other for other in range(len(terms)) if term < terms[other]]
            absent = np.isin(owners, range(place + 1, len(terms)) if kind == 1 else above if kind == 2 else [])
            if kind == 3 and above:
                smaller = _constraints(model, first, predictor, _averaged(predictor, place, above))
            else:
                smaller = _dropped(model, first, predictor, absent | (owners == place))
            yield _Comparison(
                predictor.prefix + predictor.layout.term_labels[place],
                smaller,
                _dropped(model, first, predictor, absent),
            )


def _dropped(model: FittedModel, first: int, predictor: Predictor, columns: Bools) -> Floats:
    return _constraints(model, first, predictor, sparse.eye_array(len(columns), format="csr")[np.flatnonzero(columns)])


def _constraints(model: FittedModel, first: int, predictor: Predictor, rows: Any) -> Floats:
    """The part of a hypothesis about reported coefficients that the data determine, as rows over the parameters."""
    coordinates = predictor.coordinates
    normals, overlap = rows @ coordinates.to_reported, rows @ coordinates.null.T
    overlap[np.abs(overlap) <= 1e-9 * (abs(rows) @ np.abs(coordinates.null).T)] = 0.0
    if (tangled := overlap.any(axis=1)).any():
        sizes = np.abs(overlap[tangled]).max(axis=1, keepdims=True)
        free = split_space((overlap[tangled] / sizes).T, 1e-8)[1].T
        normals = np.vstack([normals[~tangled], free @ (normals[tangled] / sizes)])
    whole = np.zeros((len(normals), len(model.params)))
    whole[:, first : first + predictor.rank] = normals / np.abs(normals).max(axis=1, keepdims=True, initial=0.0)
    return whole


def _averaged(predictor: Predictor, place: int, above: list[int]) -> Any:
    """A term's effects averaged equally over the levels of the other factors that it interacts with."""
    blocks, pieces = [], predictor.layout.pieces
    for own in (piece for piece in pieces if piece.term == place):
        block = sparse.csr_array((len(own.columns), len(predictor.names)))
        for piece in pieces:
            if piece is own or (piece.term in above and piece.monomial == own.monomial):
                block += _shares(own, piece) @ sparse.eye_array(len(predictor.names), format="csr")[piece.columns]
        blocks.append(block)
    return sparse.vstack(blocks).tocsr()


def _shares(own: Piece, piece: Piece) -> Any:
    """What the coefficients of `piece` add to the averaged effects of `own`."""
    skips, factors = {coding.node.label: coding.skip for coding in own.codings}, []
    for node, skip, width in reversed(piece.codings):
        levels = sparse.eye_array(width + skip, format="csr")
        if node.label not in skips:
            factors.append(np.full((1, width), 1 / (width + skip)))
        else:
            effects = levels[1:] - levels[[0] * (width + skip - 1)] if skips[node.label] else levels
            factors.append(effects[:, skip:])
    return reduce(sparse.kron, factors, sparse.eye_array(1))


def _wald(model: FittedModel, smaller: Floats, larger: Floats, method: str) -> tuple[float, float]:
    rows = smaller
    if len(larger):
        # What the smaller model adds, made uncorrelated with what both leave out (Fox & Weisberg 2019, section 5.3).
        rows = split_space(larger @ model.covariance @ smaller.T, 1e-14)[1][:, : len(smaller) - len(larger)].T @ smaller
    tested = LinearEstimands(rows)
    if (irregular := model.settle(tested).irregular) is not None and irregular.any():
        return math.nan, model.wald_df
    return joint_wald(model, tested, method)


class _Refitter:
    def __init__(self, model: FittedModel) -> None:
        self.likelihood = model.likelihood()
        self.holder = Holder(self.likelihood)
        self._fits: dict[int, tuple[Floats, float]] = {}

    def compare(self, smaller: Floats, larger: Floats, method: str) -> tuple[float, float]:
        likelihood, (params, loss) = self.likelihood, self._fit(smaller)
        if method == "lr":
            return 2 * (loss - self._fit(larger)[1]) / likelihood.dispersion, likelihood.df
        within = Subspace(likelihood.objective, larger)
        return score_statistic(within, within.reduce(params), likelihood.dispersion), likelihood.df

    @cached_property
    def _centre(self) -> tuple[Floats, Floats]:
        centre = self.likelihood.params if self.likelihood.is_regular else self.holder.anchor(1.0)
        information = self.likelihood.objective.evaluate(centre, "expected").information
        assert information is not None
        return centre, information

    def _fit(self, normals: Floats) -> tuple[Floats, float]:
        if not len(normals):
            return self.likelihood.params, self.likelihood.loss
        if (key := hash(normals.tobytes())) not in self._fits:
            self._fits[key] = (len(normals) > _FEW and self._quick_fit(normals)) or self._careful_fit(normals)
        return self._fits[key]

    def _quick_fit(self, normals: Floats) -> tuple[Floats, float] | None:
        """From the quadratic approximation's answer, which may not even be possible."""
        subspace, (centre, information) = Subspace(self.likelihood.objective, normals), self._centre
        reduced = subspace.reduce(subspace.reduce(information).T)
        start = damped_cholesky(reduced).solve(subspace.reduce(information @ centre))
        if subspace.violated(start) is not None:
            return None
        solution = minimise(
            subspace, start, information=reduced, tolerance=1e-14, iterations=60, final_information=False
        )
        params = subspace.lift(solution.params)
        is_minimum = solution.converged and self.likelihood.objective.restart(params) is None
        return (params, solution.loss) if is_minimum else None

    def _careful_fit(self, normals: Floats) -> tuple[Floats, float]:
        solution = self.holder.fit(LinearEstimands(normals), 0.0)
        if not solution.feasible and self.likelihood.objective.is_constrained:
            return solution.params, math.inf
        return solution.required("A model without a term").params, solution.loss
