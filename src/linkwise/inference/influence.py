"""How much each row of the data sways the fit (Pregibon 1981)."""

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.families.response import weighted
from linkwise.fitted.base import FittedModel
from linkwise.inference.predictive.laws import Law
from linkwise.inference.predictive.observed import joined_response, with_fitted_zeros
from linkwise.inference.residuals import residuals

_WHAT = "Leverage"


def leverage(model: FittedModel) -> Floats:
    """The diagonal of the hat matrix. A row with a frequency gets that of one of its repeats."""
    pairs, rows = list(model.fitted_chunks(_WHAT)), model.design.sample.rows(_WHAT)
    weights = [working_weights(model, chunk, eta) for chunk, eta in pairs]
    if model.errors == "model" and model.dispersion > 0:
        variances = [
            (model.predictor(part, "link").variances(model.params, model.covariance) + model.extra_spread(part))
            / model.dispersion
            for part in model.design.parts(rows)
        ]
    else:
        grams = [chunk.x.gram(weight).matrix() for (chunk, _), weight in zip(pairs, weights, strict=True)]
        inverse = np.linalg.pinv(sum(grams), hermitian=True)
        variances = [chunk.x.row_quadratic(inverse) for chunk, _ in pairs]
    share = 1 - with_fitted_zeros(Law(model.family), model, rows).zero
    hat = np.concatenate(weights) * np.concatenate(variances) * share
    if (frequency := joined_response([chunk for chunk, _ in pairs]).frequency) is not None:
        hat = np.where(frequency > 0, hat / frequency, 0.0)
    return np.where(hat > 1 - 1e-10, 1.0, hat)


def working_weights(model: FittedModel, chunk: Chunk, eta: Floats) -> Floats:
    """The expected information in each row's linear predictor, at a dispersion of one."""
    weight = model.family.terms(chunk.response, eta, "expected").weight
    assert weight is not None
    return np.where(np.isfinite(eta) & np.isfinite(weight), weight, 0.0)


def cooks_distance(model: FittedModel, hat: Floats | None = None) -> Floats:
    """nan for a row of leverage one, which the fit cannot do without."""
    hat = leverage(model) if hat is None else hat
    frequency = joined_response(model.design.all_chunks(_WHAT)).frequency
    distances = (
        (residuals(model, "pearson") / (1 - hat)) ** 2 * hat / (model.dispersion * weighted(hat, frequency).sum())
    )
    return np.where(hat == 1, np.nan, np.where(hat == 0, 0.0, distances))
