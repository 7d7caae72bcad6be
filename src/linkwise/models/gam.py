"""The fitter of generalized additive models."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linkwise.arrays import Floats, quiet
from linkwise.errors import OptionError, choose, explained
from linkwise.families import Family, Link
from linkwise.fitted.additive.optimum import METHODS, Settings
from linkwise.fitted.additive.structure import Structure
from linkwise.inference.smooths.summary import DescribedAdditiveModel
from linkwise.linalg.threads import blas_for, single_threaded_blas
from linkwise.models.fitters import read_arguments
from linkwise.models.gam_fit import GamFit

__all__ = ["GamFit", "gam"]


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
    method: str = "REML",
    select: bool = False,
    knots: Mapping[str, Any] | None = None,
    sp: float | Sequence[float] | Floats | None = None,
    gamma: float = 1.0,
) -> GamFit:
    """Fits a generalized additive model, and chooses how smooth each of its smooths is.

    Args:
        formula: As in mgcv, such as "y ~ s(age, k = 6) + te(lon, lat) + size + (1 | site)".
        data: A pandas, polars or pyarrow table, a dict of columns, or the path of a CSV, TSV, xlsx or Parquet file.
        family: A name or an `lw.families` object.
        link: Its name, if not the family's usual one.
        weights: Precisions, or the trials of a binomial proportion. This and the next three are a column or an array.
        frequency: How many identical rows each row stands for.
        offset: Added to the linear predictor.
        exposure: Its log is added to the linear predictor.
        method: "REML", "ML" or "GCV", which is UBRE if the family's dispersion is known.
        select: Whether each smooth's straight part is penalised too, so that it can shrink to nothing.
        knots: By covariate, such as {"month": [0.5, 12.5]} for the ends of a cycle.
        sp: A smoothing parameter for each penalty, in the formula's order. A negative one is estimated.
        gamma: Above one, gives smoother fits, as if there were n / gamma rows.
    """
    if isinstance(gamma, bool) or not isinstance(gamma, numbers.Real) or not 0 < float(gamma) < math.inf:
        raise OptionError(f"gamma={gamma!r} must be a number above zero, such as 1.4.")
    if not isinstance(select, bool | np.bool_):
        raise OptionError(f"select={select!r} must be True or False.")
    if not isinstance(knots, Mapping | None):
        raise OptionError('knots= must be a dict of knots by covariate, such as {"month": [0.5, 12.5]}.')
    settings = Settings(choose("method", "GCV" if method in ("GCV.Cp", "UBRE") else method, METHODS), float(gamma))
    parsed, source, chosen, roles = read_arguments(
        "gam", formula, data, family, link, weights=weights, frequency=frequency, offset=offset, exposure=exposure
    )
    places = {name: _numbers("knots", values) for name, values in (knots or {}).items()}
    with single_threaded_blas():
        structure = Structure.learn(
            parsed, source, chosen, roles, places, select, None if sp is None else _numbers("sp", sp)
        )
    with blas_for(structure.design.rank):
        return GamFit(DescribedAdditiveModel(structure, settings))


def _numbers(argument: str, values: Any) -> Floats:
    try:
        return np.array(values, dtype=float).ravel()
    except TypeError, ValueError:
        raise OptionError(f"{argument}= must hold numbers, not {values!r}.") from None
