"""A predictor's effect: curves with bands, or points with bars, over the data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from linkwise.arrays import Floats
from linkwise.data.tables import Table
from linkwise.present.plots import canvas

_BAND_ALPHA, _PREDICTION_ALPHA = 0.25, 0.1
_GOLDEN = 0.6180339887498949


class Points(NamedTuple):
    """Rows of the data. With no `y` they are a rug."""

    x: Floats
    y: Floats | None = None
    weight: Floats | None = None


@dataclass(frozen=True)
class Curve:
    """`table` has `estimate`, `conf_low` and `conf_high`, and perhaps the ends `joint_` and `pred_` of other bands."""

    x: Floats
    table: Table
    points: Points | None = None
    name: str = ""


@dataclass(frozen=True)
class Predictor:
    """The x axis. The x of a level is its place in `levels`."""

    name: str
    kind: str = "number"
    levels: Sequence[str] = ()

    def placed(self, x: Floats) -> Floats:
        """Dates are days, and times seconds, since 1970. matplotlib counts days from an epoch of its own."""
        if self.kind not in ("date", "datetime"):
            return x
        epoch = float(dates.date2num(np.datetime64("1970-01-01")))  # type: ignore[no-untyped-call]
        return epoch + (x if self.kind == "date" else x / 86_400)

    def mark_dates(self, axis: Axis) -> None:
        if self.kind in ("date", "datetime"):
            locator = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]

    def mark(self, ax: Axes) -> None:
        self.mark_dates(ax.xaxis)
        if len(self.levels) > canvas.MOST_LABELS:
            ax.set_xticks([])
        elif self.levels:
            canvas.name_columns(ax, self.levels)


@dataclass(frozen=True)
class Effect:
    predictor: Predictor
    response: str
    curves: Sequence[Curve]
    caption: Sequence[str] = ()
    by: str = ""
    bands: dict[str, str] = field(default_factory=dict)
    """The legend's words for each band, by the prefix of its columns."""
    is_binary: bool = False
    is_stepped: bool = False
    """Whether new observations are counts."""
    reference: float | None = None
    others: Sequence[Floats] = ()
    """Thin lines over the x of the first curve, such as one for each group."""
    others_name: str = ""


def draw_effect(ax: Axes, effect: Effect) -> None:
    had_data, limits = ax.has_data(), ax.get_ylim()
    # A second plot on the same Axes goes on in the next colour.
    first = sum(line.get_gid() == "estimate" for line in ax.lines)
    low, high = _y_range(effect)
    if effect.reference is not None:
        ax.axhline(effect.reference, color=canvas.FAINT, linewidth=0.8, linestyle="--", zorder=1)
    entries: list[tuple[Artist, str]] = []
    for place, curve in enumerate(effect.curves):
        colour = canvas.COLOURS[(first + place) % len(canvas.COLOURS)]
        x = effect.predictor.placed(curve.x) + _dodge(effect, place)
        table = {name: _within(values, low, high) for name, values in curve.table.items()}
        line = (_bars if effect.predictor.levels else _bands)(ax, x, table, colour, place, effect.is_stepped)
        line.set(gid="estimate", label=curve.name)
        if curve.points is not None:
            _points(ax, effect, curve.points, place, colour if effect.by else canvas.INK)
        if curve.name:
            entries.append((line, curve.name))
    entries += _others(ax, effect)
    if len(effect.bands) > 1:
        entries += _band_keys(effect, canvas.FAINT if effect.by else canvas.COLOURS[first % len(canvas.COLOURS)])
    ax.set_ylim((min(low, limits[0]), max(high, limits[1])) if had_data else (low, high))
    if entries:
        # matplotlib does not see error bars when it looks for an empty corner.
        canvas.legend(ax, entries, effect.by, beside=bool(effect.predictor.levels))
    effect.predictor.mark(ax)
    count = len(effect.predictor.levels)
    ordered = f" ({count:,} levels, by size)" if count > canvas.MOST_LABELS else ""
    canvas.label(ax, effect.predictor.name + ordered, effect.response)
    canvas.caption(ax, effect.caption)


def _y_range(effect: Effect) -> tuple[float, float]:
    """All the estimates and data, and as much of the bands as will not flatten them."""
    observed = [curve.points.y for curve in effect.curves if curve.points is not None and curve.points.y is not None]
    core = [*(curve.table["estimate"] for curve in effect.curves), *observed, *effect.others]
    core += [] if effect.reference is None else [effect.reference]
    ends = [
        values for curve in effect.curves for name, values in curve.table.items() if name.endswith(("_low", "_high"))
    ]
    typical = [np.median(values[np.isfinite(values)]) for values in ends if np.isfinite(values).any()]
    floor, ceiling = canvas.padded(*canvas.span(*core, *typical), 2.0)
    low, high = canvas.span(*core, *ends)
    return canvas.padded(max(low, floor), min(high, ceiling), 0.06 if effect.is_binary else 0.05)


