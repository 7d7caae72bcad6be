"""Differences and ratios between adjusted means."""

import math
from collections.abc import Sequence

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats, Ints
from linkwise.data.columns import Column, Factor, number_label
from linkwise.data.tables import Table
from linkwise.errors import MethodError, OptionError, suggestion
from linkwise.families.links import LINKS, Link
from linkwise.fitted.base import FittedModel
from linkwise.fitted.estimands import EXPONENTIAL, Estimands, Scale
from linkwise.inference.averages import Averages
from linkwise.inference.grids import labels_of, size_of, taken
from linkwise.inference.hypotheses import signed_statistics
from linkwise.inference.intervals import Request, interval_table
from linkwise.inference.multiplicity import Adjustment
from linkwise.inference.wald import estimates
from linkwise.terms.values import label_of

KINDS = frozendict({"difference": "identity", "ratio": "log", "odds_ratio": "logit"})
"""Each is a difference under this link."""


class _Differences(Estimands):
    def __init__(self, means: Estimands, link: Link, first: Ints, second: Ints, scale: Scale) -> None:
        used, places = np.unique(np.concatenate([first, second]), return_inverse=True)
        self._means, self._link, (self._first, self._second) = means.take(used), link, np.split(places, 2)
        super().__init__(
            len(first), scale, None if means.estimable is None else means.estimable[first] & means.estimable[second]
        )
        self.not_profilable = means.not_profilable

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        (values, jacobian), scale = self._means.at(params), self._means.scale
        if scale.link != self._link:
            slopes, values = scale.slope(values), self._link.forward(scale.answer(values))
            jacobian = jacobian * (slopes / self._link.derivative(values))[:, None]
        return values[self._first] - values[self._second], jacobian[self._first] - jacobian[self._second]

    def take(self, which: Ints) -> Estimands:
        return _Differences(self._means, self._link, self._first[which], self._second[which], self.scale)

    def simplified(self, params: Floats) -> Estimands:
        if not self._means.is_linear or self._means.scale.link != self._link:
            return self
        return self.as_linear(len(params))


def contrast_table(
    averages: Averages,
    by: Sequence[str],
    means: Estimands,
    kind: str,
    reference: object,
    adjust: str | None,
    request: Request,
) -> Table:
    """Compares the cells of `by`, which change fastest, within each cell of the other columns of `averages`."""
    model = averages.model
    labels = _cell_labels([averages.cells[name] for name in by])
    count = math.prod(size_of(averages.given.get(name, averages.grid.variables[name].typical)) for name in by)
    if count < 2:
        raise OptionError(
            f"'{by[0]}' is a number, so say which values to compare, as in at={{'{by[0]}': [1, 2]}}, or use slopes()."
        )
    pairs = count * (count - 1) // 2 if reference is None else count - 1
    limits.CELLS.check(pairs * (averages.size // count) * len(model.params) * 8, "comparisons times coefficients")
    if reference is None:
        lower, upper = np.triu_indices(count, 1)
    else:
        base = _reference(reference, labels[:count])
        lower, upper = np.full(pairs, base), np.delete(np.arange(count), base)
    starts = np.arange(0, averages.size, count)[:, None]
    first, second = (starts + upper).ravel(), (starts + lower).ravel()
    differences = _Differences(means, LINKS[KINDS[kind]], first, second, _scale(model, means, kind)).simplified(
        model.params
    )
    adjustment = Adjustment(model, differences, adjust)
    table = interval_table(model, differences, request, adjustment.critical_value(request.level))
    statistics, df = signed_statistics(
        model, differences, {"profile": "lr", "rstar": "rstar"}.get(request.method, "wald")
    )
    irregular = estimates(model, differences).irregular
    if irregular is not None and model.errors == "model" and not differences.not_profilable:
        # Equal means are equal on the scale of the link too, where the hypothesis is easier to meet.
        equal = _Differences(means, means.scale.link, first[irregular], second[irregular], Scale())
        roots = signed_statistics(model, equal.simplified(model.params), "lr")[0]
        statistics[irregular] = roots if means.scale.link.increasing else -roots
    joint = " - " if kind == "difference" else " / "
    shown = {name: column for name, column in (averages.cells | averages.held()).items() if name not in by}
    tests = {
        "statistic": statistics,
        "df": np.full(len(first), df, dtype=float),
        "p_value": adjustment.p_values(statistics, df),
    }
    term = [labels[one] + joint + labels[other] for one, other in zip(first, second, strict=True)]
    return beside({name: taken(column, first) for name, column in shown.items()}, {"term": term} | table | tests)


def beside(columns: dict[str, Column], table: Table) -> Table:
    """The table after some columns of predictors, which yield their name if it is taken."""
    return {name + "_data" * (name in table): labels_of(column) for name, column in columns.items()} | table


def _scale(model: FittedModel, means: Estimands, kind: str) -> Scale:
    on_link = means.scale == Scale() and model.family.link.name != "identity"
    low, high = (-math.inf, math.inf) if on_link else model.family.valid_range
    if kind == "difference":
        return Scale(LINKS["identity"], low - high, high - low)
    if on_link:
        raise OptionError(f'kind="{kind}" compares means, not linear predictors. Leave scale= out.')
    if kind == "odds_ratio" and high > 1:
        raise MethodError(
            f"An odds ratio compares probabilities, which the {model.family.name} family does not give. "
            'Use kind="ratio".'
        )
    if (means.scale.answer(model.settle(means).values) < 0).any():
        raise MethodError('A ratio needs means that are above zero. Use kind="difference".')
    return EXPONENTIAL


def _cell_labels(columns: Sequence[Column]) -> list[str]:
    spelt = [
        [c.levels[code] for code in c.codes] if isinstance(c, Factor) else list(map(number_label, c)) for c in columns
    ]
    return [", ".join(parts) for parts in zip(*spelt, strict=True)]


def _reference(reference: object, labels: list[str]) -> int:
    parts = reference if isinstance(reference, list | tuple) else [reference]
    label = ", ".join(label_of(part) for part in parts)
    if label not in labels:
        raise OptionError(f"reference={reference!r} is not among the levels compared. {suggestion(label, labels)}")
    return labels.index(label)
