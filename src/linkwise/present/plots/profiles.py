"""A profile likelihood against the parabola that a Wald interval assumes."""

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from linkwise.arrays import Floats
from linkwise.present.plots import canvas


class Trace(NamedTuple):
    """A test's statistic for each value of a parameter, and the interval in which it stays under the cut-off."""

    name: str
    values: Floats
    statistics: Floats
    limits: tuple[float, float]


def draw_profile(ax: Axes, parameter: str, traces: list[Trace], cutoff: float, level: str) -> None:
    entries: list[tuple[Artist, str]] = []
    for trace, colour, dashes in zip(traces, canvas.COLOURS, canvas.DASHES, strict=False):
        entries.append((ax.plot(trace.values, trace.statistics, dashes, color=colour, linewidth=2)[0], trace.name))
        ends = [end for end in trace.limits if np.isfinite(end)]
        ax.vlines(ends, 0, cutoff, color=colour, linewidth=0.9, linestyle=dashes)
    entries.append((ax.axhline(cutoff, color=canvas.FAINT, linewidth=0.9, zorder=1), f"{level} cut-off"))
    ax.set_xlim(canvas.padded(*canvas.span(traces[0].values, *(trace.limits for trace in traces)), 0.03))
    ax.set_ylim(0, 2.2 * cutoff)
    ax.locator_params(axis="x", nbins=5)
    canvas.legend(ax, entries)
    canvas.label(ax, parameter, "Likelihood-ratio statistic")
    canvas.caption(ax, ["Each interval holds the values at which its curve is under the cut-off."])
