"""The way from the caller's new data to rows, and from results back to a table in the caller's library."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, cast

import numpy as np

from linkwise.data.columns import Column
from linkwise.data.frame import Frame
from linkwise.data.partitions import Partitions
from linkwise.data.sources import lazy_source, read_frame
from linkwise.data.tables import Table, to_native
from linkwise.design.roles import role_node
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, OptionError
from linkwise.inference.predictive.distribution import PredictiveDistribution
from linkwise.results.base import FittedModel


@dataclass(frozen=True, eq=False)
class NewData:
    """New data and their complete rows, with the model as the options ask to see it, and the options left over."""

    model: FittedModel
    rows: Rows
    options: Mapping[str, Any] = frozendict()

    @staticmethod
    def of(model: FittedModel, new: Any, offset: Any = None, exposure: Any = None, **options: Any) -> NewData:
        """For None, the data of the fit."""
        model, options = model.adjusted(**options)
        if new is None:
            return NewData(model, model.frame.sample.rows("A prediction without new data"), options)
        frame = read_frame(new)
        given: dict[str, Column] = {}
        for role, values in {"offset": offset, "exposure": exposure}.items():
            if values is None:
                continue
            if f"({role})" not in model.spec.roles.given:
                raise OptionError(
                    f"{role}= is for a model fitted with an array as {role}=. Put it in the new data instead."
                )
            role_node(role, frame.column(values) if isinstance(values, str) else values, frame, given)
        return NewData(model, model.new_rows(frame, given, **options), options)

    @property
    def frame(self) -> Frame:
        return self.rows.scope.frame

    def one_row(self) -> Rows:
        if self.frame.n_rows != 1 or self.rows.n_rows != 1:
            raise OptionError(
                f"This plot is of one row of new data with no missing value, not of {self.frame.n_rows:,} "
                f"with {self.rows.n_rows:,} complete."
            )
        return self.rows

    def table(self, table: Table, **layout: Any) -> Any:
        """In the library of the new data, if they have one."""
        return to_native(table, self.frame.library if self.frame.is_native else self.model.spec.library, **layout)

    def beside(self, table: Table) -> Any:
        """A table with an entry for each complete row, spread over all the rows and after their predictors."""
        frame, rows, missing = self.frame, self.rows, None
        if rows.n_rows < frame.n_rows:
            missing = np.ones(frame.n_rows, dtype=bool)
            missing[rows.positions] = False
            nearest = np.maximum(np.cumsum(~missing) - 1, 0)
            table = {
                name: np.asarray(values)[nearest] if rows.n_rows else np.zeros(len(nearest), np.asarray(values).dtype)
                for name, values in table.items()
            }
        return self.table(table, beside=frame, keep=self.model.shown_columns(frame), missing=missing)


def predictive_of(
    model: FittedModel, new: Any, *, trials: Any = None, weights: Any = None, **options: Any
) -> tuple[NewData, PredictiveDistribution]:
    data = NewData.of(model, new, **options)
    return data, PredictiveDistribution.of(data.model, data.rows, data.options, weights, trials)


def by_partition[Method: Callable[..., Any]](method: Method) -> Method:
    """For a fit's method. A Dask DataFrame or polars LazyFrame as `new` gives a table of the same kind."""

    @wraps(method)
    def dispatching(fit: Any, new: Any = None, *arguments: Any, **options: Any) -> Any:
        lazy = _distributed_rows(fit._model) if new is None else lazy_source(new)
        if lazy is None:
            return method(fit, new, *arguments, **options)
        if inspect.signature(method).bind(fit, new, *arguments, **options).arguments.get("simultaneous"):
            raise MethodError("simultaneous=True is about all the new rows together. Give them as a table in memory.")
        for name in ("offset", "exposure", "weights", "trials"):
            if np.ndim(options.get(name, 0)):
                raise OptionError(f"With lazy new data, {name}= must be one number or the name of a column.")
        return lazy.lazy_table(partial(_call, fit, method.__name__, arguments, options))

    return cast(Method, dispatching)


def _distributed_rows(model: FittedModel) -> Partitions | None:
    """Streams are left out: the size of a file must not decide the type of a result."""
    source = model.frame.sample.source
    return source if isinstance(source, Partitions) and source.library == "pandas" else None


def _call(fit: object, name: str, arguments: tuple[Any, ...], options: dict[str, Any], new: Any) -> Any:
    return getattr(fit, name)(new, *arguments, **options)
