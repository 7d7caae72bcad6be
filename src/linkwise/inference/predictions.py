"""Intervals for the mean of many rows, a cache-sized run of them at a time."""

from collections.abc import Mapping
from typing import Any, Literal, cast

from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, choose
from linkwise.inference.intervals import Request, interval_table, stacked
from linkwise.inference.simultaneous import LargestT
from linkwise.linalg.threads import parallel_map
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands
lazy from linkwise.inference.integrated.mixture import posterior_mixture


def checked_scale(scale: str) -> Literal["response", "link"]:
    return cast(Literal["response", "link"], choose("scale", scale, ("response", "link")))


def prediction_table(
    model: FittedModel,
    rows: Rows,
    scale: Literal["response", "link"],
    request: Request,
    simultaneous: bool,
    options: Mapping[str, Any],
) -> Table:
    def predictor(part: Rows) -> Estimands:
        return model.predictor(part, scale, **options)

    parts = model.spec.parts(rows)
    if simultaneous and request.method == "bootstrap":
        raise MethodError(
            'The bootstrap gives pointwise intervals only. For a simultaneous band use method="wald" or "profile".'
        )
    if simultaneous:
        predictors = list(map(predictor, parts))
        critical = LargestT(request.correlated(model), predictors).critical_value(request.level)
        tables = [interval_table(model, part, request, critical) for part in predictors]
    else:
        if request.method == "integrated":
            posterior_mixture(model)  # Before the threads, which would each work it out.
        # The other methods have threads of their own.
        each: Any = parallel_map if request.method in ("wald", "delta", "integrated") else map
        tables = list(each(lambda part: interval_table(model, predictor(part), request), parts))
    return stacked(tables) | model.predictions(rows, **options).notes()
