"""Draws new responses."""

from collections.abc import Iterator

import numpy as np

from linkwise import limits
from linkwise.arrays import Bools, Floats, Ints
from linkwise.fitted.base import FittedModel
from linkwise.inference.predictive.distribution import Distribution
from linkwise.inference.predictive.laws import Law, Sizes
from linkwise.inference.predictive.observed import Observed, joined_response
from linkwise.inference.predictive.outlook import Belief, Outlook
from linkwise.inference.predictive.quadrature import hermite, variance_ratio

_BATCH_CELLS = 2**20
_DISPERSIONS = 48


def simulated(
    outlook: Outlook, rng: np.random.Generator, count: int, root: Floats | None, at: Ints
) -> Iterator[Floats]:
    """Batches of draws, a row for each data set and a column for each of the known rows `at`.

    The parameters change by `root` times standard normals, and the dispersion with them. With None all are fixed.
    """
    model = outlook.model
    scores, chances = hermite(1 if root is None else _DISPERSIONS)
    batch = max(_BATCH_CELLS // max(len(at), outlook.rows.n_rows, len(model.params)), 1)
    for score, total in zip(scores.tolist(), rng.multinomial(count, chances).tolist(), strict=True):
        law = outlook.law if root is None else outlook.dispersion.at(outlook.law, score)
        widening = 1.0 if root is None else np.sqrt(variance_ratio(min(model.wald_df, outlook.dispersion.df), score))
        for size in np.diff([*range(0, total, batch), total]).tolist():
            changes = None if root is None else widening * rng.standard_normal((size, root.shape[1])) @ root.T
            eta = _linear_predictors(outlook.link, rng, size, changes)
            eta = eta + widening * model.extra_draws(outlook.rows, rng, size, **outlook.options)
            if outlook.zeros is not None:
                zero = outlook.zeros.predictor.scale.answer(_linear_predictors(outlook.zeros, rng, size, changes))
                law = law.with_zeros(zero, outlook.hurdle)
            yield _sampled(law.take(at), rng, outlook.scale.answer(eta[:, at]))


def simulate_rows(outlook: Outlook, rng: np.random.Generator, count: int, uncertainty: bool, as_data: bool) -> Floats:
    """A row of draws for each data set, with nan for a row that has no forecast. Columns are the rows of the new data,
    or as in `simulate_data`.
    """
    rows = outlook.rows
    known = outlook.known if uncertainty else outlook.known & ~np.isnan(outlook.link.found.values)
    at = _repeated_rows(outlook.model)[0] if as_data else np.arange(rows.n_rows)
    places, width = (np.arange(len(at)), len(at)) if as_data else (rows.positions, rows.scope.frame.n_rows)
    limits.CELLS.check(count * width)
    draws = np.full((count, width), np.nan)
    batches = simulated(outlook, rng, count, _root(outlook.model.covariance) if uncertainty else None, at[known[at]])
    draws[:, places[known[at]]] = rng.permutation(np.vstack(list(batches)))
    return draws


def responses_to_refit(
    model: FittedModel, rng: np.random.Generator, count: int, distribution: Distribution | None = None
) -> Iterator[Floats]:
    """Like the rows of `model.simulate`, for a quasi family too."""
    if (distribution := distribution or Distribution.of(model)).is_simulated_by_model:
        return (model.simulate(rng, 1)[0] for _ in range(count))
    seen = Observed.of(model, distribution, "Simulation").take(model.design.individuals("Simulation"))
    return (seen.law.response(seen.law.sample(rng, seen.mu)) for _ in range(count))


def simulate_data(model: FittedModel, rng: np.random.Generator, count: int) -> Floats:
    """The model's own draws for each complete row, as often as its frequency says. A row of no weight gets nan."""
    limits.CELLS.check(count * model.design.n_observations)
    distribution = Distribution.of(model)
    law = distribution.law(1.0, Sizes.of(model.design.unrepeated("Simulation").response))
    many = (
        model.simulate(rng, count)
        if distribution.is_simulated_by_model
        else np.array(list(responses_to_refit(model, rng, count)))
    )
    _, weighty = _repeated_rows(model)
    draws = np.full((count, len(weighty)), np.nan)
    draws[:, weighty] = law.outcome(many) / law.exposure
    return draws


def _repeated_rows(model: FittedModel) -> tuple[Ints, Bools]:
    """Each complete row as often as its frequency says, and whether it has weight."""
    design = model.design
    design.individuals("Simulation")  # It refuses frequencies that are not whole.
    response = joined_response(design.all_chunks("Simulation"))
    rows = np.repeat(
        np.arange(len(response.y)), 1 if response.frequency is None else response.frequency.astype(np.intp)
    )
    return rows, np.ones(len(rows), dtype=bool) if response.mass is None else response.mass[rows] > 0


def _sampled(law: Law, rng: np.random.Generator, mu: Floats) -> Floats:
    draws = law.sample(rng, mu) / law.exposure
    return np.where(np.isinf(mu) & (draws != 0 if law.family.discrete else True), mu, draws)


def _linear_predictors(belief: Belief, rng: np.random.Generator, count: int, changes: Floats | None) -> Floats:
    values, _, irregular = belief.found
    if changes is None:
        return np.broadcast_to(values, (count, len(values)))
    drawn = belief.predictor.values_many(belief.model.params + changes)
    if belief.holds_random_effects:
        drawn = drawn + belief.predictor.own_draws(rng, count)
    if irregular is None:
        return np.asarray(drawn)
    return np.where(irregular, belief.normal.centre + rng.standard_normal((count, 1)) * belief.normal.error, drawn)


def _root(covariance: Floats) -> Floats:
    """Of a covariance that may be singular, with nan for a parameter on its boundary."""
    covariance = np.nan_to_num(covariance, posinf=0.0, neginf=0.0)
    errors = np.sqrt(covariance.diagonal())
    units = np.where(errors > 0, errors, 1.0)
    sizes, vectors = np.linalg.eigh(covariance / units / units[:, None])
    return np.asarray(errors[:, None] * vectors * np.sqrt(np.maximum(sizes, 0)))
