"""A paragraph on the methods, to paste into a paper."""

import math
import re

import numpy as np

from linkwise.design.roles import spoken
from linkwise.fitted.base import FittedModel
from linkwise.present import numbers
from linkwise.present.labels import node_name
from linkwise.present.summary import Summary, family_name

_INTERVALS = frozendict(
    {
        "wald": "Wald intervals",
        "delta": "delta-method intervals",
        "profile": "profile-likelihood intervals",
        "rstar": "profile-likelihood intervals with Barndorff-Nielsen's r* correction",
        "bootstrap": "parametric bootstrap intervals",
    }
)
_ROLES = frozendict(
    {
        "weights": "Rows were weighted by {}.",
        "frequency": "Each row counted as often as {} says.",
        "offset": "The offset was {}.",
        "exposure": "The logarithm of {} was an offset.",
    }
)


def glm_estimation(model: FittedModel) -> str:
    if model.firth:
        return "Coefficients were estimated by maximum likelihood with Firth's bias-reducing penalty."
    method = "maximum likelihood" if model.family.has_likelihood else "quasi-likelihood"
    spread = ", and the dispersion from the Pearson statistic" if model.family.estimates_dispersion else ""
    return f"Coefficients{''.join(f' and {name}' for name in model.auxiliary)} were estimated by {method}{spread}."


def methods_paragraph(
    summary: Summary, estimation: str, level: float, method: str, test: str | None, was_checked: bool, version: str
) -> str:
    checks = "The fit was checked with residual diagnostics." if was_checked else ""
    sentences = [*_model(summary.model), estimation, *_inference(summary, level, method, test), checks]
    return " ".join(filter(None, [*sentences, f"The analysis used the Python package linkwise, version {version}."]))


def _model(model: FittedModel) -> list[str]:
    design, sample = model.design, model.design.sample
    title = model.title[0].lower() + model.title[1:]
    family = re.sub(
        "poisson|gaussian|tweedie", lambda name: name[0].capitalize(), family_name(model).replace("quasi", "quasi-")
    )
    formulas = [" ".join(part.formula.text.split()) for _, part in model.designs]
    sentences = [
        f"We fitted {'an' if title[0] in 'aeiou' else 'a'} {title} ({family} family, "
        f"{model.family.link.name.replace('_', ' ')} link) to {numbers.counted(design.n_observations, 'observation')}, "
        f"with the formula {formulas[0]}{''.join(f', and {text} for the zeros' for text in formulas[1:])}."
    ]
    if sample.n_dropped:
        sentences.append(f"We left out {numbers.counted(sample.n_dropped, 'row')} with missing values.")
    for role, sentence in _ROLES.items():
        if (node := getattr(sample.roles, role)) is not None:
            are_trials = role == "weights" and model.family.has_trials and not design.reader.counts
            name = "a supplied variable" if spoken(node).endswith("=") else node_name(node)
            sentences.append(("The number of trials was {}." if are_trials else sentence).format(name))
    return sentences


def _inference(summary: Summary, level: float, method: str, test: str | None) -> list[str]:
    model, table, sentences = summary.model, summary.coefficients, []
    if model.errors != "model":
        cluster = model.design.sample.roles.cluster
        by = "" if cluster is None or spoken(cluster).endswith("=") else f" by {node_name(cluster)}"
        sentences.append(f"Standard errors were {model.errors}{by}.")
    sentences.append(f"Coefficients are given with {numbers.percent(level)} {_INTERVALS[method]}.")
    if np.isinf(table["estimate"]).any():
        sentences.append("The data showed separation, so some estimates are infinite and have one-sided intervals.")
    replaced = ", or by likelihood ratio where those would mislead" if np.any(table["likelihood_ratio"]) else ""
    is_t = np.isfinite(table.get("df", math.inf)).any()
    sentences.append(f"They were tested with Wald {'t' if is_t else 'z'} tests{replaced}.")
    if test is not None:
        kind = "likelihood-ratio" if test == "lr" else "Wald"
        sentences.append(f"Terms were tested with type II {kind} {'F' if is_t else 'chi-square'} tests.")
    sentences.append("Bands for the mean are pointwise Wald intervals, built on the scale of the link.")
    return sentences
