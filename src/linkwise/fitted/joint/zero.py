"""A fitted zero-inflated or hurdle model of counts."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from scipy import linalg, special

from linkwise.arrays import Floats, Ints
from linkwise.data.stores import Store
from linkwise.design.chunk import Chunk
from linkwise.design.design import Design
from linkwise.design.rows import Rows
from linkwise.errors import DataError, MethodError, choose, listing
from linkwise.families import LINKS
from linkwise.fitted.base import FittedModel, Settled, ZeroPart, refuse_options
from linkwise.fitted.estimands import EXPONENTIAL, IDENTITY, Estimands, LinearEstimands, Scale
from linkwise.fitted.glm import GlmModel
from linkwise.fitted.joint.base import JointModel
from linkwise.fitted.joint.shaped import ShapeModel
from linkwise.fitted.joint.zero_mean import ZeroMeans
from linkwise.fitted.limiting import limiting_eta
from linkwise.fitting.glm_surface import GlmSurface
from linkwise.fitting.joint.zero import maximise_zero
from linkwise.fitting.joint.zero_rows import ZeroChunk, ZeroRows, zero_side
from linkwise.formula.tree import Node
from linkwise.linalg.block import Block, Slot

PREFIX = "zero_"
_PARTS = ("mean", "count", "zero")
_PROBABILITY = Scale(LINKS["logit"])


class ZeroModel(JointModel):
    """There is no saturated model to measure from, so the deviance is -2 times the log-likelihood."""

    rows: ZeroRows

    def __init__(
        self, count: Design, zero: Design, *, hurdle: bool, start: Floats | None = None, vcov: str = "model"
    ) -> None:
        self.title, self.zero_design = "Hurdle model" if hurdle else "Zero-inflated model", zero
        if not GlmSurface(count.chunks, count.family).mean_response:
            raise DataError(
                'Every count is zero, so there is no count part to fit. Use family="poisson" without zero=.'
            )
        self.design = count
        if twins := set(count.names) & set(self.names[len(count.names) :]):
            raise DataError(f"Both parts would have a coefficient called {listing(sorted(twins))}. Rename that column.")
        rows = ZeroRows(count.family, (count.rank, zero.rank), hurdle)
        optimum, self._recessions = maximise_zero(rows, count.chunks, _preview(count), start)
        super().__init__(count, rows, optimum, vcov)
        self.deviance, self.path = 2 * optimum.solution.loss, optimum.solution.path
        self.df_resid = count.n_observations - len(self.params)

    @cached_property
    def null_deviance(self) -> float:
        """With only the intercept and offset of each part."""
        widths = tuple(int(design.formula.intercept) for _, design in self.designs)
        rows = replace(self.rows, widths=widths)
        chunks = self.design.chunks.transformed(partial(_intercepts, widths))
        return 2 * maximise_zero(rows, chunks).joint.solution.loss

    @property
    def designs(self) -> list[tuple[str, Design]]:
        return [("", self.design), (PREFIX, self.zero_design)]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(prefix + name for prefix, design in self.designs for name in design.names)

    @property
    def tabled(self) -> Ints:
        return np.arange(len(self.names))

    @cached_property
    def coefficients(self) -> LinearEstimands:
        parts = [design.coordinates for _, design in self.designs]
        aliased = np.concatenate([part.aliased for part in parts])
        return LinearEstimands(linalg.block_diag(*(part.to_reported for part in parts)), estimable=~aliased)

    def settle(self, estimands: Estimands) -> Settled:
        values, irregular = super().settle(estimands)
        if irregular is None or estimands.is_linear or not self._zeros_only_vanish:
            return Settled(values, irregular)
        # Where extra zeros vanish, the count part alone carries the uncertainty of a mean.
        irregular = irregular & ~(np.isfinite(values) & (estimands.variances(self.params, self.covariance) > 1e-24))
        return Settled(values, irregular if irregular.any() else None)

    @cached_property
    def _zeros_only_vanish(self) -> bool:
        return not self.rows.hurdle and self._recessions[0] is None and self._greatest_odds < 30

    @cached_property
    def _greatest_odds(self) -> float:
        return max(self.design.chunks.map(partial(_greatest_odds, self.rows, self.params)))

    def boundary_parameters(self, smaller: FittedModel) -> int | None:
        if isinstance(smaller, ZeroModel):
            return self.family.nests(smaller.family) if smaller.rows.hurdle == self.rows.hurdle else None
        plain = isinstance(smaller, ShapeModel) or (isinstance(smaller, GlmModel) and not smaller.firth)
        if not plain or self.rows.hurdle or (count := self.family.nests(smaller.family)) is None:
            return None
        if self.zero_design.formula.terms or not self.zero_design.formula.intercept:
            raise MethodError(
                "Without extra zeros the zero part's slopes mean nothing, so this likelihood ratio has no chi-square "
                'distribution. Test against zero="~ 1" first, or compare the aic.'
            )
        return count + 1

    # New rows.

    @property
    def predictors(self) -> list[Node]:
        zero = self.zero_design
        return list(
            {node.label: node for node in (*super().predictors, *zero.formula.variables, *zero.offsets)}.values()
        )

    def predictor(self, rows: Rows, scale: Literal["response", "link"], **options: Any) -> Estimands:
        """`part` is "mean" for the overall mean, "count" or "zero". The link scale's default is the count's."""
        part = choose("part", options.pop("part", "mean" if scale == "response" else "count"), _PARTS)
        refuse_options(self, options)
        if part == "mean":
            found: Estimands = ZeroMeans(self.rows, _linear(self.design, rows), _linear(self.zero_design, rows))
            found.scale = EXPONENTIAL if scale == "response" else IDENTITY
        elif part == "count":
            found = super().predictor(rows, scale)
        else:
            found = _linear(self.zero_design, rows, self.design.rank)
            found.scale = _PROBABILITY if scale == "response" else IDENTITY
        if self.optimum.flat is not None:
            known = ~np.isnan(self.settle(found).values)
            found.estimable = known if found.estimable is None else known & found.estimable
        return found

    def zero_part(self, rows: Rows) -> ZeroPart:
        return ZeroPart(self.predictor(rows, "response", part="zero"), self.rows.hurdle)

    # The rows of the data.

    def eta(self, chunk: Chunk) -> Floats:
        return limiting_eta(self.params, self._recessions[0], chunk)

    def fitted_means(self) -> Floats:
        rows = self.design.sample.rows("fitted()")
        logs = [self.settle(self.predictor(part, "response")).values for part in self.design.parts(rows)]
        return np.exp(np.concatenate(logs))

    def unrepeated(self) -> Chunk:
        return ZeroChunk.of(self.design.unrepeated("A refit"), self.zero_design.unrepeated("A refit"))

    def simulate(self, rng: np.random.Generator, count: int) -> Floats:
        chunk = self.unrepeated()
        zero = special.expit(self.rows.log_odds(self.params, chunk))
        mu = np.broadcast_to(np.exp(np.clip(self.rows.eta(self.params, chunk), -25, 40)), (count, len(zero)))
        y, is_zero = self.family.sample(rng, mu), rng.random(mu.shape) < zero
        if self.rows.hurdle and (again := (y == 0) & ~is_zero).any():
            none = self.family.cdf(0.0, mu[again])
            levels = np.minimum(none + (1 - none) * rng.random(len(none)), 1 - 1e-15)
            y[again] = np.maximum(self.family.quantile(levels, mu[again]), 1)
        return np.where(is_zero, 0.0, y)

    def refit(self, y: Floats) -> ZeroModel:
        chunk = self.unrepeated().with_y(y)
        designs = self.design.with_chunk(chunk), self.zero_design.with_chunk(zero_side(chunk).with_y(y))
        return ZeroModel(*designs, hurdle=self.rows.hurdle, vcov=self._vcov)

    def notes(self) -> list[str]:
        which = (
            "a zero; the others are for the count before its zeros are cut off" if self.rows.hurdle else "an extra zero"
        )
        notes = [f"The {PREFIX} coefficients are for the log odds of {which}.", *super().notes()]
        values, irregular = self.settle(self.coefficients)
        if irregular is None:
            return notes
        if not self.rows.hurdle and self._greatest_odds < -30:
            notes.append(
                "The best probability of an extra zero is 0, on its boundary: the count part explains all the zeros, "
                "so the fit is the one without zero=."
            )
        named = [name for name, value in zip(self.names, values, strict=True) if not math.isfinite(value)]
        notes.append(
            f"There is no finite estimate for {listing(named)}, as some rows have a mean or a probability at the very "
            "end of its range (separation). See confint() for the limits that the data do give."
        )
        return notes


def _greatest_odds(rows: ZeroRows, params: Floats, chunk: Chunk) -> float:
    return float(rows.log_odds(params, chunk).max())


def _linear(design: Design, rows: Rows, skipped: int = 0) -> LinearEstimands:
    """A design's linear predictor, whose coefficients come after `skipped` others."""
    _, x, offset, estimable = design.encode(rows)
    if skipped:
        # An empty slot stands for the other coefficients, so that they take no memory.
        dense, slots = x.parts
        codes = np.zeros(x.n_rows, dtype=np.int32)
        own = [Slot(1, codes, column) for column in dense.T]
        x = Block(dense[:, :0], [Slot(skipped, codes + skipped), *own, *slots])
    return LinearEstimands(x, offset, estimable=estimable)


def _intercepts(widths: tuple[int, ...], chunk: Chunk) -> Chunk:
    count, zero = (Block(np.ones((chunk.x.n_rows, width))) for width in widths)
    return ZeroChunk.of(chunk.with_x(count), zero_side(chunk).with_x(zero))


def _preview(design: Design) -> Store[Chunk] | None:
    """The design's own would join its chunks, and so lose their zero part."""
    return None if design.n_rows < 50_000 else design.chunks.transformed(_thinned)


def _thinned(chunk: Chunk) -> Chunk:
    return chunk.take(slice(None, None, 17))
