"""A paragraph on the methods, to paste into a paper."""

import math
import re

import numpy as np

from linkwise.design.roles import spoken
from linkwise.inference.coefficients import is_integrated
from linkwise.inference.defaults import default_method
from linkwise.present import numbers
from linkwise.present.facts import estimation
from linkwise.present.labels import family_name, node_name
from linkwise.present.summary import Summary
from linkwise.results.base import FittedModel

_INTERVALS = frozendict(
    {
        "wald": "Wald intervals",
        "delta": "delta-method intervals",
        "integrated": "intervals that integrate over the variance parameters, under Jeffreys priors",
        "profile": "profile-likelihood intervals",
        "rstar": "profile-likelihood intervals with Barndorff-Nielsen's r* correction",
        "bootstrap": "parametric bootstrap intervals",
    }
)
_PARTS = frozendict(zero="the zeros", dispersion="the dispersion")
_ROLES = frozendict(
    {
        "weights": "Rows were weighted by {}.",
        "frequency": "Each row counted as often as {} says.",
        "offset": "The offset was {}.",
        "exposure": "The logarithm of {} was an offset.",
    }
)


def methods_paragraph(
    summary: Summary, level: float, method: str, test: str | None, was_checked: bool, version: str
) -> str:
    checks = "The fit was checked with residual diagnostics." if was_checked else ""
    sentences = [*_model(summary.model), estimation(summary.model), *_inference(summary, level, method, test), checks]
    return " ".join(filter(None, [*sentences, f"The analysis used the Python package linkwise, version {version}."]))


def _model(model: FittedModel) -> list[str]:
    design, sample = model.frame, model.frame.sample
    title = model.title[0].lower() + model.title[1:]
    family = re.sub(
        "poisson|gaussian|tweedie", lambda name: name[0].capitalize(), family_name(model).replace("quasi", "quasi-")
    )
    formula, *others = ((" ".join(one.formula.text.split()), _PARTS.get(one.name)) for one in model.spec.predictors)
    sentences = [
        f"We fitted {'an' if title[0] in 'aeiou' else 'a'} {title} ({family} family, "
        f"{model.family.link.name.replace('_', ' ')} link) to {numbers.counted(design.n_observations, 'observation')}, "
        f"with the formula {formula[0]}{''.join(f', and {text} for {part}' for text, part in others)}."
    ]
    if sample.n_dropped:
        sentences.append(f"We left out {numbers.counted(sample.n_dropped, 'row')} with missing values.")
    for role, sentence in _ROLES.items():
        if (node := getattr(sample.roles, role)) is not None:
            are_trials = role == "weights" and model.family.has_trials and not model.spec.reader.counts
            name = "a supplied variable" if spoken(node).endswith("=") else node_name(node)
            sentences.append(("The number of trials was {}." if are_trials else sentence).format(name))
    return sentences


def _inference(summary: Summary, level: float, method: str, test: str | None) -> list[str]:
    model, table, sentences = summary.model, summary.coefficients, []
    if model.errors != "model":
        cluster = model.spec.roles.cluster
        by = "" if cluster is None or spoken(cluster).endswith("=") else f" by {node_name(cluster)}"
        sentences.append(f"Standard errors were {model.errors}{by}.")
    sentences.append(f"Coefficients are given with {numbers.percent(level)} {_INTERVALS[method]}.")
    if np.isinf(table["estimate"]).any():
        sentences.append("The data showed separation, so some estimates are infinite and have one-sided intervals.")
    replaced = ", or by likelihood ratio where those would mislead" if np.any(table["likelihood_ratio"]) else ""
    is_t = np.isfinite(table.get("df", math.inf)).any()
    wald = f"with Wald {'t' if is_t else 'z'} tests{replaced}"
    sentences.append(f"They were tested {'by their integrated posterior' if is_integrated(model) else wald}.")
    if test is not None:
        kind = {"lr": "likelihood-ratio", "wald": "Wald"}.get(test, test)
        sentences.append(f"Terms were tested with type II {kind} {'F' if is_t else 'chi-square'} tests.")
    bands = "Wald" if default_method(model, "means") == "wald" else "integrated"
    sentences.append(f"Bands for the mean are pointwise {bands} intervals, built on the scale of the link.")
    return sentences
