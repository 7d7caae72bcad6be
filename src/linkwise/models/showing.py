"""A fit's summary, plots and report."""

from typing import TYPE_CHECKING

from linkwise.arrays import quiet
from linkwise.errors import choose
from linkwise.fitted.base import FittedModel
from linkwise.inference.intervals import METHODS
from linkwise.models.core import FitCore

if TYPE_CHECKING:
    from linkwise.present.summary import Summary

_MOST_PROFILED = 200


class Showing(FitCore):
    @quiet
    def summary(self) -> "Summary":
        """The coefficients with their tests, the measures of fit, and anything that a reader must know, in plain words.

        It prints as text, and shows as HTML in a notebook.
        """
        from linkwise.inference.coefficients import summary_table
        from linkwise.inference.displays import residual_quartiles
        from linkwise.present.summary import Summary, fit_notes

        model = self._model
        quartiles = residual_quartiles(model) if model.design.sample.in_memory else []
        return Summary(model, summary_table(model), self.aic, self.auxiliary, fit_notes(model), quartiles)

    @quiet
    def __repr__(self) -> str:
        from linkwise.present.summary import glance

        shown = self._model.tabled
        names = [self.names[at] for at in shown]
        return glance(self._model, {"term": names, "estimate": self.coef[shown], "std_error": self.se[shown]})

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def whole_table_method(model: FittedModel, method: str | None) -> str:
    """For showing every coefficient at once. Each profile limit is a search of refits, which hundreds make too slow."""
    if method is not None:
        return choose("method", method, METHODS)
    return model.default_method if len(model.tabled) <= _MOST_PROFILED else "wald"
