"""Intervals for parameters by name, and for functions of them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from linkwise.data.tables import Table
from linkwise.errors import OptionError, as_list, suggestion
from linkwise.formula.parser import parse
from linkwise.inference.coefficients import tabled
from linkwise.inference.defaults import ATTEMPTS, FAILURES, default_method
from linkwise.inference.expressions import callable_estimand, expression_estimand, known_names
from linkwise.inference.intervals import Request, interval_table, stacked
from linkwise.inference.multiplicity import Adjustment
from linkwise.results.base import FittedModel
from linkwise.results.estimands import EXPONENTIAL, Estimands

type Function = str | Callable[[Mapping[str, float]], Any]

_MOST_PROFILED = 200


def confint_table(
    model: FittedModel,
    terms: str | Sequence[str] | None,
    request: Request,
    exponentiate: bool = False,
    adjust: str | None = None,
) -> Table:
    names, places = (
        tabled(model)[0] if terms is None else names_of(model, terms),
        {name: at for at, name in enumerate(model.names)},
    )
    coefficients = model.coefficients.take(np.array([places[name] for name in names if name in places], dtype=np.intp))
    if exponentiate:
        coefficients.scale = EXPONENTIAL
    critical = Adjustment(request.correlated(model) if adjust else model, coefficients, adjust).critical_value(
        request.level
    )
    tables = [interval_table(model, coefficients, request, critical)] if coefficients.size or not names else []
    tables += [_interval(model, name, request) for name in names if name not in places]
    order = np.argsort(np.argsort([name not in places for name in names], kind="stable"))
    return {"term": names} | {heading: column[order] for heading, column in stacked(tables).items()}


def shown_intervals(
    model: FittedModel,
    names: Sequence[str] | None,
    level: float,
    method: str | None,
    *,
    exponentiate: bool = False,
    adjust: str | None = None,
    **bootstrap: Any,
) -> tuple[Table, str]:
    """Intervals for a display that names their method, and that method.

    The default is that of `confint`, but Wald's if a profile fails, or the coefficients run to hundreds.
    """

    def by(method: str) -> tuple[Table, str]:
        request = Request.of(model, level, method, **bootstrap)
        return confint_table(model, names, request, exponentiate, adjust), request.method

    if method is not None:
        return by(method)
    is_auxiliary = bool(names) and all(name in model.auxiliary for name in names or ())
    best = model.auxiliary_method if is_auxiliary else default_method(model)
    if best == "integrated":
        return by(best)
    if len(model.tabled) <= _MOST_PROFILED:
        for attempt in ATTEMPTS.get(best, ()):
            with suppress(*FAILURES):
                return by(attempt)
    return by("wald")


def estimate_table(model: FittedModel, expression: Any, request: Request) -> Table:
    """For a function, or a list or dict of them."""
    if isinstance(expression, Mapping):
        labels, functions = list(map(str, expression)), list(expression.values())
    else:
        functions = as_list(expression)
        labels = [f if isinstance(f, str) else getattr(f, "__name__", "function").strip("<>") for f in functions]
    if not functions:
        raise OptionError("estimate() needs at least one expression.")
    return {"term": labels} | stacked([_interval(model, function, request) for function in functions])


def _interval(model: FittedModel, function: Function, request: Request) -> Table:
    estimand = estimand_of(model, function)
    if isinstance(function, str) and function.strip("` ") in model.auxiliary:
        request = request.or_else(model.auxiliary_method)
    is_estimable = estimand.estimable is None or estimand.estimable.all()
    found = model.settle(estimand)
    if found.irregular is None and np.isnan(found.values).any() and is_estimable:
        shown = f"'{function}'" if isinstance(function, str) else "The function"
        raise OptionError(f"{shown} is undefined at the estimates, as the log of a negative number is. Change it.")
    return interval_table(model, estimand, request)


def estimand_of(model: FittedModel, function: Function) -> Estimands:
    if callable(function):
        return callable_estimand(model, function)
    is_name = isinstance(function, str) and function in known_names(model)
    return expression_estimand(model, parse(f"`{function.replace('`', '')}`" if is_name else function))


def names_of(model: FittedModel, terms: str | Sequence[str]) -> list[str]:
    """Each is a parameter's name, or a term of a formula, which stands for its coefficients."""
    spellings = known_names(model)
    return [
        name for term in as_list(terms) for name in ([spellings[term]] if term in spellings else _of_term(model, term))
    ]


def _of_term(model: FittedModel, term: object) -> list[str]:
    for one in model.spec.predictors:
        for place, label in enumerate(one.layout.term_labels):
            if one.prefix + label == term:
                return [one.prefix + one.names[column] for column in np.flatnonzero(one.layout.terms == place)]
    hint = suggestion(str(term), [*model.names, *model.auxiliary])
    raise OptionError(f"The model has no coefficient or parameter '{term}'. {hint}")
