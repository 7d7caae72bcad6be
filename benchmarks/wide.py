"""Times each public method and command at 100, 10,000 and 1,000,000 rows, and fits to data of awkward shapes."""

import contextlib
import io
import json
import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import linkwise as lw
from benchmarks import data, report
from benchmarks.jobs import additive
from benchmarks.measure import Result, first_run, in_process

Case = Callable[[int], Callable[[], Any]]
"""Prepares for a number of rows, and gives the function to time."""

SIZES = (100, 10_000, 1_000_000)
_COUNTS = "y ~ x0 + x1 + x2 + g0 + offset(log_years)"
_counts = partial(data.positive, count=3, levels=(5,))
_MODELS = {
    "glm": (_COUNTS, _counts, "poisson"),
    "gam": (additive(4, term="s(x{})"), data.wiggly, "poisson"),
    "glmm": (additive(3, "(1 | g0)"), partial(data.grouped, rows_per_group=(20,)), "binomial"),
}


def fitting(fitter: str, formula: str, generate: Callable[[int], Any], family: Any, **options: Any) -> Case:
    def prepare(rows: int) -> Callable[[], Any]:
        table = generate(rows)
        return lambda: getattr(lw, fitter)(formula, table, family, **options).se

    return prepare


def calling(fitter: str, call: Callable[[Any, pd.DataFrame], Any]) -> Case:
    def prepare(rows: int) -> Callable[[], Any]:
        formula, generate, family = _MODELS[fitter]
        table = generate(rows)
        return partial(call, getattr(lw, fitter)(formula, table, family), table)

    return prepare


def commanding(command: str, *rest: str) -> Case:
    def prepare(rows: int) -> Callable[[], Any]:
        _counts(rows).to_csv("rows.csv", index=False)
        return partial(_command, [command, "rows.csv", _COUNTS, *rest, "--family", "poisson"])

    return prepare


def _command(arguments: list[str]) -> None:
    from linkwise import cli

    if status := cli.main(arguments):
        raise RuntimeError(f"linkwise {arguments[0]} exited with {status}.")


def _saved(suffix: str, rows: int) -> str:
    table, path = _counts(rows), f"rows.{suffix}"
    table.to_csv(path, index=False) if suffix == "csv" else table.to_parquet(path)
    return path


def _as_text(rows: int) -> pd.DataFrame:
    return data.positive(rows, 3, (10, 200)).astype({"g0": str, "g1": object})


_ALL_MODELS: dict[str, Callable[[Any, pd.DataFrame], Any]] = {
    "summary": lambda fit, _: str(fit.summary()),
    "coefficients": lambda fit, _: fit.coefficients(),
    "confint": lambda fit, _: fit.confint(),
    "predict": lambda fit, table: fit.predict(table),
    "predict, simultaneous at 100 rows": lambda fit, table: fit.predict(table[:100], simultaneous=True),
    "predict_interval": lambda fit, table: fit.predict_interval(table),
    "anova": lambda fit, _: fit.anova(),
    "slopes": lambda fit, _: fit.slopes("x0"),
    "residuals": lambda fit, _: fit.residuals(),
    "simulate 10": lambda fit, _: fit.simulate(10, seed=1),
    "check": lambda fit, _: fit.check(seed=1),
    "plot": lambda fit, _: fit.plot("x0").figure.savefig("plot.png"),
    "report": lambda fit, _: fit.report("report.html"),
    "pickle": lambda fit, _: pickle.loads(pickle.dumps(fit)),
}
_GLM: dict[str, Callable[[Any, pd.DataFrame], Any]] = {
    "fitted": lambda fit, _: fit.fitted(),
    "model_matrix": lambda fit, _: fit.model_matrix(),
    "score and information": lambda fit, _: (fit.score(fit.coef), fit.information(fit.coef)),
    "coefficients, max-t": lambda fit, _: fit.coefficients(adjust="max-t"),
    "confint, rstar": lambda fit, _: fit.confint(method="rstar"),
    "confint, bootstrap": lambda fit, _: fit.confint(method="bootstrap", seed=1),
    "predict, profile at 10 rows": lambda fit, table: fit.predict(table[:10], method="profile"),
    "predict_distribution at 100 rows": lambda fit, table: fit.predict_distribution(table[:100]),
    "predict_total": lambda fit, table: fit.predict_total(table),
    "estimate": lambda fit, _: fit.estimate("x1 / x0"),
    "test": lambda fit, _: fit.test("x0 = 0.1"),
    "omnibus": lambda fit, _: fit.omnibus(),
    "lw.anova, with the smaller fit": lambda fit, table: lw.anova(lw.glm(_COUNTS + " - g0", table, "poisson"), fit),
    "profile": lambda fit, _: fit.profile("x0"),
    "means": lambda fit, _: fit.means("g0"),
    "contrasts": lambda fit, _: fit.contrasts("g0"),
    "residuals, quantile": lambda fit, _: fit.residuals("quantile"),
    "coverage": lambda fit, _: fit.coverage(seed=1),
}
_OFFSET = "offset(log_years)"

