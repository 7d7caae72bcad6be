"""Residuals against the normal distribution, and against the fitted values."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.present.plots import canvas

_MOST_POINTS = 5000


def draw_qq(ax: Axes, table: Table, level: str) -> None:
    """`table` has the `expected` and `observed` order statistics, and `low` and `high`, the limits of each."""
    expected = table["expected"]
    ax.fill_between(expected, table["low"], table["high"], color=canvas.FAINT, alpha=0.25, linewidth=0)
    ax.axline((0, 0), slope=1, color=canvas.INK, linewidth=0.8)
    style = canvas.dots(len(expected))
    style["alpha"] = 0.8
    ax.scatter(expected, table["observed"], color=canvas.COLOURS[0], zorder=3, **style)
    canvas.label(ax, "Normal quantile", "Quantile residual")
    canvas.caption(
        ax, [f"If the model is right, the points follow the line. Each has a {level} chance of lying in the band."]
    )


def draw_residuals(ax: Axes, fitted: Floats, residuals: Floats, trend: Table, x: str, y: str) -> None:
    """`trend` has the mean `fitted` value and `residual` of runs of rows. Very many rows become a density."""
    caption = ["The line joins the means of rows with similar fitted values."] if len(trend["fitted"]) > 1 else []
    if len(fitted) <= _MOST_POINTS:
        ax.scatter(fitted, residuals, color=canvas.COLOURS[0], **canvas.dots(len(fitted)))
    else:
        ranges = [canvas.padded(*canvas.span(values), 0.02) for values in (fitted, residuals)]
        counts, across, up = np.histogram2d(fitted, residuals, bins=(120, 80), range=ranges)
        shades = LinearSegmentedColormap.from_list("rows", ["#A9CFE6", canvas.COLOURS[0], "#002A45"])
        ax.pcolormesh(across, up, np.where(counts.T, counts.T, np.nan), cmap=shades, norm=LogNorm(), rasterized=True)
        caption.append(f"Darker cells hold more of the {len(fitted):,} rows.")
    ax.axhline(0, color=canvas.INK, linewidth=0.8, linestyle="--")
    if len(trend["fitted"]) > 1:
        ax.plot(trend["fitted"], trend["residual"], color=canvas.COLOURS[1], linewidth=1.8)
    canvas.label(ax, x, y)
    canvas.caption(ax, caption)
