"""The trials, weights and frequencies of new rows."""

from functools import partial
from typing import Any

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.data.columns import Column
from linkwise.data.frame import Frame
from linkwise.design.chunk import Chunk
from linkwise.design.frame import ModelFrame
from linkwise.design.roles import role_node
from linkwise.design.rows import Rows
from linkwise.errors import DataError, MethodError, OptionError
from linkwise.families.gaussian import Gaussian
from linkwise.families.poisson import QuasiPoisson
from linkwise.families.tweedie import Tweedie
from linkwise.formula.tree import Node
from linkwise.inference.predictive.response import Sizes
from linkwise.inference.predictive.response_family import ResponseFamily, fractions
from linkwise.terms.scope import CONSTANTS, Scope


def new_sizes(
    design: ModelFrame, rows: Rows, distribution: ResponseFamily, weights: Any = None, trials: Any = None
) -> Sizes:
    """From the arguments, else the new data, else the one value that all the rows of the fit share."""
    family, weighted_by, are_counts = design.spec.family.base, design.spec.roles.weights, distribution.family.discrete
    if not family.has_trials:
        if trials is not None:
            raise OptionError(f"trials= has no meaning for the {family.name} family. Leave it out.")
        if family.discrete and family.shape and weighted_by is not None and design.chunks.total(fractions)[0]:
            raise MethodError(
                f"These responses look like rates, and the {family.name} family predicts only counts. "
                "Fit the counts themselves, with exposure= in place of weights=."
            )
        return Sizes(_weights(design, rows, distribution, weights))
    if design.spec.reader.counts:
        found = _given(design, rows, "trials", trials) if trials is not None else _paired_trials(design, rows)
        return Sizes(_weights(design, rows, distribution, weights), _checked_trials(design, rows, found, are_counts))
    if trials is None and weights is None and (weighted_by is None or distribution.single):
        return Sizes()
    # The weights of a proportion are its trials.
    role, value = ("weights", weights) if trials is None else ("trials", trials)
    found = _read(design, rows, weighted_by) if value is None else _given(design, rows, role, value)
    return Sizes(trials=_checked_trials(design, rows, found, are_counts))


def new_frequencies(design: ModelFrame, rows: Rows, frequency: Any) -> Floats:
    found = (
        _read(design, rows, design.spec.roles.frequency)
        if frequency is None
        else _given(design, rows, "frequency", frequency)
    )
    if found is None:
        return np.ones(rows.n_rows)
    _refuse(rows, ~(found >= 0) | np.isinf(found), found, "The frequency", "zero or more")
    return found


def total_units(
    design: ModelFrame, rows: Rows, distribution: ResponseFamily, sizes: Sizes, rates: bool | None, weights: Any
) -> Numbers:
    """What multiplies each row's response in a total: the exposure of a rate, or the trials of a proportion."""
    family, node = design.spec.family.base, design.spec.roles.weights
    if not isinstance(rates, bool | None):
        raise OptionError(f"rates={rates!r} must be True or False.")
    if family.has_trials or not distribution.uses_weights:
        if rates is not None:
            raise OptionError(f"rates= has no meaning for these {family.name} responses. Leave it out.")
        return 1.0 if distribution.family.has_trials else sizes.trials
    if rates is None and (node is not None or np.any(sizes.weights != 1)):
        if not isinstance(family, Gaussian | QuasiPoisson | Tweedie) and not distribution.rates:
            raise MethodError(
                f"A weighted {family.name} response may be an average over its weight, such as a cost per claim. "
                "Give rates=True to total response times weight, or rates=False to total the responses."
            )
        rates = distribution.rates or not (isinstance(family, Gaussian) or distribution.family.discrete)
    if not rates:
        return 1.0
    if weights is None and node is not None and _read(design, rows, node) is None and not _shared(design, "weights"):
        raise DataError(
            "A total of rates needs each row's exposure, and the new data do not say what it is. "
            "Give weights= as a number, an array or the name of a column."
        )
    return sizes.weights


