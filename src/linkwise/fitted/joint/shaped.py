"""Fitted GLMs of the families that have a parameter of their own."""

import math
from functools import cached_property

import numpy as np

from linkwise.arrays import Floats
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.errors import DataError, MethodError
from linkwise.families import Beta, BetaBinomial, GeneralizedPoisson, Tweedie
from linkwise.fitted import sums
from linkwise.fitted.base import FittedModel
from linkwise.fitted.glm import GlmModel
from linkwise.fitted.joint.base import JointModel
from linkwise.fitted.limiting import limiting_eta
from linkwise.fitted.notes import separation_note
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.joint.shape import likeliest_dispersion, maximise_shape
from linkwise.fitting.joint.surface import RowModel


def glm_model(design: Design, *, start: Floats | None = None, firth: bool = False, vcov: str = "model") -> FittedModel:
    """The kind of model that the design's family calls for."""
    family = design.family
    if not family.shape and not isinstance(family, Beta | BetaBinomial | GeneralizedPoisson):
        return (TweedieModel if isinstance(family, Tweedie) else GlmModel)(design, start=start, firth=firth, vcov=vcov)
    if firth:
        raise MethodError(f"firth=True is for the binomial and poisson families, not {family.name}. Leave it out.")
    return ShapeModel(design, start=start, vcov=vcov)


class ShapeModel(JointModel):
    """The deviances are those at the estimated shape, as in MASS."""

    title = GlmModel.title

    def __init__(self, design: Design, *, start: Floats | None = None, vcov: str = "model") -> None:
        _check_estimable(design)
        rows = RowModel(design.family, (design.rank,))
        super().__init__(design, rows, maximise_shape(rows, design.chunks, design.preview, start), vcov)

    @cached_property
    def deviance(self) -> float:  # type: ignore[override]
        surface = GlmSurface(self.optimum.chunks, self.family)
        return max(2 * surface.evaluate(self.params[: self.design.rank], None).loss, 0.0)

    @cached_property
    def path(self) -> list[tuple[Floats, float]]:  # type: ignore[override]
        solution = self.optimum.solution
        return [
            (params, 0.5 * self.deviance + (loss - solution.loss) * self.dispersion) for params, loss in solution.path
        ]

    @cached_property
    def null_deviance(self) -> float:
        return sums.null_deviance(self.design, self.family)

    def eta(self, chunk: Chunk) -> Floats:
        return limiting_eta(self.params, self.optimum.recession, chunk)

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        plain = isinstance(smaller, ShapeModel) or (isinstance(smaller, GlmModel) and not smaller.firth)
        return self.family.nests(smaller.family) if plain else None

    def unrepeated(self) -> Chunk:
        return self.design.unrepeated("A refit")

    def refit(self, y: Floats) -> ShapeModel:
        return ShapeModel(self.design.with_chunk(self.unrepeated().with_y(y)), vcov=self._vcov)

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.optimum.recession is not None:
            notes.append(separation_note(self))
        if self.optimum.flat is not None and self.family.walls:
            notes.append("A fitted mean is on the boundary of its range. Prefer profile intervals, or another link.")
        return notes


class TweedieModel(GlmModel):
    """With a fixed power this is an ordinary GLM, but its likelihood is at the maximum-likelihood dispersion."""

    @cached_property
    def log_likelihood(self) -> float:
        finite = self.optimum.chunks
        if not GlmSurface(finite, self.family).n_rows:
            return 0.0
        if self.deviance == 0 or self.df_resid <= 0:
            return math.inf
        dispersion = likeliest_dispersion(self.family, finite, self.params, self.deviance / self.design.n_rows)
        return sums.log_likelihood(self.design, self.family, self._eta, dispersion)


def _check_estimable(design: Design) -> None:
    family = design.family
    if not family.shape:
        return
    name = family.shape_names[0]
    if not family.discrete and design.n_rows <= design.rank:
        raise DataError(
            f"The model fits every row exactly, which leaves nothing to estimate {name} from. Use fewer terms."
        )
    if family.has_trials and max(design.chunks.map(_most_trials)) <= 1:
        raise DataError(
            "Every row is a single trial, and single trials cannot be overdispersed. Give cbind(successes, failures), "
            'or use family="binomial".'
        )
    if not family.has_trials and not GlmSurface(design.chunks, family).mean_response:
        raise DataError(
            f'Every response is zero, which says nothing about {name}. Use family="poisson" for an upper limit.'
        )


def _most_trials(chunk: Chunk) -> float:
    return 1.0 if chunk.response.trials is None else float(np.max(chunk.response.trials))
