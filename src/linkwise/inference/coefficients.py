"""The table of coefficients."""

import numpy as np

from linkwise.arrays import Bools, Floats
from linkwise.data.tables import Table
from linkwise.errors import ConvergenceError
from linkwise.inference.hypotheses import signed_statistics
from linkwise.inference.multiplicity import Adjustment
from linkwise.inference.reference import p_values
from linkwise.inference.wald import estimates
from linkwise.progress import track
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands
lazy from linkwise.inference.integrated.mixture import posterior_mixture

_BATCH = 256


def tabled(model: FittedModel) -> tuple[list[str], Estimands]:
    which, names = model.tabled, model.names
    return [names[at] for at in which], model.coefficients if len(which) == len(names) else model.coefficients.take(
        which
    )


def coefficient_table(model: FittedModel, adjust: str | None = None) -> Table:
    names, coefficients = tabled(model)
    values, errors, _ = estimates(model, coefficients)
    statistics, df = values / errors, model.reference_df(coefficients)
    return {
        "term": names,
        "estimate": values,
        "std_error": errors,
        "statistic": statistics,
        "df": np.array(np.broadcast_to(df, values.shape), dtype=float),
        "p_value": Adjustment(model, coefficients, adjust).p_values(statistics, df),
    }


def summary_table(model: FittedModel) -> Table:
    """The coefficient table, with the signed root of the likelihood-ratio test wherever Wald's would mislead."""
    table = coefficient_table(model)
    table["likelihood_ratio"] = replaced = np.zeros(len(table["term"]), dtype=bool)
    if model.random is not None:
        table["statistic"], df = signed_statistics(model, tabled(model)[1], "integrated")
        table["df"], table["p_value"] = np.full(len(replaced), df, dtype=float), p_values(table["statistic"], df)
    if model.default_method != "profile":
        return table
    coefficients = tabled(model)[1]
    irregular = estimates(model, coefficients).irregular
    missing = replaced.copy() if irregular is None else irregular
    batches = np.array_split(np.arange(len(missing)), len(missing) // _BATCH + 1)
    suspects = [_suspects(model, coefficients.take(some), table["p_value"][some]) for some in batches]
    doubtful = np.flatnonzero(missing | np.concatenate(suspects))
    for at in track(doubtful, "Likelihood-ratio tests", len(doubtful)):
        try:
            root, df = signed_statistics(model, coefficients.take(np.array([at])), "lr")
        except ConvergenceError:
            # No possible model has this coefficient at zero.
            continue
        if missing[at] or _misleads(table["p_value"][at], p_values(root, df)[0]):
            table["statistic"][at], table["p_value"][at], replaced[at] = root[0], p_values(root, df)[0], True
    return table


def _misleads(wald: Floats, likelihood_ratio: Floats) -> Bools:
    return (wald > 0.01) & (likelihood_ratio < np.minimum(0.05, wald / 5))


def _suspects(model: FittedModel, coefficients: Estimands, wald: Floats) -> Bools:
    """A large effect inflates its own standard error (Hauck & Donner 1977).

    The loss where the Wald test believes the null fit to be is at least the true null fit's, so it clears most rows.
    """
    likelihood = model.likelihood()
    values, jacobian = coefficients.at(likelihood.params)
    # Unless they were recombined, working columns have a spread near one, so this distance is on the link scale.
    large = (np.abs(values) > 0.5 * np.linalg.norm(jacobian, axis=1)) | bool(model.spec.mean.reduction.combined.size)
    suspects: Bools = (wald > 0.01) & (large | (model.family.link.name not in ("logit", "probit", "cloglog", "log")))
    if (model.family.canonical and model.family.link.name == "identity") or not suspects.any():
        return np.zeros(len(wald), dtype=bool)
    towards = jacobian[suspects] @ likelihood.covariance
    nulls = likelihood.params - towards * (values[suspects] / (towards * jacobian[suspects]).sum(axis=1))[:, None]
    rise = 2 * (likelihood.objective.evaluate_many(nulls)[0] - likelihood.loss) / likelihood.dispersion
    suspects[suspects] = np.isnan(rise) | _misleads(
        wald[suspects], p_values(np.sqrt(np.maximum(rise, 0.0)), likelihood.df)
    )
    return suspects


def is_integrated(model: FittedModel) -> bool:
    """Whether the tests of `summary_table` average over the variances."""
    return model.random is not None and posterior_mixture(model) is not None
