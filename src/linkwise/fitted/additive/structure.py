"""An additive model before it is fitted: its design, and where each smooth and penalty lies in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linkwise.arrays import Floats, Ints
from linkwise.data.sources import Source
from linkwise.design.design import Design, survey
from linkwise.design.layout import Layout
from linkwise.design.responses import ResponseReader
from linkwise.design.roles import Roles
from linkwise.design.smooths.formula import smooth_calls, variables_of, with_level_terms
from linkwise.design.smooths.learning import learn_terms
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import PenalisedTerm, SmoothTerm
from linkwise.errors import DataError, OptionError, listing, suggestion
from linkwise.families.base import Family
from linkwise.fitting.smoothing.criteria import Penalties
from linkwise.formula.model import Formula

_OVERWHELMING = 1e14
"""Times the total weight: a penalty under which no penalised column can look aliased."""


@dataclass(frozen=True, eq=False)
class Placed:
    term: PenalisedTerm
    reported: slice
    """Its place among the reported coefficients."""
    columns: Ints
    """Its columns among the solver's. One that is aliased has none."""
    own: Ints
    """The term's own number for each of those."""
    weights: slice
    """Its place among all the penalties."""


@dataclass(frozen=True, eq=False)
class Structure:
    design: Design
    terms: Sequence[PenalisedTerm]
    given: Floats
    """Each penalty's smoothing parameter, or nan if it is to be estimated."""

    @staticmethod
    def learn(
        formula: Formula,
        source: Source,
        family: Family,
        roles: Roles,
        knots: Mapping[str, Floats],
        select: bool,
        sp: Floats | None,
    ) -> Structure:
        assert formula.response is not None
        calls = smooth_calls(formula)
        sample = survey(formula, source, roles, variables_of(calls))
        rows = WeightyRows(sample, ResponseReader.learn(formula.response, family, sample))
        formula = with_level_terms(formula, calls, sample)
        terms = learn_terms(calls, rows, family, knots, select)
        layout, given = Layout(formula, sample, terms), _given(terms, sp)
        penalised = _diagonals(terms, len(layout.names))[given != 0].any(axis=0)[np.argsort(layout.places)]
        heaviest = _OVERWHELMING * (sample.n_rows if roles.weights is None and roles.frequency is None else rows.mass())
        structure = Structure(Design(formula, sample, family, layout, np.diag(penalised * heaviest)), terms, given)
        structure._check_size()
        return structure

    @cached_property
    def leaders(self) -> Ints:
        """The reported coefficient that each of the solver's columns stands for."""
        return np.argsort(self.design.layout.places)[self.design.reduction.leaders]

    @cached_property
    def diagonals(self) -> Floats:
        """One penalty in each row, over the solver's columns."""
        return _diagonals(self.terms, len(self.design.names))[:, self.leaders]

    @cached_property
    def penalties(self) -> Penalties:
        is_free = np.isnan(self.given)
        return Penalties(self.diagonals[is_free], self.given[~is_free] @ self.diagonals[~is_free])

    @cached_property
    def placed(self) -> list[Placed]:
        found, start, first, order = [], self.design.layout.n_parametric, 0, np.argsort(self.leaders)
        leaders = self.leaders[order]
        for term in self.terms:
            stop, last = start + len(term.names), first + len(term.penalties)
            inside = (leaders >= start) & (leaders < stop)
            found.append(Placed(term, slice(start, stop), order[inside], leaders[inside] - start, slice(first, last)))
            start, first = stop, last
        return found

    def reported_columns(self, matrix: Floats) -> Floats:
        """From a matrix that multiplies the layout's coefficients to one that multiplies mgcv's."""
        matrix = matrix.copy()
        for placed in self.placed:
            term, block = placed.term, matrix[:, placed.reported] * placed.term.unit
            matrix[:, placed.reported] = block @ np.linalg.inv(term.rotation) if isinstance(term, SmoothTerm) else block
        return matrix

    def find(self, label: object) -> Placed:
        """By its label, with or without spaces, or by its covariates if only one smooth has them."""
        labels = [term.label for term in self.terms]
        if isinstance(label, str):
            bare = label.replace(" ", "")
            for spelling in (lambda t: t.label, lambda t: ",".join(node.label.strip("`") for node in t.covariates)):
                matches = [placed for placed in self.placed if spelling(placed.term).replace(" ", "") == bare]
                if len(matches) == 1:
                    return matches[0]
        hint = f"Choose from: {listing(labels)}." if len(labels) < 13 else suggestion(str(label), labels)
        raise OptionError(f"{label!r} does not name one smooth of the model. {hint if labels else 'It has none.'}")

    def _check_size(self) -> None:
        design, smooths = self.design, [term for term in self.terms if isinstance(term, SmoothTerm)]
        count = design.rank - sum(len(term.names) for term in self.terms if term.is_coded)
        free = design.rank - int(self.penalties.penalised.sum())
        if smooths and (count > design.n_observations or free >= design.n_observations):
            widest = max(smooths, key=lambda term: len(term.names))
            raise DataError(
                f"The model has {count} coefficients, too many for {design.n_observations:.10g} rows. "
                f"Lower k in {widest.label}, which has {len(widest.names)} of them, or drop a term."
            )


def _diagonals(terms: Sequence[PenalisedTerm], size: int) -> Floats:
    """One penalty in each row, over the reported coefficients' places."""
    diagonals = np.zeros((sum(len(term.penalties) for term in terms), size))
    row, column = 0, size - sum(len(term.names) for term in terms)
    for term in terms:
        count, width = term.penalties.shape
        diagonals[row : row + count, column : column + width] = term.penalties
        row, column = row + count, column + width
    return diagonals


def _given(terms: Sequence[PenalisedTerm], sp: Floats | None) -> Floats:
    """As in mgcv, the formula's values go before those of sp=."""
    given = np.array([value for term in terms for value in term.given], dtype=float)
    if sp is None:
        return given
    if sp.shape != given.shape or np.isposinf(sp).any():
        names = listing(name for term in terms for name in term.penalty_names) or "there are none"
        raise OptionError(f"sp= must have one finite number for each penalty ({names}), or -1 for one to be estimated.")
    return np.where(np.isnan(given) & (sp >= 0), sp, given)
