"""An interval for any estimands, by any method."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from linkwise.arrays import Floats, Numbers
from linkwise.data.tables import Table
from linkwise.errors import MethodError, choose
from linkwise.inference.bootstrap import Bootstrap
from linkwise.inference.defaults import ATTEMPTS, FAILURES, Subject, default_method
from linkwise.inference.profile import profile_limits
from linkwise.inference.reference import checked_level, critical_value
from linkwise.inference.wald import Estimated, estimates, symmetric
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands, LinearEstimands
lazy from linkwise.inference.integrated.mixture import Marginals, moment_matched, posterior_mixture

METHODS = ("wald", "delta", "integrated", "profile", "rstar", "bootstrap")


@dataclass(frozen=True, eq=False)
class Request:
    """How intervals are to be made. One request shares its bootstrap refits among all that it is used for."""

    level: float
    method: str
    bootstrap: Bootstrap
    is_default: bool = False
    """Whether the method was left to us."""

    @staticmethod
    def of(
        model: FittedModel,
        level: float,
        method: str | None,
        replicates: int = 2000,
        seed: int | None = 0,
        about: Subject = "parameters",
    ) -> Request:
        chosen = default_method(model, about) if method is None else choose("method", method, METHODS)
        return Request(checked_level(level), chosen, Bootstrap(model, replicates, seed), method is None)

    @property
    def test(self) -> str:
        """The test that agrees with these intervals."""
        return {"profile": "lr", "delta": "wald", "bootstrap": "wald"}.get(self.method, self.method)

    def correlated(self, model: FittedModel) -> FittedModel:
        """The model whose covariance says how the estimands' errors go together."""
        return moment_matched(model) if self.method == "integrated" else model

    def or_else(self, method: str) -> Request:
        """With another default."""
        return replace(self, method=method) if self.is_default else self


def interval_table(
    model: FittedModel, estimands: Estimands, request: Request, critical: Numbers | None = None
) -> Table:
    """estimate, std_error, conf_low and conf_high, on the scale of the answer. `critical` overrides the level."""
    found, scale = estimates(model, estimands), estimands.scale
    answers, errors = scale.answer(found.values), np.abs(scale.slope(found.values)) * found.errors
    lows, highs = scale.interval(found.values, *working_limits(model, estimands, found, request, critical))
    if request.method == "delta":
        if critical is None:
            critical = critical_value(request.level, model.reference_df(estimands))
        plain = symmetric(answers, errors, critical)
        lows, highs = plain if found.irregular is None else np.where(found.irregular, (lows, highs), plain)
    return {"estimate": answers, "std_error": errors, "conf_low": lows, "conf_high": highs}


def stacked(tables: list[Table]) -> Table:
    """The rows of several tables of arrays, in order."""
    return (
        tables[0]
        if len(tables) == 1
        else {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    )


def working_limits(
    model: FittedModel, estimands: Estimands, found: Estimated, request: Request, critical: Numbers | None = None
) -> tuple[Floats, Floats]:
    """The limits before they are mapped to the scale of the answer."""
    if request.method == "integrated":
        return _integrated_limits(model, estimands, found, request, critical)
    if request.is_default and request.method == "rstar":
        for method in ATTEMPTS["rstar"]:
            with suppress(*FAILURES):
                return working_limits(
                    model, estimands, found, replace(request, method=method, is_default=False), critical
                )
        request = replace(request, method="wald")
    if request.method in ("wald", "delta"):
        pointwise = critical_value(request.level, model.reference_df(estimands)) if critical is None else critical
        lows, highs = symmetric(found.values, found.errors, pointwise)
        if found.irregular is not None and model.errors == "model" and not estimands.not_profilable:
            # There is no standard error to be symmetric in, so the likelihood gives the limits.
            which = np.flatnonzero(found.irregular)
            shared = None if critical is None else float(np.max(critical))
            lows[which], highs[which] = profile_limits(model, estimands.take(which), request.level, critical=shared)
        elif found.irregular is not None and estimands.has_own_variance:
            which = np.flatnonzero(found.irregular)
            lows[which], highs[which] = _widened_profile(model, estimands.take(which), request.level)
        return lows, highs
    if estimands.not_profilable:
        raise MethodError(f'{estimands.not_profilable} Use method="wald".')
    if request.method == "bootstrap":
        return request.bootstrap.limits(estimands, found, request.level)
    shared = None if critical is None else float(np.max(critical))
    return profile_limits(model, estimands, request.level, corrected=request.method == "rstar", critical=shared)


def _integrated_limits(
    model: FittedModel, estimands: Estimands, found: Estimated, request: Request, critical: Numbers | None
) -> tuple[Floats, Floats]:
    """A `critical` value is a normal score, which gives each estimand's own level."""
    wald = replace(request, method="wald")
    if (mixture := posterior_mixture(model)) is None:
        return working_limits(model, estimands, found, wald, critical)
    marginals = Marginals(mixture, estimands)
    tail = (1 - request.level) / 2 if critical is None else float(special.ndtr(-np.max(critical)))
    lows, highs = marginals.limits(tail)
    lows, highs = np.minimum(lows, found.values), np.maximum(highs, found.values)
    if (left := np.flatnonzero(~marginals.usable | np.isinf(found.values))).size:
        rest = estimands.take(left)
        lows[left], highs[left] = working_limits(model, rest, estimates(model, rest), wald, critical)
    return lows, highs


def _widened_profile(model: FittedModel, estimands: Estimands, level: float) -> tuple[Floats, Floats]:
    """Cautious limits for a group's infinite linear predictor: the parameters' profile plus the effect's own margin."""
    values, jacobian = estimands.at(model.params)
    lows, highs = profile_limits(
        model, LinearEstimands(jacobian, values - jacobian @ model.params, estimands.scale), level
    )
    margins = critical_value(level, np.inf) * np.sqrt(
        estimands.variances(model.params, np.zeros_like(model.covariance))
    )
    return lows - margins, highs + margins
