"""How much each row of the data sways the fit (Pregibon 1981)."""

from functools import reduce
from operator import add

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk, joined_response
from linkwise.design.rows import Rows
from linkwise.families.response import weighted
from linkwise.inference.predictive.observed import fitted_rows
from linkwise.inference.residuals import residuals
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.results.base import FittedModel

_WHAT = "Leverage"
_PINNING = 1e10


def leverage(model: FittedModel) -> Floats:
    """The diagonal of the hat matrix. A row with a frequency gets that of one of its repeats."""
    chunks, rows = model.frame.all_chunks(_WHAT), model.frame.sample.rows(_WHAT)
    weights = [working_weights(model, chunk) for chunk in chunks]
    # A row on the boundary has infinite weight, which the covariance leaves out. A very large one serves.
    most = _PINNING * np.median(np.concatenate(weights)) if model.family.constraints else 0.0
    if is_pinned := most > 0 and any((weight > most).any() for weight in weights):
        weights = [np.minimum(weight, most) for weight in weights]
    if model.errors == "model" and model.dispersion > 0 and not is_pinned:
        variances = _model_variances(model, rows)
    else:
        inverse = damped_cholesky(weighted_gram(chunks, weights)).inverse()
        variances = [chunk.x.row_quadratic(inverse) for chunk in chunks]
    hat = np.concatenate(weights) * np.concatenate(variances) * (1 - fitted_rows(model, chunks).zero)
    if (frequency := joined_response(chunks).frequency) is not None:
        hat = np.where(frequency > 0, hat / frequency, 0.0)
    return np.asarray(np.where(hat > 1 - 1e-9, 1.0, hat))


def _model_variances(model: FittedModel, rows: Rows) -> list[Floats]:
    """Of each linear predictor, at a dispersion of one and with every parameter but the coefficients held fixed."""
    rank, covariance = model.spec.mean.rank, model.covariance
    if rank < len(covariance):
        covariance = np.pad(covariance[:rank, :rank], (0, len(covariance) - rank))
    parts = (model.predictions(part).observed() for part in model.spec.parts(rows))
    return [part.variances(model.params, covariance) / model.dispersion for part in parts]


def weighted_gram(chunks: list[Chunk], weights: list[Floats]) -> Floats:
    return reduce(add, (chunk.x.gram(weight) for chunk, weight in zip(chunks, weights, strict=True))).matrix()


def working_weights(model: FittedModel, chunk: Chunk) -> Floats:
    """The expected information in each row's linear predictor, at a dispersion of one."""
    eta, dispersion, _ = model.row_parameters(chunk)
    family, divisor = model.row_family(dispersion)
    weight = family.terms(chunk.response, eta, "expected").weight
    assert weight is not None
    return np.where(np.isfinite(eta) & np.isfinite(weight), weight / divisor, 0.0)


def cooks_distance(model: FittedModel) -> Floats:
    """nan for a row of leverage one, which the fit cannot do without."""
    hat = leverage(model)
    frequency = joined_response(model.frame.all_chunks(_WHAT)).frequency
    distances = (
        (residuals(model, "pearson") / (1 - hat)) ** 2 * hat / (model.dispersion * weighted(hat, frequency).sum())
    )
    return np.where(hat == 1, np.nan, np.where(hat == 0, 0.0, distances))
