"""The distribution of a count: for one new observation, and over the data."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.present.plots import canvas

_MOST_BARS = 80
_FAINTEST = 0.002
_BAR = "#C9D7E3"


def draw_distribution(ax: Axes, table: Table, response: str, level: str, is_discrete: bool) -> None:
    names = {
        "plugin": "At the fitted mean",
        "at_conf_low": f"At its lower {level} limit",
        "at_conf_high": f"At its upper {level} limit",
    }
    visible = np.any(
        [table[name] > _FAINTEST * canvas.span(table[name])[1] for name in ("probability", *names)], axis=0
    )
    shown = slice(max(int(visible.argmax()) - 1, 0), len(visible) - int(visible[::-1].argmax()) + 1)
    values, chances = np.asarray(table["value"][shown], dtype=float), table["probability"][shown]
    bars = (
        _bars(ax, values, 0 * values, chances)
        if is_discrete
        else ax.fill_between(values, chances, color=_BAR, linewidth=0)
    )
    entries = [(bars, "Predictive")]
    for place, (column, name) in enumerate(names.items()):
        marker = canvas.MARKERS[place] if is_discrete and len(values) <= 40 else ""
        colour, dashes = canvas.COLOURS[place], canvas.DASHES[place]
        entries.append(
            (
                ax.plot(
                    values,
                    table[column][shown],
                    color=colour,
                    linestyle=dashes,
                    linewidth=1.3,
                    marker=marker,
                    markersize=4.5,
                )[0],
                name,
            )
        )
    ax.set_ylim(bottom=0)
    if is_discrete and not (values % 1).any():
        canvas.whole_ticks(ax, "x")
    canvas.legend(ax, entries)
    canvas.label(ax, response, "Probability" if is_discrete else "Density")


def draw_rootogram(ax: Axes, table: Table, response: str) -> None:
    """The hanging rootogram of Tukey, as Kleiber & Zeileis (2016) use it for count regressions."""
    values = np.asarray(table["value"], dtype=float)
    observed, expected = (np.sqrt(np.asarray(table[name], dtype=float)) for name in ("observed", "expected"))
    bars = _bars(ax, values, expected - observed, expected)
    (line,) = ax.plot(values, expected, color=canvas.COLOURS[1], marker="o" if len(values) <= 40 else "", markersize=4)
    ax.axhline(0, color=canvas.INK, linewidth=0.8)
    ax.set_ylim(canvas.padded(*canvas.span(expected, expected - observed, [0])))
    canvas.whole_ticks(ax, "x")
    canvas.legend(ax, [(line, "Expected"), (bars, "Observed")])
    canvas.label(ax, response, "Square root of frequency")
    width = values[1] - values[0] if len(values) > 1 else 1
    binned = f"Each bar holds {width:,.0f} counts, from its place upwards." if width > 1 else ""
    canvas.caption(
        ax, ["A bar that hangs below zero is a count that occurs more often than the model expects.", binned]
    )


def _bars(ax: Axes, values: Floats, bottoms: Floats, tops: Floats) -> Artist:
    if len(values) > _MOST_BARS:
        return ax.fill_between(values, bottoms, tops, step="mid", color=_BAR, linewidth=0)
    width = 0.85 * np.diff(values).min() if len(values) > 1 else 0.85
    return ax.bar(values, tops - bottoms, width, bottoms, color=_BAR, linewidth=0).patches[0]
