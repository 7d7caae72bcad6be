"""Gathers a fit's tables and plots into its report."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from linkwise.errors import ConvergenceError, DataError, LimitError, MethodError, listing
from linkwise.inference.bootstrap import generator
from linkwise.inference.checks import Checks, run_checks
from linkwise.inference.grids import Grid
from linkwise.inference.hypotheses import TESTS, chosen_test
from linkwise.inference.intervals import Request
from linkwise.inference.parameters import shown_intervals
from linkwise.inference.reference import checked_level
from linkwise.inference.slices import Slice, is_binary, natural_split
from linkwise.inference.terms import terms_table
from linkwise.present import labels
from linkwise.present.document import Block, Lines, Note, grid
from linkwise.present.methods import methods_paragraph
from linkwise.present.plots import effects, intervals, of_fit, of_terms, scenes
from linkwise.present.report import Picture, Section, Verdict, drawn, page
from linkwise.present.results import intervals_caption, limit_headings, ratio_name, tests_grid
from linkwise.present.summary import Summary, forest_rows, heading
from linkwise.progress import track
from linkwise.results.base import FittedModel
from linkwise.version import __version__

_MOST_PICTURES = 12
_REFUSALS = (MethodError, ConvergenceError, DataError, LimitError)
"""What leaves one part out of a report, with the reason, and does not stop the rest."""


class Reporter:
    def __init__(self, model: FittedModel, level: float, method: str | None, seed: int | None) -> None:
        self.model, self.level, self.seed = model, checked_level(level), seed
        self.test: str | None = None
        self.was_checked = False
        self.intervals, self.method = shown_intervals(model, None, level, method, seed=seed)
        self.summary = Summary.of(model)

    def page(self, title: str | None) -> str:
        parts = [self._model, self._coefficients, self._terms, self._effects, self._own, self._checks, self._methods]
        sections = [section for part in track(parts, "Writing the report", len(parts)) for section in part()]
        return page(title or f"A model of {labels.outcome_name(self.model)}", sections, __version__)

    def _model(self) -> Iterator[Section]:
        yield Section("Model", [heading(self.model), self.summary.facts(), *map(Note, self.summary.notes)])

    def _coefficients(self) -> Iterator[Section]:
        found = self.intervals
        caption, ratio = intervals_caption(self.level, self.method), ratio_name(self.model)
        blocks = self.summary.tables(found, self.level, caption)
        blocks += self._auxiliary()
        rows, rest = forest_rows(self.model)
        if ratio is not None:
            found = {"term": found["term"]} | {
                name: np.exp(found[name]) for name in ("estimate", "conf_low", "conf_high")
            }
            blocks[1:1] = self.summary.ratios(found, ratio, self.level)
        few = {name: np.asarray(values)[rows] for name, values in found.items()}
        forest = partial(
            intervals.draw_forest, table=few, ratio=ratio, is_ratio=ratio is not None, caption=caption, rest=rest
        )
        yield Section(
            "Coefficients", blocks, [drawn("The coefficients and their intervals", forest)] if len(rows) > 1 else []
        )

    def _auxiliary(self) -> list[Block]:
        if not (names := list(self.model.auxiliary)):
            return []
        try:
            table, method = shown_intervals(self.model, names, self.level, None)
        except _REFUSALS as refusal:
            return [Lines([f"There are no intervals for {listing(names)}. {refusal}"])]
        caption = f"Other parameters, with {intervals_caption(self.level, method)}"
        return [grid(caption, table, limit_headings(self.level), hidden=["std_error"])]

    def _terms(self) -> Iterator[Section]:
        test = chosen_test(self.model, "wald" if self.method in ("wald", "delta") else None, TESTS[:-1])
        try:
            table = terms_table(self.model, 2, test)
        except _REFUSALS as refusal:
            yield Section("Tests by term", [_left_out(refusal)])
            return
        if table["term"]:
            self.test = test
            words = "Each term is tested after all the others that do not contain it."
            yield Section("Tests by term", [tests_grid("Type 2 tests", table, test, [words])])

    def _effects(self) -> Iterator[Section]:
        typical, request = Grid(self.model), Request.of(self.model, self.level, None, about="means")

        def draw(name: str, ax: Axes) -> None:
            cut = Slice(typical, name, natural_split(typical, name), None, of_fit.CURVE_POINTS)
            effects.draw_effect(ax, scenes.Scene(cut, request).effect())

        if typical.predictors:
            yield _gallery("Effects", {f"The effect of {name}": partial(draw, name) for name in typical.predictors})

    def _own(self) -> Iterator[Section]:
        for name, gallery in (("Smooths", of_terms.smooth_gallery), ("Groups", of_terms.group_gallery)):
            if plots := gallery(self.model, self.level):
                yield _gallery(name, plots)

    def _checks(self) -> Iterator[Section]:
        try:
            table = Checks(tuple(run_checks(self.model, generator(self.seed), None)), self.model.spec.library).columns
        except _REFUSALS as refusal:
            yield Section("Checks", [_left_out(refusal)])
            return
        self.was_checked = True
        rows = zip(table["check"], table["verdict"], table["finding"], table["advice"], strict=True)
        verdicts = [Verdict(check, verdict == "problem", finding, advice) for check, verdict, finding, advice in rows]
        plots: of_terms.Gallery = {
            "Residuals against the normal distribution": lambda ax: of_fit.qq(self.model, ax, 0.95, self.seed),
            "Residuals against the fitted values": lambda ax: of_fit.against_fitted(self.model, ax, None, self.seed),
        }
        if self.model.family.discrete and not is_binary(self.model):
            plots["Observed and expected counts"] = partial(of_fit.rootogram, self.model)
        gallery = _gallery("Checks", plots)
        yield Section("Checks", gallery.blocks, gallery.pictures, sorted(verdicts, key=lambda one: not one.is_problem))

    def _methods(self) -> Iterator[Section]:
        words = methods_paragraph(self.summary, self.level, self.method, self.test, self.was_checked, __version__)
        yield Section("Methods", [Lines([words])])


def _gallery(name: str, plots: of_terms.Gallery) -> Section:
    blocks: list[Block] = []
    pictures: list[Picture] = []
    for description, draw in islice(plots.items(), _MOST_PICTURES):
        try:
            pictures.append(drawn(description, draw))
        except _REFUSALS as refusal:
            blocks.append(Lines([f"{description} is not drawn. {refusal}"]))
    if rest := [text[0].lower() + text[1:] for text in list(plots)[_MOST_PICTURES:]]:
        blocks.append(
            Lines([f"The first {_MOST_PICTURES} of {len(plots):,} plots are shown. Left out: {listing(rest, 5)}."])
        )
    return Section(name, blocks, pictures)


def _left_out(refusal: Exception) -> Lines:
    return Lines([f"Not available. {refusal}"])
