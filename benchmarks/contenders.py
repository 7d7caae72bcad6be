"""How each Python package does each task. `setup(job, table)` is not timed, and gives the function that is."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.jobs import Job

CHECKED_ROWS = 200


class Answer(NamedTuple):
    values: Any
    errors: Any = ()


Run = Callable[[], Answer | Callable[[], Answer]]
"""Gives the answer, or an untimed function that puts it in a form that can be compared."""


def _predictors(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name[0] in "xg"]


def ours(fitter: str, job: Job, table: pd.DataFrame, **options: Any) -> Run:
    import linkwise as lw

    def run() -> Answer | Callable[[], Answer]:
        fit = getattr(lw, fitter)(job.formula, table, job.family, **options)
        answer = Answer(fit.coef, fit.se)
        return partial(_our_curve, fit, table) if fitter == "gam" else answer

    return run


def _our_curve(fit: Any, table: pd.DataFrame) -> Answer:
    curve = fit.predict(table[:CHECKED_ROWS], scale="link")
    return Answer(curve["estimate"], curve["std_error"])


def our_limits(job: Job, table: pd.DataFrame, **options: Any) -> Run:
    import linkwise as lw

    def run() -> Answer:
        fit = lw.glm(job.formula, table, job.family)
        limits = fit.confint(**options)
        return Answer(np.concatenate([limits["conf_low"], limits["conf_high"]]), np.tile(fit.se, 2))

    return run


def our_intervals(job: Job, table: pd.DataFrame) -> Run:
    import linkwise as lw

    fit = lw.glm(job.formula, table, job.family)

    def run() -> Answer:
        limits = fit.predict_interval(table)[:CHECKED_ROWS]
        spread = np.sqrt(np.maximum(limits["estimate"], 1))
        return Answer(np.concatenate([limits["pred_low"], limits["pred_high"]]), np.tile(spread, 2))

    return run


def scipy_intervals(job: Job, table: pd.DataFrame) -> Run:
    from scipy.stats import poisson

    import linkwise as lw

    means = lw.glm(job.formula, table, job.family).fitted()
    return lambda: Answer(np.concatenate([poisson.ppf(share, means)[:CHECKED_ROWS] for share in (0.025, 0.975)]))


def glum(job: Job, table: pd.DataFrame) -> Run:
    from glum import GeneralizedLinearRegressor

    def run() -> Answer:
        # Given the columns themselves, it keeps factors as codes and has no formula to read.
        x, y, offset = table[_predictors(table)], table["y"], table.get("log_years")
        model = GeneralizedLinearRegressor(family=job.family, alpha=0, drop_first=True).fit(x, y, offset=offset)
        errors = model.std_errors(x, y, offset=offset, dispersion=1.0, robust=False, expected_information=True)
        return Answer(np.append(model.intercept_, model.coef_), errors)

    return run


def scikit_learn(job: Job, table: pd.DataFrame) -> Run:
    from sklearn.linear_model import LogisticRegression

    def run() -> Answer:
        x = table[_predictors(table)].to_numpy()
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6).fit(x, table["y"])
        # It has no standard errors, so they are made the quickest way that NumPy offers.
        roots = np.sqrt(model.predict_proba(x).prod(axis=1))
        scaled = x * roots[:, None]
        edge = roots @ scaled
        information = np.block([[roots @ roots, edge], [edge[:, None], scaled.T @ scaled]])
        return Answer(np.append(model.intercept_, model.coef_), np.sqrt(np.linalg.inv(information).diagonal()))

    return run


def rustystats(job: Job, table: pd.DataFrame) -> Run:
    import polars as pl
    import rustystats

    terms = {name: {"type": "linear" if name[0] == "x" else "categorical"} for name in _predictors(table)}
    offset = "log_years" if "log_years" in table else None
    native = pl.from_pandas(table)  # It reads only polars, and is not charged for the conversion.

    def run() -> Answer:
        fit = rustystats.glm_dict("y", terms, native, family=job.family, offset=offset).fit()
        return Answer(fit.params, fit.bse())

    return run


def statsmodels(job: Job, table: pd.DataFrame) -> Run:
    import statsmodels.api as sm

    def run() -> Answer:
        fit = sm.GLM.from_formula(job.formula, table, family=sm.families.Binomial()).fit()
        return Answer(fit.params, fit.bse)

    return run


def glmm(job: Job, table: pd.DataFrame, **options: Any) -> Run:
    import glmm

    def run() -> Answer:
        fit = glmm.fit(table, job.formula, job.family, **options)
        return Answer(fit.beta, fit.se)

    return run


def mgcv_rust(job: Job, table: pd.DataFrame) -> Run:
    from mgcv_rust import Gam

    def run() -> Callable[[], Answer]:
        x = table[_predictors(table)]
        model = Gam(family=job.family, method="REML", k_default=10).fit(x, table["y"])
        np.sqrt(model.vcov_.diagonal())
        return lambda: Answer(model.predict(x[:CHECKED_ROWS], scale="link"))

    return run


_STATSMODELS_SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
from statsmodels.genmod.families import Binomial
fit = smf.glm(sys.argv[2], pandas.read_csv(sys.argv[1]), family=Binomial()).fit()
table = fit.conf_int().assign(estimate=fit.params, std_error=fit.bse)
print('{"coefficients": %s}' % table.to_json(orient="records"))
"""


