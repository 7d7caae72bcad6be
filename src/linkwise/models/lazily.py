"""Lets a method that gives a row for each row of new data take data that do not fit in memory."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numpy as np

from linkwise.data.sources import Partitions, lazy_source
from linkwise.errors import MethodError, OptionError
from linkwise.models.core import FitCore


def by_partition[Method: Callable[..., Any]](method: Method) -> Method:
    """A Dask DataFrame or polars LazyFrame as `new` gives a table of the same kind, to be computed when asked."""

    @wraps(method)
    def dispatching(fit: FitCore, new: Any = None, *arguments: Any, **options: Any) -> Any:
        lazy = _distributed_rows(fit) if new is None else lazy_source(new)
        if lazy is None:
            return method(fit, new, *arguments, **options)
        if inspect.signature(method).bind(fit, new, *arguments, **options).arguments.get("simultaneous"):
            raise MethodError("simultaneous=True is about all the new rows together. Give them as a table in memory.")
        for name in ("offset", "exposure", "weights", "trials"):
            if np.ndim(options.get(name, 0)):
                raise OptionError(f"With lazy new data, {name}= must be one number or the name of a column.")
        return lazy.lazy_table(partial(_call, fit, method.__name__, arguments, options))

    return cast(Method, dispatching)


def _distributed_rows(fit: FitCore) -> Partitions | None:
    """Streams are left out: the size of a file must not decide the type of a result."""
    source = fit._model.design.sample.source
    return source if isinstance(source, Partitions) and source.library == "pandas" else None


def _call(fit: FitCore, name: str, arguments: tuple[Any, ...], options: dict[str, Any], new: Any) -> Any:
    return getattr(fit, name)(new, *arguments, **options)
