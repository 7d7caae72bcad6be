"""What the fit of a generalized additive model offers beyond a GLM's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linkwise.arrays import Floats
from linkwise.data.frame import as_frame
from linkwise.data.tables import Table
from linkwise.design.smooths.terms import RandomTerm, SmoothTerm
from linkwise.errors import MethodError, OptionError, explained_methods
from linkwise.fitted.additive.structure import Placed
from linkwise.fitted.estimands import Estimands
from linkwise.fitting.surface import Point
from linkwise.inference.bootstrap import checked_count, generator
from linkwise.inference.hypotheses import denominator
from linkwise.inference.intervals import Request, interval_table
from linkwise.inference.reference import joint_test
from linkwise.inference.simultaneous import LargestT
from linkwise.inference.smooths import effects as smooth_effects
from linkwise.inference.smooths.checks import basis_table, concurvity_table
from linkwise.inference.smooths.summary import DescribedAdditiveModel
from linkwise.inference.terms import terms_table
from linkwise.models.computing import computing
from linkwise.models.core import checked_coefficients
from linkwise.models.showing_smooths import ShowingSmooths


@explained_methods
class GamFit(ShowingSmooths):
    """A fitted generalized additive model.

    Beyond a GLM's, its predictions take `unconditional=True`, to allow for the uncertainty of the smoothing
    parameters; `exclude=`, the labels of smooths to leave out; and with random effects `group=`.
    """

    _model: DescribedAdditiveModel

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the whole model. `smooths()` has each smooth's."""
        return self._model.edf

    @property
    def smoothing_parameters(self) -> dict[str, float]:
        """The weight of each penalty, on mgcv's scale and in the order that `sp=` takes."""
        names = [name for term in self._model.structure.terms for name in term.penalty_names]
        return dict(zip(names, self._model.smoothing_parameters.tolist(), strict=True))

    @property
    @computing
    def criterion(self) -> float:
        """The REML, ML, GCV or UBRE score that the smoothing parameters minimise."""
        return self._model.criterion

    @property
    @computing
    def adjusted_r_squared(self) -> float:
        return self._model.adjusted_r_squared

    @property
    @computing
    def deviance_explained(self) -> float:
        """As a share of the null deviance."""
        return self._model.deviance_explained

    @computing
    def smooths(self) -> Any:
        """Each smooth's effective and reference degrees of freedom, and an approximate test that it is zero.

        The statistic is F where the dispersion is estimated, and otherwise chi-square.
        """
        return self._table({name: column.copy() for name, column in self._model.smooth_table.items()})

    @computing
    def anova(self, type: int = 2, method: str | None = None) -> Any:
        """A test of each parametric term, as for a GLM but by default Wald's, and then those of `smooths()`."""
        table, smooths = terms_table(self._model, type, method), self._model.smooth_table
        count = len(smooths["term"])
        more = smooths | {"df": smooths["ref_df"]} | denominator(np.full(count, self._model.wald_df))
        headings = dict.fromkeys([*table, *denominator(np.array([self._model.wald_df]))])
        numbers = {
            name: np.append(table.get(name, []), more.get(name, [np.nan] * count)) for name in list(headings)[1:]
        }
        return self._table({"term": [*table["term"], *smooths["term"]]} | numbers)

    @computing
    def omnibus(self, method: str | None = None) -> Any:
        """An approximate test of the whole model against the intercept alone, by the fall in deviance."""
        if method not in (None, "lr"):
            raise MethodError("A GAM is tested as a whole only by its fall in deviance. Leave method= out.")
        (chi_square, count), df = self._model.omnibus(), self._model.wald_df
        statistic, p_value = np.array([joint_test(chi_square, count, df)]).T
        table = {"term": ["all terms"], "statistic": statistic, "df": np.array([count])}
        return self._table(table | denominator(np.array([df])) | {"p_value": p_value})

    @computing
    def smooth_effect(
        self,
        term: str,
        new: Any = None,
        *,
        points: int | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        derivative: int = 0,
    ) -> Any:
        """One smooth's part of the linear predictor, with a band. For a random effect, each group's.

        Args:
            term: Its label in `smooths()`, such as "s(age)" or "s(age):sexF". A numeric by= is taken as one.
            new: A table of its covariates. The default is an even grid over their range.
            points: How many the grid has along each covariate.
            level: Of the band.
            simultaneous: Whether the band holds the whole curve, and not each point, with that probability.
            unconditional: Whether to allow for the uncertainty of the smoothing parameters.
            derivative: 1 for the slope of a smooth of one covariate, 2 for its curvature. For s(log(x)) they are in x.
        """
        placed = self._model.structure.find(term)
        if isinstance(placed.term, SmoothTerm):
            return self._curve([placed], new, points, derivative, (level, simultaneous, unconditional))
        assert isinstance(placed.term, RandomTerm)
        if derivative:
            raise MethodError(
                f"{placed.term.label} is a random effect, which has no derivative. Leave derivative= out."
            )
        frame = None if new is None else as_frame(new)
        rows = None if frame is None else self._model.design.new_rows(frame, placed.term.grouping.factors)
        labels, effects = smooth_effects.group_effects(self._model, placed, rows)
        table = self._band(effects, level, simultaneous, unconditional)
        if frame is None or rows is None:
            return self._table(_before(labels, table))
        return self._beside(table, frame, rows)

    @computing
    def smooth_difference(
        self,
        first: str,
        second: str,
        new: Any = None,
        *,
        points: int | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
        derivative: int = 0,
    ) -> Any:
        """The smooth `first` less the smooth `second`, such as "s(age):sexF" and "s(age):sexM", with a band.

        For two levels of a factor it includes their difference in level, from the factor's own term. The other
        arguments are those of `smooth_effect`.
        """
        pair = [self._model.structure.find(label) for label in (first, second)]
        covariates = {tuple(node.label for node in placed.term.covariates) for placed in pair}
        if pair[0] is pair[1] or len(covariates) > 1 or any(placed.term.is_coded for placed in pair):
            raise OptionError(f"{first} and {second} must be two smooths of the same covariates, as by= makes.")
        return self._curve(pair, new, points, derivative, (level, simultaneous, unconditional))

    @computing
    def concurvity(self, pairwise: bool = False) -> Any:
        """From 0 to 1, how much of each smooth the other terms could reproduce, or with `pairwise` each other smooth.

        `worst` is for any function in its basis, `observed` for the fitted one, and `estimate` an average.
        """
        return self._table(concurvity_table(self._model, pairwise))

    @computing
    def basis_check(self, seed: int | None = 0, permutations: int = 400) -> Any:
        """For each smooth, whether residuals that are near in its covariates are alike.

        A `k_index` under one with a small `p_value` suggests a larger k, above all if `edf` is near `k`, the
        number of its coefficients.
        """
        return self._table(basis_table(self._model, generator(seed), checked_count("permutations", permutations)))

    @computing
    def model_matrix(self, new: Any = None) -> Floats:
        """mgcv's `lpmatrix`, with a column for each of `names`, for the complete rows of the data or of `new`."""
        return self._model.structure.reported_columns(super().model_matrix(new))

    def _at(self, beta: ArrayLike) -> tuple[Point, Floats]:
        model = self._model
        from_reported = model.structure.reported_columns(model.design.coordinates.from_reported)
        params = from_reported @ checked_coefficients("beta", beta, self.names)
        return model.surface.evaluate(params, model.surface.fisher_curvature), from_reported

    def _curve(
        self,
        placed: Sequence[Placed],
        new: Any,
        points: int | None,
        derivative: int,
        band: tuple[float, bool, bool],
    ) -> Any:
        model, term = self._model, placed[0].term
        assert isinstance(term, SmoothTerm)
        if new is not None:
            rows = model.design.new_rows(frame := as_frame(new), term.covariates)
            x = np.column_stack([rows.number(node) for node in term.covariates])
            return self._beside(
                self._band(smooth_effects.curve(model, placed, x, rows, derivative), *band), frame, rows
            )
        grid, its_rows = smooth_effects.grid(model, term, points, derivative)
        x = np.column_stack(list(grid.values())[-len(term.covariates) :])
        return self._table(
            _before(grid, self._band(smooth_effects.curve(model, placed, x, its_rows, derivative), *band))
        )

    def _band(self, estimands: Estimands, level: float, simultaneous: bool, unconditional: bool) -> Table:
        model = self._model.adjusted(unconditional=unconditional)[0]
        request = Request.of(model, level, "wald")
        critical = LargestT(model, [estimands]).critical_value(request.level) if simultaneous else None
        return interval_table(model, estimands, request, critical)


def _before(covariates: Table, table: Table) -> Table:
    return {name + "_data" * (name in table): values for name, values in covariates.items()} | table
