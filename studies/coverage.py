"""Measures the real coverage of every 95% interval, on designs whose truth is known.

    python studies/coverage.py --jobs 2 --write docs/coverage.md

The counting is that of `fit.coverage()`, but the responses and the truth come from SciPy's distributions. Each run has
its own seed, so results do not depend on how the work is split. Delete the cache after changing the code.
"""

import argparse
import re
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special, stats

import linkwise as lw
from linkwise.api.new_data import predictive_of
from linkwise.arrays import Floats, quiet
from linkwise.inference.coverage import Experiment, Line, Truth, simulate_runs, summarised

SEED = 2027
BATCH = 250
REPLICATES = 199
PARTS = {
    "likelihood": ("wald", "delta", "profile", "rstar"),
    "prediction": ("predictive", "plugin", "envelope"),
    "bootstrap": ("bootstrap",),
}
GRID = np.linspace(-1, 1, 9)
MEANS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.positive,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "inverse": np.reciprocal,
}
FAMILIES: dict[str, Callable[[Floats, float], Any]] = {
    "gaussian": lambda mean, sd: stats.norm(mean, sd),
    "binomial": lambda mean, trials: stats.binom(int(trials), mean),
    "poisson": lambda mean, _: stats.poisson(mean),
    "negative_binomial": lambda mean, theta: stats.nbinom(theta, theta / (theta + mean)),
    "gamma": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
}


