"""The plots that only a GAM has."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

lazy from matplotlib.axes import Axes

from linkwise.data.frame import as_frame
from linkwise.design.smooths.terms import SmoothTerm
from linkwise.errors import OptionError, explained_methods, listing
from linkwise.models.computing import computing
from linkwise.models.fit import Fit
lazy from linkwise.inference.smooths.effects import inner_column
lazy from linkwise.models.gam_fit import GamFit
lazy from linkwise.present.plots import canvas, smooths


@explained_methods
class ShowingSmooths(Fit):
    @computing
    def plot_smooth(
        self,
        term: str | None = None,
        ax: Axes | None = None,
        *,
        minus: str | None = None,
        derivative: int = 0,
        level: float = 0.95,
        simultaneous: bool = False,
        unconditional: bool = False,
    ) -> Axes:
        """One smooth's part of the linear predictor: a curve with its band, a map if it has two covariates, or a
        caterpillar if it is a random effect.

        `term` is its label in `smooths()`. `minus` names a second smooth to take from it, as in `smooth_difference`.
        The other arguments are those of `smooth_effect`.
        """
        fit = cast("GamFit", self)
        structure = fit._model.structure
        if term is None and len(structure.terms) != 1:
            raise OptionError(
                f"Say which smooth to draw: {listing(one.label for one in structure.terms) or 'this model has none'}."
            )
        own = structure.terms[0] if term is None else structure.find(term).term
        smooths.refuse_undrawable(own)
        find = (
            partial(fit.smooth_effect, own.label) if minus is None else partial(fit.smooth_difference, own.label, minus)
        )
        options: dict[str, Any] = {"level": level, "unconditional": unconditional, "derivative": derivative}
        frame = as_frame(find(simultaneous=simultaneous, **options))
        name = own.label if minus is None else f"{own.label} - {structure.find(minus).term.label}"
        column = inner_column(fit._model, own) if derivative and isinstance(own, SmoothTerm) else None
        view = smooths.SmoothView(
            fit._model,
            own,
            own.covariates if column is None else (column,),
            {heading: frame.column(heading) for heading in frame.names},
            name,
            level,
            simultaneous,
            derivative,
        )
        ax = canvas.axes(ax)
        view.draw(ax)
        return ax

    def _own_plots(self, level: float) -> dict[str, dict[str, Callable[[Axes], object]]]:
        terms = cast("GamFit", self)._model.structure.terms
        drawable = [term for term in terms if not isinstance(term, SmoothTerm) or len(term.covariates) <= 2]
        plots = {f"The smooth {term.label}": partial(self.plot_smooth, term.label, level=level) for term in drawable}
        return {"Smooths": dict(plots)} if plots else {}

    def _estimation(self) -> str:
        model = cast("GamFit", self)._model
        if not model.structure.terms:
            return super()._estimation()
        return (
            f"Smooth terms were penalised regression splines, with their smoothness chosen by {model.criterion_name}. "
            "Their bands use the Bayesian covariance, and their approximate tests are those of Wood (2013)."
        )
