"""The object that every fitter returns."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from linkwise.api.arguments import checked_coefficients
from linkwise.api.new_data import NewData, by_partition, predictive_of
from linkwise.arrays import Floats, quiet
from linkwise.data.sources import read_frame
from linkwise.data.tables import Table, to_native
from linkwise.errors import OptionError, as_list, choose, explained
from linkwise.families.base import Family
from linkwise.inference import parameters
from linkwise.inference.bootstrap import checked_count, generator
from linkwise.inference.coefficients import coefficient_table
from linkwise.inference.hypotheses import hypothesis_table
from linkwise.inference.intervals import Request
from linkwise.inference.parameters import Function
from linkwise.inference.predictions import checked_scale, prediction_table
from linkwise.inference.predictive.sizes import new_frequencies, total_units
from linkwise.inference.profile.curve import profile_table
from linkwise.inference.reference import ALTERNATIVES, checked_level
from linkwise.inference.terms import anova_table, omnibus_table
from linkwise.inference.wald import Estimated, estimates
from linkwise.linalg.threads import blas_for
from linkwise.results.base import FittedModel
from linkwise.results.estimators import is_mixed, random_of, with_smooths
lazy from linkwise.inference import coverage, groups, influence
lazy from linkwise.inference.averages import Averages
lazy from linkwise.inference.checks import Checks, run_checks
lazy from linkwise.inference.contrasts import contrast_table, means_table, slopes_table
lazy from linkwise.inference.nested import nested_table
lazy from linkwise.inference.predictive.simulation import simulate_data, simulate_rows
lazy from linkwise.inference.predictive.tables import prediction_intervals, probabilities
lazy from linkwise.inference.predictive.totals import total_interval
lazy from linkwise.inference.residuals import residuals
lazy from linkwise.inference.smooths.checks import basis_table, concurvity_table
lazy from linkwise.inference.smooths.effects import Band, effect_table
lazy from linkwise.inference.smooths.tests import smooth_table
lazy from linkwise.present.files import PAGES, writable, write
lazy from linkwise.present.plots import of_fit, of_terms
lazy from linkwise.present.reporter import Reporter
lazy from linkwise.present.summary import Summary, glance


class Step(NamedTuple):
    """One iteration of the solver."""

    coef: Floats
    deviance: float


def computing[Method: Callable[..., Any]](method: Method) -> Method:
    """An overflow or 0/0 is an answer (inf or nan) and not a mistake, and the threads are ours and not BLAS's."""

    @wraps(method)
    def run(fit: Fit, /, *arguments: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"), blas_for(len(fit._model.params)):
            return method(fit, *arguments, **options)

    return cast(Method, run)


def _public_methods_computing[Class: type](owner: Class) -> Class:
    for name, member in list(vars(owner).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(owner, name, explained(computing(member)))
    return owner


@_public_methods_computing
class Fit:
    """A fitted model. It cannot be changed, and its tables come in the library that the data came in.

    Predictions take options for the parts that the model has: `group=` with random effects, `part=` with a zero or a
    dispersion formula, and with smooths `unconditional=True` and `exclude=`, the labels of smooths to leave out.
    """

    _model: FittedModel

    def __init__(self, model: FittedModel) -> None:
        vars(self)["_model"] = model

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A fit cannot be changed, so '{name}' cannot be set. Fit a new model.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A fit cannot be changed, so '{name}' cannot be deleted.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,)

    def _table(self, table: Table) -> Any:
        """The table in the library that the data came in."""
        return to_native(table, self._model.spec.library)

    # The model and its estimates.

    @property
    def formula(self) -> str:
        return self._model.spec.mean.formula.text

    @property
    def family(self) -> Family:
        model = self._model
        return model.estimates.family if "dispersion" in model.spec.family.predictors else model.family

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, as R gives them."""
        return self._model.names

    @cached_property
    @quiet
    def _estimates(self) -> Estimated:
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

    def vcov(self) -> Floats:
        """The covariance of the coefficients, with nan in the row and column of one that has no standard error."""
        model, unknown = self._model, np.isnan(self.se)
        covariance = model.coefficients.covariance(model.params, model.covariance)
        if model.jackknife is not None:
            ratios = self.se / np.sqrt(covariance.diagonal())
            covariance *= np.outer(ratios, ratios)
        covariance[unknown] = covariance[:, unknown] = np.nan
        return (covariance + covariance.T) / 2

    @property
    @computing
    def auxiliary(self) -> dict[str, float]:
        """The parameters that are not coefficients, such as theta or the SD of a random effect."""
        return self._model.auxiliary_values()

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
    @computing
    def aic(self) -> float:
        return float(self._model.aic)

    @property
    @computing
    def bic(self) -> float:
        return float(self._model.bic)

    @property
    def dispersion(self) -> float:
        """nan if a formula gives each row its own: see `predict(part="dispersion")`."""
        return math.nan if "dispersion" in self._model.spec.family.predictors else float(self._model.dispersion)

    @property
    def nobs(self) -> float:
        """The rows used, each counted as often as its frequency. Rows of zero weight do not count."""
        return _whole_if_exact(self._model.frame.n_observations)

    @property
    def n_dropped(self) -> int:
        """The rows left out because a value was missing."""
        return self._model.frame.sample.n_dropped

    @property
    def df_resid(self) -> float:
        return _whole_if_exact(self._model.df_resid)

    @property
    def rank(self) -> int:
        return self._model.spec.rank

    @property
    def trace(self) -> tuple[Step, ...]:
        """The coefficients and deviance at each iteration, the start first."""
        coefficients = self._model.coefficients
        unknown = 0.0 if coefficients.estimable is None else np.where(coefficients.estimable, 0.0, np.nan)
        return tuple(Step(coefficients.values(params) + unknown, 2 * loss) for params, loss in self._model.path)

    def fitted(self) -> Floats:
        """The fitted mean of each complete row."""
        return self._model.fitted_means()

    def model_matrix(self, new: Any = None) -> Floats:
        """R's model matrix or mgcv's `lpmatrix`: a column for each of `names`, for the complete rows of `new`."""
        rows = NewData.of(self._model, new).rows
        return self._model.spec.model_matrix(rows, self._model.predictions(rows).built_columns)

    def score(self, beta: ArrayLike) -> Floats:
        """The gradient of the log-likelihood at the coefficients `beta`, with any other parameter at its estimate."""
        return self._model.reported_derivatives(checked_coefficients("beta", beta, self.names))[0]

    def information(self, beta: ArrayLike) -> Floats:
        """The Fisher information at `beta`. A scoring step is beta + solve(information(beta), score(beta))."""
        return self._model.reported_derivatives(checked_coefficients("beta", beta, self.names))[1]

    # Intervals and tests for the parameters.

    def coefficients(self, adjust: str | None = None) -> Any:
        """The coefficients with their Wald tests. `adjust` is "holm", "bonferroni", "bh" or "max-t"."""
        return self._table(coefficient_table(self._model, adjust))

    def confint(
        self,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
        method: str | None = None,
        exponentiate: bool = False,
        *,
        adjust: str | None = None,
        replicates: int = 2000,
        seed: int | None = 0,
    ) -> Any:
        """Intervals for the coefficients, or for the coefficients, terms and auxiliary parameters that are named.

        `method` is "rstar", "profile", "integrated", "wald", "delta" or "bootstrap" (with `replicates` and `seed`). The
        default is the best that is valid. `exponentiate` gives odds or rate ratios. With `adjust`, "max-t" or
        "bonferroni", the coefficients' intervals hold all at once.
        """
        request = Request.of(self._model, level, method, replicates, seed)
        return self._table(parameters.confint_table(self._model, terms, request, exponentiate, adjust))

    def estimate(
        self,
        expression: Function | Sequence[Function] | Mapping[str, Function],
        level: float = 0.95,
        method: str | None = None,
        *,
        replicates: int = 2000,
        seed: int | None = 0,
    ) -> Any:
        """Any smooth function of the parameters, such as "-Intercept / temp", with its interval.

        Give a string (odd names in backticks), a callable of a name-to-value mapping, or a list or dict of those.
        An interval that the data do not bound has an infinite end.
        """
        request = Request.of(self._model, level, method, replicates, seed)
        return self._table(parameters.estimate_table(self._model, expression, request))

    def profile(self, expression: Function, level: float = 0.999, points: int = 61) -> Any:
        """The profile likelihood of a coefficient or a function of them, between its limits at `level`.

        `statistic` is the likelihood-ratio statistic at each `value`, and `wald_statistic` its parabola.
        """
        estimand = parameters.estimand_of(self._model, expression)
        return self._table(
            profile_table(self._model, estimand, checked_level(level), checked_count("points", points, 3))
        )

    def test(self, hypotheses: str | Sequence[str], method: str | None = None, alternative: str = "two-sided") -> Any:
        """Tests a hypothesis such as "temp = -0.33", or a list of them jointly.

        `method` is "rstar", "lr", "integrated", "wald" or "score". `alternative` is "two-sided", or says that the left
        side is "less" or "greater" than the right. `statistic` is chi-square or, where there is a `df_resid`, F.
        """
        side = choose("alternative", str(alternative).replace(".", "-").replace("_", "-"), ALTERNATIVES)
        if not (texts := as_list(hypotheses)):
            raise OptionError("test() needs at least one hypothesis.")
        return self._table(hypothesis_table(self._model, texts, method, side))

    def anova(self, type: int = 2, method: str | None = None) -> Any:
        """A test of each term, by `method` "lr", "integrated", "wald" or "score".

        Type 1 adds the terms in order. Type 2 tests each after all that do not contain it. Type 3 tests each after
        all others, averaged equally over the levels of the factors that it interacts with. Any smooths follow, with the
        tests of `smooths()`.
        """
        if isinstance(type, Fit):
            raise OptionError("fit.anova() tests the terms of one fit. To compare fits, use lw.anova(small, big).")
        return self._table(anova_table(self._model, type, method))

    def omnibus(self, method: str | None = None) -> Any:
        """The test of the whole model against the intercept alone."""
        return self._table(omnibus_table(self._model, method))

    # Means and effects.

    @by_partition
    def predict(
        self,
        new: Any = None,
        scale: str = "response",
        level: float = 0.95,
        method: str | None = None,
        simultaneous: bool = False,
        *,
        offset: Any = None,
        exposure: Any = None,
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """The mean, or with `scale="link"` the linear predictor, and its interval for each row of `new` or of the data.

        `method` is as in `confint`, and the interval is built on the link scale unless it is "delta". A `simultaneous`
        band holds for all these rows at once. `offset` and `exposure` are for a model that was given them as arrays.
        With smooths it takes `unconditional=True`; with random effects `group="known"`, "typical", "new" or "average";
        and with further formulas `part="count"`, "zero" or "dispersion".
        """
        data = NewData.of(self._model, new, offset, exposure, **options)
        request = Request.of(data.model, level, method, replicates, seed, "means")
        return data.beside(
            prediction_table(data.model, data.rows, checked_scale(scale), request, simultaneous, data.options)
        )

    def means(
        self,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        average: str = "grid",
        scale: str = "response",
        level: float = 0.95,
        method: str | None = None,
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """The adjusted mean for each level of `by`, and each value that `at` gives to a predictor.

        `average="grid"` holds other numbers at their means and weights other factors' levels equally, as emmeans does.
        `average="data"` puts every row of the data at that level and averages the predictions.
        """
        averages = Averages.of(self._model, as_list(by), at, average, options)
        request = Request.of(averages.model, level, method, replicates, seed, "means")
        return self._table(means_table(averages, checked_scale(scale), request))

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
        method: str | None = None,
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
        averages = Averages.of(self._model, [*compared, *as_list(within)], at, average, options)
        request = Request.of(averages.model, level, method, replicates, seed, "effects")
        return self._table(contrast_table(averages, compared, checked_scale(scale), kind, reference, adjust, request))

    def slopes(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        average: str = "data",
        scale: str = "response",
        level: float = 0.95,
        method: str | None = None,
        replicates: int = 2000,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """The change in the mean for each unit of `variable`, averaged over the data, or over each group of `by`.

        `at` sets predictors to given values first. `average="grid"` gives the slope of the grid's `means`.
        The test is of a zero slope. It agrees with the default interval, and is otherwise Wald's.
        """
        averages = Averages.of(self._model, as_list(by), at, average, options)
        request = Request.of(averages.model, level, method, replicates, seed, "effects")
        return self._table(slopes_table(averages, variable, checked_scale(scale), request))

    # New observations.

    @by_partition
    def predict_interval(self, new: Any = None, level: float = 0.95, method: str = "predictive", **options: Any) -> Any:
        """Where a new observation will fall, for each row of `new` or of the data.

        "predictive" allows for the uncertainty of the estimates, "plugin" takes them as true, and "envelope" joins the
        outer quantiles at the mean's two confidence limits. `coverage` is the predictive probability of the interval,
        ends included. Binomial results are numbers of successes.

        `trials=` and `weights=` are a number, an array or a column's name, and by default are read from `new` as in the
        fit. `offset=`, `exposure=`, `unconditional=` and `group=` are as in `predict`.
        """
        data, predictive = predictive_of(self._model, new, **options)
        return data.beside(prediction_intervals(predictive, level, method) | predictive.predictions.notes())

    def predict_distribution(self, new: Any, values: Any = None, level: float = 0.95, **options: Any) -> Any:
        """The probability of each of `values`, or of every likely count, for each `row` of `new`, numbered from 0.

        `probability` allows for the uncertainty of the estimates, `plugin` is at the fitted mean, and `at_conf_low` and
        `at_conf_high` are at its confidence limits. For a continuous response they are densities. Other options are
        those of `predict_interval`.
        """
        data, predictive = predictive_of(self._model, new, **options)
        return data.table(probabilities(predictive, values, level))

    def predict_total(
        self,
        new: Any,
        level: float = 0.95,
        *,
        frequency: Any = None,
        rates: bool | None = None,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """One prediction interval for the sum of the responses of all the rows of `new`.

        It allows for the rows sharing their estimates, and their group in a mixed model. Each row counts `frequency`
        times. With `rates`, each response is multiplied by its weight: the default for Poisson, quasi-Poisson and
        Tweedie rates. `seed` matters only where the total is simulated. Other options are those of `predict_interval`.
        """
        data, predictive = predictive_of(self._model, new, **options)
        model_frame, rows = data.model.frame, data.rows
        counts = new_frequencies(model_frame, rows, frequency)
        units = total_units(model_frame, rows, predictive.distribution, predictive.sizes, rates, options.get("weights"))
        return data.table(total_interval(predictive, counts, units, level, generator(seed)))

    def simulate(
        self, n: int = 1, seed: int | None = None, *, new: Any = None, uncertainty: bool = False, **options: Any
    ) -> Any:
        """`n` sets of new responses, in columns sim_1, sim_2 and so on, for `new` or the complete rows of the data.

        With `uncertainty=True` each set has its own draw of the parameters. A row of the data is repeated as often as
        its frequency says. For its own data, and with no other option, a mixed model draws new effects for its groups.
        Other options are those of `predict_interval`.
        """
        count, rng = checked_count("n", n), generator(seed)
        if new is None and not uncertainty and not options:
            return self._table(_simulations(simulate_data(self._model, rng, count)))
        data, predictive = predictive_of(self._model, new, **options)
        draws = simulate_rows(predictive, rng, count, uncertainty, as_data=new is None)
        return self._table(_simulations(draws)) if new is None else data.table(_simulations(draws), beside=data.frame)

    # Checks.

    def residuals(self, kind: str = "deviance", *, seed: int | None = 0) -> Floats:
        """One for each complete row: "deviance", "pearson", "response", "working" or "quantile".

        Quantile residuals are standard normal if the model is right. For counts they are randomised, from `seed`.
        """
        return residuals(self._model, kind, seed)

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix, from 0 to 1, for each complete row."""
        return influence.leverage(self._model)

    def cooks_distance(self) -> Floats:
        """How far the fit would move without each complete row. Above 1 is a lot."""
        return influence.cooks_distance(self._model)

    def check(self, seed: int | None = 0, *, simulations: int | None = None) -> Checks:
        """Tests the dispersion, zeros, distribution, spread, curvature, outliers and influence, and says what to try.

        Print the result, or use its `table` and `problems`. A check fails at p < 0.01. The p-values come from
        `simulations` refits: by default 99, or none when the data are so many that the estimates are as good as true.
        """
        return Checks(tuple(run_checks(self._model, generator(seed), simulations)), self._model.spec.library)

    def coverage(
        self,
        runs: int = 1000,
        level: float = 0.95,
        methods: str | Sequence[str] | None = None,
        *,
        terms: str | Sequence[str] | None = None,
        new: Any = None,
        replicates: int = 399,
        seed: int | None = 0,
        **options: Any,
    ) -> Any:
        """How often each interval method holds the truth for this design, if the fit is the truth.

        It simulates and refits `runs` times, for the coefficients or for `terms`, and for the means, the simultaneous
        band and new observations at the rows of `new`. `miss_low` is how often the truth is below the interval, `width`
        is the median, and `runs` counts those in which the method gave an interval. By default every valid method is
        tried but the bootstrap, which costs `replicates` refits in each run. Options are those of `predict_interval`.
        """
        predictive = None if new is None else predictive_of(self._model, new, **options)[1]
        experiment = coverage.Experiment.of(self._model, terms, predictive, options, level, replicates)
        return self._table(experiment.table(methods, generator(seed).spawn(checked_count("runs", runs, 2))))

    # Smooths.

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the whole model. `smooths()` has each smooth's."""
        return with_smooths(self._model, "edf").edf

    @property
    def smoothing_parameters(self) -> dict[str, float]:
        """The weight of each penalty, on mgcv's scale and in the order that `sp=` takes."""
        return dict(with_smooths(self._model, "smoothing_parameters").smoothing_parameters)

    @property
    @computing
    def criterion(self) -> float:
        """The REML, ML, GCV or UBRE score that the smoothing parameters minimise."""
        return with_smooths(self._model, "criterion").criterion

    @property
    @computing
    def adjusted_r_squared(self) -> float:
        return with_smooths(self._model, "adjusted_r_squared").adjusted_r_squared

    @property
    @computing
    def deviance_explained(self) -> float:
        """As a share of the null deviance."""
        return with_smooths(self._model, "deviance_explained").deviance_explained

    def smooths(self) -> Any:
        """Each smooth's effective and reference degrees of freedom, and an approximate test that it is zero.

        The statistic is F where the dispersion is estimated, and otherwise chi-square.
        """
        return self._table(smooth_table(with_smooths(self._model, "smooths()")))

    def smooth_effect(
        self,
        term: str,
        new: Any = None,
        *,
        points: int | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool | None = None,
        derivative: int = 0,
    ) -> Any:
        """One smooth's part of the linear predictor, with a band. For a random effect, each group's.

        Args:
            term: Its label in `smooths()`, such as "s(age)" or "s(age):sexF". A numeric by= is taken as one.
            new: A table of its covariates. The default is an even grid over their range.
            points: How many the grid has along each covariate.
            level: Of the band.
            simultaneous: Whether the band holds the whole curve, and not each point, with that probability.
            unconditional: True or False gives mgcv's band. By default the smoothness is integrated over.
            derivative: 1 for the slope of a smooth of one covariate, 2 for its curvature. For s(log(x)) they are in x.
        """
        return self._smooths_at(
            "smooth_effect()", [term], new, points, derivative, Band(level, simultaneous, unconditional)
        )

    def smooth_difference(
        self,
        first: str,
        second: str,
        new: Any = None,
        *,
        points: int | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool | None = None,
        derivative: int = 0,
    ) -> Any:
        """The smooth `first` less the smooth `second`, such as "s(age):sexF" and "s(age):sexM", with a band.

        For two levels of a factor it includes their difference in level, from the factor's own term. The other
        arguments are those of `smooth_effect`.
        """
        return self._smooths_at(
            "smooth_difference()", [first, second], new, points, derivative, Band(level, simultaneous, unconditional)
        )

    def _smooths_at(
        self, what: str, labels: list[str], new: Any, points: int | None, derivative: int, band: Band
    ) -> Any:
        model = with_smooths(self._model, what)
        table, rows = effect_table(model, labels, None if new is None else read_frame(new), points, derivative, band)
        return self._table(table) if rows is None else NewData(model, rows).beside(table)

    def concurvity(self, pairwise: bool = False) -> Any:
        """From 0 to 1, how much of each smooth the other terms could reproduce, or with `pairwise` each other smooth.

        `worst` is for any function in its basis, `observed` for the fitted one, and `estimate` an average.
        """
        return self._table(concurvity_table(with_smooths(self._model, "concurvity()"), pairwise))

    def basis_check(self, seed: int | None = 0, permutations: int = 400) -> Any:
        """For each smooth, whether residuals that are near in its covariates are alike.

        A `k_index` under one with a small `p_value` suggests a larger k, above all if `edf` is near `k`, the
        number of its coefficients.
        """
        return self._table(
            basis_table(
                with_smooths(self._model, "basis_check()"), generator(seed), checked_count("permutations", permutations)
            )
        )

    # Groups.

    @property
    def quadrature(self) -> int:
        """The number of quadrature points that was used. 1 is Laplace's method, which is exact for a Gaussian model."""
        random_of(model := self._model, "quadrature")
        return model.optimum.points if is_mixed(model) else 1

    @property
    def reml(self) -> bool:
        """Whether the variances are REML estimates. Without smooths, `loglik` is then the restricted one."""
        random_of(model := self._model, "reml")
        return model.method.reml if is_mixed(model) else with_smooths(model, "reml").method.name == "REML"

    def random_effects(self, level: float = 0.95) -> Any:
        """The conditional mode of each effect at each level of its group, with a normal interval.

        `std_error` is the conditional standard deviation at the estimated parameters, as lme4 gives it. For a group's
        own mean, with the uncertainty of the fixed effects too, use `predict`.
        """
        return self._table(groups.effects_table(self._model, level))

    def variance_components(
        self, level: float = 0.95, method: str | None = None, replicates: int = 2000, seed: int | None = 0
    ) -> Any:
        """The SDs and correlations of the random effects, and any parameter of the family, with intervals.

        `method` is "profile" (the default where it is valid), "wald" (on the scale of log SD and Fisher's z)
        or "bootstrap".
        """
        return self._table(
            groups.components_table(self._model, Request.of(self._model, level, method, replicates, seed))
        )

    def icc(self, level: float = 0.95, method: str | None = None, replicates: int = 2000, seed: int | None = 0) -> Any:
        """The intraclass correlation: each grouping factor's share of the variance that the fixed effects leave.

        It is on the scale of the linear predictor, where a binary response has the variance of its latent variable
        (pi^2 / 3 for the logit). Random slopes count by their mean variance over the rows. With several factors,
        the last row, "(all)", is their sum. `method` is "profile" (the default, unless the model has smooths),
        "wald" or "bootstrap".
        """
        return self._table(groups.icc_table(self._model, Request.of(self._model, level, method, replicates, seed)))

    # Plots. Each draws on `ax`, or in a new figure, and returns the Axes.

    def plot(
        self,
        variable: str | None = None,
        by: str | None = None,
        ax: Axes | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        scale: str = "response",
        level: float = 0.95,
        method: str | None = None,
        simultaneous: bool = False,
        prediction: bool = False,
        data: bool = True,
        trials: int | None = None,
        **options: Any,
    ) -> Axes:
        """The mean against one predictor, with its band and the data, and with `by` a curve for each level of another.

        Other numbers are held at their mean and factors at their first level, as the plot says. `at` holds them
        elsewhere, picks the levels of `by`, or gives `variable` a range: at={"temp": [30, 85]}. `simultaneous` adds
        the band that holds the whole curve, and `prediction` that for a new observation, of `trials` if binomial.
        `scale`, `level`, `method` and any other options are those of `predict`.
        """
        model, options = self._model.adjusted(**options)
        shown = checked_scale(scale), simultaneous, prediction, data, trials, options
        return of_fit.effect(model, ax, variable, by, at, Request.of(model, level, method, about="means"), *shown)

    def plot_coefficients(
        self,
        terms: str | Sequence[str] | None = None,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        method: str | None = None,
        exponentiate: bool = False,
    ) -> Axes:
        """A forest plot of `confint`, of ratios on a log axis with `exponentiate`.

        By default it leaves out the intercept, and all but the first few coefficients of a very large term. Name
        such a term in `terms` to see them all, in order of size.
        """
        return of_fit.coefficients(self._model, ax, terms, level, method, exponentiate)

    def plot_profile(self, expression: Any, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
        """The profile likelihood of a coefficient, or of a function of them, against the parabola that Wald assumes."""
        return of_fit.profile(self._model, ax, expression, checked_level(level))

    def plot_methods(
        self,
        target: Any,
        methods: Sequence[str] | None = None,
        ax: Axes | None = None,
        *,
        level: float = 0.95,
        **options: Any,
    ) -> Axes:
        """Each method's interval for one quantity: an expression as in `estimate`, or the mean at one row of new data.

        By default, all the methods that are valid but the bootstrap, which is slow.
        """
        bootstrap: dict[str, Any] = {name: options.pop(name) for name in ("replicates", "seed") if name in options}
        if isinstance(target, str) or callable(target):
            return of_fit.methods(self._model, ax, target, methods, level, bootstrap, options)
        data = NewData.of(self._model, read_frame(target), **options)
        return of_fit.methods(data.model, ax, data.one_row(), methods, level, bootstrap, data.options)

    def plot_distribution(self, new: Any, ax: Axes | None = None, *, level: float = 0.95, **options: Any) -> Axes:
        """`predict_distribution` for one row of new data: predictive, at the fitted mean, and at its two limits."""
        data, predictive = predictive_of(self._model, read_frame(new), **options)
        data.one_row()
        return of_fit.distribution(predictive, ax, level)

    def plot_qq(self, ax: Axes | None = None, *, level: float = 0.95, seed: int | None = 0) -> Axes:
        """Quantile residuals, randomised for counts, against the normal distribution that a right model gives."""
        return of_fit.qq(self._model, ax, level, seed)

    def plot_residuals(self, kind: str | None = None, ax: Axes | None = None, *, seed: int | None = 0) -> Axes:
        """Residuals against the fitted means, with their trend.

        `kind` is as in `residuals`. The default is "quantile", which does not fall in stripes for counts, or "deviance"
        for a quasi family.
        """
        return of_fit.against_fitted(self._model, ax, kind, seed)

    def plot_rootogram(self, ax: Axes | None = None) -> Axes:
        """How often each count occurs, hung from how often the model expects it."""
        return of_fit.rootogram(self._model, ax)

    def plot_smooth(
        self,
        term: str | None = None,
        ax: Axes | None = None,
        *,
        minus: str | None = None,
        derivative: int = 0,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool | None = None,
    ) -> Axes:
        """One smooth's part of the linear predictor: a curve with its band, a map if it has two covariates, or a
        caterpillar if it is a random effect.

        `term` is its label in `smooths()`. `minus` names a second smooth to take from it, as in `smooth_difference`.
        The other arguments are those of `smooth_effect`.
        """
        model = with_smooths(self._model, "plot_smooth()")
        return of_terms.smooth(model, ax, term, minus, derivative, Band(level, simultaneous, unconditional))

    def plot_groups(
        self,
        variable: str | None = None,
        factor: str | None = None,
        ax: Axes | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        data: bool = True,
    ) -> Axes:
        """A thin curve for each group of `factor`, by default the first, behind the typical group's curve and band.

        Of very many groups a random hundred are drawn. The other arguments are those of `plot`.
        """
        return of_terms.groups(self._model, ax, variable, factor, at, level, data)

    def plot_random_effects(
        self, factor: str | None = None, term: str | None = None, ax: Axes | None = None, *, level: float = 0.95
    ) -> Axes:
        """A caterpillar plot of `random_effects`, for one grouping `factor` and one `term`, by default the first."""
        return of_terms.random_effects(self._model, ax, factor, term, level)

    # Summaries.

    def summary(self) -> Summary:
        """The coefficients with their tests, the measures of fit, and anything that a reader must know, in plain words.

        It prints as text, and shows as HTML in a notebook.
        """
        return Summary.of(self._model)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        level: float = 0.95,
        method: str | None = None,
        seed: int | None = 0,
    ) -> Path:
        """Writes one self-contained HTML page, and returns its path.

        It has the model, the coefficients with intervals by `method`, tests by term, effect plots, the checks in
        plain words, and a paragraph on the methods for a paper.
        """
        target = writable(path, PAGES, self._model.frame.sample.source.path)
        write(target, Reporter(self._model, level, method, seed).page(title).encode())
        return target

    @computing
    def __repr__(self) -> str:
        shown = self._model.tabled
        names = [self.names[at] for at in shown]
        return glance(self._model, {"term": names, "estimate": self.coef[shown], "std_error": self.se[shown]})

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


GamFit = GlmmFit = Fit


@quiet
def anova(*fits: Fit) -> Any:
    """Likelihood-ratio tests (F tests where the dispersion is estimated) between nested models of the same rows.

    The table has a row for each model, the smallest first, with its test against the one before.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise OptionError("lw.anova compares two or more fits. For the terms of one, use fit.anova().")
    return fits[0]._table(nested_table([fit._model for fit in fits]))


def _simulations(draws: Floats) -> Table:
    return {f"sim_{number}": values for number, values in enumerate(draws, 1)}


def _whole_if_exact(count: float) -> float:
    return int(count) if float(count).is_integer() else float(count)
