"""The summary of a fit, laid out as an R user expects it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linkwise.arrays import quiet
from linkwise.data.tables import Table
from linkwise.design.roles import as_written, spoken
from linkwise.errors import listing
from linkwise.inference.checks import overdispersion_note
from linkwise.inference.coefficients import is_integrated, summary_table
from linkwise.inference.displays import residual_quartiles
from linkwise.present import numbers
from linkwise.present.document import Block, Cells, Grid, Lines, Note, grid
from linkwise.present.facts import facts, further_tables
from linkwise.present.labels import family_name
from linkwise.present.notes import model_notes
from linkwise.present.page import as_html
from linkwise.present.results import limit_headings
from linkwise.present.text import as_text
from linkwise.results.base import FittedModel

_MOST_IN_TERM = 50
_MOST_AT_A_GLANCE = 20
_KEPT_OF_WIDE_TERM = 10
_QUARTILES = ("Min", "1Q", "Median", "3Q", "Max")


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What there is to say about a model. It prints as text, and shows as HTML in a notebook."""

    model: FittedModel
    coefficients: Table
    notes: Sequence[str]
    residual_quartiles: Sequence[float] = ()

    @staticmethod
    def of(model: FittedModel) -> Summary:
        quartiles = residual_quartiles(model) if model.frame.sample.in_memory else []
        return Summary(model, summary_table(model), fit_notes(model), quartiles)

    @cached_property
    def further_tables(self) -> dict[str, Table]:
        return further_tables(self.model)

    def __repr__(self) -> str:
        return as_text(self.blocks)

    def _repr_html_(self) -> str:
        return as_html(self.blocks)

    @cached_property
    def blocks(self) -> list[Block]:
        return [*self.body(), *map(Note, self.notes)]

    @quiet
    def body(self) -> list[Block]:
        return [heading(self.model), *self._residuals(), *self.tables(), self.facts()]

    def _residuals(self) -> list[Block]:
        if not (values := self.residual_quartiles):
            return []
        cells = numbers.aligned(values, [max(map(abs, values))], digits=5)
        return [Grid("Deviance residuals", [Cells(name, [cell]) for name, cell in zip(_QUARTILES, cells, strict=True)])]

    def tables(self, intervals: Table | None = None, level: float = 0.95, about: str = "") -> list[Block]:
        """`intervals` add limits to the coefficients, and `about` says how they were made."""
        headings = {"statistic": "F" if self.model.spec.family.estimates_dispersion else "Chisq"}
        others = [grid(caption, table, headings).starred(table) for caption, table in self.further_tables.items()]
        return [*([self._coefficient_grid(intervals, level, about)] if len(self.model.tabled) else []), *others]

    def _coefficient_grid(self, intervals: Table | None, level: float, about: str) -> Grid:
        table = dict(self.coefficients)
        by_likelihood = np.asarray(table.pop("likelihood_ratio"), dtype=bool)
        df = np.asarray(table.get("df", math.inf), dtype=float)
        letter = "t" if np.isfinite(df).any() else "z"
        if np.all((df == self.model.df_resid) | ~np.isfinite(df)):
            table.pop("df", None)
        if intervals is not None:
            leading = {name: table[name] for name in ("term", "estimate")}
            table = leading | {name: intervals[name] for name in ("conf_low", "conf_high")} | table
        headings = {"statistic": f"{letter} value", "p_value": f"Pr(>|{letter}|)", **limit_headings(level)}
        footnotes = [numbers.STARS_KEY]
        if is_integrated(self.model):
            footnotes.append("The tests are integrated over the variances, so z is not the estimate over its error.")
        if by_likelihood.any():
            named = listing(np.asarray(table["term"])[by_likelihood])
            footnotes.append(
                f"LR: the Wald test would mislead for {named}, because the standard error is inflated "
                "(the Hauck-Donner effect) or undefined. The likelihood-ratio test is shown instead, with "
                "its signed root as the statistic."
            )
        caption = "Parametric coefficients" if len(self.model.tabled) < len(self.model.names) else "Coefficients"
        shown = grid(f"{caption}, with {about}" if about else caption, table, headings, footnotes).starred(table)
        marks = (
            [Cells("", ["LR" if marked else "" for marked in by_likelihood], is_text=True)]
            if by_likelihood.any()
            else []
        )
        return replace(shown, columns=[*shown.columns, *marks], folded=crowded_rows(self.model))

    def ratios(self, table: Table, name: str, level: float) -> list[Block]:
        """The exponentiated coefficients. That of an intercept is no ratio, so it is left out."""
        rows = [row for row, term in enumerate(table["term"]) if not term.endswith("(Intercept)")]
        shown = grid(
            "Exponentiated",
            {column: [values[row] for row in rows] for column, values in table.items()},
            {"estimate": name, **limit_headings(level)},
        )
        crowded = crowded_rows(self.model)
        return [replace(shown, folded={place for place, row in enumerate(rows) if row in crowded})] if rows else []

    def facts(self) -> Lines:
        return Lines([*facts(self.model), *_row_counts(self.model)])