def _within(values: Any, low: float, high: float) -> Floats:
    """matplotlib leaves out an infinite value, so it is put off the edge."""
    reach = 10 * (high - low)
    return np.asarray(np.clip(np.asarray(values, dtype=float), low - reach, high + reach))


def _dodge(effect: Effect, place: int) -> float:
    count = len(effect.curves)
    return (place - (count - 1) / 2) * min(0.7 / count, 0.25) if effect.predictor.levels else 0.0


def _bands(ax: Axes, x: Floats, table: Table, colour: str, place: int, is_stepped: bool) -> Line2D:
    if "pred_low" in table:
        ends = table["pred_low"], table["pred_high"]
        ax.fill_between(
            x, *ends, step="mid" if is_stepped else None, color=colour, alpha=_PREDICTION_ALPHA, linewidth=0
        )
        for end in ends:
            ax.plot(x, end, color=colour, linewidth=0.6, alpha=0.6, drawstyle="steps-mid" if is_stepped else "default")
    ax.fill_between(x, table["conf_low"], table["conf_high"], color=colour, alpha=_BAND_ALPHA, linewidth=0)
    if "joint_low" in table:
        for end in ("joint_low", "joint_high"):
            ax.plot(x, table[end], color=colour, linewidth=1, linestyle=(0, (4, 2)))
    return ax.plot(x, table["estimate"], color=colour, linewidth=2, linestyle=canvas.DASHES[place % 4], zorder=4)[0]


def _bars(ax: Axes, x: Floats, table: Table, colour: str, place: int, is_stepped: bool) -> Line2D:
    weight = float(np.clip(20 / len(x), 0.25, 1))
    shared: dict[str, Any] = {"color": colour, "rasterized": len(x) > 1000, "zorder": 3}
    pale: dict[str, Any] = {"color": canvas.paler(colour), "zorder": 2} if len(x) > canvas.MOST_LABELS else {}
    for band, width, alpha in (("pred", 9, 2 * _PREDICTION_ALPHA), ("joint", 0.9, 1), ("conf", 2, 1)):
        if f"{band}_low" in table:
            ax.vlines(
                x, table[f"{band}_low"], table[f"{band}_high"], linewidth=width * weight, alpha=alpha, **shared | pale
            )
    if len(x) <= canvas.MOST_LABELS:
        ax.plot(np.tile(x, 2), np.r_[table["conf_low"], table["conf_high"]], "_", markersize=11 * weight, **shared)
    return ax.plot(x, table["estimate"], canvas.MARKERS[place % 8], markersize=6 * weight, **shared)[0]


def _points(ax: Axes, effect: Effect, points: Points, place: int, colour: str) -> None:
    x, style = effect.predictor.placed(points.x), canvas.dots(len(points.x) * len(effect.curves))
    if effect.predictor.levels:
        spread = min(0.5 / len(effect.curves), 0.3)
        x = x + _dodge(effect, place) + spread * (np.arange(len(x)) * _GOLDEN % 1 - 0.5)
        style["alpha"] *= 0.6
    rug: dict[str, Any] = {"marker": "|", "s": 45, "linewidths": 0.9}
    if points.y is None:
        ax.scatter(x, np.full(len(x), 0.015), color=colour, transform=ax.get_xaxis_transform(), **style | rug)
        return
    if effect.is_binary:
        style |= rug
    else:
        style["marker"] = canvas.MARKERS[place % 8]
        if points.weight is not None and len(x):
            style["s"] = style["s"] * np.clip(points.weight, 0.2, 8)
    ax.scatter(x, points.y, color=colour, zorder=2, **style)


def _others(ax: Axes, effect: Effect) -> list[tuple[Artist, str]]:
    if not len(effect.others):
        return []
    x = effect.predictor.placed(effect.curves[0].x)
    alpha = float(np.clip(2.5 / np.sqrt(len(effect.others)), 0.15, 0.6))
    lines = [np.column_stack([x, values]) for values in effect.others]
    ax.add_collection(LineCollection(lines, color=canvas.COLOURS[1], linewidth=0.7, alpha=alpha, zorder=1.5))
    return [(Line2D([], [], color=canvas.COLOURS[1], linewidth=0.7), effect.others_name)]


def _band_keys(effect: Effect, colour: str) -> list[tuple[Artist, str]]:
    keys: dict[str, Artist] = {
        "conf": Patch(color=colour, alpha=_BAND_ALPHA + _PREDICTION_ALPHA, linewidth=0),
        "joint": Line2D([], [], color=colour, linewidth=1, linestyle="-" if effect.predictor.levels else (0, (4, 2))),
        "pred": Patch(color=colour, alpha=1.3 * _PREDICTION_ALPHA, linewidth=0),
    }
    if effect.predictor.levels:
        keys["conf"] = Line2D([], [], color=colour, linewidth=2)
    return [(keys[band], words) for band, words in effect.bands.items()]
