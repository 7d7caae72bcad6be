"""The fitter of generalized linear mixed models, and what only its fits offer."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from linkwise import limits
from linkwise.arrays import quiet
from linkwise.data.frame import Frame
from linkwise.data.sources import Source
from linkwise.design.design import Design, survey
from linkwise.design.random import RandomTerm, bar_variables, random_terms, read_bars
from linkwise.design.roles import Roles
from linkwise.design.sample import Variables
from linkwise.design.units import unitless
from linkwise.errors import MethodError, OptionError, explained, explained_methods
from linkwise.families import Family, Link
from linkwise.formula.model import Formula
from linkwise.inference.averages import Averages
from linkwise.inference.grids import group_columns
from linkwise.inference.intervals import Request, interval_table
from linkwise.inference.reference import checked_level, critical_value
from linkwise.inference.wald import symmetric
from linkwise.models.computing import computing
from linkwise.models.core import as_list, checked_coefficients
from linkwise.models.fitters import read_arguments
from linkwise.models.showing_groups import ShowingGroups
lazy from linkwise.fitted.mixed.checks import refuse_quasi
lazy from linkwise.fitted.mixed.estimation import Method
lazy from linkwise.fitted.mixed.model import MixedModel
lazy from linkwise.fitted.mixed.shares import intraclass_correlations


@explained_methods
class GlmmFit(ShowingGroups):
    """A fitted mixed model. `coef` holds the fixed effects, and `auxiliary` the SDs and correlations."""

    _model: MixedModel

    @property
    def quadrature(self) -> int:
        """The number of quadrature points that was used. 1 is Laplace's method, which is exact for a Gaussian model."""
        return self._model.optimum.points

    @property
    def reml(self) -> bool:
        """Whether the variances are REML estimates, and `loglik` the restricted log-likelihood."""
        return self._model.method.reml

    @computing
    def random_effects(self, level: float = 0.95) -> Any:
        """The conditional mode of each effect at each level of its group, with a normal interval.

        `std_error` is the conditional standard deviation at the estimated parameters, as lme4 gives it. For a group's
        own mean, with the uncertainty of the fixed effects too, use `predict`.
        """
        table = self._model.modes.table()
        low, high = symmetric(table["estimate"], table["std_error"], critical_value(checked_level(level), np.inf))
        return self._table(table | {"conf_low": low, "conf_high": high})

    @computing
    def variance_components(
        self, level: float = 0.95, method: str = "profile", replicates: int = 2000, seed: int | None = 0
    ) -> Any:
        """The SDs and correlations of the random effects, and any parameter of the family, with intervals.

        `method` is "profile", "wald" (on the scale of log SD and Fisher's z) or "bootstrap".
        """
        model = self._model
        request = Request.of(model, level, method, replicates, seed)
        rows = [interval_table(model, one, request) for one in model.auxiliary.values()]
        return self._table(
            {"term": list(model.auxiliary)} | {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        )

    @computing
    def icc(self, level: float = 0.95, method: str = "profile", replicates: int = 2000, seed: int | None = 0) -> Any:
        """The intraclass correlation: each grouping factor's share of the variance that the fixed effects leave.

        It is on the scale of the linear predictor, where a binary response has the variance of its latent variable
        (pi^2 / 3 for the logit). Random slopes count by their mean variance over the rows. With several factors,
        the last row, "(all)", is their sum. `method` is "profile", "wald" or "bootstrap".
        """
        model = self._model
        groups, shares = intraclass_correlations(model.problem, model.optimum.parameters)
        return self._table(
            {"group": groups} | interval_table(model, shares, Request.of(model, level, method, replicates, seed))
        )

    def _averages(self, by: Any, at: Mapping[str, Any] | None, average: str, options: dict[str, Any]) -> Averages:
        # The data's own rows name their groups, but a mean or a slope is about a group only if it is asked by group.
        is_by_group = set(group_columns(self._model)) & {*as_list(by), *(at if isinstance(at, Mapping) else ())}
        group = options.get("group") or ("known" if is_by_group else "typical")
        return super()._averages(by, at, average, options | {"group": group})


@explained
@quiet
def glmm(
    formula: str,
    data: Any,
    family: Family | type[Family] | str = "gaussian",
    *,
    link: Link | str | None = None,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    exposure: Any = None,
    quadrature: int | None = None,
    reml: bool = True,
    start: Any = None,
) -> GlmmFit:
    """Fits a generalized linear mixed model.

    Args:
        formula: As in lme4, such as "y ~ x + (1 + x | subject) + (1 | school/class)". (x || g) has no correlations.
        data: A pandas, polars or pyarrow table, a dict of columns, or the path of a CSV, TSV, xlsx or Parquet file.
        family: A name or an `lw.families` object. It must have a likelihood, so not a quasi family.
        link: Its name, if not the family's usual one.
        weights: Precisions, or the trials of a binomial proportion. This and the next three are a column or an array.
        frequency: How many identical rows, of the same groups, each row stands for.
        offset: Added to the linear predictor.
        exposure: Its log is added to the linear predictor.
        quadrature: The number of adaptive Gauss-Hermite points; 1 is Laplace's method. By default, as many as
            accuracy needs if the model has one scalar random effect, and otherwise 1.
        reml: Whether a Gaussian model with the identity link is fitted by REML. Any other is by maximum likelihood.
        start: The fixed effects to start from.
    """
    parsed, source, chosen, roles = read_arguments(
        "glmm", formula, data, family, link, weights=weights, frequency=frequency, offset=offset, exposure=exposure
    )
    if not isinstance(reml, bool | np.bool_):
        raise OptionError(f"reml={reml!r} must be True or False.")
    refuse_quasi(chosen)
    bars = read_bars(parsed)
    also = bar_variables(bars)
    design = unitless(Design(parsed, survey(parsed, _in_memory(source, parsed, roles, also), roles, also), chosen))
    terms = random_terms(bars, design)
    is_normal = chosen.name == "gaussian" and chosen.canonical
    method = Method(bool(reml) and is_normal, _points(quadrature, terms, is_normal))
    if start is not None:
        start = design.coordinates.from_reported @ checked_coefficients("start", start, design.names)
    return GlmmFit(MixedModel.fit(design, terms, method, start))


def _in_memory(source: Source, formula: Formula, roles: Roles, also: Variables) -> Frame:
    """A wide file may still be small in the columns that the model reads."""
    if not isinstance(source, Frame):
        nodes = [formula.response, *formula.variables, *formula.offsets, *roles.numeric, *also.free, *also.factors]
        read = {name.name for node in nodes if node is not None for name in node.names}
        source = source.narrowed([name for name in source.names if name in read])
    if not isinstance(source, Frame):
        raise MethodError(
            "lw.glmm needs every row in memory, and cannot fit streamed or distributed data. "
            "Collect the columns that the model uses into a table first."
        )
    return source


def _points(quadrature: object, terms: list[RandomTerm], is_normal: bool) -> int | None:
    is_scalar = sum(term.width for term in terms) == 1
    if quadrature is None:
        return None if is_scalar and not is_normal else 1
    if isinstance(quadrature, bool) or not isinstance(quadrature, numbers.Integral) or int(quadrature) < 1:
        raise OptionError(f"quadrature={quadrature!r} must be a whole number of points, 1 (Laplace's method) or more.")
    limits.QUADRATURE.check(int(quadrature))
    if int(quadrature) > 1 and not is_scalar and not is_normal:
        raise OptionError(
            f"quadrature={quadrature} needs a model with one scalar random effect, such as (1 | group). "
            "Leave it out to use Laplace's method."
        )
    return 1 if is_normal else int(quadrature)
