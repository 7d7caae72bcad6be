"""The partial effect of one smooth, its derivatives, and the grids to show them on."""

import numbers

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import RandomTerm, SmoothTerm
from linkwise.errors import MethodError, OptionError
from linkwise.fitted.additive.model import AdditiveFit
from linkwise.fitted.additive.structure import Placed
from linkwise.fitted.estimands import LinearEstimands
from linkwise.linalg.block import Block, Slot

_DEFAULT_POINTS = frozendict({1: 100, 2: 40, 3: 12})


def grid(term: SmoothTerm, points: object) -> Floats:
    """Evenly spaced over the range of each covariate, one covariate in each column, the last changing fastest."""
    ranges = term.ranges
    points = _DEFAULT_POINTS.get(len(ranges), 5) if points is None else points
    if isinstance(points, bool) or not isinstance(points, numbers.Integral) or int(points) < 2:
        raise OptionError(f"points={points!r} must be a whole number, 2 or more.")
    limits.CELLS.check(int(points) ** len(ranges) * term.basis.size)
    axes = np.meshgrid(*(np.linspace(low, high, int(points)) for low, high in ranges), indexing="ij")
    return np.column_stack([axis.ravel() for axis in axes])


def effect_rows(model: AdditiveFit, placed: Placed, x: Floats, derivative: object = 0) -> Floats:
    """What multiplies the parameters to give a smooth, at a by= of one. `x` has a column for each covariate."""
    term = placed.term
    assert isinstance(term, SmoothTerm)
    if derivative not in (0, 1, 2):
        raise OptionError(f"derivative={derivative!r} must be 0, 1 or 2.")
    if derivative and x.shape[1] > 1:
        raise MethodError(f"{term.label} has several covariates, so no one derivative. Use slopes() for one of them.")
    limits.CELLS.check(len(x) * model.design.rank)
    values = x[:, 0] if x.shape[1] == 1 else x
    columns = term.basis.derivative(values, 1 if derivative == 1 else 2) if derivative else term.basis.matrix(values)
    return np.asarray(columns / term.unit @ model.design.coordinates.to_reported[placed.reported])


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
