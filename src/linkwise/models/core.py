"""The numbers that every fit holds, and the way between the caller's tables and the model."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import block_diag

from linkwise import limits
from linkwise.arrays import Floats, quiet
from linkwise.data.columns import Column
from linkwise.data.frame import Frame, as_frame
from linkwise.data.tables import Table, to_native
from linkwise.design.roles import role_node
from linkwise.design.rows import Rows
from linkwise.errors import OptionError
from linkwise.families.base import Family
from linkwise.fitted.base import FittedModel
from linkwise.fitting.surface import Point
from linkwise.inference.wald import Estimates, estimates
from linkwise.models.computing import computing


class Step(NamedTuple):
    """One iteration of the solver."""

    coef: Floats
    deviance: float


class FitCore:
    _model: FittedModel

    def __init__(self, model: FittedModel) -> None:
        vars(self)["_model"] = model

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A fit cannot be changed, so '{name}' cannot be set. Fit a new model.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A fit cannot be changed, so '{name}' cannot be deleted.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    @property
    def formula(self) -> str:
        return self._model.design.formula.text

    @property
    def family(self) -> Family:
        return self._model.family

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, as R gives them."""
        return self._model.names

    @cached_property
    @quiet
    def _estimates(self) -> Estimates:
        found = estimates(self._model, self._model.coefficients)
        found.values.flags.writeable = found.errors.flags.writeable = False
        return found

    @property
    def coef(self) -> Floats:
        """The estimates. One with no finite value is inf or -inf, and one that the data do not determine is nan."""
        return self._estimates.values

    @property
    def se(self) -> Floats:
        return self._estimates.errors

    @computing
    def vcov(self) -> Floats:
        """The covariance of the coefficients, with nan in the row and column of one that has no standard error."""
        model, unknown = self._model, np.isnan(self.se)
        covariance = model.coefficients.covariance(model.params, model.covariance)
        covariance[unknown] = covariance[:, unknown] = np.nan
        return (covariance + covariance.T) / 2

    @property
    @computing
    def auxiliary(self) -> dict[str, float]:
        """The parameters that are not coefficients, such as theta or the SD of a random effect."""
        model = self._model
        return {name: float(one.scale.answer(model.settle(one).values)[0]) for name, one in model.auxiliary.items()}

    @property
    def deviance(self) -> float:
        return float(self._model.deviance)

    @property
    @computing
    def null_deviance(self) -> float:
        return float(self._model.null_deviance)

    @property
    @computing
    def loglik(self) -> float:
        """The log-likelihood with its constants, or nan for a quasi family."""
        return float(self._model.log_likelihood)

    @property
    def aic(self) -> float:
        return 2 * (self._model.n_parameters - self.loglik)

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self._model.n_parameters - 2 * self.loglik

    @property
    def dispersion(self) -> float:
        return float(self._model.dispersion)

    @property
    def nobs(self) -> float:
        """The rows used, each counted as often as its frequency. Rows of zero weight do not count."""
        return _whole_if_exact(self._model.design.n_observations)

    @property
    def n_dropped(self) -> int:
        """The rows left out because a value was missing."""
        return self._model.design.sample.n_dropped

    @property
    def df_resid(self) -> float:
        return _whole_if_exact(self._model.df_resid)

    @property
    def rank(self) -> int:
        return sum(design.rank for _, design in self._model.designs)

    @property
    def trace(self) -> tuple[Step, ...]:
        """The coefficients and deviance at each iteration, the start first."""
        coefficients = self._model.coefficients
        unknown = 0.0 if coefficients.estimable is None else np.where(coefficients.estimable, 0.0, np.nan)
        return tuple(Step(coefficients.values(params) + unknown, 2 * loss) for params, loss in self._model.path)

    @computing
    def fitted(self) -> Floats:
        """The fitted mean of each complete row."""
        return self._model.fitted_means()

    @computing
    def model_matrix(self, new: Any = None) -> Floats:
        """R's model matrix, with a column for each of `names`, for the complete rows of the data or of `new`."""
        _, rows = self._new(new)
        limits.CELLS.check(rows.n_rows * len(self.names))
        return np.hstack([design.layout.reported(rows) for _, design in self._model.designs])

    @computing
    def score(self, beta: ArrayLike) -> Floats:
        """The gradient of the log-likelihood at the coefficients `beta`, with any other parameter at its estimate."""
        point, from_reported = self._at(beta)
        return np.asarray(point.score[: len(from_reported)] @ from_reported / self._model.surface_dispersion)

    @computing
    def information(self, beta: ArrayLike) -> Floats:
        """The Fisher information at `beta`. A scoring step is beta + solve(information(beta), score(beta))."""
        point, from_reported = self._at(beta)
        assert point.information is not None
        size = len(from_reported)
        return np.asarray(
            from_reported.T @ point.information[:size, :size] @ from_reported / self._model.surface_dispersion
        )

    def _at(self, beta: ArrayLike) -> tuple[Point, Floats]:
        model = self._model
        from_reported = block_diag(*(design.coordinates.from_reported for _, design in model.designs))
        params = model.params.copy()
        params[: len(from_reported)] = from_reported @ checked_coefficients("beta", beta, self.names)
        return model.surface.evaluate(params, model.surface.fisher_curvature), from_reported

    def _table(self, table: Table) -> Any:
        """The table in the library that the data came in."""
        return to_native(table, self._model.design.sample.source.library)

    def _new(self, new: Any, options: Mapping[str, Any] | None = None, **arrays: Any) -> tuple[Frame, Rows]:
        """New data and their complete rows; for None, the data of the fit. `arrays` are offset= or exposure=."""
        model = self._model
        if new is None:
            rows = model.design.sample.rows("A prediction without new data")
            return rows.scope.frame, rows
        frame = as_frame(new)
        given: dict[str, Column] = {}
        for role, values in arrays.items():
            if values is None:
                continue
            if f"({role})" not in model.design.sample.roles.given:
                raise OptionError(
                    f"{role}= is for a model fitted with an array as {role}=. Put it in the new data instead."
                )
            role_node(role, frame.column(values) if isinstance(values, str) else values, frame, given)
        return frame, model.new_rows(frame, given, **(options or {}))

    def _beside(self, table: Table, frame: Frame, rows: Rows) -> Any:
        """A table with an entry for each of `rows`, spread over all the rows of `frame` and after its predictors."""
        missing = None
        if rows.n_rows < frame.n_rows:
            missing = np.ones(frame.n_rows, dtype=bool)
            missing[rows.positions] = False
            nearest = np.maximum(np.cumsum(~missing) - 1, 0)
            table = {
                name: np.asarray(values)[nearest] if rows.n_rows else np.zeros(len(nearest), np.asarray(values).dtype)
                for name, values in table.items()
            }
        library = frame.library if frame.is_native else self._model.design.sample.source.library
        return to_native(table, library, beside=frame, keep=self._model.shown_columns(frame), missing=missing)


def checked_coefficients(argument: str, values: Any, names: tuple[str, ...]) -> Floats:
    """One number for each name. nan, which an aliased coefficient is reported as, counts as zero."""
    try:
        array = np.array(
            [values[name] for name in names] if isinstance(values, Mapping) else values, dtype=float, ndmin=1
        )
    except KeyError, TypeError, ValueError:
        array = None
    if array is None or array.shape != (len(names),) or np.isinf(array).any():
        shown = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        raise OptionError(f"{argument}= must be {len(names)} finite numbers, one for each of: {shown}.")
    return np.where(np.isnan(array), 0.0, array)


def as_list(value: Any) -> list[Any]:
    """One item, several or none."""
    return (
        [] if value is None else list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )


def _whole_if_exact(count: float) -> float:
    return int(count) if float(count).is_integer() else float(count)
