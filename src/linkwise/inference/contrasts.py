"""Differences and ratios between adjusted means."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.columns import Column, Factor
from linkwise.data.tables import Table
from linkwise.errors import MethodError, OptionError, choose, suggestion
from linkwise.families.links import LINKS, Link
from linkwise.inference.averages import Averages
from linkwise.inference.grids import taken
from linkwise.inference.hypotheses import default_statistics, signed_statistics
from linkwise.inference.intervals import Request, interval_table
from linkwise.inference.multiplicity import Adjustment
from linkwise.inference.reference import p_values
from linkwise.inference.retransformation import Retransformation
from linkwise.inference.wald import estimates
from linkwise.results.base import FittedModel
from linkwise.results.estimands import EXPONENTIAL, Estimands, Scale, WithEffects
from linkwise.results.targets import other_part
from linkwise.terms.values import label_of, value_label

KINDS = frozendict({"difference": "identity", "ratio": "log", "odds_ratio": "logit"})
"""Each is a difference under this link."""


class _Differences(Estimands):
    def __init__(
        self,
        means: Estimands,
        link: Link,
        first: Ints,
        second: Ints,
        scale: Scale,
        undo: Retransformation | None = None,
    ) -> None:
        used, places = np.unique(np.concatenate([first, second]), return_inverse=True)
        self._means, self._link, (self._first, self._second) = means.take(used), link, np.split(places, 2)
        super().__init__(
            len(first), scale, None if means.estimable is None else means.estimable[first] & means.estimable[second]
        )
        self.not_profilable, self._undo = means.not_profilable, undo
        self._is_on_link = means.scale.link == link and undo is None

    def _linked(self, values: Floats) -> tuple[Floats, Floats]:
        """The means under the link, and the derivatives of that."""
        if self._is_on_link:
            return values, np.ones(len(values))
        answers, slopes = self._means.scale.answer(values), self._means.scale.slope(values)
        answers, further = (answers, 1.0) if self._undo is None else self._undo(answers)
        values = self._link.forward(answers)
        return values, slopes * further / self._link.derivative(values)

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        values, jacobian = self._means.at(params)
        values, slopes = self._linked(values)
        jacobian = jacobian * slopes[:, None]
        return values[self._first] - values[self._second], jacobian[self._first] - jacobian[self._second]

    def take(self, which: Ints) -> Estimands:
        return _Differences(self._means, self._link, self._first[which], self._second[which], self.scale, self._undo)

    def simplified(self, params: Floats) -> Estimands:
        if isinstance(means := self._means, WithEffects):
            loadings = means.loadings.multiply(self._linked(means.values(params))[1][:, None]).tocsr()
            return WithEffects(self, means.effects, loadings[self._first] - loadings[self._second])
        return self.as_linear(len(params)) if means.is_linear and self._is_on_link else self


def means_table(averages: Averages, scale: Literal["response", "link"], request: Request) -> Table:
    return beside(averages.model, averages.shown(), interval_table(averages.model, averages.means(scale), request))


def slopes_table(averages: Averages, variable: str, scale: Literal["response", "link"], request: Request) -> Table:
    model, slopes = averages.model, averages.slopes(variable, scale)
    table = interval_table(model, slopes, request)
    test = request.test if request.is_default or request.method == "integrated" else "wald"
    table["statistic"], df = default_statistics(model, slopes, test)
    table["p_value"] = p_values(table["statistic"], df)
    return beside(averages.model, averages.shown(), {"term": [variable] * slopes.size} | table)


def contrast_table(
    averages: Averages,
    by: Sequence[str],
    scale: Literal["response", "link"],
    kind: str,
    reference: object,
    adjust: str | None,
    request: Request,
) -> Table:
    """Compares the cells of `by` within each cell of the other columns of `averages`."""
    kind = choose("kind", str(kind).replace(" ", "_").replace("-", "_"), KINDS)
    model, keys, link = averages.model, averages.keys(by), LINKS[KINDS[kind]]
    labels = _cell_labels(model, {key: averages.cells[key] for key in keys})
    if len(labels) < 2 or (len(set(labels)) < 2 and by[0] not in averages.given):
        raise OptionError(
            f"'{by[0]}' is a number, so say which values to compare, as in at={{'{by[0]}': [1, 2]}}, or use slopes()."
        )
    others = _cell_labels(model, {key: cell for key, cell in averages.cells.items() if key not in keys}) or [""] * len(
        labels
    )
    first, second = _pairs(labels, others, reference, len(model.params))
    part = other_part(averages.options)
    undo = None if kind == "difference" or part else Retransformation(model.spec.reader.node)
    undo = undo if undo and undo.applies else None
    # Under the model's own link, a level at infinity may cancel out of every comparison.
    for on_link in (link == model.family.link, False):
        means = averages.means(scale, on_link)
        answer = _scale(model, means, kind, undo, part)
        differences = _Differences(means, link, first, second, answer, undo).simplified(model.params)
        if not on_link or np.isfinite(model.settle(differences).values).all():
            break
    adjustment = Adjustment(request.correlated(model), differences, adjust)
    table = interval_table(model, differences, request, adjustment.critical_value(request.level))
    statistics, df = (default_statistics if request.is_default else signed_statistics)(model, differences, request.test)
    irregular = estimates(model, differences).irregular
    if irregular is not None and model.errors == "model" and not differences.not_profilable:
        # Equal means are equal on the scale of the link too, where the hypothesis is easier to meet.
        equal = _Differences(means, means.scale.link, first[irregular], second[irregular], Scale())
        roots = signed_statistics(model, equal.simplified(model.params), "lr")[0]
        statistics[irregular] = roots if means.scale.link.increasing else -roots
    joint = " - " if kind == "difference" else " / "
    shown = {name: column for name, column in averages.shown().items() if name not in (*by, *keys)}
    tests = {
        "statistic": statistics,
        "df": np.full(len(first), df, dtype=float),
        "p_value": adjustment.p_values(statistics, df),
    }
    term = [labels[one] + joint + labels[other] for one, other in zip(first, second, strict=True)]
    return beside(model, {name: taken(column, first) for name, column in shown.items()}, {"term": term} | table | tests)


def _pairs(labels: list[str], others: list[str], reference: object, width: int) -> tuple[Ints, Ints]:
    """The cells to compare, among those that are alike in `others`."""
    base = None if reference is None else _reference(reference, labels)
    blocks: dict[str, list[int]] = {}
    for cell, other in enumerate(others):
        blocks.setdefault(other, []).append(cell)
    count = sum(len(cells) * (len(cells) - 1) // 2 if base is None else len(cells) - 1 for cells in blocks.values())
    limits.CELLS.check(count * width * 8, "comparisons times coefficients")
    if base is None:
        pairs = [pair for cells in blocks.values() for pair in combinations(cells, 2)]
    else:
        bases = {others[cell]: cell for cell, label in enumerate(labels) if label == base}
        pairs = [(cell, one) for other, cell in bases.items() for one in blocks[other] if one != cell]
    if not pairs:
        raise OptionError("The factors are nested, so no two of these levels occur together. Leave within= out.")
    second, first = np.array(pairs).T
    return first, second


def beside(model: FittedModel, columns: dict[str, Column], table: Table) -> Table:
    """The table after some columns of predictors, which yield their name if it is taken."""
    return {
        name + "_data" * (name in table): model.frame.sample.shown(name, column) for name, column in columns.items()
    } | table


def _scale(model: FittedModel, means: Estimands, kind: str, undo: Retransformation | None, part: str | None) -> Scale:
    on_link = means.scale == Scale() and (part is not None or model.family.link.name != "identity")
    valid = means.scale.link.mean_range if part else model.family.valid_range
    low, high = (-math.inf, math.inf) if on_link else valid
    if kind == "difference":
        return Scale(LINKS["identity"], low - high, high - low)
    if on_link:
        raise OptionError(f'kind="{kind}" compares means, not linear predictors. Leave scale= out.')
    answers = means.scale.answer(model.settle(means).values)
    if undo is not None:
        answers, high = undo(answers)[0], undo(np.array([-np.inf, np.inf]))[0].max()
    if kind == "odds_ratio" and not high <= 1:
        raise MethodError(
            f"An odds ratio compares probabilities, which the {model.family.name} family does not give. "
            'Use kind="ratio".'
        )
    if (answers < 0).any():
        raise MethodError('A ratio needs means that are above zero. Use kind="difference".')
    return EXPONENTIAL


def _cell_labels(model: FittedModel, columns: dict[str, Column]) -> list[str]:
    kinds = model.frame.sample.learnt.kinds
    spelt = [
        [c.levels[code] for code in c.codes]
        if isinstance(c, Factor)
        else [value_label(value, kinds.get(name, "number")) for value in c.tolist()]
        for name, c in columns.items()
    ]
    return [", ".join(parts) for parts in zip(*spelt, strict=True)]


def _reference(reference: object, labels: list[str]) -> str:
    parts = reference if isinstance(reference, list | tuple) else [reference]
    label = ", ".join(label_of(part) for part in parts)
    if label not in labels:
        raise OptionError(f"reference={reference!r} is not among the levels compared. {suggestion(label, labels)}")
    return label
