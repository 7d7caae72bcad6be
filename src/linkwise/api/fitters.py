"""The three fitters. The formulas decide the estimator: mgcv's with a smooth, and lme4's with random terms alone."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from linkwise.api.arguments import Arguments, flag, read_arguments, read_smooth_options, working_start
from linkwise.api.fit import Fit
from linkwise.arrays import Floats, quiet
from linkwise.design.build import model_frame
from linkwise.errors import OptionError, choose, explained
from linkwise.families import Family, Link
from linkwise.results.estimators import additive_model, mixed_model, plain_model
from linkwise.results.sandwich import KINDS
lazy from linkwise.estimation.mixed.identifiability import refuse_quasi


@explained
@quiet
def glm(
    formula: str,
    data: Any,
    family: Family | type[Family] | str = "gaussian",
    *,
    link: Link | str | None = None,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    exposure: Any = None,
    vcov: str = "model",
    cluster: Any = None,
    zero: str | None = None,
    hurdle: bool = False,
    dispersion: str | None = None,
    start: Any = None,
    firth: bool = False,
) -> Fit:
    """Fits a generalized linear model.

    Args:
        formula: As in R, such as "cbind(damage, 6 - damage) ~ temp".
        data: A pandas, polars or pyarrow table, a dict of columns, or the path of a CSV, TSV, xlsx or Parquet file.
        family: A name or an `lw.families` object.
        link: Its name, if not the family's usual one.
        weights: Precisions, or the trials of a binomial proportion. This and the next three are a column or an array.
        frequency: How many identical rows each row stands for.
        offset: Added to the linear predictor.
        exposure: Its log is added to the linear predictor.
        vcov: "model", or "HC0" to "HC3" for robust standard errors.
        cluster: The column whose groups are independent of each other, for clustered standard errors.
        zero: A one-sided formula, such as "~ x", for the log odds of an extra zero in counts. "~ ." repeats the terms.
        hurdle: Whether `zero` is for the log odds of any zero, with the counts above zero modelled on their own.
        dispersion: A one-sided formula for the log of a Gaussian's SD, a negative binomial's theta, and so on.
        start: The coefficients to start from.
        firth: Whether to use Firth's bias reduction.
    """
    roles = {"weights": weights, "frequency": frequency, "offset": offset, "exposure": exposure, "cluster": cluster}
    given = read_arguments("glm", formula, data, family, link, zero=zero, hurdle=hurdle, dispersion=dispersion, **roles)
    vcov = vcov if vcov == "model" else choose("vcov", vcov, KINDS)
    frame = model_frame(*given)
    return Fit(plain_model(frame, working_start(start, frame.spec), firth, vcov))


@explained
@quiet
def gam(
    formula: str,
    data: Any,
    family: Family | type[Family] | str = "gaussian",
    *,
    link: Link | str | None = None,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    exposure: Any = None,
    zero: str | None = None,
    hurdle: bool = False,
    dispersion: str | None = None,
    method: str = "REML",
    select: bool = False,
    knots: Mapping[str, Any] | None = None,
    sp: float | Sequence[float] | Floats | None = None,
    gamma: float = 1.0,
) -> Fit:
    """Fits a generalized additive model, and chooses how smooth each of its smooths is.

    The arguments up to `dispersion` are those of `glm`, and each formula may hold smooths and random terms.

    Args:
        formula: As in mgcv, such as "y ~ s(age, k = 6) + te(lon, lat) + size + (1 | site)".
        method: "REML", "ML" or "GCV", which is UBRE if the family's dispersion is known.
        select: Whether each smooth's straight part is penalised too, so that it can shrink to nothing.
        knots: By covariate, such as {"month": [0.5, 12.5]} for the ends of a cycle.
        sp: A smoothing parameter for each penalty, in the formula's order. A negative one is estimated.
        gamma: Above one, gives smoother fits, as if there were n / gamma rows.
    """
    if isinstance(gamma, bool) or not isinstance(gamma, numbers.Real) or not 0 < float(gamma) < math.inf:
        raise OptionError(f"gamma={gamma!r} must be a number above zero, such as 1.4.")
    method = choose("method", "GCV" if method in ("GCV.Cp", "UBRE") else method, ("REML", "ML", "GCV"))
    options = read_smooth_options(select, knots, sp, method)
    roles = {"weights": weights, "frequency": frequency, "offset": offset, "exposure": exposure}
    given = read_arguments("gam", formula, data, family, link, zero=zero, hurdle=hurdle, dispersion=dispersion, **roles)
    if given.fitter != "glmm":
        return Fit(additive_model(model_frame(*given, options), method, float(gamma)))
    if method == "GCV" or select or knots or sp is not None or gamma != 1:
        raise OptionError(
            'method="GCV", select=, knots=, sp= and gamma= are about smooths, and this model has only random terms. '
            'Leave them out, or write the term as s(group, bs = "re").'
        )
    return _mixed(given, method == "REML", None, None)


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
    zero: str | None = None,
    hurdle: bool = False,
    dispersion: str | None = None,
    quadrature: int | None = None,
    reml: bool = True,
    start: Any = None,
) -> Fit:
    """Fits a generalized linear mixed model.

    The arguments up to `dispersion` are those of `glm`, and each formula may hold random terms and smooths. With a
    smooth, the fit is that of `gam`.

    Args:
        formula: As in lme4, such as "y ~ x + (1 + x | subject) + (1 | school/class)". (x || g) has no correlations.
        quadrature: The number of adaptive Gauss-Hermite points; 1 is Laplace's method. By default, as many as
            accuracy needs if the model has one scalar random effect, and otherwise 1.
        reml: Whether to use REML for a Gaussian model with the identity link, or for one with smooths. Any other is
            fitted by maximum likelihood.
        start: The fixed effects to start from.
    """
    roles = {"weights": weights, "frequency": frequency, "offset": offset, "exposure": exposure}
    given = read_arguments(
        "glmm", formula, data, family, link, zero=zero, hurdle=hurdle, dispersion=dispersion, **roles
    )
    reml = flag("reml", reml)
    if given.fitter == "glmm":
        return _mixed(given, reml, quadrature, start)
    if quadrature not in (None, 1) or start is not None:
        raise OptionError(
            "With smooths, random effects are integrated by Laplace's method, and the fit finds its own start. "
            "Leave out quadrature= and start=."
        )
    return Fit(additive_model(model_frame(*given), "REML" if reml else "ML", 1.0))


def _mixed(given: Arguments, reml: bool, quadrature: object, start: object) -> Fit:
    refuse_quasi(given.family)
    frame = model_frame(*given)
    return Fit(mixed_model(frame, reml, quadrature, working_start(start, frame.spec)))
