"""A smooth of two variables, as a map."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from linkwise.arrays import Floats
from linkwise.present.plots import canvas
from linkwise.present.plots.effects import Predictor


def draw_surface(
    ax: Axes,
    predictors: Sequence[Predictor],
    grids: Sequence[Floats],
    heights: Floats,
    unsure: Floats,
    points: Sequence[Floats],
    name: str,
    caption: Sequence[str],
) -> None:
    """`heights` has a row for each value of the second grid, and nan where it is not to be shown.

    `unsure` is positive where the interval holds zero.
    """
    across, up = (predictor.placed(grid) for predictor, grid in zip(predictors, grids, strict=True))
    reach = max(np.abs(canvas.span(heights))) or 1.0
    levels = MaxNLocator(14, symmetric=True).tick_values(-reach, reach)
    filled = ax.contourf(across, up, heights, levels, cmap="RdBu_r")
    ax.contour(across, up, heights, levels, colors=canvas.INK, linewidths=0.3, linestyles="solid", alpha=0.5)
    if np.nanmin(unsure) < 0 < np.nanmax(unsure):
        ax.contour(across, up, unsure, [0], colors=canvas.INK, linewidths=1.1, linestyles="dashed")
    style = canvas.dots(len(points[0]))
    placed = [predictor.placed(values) for predictor, values in zip(predictors, points, strict=True)]
    ax.scatter(placed[0], placed[1], color=canvas.INK, **style | {"s": 0.4 * style["s"]})
    predictors[0].mark(ax)
    predictors[1].mark_dates(ax.yaxis)
    canvas.label_bar(ax.figure.colorbar(filled, ax=ax), name)
    canvas.label(ax, predictors[0].name, predictors[1].name)
    canvas.caption(ax, caption)