def _weights(design: ModelFrame, rows: Rows, distribution: ResponseFamily, weights: Any) -> Numbers:
    if not distribution.uses_weights:
        if weights is not None:
            raise OptionError(
                f"weights= does not change the distribution of these {design.spec.family.name} responses. "
                "Leave it out, and for a longer or larger observation use an exposure or more trials."
            )
        return 1.0
    node = design.spec.roles.weights
    found = _read(design, rows, node) if weights is None else _given(design, rows, "weights", weights)
    if found is None:
        return 1.0 if node is None else _shared(design, "weights") or 1.0
    _refuse(rows, (found < 0) | np.isinf(found), found, "The weight", "above zero")
    # A row of zero weight has no distribution, like one whose weight is missing.
    return np.where(found == 0, np.nan, found)


def _checked_trials(design: ModelFrame, rows: Rows, found: Floats | None, are_counts: bool) -> Numbers:
    if found is None:
        if (shared := _shared(design, "trials")) is None:
            raise DataError(
                "The number of trials differs between the rows of the fit, and the new data do not say what it is. "
                "Give trials= as a number, an array or the name of a column (trials=1 for a single yes or no)."
            )
        return shared
    bad = (found < 0) | np.isinf(found) | (are_counts & (np.abs(found - np.round(found)) > 1e-7))
    _refuse(rows, bad, found, "The number of trials", "a whole number, zero or more")
    return found


def _paired_trials(design: ModelFrame, rows: Rows) -> Floats | None:
    """Successes plus failures. In cbind(y, n - y) that needs no y: the sum is the same whatever stands in for it."""
    frame, pair = rows.scope.frame, design.spec.reader.counts
    names = {
        name.name: name
        for node in pair
        for name in node.names
        if name.name not in CONSTANTS or name.name in frame.names
    }
    known = {
        name: rows.scope.numbers(node) if name in frame.names else np.full(frame.n_rows, np.nan)
        for name, node in names.items()
    }
    sums = []
    for probe in (0.0, 1.0):
        filled = {
            name: np.nan_to_num(column, nan=probe * place) for place, (name, column) in enumerate(known.items(), 1)
        }
        scope = Scope(frame, design.spec.learnt, filled)
        sums.append((scope.numbers(pair[0]) + scope.numbers(pair[1]))[rows.at])
    settled = np.isclose(sums[0], sums[1], rtol=1e-12, atol=1e-9)
    return np.where(settled, sums[0], np.nan) if settled.any() or not rows.n_rows else None


def _read(design: ModelFrame, rows: Rows, node: Node | None) -> Floats | None:
    scope = rows.scope
    if node is None or not all(
        name in scope.frame.names or name in scope.given for name in design.spec.columns_of([node])
    ):
        return None
    return rows.number(node)


def _given(design: ModelFrame, rows: Rows, role: str, value: Any) -> Floats:
    frame: Frame = rows.scope.frame
    given: dict[str, Column] = {}
    node = role_node(role, value, frame, given)
    return Scope(frame, design.spec.learnt, given).numbers(node)[rows.at]


def _shared(design: ModelFrame, part: str) -> float | None:
    ends = np.array(list(design.chunks.map(partial(_ends, part))))
    return float(ends.min()) if np.ptp(ends) <= 1e-12 * ends.max() else None


def _ends(part: str, chunk: Chunk) -> tuple[float, float]:
    values = getattr(chunk.response, part)
    return (1.0, 1.0) if values is None else (values.min(), values.max())


def _refuse(rows: Rows, bad: Any, values: Floats, what: str, wanted: str) -> None:
    if bad.any():
        at = int(bad.argmax())
        place = rows.scope.frame.describe_row(int(rows.positions[at]))
        raise DataError(f"{what} is {values[at]:.10g} in {place} of the new data, but must be {wanted}. Correct it.")
