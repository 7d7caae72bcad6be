"""A fit's predictions of the mean, and the effects that are made from them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import OptionError, choose, explained_methods
from linkwise.inference.averages import AVERAGES, Averages
from linkwise.inference.contrasts import KINDS, beside, contrast_table
from linkwise.inference.intervals import Request, interval_table
from linkwise.inference.predictions import prediction_table
from linkwise.inference.reference import p_values
from linkwise.models.computing import computing
from linkwise.models.core import FitCore, as_list
from linkwise.models.lazily import by_partition


@explained_methods
class Effects(FitCore):
    @by_partition
    @computing
    def predict(
        self,
        new: Any = None,
        scale: str = "response",
        level: float = 0.95,
        method: str | None = "wald",
        simultaneous: bool = False,
        *,
        offset: Any = None,
        exposure: Any = None,
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """The mean, or with `scale="link"` the linear predictor, and its interval for each row of `new` or of the data.

        `method` is "wald" (built on the link scale), "profile", "rstar", "bootstrap" or "delta". A `simultaneous`
        band holds for all these rows at once. `offset` and `exposure` are for a model that was given them as arrays.
        A GAM takes `unconditional=True`, and a mixed model `group="known"`, "typical", "new" or "average".
        """
        frame, rows = self._new(new, self._model.adjusted(**options)[1], offset=offset, exposure=exposure)
        return self._beside(
            self._predict(rows, scale, level, method, simultaneous, replicates, seed, **options), frame, rows
        )

    @computing
    def _predict(
        self,
        rows: Rows,
        scale: str = "response",
        level: float = 0.95,
        method: str | None = "wald",
        simultaneous: bool = False,
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Table:
        model, options = self._model.adjusted(**options)
        return prediction_table(
            model, rows, _scale(scale), Request.of(model, level, method, replicates, seed), simultaneous, options
        )

    @computing
    def means(
        self,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        average: str = "grid",
        scale: str = "response",
        level: float = 0.95,
        method: str | None = "wald",
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """The adjusted mean for each level of `by`, and each value that `at` gives to a predictor.

        `average="grid"` holds other numbers at their means and weights other factors' levels equally, as emmeans does.
        `average="data"` puts every row of the data at that level and averages the predictions.
        """
        averages = self._averages(by, at, average, options)
        request = Request.of(averages.model, level, method, replicates, seed)
        table = interval_table(averages.model, averages.means(_scale(scale)), request)
        return self._table(beside(averages.model, averages.shown(), table))

    @computing
    def contrasts(
        self,
        by: str | Sequence[str],
        kind: str = "difference",
        *,
        reference: object = None,
        within: str | Sequence[str] | None = None,
        adjust: str | None = "max-t",
        at: Mapping[str, Any] | None = None,
        average: str = "grid",
        scale: str = "response",
        level: float = 0.95,
        method: str | None = "wald",
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """Compares the `means` of `by`: every pair, or each level with `reference`, for each level of `within`.

        `kind` is "difference", "ratio" or "odds_ratio". `adjust` makes the p-values and intervals hold for the whole
        table: "max-t" (Tukey's or Dunnett's method), "holm", "bonferroni", "bh" or None.
        """
        if not (compared := as_list(by)):
            raise OptionError("contrasts() needs the predictor whose levels it compares.")
        averages = self._averages([*compared, *as_list(within)], at, average, options)
        request = Request.of(averages.model, level, method, replicates, seed)
        kind = choose("kind", str(kind).replace(" ", "_").replace("-", "_"), KINDS)
        return self._table(contrast_table(averages, compared, _scale(scale), kind, reference, adjust, request))

    @computing
    def slopes(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        average: str = "data",
        scale: str = "response",
        level: float = 0.95,
        method: str | None = "wald",
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """The change in the mean for each unit of `variable`, averaged over the data, or over each group of `by`.

        `at` sets predictors to given values first. `average="grid"` gives the slope of the grid's `means`.
        The test is Wald's, of a zero slope.
        """
        averages = self._averages(by, at, average, options)
        model, slopes = averages.model, averages.slopes(variable, _scale(scale))
        table = interval_table(model, slopes, Request.of(model, level, method, replicates, seed))
        table["statistic"] = table["estimate"] / table["std_error"]
        table["p_value"] = p_values(table["statistic"], model.reference_df(slopes))
        return self._table(beside(averages.model, averages.shown(), {"term": [variable] * slopes.size} | table))

    def _averages(self, by: Any, at: Mapping[str, Any] | None, average: str, options: dict[str, Any]) -> Averages:
        if at is not None and not isinstance(at, Mapping):
            raise OptionError("at= must be a dict of predictors and their values, such as {'temp': [30, 70]}.")
        model, options = self._model.adjusted(**options)
        return Averages(model, as_list(by), at, choose("average", average, AVERAGES), options)


def _scale(scale: str) -> Literal["response", "link"]:
    return cast(Literal["response", "link"], choose("scale", scale, ("response", "link")))
