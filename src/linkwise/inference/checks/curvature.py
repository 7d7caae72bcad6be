"""What residuals are held against: the squares that a model might be missing, and bands of its predictors."""

from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.design.rows import Rows
from linkwise.formula.tree import Node
from linkwise.inference.influence import weighted_gram, working_weights
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.results.base import FittedModel
from linkwise.terms.values import Columns

_MOST_CELLS = 2**25
_BANDS = 4
_MOST_LEVELS = 30


class Curvatures(NamedTuple):
    labels: list[str | None]
    """The variable that is squared, or None for the linear predictor."""
    directions: Floats
    """What each square adds to the model's columns, in the units of Pearson residuals, at unit length."""


def possible_curvatures(model: FittedModel, rows: Rows, frequency: Floats, importance: Floats, what: str) -> Curvatures:
    """A row counted `importance` times in the fit, and counts `frequency` times in the checks."""
    chunks = model.frame.chunks.items(what)
    weight = np.concatenate([working_weights(model, chunk) for chunk in chunks])
    weight *= frequency / importance
    ends = np.cumsum([chunk.x.n_rows for chunk in chunks])[:-1]
    weights = np.split(weight, ends)
    candidates: dict[str | None, Floats] = {
        node.label: rows.number(node) for node in model.predictors if _is_plain_number(rows, node)
    }
    candidates = dict(list(candidates.items())[: _MOST_CELLS // len(weight)])
    candidates[None] = np.concatenate([chunk.x.times(model.params[: chunk.x.n_columns]) for chunk in chunks])
    squares = np.array([(values - frequency @ values / frequency.sum()) ** 2 for values in candidates.values()])
    lengths = squares**2 @ weight
    parts = np.split(squares, ends, axis=1)
    cross = np.sum(
        [chunk.x.transposed_times(part * own) for chunk, part, own in zip(chunks, parts, weights, strict=True)], axis=0
    )
    explained = damped_cholesky(weighted_gram(chunks, weights)).solve(cross.T).T
    for chunk, part in zip(chunks, parts, strict=True):
        part -= chunk.x.times(explained)
    left = squares**2 @ weight
    new = left > 1e-8 * lengths
    directions = squares[new] * np.sqrt(weight / frequency) / np.sqrt(left[new, None])
    return Curvatures([label for label, kept in zip(candidates, new, strict=True) if kept], directions)


def predictor_bands(model: FittedModel, rows: Rows, frequency: Floats) -> dict[str, Ints]:
    """Each row's level of each factor, and its quarter of each number. ns(x) and the like are taken as x."""
    inner = (node.children[0] if node.children and _is_matrix(rows, node) else node for node in model.predictors)
    nodes = {node.label: node for node in inner if node.names}
    bands: dict[str, Ints] = {}
    for label, node in list(nodes.items())[: _MOST_CELLS // len(frequency)]:
        if _is_plain_number(rows, node):
            values, chances = rows.number(node), np.arange(1, _BANDS) / _BANDS
            cuts = np.quantile(values, chances, weights=frequency, method="inverted_cdf")
            bands[label] = np.minimum(cuts, values[values < values.max()].max(initial=-np.inf)).searchsorted(values)
        elif 1 < len(rows.levels.get(label, ())) <= _MOST_LEVELS:
            bands[label] = rows.codes(node).astype(np.intp)
    return bands


def _is_matrix(rows: Rows, node: Node) -> bool:
    return isinstance(rows.scope.variable(node), Columns)


def _is_plain_number(rows: Rows, node: Node) -> bool:
    return isinstance(rows.scope.variable(node), np.ndarray) and node.label not in rows.levels
