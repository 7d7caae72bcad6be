"""The fitter of generalized linear models."""

from typing import Any

from linkwise.arrays import quiet
from linkwise.design.design import Design, survey
from linkwise.errors import choose
from linkwise.families import Family, Link
from linkwise.fitted.glm import GlmModel
from linkwise.fitted.sandwich import KINDS
from linkwise.models.core import checked_coefficients
from linkwise.models.fit import Fit
from linkwise.models.fitters import read_arguments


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
        start: The coefficients to start from.
        firth: Whether to use Firth's bias reduction.
    """
    parsed, source, chosen, roles = read_arguments(
        "glm", formula, data, family, link, weights=weights, frequency=frequency, offset=offset, exposure=exposure, cluster=cluster
    )
    design = Design(parsed, survey(parsed, source, roles), chosen)
    if start is not None:
        start = design.coordinates.from_reported @ checked_coefficients("start", start, design.names)
    return Fit(GlmModel(design, start=start, firth=firth, vcov=vcov if vcov == "model" else choose("vcov", vcov, KINDS)))
