"""A fit's methods about observations, old and new."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linkwise.arrays import Floats
from linkwise.data.frame import Frame
from linkwise.data.tables import Table, to_native
from linkwise.errors import choose, explained_methods
from linkwise.fitted.base import Finding
from linkwise.inference import influence
from linkwise.inference.bootstrap import checked_count, generator
from linkwise.inference.predictive.outlook import Outlook
from linkwise.inference.predictive.simulation import simulate_data, simulate_rows
from linkwise.inference.predictive.sizes import new_frequencies, total_units
from linkwise.inference.predictive.tables import prediction_intervals, probabilities
from linkwise.inference.predictive.totals import total_interval
from linkwise.inference.reference import checked_level
from linkwise.inference.residuals import residuals
from linkwise.models.computing import computing
from linkwise.models.core import FitCore, as_list
from linkwise.models.lazily import by_partition
lazy from linkwise.inference import coverage
lazy from linkwise.inference.checks import Checks, run_checks


@explained_methods
class Observing(FitCore):
    @by_partition
    @computing
    def predict_interval(self, new: Any = None, level: float = 0.95, method: str = "predictive", **options: Any) -> Any:
        """Where a new observation will fall, for each row of `new` or of the data.

        "predictive" allows for the uncertainty of the estimates, "plugin" takes them as true, and "envelope" joins the
        outer quantiles at the mean's two confidence limits. `coverage` is the predictive probability of the interval,
        ends included. Binomial results are numbers of successes.

        `trials=` and `weights=` are a number, an array or a column's name, and by default are read from `new` as in the
        fit. `offset=`, `exposure=`, `unconditional=` and `group=` are as in `predict`.
        """
        frame, outlook = self._outlook(new, **options)
        notes = outlook.model.prediction_notes(outlook.rows, **outlook.options)
        return self._beside(prediction_intervals(outlook, level, method) | notes, frame, outlook.rows)

    @computing
    def predict_distribution(self, new: Any, values: Any = None, level: float = 0.95, **options: Any) -> Any:
        """The probability of each of `values`, or of every likely count, for each `row` of `new`, numbered from 0.

        `probability` allows for the uncertainty of the estimates, `plugin` is at the fitted mean, and `at_conf_low` and
        `at_conf_high` are at its confidence limits. For a continuous response they are densities. Other options are
        those of `predict_interval`.
        """
        frame, outlook = self._outlook(new, **options)
        return self._like(frame, probabilities(outlook, values, level))

    @computing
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
        frame, outlook = self._outlook(new, **options)
        design, rows = outlook.model.design, outlook.rows
        counts = new_frequencies(design, rows, frequency)
        units = total_units(design, rows, outlook.distribution, outlook.sizes, rates, options.get("weights"))
        return self._like(frame, total_interval(outlook, counts, units, level, generator(seed)))

    @computing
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
        frame, outlook = self._outlook(new, **options)
        draws = simulate_rows(outlook, rng, count, uncertainty, as_data=new is None)
        return self._table(_simulations(draws)) if new is None else self._like(frame, _simulations(draws), beside=frame)

    @computing
    def residuals(self, kind: str = "deviance", *, seed: int | None = 0) -> Floats:
        """One for each complete row: "deviance", "pearson", "response", "working" or "quantile".

        Quantile residuals are standard normal if the model is right. For counts they are randomised, from `seed`.
        """
        return residuals(self._model, kind, seed)

    @computing
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix, from 0 to 1, for each complete row."""
        return influence.leverage(self._model)

    @computing
    def cooks_distance(self) -> Floats:
        """How far the fit would move without each complete row. Above 1 is a lot."""
        return influence.cooks_distance(self._model)

    @computing
    def check(self, seed: int | None = 0, *, simulations: int | None = None) -> Checks:
        """Tests the dispersion, zeros, distribution, spread, curvature, outliers and influence, and says what to try.

        Print the result, or use its `table` and `problems`. A check fails at p < 0.01. The p-values come from
        `simulations` refits: by default 99, or none when the data are so many that the estimates are as good as true.
        """
        model, rng = self._model, generator(seed)
        findings = [*run_checks(model, rng, simulations), *model.own_checks(rng), *self._further_checks(rng)]
        return Checks(tuple(findings), model.design.sample.source.library)

    @computing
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
        model = self._model
        known = [*model.names, *model.auxiliary]
        named = (
            [model.names[at] for at in model.tabled]
            if terms is None
            else [choose("terms", term, known) if term not in known else term for term in as_list(terms)]
        )
        experiment = coverage.Experiment(
            model, named, level=checked_level(level), replicates=checked_count("replicates", replicates, 20)
        )
        if new is not None:
            outlook = self._outlook(new, **options)[1]
            experiment = replace(experiment, rows=outlook.rows, sizes=outlook.sizes)
        own = {
            name: value for name, value in options.items() if name not in ("trials", "weights", "offset", "exposure")
        }
        experiment = replace(experiment, options=own)
        lines = experiment.lines(coverage.chosen_methods(None if methods is None else as_list(methods)))
        generators = generator(seed).spawn(checked_count("runs", runs, 2))
        results = coverage.simulate_runs(experiment, experiment.fitted_truth(), lines, generators)
        return self._table(coverage.coverage_table(experiment, lines, results))

    def _further_checks(self, rng: np.random.Generator) -> list[Finding]:
        return []

    def _outlook(
        self,
        new: Any,
        *,
        trials: Any = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        **options: Any,
    ) -> tuple[Frame, Outlook]:
        model, options = self._model.adjusted(**options)
        frame, rows = self._new(new, options, offset=offset, exposure=exposure)
        return frame, Outlook.of(model, rows, options, weights, trials)

    def _like(self, frame: Frame, table: Table, beside: Frame | None = None) -> Any:
        """The table in the library of the new data, if they have one."""
        return to_native(
            table, frame.library if frame.is_native else self._model.design.sample.source.library, beside=beside
        )


def _simulations(draws: Floats) -> Table:
    return {f"sim_{number}": values for number, values in enumerate(draws, 1)}
