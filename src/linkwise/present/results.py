"""The words and layout of result tables, for the command line and the report."""

from collections.abc import Sequence

from linkwise.data.tables import Table
from linkwise.present import numbers
from linkwise.present.document import Grid, grid
from linkwise.results.base import FittedModel

INTERVALS = frozendict(
    {
        "wald": "Wald",
        "delta": "delta method",
        "integrated": "integrated over the variances",
        "profile": "profile likelihood",
        "rstar": "profile likelihood with the r* correction",
        "bootstrap": "parametric bootstrap",
    }
)
TESTS = frozendict(
    {
        "lr": "likelihood ratio",
        "wald": "Wald",
        "score": "score",
        "integrated": "integrated over the variances",
        "rstar": "r*",
    }
)
_RATIOS = frozendict({"logit": "Odds ratio", "cloglog": "Hazard ratio"})


def intervals_caption(level: float, method: str) -> str:
    return f"{numbers.percent(level)} confidence intervals ({INTERVALS[method]})"


def limit_headings(level: float) -> dict[str, str]:
    low, high = f"Lower {numbers.percent(level)}", f"Upper {numbers.percent(level)}"
    return {"conf_low": low, "conf_high": high, "pred_low": low, "pred_high": high}


def ratio_name(model: FittedModel) -> str | None:
    """What an exponentiated coefficient is, if it is anything."""
    family = model.family
    if len(model.spec.predictors) > 1:
        # Each linear predictor's coefficients give ratios of a different thing.
        return "Ratio" if family.link.name in ("log", *_RATIOS) else None
    if family.link.name != "log":
        return _RATIOS.get(family.link.name)
    is_count = family.discrete or family.name == "quasipoisson"
    return "Risk ratio" if family.has_trials else "Rate ratio" if is_count else "Ratio of means"


def tests_grid(caption: str, table: Table, method: str, footnotes: Sequence[str] = ()) -> Grid:
    is_f = "df_resid" in table
    return grid(
        f"{caption} ({TESTS[method]})",
        table,
        {"statistic": "F" if is_f else "Chisq"},
        footnotes,
        hidden=["signed_root"],
    ).starred(table)
