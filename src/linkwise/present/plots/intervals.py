"""Estimates with their intervals, one to a row: forest plots, caterpillars, and methods side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.present.plots import canvas

METHOD_NAMES = frozendict(
    {
        "wald": "Wald",
        "delta": "Delta method",
        "integrated": "Integrated",
        "profile": "Profile",
        "rstar": "Profile with r*",
        "bootstrap": "Bootstrap",
    }
)

_LIMITS = ("estimate", "conf_low", "conf_high")


def draw_forest(ax: Axes, table: Table, ratio: str | None, is_ratio: bool, caption: str, rest: int) -> None:
    """`rest` counts the coefficients that are left out."""
    name = (ratio or "exp(coefficient)") if is_ratio else "Coefficient"
    draw_intervals(ax, table, name, reference=float(is_ratio), logarithmic=is_ratio)
    canvas.caption(ax, [f"{caption}.", f"{rest:,} more coefficients of large terms are left out." if rest else ""])


def draw_intervals(
    ax: Axes,
    table: Table,
    x: str,
    y: str = "",
    *,
    reference: float | None = None,
    logarithmic: bool = False,
    by_size: bool = False,
) -> None:
    """`table` has a `term` for each row. Too many to name go in order of size. An arrow marks an infinite end."""
    names = [str(name) for name in table["term"]]
    estimates, lows, highs = (np.asarray(table[name], dtype=float) for name in _LIMITS)
    is_crowded = len(names) > canvas.MOST_LABELS
    if is_crowded or by_size:
        order = np.argsort(-estimates, kind="stable")
        names, estimates, lows, highs = [names[row] for row in order], estimates[order], lows[order], highs[order]
    if not is_crowded:
        canvas.set_height(ax, max(1.4 + 0.22 * len(names), 2.4))
    left, right = _set_range(
        ax, np.concatenate([estimates, lows, highs, [np.nan if reference is None else reference]]), logarithmic
    )
    rows, colour = np.arange(len(names)), canvas.COLOURS[0]
    if reference is not None:
        ax.axvline(reference, color=canvas.FAINT, linewidth=0.8, linestyle="--", zorder=1)
    lines: dict[str, Any] = {"linewidth": 0.7, "rasterized": True} if is_crowded else {"linewidth": 1.6}
    ax.hlines(
        rows,
        lows.clip(left, right),
        highs.clip(left, right),
        color=canvas.paler(colour) if is_crowded else colour,
        **lines,
    )
    inside = np.where((estimates > left) & (estimates < right), estimates, np.nan)
    ax.plot(inside, rows, "o", color=colour, markersize=1.5 if is_crowded else 5, rasterized=len(names) > 1000)
    for beyond, edge, arrow in ((lows < left, left, "<"), (highs > right, right, ">")):
        if beyond.any():
            size = 2 if is_crowded else 6
            ax.plot(np.full(beyond.sum(), edge), rows[beyond], arrow, color=colour, markersize=size, clip_on=False)
    if is_crowded:
        _name_extremes(ax, names, estimates.clip(left, right))
        y = f"{y or 'Terms'} ({len(names):,}, by size)"
    else:
        canvas.name_rows(ax, names)
        for row in np.flatnonzero(np.isnan(estimates) & np.isnan(lows)).tolist():
            canvas.write(ax, "not estimable", (left, row), xytext=(4, 0), va="center", style="italic")
    canvas.label(ax, x, y)


def _set_range(ax: Axes, values: Floats, logarithmic: bool) -> tuple[float, float]:
    if logarithmic:
        logs = canvas.padded(*canvas.span(np.log(values[values > 0])), 0.08)
        left, right = map(float, np.exp(logs).clip(1e-300, 1e300))
        ax.set_xscale("log")
        ratio = np.log10(right) - np.log10(left)
        ticks = LogLocator(subs=(1, 2, 5) if ratio < 2.5 else (1,), numticks=7)
        ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]) if ratio < 0.9 else ticks)
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.tick_params(axis="x", which="minor", length=0)
    else:
        left, right = canvas.padded(*canvas.span(values), 0.08)
        ax.locator_params(axis="x", nbins=5)
    ax.set_xlim(left, right)
    return float(left), float(right)


def _name_extremes(ax: Axes, names: list[str], estimates: Floats) -> None:
    ax.set_yticks([])
    ax.set_ylim(1.07 * len(names), -0.07 * len(names))
    if last := int(np.count_nonzero(~np.isnan(estimates))):
        canvas.write(ax, names[0], (estimates[0], 0), xytext=(0, 3), ha="right", va="bottom")
        canvas.write(ax, names[last - 1], (estimates[last - 1], last - 1), xytext=(0, -3), ha="left", va="top")
