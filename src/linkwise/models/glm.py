"""The fitter of generalized linear models."""

from typing import Any

import numpy as np

from linkwise.arrays import Floats, quiet
from linkwise.design.design import Design, survey
from linkwise.design.layout import Layout
from linkwise.errors import MethodError, OptionError, choose, explained
from linkwise.families import Family, Link
from linkwise.fitted.joint.shaped import glm_model
from linkwise.fitted.sandwich import KINDS
from linkwise.linalg.threads import blas_for
from linkwise.models.core import checked_coefficients
from linkwise.models.fit import Fit
from linkwise.models.fitters import read_arguments
lazy from linkwise.fitted.joint.zero import ZeroModel
lazy from linkwise.fitted.joint.zero_design import zero_designs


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
        start: The coefficients to start from.
        firth: Whether to use Firth's bias reduction.
    """
    parsed, source, chosen, roles = read_arguments(
        "glm",
        formula,
        data,
        family,
        link,
        weights=weights,
        frequency=frequency,
        offset=offset,
        exposure=exposure,
        cluster=cluster,
    )
    vcov = vcov if vcov == "model" else choose("vcov", vcov, KINDS)
    if zero is None:
        if hurdle:
            raise OptionError(
                'hurdle=True needs a formula for the zeros, such as zero="~ 1", or "~ ." for the same terms.'
            )
        sample = survey(parsed, source, roles)
        layout = Layout(parsed, sample)
        with blas_for(len(layout.names), sample.n_rows):
            design = Design(parsed, sample, chosen, layout)
            return Fit(glm_model(design, start=_working(start, design), firth=firth, vcov=vcov))
    if firth:
        raise MethodError("firth=True is for the binomial and poisson families without zero=. Leave one of them out.")
    designs = zero_designs(parsed, zero, source, roles, chosen)
    with blas_for(sum(design.rank for design in designs)):
        return Fit(ZeroModel(*designs, hurdle=bool(hurdle), start=_working(start, *designs), vcov=vcov))


def _working(start: Any, *designs: Design) -> Floats | None:
    """The user's starting coefficients, as the solver's."""
    if start is None:
        return None
    names = tuple(
        prefix + name for prefix, design in zip(("", "zero_"), designs, strict=False) for name in design.names
    )
    parts = np.split(checked_coefficients("start", start, names), [len(designs[0].names)])
    return np.concatenate(
        [design.coordinates.from_reported @ part for design, part in zip(designs, parts, strict=False)]
    )
