"""How a model was estimated and how well it fits: the lines and tables that follow its coefficients."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from linkwise.data.tables import Table
from linkwise.design.random import RandomTerm
from linkwise.inference.coefficients import is_integrated
from linkwise.present import labels, numbers
from linkwise.results.additive import AdditiveModel
from linkwise.results.base import FittedModel
from linkwise.results.estimators import is_additive, is_mixed
from linkwise.results.mixed import MixedModel
lazy from linkwise.inference.smooths.tests import smooth_table


def further_tables(model: FittedModel) -> dict[str, Table]:
    """By heading."""
    tables = {}
    if is_additive(model) and model.spec.penalties.terms:
        tables["Smooth terms (approximate tests)"] = smooth_table(model)
    if model.random is not None:
        tables["Random effects"] = _component_table(model.random.terms, model.auxiliary_values())
    return tables


def _component_table(terms: Sequence[RandomTerm], values: Mapping[str, float]) -> Table:
    """Each effect's correlations are with those above it."""
    rows = []
    for term in terms:
        for at, name in enumerate(term.names):
            shown = " ".join(f"{values[term.component(other, at)]:.2f}" for other in range(at * term.correlated))
            rows.append((term.group, term.prefix + name, values[term.component(at)], shown.replace("nan", "NA")))
    if "sd(residual)" in values:
        rows.append(("Residual", "", values["sd(residual)"], ""))
    groups, names, deviations, correlations = map(list, zip(*rows, strict=True))
    table = {"group": groups, "effect": names, "variance": np.square(deviations), "std_dev": np.array(deviations)}
    return table | {"correlation": correlations} if any(correlations) else table


def facts(model: FittedModel) -> list[str]:
    sizes = {term.group: term.factor.size for term in model.spec.random}
    lines = ["Groups: " + "; ".join(f"{name}, {size:,}" for name, size in sizes.items())] * bool(sizes)
    lines += [f"{name}: {numbers.number(value)}" for name, value in model.auxiliary_values().items() if "(" not in name]
    if is_additive(model):
        return [*lines, *_additive(model)]
    return [f"Fitted by {_mixed_method(model)}", *lines, *_mixed(model)] if is_mixed(model) else _plain(model, lines)


def _plain(model: FittedModel, shapes: list[str]) -> list[str]:
    spec, number = model.spec, numbers.number
    spread = f"estimated as {number(model.dispersion)}" if spec.family.estimates_dispersion else "taken to be 1"
    null_df = model.frame.n_observations - sum(one.formula.intercept for one in spec.predictors)
    if not model.has_saturated_deviance:
        null_df -= len(model.params) - spec.rank
    is_constant = "dispersion" not in spec.family.predictors
    return [
        *[f"Dispersion parameter for the {labels.family_name(model)} family {spread}"] * is_constant,
        *shapes,
        f"Null deviance: {number(model.null_deviance)} on {null_df:.10g} degrees of freedom",
        f"Residual deviance: {number(model.deviance)} on {model.df_resid:.10g} degrees of freedom",
        f"AIC: {number(model.aic)}",
        f"Number of iterations: {len(model.path) - 1}",
    ]


def _additive(model: AdditiveModel) -> Iterator[str]:
    number, criterion = numbers.number, f"{model.criterion_name} criterion {numbers.number(model.criterion)}"
    if model.has_saturated_deviance:
        deviance, null = number(model.deviance), number(model.null_deviance)
        explained = 100 * model.deviance_explained
        yield f"Adjusted R-squared {model.adjusted_r_squared:.3g}; deviance explained {explained:.3g}%"
        yield f"Deviance {deviance} on {number(model.df_resid)} residual df; null deviance {null}"
        criterion += f"; scale {number(model.dispersion)}"
    yield criterion
    if model.family.has_likelihood:
        aic = f"{'AIC' if model.aic_kind == 'ML' else 'conditional AIC'} {number(model.aic)}"
        yield f"Log-likelihood {number(model.log_likelihood)}; {aic} on {model.n_parameters:.4g} df"


def _mixed(model: MixedModel) -> Iterator[str]:
    if model.method.reml:
        yield f"Restricted log-likelihood: {model.log_likelihood:.2f}"
        yield (
            f"REML AIC: {model.aic:.2f}, REML BIC: {model.bic:.2f} "
            "(only for comparing REML fits with the same fixed effects)"
        )
    else:
        yield f"Log-likelihood: {model.log_likelihood:.2f}"
        yield f"AIC: {model.aic:.2f}, BIC: {model.bic:.2f}"


def _mixed_method(model: MixedModel) -> str:
    if model.problem.is_normal:
        method = "restricted maximum likelihood (REML)" if model.method.reml else "maximum likelihood"
        return method + "; t tests use Satterthwaite's degrees of freedom" * (not is_integrated(model))
    points = model.optimum.points
    how = "Laplace approximation" if points == 1 else f"adaptive Gauss-Hermite quadrature, {points} points"
    return f"maximum likelihood ({how})"


def estimation(model: FittedModel) -> str:
    """For a paragraph on the methods."""
    if is_mixed(model):
        return f"It was fitted by {_mixed_method(model)}."
    if is_additive(model) and model.spec.has_smooths:
        return (
            f"Smooth terms were penalised regression splines, with their smoothness chosen by {model.criterion_name}. "
            "Their bands integrate over the smoothness, and their approximate tests are those of Wood (2013)."
        )
    if model.firth:
        return "Coefficients were estimated by maximum likelihood with Firth's bias-reducing penalty."
    method = "maximum likelihood" if model.family.has_likelihood else "quasi-likelihood"
    spread = ", and the dispersion from the Pearson statistic" if model.spec.family.estimates_dispersion else ""
    return f"Coefficients{''.join(f' and {name}' for name in model.auxiliary)} were estimated by {method}{spread}."
