"""Runs the checks that suit a model, and finds how surprising each result is by simulating and refitting."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special
lazy from scipy import optimize

from linkwise.arrays import Floats, Ints
from linkwise.design.chunk import joined_response
from linkwise.errors import ConvergenceError, DataError, MethodError
from linkwise.families.response import Response
from linkwise.inference.bootstrap import checked_count
from linkwise.inference.checks import measures
from linkwise.inference.checks.advice import WORDS, Case
from linkwise.inference.checks.curvature import possible_curvatures, predictor_bands
from linkwise.inference.checks.measures import Measure
from linkwise.inference.checks.weights import checked_distribution, importance
from linkwise.inference.influence import leverage
from linkwise.inference.predictive.observed import Observed
from linkwise.inference.predictive.simulation import responses_to_refit
from linkwise.inference.residuals import has_weight, residuals
from linkwise.progress import track
from linkwise.results.base import Finding, FittedModel
from linkwise.results.estimators import is_additive
lazy from linkwise.inference.smooths.checks import basis_findings, concurvity_findings

ALARM = 0.01

_WHAT = "check()"
_TWO_SIDED = ("dispersion", "zeros")
# The largest of many has a long tail, which a few simulations understate.
_EXTREMES = ("spread", "curvature", "outliers")
_OF_THE_MEAN = ("curvature", "influence")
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
    seen = checker.seen if count else _at_likeliest_dispersion(model, checker.seen)
    findings = [
        checker.finding(name, test(seen), simulated[:, place] if count else None)
        for place, (name, test) in enumerate(checker.tests().items())
    ]
    findings.append(checker.finding("influence", measures.influence(seen, checker.hat), None))
    return [*findings, *basis_findings(model, rng), *concurvity_findings(model)] if is_additive(model) else findings


def _at_likeliest_dispersion(model: FittedModel, seen: Observed) -> Observed:
    """Taking an estimate as true is cautious only if it is efficient, and for a skewed response Pearson's is not."""
    conditional = seen.conditional
    if not (model.spec.family.estimates_dispersion and model.family.has_likelihood and conditional.least == 0):
        return seen
    few = seen.take(np.flatnonzero(np.isfinite(seen.eta))[:: len(seen.eta) // 200_000 + 1])

    def loss(log_ratio: float) -> float:
        return -float(
            few.frequency
            @ conditional.family.log_likelihood(few.outcome, few.mu, few.conditional.dispersion * np.exp(log_ratio))
        )

    best = optimize.minimize_scalar(loss, bounds=(-2, 2), options={"xatol": 1e-3}).x
    return replace(seen, conditional=replace(conditional, dispersion=conditional.dispersion * np.exp(best)))


def _is_exact(model: FittedModel) -> bool:
    gaps = residuals(model, "response")[has_weight(model, _WHAT)]
    return bool(np.abs(gaps).max() <= 1e-13 * np.abs(model.fitted_means()).max())


class _Checker:
    def __init__(self, model: FittedModel) -> None:
        self.model, self.rows = model, model.frame.weighty_rows(_WHAT)
        chunks = model.frame.chunks.items(_WHAT)
        self.response: Response = joined_response(chunks)
        self.distribution, self.has_variance = checked_distribution(model)
        seen, counted = Observed.of(model, self.distribution, _WHAT), importance(self.distribution, self.response)
        self.size = max(float(counted.sum()), len(counted))
        # Whole frequencies are repeats. Other weights count for their effective sample size (Kish 1965).
        self.repeats = np.ones(len(counted)) if (seen.frequency % 1).any() else seen.frequency
        each = counted / self.repeats
        self.each = each * (counted.sum() / (counted @ each))
        self.seen = replace(seen, frequency=self.repeats * self.each)
        self.hat = np.minimum(leverage(model)[has_weight(model, _WHAT)] * seen.frequency / self.repeats, 1.0)
        self.curvatures = possible_curvatures(model, self.rows, self.seen.frequency, counted, _WHAT)
        self.bands = predictor_bands(model, self.rows, self.seen.frequency)
        self.clusters = None
        if model.errors != "model" or not self.has_variance:
            cluster = model.spec.roles.cluster
            self.clusters = np.arange(len(counted)) if cluster is None else self.rows.codes(cluster).astype(np.intp)

    def tests(self, at: Ints | slice = slice(None)) -> dict[str, Callable[[Observed], Measure]]:
        """A yes or no can only be wrong in its mean, and a quasi family claims only a mean and a variance."""
        family, conditional, eta = self.model.family, self.seen.conditional, self.seen.eta[np.isfinite(self.seen.eta)]
        is_binary = conditional.family.has_trials and bool(np.max(conditional.trials) <= 1)
        has_likelihood = family.has_likelihood and self.has_variance
        has_shape, curvatures = has_likelihood and not is_binary, self.curvatures.directions[:, at]
        bands, hat = [codes[at] for codes in self.bands.values()], None if has_likelihood else self.hat[at]
        clusters = None if self.clusters is None else self.clusters[at]
        has_spread = not is_binary and (self.has_variance or not family.shape)
        has_zeros = conditional.least == 0 and bool(family.in_support(np.zeros(1))[0])
        means_differ = eta.size > 0 and bool(np.ptp(eta) > 1e-9 * np.abs(eta).max())
        df = max(float(self.seen.frequency @ ((1 - self.hat) * np.isfinite(self.seen.eta))), 1.0)
        tests: dict[str, tuple[bool, Callable[[Observed], Measure]]] = {
            "dispersion": (has_shape and family.discrete, partial(measures.dispersion, df=df)),
            "zeros": (has_shape and has_zeros, measures.zeros),
            "distribution": (has_shape, measures.shape),
            "spread": (has_spread and (means_differ or bool(bands)), partial(measures.spread, bands=bands, hat=hat)),
            "curvature": (len(curvatures) > 0, partial(measures.curvature, curvatures=curvatures, clusters=clusters)),
            "outliers": (has_likelihood, partial(measures.outliers, count=self.size)),
        }
        return {name: test for name, (applies, test) in tests.items() if applies}

    def simulations(self) -> int:
        """Estimation shifts a sum over n rows by about the number of parameters, against a spread of sqrt(n)."""
        frequency, count = self.response.frequency, self.repeats.sum()
        is_large = count > _LARGE_SAMPLE and (self.repeats @ self.hat) ** 2 < count / 4
        if is_large or not self.has_variance or (frequency is not None and (frequency % 1).any()):
            return 0
        return 99 if count <= _LARGE_SAMPLE else 29

    def simulated_scores(self, rng: np.random.Generator, count: int) -> Iterator[list[float]]:
        individuals = self.model.frame.individuals(_WHAT)
        tests = self.tests(individuals).values()
        for y in track(responses_to_refit(self.model, rng, count, self.distribution), "Checking", count):
            try:
                refit = self.model.refit(y)
            except ConvergenceError, DataError:
                continue
            own = replace(self.distribution, family=refit.family) if refit.family.shape else self.distribution
            seen = replace(Observed.of(refit, own, _WHAT), frequency=self.each[individuals])
            yield [test(seen).score for test in tests]

    def finding(self, name: str, found: Measure, simulated: Floats | None) -> Finding:
        p_value, is_high, matters = found.p_value, found.score > 0, found.is_large
        # Simulation cannot stand for a model that claims no distribution, or whose robust errors disown it.
        is_robust = self.clusters is not None
        is_unclaimed = is_robust if name == "curvature" else name == "spread" and not self.model.family.has_likelihood
        if name == "influence" and is_robust:
            matters = found.shown > 1
        if simulated is not None and not is_unclaimed and (usable := simulated[np.isfinite(simulated)]).size > 2:
            is_high = found.score > float(np.median(usable))
            p_value = _upper_tail(found.score, usable)
            if name in _TWO_SIDED:
                p_value = min(2 * p_value, 2 * _upper_tail(-found.score, -usable), 1.0)
            elif name in _EXTREMES and found.score > usable.max():
                p_value = max(p_value, min(found.p_value, 1 / (len(usable) + 1)))
            matters = matters or float(self.seen.frequency.sum()) <= _LARGE_SAMPLE
        case = Case(self.model, self.rows, self.seen, found, self._place(name, found))
        words, row = WORDS[name](case), partial(Finding, name, found.shown, p_value)
        if not p_value < ALARM or (name == "influence" and not matters):
            return row(False, words.fine)
        if name in _TWO_SIDED and is_high != (found.side > 0):
            return row(
                False, f"The ratio to what the model expects is {found.shown:.3g}, which shows no clear departure."
            )
        if not matters:
            return row(False, "So many rows reveal a departure, but it is too small to matter.")
        if self.model.errors != "model" and name not in _OF_THE_MEAN:
            return row(
                False, f"{words.problem} Robust standard errors allow for that, but prediction intervals do not."
            )
        return row(True, f"{words.problem} {words.harm}".strip(), words.advice)

    def _place(self, name: str, found: Measure) -> str:
        if name == "curvature":
            return self.curvatures.labels[found.where] or ""
        if name == "spread":
            return ["", *self.bands][found.where]
        return self.rows.scope.frame.describe_row(int(self.rows.positions[found.where]))


def _upper_tail(score: float, simulated: Floats) -> float:
    """The score's rank among the simulated ones. Beyond them all, Student's t extrapolates."""
    count, reached = len(simulated), int((simulated >= score - 1e-9).sum())
    if reached:
        return (reached + 1) / (count + 1)
    distance = (score - simulated.mean()) / (simulated.std(ddof=1) * math.sqrt(1 + 1 / count))
    return min(1 / (count + 1), float(special.stdtr(count - 1, -distance)))
