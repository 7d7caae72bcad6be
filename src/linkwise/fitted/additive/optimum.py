"""Fits an additive model, whether or not its parametric terms separate the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.errors import DataError, MethodError, listing
from linkwise.families.base import Family
from linkwise.families.response import weighted
from linkwise.fitted.additive.structure import Structure
from linkwise.fitting.separation import Recession
from linkwise.fitting.smoothing.criteria import Criterion, Marginal, PredictionError
from linkwise.fitting.smoothing.objectives import ExactObjective
from linkwise.fitting.smoothing.search import Separated, Smoothed, smooth

METHODS = ("REML", "ML", "GCV")


@dataclass(frozen=True)
class Settings:
    method: str = "REML"
    gamma: float = 1.0


def optimum(structure: Structure, design: Design, settings: Settings) -> tuple[Smoothed, Recession | None]:
    """Under separation, the fit is to the rows that are not separated."""
    criterion = _criterion(structure, design, settings)
    try:
        return smooth(ExactObjective(criterion, design.chunks, design.family), design.preview), None
    except Separated as separated:
        recession = separated.recession
    _refuse_separating_smooths(structure, recession)
    held = recession.null @ recession.null.T * design.mass
    finite = design.chunks.transformed(recession.finite_part)
    if not finite.total(_n_rows):
        raise DataError(
            "Separation: the parametric terms fit every row perfectly, and leave none for the smooths. "
            "Use lw.glm, which gives one-sided limits."
        )
    return smooth(ExactObjective(criterion, finite, design.family, held)), recession


def _n_rows(chunk: Chunk) -> int:
    return int(chunk.x.n_rows)


def _criterion(structure: Structure, design: Design, settings: Settings) -> Criterion:
    family, least = design.family, 0.0
    if family.estimates_dispersion:
        least = design.chunks.total(partial(_rounding, family))
    common = structure.penalties, design.n_observations, family.estimates_dispersion, settings.gamma, least
    if settings.method != "GCV":
        return Marginal(*common, restricted=settings.method == "REML")
    if family.shape:
        name = family.shape_names[0]
        raise MethodError(f'GCV cannot estimate the family\'s {name}. Use method="REML", or fix {name} in the family.')
    return PredictionError(*common)


def _rounding(family: Family, chunk: Chunk) -> float:
    """A loss too small to tell from an exact fit."""
    y = chunk.response.y
    relative = y * y / family.variance(np.minimum(y, family.mean_range[1] / 2))
    share = 1e-26 if family.mean_range[0] < 0 else 1e-13
    return share * float(weighted(np.nan_to_num(relative), chunk.response.mass).sum()) or 1e-200


def _refuse_separating_smooths(structure: Structure, recession: Recession) -> None:
    moves = np.abs(recession.null).max(axis=1) > 1e-7
    if any(moves[placed.columns].any() for placed in structure.placed):
        layout = structure.design.layout
        terms = [layout.term_labels[place] for place in np.unique(layout.terms[structure.leaders[moves]]) if place >= 0]
        raise DataError(
            f"Separation: straight lines in {listing(terms)} fit some rows perfectly, so a smooth has no finite "
            "estimate. Leave out the term or level that separates them, or use lw.glm, which gives one-sided limits."
        )
