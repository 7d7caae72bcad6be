"""The partial effect of one smooth, its derivatives, and the grids to show them on."""

import numbers
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.frame import Frame, as_frame
from linkwise.data.tables import Table
from linkwise.design.chunk import Membership
from linkwise.design.layout import Layout
from linkwise.design.penalties import Placed
from linkwise.design.rows import Rows
from linkwise.design.smooths.formula import names_of
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import By, RandomSmooth, SmoothTerm
from linkwise.errors import MethodError, OptionError
from linkwise.formula.tree import Name, Node
from linkwise.inference.intervals import Request, interval_table
from linkwise.inference.simultaneous import LargestT
from linkwise.linalg.block import Block
from linkwise.results.additive import AdditiveModel
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands, LinearEstimands
from linkwise.results.random_effects import GroupEstimands
from linkwise.terms import derivatives

_DEFAULT_POINTS = frozendict({1: 100, 2: 40, 3: 12})


class Band(NamedTuple):
    level: float = 0.95
    simultaneous: bool = False
    unconditional: bool | None = None

    def around(self, model: FittedModel, estimands: Estimands) -> Table:
        model = model.adjusted(unconditional=self.unconditional)[0]
        request = Request.of(model, self.level, None)
        critical = (
            LargestT(request.correlated(model), [estimands]).critical_value(request.level)
            if self.simultaneous
            else None
        )
        return interval_table(model, estimands, request, critical)


def effect_table(
    model: AdditiveModel, labels: Sequence[str], new: Frame | None, points: int | None, derivative: int, band: Band
) -> tuple[Table, Rows | None]:
    """Of one term, or of the first of two less the second: on a grid and after it, or at the rows of new data."""
    spec = model.spec
    term, *others = terms = [spec.penalties.find(label) for label in labels]
    if others:
        kinds = {
            (one.is_coded or spec.penalties.place_of(one).predictor, *(n.label for n in one.covariates))
            for one in terms
        }
        if term is others[0] or len(kinds) > 1 or any(one.is_coded for one in terms):
            raise OptionError(f"{' and '.join(labels)} must be two smooths of the same covariates, as by= makes.")
    estimands: Estimands
    if isinstance(term, RandomSmooth):
        if derivative:
            raise MethodError(f"{term.label} is a random effect, which has no derivative. Leave derivative= out.")
        rows = None if new is None else spec.new_rows(new, term.random.factor.nodes)
        covariates, estimands = _group_effects(model, term, rows)
    else:
        assert isinstance(term, SmoothTerm)
        rows = None if new is None else spec.new_rows(new, term.covariates)
        covariates, at = _grid(model, term, points, derivative) if rows is None else ({}, rows)
        x = list(covariates.values())[-len(term.covariates) :] if rows is None else map(rows.number, term.covariates)
        estimands = _curve(model, list(map(spec.penalties.place_of, terms)), np.column_stack([*x]), at, derivative)
    table = band.around(model, estimands)
    return {name + "_data" * (name in table): values for name, values in covariates.items()} | table, rows


def _grid(model: AdditiveModel, term: SmoothTerm, points: object, derivative: object) -> tuple[Table, Rows | None]:
    """Evenly spaced over the range of each covariate, the last changing fastest. For a derivative through an
    expression, such as log(x), it is over the column x, and comes with its rows.
    """
    spec, ranges = model.spec, term.ranges
    points = _DEFAULT_POINTS.get(len(ranges), 5) if points is None else points
    if isinstance(points, bool) or not isinstance(points, numbers.Integral) or int(points) < 2:
        raise OptionError(f"points={points!r} must be a whole number, 2 or more.")
    limits.CELLS.check(int(points) ** len(ranges) * term.basis.size)
    if derivative and (column := inner_column(model, term)) is not None:
        table = {column.name: np.linspace(*WeightyRows(model.frame.sample, spec.reader).range(column), int(points))}
        rows, (node,) = spec.new_rows(as_frame(table), term.covariates), term.covariates
        return {column.name: table[column.name][rows.at], node.label: rows.number(node)}, rows
    axes = np.meshgrid(*(np.linspace(low, high, int(points)) for low, high in ranges), indexing="ij")
    return {node.label.strip("`"): axis.ravel() for node, axis in zip(term.covariates, axes, strict=True)}, None


def inner_column(model: AdditiveModel, term: SmoothTerm) -> Name | None:
    """The x of s(log(x)), in which its derivatives are taken. None for several columns, a date or a step function."""
    node, names = term.covariates[0], model.spec.columns_of(term.covariates)
    if len(term.covariates) > 1 or len(names) != 1 or isinstance(node, Name):
        return None
    sample = model.frame.sample
    if sample.learnt.kinds.get(names[0], "number") != "number" or not any(
        sample.each(partial(_varies, node, names[0]))
    ):
        return None
    return next(name for name in node.names if name.name == names[0])


def _varies(node: Node, name: str, rows: Rows) -> bool:
    return derivatives.varies(rows.scope, node, name)


