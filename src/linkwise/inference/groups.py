"""Tables about a model's groups: their effects, and how much they vary."""

from collections.abc import Iterator

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.inference.intervals import Request, interval_table, stacked
from linkwise.inference.reference import checked_level, critical_value
from linkwise.inference.wald import symmetric
from linkwise.linalg.cholesky import damped_cholesky
from linkwise.results.base import FittedModel
from linkwise.results.estimators import is_additive, is_mixed, random_of
from linkwise.results.random_effects import RandomEffects
lazy from linkwise.results.icc import intraclass_correlations


def effects_table(model: FittedModel, level: float) -> Table:
    """The reported effects, each term's columns in turn, with their conditional standard deviations."""
    random, parts = random_of(model, "random_effects()"), []
    for term, (modes, covariances) in zip(random.terms, _conditional(model, random), strict=True):
        labels = term.level_labels()
        names = np.repeat([term.prefix + name for name in term.names], len(labels))
        errors = np.sqrt(np.einsum("ka,abl,kb->kl", term.to_reported, covariances, term.to_reported))
        modes = term.to_reported @ modes + 0.0
        parts.append(([term.group] * len(names), labels * term.width, names, modes.ravel(), errors.ravel()))
    group, label, name, estimate, error = map(np.concatenate, zip(*parts, strict=True))
    low, high = symmetric(estimate, error, critical_value(checked_level(level), np.inf))
    table = {"group": group, "level": label, "term": name, "estimate": estimate, "std_error": error}
    return table | {"conf_low": low, "conf_high": high}


def _conditional(model: FittedModel, random: RandomEffects) -> Iterator[tuple[Floats, Floats]]:
    """Each term's working effects, and their covariance within each level, given all the other parameters."""
    if (modes := random.modes) is not None:
        for at, root in enumerate(random.parameters.exact_roots(model.params)):
            yield modes.values[at], np.einsum("ka,abl,jb->kjl", root, modes.level_covariances(at), root)
        return
    assert is_additive(model)
    posterior, coded = model.posterior, [one.columns for one in model.spec.penalties.placed if one.term.is_coded]
    own = np.concatenate(coded)
    precision = posterior.information[np.ix_(own, own)] + np.diag(posterior.penalty[own])
    variances = np.zeros(model.spec.rank)
    variances[own] = damped_cholesky(precision).inverse().diagonal() * model.dispersion
    for columns in coded:
        yield model.params[None, columns], variances[None, None, columns]


def components_table(model: FittedModel, request: Request) -> Table:
    random_of(model, "variance_components()")
    request = request.or_else(model.auxiliary_method)
    return {"term": list(model.auxiliary)} | stacked(
        [interval_table(model, one, request) for one in model.auxiliary.values()]
    )


def icc_table(model: FittedModel, request: Request) -> Table:
    groups, shares = intraclass_correlations(model, random_of(model, "icc()"))
    return {"group": groups} | interval_table(model, shares, request.or_else("profile" if is_mixed(model) else "wald"))
