"""Draws new responses."""

from collections.abc import Iterator

import numpy as np

from linkwise import limits
from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.chunk import joined_response
from linkwise.inference.predictive.distribution import PredictiveDistribution, PredictorUncertainty
from linkwise.inference.predictive.observed import Observed
from linkwise.inference.predictive.quadrature import hermite, variance_ratio
from linkwise.inference.predictive.response import ResponseDistribution, Sizes
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.linalg.cholesky import covariance_root
from linkwise.results.base import FittedModel

_BATCH_CELLS = 2**20
_DISPERSIONS = 48


def simulated(
    predictive: PredictiveDistribution, rng: np.random.Generator, count: int, root: Floats | None, at: Ints
) -> Iterator[Floats]:
    """Batches of draws, a row for each data set and a column for each of the known rows `at`.

    The parameters change by `root` times standard normals, and the dispersion with them. With None all are fixed.
    """
    model, unobserved = predictive.model, predictive.predictions.unobserved_draws
    fitted = None if predictive.spreads is None else predictive.spreads.found.values
    centre, dispersion = (fitted, predictive.dispersion) if root is None else predictive.uncertain_dispersion
    scores, chances = hermite(1 if root is None else _DISPERSIONS)
    batch = max(_BATCH_CELLS // max(len(at), predictive.rows.n_rows, len(model.params)), 1)
    for score, total in zip(scores.tolist(), rng.multinomial(count, chances).tolist(), strict=True):
        widening = 1.0 if root is None else np.sqrt(variance_ratio(min(model.wald_df, predictive.dispersion.df), score))
        for size in np.diff([*range(0, total, batch), total]).tolist():
            changes = None if root is None else widening * rng.standard_normal((size, root.shape[1])) @ root.T
            eta = _linear_predictors(predictive.link, rng, size, changes) + widening * unobserved(rng, size, 0)
            conditional = predictive.conditional_at(
                None if centre is None else centre + unobserved(rng, size, len(predictive.predictors) - 1)
            )
            if root is not None:
                conditional = dispersion.at(conditional, score)
            if predictive.zeros is not None:
                zero = _linear_predictors(predictive.zeros, rng, size, changes) + unobserved(rng, size, 1)
                conditional = conditional.with_zeros(predictive.zeros.predictor.scale.answer(zero), predictive.hurdle)
            yield _sampled(conditional.take(at), rng, predictive.scale.answer(eta[:, at]))


def simulate_rows(
    predictive: PredictiveDistribution, rng: np.random.Generator, count: int, uncertainty: bool, as_data: bool
) -> Floats:
    """A row of draws for each data set, with nan for a row that has no forecast. Columns are the rows of the new data,
    or as in `simulate_data`.
    """
    rows = predictive.rows
    known = predictive.known if uncertainty else predictive.known & ~np.isnan(predictive.link.found.values)
    at = _repeated_rows(predictive.model)[0] if as_data else np.arange(rows.n_rows)
    places, width = (np.arange(len(at)), len(at)) if as_data else (rows.positions, rows.scope.frame.n_rows)
    limits.CELLS.check(count * width)
    draws = np.full((count, width), np.nan)
    batches = simulated(
        predictive, rng, count, covariance_root(predictive.model.covariance) if uncertainty else None, at[known[at]]
    )
    draws[:, places[known[at]]] = rng.permutation(np.vstack(list(batches)))
    return draws


def responses_to_refit(
    model: FittedModel, rng: np.random.Generator, count: int, distribution: ResponseFamily | None = None
) -> Iterator[Floats]:
    """Like the rows of `model.simulate`, for a quasi family too."""
    if (distribution := distribution or ResponseFamily.of(model)).is_simulated_by_model:
        return (model.simulate(rng, 1)[0] for _ in range(count))
    seen = Observed.of(model, distribution, "Simulation").take(model.frame.individuals("Simulation"))
    return (seen.conditional.response(seen.conditional.sample(rng, seen.mu)) for _ in range(count))


def simulate_data(model: FittedModel, rng: np.random.Generator, count: int) -> Floats:
    """The model's own draws for each complete row, as often as its frequency says. A row of no weight gets nan."""
    limits.CELLS.check(count * model.frame.n_observations)
    distribution = ResponseFamily.of(model)
    conditional = distribution.conditional(1.0, Sizes.of(model.frame.unrepeated("Simulation").response))
    many = (
        model.simulate(rng, count)
        if distribution.is_simulated_by_model
        else np.array(list(responses_to_refit(model, rng, count)))
    )
    _, weighty = _repeated_rows(model)
    draws = np.full((count, len(weighty)), np.nan)
    draws[:, weighty] = conditional.outcome(many) / conditional.exposure
    return draws


def _repeated_rows(model: FittedModel) -> tuple[Ints, Bools]:
    """Each complete row as often as its frequency says, and whether it has weight."""
    design = model.frame
    design.individuals("Simulation")  # It refuses frequencies that are not whole.
    response = joined_response(design.all_chunks("Simulation"))
    rows = np.repeat(
        np.arange(len(response.y)), 1 if response.frequency is None else response.frequency.astype(np.intp)
    )
    return rows, np.ones(len(rows), dtype=bool) if response.mass is None else response.mass[rows] > 0


def _sampled(conditional: ResponseDistribution, rng: np.random.Generator, mu: Floats) -> Floats:
    draws = conditional.sample(rng, mu) / conditional.exposure
    return np.where(np.isinf(mu) & (draws != 0 if conditional.family.discrete else True), mu, draws)


def _linear_predictors(
    one: PredictorUncertainty, rng: np.random.Generator, count: int, changes: Floats | None
) -> Floats:
    values, _, irregular = one.found
    if changes is None:
        return np.broadcast_to(values, (count, len(values)))
    drawn = one.predictor.values_many(one.model.params + changes)
    if one.holds_random_effects:
        drawn = drawn + one.predictor.own_draws(rng, count)
    if irregular is None:
        return np.asarray(drawn)
    return np.where(irregular, one.normal.centre + rng.standard_normal((count, 1)) * one.normal.error, drawn)
