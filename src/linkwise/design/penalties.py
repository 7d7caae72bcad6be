"""Where each penalised term and each of its penalties lies among a model's coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linkwise.arrays import Bools, Floats, Ints
from linkwise.design.predictor import Predictor
from linkwise.design.smooths.terms import PenalisedTerm, SmoothTerm
from linkwise.errors import OptionError, listing, suggestion
from linkwise.linalg.stacked import spans_of


@dataclass(frozen=True, eq=False)
class Placed:
    term: PenalisedTerm
    predictor: int
    reported: slice
    """Its place among the reported coefficients."""
    columns: Ints
    """Its columns among the solver's. One that is aliased has none."""
    own: Ints
    """The term's own number for each of those."""
    weights: slice
    """Its place among the penalties."""


class PenaltyLayout:
    """Of the terms that have columns."""

    def __init__(self, predictors: Sequence[Predictor]) -> None:
        self.terms = [term for predictor in predictors for term in predictor.penalised]
        """With any random terms that are eliminated."""
        names = spans_of(len(predictor.names) for predictor in predictors)
        self.leaders: Ints = np.concatenate(
            [predictor.coordinates.columns + span.start for predictor, span in zip(predictors, names, strict=True)]
        )
        """The reported coefficient that each of the solver's columns stands for."""
        self.placed: list[Placed] = []
        order, first = np.argsort(self.leaders), 0
        leaders = self.leaders[order]
        for at, (predictor, span) in enumerate(zip(predictors, names, strict=True)):
            start, labels = span.start + predictor.layout.n_parametric, predictor.layout.term_labels
            for term in (term for term in predictor.penalised if term.label.removeprefix(predictor.prefix) in labels):
                stop, last = start + len(term.names), first + len(term.penalties)
                inside = (leaders >= start) & (leaders < stop)
                place = slice(start, stop), order[inside], leaders[inside] - start, slice(first, last)
                self.placed.append(Placed(term, at, *place))
                start, first = stop, last
        self.given = np.array([value for placed in self.placed for value in placed.term.given], dtype=float)
        """Each penalty's smoothing parameter, or nan if it is to be estimated."""
        self.diagonals = np.zeros((first, len(leaders)))
        """One penalty in each row, over the solver's columns."""
        for placed in self.placed:
            self.diagonals[placed.weights, placed.columns] = placed.term.penalties[:, placed.own]
        self.penalised: Bools = np.asarray(self.diagonals[self.given != 0].any(axis=0))

    def place_of(self, term: PenalisedTerm) -> Placed:
        return next(placed for placed in self.placed if placed.term is term)

    def reported_columns(self, matrix: Floats) -> Floats:
        """From a matrix that multiplies the layouts' coefficients to one that multiplies mgcv's."""
        matrix = matrix.copy()
        for placed in self.placed:
            term, block = placed.term, matrix[:, placed.reported] * placed.term.unit
            matrix[:, placed.reported] = block @ np.linalg.inv(term.rotation) if isinstance(term, SmoothTerm) else block
        return matrix

    def find(self, label: object) -> PenalisedTerm:
        """By its label, with or without spaces, or by its covariates if only one smooth has them."""
        labels = [term.label for term in self.terms]
        if isinstance(label, str):
            bare = label.replace(" ", "")
            for spelling in (lambda t: t.label, lambda t: ",".join(node.label.strip("`") for node in t.covariates)):
                if len(matches := [term for term in self.terms if spelling(term).replace(" ", "") == bare]) == 1:
                    return matches[0]
        hint = f"Choose from: {listing(labels)}." if len(labels) < 13 else suggestion(str(label), labels)
        raise OptionError(f"{label!r} does not name one smooth of the model. {hint if labels else 'It has none.'}")
