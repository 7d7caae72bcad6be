"""Gathers what an effect plot shows: the tables of a slice, the data, and the words."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.data.tables import Table
from linkwise.design.rows import Rows
from linkwise.errors import MethodError, OptionError
from linkwise.inference.grids import size_of
from linkwise.inference.intervals import Request
from linkwise.inference.predictions import prediction_table
from linkwise.inference.predictive.outlook import Outlook
from linkwise.inference.predictive.tables import prediction_intervals
from linkwise.inference.slices import Seen, Slice, is_binary, usual_trials, with_gaps
from linkwise.present import labels, numbers
from linkwise.present.plots.canvas import MOST_LABELS
from linkwise.present.plots.effects import Curve, Effect, Points, Predictor
from linkwise.present.results import INTERVALS

_LIMITS = ("estimate", "conf_low", "conf_high")
_WHOSE = {
    "typical": "a typical group",
    "new": "a new group",
    "average": "the average over groups",
    "known": "the group named",
}


@dataclass
class Scene:
    cut: Slice
    request: Request
    scale: Literal["response", "link"] = "response"
    simultaneous: bool = False
    prediction: bool = False
    data: bool = True
    trials: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def effect(self) -> Effect:
        cut, model = self.cut, self.cut.model
        rows = cut.grid.rows(cut.columns(), **self.options)
        self._is_binary, self._is_stepped, self._caption = is_binary(model), False, self._settings()
        table = self._table(rows)
        count = size_of(cut.x)
        is_crowded = not cut.is_continuous and count > MOST_LABELS
        order = np.argsort(table["estimate"][:count], kind="stable") if is_crowded else np.arange(count)
        seen = cut.seen(rows) if self.data and not is_crowded and model.design.sample.in_memory else None
        names = (
            [""]
            if cut.by is None
            else labels.value_names(model, cut.by, cut.splits, cut.grid.variables[cut.by].is_categorical)
        )
        x = np.asarray(cut.x if cut.is_continuous else np.arange(count), dtype=float)
        curves = [
            Curve(
                x,
                {column: values[place * count + order] for column, values in table.items()},
                self._points(seen, place),
                name,
            )
            for place, name in enumerate(names)
        ]
        bands = self._bands()
        caption = [
            *([f"{bands['conf']}s." if not cut.is_continuous else f"{bands['conf']}."] if len(bands) == 1 else []),
            *self._caption,
        ]
        return Effect(
            self._predictor(order),
            labels.mean_name(model, self.scale),
            curves,
            [*caption, *self._about(seen)],
            cut.by or "",
            bands,
            self._is_binary and self.scale == "response" and cut.is_continuous,
            self._is_stepped,
        )

    def _predictor(self, order: Ints) -> Predictor:
        cut, model = self.cut, self.cut.model
        name = labels.column_name(model, cut.variable)
        if cut.is_continuous:
            return Predictor(name, model.design.sample.learnt.kinds.get(cut.variable, "number"))
        levels = labels.value_names(model, cut.variable, cut.x, exact=True)
        return Predictor(name, "factor", [levels[place] for place in order])

    def _table(self, rows: Rows) -> Table:
        model = self.cut.model
        found = prediction_table(model, rows, self.scale, self.request, False, self.options)
        table = {name: found[name] for name in _LIMITS}
        if self.simultaneous:
            found = prediction_table(model, rows, self.scale, self.request, True, self.options)
            table |= {"joint_low": found["conf_low"], "joint_high": found["conf_high"]}
        if self.prediction:
            table |= self._observations(rows)
        return {name: with_gaps(values, rows) for name, values in table.items()}

    def _observations(self, rows: Rows) -> Table:
        model, trials = self.cut.model, self.trials
        if self.scale == "link":
            raise OptionError(
                "A new observation has no place on the link scale. Leave out the scale or the prediction band."
            )
        if self._is_binary and trials is None:
            raise MethodError(
                "A new yes or no is 0 or 1, so it has no band. Give trials= for the share of successes in that many."
            )
        if model.family.has_trials and trials is None:
            trials = usual_trials(model)
        outlook = Outlook.of(model, rows, self.options, None, trials)
        found = prediction_intervals(outlook, self.request.level, "predictive")
        self._is_stepped = outlook.distribution.family.discrete
        if trials is not None:
            self._caption.append(f"A new observation has {numbers.counted(trials, 'trial')}.")
        elif "weight" in found:
            self._caption.append(f"A new observation has a weight of {numbers.number(found['weight'][0])}.")
        if np.any(np.greater(model.extra_spread(rows, **self.options), 0)):
            self._caption.append("The prediction band allows for a new group.")
        return {name: found[name] / (trials or 1) for name in ("pred_low", "pred_high")}

    def _points(self, seen: Seen | None, place: int) -> Points | None:
        if seen is None:
            return None
        own = seen.curve == place
        if self.scale == "link" and self.cut.model.family.link.name != "identity":
            return Points(seen.x[own]) if self.cut.is_continuous else None
        weights = None if seen.mass is None else seen.mass[own] / np.median(seen.mass)
        return Points(seen.x[own], seen.y[own], weights)

    def _bands(self) -> dict[str, str]:
        level, noun = numbers.percent(self.request.level), "band" if self.cut.is_continuous else "interval"
        method = "" if self.request.method == "wald" else f"{INTERVALS[self.request.method]} "
        bands = {"conf": f"{level} {method or 'confidence '}{noun}"}
        if self.simultaneous:
            bands["joint"] = f"{level} simultaneous {noun}"
        if self.prediction:
            bands["pred"] = f"{level} prediction {noun}"
        return bands

    def _settings(self) -> list[str]:
        cut, model = self.cut, self.cut.model
        sentences = [f"Held at {labels.settings(model, cut.held)}."] if cut.held else []
        groups = model.design.columns_of(
            [node for node in model.design.sample.variables.factors if node is not model.design.sample.roles.cluster]
        )
        unnamed = [name for name in groups if name not in (cut.variable, cut.by, *cut.held)]
        if group := self.options.get("group") or (unnamed and "typical"):
            sentences.append(f"For {_WHOSE.get(str(group).lower(), group)}.")
        if cut.n_splits > size_of(cut.splits):
            sentences.append(f"The first {size_of(cut.splits)} of {cut.n_splits:,} levels of {cut.by} are shown.")
        return sentences

    def _about(self, seen: Seen | None) -> list[str]:
        if seen is None:
            return []
        design = self.cut.model.design
        sentences = (
            ["The data are scaled to that offset or exposure."]
            if self.cut.rescales and self.scale == "response"
            else []
        )
        if seen.rows.n_rows < design.n_rows:
            evenly = ", up to half of them of each outcome" if self._is_binary else ""
            sentences.append(f"{seen.rows.n_rows:,} of the {design.n_rows:,} rows are drawn{evenly}.")
        return sentences


def with_groups(effect: Effect, curves: Floats, name: str, total: int) -> Effect:
    """The same, with a thin line for each row of `curves`."""
    some = [f"{len(curves)} of its {total:,} levels are drawn."] if len(curves) < total else []
    main = replace(effect.curves[0], name="Typical group")
    return replace(
        effect, curves=[main], others=list(curves), others_name=f"Each {name}", caption=[*effect.caption, *some]
    )
