"""A fit's summary and report."""

import os
from collections.abc import Callable
from pathlib import Path

lazy from matplotlib.axes import Axes

from linkwise.errors import explained_methods
from linkwise.models.computing import computing
from linkwise.models.plotting import Plotting
lazy from linkwise.inference.coefficients import summary_table
lazy from linkwise.inference.displays import residual_quartiles
lazy from linkwise.models.reporting import Reporter
lazy from linkwise.present.files import PAGES, writable, write
lazy from linkwise.present.methods import glm_estimation
lazy from linkwise.present.summary import Summary, fit_notes, glance


@explained_methods
class Showing(Plotting):
    @computing
    def summary(self) -> Summary:
        """The coefficients with their tests, the measures of fit, and anything that a reader must know, in plain words.

        It prints as text, and shows as HTML in a notebook.
        """
        model = self._model
        quartiles = residual_quartiles(model) if model.design.sample.in_memory else []
        return Summary(model, summary_table(model), self.aic, self.auxiliary, fit_notes(model), quartiles)

    @computing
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
        target = writable(path, PAGES, self._model.design.sample.source.path)
        write(target, Reporter(self._whole, level, method, seed).page(title).encode())
        return target

    @computing
    def __repr__(self) -> str:
        shown = self._model.tabled
        names = [self.names[at] for at in shown]
        return glance(self._model, {"term": names, "estimate": self.coef[shown], "std_error": self.se[shown]})

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _own_plots(self, level: float) -> dict[str, dict[str, Callable[[Axes], object]]]:
        """For the report, the plots that only this kind of model has, by heading and then by description."""
        return {}

    def _estimation(self) -> str:
        """For the report, how the model was fitted."""
        return glm_estimation(self._model)
