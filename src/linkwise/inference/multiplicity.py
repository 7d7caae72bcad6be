"""Adjusts p-values and intervals for the number of comparisons."""

import math

import numpy as np

from linkwise.arrays import Floats, Numbers
from linkwise.errors import choose
from linkwise.inference.reference import critical_value, p_values
from linkwise.inference.simultaneous import LargestT
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands

ADJUSTMENTS = ("none", "holm", "bonferroni", "bh", "max-t")
_SPELLINGS = frozendict(
    {
        "fdr": "bh",
        "benjamini-hochberg": "bh",
        "maxt": "max-t",
        "single-step": "max-t",
        "mvt": "max-t",
        "tukey": "max-t",
    }
)


class Adjustment:
    def __init__(self, model: FittedModel, estimands: Estimands, adjust: str | None) -> None:
        spelt = "none" if adjust is None else str(adjust).casefold().replace("_", "-")
        self.kind = _SPELLINGS.get(spelt) or choose("adjust", spelt, ADJUSTMENTS)
        self._model, self._estimands = model, estimands
        self._largest = LargestT(model, [estimands]) if self.kind == "max-t" else None

    def p_values(self, statistics: Floats, df: Numbers) -> Floats:
        if self._largest is not None:
            return self._largest.p_values(statistics)
        raw = p_values(statistics, df)
        order = np.argsort(raw)[: int((~np.isnan(raw)).sum())]
        ranked, count, ranks = raw[order], len(order), np.arange(1, len(order) + 1)
        if self.kind == "bonferroni":
            raw[order] = count * ranked
        elif self.kind == "holm":
            raw[order] = np.maximum.accumulate((count + 1 - ranks) * ranked)
        elif self.kind == "bh":
            raw[order] = np.minimum.accumulate((count / ranks * ranked)[::-1])[::-1]
        return np.minimum(raw, 1.0)

    def critical_value(self, level: float) -> Numbers | None:
        """For intervals that hold together. Holm's method has only Bonferroni's, and Benjamini-Hochberg's has none."""
        if self._largest is not None:
            return self._largest.critical_value(level)
        if self.kind in ("none", "bh"):
            return None
        estimable = self._estimands.estimable
        count = self._estimands.size if estimable is None else max(int(estimable.sum()), 1)
        df = math.inf if self._model.has_normal_scores else self._model.reference_df(self._estimands)
        return critical_value(1 - (1 - level) / count, df)
