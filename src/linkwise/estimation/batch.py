"""Fits one small design to many responses at once, by plain Newton steps on a stack of them."""

from functools import partial

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.design.chunk import Chunk
from linkwise.families.base import Family
from linkwise.linalg.threads import parallel_map

_STACK_CELLS = 2**15
_MOST_PRODUCTS = 2**22
_STEPS = 12


def fit_many(chunk: Chunk, family: Family, responses: Floats, start: Floats, scale: float) -> tuple[Floats, Bools]:
    """The coefficients for each row of `responses`, and whether they converged. There are no safeguards here."""
    n_rows, size = chunk.x.n_rows, len(start)
    if n_rows * size * size > _MOST_PRODUCTS or not size:
        return np.zeros((len(responses), size)), np.zeros(len(responses), dtype=bool)
    x = chunk.x.expanded()
    products = (x[:, :, None] * x[:, None, :]).reshape(n_rows, -1)
    batch = max(_STACK_CELLS // n_rows, 1)
    stacks = [responses[first : first + batch] for first in range(0, len(responses), batch)]
    found, converged = zip(*parallel_map(partial(_newton, chunk, family, products, start, scale), stacks), strict=True)
    return np.vstack(found), np.concatenate(converged)


def _newton(
    chunk: Chunk, family: Family, products: Floats, start: Floats, scale: float, y: Floats
) -> tuple[Floats, Bools]:
    params, converged = np.tile(start, (len(y), 1)), np.zeros(len(y), dtype=bool)
    active = np.arange(len(y))
    for step in range(_STEPS):
        eta = chunk.eta(params[active])
        _, score, weight = family.terms(chunk.response.with_y(y[active]), eta, "observed" if step > 1 else "expected")
        assert weight is not None
        gradient, hessian = chunk.x.transposed_times(score), (weight @ products).reshape(len(active), len(start), -1)
        try:
            change = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        except np.linalg.LinAlgError:
            break
        decrement = (change * gradient).sum(axis=1) / scale
        for edge in family.constraints:
            decrement[(edge.side * (eta - edge.eta)).max(axis=1) >= 0] = np.nan
        params[active] += change
        # The step just taken squares this once more. Under separation it would fall only by a factor e a step.
        converged[active] = (
            (decrement >= 0)
            & (decrement < 1e-9)
            & (np.abs(change).max(axis=1) < 1e-2 * (1 + np.abs(params[active]).max(axis=1)))
        )
        if not (active := active[~converged[active] & (decrement >= 0)]).size:
            break
    return params, converged
