"""Summaries of one variable over all of the data, built from small summaries of each partition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.times import Kind
from linkwise.terms.operators import numbers
from linkwise.terms.values import Unsuitable, Value, as_factor, merged_levels, used_levels

_DIGIT_BITS = 16


@dataclass(frozen=True)
class Scan:
    """`visit(task)` gives task(value, counts) for each partition. `counts` says how often each row counts."""

    visit: Callable[[Callable[[Value, Floats | None], Any]], Iterable[Any]]
    in_memory: bool
    kind: Kind = "number"

    def each[Result](self, task: Callable[[Floats, Floats], Result]) -> Iterable[Result]:
        """The task's result for the finite numbers of each partition, and their counts."""
        return self.visit(partial(_on_numbers, task))

    def total(self, function: Callable[[Floats], Floats]) -> Floats:
        return np.asarray(sum(self.each(lambda x, counts: function(x) @ counts)))

    def count(self) -> float:
        return self._summary[0]

    def mean(self) -> float:
        return self._summary[1] / self.count()

    @cached_property
    def _summary(self) -> tuple[float, float, float, float]:
        """The count, sum, least and greatest value, from one pass."""
        parts = self.each(lambda x, counts: (counts.sum(), x @ counts, x.min(initial=np.inf), x.max(initial=-np.inf)))
        counts, sums, lows, highs = np.reshape(list(parts), (-1, 4)).T
        if not counts.sum():
            raise Unsuitable("its column has no values")
        return float(counts.sum()), float(sums.sum()), float(lows.min()), float(highs.max())

    def variance(self, centre: float | None = None) -> float:
        middle = self.mean() if centre is None else centre
        return float(self.total(lambda x: (x - middle) ** 2) / (self.count() - 1))

    def range(self) -> tuple[float, float]:
        return self._summary[2:]

    def levels(self) -> tuple[str, ...]:
        """The levels that occur."""
        parts = list(self.visit(lambda value, _: ((factor := as_factor(value)).levels, used_levels(factor))))
        used = {level for _, levels in parts for level in levels}
        return tuple(level for level in merged_levels(levels for levels, _ in parts) if level in used)

    def within(self, low: float, high: float) -> Scan:
        def restricted(task: Callable[[Value, Floats | None], Any]) -> Iterable[Any]:
            return self.each(lambda x, counts: task(x[inside := (x >= low) & (x <= high)], counts[inside]))

        return Scan(restricted, self.in_memory)

    def quantiles(self, probabilities: Floats) -> Floats:
        """R's default, type 7."""
        if not probabilities.size:
            return probabilities
        place = (self.count() - 1) * probabilities
        below = np.floor(place + 1e-9)
        low, high = np.split(self._order_statistics(np.concatenate([below, np.maximum(np.ceil(place), below)])), 2)
        return np.asarray(low + (high - low) * (place - below))

    def _order_statistics(self, ranks: Floats) -> Floats:
        if self.in_memory:
            ((x, counts),) = self.each(lambda x, counts: (x, counts))
            if (counts == 1).all():
                return np.asarray(np.sort(x)[np.minimum(ranks, len(x) - 1).astype(np.intp)])
            order = np.argsort(x)
            return np.asarray(
                x[order[np.minimum(np.searchsorted(np.cumsum(counts[order]), ranks, side="right"), len(x) - 1)]]
            )
        # Radix selection: each pass fixes sixteen more bits of every answer.
        keys, ranks = np.zeros(len(ranks), dtype=np.uint64), np.minimum(ranks, self.count() - 1)
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            prefixes, which = np.unique(keys, return_inverse=True)
            tallies = np.zeros((len(prefixes), 2**_DIGIT_BITS))
            for partition in self.each(partial(_digit_counts, prefixes, shift)):
                for tally, (digits, counts) in zip(tallies, partition, strict=True):
                    tally[digits] += counts
            running = np.cumsum(tallies, axis=1)[which]
            digit = (running <= ranks[:, None]).sum(axis=1)
            ranks = ranks - (running - tallies[which])[np.arange(len(digit)), digit]
            keys |= digit.astype(np.uint64) << np.uint64(shift)
        return np.where(keys >> np.uint64(63), keys ^ np.uint64(2**63), ~keys).view(np.float64)


def _on_numbers[Result](task: Callable[[Floats, Floats], Result], value: Value, counts: Floats | None) -> Result:
    x = np.atleast_1d(numbers(value))
    counts = np.ones(len(x)) if counts is None else np.broadcast_to(counts, x.shape)
    counted = np.isfinite(x) & (counts > 0)
    return task(x, counts) if counted.all() else task(x[counted], counts[counted])


def _digit_counts(prefixes: Any, shift: int, x: Floats, counts: Floats) -> list[tuple[Any, Floats]]:
    bits = np.ascontiguousarray(x + 0.0).view(np.uint64)
    keys = np.where(bits >> np.uint64(63), ~bits, bits | np.uint64(2**63)) >> np.uint64(shift)
    digits = keys & np.uint64(2**_DIGIT_BITS - 1)
    found = []
    for prefix in prefixes:
        rows = (keys ^ digits) == prefix >> np.uint64(shift)
        tally = np.bincount(digits[rows].astype(np.intp), counts[rows]).astype(float)
        found.append((np.flatnonzero(tally), tally[tally != 0]))
    return found
