"""What the uncertainty of the smoothing parameters adds to that of the coefficients.

See Wood, Pya & Saefken (2016), section 4.
"""

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.fitting.smoothing.search import Smoothed

_PRIOR_PRECISION = 0.1
"""Keeps the second-order term finite where the criterion is flat."""


def first_order(smoothed: Smoothed) -> Floats:
    """The variance that the coefficients' estimates have through the smoothing parameters."""
    moved = smoothed.spread() @ smoothed.trial.sensitivity
    return np.asarray(moved.T @ moved)


def second_order(smoothed: Smoothed, inverse: Floats, basis: Floats) -> Floats:
    """The variance that the posterior's spread has through them, at a dispersion of one.

    It rests on a Cholesky factor, so it depends on the coordinates, which are `basis` times the solver's.
    `inverse` may cover only the leading columns.
    """
    each = smoothed.objective.criterion.penalties.weighted(smoothed.trial.params)[0][:, : len(inverse)]
    # With B = R^-1 for a Cholesky factor R of the information, dB = -B upper(B' dS B).
    lower = linalg.cholesky(inverse + np.diag(1e-13 * inverse.diagonal()), lower=True)
    root = lower @ linalg.rq(basis @ lower)[1].T
    total = np.zeros_like(inverse)
    for change in smoothed.spread(prior=_PRIOR_PRECISION)[:, : len(each)] @ each:
        turned = np.triu((root.T * change) @ root)
        moved = root @ (turned - np.diag(turned.diagonal() / 2))
        total += moved @ moved.T
    return total
