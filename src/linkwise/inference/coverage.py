"""How often each kind of interval really holds the truth, by simulating, refitting and counting."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import ConvergenceError, DataError, MethodError, as_list, choose
from linkwise.inference.bootstrap import checked_count
from linkwise.inference.defaults import default_method
from linkwise.inference.intervals import METHODS, Request, interval_table
from linkwise.inference.predictions import prediction_table
from linkwise.inference.predictive import tables
from linkwise.inference.predictive.dispersions import Dispersion
from linkwise.inference.predictive.distribution import PredictiveDistribution, PredictorUncertainty
from linkwise.inference.predictive.response import Sizes
from linkwise.inference.predictive.response_family import ResponseFamily
from linkwise.inference.predictive.simulation import responses_to_refit
from linkwise.inference.reference import checked_level
from linkwise.inference.wald import estimates
from linkwise.progress import track
from linkwise.results.base import FittedModel
from linkwise.results.estimands import Estimands

_OF_ROWS = ("trials", "weights", "offset", "exposure")
TARGETS = ("parameter", "mean", "band", "prediction")


class Line(NamedTuple):
    """One method for one kind of target."""

    target: str
    method: str


class Truth(NamedTuple):
    draw: Callable[[np.random.Generator], Floats]
    """A response for `refit`."""
    parameters: Floats
    means: Floats
    misses: Callable[[Floats, Floats], tuple[Floats, Floats]]
    """For each new row, the chances that its outcome is below the first limit and above the second."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """`rows` are those whose means and new observations are predicted."""

    model: FittedModel
    terms: Sequence[str]
    rows: Rows | None = None
    sizes: Sizes = field(default_factory=Sizes)
    options: Mapping[str, Any] = field(default_factory=dict)
    level: float = 0.95
    replicates: int = 399

    @staticmethod
    def of(
        model: FittedModel,
        terms: Any,
        predictive: PredictiveDistribution | None,
        options: Mapping[str, Any],
        level: float,
        replicates: int,
    ) -> Experiment:
        known = [*model.names, *model.auxiliary]
        named = [term if term in known else choose("terms", term, known) for term in as_list(terms)]
        at_rows: dict[str, Any] = {} if predictive is None else {"rows": predictive.rows, "sizes": predictive.sizes}
        return Experiment(
            model,
            [model.names[at] for at in model.tabled] if terms is None else named,
            options={name: value for name, value in options.items() if name not in _OF_ROWS},
            level=checked_level(level),
            replicates=checked_count("replicates", replicates, 20),
            **at_rows,
        )

    def table(self, methods: str | Sequence[str] | None, generators: Sequence[np.random.Generator]) -> Table:
        lines = self.lines(chosen_methods(None if methods is None else as_list(methods)))
        return coverage_table(self, lines, simulate_runs(self, self.fitted_truth(), lines, generators))

    def lines(self, methods: Sequence[str] = (*METHODS, *tables.METHODS)) -> list[Line]:
        """The delta method is Wald's for a coefficient, so it is tried only for means."""
        if default_method(self.model, "means") != "integrated":
            methods = [method for method in methods if method != "integrated"]
        lines = [
            Line("parameter", method) for method in methods if method in METHODS and method != "delta" and self.terms
        ]
        if self.rows is None:
            return lines
        lines += [Line("mean", method) for method in methods if method in METHODS]
        lines += [
            Line("band", method) for method in ("wald", "integrated") if self.rows.n_rows > 1 and method in methods
        ]
        return lines + [Line("prediction", method) for method in methods if method in tables.METHODS]

    def labels(self, target: str) -> list[str]:
        if target == "parameter":
            return list(self.terms)
        assert self.rows is not None
        return ["all rows"] if target == "band" else [f"row {position}" for position in self.rows.positions.tolist()]

    @cached_property
    def _drawn(self) -> FittedModel:
        """Robust errors do not take the weights for information, so with them each row is drawn once."""
        return (self.model.errors == "model" and self.model.replicated()) or self.model

    def fitted_truth(self) -> Truth:
        """The fit itself."""
        model = self.model
        parameters = np.array([_value(model, one)[0] for one in self._parameters(model)])
        if model.settle(model.coefficients).irregular is not None:
            raise MethodError(
                "coverage() takes the fit as the truth, and some of its estimates are infinite or on a boundary. "
                "Simplify the model or, under separation, fit with firth=True."
            )

        def draw(rng: np.random.Generator) -> Floats:
            return next(responses_to_refit(self._drawn, rng, 1))

        if self.rows is None:
            return Truth(draw, parameters, np.zeros(0), lambda low, high: (low, high))
        predictive = self._predictive(model)
        if not predictive.known.all():
            raise DataError("coverage() needs a prediction for each new row. Remove those that have none.")
        means = PredictorUncertainty(
            predictive.model, predictive.model.predictor(self.rows, "response", **predictive.options)
        )
        if means.holds_random_effects:
            raise MethodError(
                "coverage() draws new groups in each run, so a group's own mean has no fixed truth. Leave the grouping "
                "columns and group= out: means are then for a typical group, and observations for a new one."
            )
        forecast, at = predictive.plugin(), np.arange(self.rows.n_rows)

        def misses(low: Floats, high: Floats) -> tuple[Floats, Floats]:
            below = forecast.cdf(forecast.conditional.before(low), at)
            return below, np.maximum(1 - below - forecast.holds(low, high), 0)

        return Truth(draw, parameters, _value(model, means.predictor), misses)

    def run(self, truth: Truth, lines: Sequence[Line], rng: np.random.Generator) -> list[Floats]:
        """For each line: whether the truth is below each interval, whether above, and the width; nan without one."""
        y, seed = truth.draw(rng), int(rng.integers(2**32))
        results = [np.full((3, len(self.labels(line.target))), np.nan) for line in lines]
        try:
            refit = self._drawn.refit(y)
        except ConvergenceError, DataError:
            return results
        shared = Request.of(refit.adjusted(**self.options)[0], self.level, None, self.replicates, seed)
        for line, result in zip(lines, results, strict=True):
            for at, found in self._attempts(refit, truth, line, replace(shared, method=line.method, is_default=False)):
                result[:, at] = found
        return results

    def _attempts(self, refit: FittedModel, truth: Truth, line: Line, request: Request) -> Iterator[tuple[Any, Floats]]:
        """A method may suit one parameter and not another, or refuse one data set."""
        model, options = refit.adjusted(**self.options)
        groups = self._groups(model) if line.target == "parameter" else [(slice(None), None)]
        for at, estimands in groups:
            try:
                if estimands is not None:
                    yield at, _scored(interval_table(model, estimands, request), truth.parameters[at])
                elif line.target == "prediction":
                    yield at, self._predicted(refit, truth, line.method)
                else:
                    assert self.rows is not None
                    is_band = line.target == "band"
                    scored = _scored(
                        prediction_table(model, self.rows, "response", request, is_band, options), truth.means
                    )
                    yield at, _jointly(scored) if is_band else scored
            except MethodError, ConvergenceError:
                continue

    def _predicted(self, refit: FittedModel, truth: Truth, method: str) -> Floats:
        predictive = self._predictive(refit)
        if not predictive.known.all():
            raise MethodError("The refit does not determine the mean of every row.")
        low, high = tables.outcome_limits(predictive, self.level, method)
        return np.array([*truth.misses(low, high), (high - low) / predictive.conditional.exposure])

    def _predictive(self, fitted: FittedModel) -> PredictiveDistribution:
        assert self.rows is not None
        model, options = fitted.adjusted(**self.options)
        return PredictiveDistribution(
            model, ResponseFamily.of(model), Dispersion.of(model), self.rows, self.sizes, options
        )

    def _parameters(self, model: FittedModel) -> list[Estimands]:
        names, auxiliary = model.names, model.auxiliary
        return [
            auxiliary[term] if term in auxiliary else model.coefficients.take(np.array([names.index(term)]))
            for term in self.terms
        ]

    def _groups(self, model: FittedModel) -> list[tuple[Any, Estimands | None]]:
        """The coefficients together, since their profiles share work, and each other parameter alone."""
        auxiliary = model.auxiliary
        places = [at for at, term in enumerate(self.terms) if term not in auxiliary]
        groups: list[tuple[Any, Estimands | None]] = [
            ([at], auxiliary[term]) for at, term in enumerate(self.terms) if term in auxiliary
        ]
        if places:
            groups.append(
                (places, model.coefficients.take(np.array([model.names.index(self.terms[at]) for at in places])))
            )
        return groups


