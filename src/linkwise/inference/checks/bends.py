"""The squared terms that a model might be missing."""

from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.rows import Rows
from linkwise.fitted.base import FittedModel
from linkwise.formula.tree import Node
from linkwise.inference.influence import weighted_gram, working_weights
from linkwise.linalg.cholesky import damped_cholesky

_MOST_CELLS = 2**25


class Bends(NamedTuple):
    labels: list[str | None]
    """The variable that is squared, or None for the linear predictor."""
    directions: Floats
    """What each square adds to the model's columns, in the units of Pearson residuals, at unit length."""


def possible_bends(model: FittedModel, rows: Rows, frequency: Floats, what: str) -> Bends:
    chunks = model.design.chunks.items(what)
    weights = [working_weights(model, chunk, model.eta(chunk)) for chunk in chunks]
    weight = np.concatenate(weights)
    candidates: dict[str | None, Floats] = {
        node.label: rows.number(node) for node in model.predictors if _is_plain_number(rows, node)
    }
    candidates = dict(list(candidates.items())[: _MOST_CELLS // len(weight)])
    candidates[None] = np.concatenate([chunk.x.times(model.params[: chunk.x.n_columns]) for chunk in chunks])
    squares = np.array([(values - frequency @ values / frequency.sum()) ** 2 for values in candidates.values()])
    lengths = squares**2 @ weight
    parts = np.split(squares, np.cumsum([len(part) for part in weights])[:-1], axis=1)
    cross = np.sum(
        [chunk.x.transposed_times(part * own) for chunk, part, own in zip(chunks, parts, weights, strict=True)], axis=0
    )
    explained = damped_cholesky(weighted_gram(chunks, weights)).solve(cross.T).T
    for chunk, part in zip(chunks, parts, strict=True):
        part -= chunk.x.times(explained)
    left = squares**2 @ weight
    new = left > 1e-8 * lengths
    directions = squares[new] * np.sqrt(weight / frequency) / np.sqrt(left[new, None])
    return Bends([label for label, kept in zip(candidates, new, strict=True) if kept], directions)


def _is_plain_number(rows: Rows, node: Node) -> bool:
    return isinstance(rows.scope.variable(node), np.ndarray) and node.label not in rows.levels
