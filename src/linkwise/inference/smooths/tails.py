"""The upper tail of a weighted sum of chi-square variables, to a small relative error."""

import math

import numpy as np

from linkwise.arrays import Floats


def chi_square_sum_tail(statistic: float, weights: Floats, counts: Floats | None = None, df: float = math.inf) -> float:
    """P(sum of weights * chi-square(counts) > statistic * chi-square(df) / df), for positive weights.

    It inverts the moment generating function along a ray from the saddle point, where the integrand does not
    oscillate (Rice 1980), by the trapezoidal rule.
    """
    if not 1e-200 < statistic / (largest := float(weights.max(initial=0.0)) or math.nan) < math.inf:
        return math.nan if math.isnan(statistic) else float(statistic < math.inf)
    weights, x = weights / largest, statistic / largest
    counts = np.ones(len(weights)) if counts is None else counts
    if math.isfinite(df):
        weights, counts, x = np.append(weights, -x / df), np.append(counts, df), 0.0

    def log_integrand(s: np.ndarray) -> np.ndarray:
        return np.asarray(-np.log1p(-2 * s[:, None] * weights) @ counts / 2 - s * x - np.log(s))

    grid = 0.5 / (1 + np.exp(np.arange(-25.0, 12.0, 0.05)))
    saddle = grid[log_integrand(grid).argmin()]
    width = 1 / math.sqrt(2 * float((weights / (1 - 2 * saddle * weights)) ** 2 @ counts) + saddle**-2)
    # The ray leans so that exp(-s x) decays, but with many df so little that it keeps clear of the poles.
    lean = min(math.pi / 8, 2 / math.sqrt(counts[weights > 0].sum()))
    ray = width * np.exp(np.arange(-25.0, 60.0, lean / 4) + 1j * (math.pi / 2 - lean))
    return min(max(float((np.exp(log_integrand(saddle + ray)) @ ray).imag) * lean / 4 / math.pi, 0.0), 1.0)
