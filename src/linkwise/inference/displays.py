"""The residuals, condensed for a summary or a plot."""

import numpy as np
from scipy import special

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.inference.bootstrap import generator
from linkwise.inference.predictive.observed import Observed
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.inference.residuals import has_weight, residuals
from linkwise.results.base import FittedModel

_QUARTILES = np.linspace(0, 1, 5)
_MOST_INDIVIDUALS = 2_000_000
_TAIL, _MIDDLE = 300, 900


def counted_residuals(model: FittedModel, kind: str, seed: int | None = 0) -> tuple[Floats, Floats | None]:
    """The residuals of the rows that carry weight, and their frequencies if they have any."""
    design = model.frame
    values = residuals(model, kind, seed)[has_weight(model, "A residual")]
    return values, design.weighty_rows("A residual").optional(design.spec.roles.frequency)


def residual_quartiles(model: FittedModel) -> list[float]:
    """The least deviance residual, the quartiles and the greatest, as if each row were repeated by its frequency."""
    values, frequency = counted_residuals(model, "deviance")
    if frequency is None:
        return [float(value) for value in np.quantile(values, _QUARTILES)]
    order = np.argsort(values)
    ends = np.cumsum(frequency[order])
    places = _QUARTILES * max(ends[-1] - 1, 0)
    below, above = (
        values[order].take(np.searchsorted(ends, np.floor(places) + step, "right"), mode="clip") for step in (0, 1)
    )
    return [float(value) for value in below + places % 1 * (above - below)]


def normal_order(model: FittedModel, level: float, seed: int | None) -> Table:
    """Sorted randomised quantile residuals (Dunn & Smyth 1996) beside the order statistics of a normal sample.

    The i-th of n uniform values has the distribution Beta(i, n + 1 - i), which gives `low` and `high`. Of many
    rows, both tails are kept whole and the middle is thinned.
    """
    rng, seen = generator(seed), Observed.of(model, ResponseFamily.of(model), "A QQ plot")
    below, upto = seen.steps
    total, frequency = seen.frequency.sum(), seen.frequency
    if (frequency % 1).any() or total > max(_MOST_INDIVIDUALS, len(frequency)):
        frequency = rng.multinomial(min(max(round(total), 1), _MOST_INDIVIDUALS), frequency / total).astype(float)
    below, upto = (np.repeat(chances, frequency.astype(np.intp)) for chances in (below, upto))
    count = len(below)
    chances = np.sort(below + rng.random(count) * (upto - below))
    tail = np.arange(1, min(_TAIL, count) + 1)
    reach = special.ndtri(min(_TAIL / count, 0.5))
    middle = np.ceil(count * special.ndtr(np.linspace(reach, -reach, _MIDDLE))).astype(np.intp)
    ranks = np.unique(np.concatenate([tail, middle, count + 1 - tail]))
    low, high = (special.betaincinv(ranks, count + 1 - ranks, (1 + side * level) / 2) for side in (-1, 1))
    columns = {"expected": (ranks - 0.5) / count, "observed": chances[ranks - 1], "low": low, "high": high}
    return {name: special.ndtri(np.clip(values, 1e-16, 1 - 1e-16)) for name, values in columns.items()}


def binned_means(fitted: Floats, values: Floats, frequency: Floats | None) -> Table:
    """The means of runs of rows with like fitted values, as in the binned residual plot of Gelman & Hill (2007)."""
    weights = np.ones(len(fitted)) if frequency is None else frequency
    count = int(np.clip(np.sqrt(len(fitted)) / 2, 1, 25))
    bins = np.searchsorted(np.quantile(fitted, np.arange(1, count) / count), fitted)
    sizes = np.bincount(bins, weights)
    means = (np.bincount(bins, weights * column)[sizes > 0] / sizes[sizes > 0] for column in (fitted, values))
    return dict(zip(("fitted", "residual"), means, strict=True))
