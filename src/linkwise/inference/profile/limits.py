"""Profile and r* limits for any estimands: the quick way first, and the safeguarded way for what is left."""

import math
from dataclasses import replace
from itertools import chain

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.errors import ConvergenceError
from linkwise.inference.profile.correction import Correction
from linkwise.inference.profile.held import Holder
from linkwise.inference.profile.search import Limit, Search
from linkwise.inference.profile.sweeps import sweep
from linkwise.inference.reference import critical_value
from linkwise.inference.wald import estimates, symmetric
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.progress import track
from linkwise.results.base import FittedModel, Likelihood
from linkwise.results.estimands import Estimands

_BATCH = 128


def profile_limits(
    model: FittedModel, estimands: Estimands, level: float, corrected: bool = False, critical: float | None = None
) -> tuple[Floats, Floats]:
    """On the scale on which intervals are built. `critical` replaces the pointwise critical value."""
    likelihood, own = model.profiled(estimands)
    holder = Holder(likelihood)
    correction = Correction(model, holder) if corrected else None
    df, widening = (likelihood.df, 1.0) if correction is None else correction.reference
    critical = float(critical_value(level, df)) * widening if critical is None else critical
    values, errors, irregular = estimates(model, estimands)
    if not (math.isfinite(critical) and holder.resolves):
        return symmetric(values, errors, critical)
    irregular = np.zeros(estimands.size, dtype=bool) if irregular is None else irregular
    wanted, ends = np.flatnonzero(irregular | ~np.isnan(values)), np.full((estimands.size, 2), np.nan)
    values = np.where(irregular & (own is estimands), values, own.values(likelihood.params))
    twins = _first_twins(own, wanted, len(likelihood.params))
    everything, wanted = wanted, np.unique(twins)
    batches = [wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH)]
    for batch in track(batches, "Profiling", len(batches)):
        finder = _Finder(holder, own.take(batch), values[batch], irregular[batch])
        which, roots = np.repeat(np.arange(len(batch)), 2), np.tile([-critical, critical], len(batch))
        found = finder.find(which, roots) if correction is None else _corrected(finder, correction, which, roots)
        ends[batch] = np.reshape([limit.value for limit in found], (-1, 2))
        # The confidence set is then two rays, and only the whole line holds both.
        ends[batch[which[[limit.past_pole for limit in found]]]] = -np.inf, np.inf
    ends[everything] = ends[twins]
    if own.scale != estimands.scale:
        ends = np.sort(estimands.scale.link.forward(own.scale.answer(ends)), axis=1)
    return ends[:, 0], ends[:, 1]


def _first_twins(estimands: Estimands, wanted: Ints, size: int) -> Ints:
    """For each of `wanted`, the first that is the same quantity. Rows of data often repeat."""
    if not estimands.is_linear or len(wanted) < 8:
        return wanted
    probes = estimands.values_many(np.random.default_rng(0).normal(size=(2, size)))[:, wanted]
    _, first, which = np.unique(probes[0] + 1j * probes[1], return_index=True, return_inverse=True)
    return np.asarray(wanted[first[which]])


