"""What all plots share: the Axes, the colours, and text that is never read as mathematics or TeX."""

import textwrap
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator
lazy from matplotlib import pyplot

from linkwise.errors import OptionError
from linkwise.present.literal import abridged, shortened

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
"""Okabe and Ito's colour-blind-safe palette, with grey for its yellow, which is too faint for a line."""
DASHES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
INK = "#333333"
FAINT = "#999999"
SIZE = (6.4, 4.4)
MOST_LABELS = 50
"""The most levels or terms that are named along an axis."""

_LITERAL: frozendict[str, Any] = frozendict({"parse_math": False, "usetex": False})
_LETTERS_PER_INCH = 12.5
_SMALL_LETTERS_PER_INCH = 15


def axes(ax: Axes | None) -> Axes:
    """The caller's Axes, or one in a new pyplot figure."""
    if ax is None:
        return _tidy(pyplot.figure(figsize=SIZE, layout=_OwnLayout()).add_subplot())
    if not isinstance(ax, Axes):
        raise OptionError(f"ax= must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def offscreen(size: tuple[float, float] = SIZE) -> Axes:
    """An Axes for a file. It needs no display, and pyplot does not keep it."""
    return _tidy(Figure(figsize=size, layout=_OwnLayout()).add_subplot())


class _OwnLayout(ConstrainedLayoutEngine):
    """Marks a figure that we made, and so may resize."""


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def set_height(ax: Axes, inches: float) -> None:
    """The caller's figure keeps its size."""
    if isinstance(figure := ax.figure, Figure) and isinstance(figure.get_layout_engine(), _OwnLayout):
        figure.set_figheight(inches)


def inches(ax: Axes) -> tuple[float, float]:
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def wrapped(text: str, width: float, most_lines: int = 3) -> str:
    letters = max(int(width), 12)
    return textwrap.fill(shortened(text, letters * most_lines), letters)


def label(ax: Axes, x: str, y: str) -> None:
    width, height = inches(ax)
    ax.set_xlabel(wrapped(x, width * _LETTERS_PER_INCH), **_LITERAL)
    ax.set_ylabel(wrapped(y, 0.85 * height * _LETTERS_PER_INCH), **_LITERAL)


def label_bar(bar: Colorbar, text: str) -> None:
    bar.set_label(wrapped(text, 0.85 * inches(bar.ax)[1] * _LETTERS_PER_INCH), **_LITERAL)


def caption(ax: Axes, sentences: Sequence[str]) -> None:
    """Small print under the x label, which leaves the title to the user. Call it last."""
    for earlier in [text for text in ax.texts if text.get_gid() == "caption"]:
        earlier.remove()
    if not (text := " ".join(filter(None, sentences))):
        return
    ax.annotate(
        wrapped(text, inches(ax)[0] * _SMALL_LETTERS_PER_INCH, most_lines=8),
        (0.5, 0),
        xycoords=ax.xaxis.label,
        xytext=(0, -5),
        textcoords="offset points",
        ha="center",
        va="top",
        fontsize="small",
        color="#555555",
        gid="caption",
        **_LITERAL,
    )


def write(ax: Axes, text: str, at: tuple[float, float], **style: Any) -> None:
    """A small label beside a point."""
    placing = {"xytext": (0, 0), "textcoords": "offset points", "fontsize": "x-small", "color": INK}
    ax.annotate(shortened(text, 30), at, **{**placing, **style}, **_LITERAL)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], title: str = "", *, beside: bool = False) -> None:
    """A long one goes beside the plot, where it hides nothing."""
    beside = beside or len(entries) > 4 or any(len(text) > 28 for _, text in entries) or len(title) > 28
    placing: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if beside else {"loc": "best"}
    # The labels are set afterwards, because matplotlib drops one that starts with an underscore.
    box = ax.legend(
        [handle for handle, _ in entries],
        [" "] * len(entries),
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        edgecolor="none",
        **placing,
    )
    for shown, text in zip(box.get_texts(), abridged([text for _, text in entries], 32), strict=True):
        shown.set(text=wrapped(text, 21 if beside else 28), **_LITERAL)
    box.set_title(wrapped(title, 24 if beside else 28, most_lines=2))
    box.get_title().set(**_LITERAL)
    if beside:
        _leave_room(ax, 0.75)


def _leave_room(ax: Axes, share: float) -> None:
    """The layout narrows the Axes only when it draws, which is too late for text that is wrapped to its width."""
    if isinstance(ax.figure, Figure) and isinstance(ax.figure.get_layout_engine(), _OwnLayout):
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom, width * share, height))
        ax.set_in_layout(True)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Names down the y axis, the first at the top."""
    width, height = inches(ax)
    short = abridged(names, max(int(6.5 * width), 16))
    size = float(np.clip(0.8 * 72 * height / len(names), 5, 10))
    ax.set_yticks(range(len(names)), short, fontsize=size, **_LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    _leave_room(ax, 1 - max(map(len, short)) / _LETTERS_PER_INCH / width * 0.75)


def name_columns(ax: Axes, names: Sequence[str]) -> None:
    """Names along the x axis: upright if they fit, and else at a slant."""
    room = inches(ax)[0] * _LETTERS_PER_INCH / len(names) - 1
    style: dict[str, Any] = {}
    if max(map(len, names)) <= room or room >= 12:
        short = [wrapped(name, room) for name in abridged(names, 3 * max(int(room), 12))]
    else:
        short = abridged(names, 24)
        style = {"rotation": 45 if room > 1.5 else 90, "ha": "right", "rotation_mode": "anchor", "va": "center"}
        style["fontsize"] = float(np.clip(4.5 * (room + 1), 5, 9))
    ax.set_xticks(range(len(names)), short, **style, **_LITERAL)
    ax.set_xlim(-0.6, len(names) - 0.4)


def whole_ticks(ax: Axes, axis: Literal["x", "y"]) -> None:
    (ax.xaxis if axis == "x" else ax.yaxis).set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def dots(count: int) -> dict[str, Any]:
    """A style for this many points: the more, the smaller and fainter."""
    crowding = max(count / 60, 1.0)
    size, alpha = max(20 / crowding**0.45, 3), max(0.65 / crowding**0.25, 0.2)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 1000}


def paler(colour: str) -> str:
    """For intervals that crowd together: transparent ones would add up, and hide their estimates."""
    red, green, blue = (0.65 + 0.35 * part for part in to_rgb(colour))
    return to_hex((red, green, blue))


def span(*arrays: Any) -> tuple[float, float]:
    """The least and greatest finite value."""
    values = np.concatenate([np.ravel(array) for array in arrays]).astype(float)
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)


def padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    margin = share * (high - low if high - low > 1e-12 * abs(high) else abs(high) or 1.0)
    return low - margin, high + margin
