"""The rows of a mixed model, sorted by the first grouping factor, and where each term lies among the effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.design.chunk import Chunk
from linkwise.design.random import RandomTerm
from linkwise.estimation.mixed.structure import Factor, Grouping, Structure, elimination_order
from linkwise.families.base import Family
from linkwise.families.response import weighted
from linkwise.linalg.stacked import spans_of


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
    """The rows of the frame, in the order of `chunk`."""
    is_normal: bool
    """Whether the loss is quadratic in the random effects, so that Laplace's method is exact."""
    origin: Floats | None = None
    """Coefficients whose fit to the mean, with the offset, has been taken out of the response."""

    @staticmethod
    def of(terms: Sequence[RandomTerm], chunk: Chunk, family: Family) -> Problem:
        assert chunk.membership is not None
        columns = dict(zip(terms, chunk.membership.columns, strict=True))
        codes = dict(zip(terms, chunk.membership.codes, strict=True))
        members = [
            [term for term in terms if term.factor is one] for one in dict.fromkeys(term.factor for term in terms)
        ]
        if len(members) > 1:
            groupings = [Grouping(codes[own[0]], own[0].factor.size) for own in members]
            members = [
                members[at] for at in elimination_order(groupings, [sum(t.width for t in own) for own in members])
            ]
        main, order = codes[members[0][0]], cast("Ints | slice", slice(None))
        if (main[1:] < main[:-1]).any():
            # Small integers get a radix sort.
            order = np.argsort(main.astype(np.min_scalar_type(members[0][0].factor.size)), kind="stable")
        factors: list[Factor] = []
        places: dict[RandomTerm, Place] = {}
        for at, own in enumerate(members):
            places |= {term: Place(at, span) for term, span in zip(own, spans_of(t.width for t in own), strict=True)}
            is_ones = len(own) == 1 and own[0].effects is None
            factors.append(
                Factor(
                    Grouping(codes[own[0]][order], own[0].factor.size),
                    None if is_ones else np.ascontiguousarray(np.vstack([columns[term] for term in own])[:, order]),
                    np.repeat([t.predictor for t in own], [t.width for t in own]) if chunk.others else None,
                )
            )
        structure, is_normal = (
            Structure(factors, len(chunk.parts)),
            family.is_linear and not any(t.predictor for t in terms),
        )
        return Problem(
            terms, [places[t] for t in terms], replace(chunk, membership=None).take(order), structure, order, is_normal
        )

    @property
    def width(self) -> int:
        """That of the largest dense matrix that a fit factorises."""
        return max(self.structure.n_dense, self.chunk.matrix.n_columns)

    def centred(self, origin: Floats | None) -> Problem:
        """For a Gaussian response, so that a large mean does not round its residuals anew at each step."""
        if origin is None:
            return self
        mean = origin[: self.chunk.x.n_columns]
        chunk = self.chunk.with_y(self.chunk.response.y - self.chunk.alone().eta(mean))
        return replace(self, chunk=replace(chunk, offset=None), origin=np.pad(mean, (0, len(origin) - len(mean))))

    def products(self, weights: Floats) -> tuple[Floats, Floats]:
        """X'WZ and X'WX."""
        return self.structure.against(self.chunk.matrix, weights), self.chunk.matrix.gram(weights).matrix()

    @cached_property
    def constant_products(self) -> tuple[Floats, Floats]:
        """Those of a linear model, at a dispersion of one."""
        return self.products(weighted(np.ones(self.chunk.x.n_rows), self.chunk.response.mass))

    def fixed_part(self, coefficients: Floats) -> Floats:
        return self.chunk.eta(coefficients if self.origin is None else coefficients - self.origin)

    def with_chunk(self, chunk: Chunk) -> Problem:
        """With other columns or responses for the same rows, not centred."""
        return replace(self, chunk=replace(chunk, membership=None).take(self.order), origin=None)

    def given(self, effects: Floats) -> Chunk:
        """The rows with these effects in their offsets, for the coefficients that `fixed_part` takes."""
        origin = 0.0 if self.origin is None else self.chunk.matrix.times(self.origin)
        return self.chunk.shifted(self.structure.times(effects, -origin))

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