class _Finder:
    def __init__(self, holder: Holder, estimands: Estimands, values: Floats, irregular: Bools) -> None:
        self.holder, self.estimands, self.values, self.irregular = holder, estimands, values, irregular

    def find(self, which: Ints, roots: Floats, starts: Floats | None = None, exact: bool = False) -> list[Limit]:
        """For each entry, where estimand `which` has risen (or, if negative, fallen) to a root deviance of `roots`."""
        likelihood, is_linear = self.holder.likelihood, self.estimands.is_linear
        found: dict[int, Limit] = {}
        if is_linear and (quick := np.flatnonzero(~self.irregular[which])).size:
            found = self._swept(likelihood, quick, which, roots, None if starts is None else starts[quick], exact)
        left, misses = [at for at in range(len(which)) if at not in found], 0
        for at in track(left, "Profiling", len(left)):
            if at in found:
                continue
            found[at] = limit = self._search(int(which[at]), float(roots[at]), exact)
            # Rows that are separated together have their limits close together, so one that is found steers the rest.
            alike = [
                o
                for o in left
                if o not in found and self.values[which[o]] == -roots[o] * math.inf == self.values[which[at]]
            ]
            if is_linear and limit.params is not None and len(alike) > 3 and misses < 3:
                more = self._from_neighbour(limit.params, np.array([at, *alike]), which, roots)
                found, misses = more | found, 0 if len(more) > 1 else misses + 1
        limits = [found[at] for at in range(len(which))]
        if not self.holder.other_starts:
            return limits
        return [
            self._outermost(limit, int(at), root, exact) for limit, at, root in zip(limits, which, roots, strict=True)
        ]

    def _outermost(self, limit: Limit, at: int, root: float, exact: bool) -> Limit:
        """The search goes on from any other peak, or other ridge of the likelihood, that is still high at the limit."""
        holder, side, one = self.holder, 1 if root > 0 else -1, self.estimands.take(np.array([at]))
        while one.scale.low < limit.value < one.scale.high:
            beyond = [peak for peak in holder.peaks if side * (one.values(peak.params)[0] - limit.value) > 0]
            starts = (
                holder.other_starts if limit.params is None else holder.likelihood.objective.other_starts(limit.params)
            )
            held = (holder.fit(one, limit.value, start) for start in starts)
            high = (fit for fit in chain(beyond, held) if fit.feasible and holder.chi_square(fit.loss) < root**2 - 1e-3)
            if (start := next(high, None)) is None:
                break
            further = Search(holder, one, side, abs(root), start.params).limit(exact)
            if not side * (further.value - limit.value) > 0:
                break
            limit = further
        return limit

    def _swept(
        self, steering: Likelihood, entries: Ints, which: Ints, roots: Floats, starts: Floats | None, exact: bool
    ) -> dict[int, Limit]:
        some, objective = self.estimands.take(which[entries]), steering.objective
        values, gradients = some.at(steering.params)
        points, settled = sweep(steering, gradients, roots[entries], starts, exact or not steering.is_regular)
        if not steering.is_regular and settled.any():
            settled[settled] = self._are_limits(points[settled], gradients[settled], roots[entries[settled]])
        limits = values + ((points - steering.params) * gradients).sum(axis=1)
        kept = (at for at in np.flatnonzero(settled) if objective.restart(points[at]) is None)
        return {int(entries[at]): Limit(float(limits[at]), points[at]) for at in kept}

    def _from_neighbour(self, params: Floats, entries: Ints, which: Ints, roots: Floats) -> dict[int, Limit]:
        """`params` is where the first of `entries` has its limit."""
        likelihood = self.holder.likelihood
        information = likelihood.objective.evaluate(params, "expected").information
        assert information is not None
        covariance = likelihood.dispersion * damped_cholesky(information).inverse()
        variances = self.estimands.take(which[entries]).variances(params, covariance)
        near = entries[variances < 10 * variances[0]]
        steering = replace(likelihood, params=params, covariance=covariance)
        return self._swept(steering, near, which, roots, np.tile(params, (len(near), 1)), exact=True)

    def _are_limits(self, points: Floats, gradients: Floats, roots: Floats) -> Bools:
        """Flat directions, at infinity or along a constraint, are outside the covariance that steers the sweeps."""
        likelihood = self.holder.likelihood
        losses, scores = likelihood.objective.evaluate_many(points)
        shares: Floats = np.vecdot(scores, gradients) / np.vecdot(gradients, gradients)
        across = scores - gradients * shares[:, None]
        is_stationary = np.linalg.norm(across, axis=1) < 1e-7 * np.linalg.norm(scores, axis=1)
        return np.asarray(
            is_stationary & (np.abs(2 * (losses - likelihood.loss) / likelihood.dispersion - roots**2) < 1e-7)
        )

    def _search(self, at: int, root: float, exact: bool) -> Limit:
        side, value, one = 1 if root > 0 else -1, self.values[at], self.estimands.take(np.array([at]))
        if self.irregular[at] and self.holder.is_unbounded(one, side, root * root):
            return Limit(one.scale.high if side > 0 else one.scale.low)
        if value == side * math.inf or (math.isnan(value) and one.is_linear):
            return Limit(side * math.inf)
        recedes = self.irregular[at] and not (one.is_linear and math.isfinite(value))
        start = self.holder.anchor_for(one, root * root / 4) if recedes else self.holder.likelihood.params
        return Search(self.holder, one, side, abs(root), start).limit(exact)


def _corrected(finder: _Finder, correction: Correction, which: Ints, targets: Floats) -> list[Limit]:
    """The correction changes slowly, so secant steps on the root deviance that each limit needs soon settle."""
    ones = [finder.estimands.take(np.array([at])) for at in range(finder.estimands.size)]
    roots, limits = targets.copy(), finder.find(which, targets, exact=True)
    last_roots, last_misses = np.full(len(roots), np.nan), np.full(len(roots), np.nan)
    active = np.arange(len(roots))
    for _ in range(50):
        # A limit at infinity or on a boundary has no correction, and stays where it is.
        shifts = [
            math.nan if (at := limits[end].params) is None else correction.at(ones[which[end]], at, -float(roots[end]))
            for end in active
        ]
        misses = roots[active] - np.array(shifts) - targets[active]
        going = np.abs(misses) > 2e-8
        active, misses = active[going], misses[going]
        if not active.size:
            return limits
        # Where the correction jumps, as it does on meeting a constraint, the steps shrink onto the jump.
        secants: Floats = (misses - last_misses[active]) / (roots[active] - last_roots[active])
        slopes = np.nan_to_num(secants, nan=1.0).clip(0.2, 1e9)
        last_roots[active], last_misses[active] = roots[active], misses
        roots[active] -= misses / slopes
        best = finder.holder.likelihood.params
        starts = best + (np.array([limits[end].params for end in active]) - best) * (roots / last_roots)[active, None]
        for end, limit in zip(active, finder.find(which[active], roots[active], starts, exact=True), strict=True):
            limits[end] = limit
    if np.abs(roots - last_roots)[active].max() > 1e-5:
        raise ConvergenceError('The r* limits did not settle. Use method="profile".')
    return limits
