"""The overall mean of a count that has a zero part."""

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Ints
from linkwise.design.chunk import Chunk
from linkwise.families.response import Response
from linkwise.fitted.estimands import EXPONENTIAL, Estimands, LinearEstimands
from linkwise.fitting.joint.zero_rows import LEAST_ETA, ZeroChunk, ZeroRows, at_zero


class ZeroMeans(Estimands):
    """Their logs. Each is the count's mean times the chance of no zero from the zero part and, in a hurdle, over the
    family's chance of a positive count.
    """

    def __init__(self, model: ZeroRows, count: LinearEstimands, zero: LinearEstimands) -> None:
        """Both `count` and `zero` are over the coefficients of their own part."""
        known = [part.estimable for part in (count, zero) if part.estimable is not None]
        super().__init__(count.size, EXPONENTIAL, np.logical_and.reduce(known) if known else None)
        self._model, self._count, self._zero = model, count, zero
        nothing = Response(np.zeros(0))
        self._chunk = ZeroChunk.of(Chunk(count.rows, nothing, count.shift), Chunk(zero.rows, nothing, zero.shift))

    def _logs(self, params: Floats) -> tuple[Floats, list[Floats]]:
        """With their derivatives in each linear predictor and each shape parameter."""
        model = self._model
        eta, odds = model.eta(params, self._chunk), model.log_odds(params, self._chunk)
        slopes = [np.ones(self.size), -special.expit(odds), *np.zeros((len(model.family.shape), self.size))]
        if model.hurdle:
            eta = np.maximum(eta, LEAST_ETA)
            loss, gradient, _ = at_zero(model.family_at(params), np.minimum(eta, -LEAST_ETA))
            eta = eta - np.log(-np.expm1(-loss))
            pulls = [part / np.expm1(loss) for part in gradient]
            slopes = [1 - pulls[0], slopes[1], *(-pull for pull in pulls[1:])]
        return eta + special.log_expit(-odds), slopes

    def values(self, params: Floats) -> Floats:
        return self._logs(params)[0]

    def at(self, params: Floats) -> tuple[Floats, Floats]:
        values, (count, zero, *shapes) = self._logs(params)
        columns = self._count.rows.expanded() * count[:, None], self._zero.rows.expanded() * zero[:, None]
        return values, np.column_stack([*columns, *shapes])

    def pullback(self, params: Floats, weights: Floats) -> Floats:
        return self._model.carried(self._chunk, [weights * slope for slope in self._logs(params)[1]])

    def take(self, which: Ints) -> Estimands:
        count, zero = self._count.take(which), self._zero.take(which)
        assert isinstance(count, LinearEstimands) and isinstance(zero, LinearEstimands)
        taken = ZeroMeans(self._model, count, zero)
        taken.scale = self.scale
        return taken
