"""Runs the checks that suit a model, and finds how surprising each result is by simulating and refitting."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from linkwise.arrays import Floats
from linkwise.errors import ConvergenceError, DataError, MethodError
from linkwise.fitted.base import Finding, FittedModel
from linkwise.inference.bootstrap import checked_count
from linkwise.inference.checks import measures
from linkwise.inference.checks.advice import WORDS
from linkwise.inference.checks.bends import possible_bends
from linkwise.inference.checks.measures import Measure
from linkwise.inference.influence import leverage
from linkwise.inference.predictive.distribution import Distribution
from linkwise.inference.predictive.observed import Observed
from linkwise.inference.predictive.simulation import responses_to_refit
from linkwise.inference.residuals import has_weight, residuals
from linkwise.progress import track

ALARM = 0.01

_WHAT = "check()"
_TWO_SIDED = ("dispersion", "zeros", "spread")
# The largest of many has a long tail, which a few simulations understate.
_EXTREMES = ("curvature", "outliers")
_LARGE_SAMPLE = 5_000


def run_checks(model: FittedModel, rng: np.random.Generator, simulations: int | None = None) -> list[Finding]:
    if not model.df_resid > 0 or (model.family.estimates_dispersion and _is_exact(model)):
        raise MethodError(
            "The model fits every row exactly, so there are no residuals to check. Drop a term, or add rows."
        )
    checker = _Checker(model)
    count = checker.simulations() if simulations is None else checked_count("simulations", simulations, 19)
    simulated = np.array(list(checker.simulated_scores(rng, count)) if count else [])
    if len(simulated) < count / 2:
        raise ConvergenceError(f"{count - len(simulated)} of the {count} refits in check() failed. Simplify the model.")
    findings = [
        checker.finding(name, test(checker.seen), simulated[:, place] if count else None)
        for place, (name, test) in enumerate(checker.tests(checker.bends.directions).items())
    ]
    return [*findings, checker.finding("influence", measures.influence(checker.seen, checker.hat), None)]


def _is_exact(model: FittedModel) -> bool:
    gaps = residuals(model, "response")[has_weight(model, _WHAT)]
    return bool(np.abs(gaps).max() <= 1e-13 * np.abs(model.fitted_means()).max())


class _Checker:
    def __init__(self, model: FittedModel) -> None:
        self.model, self.distribution = model, Distribution.of(model)
        self.rows, self.seen = model.design.weighty_rows(_WHAT), Observed.of(model, self.distribution, _WHAT)
        self.hat = leverage(model)[has_weight(model, _WHAT)]
        self.bends = possible_bends(model, self.rows, self.seen.frequency, _WHAT)

    def tests(self, bends: Floats) -> dict[str, Callable[[Observed], Measure]]:
        """A yes or no can only be wrong in its mean, and a quasi family claims only a mean and a variance."""
        family, law, eta = self.model.family, self.seen.law, self.seen.eta[np.isfinite(self.seen.eta)]
        is_binary = law.family.has_trials and bool(np.max(law.trials) <= 1)
        has_shape = family.has_likelihood and not is_binary
        has_zeros = law.least == 0 and bool(family.in_support(np.zeros(1))[0])
        means_differ = eta.size > 0 and bool(np.ptp(eta) > 1e-9 * np.abs(eta).max())
        df = max(float(self.seen.frequency @ ((1 - self.hat) * np.isfinite(self.seen.eta))), 1.0)
        tests: dict[str, tuple[bool, Callable[[Observed], Measure]]] = {
            "dispersion": (has_shape and family.discrete, partial(measures.dispersion, df=df)),
            "zeros": (has_shape and has_zeros, measures.zeros),
            "distribution": (has_shape, measures.shape),
            "spread": (not is_binary and means_differ, measures.spread),
            "curvature": (len(bends) > 0, partial(measures.curvature, bends=bends)),
            "outliers": (family.has_likelihood, measures.outliers),
        }
        return {name: test for name, (applies, test) in tests.items() if applies}

    def simulations(self) -> int:
        """Estimation shifts a sum over n rows by about the number of parameters, against a spread of sqrt(n)."""
        frequency = self.seen.frequency
        count = frequency.sum()
        if (frequency % 1).any() or (count > _LARGE_SAMPLE and (frequency @ self.hat) ** 2 < count / 4):
            return 0
        return 99 if count <= _LARGE_SAMPLE else 29

    def simulated_scores(self, rng: np.random.Generator, count: int) -> Iterator[list[float]]:
        individuals = self.model.design.individuals(_WHAT)
        tests = self.tests(self.bends.directions[:, individuals]).values()
        for y in track(responses_to_refit(self.model, rng, count), "Checking", count):
            try:
                refit = self.model.refit(y)
            except ConvergenceError, DataError:
                continue
            own = replace(self.distribution, family=refit.family) if refit.family.shape else self.distribution
            seen = Observed.without_zeros(refit, own, refit.design.chunks.items(_WHAT))
            seen = seen.with_zeros(refit, self.rows, individuals)
            yield [test(seen).score for test in tests]

    def finding(self, name: str, found: Measure, simulated: Floats | None) -> Finding:
        p_value, is_high, matters = found.p_value, found.score > 0, found.is_large
        if simulated is not None and (usable := simulated[np.isfinite(simulated)]).size > 2:
            is_high = found.score > float(np.median(usable))
            p_value = _upper_tail(found.score, usable)
            if name in _TWO_SIDED:
                p_value = min(2 * p_value, 2 * _upper_tail(-found.score, -usable), 1.0)
            elif name in _EXTREMES and found.score > usable.max():
                p_value = max(p_value, min(found.p_value, 1 / (len(usable) + 1)))
            matters = matters or float(self.seen.frequency.sum()) <= _LARGE_SAMPLE
        words = WORDS[name](self.model, found, is_high, self._place(name, found))
        if not p_value < ALARM or (name == "influence" and not matters):
            return Finding(name, found.shown, p_value, False, words.fine)
        if not matters:
            return Finding(
                name, found.shown, p_value, False, "So many rows reveal a departure, but it is too small to matter."
            )
        return Finding(name, found.shown, p_value, True, words.problem, words.advice)

    def _place(self, name: str, found: Measure) -> str:
        if name == "curvature":
            return self.bends.labels[found.where] or ""
        return self.rows.scope.frame.describe_row(int(self.rows.positions[found.where]))


def _upper_tail(score: float, simulated: Floats) -> float:
    """The score's rank among the simulated ones. Beyond them all, Student's t extrapolates."""
    count, reached = len(simulated), int((simulated >= score - 1e-9).sum())
    if reached:
        return (reached + 1) / (count + 1)
    distance = (score - simulated.mean()) / (simulated.std(ddof=1) * math.sqrt(1 + 1 / count))
    return min(1 / (count + 1), float(special.stdtr(count - 1, -distance)))