@dataclass(frozen=True)
class Design:
    """x is evenly spaced from -1 to 1. Any further slopes are of fixed standard normal predictors."""

    name: str
    family: str
    link: str
    n_rows: int
    coefficients: tuple[float, ...]
    size: float = 1
    """The trials, theta, shape or SD."""
    curve: Callable[[Floats], Floats] | None = field(default=None, compare=False)
    groups: int = 0
    group_sd: float = 0.0

    @property
    def runs(self) -> int:
        return 1000 if self.curve or self.groups else 4000

    @property
    def others(self) -> list[str]:
        return [f"z{number}" for number in range(1, len(self.coefficients) - 1)]

    def eta(self, columns: dict[str, Any]) -> Floats:
        if self.curve:
            return self.curve(columns["x"])
        intercept, *slopes = self.coefficients
        return intercept + np.dot(slopes, [columns[name] for name in ("x", *self.others)])

    def distribution(self, eta: Floats) -> Any:
        return FAMILIES[self.family](MEANS[self.link](eta), self.size)

    def draw(self, columns: dict[str, Any], rng: np.random.Generator) -> Floats:
        eta = self.eta(columns)
        if self.groups:
            eta = eta + rng.normal(0, self.group_sd, self.groups)[columns["g"]]
        return self.distribution(eta).rvs(random_state=rng) / (self.size if self.family == "binomial" else 1.0)

    def misses(self, eta: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Averaged over the effect of a new group."""
        points, weights = special.roots_hermitenorm(61 if self.groups else 1)
        outcomes = self.distribution(eta + self.group_sd * points[:, None])
        below = outcomes.cdf(low if self.family in ("gaussian", "gamma") else low - 1)
        return np.average(below, 0, weights), np.average(outcomes.sf(high), 0, weights)


def wave(x: Floats) -> Floats:
    return 0.5 + np.sin(np.pi * x)


DESIGNS = [
    Design("Binary, 20", "binomial", "logit", 20, (0, 1.5)),
    Design("Binary, 50, three slopes", "binomial", "logit", 50, (-0.5, 1.5, 0.5, -0.5)),
    Design("Binary, 200, rare events", "binomial", "logit", 200, (-2.5, 1, 0.5)),
    Design("Binary, 500, probit", "binomial", "probit", 500, (-0.5, 1, 0.3)),
    Design("Six trials, 23", "binomial", "logit", 23, (-2.5, 2), size=6),
    Design("Poisson, 20", "poisson", "log", 20, (0.3, 0.8)),
    Design("Poisson, 50, large counts", "poisson", "log", 50, (5, 0.5, 0.2)),
    Design("Poisson, 500, mostly zero", "poisson", "log", 500, (-2.5, 0.8, 0.3)),
    Design("Negative binomial, 50", "negative_binomial", "log", 50, (2.5, 0.8), size=2),
    Design("Gamma, 20", "gamma", "log", 20, (0, 0.8), size=2),
    Design("Gamma, 30, exponential", "gamma", "log", 30, (0, 0.8), size=1),
    Design("Gamma, 100, inverse link", "gamma", "inverse", 100, (1, 0.5), size=5),
    Design("Gaussian, 30", "gaussian", "identity", 30, (0, 1, 0.5)),
    Design("GAM, Poisson, 200", "poisson", "log", 200, (), curve=wave),
    Design("GLMM, ten trials, 15 groups of 4", "binomial", "logit", 60, (-1, 0.8), size=10, groups=15, group_sd=0.7),
]


def generator(design: Design, *key: int) -> np.random.Generator:
    return np.random.default_rng([SEED, zlib.crc32(design.name.encode()), *key])


@cache
def set_up(design: Design) -> tuple[Experiment, Truth]:
    rng, count = generator(design, 0), design.n_rows
    columns = {"x": np.linspace(-1, 1, count)} | {name: rng.normal(size=count) for name in design.others}
    new = {"x": GRID} | {name: np.zeros(len(GRID)) for name in design.others}
    formula, fitter = " + ".join(["y ~ x", *design.others]), lw.glm
    truths = dict(zip(("(Intercept)", "x", *design.others), design.coefficients, strict=False))
    if design.curve:
        formula, fitter = "y ~ s(x)", lw.gam
    if design.groups:
        columns["g"] = rng.permutation(count) % design.groups
        formula, fitter = f"{formula} + (1 | g)", lw.glmm
        truths["sd(Intercept | g)"] = design.group_sd
    if design.family == "negative_binomial":
        truths["theta"] = design.size
    trials = {"weights": np.full(count, design.size)} if design.family == "binomial" and design.size > 1 else {}
    fit = fitter(formula, columns | {"y": design.draw(columns, rng)}, design.family, link=design.link, **trials)
    predictive, eta = predictive_of(fit._model, new)[1], design.eta(new)
    experiment = Experiment(fit._model, list(truths), predictive.rows, predictive.sizes, replicates=REPLICATES)
    parameters = np.array(list(truths.values()), dtype=float)
    return experiment, Truth(
        partial(design.draw, columns), parameters, MEANS[design.link](eta), partial(design.misses, eta)
    )


def batch_file(folder: Path, design: Design, part: str, first: int) -> Path:
    return folder / f"{re.sub(r'[^a-z0-9]+', '-', design.name.lower())}.{part}.{first}.npz"


@quiet
def run_batch(folder: Path, task: tuple[Design, str, int]) -> Path:
    design, part, first = task
    experiment, truth = set_up(design)
    lines = experiment.lines(PARTS[part])
    results = simulate_runs(
        experiment, truth, lines, [generator(design, 1, run) for run in range(first, first + BATCH)]
    )
    path, unfinished = batch_file(folder, *task), batch_file(folder, *task).with_suffix(".partial.npz")
    np.savez_compressed(unfinished, **{".".join(line): result for line, result in zip(lines, results, strict=True)})
    return unfinished.replace(path)


def cached_results(folder: Path, design: Design) -> dict[Line, Floats]:
    """Of the parts that have all their runs. The axes are runs, then below, above and width, then quantities."""
    results = {}
    for part in PARTS:
        paths = [batch_file(folder, design, part, first) for first in range(0, design.runs, BATCH)]
        if all(path.exists() for path in paths):
            batches = [dict(np.load(path)) for path in paths]
            results |= {Line(*key.split(".")): np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return results


def cell(results: dict[Line, Floats], line: Line, at: int | None = None) -> str:
    """For one quantity, or for the average over all of them followed by the lowest."""
    if (found := results.get(line)) is None:
        return "not run"
    refused = np.isnan(found[:, 0])
    if (refused if at is None else refused[:, at]).all():
        return "n/a"
    mark = ""
    if line.method in ("rstar", "bootstrap") and (profile := results.get(line._replace(method="profile"))) is not None:
        # Under separation these are refused in favour of the profile. Leaving such runs out would bias the result.
        found = np.where(refused[:, None] & ~np.isnan(profile), profile, found)
        mark = "†" * bool(refused.mean() > 0.005)
    summary = summarised(found.mean(axis=2) if at is None else found[:, :, at])
    text = (
        f"{100 * summary.coverage:.1f} ± {100 * summary.mc_error:.1f}{mark}{'‡' * (summary.runs < 0.995 * len(found))}"
    )
    if at is not None:
        return text
    return f"{text} ({100 * min(summarised(found[:, :, place]).coverage for place in range(found.shape[2])):.1f})"


def markdown(title: str, headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return f"### {title}\n\n" + "".join(
        "| " + " | ".join(text.replace("|", r"\|") for text in line) + " |\n" for line in lines
    )


def tables(folder: Path) -> str:
    parameters, means, predictions = [], [], []
    likelihood = ["wald", "profile", "rstar", "bootstrap"]
    for design in DESIGNS:
        results = cached_results(folder, design)
        for at, term in enumerate(set_up(design)[0].terms):
            cells = [cell(results, Line("parameter", method), at) for method in likelihood]
            parameters.append([design.name, term, *cells])
        cells = [cell(results, Line("mean", method)) for method in ["delta", *likelihood]]
        means.append([design.name, *cells, cell(results, Line("band", "wald"), 0)])
        predictions.append(
            [design.name, *(cell(results, Line("prediction", method)) for method in PARTS["prediction"])]
        )
    return "\n".join(
        [
            markdown("Parameters", ["design, rows", "parameter", *likelihood], parameters),
            markdown("Means", ["design, rows", "delta", *likelihood, "simultaneous band"], means),
            markdown("New observations", ["design, rows", *PARTS["prediction"]], predictions),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--cache", type=Path, default=Path("build/coverage-study"), help="where finished runs are kept")
    parser.add_argument("--designs", default="", help="run only those whose names match this regular expression")
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=list(PARTS), help="run only these; with none, just tabulate"
    )
    parser.add_argument("--write", type=Path, help="a page whose tables are to be replaced, in place of printing them")
    given = parser.parse_args()
    given.cache.mkdir(parents=True, exist_ok=True)
    designs = [design for design in DESIGNS if re.search(given.designs, design.name)]
    tasks = [
        (design, part, first) for part in given.parts for design in designs for first in range(0, design.runs, BATCH)
    ]
    with ProcessPoolExecutor(given.jobs) as pool:
        waiting = [task for task in tasks if not batch_file(given.cache, *task).exists()]
        for path in pool.map(partial(run_batch, given.cache), waiting):
            print(path.name, flush=True)
    if given.write is None:
        print(tables(given.cache))
        return
    before, start, rest = given.write.read_text(encoding="utf-8").partition("<!-- tables -->\n")
    _, end, after = rest.partition("<!-- end of tables -->")
    given.write.write_text(before + start + tables(given.cache) + end + after, encoding="utf-8")


if __name__ == "__main__":
    main()
