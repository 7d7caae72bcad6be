"""The parametric bootstrap, with percentile intervals (Davison & Hinkley 1997, section 5.3)."""

import numbers
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.errors import ConvergenceError, DataError, MethodError, OptionError
from linkwise.inference.wald import Estimated
from linkwise.progress import track
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands

_BATCH_CELLS = 2**19


def checked_count(name: str, count: object, least: int = 1) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or int(count) < least:
        raise OptionError(f"{name}={count!r} must be a whole number, {least} or more.")
    limits.REPLICATES.check(int(count))
    return int(count)


def generator(seed: object) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)  # type: ignore[arg-type]
    except TypeError, ValueError:
        raise OptionError(f"seed={seed!r} must be a whole number, 0 or more.") from None


class Bootstrap:
    def __init__(self, model: FittedModel, replicates: int, seed: int | None) -> None:
        self.model, self.replicates, self.seed = model, replicates, seed

    @cached_property
    def _refits(self) -> tuple[Floats, list[FittedModel]]:
        """The parameters of the regular refits, and the refits whose optimum is at infinity or on a boundary."""
        model, count = self.model, checked_count("replicates", self.replicates, 20)
        if model.errors != "model" or not model.family.has_likelihood:
            reason = f"has {model.errors} standard errors, which doubt it" if model.errors != "model" else "has none"
            raise MethodError(
                f"The bootstrap draws from the model's distribution, and this fit {reason}. "
                f'Use method="{model.default_method}".'
            )
        if model.settle(model.coefficients).irregular is not None:
            raise MethodError(
                "The bootstrap is not valid when the estimate is infinite or on a boundary, as every simulated "
                'data set would repeat that. Use method="profile".'
            )
        limits.CELLS.check(count * len(model.params))
        regular, irregular = [], []
        for refit in track(self._each_refit(count), "Bootstrap", count):
            if isinstance(refit, np.ndarray):
                regular.append(refit)
            elif refit is not None:
                irregular.append(refit)
        if (failed := count - len(regular) - len(irregular)) > 0.01 * count:
            raise ConvergenceError(f'{failed} of {count} bootstrap refits failed. Use method="{model.default_method}".')
        return np.array(regular).reshape(len(regular), len(model.params)), irregular

    def _each_refit(self, count: int) -> Iterator[Floats | FittedModel | None]:
        model, rng = self.model.replicated(), generator(self.seed)
        if model is None:
            raise MethodError(
                "The bootstrap draws whole trials and rows, and this fit's weights, frequencies or trials are not "
                f'whole numbers. Use method="{self.model.default_method}".'
            )
        batch = max(int(_BATCH_CELLS // model.frame.n_observations), 1)
        for start in range(0, count, batch):
            responses = model.simulate(rng, min(batch, count - start))
            for y, params, converged in zip(responses, *model.refit_many(responses), strict=True):
                if converged:
                    yield params
                    continue
                try:
                    refit = model.refit(y)
                except ConvergenceError, DataError:
                    yield None
                else:
                    yield refit.params if refit.settle(refit.coefficients).irregular is None else refit

    def limits(self, estimands: Estimands, found: Estimated, level: float) -> tuple[Floats, Floats]:
        regular, irregular = self._refits
        count = len(regular) + len(irregular)
        rank = int((count + 1) * (1 - level) / 2 + 1e-9)
        if not rank:
            raise OptionError(f"level={level} needs more than {count} bootstrap refits. Raise replicates=.")
        lows, highs = np.empty(estimands.size), np.empty(estimands.size)
        batch = max(8 * _BATCH_CELLS // count, 1)
        for start in range(0, estimands.size, batch):
            which = np.arange(start, min(start + batch, estimands.size))
            some = estimands.take(which)
            draws = np.vstack(
                [some.values_many(regular).reshape(-1, len(which)), *(refit.settle(some).values for refit in irregular)]
            )
            # A refit that leaves a value undetermined counts against both limits.
            lows[which] = np.partition(np.where(np.isnan(draws), -np.inf, draws), rank - 1, axis=0)[rank - 1]
            highs[which] = np.partition(np.where(np.isnan(draws), np.inf, draws), count - rank, axis=0)[count - rank]
        unknown = np.isnan(found.values)
        return np.where(unknown, np.nan, lows), np.where(unknown, np.nan, highs)
