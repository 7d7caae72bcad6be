"""The partial effect of one smooth, its derivatives, and the grids to show them on."""

import numbers
from collections.abc import Sequence
from functools import partial

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.frame import as_frame
from linkwise.data.tables import Table
from linkwise.design.layout import Layout
from linkwise.design.rows import Rows
from linkwise.design.smooths.formula import names_of
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import By, RandomTerm, SmoothTerm
from linkwise.errors import MethodError, OptionError
from linkwise.fitted.additive.model import AdditiveFit
from linkwise.fitted.additive.structure import Placed
from linkwise.fitted.estimands import LinearEstimands
from linkwise.formula.tree import Name, Node
from linkwise.linalg.block import Block, Slot
from linkwise.terms import derivatives

_DEFAULT_POINTS = frozendict({1: 100, 2: 40, 3: 12})


def grid(model: AdditiveFit, term: SmoothTerm, points: object, derivative: object) -> tuple[Table, Rows | None]:
    """Evenly spaced over the range of each covariate, the last changing fastest. For a derivative through an
    expression, such as log(x), it is over the column x, and comes with its rows.
    """
    design, ranges = model.design, term.ranges
    points = _DEFAULT_POINTS.get(len(ranges), 5) if points is None else points
    if isinstance(points, bool) or not isinstance(points, numbers.Integral) or int(points) < 2:
        raise OptionError(f"points={points!r} must be a whole number, 2 or more.")
    limits.CELLS.check(int(points) ** len(ranges) * term.basis.size)
    if derivative and (column := inner_column(model, term)) is not None:
        table = {column.name: np.linspace(*WeightyRows(design.sample, design.reader).range(column), int(points))}
        rows, (node,) = design.new_rows(as_frame(table), term.covariates), term.covariates
        return {column.name: table[column.name][rows.at], node.label: rows.number(node)}, rows
    axes = np.meshgrid(*(np.linspace(low, high, int(points)) for low, high in ranges), indexing="ij")
    return {node.label.strip("`"): axis.ravel() for node, axis in zip(term.covariates, axes, strict=True)}, None


def inner_column(model: AdditiveFit, term: SmoothTerm) -> Name | None:
    """The x of s(log(x)), in which its derivatives are taken. None for several columns, a date or a step function."""
    node, names = term.covariates[0], model.design.columns_of(term.covariates)
    if len(term.covariates) > 1 or len(names) != 1 or isinstance(node, Name):
        return None
    sample = model.design.sample
    if sample.learnt.kinds.get(names[0], "number") != "number" or not any(
        sample.each(partial(_varies, node, names[0]))
    ):
        return None
    return next(name for name in node.names if name.name == names[0])


def _varies(node: Node, name: str, rows: Rows) -> bool:
    return derivatives.varies(rows.scope, node, name)


def curve(
    model: AdditiveFit, placed: Sequence[Placed], x: Floats, rows: Rows | None, derivative: object
) -> LinearEstimands:
    """A smooth at a by= of one, or the first of two less the second. `x` has a column for each covariate."""
    term, coordinates = placed[0].term, model.design.coordinates
    assert isinstance(term, SmoothTerm)
    if derivative not in (0, 1, 2):
        raise OptionError(f"derivative={derivative!r} must be 0, 1 or 2.")
    if derivative and x.shape[1] > 1:
        raise MethodError(f"{term.label} has several covariates, so no one derivative. Use slopes() for one of them.")
    limits.CELLS.check(len(x) * model.design.rank)
    # What multiplies the smooth's own derivative of each order, by the chain rule.
    chain = {int(derivative): np.ones(len(x))}
    if derivative and rows is not None and (column := inner_column(model, term)) is not None:
        slope, bend = (derivatives.derivative(rows.scope, term.covariates[0], column.name, n)[rows.at] for n in (1, 2))
        chain = {1: slope} if derivative == 1 else {1: bend, 2: slope**2}
    values, total = x[:, 0] if x.shape[1] == 1 else x, np.zeros((len(x), model.design.rank))
    for one, sign in zip(placed, (1, -1), strict=False):
        assert isinstance(one.term, SmoothTerm)
        for order, factor in chain.items():
            columns = one.term.basis.derivative(values, order) if order else one.term.basis.matrix(values)
            total += columns * (sign * factor[:, None] / one.term.unit) @ coordinates.to_reported[one.reported]
    gap = _difference_in_level(model, placed, bool(derivative))
    return LinearEstimands(
        total + gap @ coordinates.to_reported, estimable=np.repeat(coordinates.estimable(gap[None]), len(x))
    )


def _difference_in_level(model: AdditiveFit, placed: Sequence[Placed], is_derivative: bool) -> Floats:
    """Over the reported coefficients, for the curves of two levels of one factor. Otherwise zero."""
    design, gap = model.design, np.zeros(len(model.design.names))
    pair = [by for one in placed if (by := one.term.by) is not None and by.level is not None]
    if len(pair) < 2 or pair[0].node.label != pair[1].node.label:
        return gap
    factor, covariates, own = names_of(pair[0].node), names_of(*placed[0].term.covariates), []
    terms = [*design.formula.terms, *(term.variables if term.is_coded else () for term in model.structure.terms)]
    for place, term in enumerate(terms):
        names, is_factors = names_of(*term), all(node.label in design.sample.levels for node in term)
        is_random_nested = is_factors and place >= len(design.formula.terms)
        if term and names <= factor and is_factors:
            own.append(place)
        elif names & factor and (names & covariates if is_derivative else not is_random_nested):
            raise MethodError(
                f"The difference between these levels depends on {design.layout.term_labels[place]} too. Use "
                f"{'slopes' if is_derivative else 'contrasts'}(), with by= or at= for its other variables."
            )
    if is_derivative:
        return gap
    rows = WeightyRows(design.sample, design.reader)
    first, second = (np.vstack(rows.each(partial(_first_row, design.layout, by)))[0] for by in pair)
    return np.asarray(np.where(np.isin(design.layout.terms, own), first - second, 0.0))


def _first_row(layout: Layout, by: By, rows: Rows, _: Floats | None) -> Floats:
    """The model matrix of the first row at a level, or of no row."""
    at = rows.positions[by.values(rows) > 0][:1]
    return layout.reported(Rows(rows.scope, at, rows.levels)) if at.size else np.zeros((0, len(layout.names)))


def group_effects(model: AdditiveFit, placed: Placed, rows: Rows | None) -> tuple[Table, LinearEstimands]:
    """The effect of each group, or of the group of each of `rows`."""
    term = placed.term
    assert isinstance(term, RandomTerm)
    width = len(term.cells)
    if rows is not None:
        for node in term.grouping.factors:
            rows.codes(node)
    codes = np.arange(width) if rows is None else term.places(rows)
    count, before = len(codes), int(placed.columns[0])
    skipped = Slot(before, np.full(count, before))
    block = Block(np.zeros((count, 0)), [*[skipped] * bool(before), Slot(width, codes, np.full(count, 1 / term.unit))])
    labels = term.grouping.labels(term.cells, model.design.sample.levels) if rows is None else {}
    return labels, LinearEstimands(block, estimable=codes < width)
