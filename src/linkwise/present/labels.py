"""Names for axes and values, in the data's own terms."""

from collections.abc import Mapping

import numpy as np

from linkwise.data.columns import Column, Factor, number_label
from linkwise.design.roles import as_written
from linkwise.errors import listing
from linkwise.formula.tree import Name, Node
from linkwise.present import numbers
from linkwise.present.literal import shortened
from linkwise.results.base import FittedModel


def node_name(node: Node) -> str:
    node = as_written(node)
    return node.name if isinstance(node, Name) else node.label


def column_name(model: FittedModel, name: str) -> str:
    """An array that was given as exposure= is the column "(exposure)"."""
    return name[1:-1] if name in model.spec.roles.given else name


def outcome_name(model: FittedModel) -> str:
    """What is counted or measured."""
    reader = model.spec.reader
    if reader.success not in (None, "TRUE"):
        return f"{node_name(reader.node)} = {reader.success}"
    return node_name(reader.counts[0] if reader.counts else reader.node)


def mean_name(model: FittedModel, scale: str = "response") -> str:
    name, link = outcome_name(model), model.family.link.name
    if scale == "link" and link != "identity":
        return f"{name} ({link.replace('_', ' ')} scale)"
    return f"Probability of {name}" if model.family.has_trials else name


def value_names(model: FittedModel, name: str, values: Column, exact: bool = False) -> list[str]:
    if isinstance(values, Factor):
        return [values.levels[code] if code >= 0 else "NA" for code in values.codes]
    kind = model.spec.learnt.kinds.get(name)
    if kind in ("date", "datetime"):
        moments = np.round(values).astype(np.int64).view("M8[D]" if kind == "date" else "M8[s]")
        return [str(moment).replace("T", " ") for moment in moments]
    return [number_label(value) if exact else numbers.number(value, 4) for value in values.tolist()]


def settings(model: FittedModel, values: Mapping[str, Column]) -> str:
    """Such as "age = 41.2, sex = F", for columns of one value. Offsets come first, so a long list still has them."""
    offsets = model.spec.columns_of(model.spec.offset_nodes)
    names = sorted(values, key=lambda name: name not in offsets)
    return listing(
        (
            f"{shortened(column_name(model, name), 32)} = {shortened(value_names(model, name, values[name])[0], 32)}"
            for name in names
        ),
        10,
    )


def family_name(model: FittedModel) -> str:
    return model.family.name.replace("_", " ")


def dispersion_name(model: FittedModel) -> str:
    """What dispersion= models, as in glmmTMB."""
    family = model.family
    if family.estimates_dispersion:
        return "the residual SD" if family.is_gaussian else "the shape" if family.name == "gamma" else "the dispersion"
    return family.shape_names[0]


def predictor_name(model: FittedModel, at: int) -> str:
    """What one linear predictor is."""
    if not at:
        return mean_name(model, "link")
    if model.spec.predictors[at].name == "dispersion":
        return f"the log of {dispersion_name(model)}"
    return f"the log odds of {'a' if model.spec.family.hurdle else 'an extra'} zero"


def part_name(model: FittedModel, scale: str, part: str | None) -> str:
    """What a prediction is of, for an axis."""
    if part is None:
        return mean_name(model, scale)
    name = predictor_name(model, model.spec.family.predictors.index(part))
    if scale == "response":
        name = name.replace("log odds of", "probability of").removeprefix("the log of ")
    name = name.removeprefix("the ")
    return name[0].upper() + name[1:]
