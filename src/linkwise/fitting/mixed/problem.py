"""The rows of a mixed model, sorted by the first grouping factor, and where each term lies among the effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.design.random import RandomTerm
from linkwise.fitting.mixed.structure import Factor, Grouping, Structure, elimination_order


class Place(NamedTuple):
    """A term's factor, and its columns among that factor's."""

    factor: int
    columns: slice

    def block(self, matrices: Sequence[Floats]) -> Floats:
        return matrices[self.factor][..., self.columns, self.columns]


@dataclass(frozen=True, eq=False)
class Problem:
    terms: Sequence[RandomTerm]
    places: Sequence[Place]
    chunk: Chunk
    structure: Structure
    order: Ints | slice
    """The rows of the design, in the order of `chunk`."""
    origin: Floats | None = None
    """Coefficients whose fit, with the offset, has been taken out of the response."""

    @staticmethod
    def of(design: Design, terms: Sequence[RandomTerm]) -> Problem:
        rows, found = design.weighty_rows("A mixed model"), list(dict.fromkeys(term.factor for term in terms))
        members = [[term for term in terms if term.factor is factor] for factor in found]
        turns = [0]
        if len(found) > 1:
            widths = [sum(term.width for term in own) for own in members]
            turns = elimination_order([Grouping(factor.codes, factor.size) for factor in found], widths)
        factors, places = [], {}
        for at, turn in enumerate(turns):
            own, start = members[turn], 0
            for term in own:
                places[term], start = Place(at, slice(start, start + term.width)), start + term.width
            columns = None if start == 1 and own[0].is_intercept else np.vstack([term.columns(rows) for term in own])
            factors.append((found[turn].codes, found[turn].size, columns))
        return _sorted(terms, [places[term] for term in terms], design.whole("A mixed model"), factors)

    @property
    def width(self) -> int:
        """That of the largest dense matrix that a fit factorises."""
        return max(self.structure.n_dense, self.chunk.x.n_columns)

    def centred(self, origin: Floats | None) -> Problem:
        """For a Gaussian response, so that a large mean does not round its residuals anew at each step."""
        if origin is None:
            return self
        chunk = self.chunk.with_y(self.chunk.response.y - self.chunk.eta(origin))
        return replace(self, chunk=replace(chunk, offset=None), origin=origin)

    def fixed_part(self, coefficients: Floats) -> Floats:
        return self.chunk.eta(coefficients if self.origin is None else coefficients - self.origin)

    def with_chunk(self, chunk: Chunk, rows: Ints | None = None) -> Problem:
        """With other columns or responses, not centred. `chunk` has the design's `rows`, or else all of them."""
        if rows is None:
            return replace(self, chunk=chunk.take(self.order), origin=None)
        at = self.unsorted(np.arange(self.chunk.x.n_rows, dtype=float))[rows].astype(np.intp)
        factors = [
            (groups.codes[at], groups.size, None if columns is None else columns[:, at])
            for groups, columns in self.structure.factors
        ]
        return _sorted(self.terms, self.places, chunk, factors)

    def unsorted(self, values: Floats) -> Floats:
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def by_factor(self, matrices: Sequence[Floats]) -> list[Floats]:
        """Joins a square matrix for each term into a block-diagonal one for each factor."""
        joined = [np.zeros((factor.width, factor.width)) for factor in self.structure.factors]
        for place, matrix in zip(self.places, matrices, strict=True):
            place.block(joined)[...] = matrix
        return joined

    def by_term(self, effects: Floats) -> list[Floats]:
        """Views of a vector of effects (or a stack), with the shape (..., width, levels) for each term."""
        parts = self.structure.split(effects)
        return [parts[place.factor][..., place.columns, :] for place in self.places]


def _sorted(
    terms: Sequence[RandomTerm],
    places: Sequence[Place],
    chunk: Chunk,
    factors: Sequence[tuple[Ints, int, Floats | None]],
) -> Problem:
    main, size, _ = factors[0]
    order: Ints | slice = slice(None)
    if (main[1:] < main[:-1]).any():
        # Small integers get a radix sort.
        order = np.argsort(main.astype(np.min_scalar_type(size)), kind="stable")
    ordered = [
        Factor(Grouping(codes[order], size), None if columns is None else np.ascontiguousarray(columns[:, order]))
        for codes, size, columns in factors
    ]
    return Problem(terms, places, chunk.take(order), Structure(ordered), order)