def command(program: list[str], options: list[str], is_compiled: bool, job: Job, table: pd.DataFrame) -> Run:
    """Workers run in a temporary folder, so the files go there."""
    table.to_csv("rows.csv", index=False)
    uncompiled = {"PYTHONPYCACHEPREFIX": str(Path("no-bytecode").absolute()), "PYTHONDONTWRITEBYTECODE": "1"}
    environment = {name: value for name, value in os.environ.items() if name not in uncompiled}
    environment |= {} if is_compiled else uncompiled

    def run() -> Answer:
        line = [sys.executable, *program, "rows.csv", job.formula, *options]
        rows = json.loads(subprocess.check_output(line, env=environment))["coefficients"]
        return Answer([row["estimate"] for row in rows], [row["std_error"] for row in rows])

    return run


_our_command = partial(command, ["-m", "linkwise", "fit"], ["--family", "binomial", "--format", "json"])
_their_command = partial(command, ["-c", _STATSMODELS_SCRIPT], [])

SETUPS: dict[tuple[str, str], Callable[[Job, pd.DataFrame], Run]] = {
    ("linkwise", "glm"): partial(ours, "glm"),
    ("linkwise", "gam"): partial(ours, "gam"),
    ("linkwise", "laplace"): partial(ours, "glmm", quadrature=1),
    ("linkwise", "quadrature"): partial(ours, "glmm"),
    ("linkwise", "zero"): partial(ours, "glmm", zero="~ x0", quadrature=1),
    ("linkwise", "profiles"): our_limits,
    ("linkwise", "bootstrap"): partial(our_limits, method="bootstrap", replicates=2000, seed=1),
    ("linkwise", "intervals"): our_intervals,
    ("linkwise", "command"): partial(_our_command, True),
    ("linkwise", "uncompiled"): partial(_our_command, False),
    ("glmm", "glm"): glmm,
    ("glmm", "laplace"): glmm,
    ("glmm", "quadrature"): partial(glmm, nagq=7),
    ("glum", "glm"): glum,
    ("mgcv-rust", "gam"): mgcv_rust,
    ("rustystats", "glm"): rustystats,
    ("scikit-learn", "glm"): scikit_learn,
    ("scipy", "intervals"): scipy_intervals,
    ("statsmodels", "glm"): statsmodels,
    ("statsmodels", "command"): partial(_their_command, True),
    ("statsmodels", "uncompiled"): partial(_their_command, False),
}
"""By contender and task. Any other pair is in contenders.R."""