def _curve(
    model: AdditiveModel, placed: Sequence[Placed], x: Floats, rows: Rows | None, derivative: object
) -> LinearEstimands:
    """A smooth at a by= of one, or the first of two less the second. `x` has a column for each covariate."""
    term, predictor = placed[0].term, model.spec.predictors[placed[0].predictor]
    coordinates, first = (
        predictor.coordinates,
        sum(len(one.names) for one in model.spec.predictors[: placed[0].predictor]),
    )
    assert isinstance(term, SmoothTerm)
    if derivative not in (0, 1, 2):
        raise OptionError(f"derivative={derivative!r} must be 0, 1 or 2.")
    if derivative and x.shape[1] > 1:
        raise MethodError(f"{term.label} has several covariates, so no one derivative. Use slopes() for one of them.")
    limits.CELLS.check(len(x) * model.spec.rank)
    # What multiplies the smooth's own derivative of each order, by the chain rule.
    chain = {int(derivative): np.ones(len(x))}
    if derivative and rows is not None and (column := inner_column(model, term)) is not None:
        slope, bend = (derivatives.derivative(rows.scope, term.covariates[0], column.name, n)[rows.at] for n in (1, 2))
        chain = {1: slope} if derivative == 1 else {1: bend, 2: slope**2}
    values, total = x[:, 0] if x.shape[1] == 1 else x, np.zeros((len(x), predictor.rank))
    for one, sign in zip(placed, (1, -1), strict=False):
        assert isinstance(one.term, SmoothTerm)
        for order, factor in chain.items():
            columns = one.term.basis.derivative(values, order) if order else one.term.basis.matrix(values)
            total += (
                columns
                * (sign * factor[:, None] / one.term.unit)
                @ coordinates.to_reported[one.reported.start - first : one.reported.stop - first]
            )
    gap = _difference_in_level(model, placed, bool(derivative))
    return LinearEstimands(
        Block(total + gap @ coordinates.to_reported).after(model.spec.spans[placed[0].predictor].start),
        estimable=np.repeat(coordinates.estimable(gap[None]), len(x)),
    )


def _difference_in_level(model: AdditiveModel, placed: Sequence[Placed], is_derivative: bool) -> Floats:
    """Over the reported coefficients, for the curves of two levels of one factor. Otherwise zero."""
    spec, predictor = model.spec, model.spec.predictors[placed[0].predictor]
    gap, formula = np.zeros(len(predictor.names)), predictor.formula
    pair = [by for one in placed if (by := one.term.by) is not None and by.level is not None]
    if len(pair) < 2 or pair[0].node.label != pair[1].node.label:
        return gap
    factor, covariates, own = names_of(pair[0].node), names_of(*placed[0].term.covariates), []
    extra = [term for term in predictor.penalised if not (term.is_coded and spec.eliminates)]
    terms = [*formula.terms, *(term.variables if term.is_coded else () for term in extra)]
    for place, term in enumerate(terms):
        names, is_factors = names_of(*term), all(node.label in spec.levels for node in term)
        is_random_nested = is_factors and place >= len(formula.terms)
        if term and names <= factor and is_factors:
            own.append(place)
        elif names & factor and (names & covariates if is_derivative else not is_random_nested):
            raise MethodError(
                f"The difference between these levels depends on {predictor.layout.term_labels[place]} too. Use "
                f"{'slopes' if is_derivative else 'contrasts'}(), with by= or at= for its other variables."
            )
    for varying in (term for term in predictor.random if spec.eliminates and names_of(*term.factor.nodes) <= factor):
        if not is_derivative or names_of(*varying.variables) & covariates:
            raise MethodError(
                f"The difference between these levels depends on {varying.label} too. Use "
                f"{'slopes' if is_derivative else 'contrasts'}(), with by= for the groups."
            )
    if is_derivative:
        return gap
    rows = WeightyRows(model.frame.sample, spec.reader)
    first, second = (np.vstack(rows.each(partial(_first_row, predictor.layout, by)))[0] for by in pair)
    return np.asarray(np.where(np.isin(predictor.layout.terms, own), first - second, 0.0))


def _first_row(layout: Layout, by: By, rows: Rows, _: Floats | None) -> Floats:
    """The model matrix of the first row at a level, or of no row."""
    at = rows.positions[by.values(rows) > 0][:1]
    return layout.reported(Rows(rows.scope, at, rows.levels)) if at.size else np.zeros((0, len(layout.names)))


def _group_effects(model: AdditiveModel, term: RandomSmooth, rows: Rows | None) -> tuple[Table, Estimands]:
    """The effect of each group, or of the group of each of `rows`."""
    factor, random = term.random.factor, model.random
    if rows is not None:
        for node in factor.nodes:
            rows.codes(node)  # It refuses a level that the fit has not seen.
    codes = np.arange(factor.size) if rows is None else factor.lookup(rows)
    labels = factor.labels() if rows is None else {}
    table, unit = {name: labels[name] for name in term.random.groups if labels}, np.full((1, len(codes)), 1 / term.unit)
    if not model.spec.eliminates:
        block = Block(np.zeros((len(codes), 0)), [term.slot(codes, unit)])
        first = int(model.spec.penalties.place_of(term).columns[0])
        return table, LinearEstimands(block.after(first), estimable=codes >= 0)
    assert random is not None
    membership = Membership(
        [unit if one is term.random else np.zeros((one.width, len(codes))) for one in random.terms],
        [codes if one is term.random else np.full(len(codes), -1) for one in random.terms],
    )
    modes = random.with_modes(model.params, LinearEstimands(unit.T * 0, estimable=codes >= 0), membership)
    return table, GroupEstimands(random, modes, membership, lambda: list(membership.codes))
