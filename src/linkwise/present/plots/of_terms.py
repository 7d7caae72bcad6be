"""The plots of a fit's smooths and random terms."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from linkwise.data.frame import as_frame
from linkwise.design.random import RandomTerm
from linkwise.design.smooths.terms import SmoothTerm
from linkwise.errors import OptionError, listing
from linkwise.inference.groups import effects_table
from linkwise.inference.intervals import Request
from linkwise.inference.slices import Slice, group_curves
from linkwise.inference.smooths.effects import Band, effect_table, inner_column
from linkwise.present import labels, numbers
from linkwise.present.plots import canvas, effects, intervals, scenes, smooths
from linkwise.results.additive import AdditiveModel
from linkwise.results.base import FittedModel
from linkwise.results.estimators import is_additive, random_of

type Gallery = dict[str, Callable[[Axes], object]]
"""Plots by their descriptions."""

_CURVE_POINTS = 61


def smooth(
    model: AdditiveModel, ax: Axes | None, label: str | None, minus: str | None, derivative: int, band: Band
) -> Axes:
    penalties = model.spec.penalties
    if label is None and len(penalties.terms) != 1:
        choices = listing(one.label for one in penalties.terms)
        raise OptionError(f"Say which smooth to draw: {choices or 'this model has none'}.")
    term = penalties.terms[0] if label is None else penalties.find(label)
    smooths.refuse_undrawable(term)
    names = [term.label] if minus is None else [term.label, penalties.find(minus).label]
    frame = as_frame(effect_table(model, names, None, None, derivative, band)[0])
    column = inner_column(model, term) if derivative and isinstance(term, SmoothTerm) else None
    covariates, table = term.covariates if column is None else (column,), {n: frame.column(n) for n in frame.names}
    shown = " - ".join(names), band.level, band.simultaneous, derivative
    smooths.SmoothView(model, term, covariates, table, *shown).draw(ax := canvas.axes(ax))
    return ax


def groups(
    model: FittedModel,
    ax: Axes | None,
    variable: str | None,
    factor: str | None,
    at: Mapping[str, Any] | None,
    level: float,
    data: bool = True,
) -> Axes:
    term = _term(model, factor, "plot_groups()")
    cut = Slice.of(model, variable, None, at, _CURVE_POINTS)
    scene = scenes.Scene(cut, Request.of(model, level, None, about="means"), data=data)
    codes = term.factor.lookup(model.frame.weighty_rows("plot_groups()"))
    curves = group_curves(cut, model.spec.columns_of(term.factor.nodes), codes)
    effects.draw_effect(ax := canvas.axes(ax), scene.with_groups(curves, term.group, term.factor.size))
    return ax


def random_effects(model: FittedModel, ax: Axes | None, factor: str | None, effect: str | None, level: float) -> Axes:
    factor, table = _term(model, factor, "plot_random_effects()").group, effects_table(model, level)
    terms = {term.prefix + name: term for term in model.spec.random if term.group == factor for name in term.names}
    spellings = {spelling: name for name in terms for spelling in (name, name.strip("()"), f"({name})")}
    if (chosen := next(iter(terms)) if effect is None else spellings.get(effect)) is None:
        raise OptionError(f"'{effect}' does not vary by {factor}. Choose from: {listing(terms)}.")
    own = {name: values[(table["group"] == factor) & (table["term"] == chosen)] for name, values in table.items()}
    name = chosen.removeprefix(terms[chosen].prefix)
    title = f"Random {'intercept' if name.strip('()') == 'Intercept' else f'effect of {name}'}"
    intervals.draw_intervals(
        ax := canvas.axes(ax), own | {"term": own["level"]}, title, factor, reference=0.0, by_size=True
    )
    scale = labels.predictor_name(model, terms[chosen].predictor)
    canvas.caption(ax, [f"Effects on {scale}.", f"Conditional modes with {numbers.percent(level)} intervals."])
    return ax


def _term(model: FittedModel, factor: str | None, what: str) -> RandomTerm:
    terms = {term.group: term for term in random_of(model, what).terms}
    if factor is not None and factor not in terms:
        raise OptionError(f"'{factor}' is not a grouping factor of the model. Choose from: {listing(terms)}.")
    return next(iter(terms.values())) if factor is None else terms[factor]


def smooth_gallery(model: FittedModel, level: float) -> Gallery:
    if not is_additive(model):
        return {}
    terms = [term for term in model.spec.penalties.terms if not term.is_coded and len(term.covariates) <= 2]
    draw = partial(smooth, model, minus=None, derivative=0, band=Band(level))
    return {f"The smooth {term.label}": partial(draw, label=term.label) for term in terms}


def group_gallery(model: FittedModel, level: float) -> Gallery:
    plots: Gallery = {
        f"The random effect {term.prefix}{name} of each {term.group}": partial(
            random_effects, model, factor=term.group, effect=term.prefix + name, level=level
        )
        for term in model.spec.random
        for name in term.names
    }
    for term in (term for term in model.spec.random if term.prefix != "dispersion_"):
        for name in model.spec.columns_of([*term.variables, *model.predictors])[:1]:
            plots[f"The effect of {name} in each {term.group}"] = partial(
                groups, model, variable=name, factor=term.group, at=None, level=level
            )
    return plots
