"""Gathers what an effect plot shows: the tables of a slice, the data, and the words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, OptionError, listing
from linkwise.inference.bootstrap import checked_count
from linkwise.inference.grids import size_of
from linkwise.inference.intervals import Request
from linkwise.inference.predictions import prediction_table
from linkwise.inference.predictive.distribution import PredictiveDistribution
from linkwise.inference.predictive.tables import prediction_intervals, size_columns
from linkwise.inference.slices import Seen, Slice, is_binary, usual_trials, with_gaps
from linkwise.present import labels, numbers
from linkwise.present.plots.canvas import MOST_LABELS
from linkwise.present.plots.effects import Curve, Effect, Points, Predictor
from linkwise.present.results import INTERVALS
from linkwise.results.targets import other_part

_LIMITS = ("estimate", "conf_low", "conf_high")
_WHOSE = frozendict(
    {
        "typical": "a typical group",
        "new": "a new group",
        "average": "the average over groups",
        "known": "the group named",
    }
)


@dataclass(frozen=True, eq=False)
class Scene:
    cut: Slice
    request: Request
    scale: Literal["response", "link"] = "response"
    simultaneous: bool = False
    prediction: bool = False
    data: bool = True
    trials: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def effect(self) -> Effect:
        cut, bands = self.cut, self._bands()
        only_band = f"{bands['conf']}{'' if cut.is_continuous else 's'}." if len(bands) == 1 else ""
        return Effect(
            self._predictor(),
            labels.part_name(cut.model, self.scale, other_part(self.options)),
            self._curves(),
            [only_band, *self._about_settings(), *self._about_observations(), *self._about_data()],
            cut.by or "",
            bands,
            is_binary=self._is_binary
            and not other_part(self.options)
            and self.scale == "response"
            and cut.is_continuous,
            is_stepped=self.prediction and self._predictive.distribution.family.discrete,
        )

    def with_groups(self, curves: Floats, name: str, total: int) -> Effect:
        """The effect, with a thin line for each row of `curves`."""
        effect = self.effect()
        some = f"{len(curves)} of the {total:,} groups are drawn." if len(curves) < total else ""
        return replace(
            effect,
            curves=[replace(effect.curves[0], name="Typical group")],
            others=list(curves[:, self._order]),
            others_name=f"Each {name}",
            caption=[*effect.caption, some],
        )

    # The numbers.

    @cached_property
    def _rows(self) -> Rows:
        return self.cut.grid.rows(self.cut.columns(), **self.options)

    @cached_property
    def _is_binary(self) -> bool:
        return is_binary(self.cut.model)

    @cached_property
    def _table(self) -> Table:
        model, rows = self.cut.model, self._rows
        found = prediction_table(model, rows, self.scale, self.request, False, self.options)
        table = {name: found[name] for name in _LIMITS}
        if self.simultaneous:
            found = prediction_table(model, rows, self.scale, self.request, True, self.options)
            table |= {"joint_low": found["conf_low"], "joint_high": found["conf_high"]}
        if self.prediction:
            found = prediction_intervals(self._predictive, self.request.level, "predictive")
            table |= {name: found[name] / found.get("trials", 1) for name in ("pred_low", "pred_high")}
        return {name: with_gaps(values, rows) for name, values in table.items()}

    @cached_property
    def _predictive(self) -> PredictiveDistribution:
        model = self.cut.model
        trials: float | None = self.trials
        if self.scale == "link":
            raise OptionError("A new observation has no place on the link scale. Leave out the scale or the band.")
        if self._is_binary and trials is None:
            raise MethodError("A new yes or no is 0 or 1, so it has no band. Give trials= for the share in that many.")
        if model.family.has_trials:
            trials = usual_trials(model) if trials is None else checked_count("trials", trials)
        return PredictiveDistribution.of(model, self._rows, self.options, None, trials)

    @property
    def _is_crowded(self) -> bool:
        return not self.cut.is_continuous and size_of(self.cut.x) > MOST_LABELS

    @cached_property
    def _order(self) -> Ints:
        """Of the values along the axis. Levels that are too many to name go by size."""
        count = size_of(self.cut.x)
        return np.argsort(self._table["estimate"][:count], kind="stable") if self._is_crowded else np.arange(count)

    @cached_property
    def _seen(self) -> Seen | None:
        is_drawn = self.data and not self._is_crowded and self.cut.model.frame.sample.in_memory
        return self.cut.seen(self._rows) if is_drawn else None

    def _curves(self) -> list[Curve]:
        cut, count, names = self.cut, len(self._order), [""]
        if cut.by is not None:
            names = labels.value_names(cut.model, cut.by, cut.splits, exact=cut.grid.variables[cut.by].is_categorical)
        x = np.asarray(cut.x if cut.is_continuous else np.arange(count), dtype=float)
        curves = []
        for place, name in enumerate(names):
            own = {column: values[place * count + self._order] for column, values in self._table.items()}
            curves.append(Curve(x, own, self._points(place), name))
        return curves

    def _points(self, place: int) -> Points | None:
        if (seen := self._seen) is None:
            return None
        own = seen.curve == place
        if other_part(self.options) or (self.scale == "link" and self.cut.model.family.link.name != "identity"):
            return Points(seen.x[own]) if self.cut.is_continuous else None
        return Points(seen.x[own], seen.y[own], None if seen.mass is None else seen.mass[own] / np.median(seen.mass))

    # The words.

    def _predictor(self) -> Predictor:
        cut, model = self.cut, self.cut.model
        name = labels.column_name(model, cut.variable)
        if cut.is_continuous:
            return Predictor(name, model.spec.learnt.kinds.get(cut.variable, "number"))
        levels = labels.value_names(model, cut.variable, cut.x, exact=True)
        return Predictor(name, "factor", [levels[place] for place in self._order])

    def _bands(self) -> dict[str, str]:
        level, noun = numbers.percent(self.request.level), "band" if self.cut.is_continuous else "interval"
        method = {"wald": "confidence", "integrated": "integrated confidence"}.get(self.request.method)
        method = method or INTERVALS[self.request.method]
        bands = {"conf": f"{level} {method} {noun}"}
        if self.simultaneous:
            bands["joint"] = f"{level} simultaneous {noun}"
        if self.prediction:
            bands["pred"] = f"{level} prediction {noun}"
        return bands

    def _about_settings(self) -> Iterator[str]:
        cut, design = self.cut, self.cut.model.frame
        if cut.held:
            yield f"Held at {labels.settings(cut.model, cut.held)}."
        groups = [node for node in design.sample.variables.factors if node is not design.spec.roles.cluster]
        unnamed = set(design.spec.columns_of(groups)) - {cut.variable, cut.by, *cut.held}
        if group := self.options.get("group") or (unnamed and "typical"):
            yield f"For {_WHOSE[str(group).lower()]}."
        if excluded := self.options.get("exclude"):
            yield f"Without {excluded if isinstance(excluded, str) else listing(excluded)}."
        if cut.n_splits > size_of(cut.splits):
            yield f"The first {size_of(cut.splits)} of {cut.n_splits:,} levels of {cut.by} are shown."

    def _about_observations(self) -> Iterator[str]:
        if not self.prediction:
            return
        for size, values in size_columns(self._predictive).items():
            amount = numbers.counted(values[0], "trial") if size == "trials" else f"a weight of {values[0]:.4g}"
            yield f"A new observation has {amount}."
        if np.any(np.greater(self._predictive.link.extra, 0)):
            yield "The prediction band allows for a new group."

    def _about_data(self) -> Iterator[str]:
        if (seen := self._seen) is None:
            return
        design = self.cut.model.frame
        if self.cut.rescales and self.scale == "response" and not other_part(self.options):
            yield f"The data are scaled to the same {'offset' if design.spec.mean.offsets else 'exposure'}."
        if seen.rows.n_rows < design.n_rows:
            evenly = ", up to half of them of each outcome" if self._is_binary else ""
            yield f"{seen.rows.n_rows:,} of the {design.n_rows:,} rows are drawn{evenly}."