def chosen_methods(methods: Sequence[str] | None) -> list[str]:
    offered = (*METHODS, *tables.METHODS)
    if methods is None:
        return [method for method in offered if method != "bootstrap"]
    return list(dict.fromkeys(choose("methods", method, offered) for method in methods))


def simulate_runs(
    experiment: Experiment, truth: Truth, lines: Sequence[Line], generators: Sequence[np.random.Generator]
) -> list[Floats]:
    """For each line, the results of `Experiment.run` with a leading axis over the runs."""
    runs = [experiment.run(truth, lines, rng) for rng in track(generators, "Coverage", len(generators))]
    return [np.array(results) for results in zip(*runs, strict=True)]


def coverage_table(experiment: Experiment, lines: Sequence[Line], results: Sequence[Floats]) -> Table:
    """A row for each quantity and each method that gave it an interval in any run."""
    rows = [
        (TARGETS.index(line.target), at, line.target, label, line.method, *summarised(result[:, :, at]))
        for line, result in zip(lines, results, strict=True)
        for at, label in enumerate(experiment.labels(line.target))
        if not np.isnan(result[:, 0, at]).all()
    ]
    if not rows:
        raise MethodError(
            "None of these methods gives an interval for this model. Leave methods= out to try all that are valid."
        )
    columns = list(zip(*sorted(rows, key=lambda row: row[:2]), strict=True))[2:]
    return {
        name: np.array(column)
        for name, column in zip(("target", "term", "method", *Summary._fields), columns, strict=True)
    }


class Summary(NamedTuple):
    coverage: float
    mc_error: float
    miss_low: float
    miss_high: float
    width: float
    runs: int


def summarised(results: Floats) -> Summary:
    """From a row for each run. The width is the median, since some may be infinite."""
    below, above, widths = results[~np.isnan(results[:, 0])].T
    held = 1 - below - above
    error = np.std(held) / np.sqrt(len(held) - 1)
    return Summary(
        held.mean(), error, below.mean(), above.mean(), float(np.quantile(widths, 0.5, method="lower")), len(held)
    )


def _value(model: FittedModel, estimands: Estimands) -> Floats:
    return estimands.scale.answer(estimates(model, estimands).values)


def _scored(table: Table, truth: Floats) -> Floats:
    low, high = table["conf_low"], table["conf_high"]
    return np.where(np.isnan(low) | np.isnan(high) | np.isnan(truth), np.nan, [truth < low, truth > high, high - low])


def _jointly(scored: Floats) -> Floats:
    """A band that misses on both sides counts half to each."""
    below, above = scored[:2].max(axis=1)
    sides = np.maximum(below + above, 1)
    return np.array([[below / sides], [above / sides], [scored[2].mean()]])