@quiet
def fit_notes(model: FittedModel) -> list[str]:
    """What a reader of any result of this fit must know."""
    overdispersion = overdispersion_note(model)
    return [*model_notes(model), *_aliasing(model), *([overdispersion] if overdispersion else [])]


def glance(model: FittedModel, estimates: Table) -> str:
    """What a fit prints as: less than its summary, and at no cost."""
    few = {name: values[:_MOST_AT_A_GLANCE] for name, values in estimates.items()}
    rest = len(estimates["term"]) - _MOST_AT_A_GLANCE
    shown = grid("", few, footnotes=[f"summary() has {rest:,} more."] if rest > 0 else [])
    return as_text(
        [
            heading(model),
            shown,
            Lines([f"Deviance: {numbers.number(model.deviance)}", *_row_counts(model)]),
            *map(Note, model_notes(model)),
        ]
    )


def heading(model: FittedModel) -> Lines:
    spec = model.spec
    lines = [f"{model.title}: {family_name(model)} family, {model.family.link.name} link"]
    for part in spec.predictors:
        name = f"{part.prefix.rstrip('_')} formula".strip().capitalize()
        lines.append(f"{name}: {' '.join(part.formula.text.split())}")
    for role in ("weights", "frequency", "offset", "exposure", "cluster"):
        if (node := getattr(spec.roles, role)) is not None:
            shown = "given as an array" if spoken(node).endswith("=") else as_written(node).label
            lines.append(f"{role.capitalize()}: {shown}")
    if spec.reader.success is not None:
        lines.append(f"Success: {spec.reader.node.label} is '{spec.reader.success}'")
    if model.errors != "model":
        lines.append(f"Standard errors: {model.errors}")
    return Lines(lines)


def crowded_rows(model: FittedModel, most: int = _MOST_IN_TERM) -> frozenset[int]:
    """The rows of the coefficient table past the first few of a term with very many, such as a large factor."""
    terms = [(one.prefix, term) for one in model.spec.predictors for term in one.layout.terms.tolist()]
    rows: dict[tuple[str, int], list[int]] = {}
    for row, coefficient in enumerate(model.tabled.tolist()):
        rows.setdefault(terms[coefficient], []).append(row)
    return frozenset(row for term in rows.values() if len(term) > most for row in term[_KEPT_OF_WIDE_TERM:])


def forest_rows(model: FittedModel) -> tuple[list[int], int]:
    """The rows of the coefficient table that a forest plot shows by default, and how many it has no room for."""
    crowded = crowded_rows(model, _KEPT_OF_WIDE_TERM) if len(model.tabled) > _MOST_IN_TERM else frozenset()
    rows = [row for row in range(len(model.tabled)) if row not in crowded]
    return [row for row in rows if not model.names[model.tabled[row]].endswith("(Intercept)")] or rows, len(crowded)


def _row_counts(model: FittedModel) -> list[str]:
    design, sample = model.frame, model.frame.sample
    repeated = f" (in {numbers.counted(design.n_rows, 'row')})" if design.n_observations != design.n_rows else ""
    lines = [f"Observations: {design.n_observations:,.10g}{repeated}"]
    if sample.n_dropped:
        lines.append(
            f"{numbers.counted(sample.n_dropped, 'row')} dropped for missing values in {listing(sample.gappy)}"
        )
    if weightless := sample.n_rows - design.n_rows:
        lines.append(f"{numbers.counted(weightless, 'row')} of zero weight not counted")
    return lines


def _aliasing(model: FittedModel) -> list[str]:
    estimable = model.coefficients.estimable
    names = [] if estimable is None else [model.names[at] for at in model.tabled if not estimable[at]]
    if not names:
        return []
    subject = "Its column is" if len(names) == 1 else "Each of their columns is"
    return [
        f"Aliased, and so not estimable (NA): {listing(names)}. {subject} a combination of earlier ones, as happens "
        "when one predictor repeats others or a combination of levels has no rows. The other coefficients are those of "
        "the model without, and a prediction that depends on what the data cannot tell is NA."
    ]
