"""The knots that mgcv draws when there are too many distinct points to use them all."""

from functools import lru_cache

import numpy as np

from linkwise.arrays import Floats, Ints

MOST_KNOTS = 2000


def subsample(points: Floats, centre: Floats) -> Floats:
    """At most MOST_KNOTS of the sorted distinct points, still sorted."""
    if len(points) <= MOST_KNOTS:
        return points
    drawn = seeded_draw(len(points))
    if points.ndim > 1:
        # mgcv draws from centred rows in the order of their text; this is that order in the C locale.
        layout = "*".join(["%.15g"] * points.shape[1])
        drawn = np.argsort([layout % tuple(row) for row in (points - centre).tolist()])[drawn]
    return points[np.sort(drawn)]


@lru_cache(maxsize=8)
def seeded_draw(population: int) -> Ints:
    """R's `set.seed(1); sample(population, 2000) - 1`, as R gives it for a population of up to ten million."""
    state, words = 1, []
    for _ in range(51 + 624):
        state = (69069 * state + 1) % 2**32
        words.append(state)
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": np.array(words[51:], np.uint32), "pos": 624}}
    pool: list[int] = []
    drawn: list[int] = []
    moved: dict[int, int] = {}
    while len(drawn) < MOST_KNOTS:
        left = population - len(drawn)
        bits = (left - 1).bit_length()
        index = 0
        for _ in range(bits // 16 + 1):
            pool = pool or (twister.random_raw(MOST_KNOTS) >> 16).tolist()[::-1]
            index = index << 16 | pool.pop()
        index %= 1 << bits
        if index < left:
            drawn.append(moved.get(index, index))
            moved[index] = moved.get(left - 1, left - 1)
    return np.array(drawn)
