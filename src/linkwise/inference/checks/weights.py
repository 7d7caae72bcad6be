"""How the checks read a fit's weights: as part of each row's distribution, or as how much the row counts."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.families.binomial import Binomial
from linkwise.families.response import Response, weighted
from linkwise.inference.predictive import moment_matched
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.results.base import FittedModel


def checked_distribution(model: FittedModel) -> tuple[ResponseFamily, bool]:
    """The distribution to hold the responses against, and whether the family can have made them."""
    distribution, family = ResponseFamily.of(model), model.family
    if not family.discrete:
        return distribution, True
    fractions, far = model.frame.chunks.total(_fractions)
    if family.has_trials and not fractions and not model.spec.reader.counts:
        # Weights on yes or no are repeats or sampling weights, not trials that all fell one way.
        is_plain = family.has_likelihood and model.spec.roles.weights is None
        return ResponseFamily(Binomial(family.link), is_simulated_by_model=is_plain, single=True), True
    if not family.has_likelihood or not fractions or not (far or (family.shape and not family.has_trials)):
        return distribution, True
    matched = moment_matched.MatchedProportions if family.has_trials else moment_matched.MatchedAmounts
    return ResponseFamily(matched(family.link), is_simulated_by_model=False), False


def importance(distribution: ResponseFamily, response: Response) -> Floats:
    """Each row's frequency, times any weight that is no part of its distribution."""
    counted = weighted(np.ones(len(response.y)), response.frequency)
    counted = weighted(counted, None if distribution.uses_weights else response.weights)
    return weighted(counted, response.trials if distribution.single else None)


def _fractions(chunk: Chunk) -> tuple[int, int]:
    """How many responses are not whole, and how many are no count over their size, even allowing for rounding."""
    response = chunk.response
    counts = weighted(response.y, response.weights if response.trials is None else response.trials)
    is_far = (np.abs(counts - np.round(counts)) > 0.3) | (response.trials is not None and response.trials < 0.5)
    return int(np.count_nonzero(response.y % 1)), int(is_far.sum())
