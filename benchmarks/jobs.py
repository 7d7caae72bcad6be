"""What is timed, against whom, and how many times as fast linkwise aims to be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd

from benchmarks import data


@dataclass(frozen=True)
class Job:
    title: str
    task: str
    """Which function of each contender does the job."""
    rows: int
    generate: Callable[[int], pd.DataFrame]
    formula: str
    family: str
    target: float
    peers: tuple[str, ...]
    slow_peers: tuple[str, ...] = ()
    """Those that take over ten seconds."""
    tolerance: float = 0.05
    """How far a peer's answers may be from ours, in standard errors."""
    unlike: tuple[str, ...] = ()
    """The peers that fit a slightly different model, so that their answers are shown but need not agree."""

    def table(self, scale: float) -> pd.DataFrame:
        return self.generate(max(round(self.rows * scale), min(self.rows, 1000)))


def additive(count: int, *others: str, term: str = "x{}") -> str:
    return "y ~ " + " + ".join([*map(term.format, range(count)), *others])


def _logistic(title: str, task: str, rows: int, count: int, *rest: object, **options: object) -> Job:
    return Job(title, task, rows, partial(data.logistic, count=count), additive(count), "binomial", *rest, **options)


def _gam(title: str, rows: int, basis: str, *rest: object) -> Job:
    formula = additive(4, term=f's(x{{}}, bs = "{basis}")')
    # The peers round covariates, place knots or stop their search in ways of their own.
    # bam also builds a thin plate basis on other knots than gam does, which changes the space of curves.
    unlike = ("bam",) if basis == "tp" else ()
    return Job(title, "gam", rows, data.wiggly, formula, "poisson", *rest, tolerance=0.5, unlike=unlike)


def _glmm(title: str, task: str, rows: int, rows_per_group: tuple[int, ...], *rest: object) -> Job:
    formula = additive(3, *(f"(1 | g{at})" for at in range(len(rows_per_group))))
    return Job(title, task, rows, partial(data.grouped, rows_per_group=rows_per_group), formula, "binomial", *rest)


def _intervals(title: str, mean: float) -> Job:
    generate, formula = partial(data.positive, count=3, mean=mean), additive(3, "offset(log_years)")
    # Here the unit is the larger of one count and the count's SD: plug-in limits leave out the mean's uncertainty.
    return Job(title, "intervals", 100_000, generate, formula, "poisson", 0.2, ("scipy",), tolerance=1.0)


JOBS = {
    "logistic-small": _logistic(
        "logistic, 100 x 3", "glm", 100, 3, 2, ("glmm", "glum", "rustystats", "statsmodels", "R")
    ),
    "logistic-large": _logistic(
        "logistic, 1,000,000 x 50",
        "glm",
        1_000_000,
        50,
        4,
        ("glum", "scikit-learn", "rustystats", "glmm"),
        ("statsmodels", "R"),
    ),
    "poisson-factors": Job(
        "Poisson with offset, 1,000,000 rows, 5 numerics, factors of 10, 20, 50 and 200 levels",
        "glm",
        1_000_000,
        partial(data.positive, count=5, levels=(10, 20, 50, 200)),
        additive(5, "g0", "g1", "g2", "g3", "offset(log_years)"),
        "poisson",
        5,
        ("glum", "fixest"),
        ("rustystats",),
    ),
    "profiles": _logistic("all profile intervals, 20,000 x 20", "profiles", 20_000, 20, 100, ("R",)),
    "bootstrap": _logistic("2,000 bootstrap refits, 100 x 3", "bootstrap", 100, 3, 20, ("R",), tolerance=0.5),
    "intervals": _intervals("prediction intervals, 100,000 Poisson rows", 5.0),
    "intervals-large-counts": _intervals("prediction intervals, 100,000 Poisson rows with counts near 1,000,000", 1e6),
    "negative-binomial": Job(
        "negative binomial, 100,000 x 5",
        "glm",
        100_000,
        partial(data.positive, count=5, family="negative_binomial"),
        additive(5),
        "negative_binomial",
        5,
        ("MASS",),
    ),
    "gam-cr": _gam("GAM, 4 `cr` smooths, 1,000 rows", 1000, "cr", 2, ("mgcv-rust", "mgcv")),
    "gam-tp": _gam("GAM, 4 `tp` smooths, 1,000 rows", 1000, "tp", 5, ("mgcv",)),
    "gam-large": _gam("GAM, 4 `cr` smooths, 500,000 rows", 500_000, "cr", 3, ("bam",), ("mgcv-rust",)),
    "gam-large-tp": _gam("GAM, 4 `tp` smooths, 500,000 rows", 500_000, "tp", 3, ("bam",), ("mgcv",)),
    "glmm": _glmm(
        "GLMM, 100,000 rows, 5,000 groups, Laplace", "laplace", 100_000, (20,), 3, ("glmm",), ("glmmTMB", "lme4")
    ),
    "glmm-crossed": _glmm(
        "GLMM, 50,000 rows, crossed 2,000 x 200", "laplace", 50_000, (25, 250), 2, ("glmm",), ("glmmTMB",)
    ),
    "glmm-quadrature": _glmm(
        "GLMM, 100,000 rows, default quadrature against 7 nodes", "quadrature", 100_000, (20,), 3, ("glmm",)
    ),
    "glmm-zero": Job(
        "zero-inflated negative binomial, 50,000 rows, 1,000 groups, Laplace",
        "zero",
        50_000,
        data.inflated,
        additive(3, "(1 | g0)"),
        "negative_binomial",
        50,
        (),
        ("glmmTMB",),
    ),
    "command": _logistic("`linkwise fit` on a small CSV, whole process", "command", 100, 3, 2, ("statsmodels",)),
    "command-uncompiled": _logistic("the same with no bytecode caches", "uncompiled", 100, 3, 2, ("statsmodels",)),
}
