"""Zero-inflated (Lambert 1992) and hurdle (Mullahy 1986) counts, from the loss of any count family.

Variable 1 is the log odds of an extra zero or, in a hurdle, of any zero.
"""

from collections.abc import Sequence

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.families.chain_rule import Key, Partials, composed

LEAST_ETA = -100.0
"""Below this a truncated count has reached its limit, and its formulas would be 0 / 0."""


def inflated(count: Partials, is_zero: Bools, odds: Floats, wanted: Sequence[Key]) -> Partials:
    found, (zero, complement, cost) = _zero_part(odds, wanted)
    # `extra` is the chance that this row is an extra zero, given its count.
    after = np.where(is_zero, odds + count[()], -700.0)
    extra, ordinary, gain = _logistic(after)
    spread = -extra * ordinary
    outer = [ordinary, spread, *([spread * (ordinary - extra)] if len(max(wanted, key=len)) > 2 else [])]
    for key, part in composed(outer, count | {(1,): np.ones(1)}, wanted).items():
        found[key] = found[key] + part if key in found else part
    # These forms keep their digits at both ends.
    found[()] = np.where(after > 0, cost - odds + np.log(np.maximum(extra, 0.5)), count[()] + cost - gain)
    found[1,] = np.where(odds > 0, ordinary - complement, zero - extra)
    return found


def truncated(count: Partials, none: Partials, is_zero: Bools, odds: Floats, wanted: Sequence[Key]) -> Partials:
    """`none` is the loss of a zero under the count family."""
    found, (zero, complement, cost) = _zero_part(odds, wanted)
    positive = log_positive(none, wanted)
    for key in positive.keys() - {()}:
        found[key] = ~is_zero * (count[key] + positive[key] if key in count else positive[key])
    found[()] = cost + np.where(is_zero, -odds, count[()] + positive[()])
    found[1,] = np.where(is_zero, -complement, zero)
    return found


def log_positive(none: Partials, wanted: Sequence[Key]) -> Partials:
    """The log of the chance of a count above zero."""
    ratio = 1 / np.expm1(np.minimum(none[()], 700.0))
    second = -ratio * (1 + ratio)
    return composed([ratio, second, -second * (1 + 2 * ratio)], none, wanted) | {(): np.log(-np.expm1(-none[()]))}


def _zero_part(odds: Floats, wanted: Sequence[Key]) -> tuple[Partials, tuple[Floats, Floats, Floats]]:
    """The higher derivatives of a logistic loss, and `_logistic`."""
    zero, complement, _ = parts = _logistic(odds)
    found: Partials = {(1, 1): zero * complement} if (1, 1) in wanted else {}
    if (1, 1, 1) in wanted:
        found[1, 1, 1] = found[1, 1] * (complement - zero)
    return found, parts


def _logistic(odds: Floats) -> tuple[Floats, Floats, Floats]:
    """The probability, its complement, and minus the log of the complement."""
    small = np.exp(-np.abs(odds))
    larger, above = 1 / (1 + small), odds > 0
    smaller = small * larger
    return np.where(above, larger, smaller), np.where(above, smaller, larger), np.maximum(odds, 0) + np.log1p(small)