CASES: dict[str, Case] = {
    **{fitter: fitting(fitter, *model) for fitter, model in _MODELS.items()},
    **{f"{fitter}: {name}": calling(fitter, call) for fitter in _MODELS for name, call in _ALL_MODELS.items()},
    **{f"glm: {name}": calling("glm", call) for name, call in _GLM.items()},
    "gam: smooths": calling("gam", lambda fit, _: fit.smooths()),
    "glmm: random_effects": calling("glmm", lambda fit, _: fit.random_effects()),
    "command: fit": commanding("fit"),
    "command: predict": commanding("predict", "--new", "rows.csv"),
    "command: plot": commanding("plot", "x0", "-o", "plot.png"),
    "command: report": commanding("report", "-o", "report.html"),
    "shape: 500 columns, a tenth of the rows": fitting(
        "glm", "y ~ .", lambda rows: data.logistic(max(rows // 10, 5000), 500), "binomial"
    ),
    "shape: a factor of up to 5,000 levels": fitting(
        "glm", _COUNTS, partial(data.positive, count=3, levels=(5000,)), "poisson"
    ),
    "shape: text columns": fitting("glm", additive(3, "g0", "g1", _OFFSET), _as_text, "poisson"),
    "shape: interaction of factors": fitting(
        "glm", f"y ~ x0 * g0 + g0 * g1 + {_OFFSET}", partial(data.positive, count=1, levels=(10, 20)), "poisson"
    ),
    "shape: splines": fitting("glm", "y ~ ns(x0, 5) + poly(x1, 3) + bs(x2, 6)", _counts, "poisson"),
    "shape: gamma": fitting("glm", "y ~ .", partial(_counts, family="gamma"), "gamma", link="log"),
    "shape: Tweedie, power given": fitting(
        "glm", "y ~ .", partial(_counts, family="tweedie"), lw.families.Tweedie(power=1.5)
    ),
    "shape: Tweedie, power estimated": fitting("glm", "y ~ .", partial(_counts, family="tweedie"), "tweedie"),
    "shape: negative binomial": fitting(
        "glm", "y ~ .", partial(_counts, family="negative_binomial"), "negative_binomial"
    ),
    "shape: zero inflation": fitting(
        "glm", "y ~ .", partial(_counts, family="negative_binomial"), "poisson", zero="~ x0"
    ),
    "shape: Firth": fitting("glm", "y ~ .", partial(data.logistic, count=10), "binomial", firth=True),
    "shape: HC3 errors": fitting("glm", _COUNTS, _counts, "poisson", vcov="HC3"),
    "shape: clustered errors": fitting("glm", additive(3), _MODELS["glmm"][1], "binomial", cluster="g0"),
    "shape: rare events": fitting("glm", "y ~ .", partial(data.logistic, count=10, intercept=-7), "binomial"),
    "shape: rows sorted by the response": fitting(
        "glm", "y ~ .", lambda rows: data.logistic(rows, 10).sort_values("y"), "binomial"
    ),
    "shape: random slopes": fitting(
        "glmm", additive(3, "(x0 | g0)"), partial(data.grouped, rows_per_group=(20,), slope=0.4), "binomial"
    ),
    "shape: tensor smooth": fitting("gam", "y ~ te(x0, x1) + s(x2)", data.wiggly, "poisson"),
    "shape: from a CSV file": fitting("glm", _COUNTS, partial(_saved, "csv"), "poisson"),
    "shape: from a Parquet file": fitting("glm", _COUNTS, partial(_saved, "parquet"), "poisson"),
}


def _work(name: str, rows: int) -> Result:
    """One run on a new fit, since a fit remembers some of its results, after a small one that loads the modules."""
    with contextlib.redirect_stdout(io.StringIO()):
        # The small one may be refused for want of rows, where the large one is not.
        with contextlib.suppress(lw.LinkwiseError):
            CASES[name](min(rows, 1000))()
        try:
            _, seconds, memory = first_run(CASES[name](rows))
        except lw.LinkwiseError as error:
            return {"note": f"refused: {type(error).__name__}"}
    return {"seconds": seconds, "memory": memory}


@click.command(help=__doc__ + " Given WORDS, it runs the cases whose names contain any of them.")
@click.argument("words", nargs=-1)
@click.option(
    "--rows", "sizes", multiple=True, default=SIZES, type=click.IntRange(20), help="May be given several times."
)
@click.option("--timeout", default=30.0, show_default=True, help="The seconds for each cell, preparation included.")
@click.option("--worker", is_flag=True, hidden=True)
def main(words: tuple[str, ...], sizes: tuple[int, ...], timeout: float, worker: bool) -> None:
    if worker:
        Path("result.json").write_text(json.dumps(_work(words[0], sizes[0])))
        return
    print(report.machine())
    print(report.heading(["case", *(f"{rows:,} rows" for rows in sizes), "extra memory at the last"]), flush=True)
    for name in CASES:
        if not words or any(word in name for word in words):
            line = [sys.executable, "-m", "benchmarks.wide", "--worker", name, "--rows"]
            results = [in_process([*line, str(rows)], timeout) for rows in sizes]
            print(report.row([name, *map(report.duration, results), report.megabytes(results[-1])]), flush=True)


if __name__ == "__main__":
    main()
