"""How often a smooth that is truly zero is rejected at 5%, by linkwise and by mgcv on the same data.

    python studies/smooth_tests.py [--replicates 1000] [--rscript Rscript]

It needs R with mgcv.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import linkwise as lw

ROWS = 200
SETTINGS = [
    ("gaussian", "s(z)"),
    ("poisson", "s(z)"),
    ("binomial", "s(z)"),
    ("gaussian", "s(z, bs = 'ts')"),
    ("poisson", "s(g, bs = 're')"),
    ("gaussian", "te(z, w, k = 4)"),
]
MGCV = """
suppressMessages(library(mgcv))
given <- commandArgs(TRUE)
data <- read.csv(given[1], stringsAsFactors = TRUE)
for (one in split(data, data$replicate)) {
  cat(summary(gam(as.formula(given[2]), given[3], one, method = "REML"))$s.table[2, 4], "\\n")
}
"""


def draw(family, replicate):
    rng = np.random.default_rng([1, replicate])
    x, z, w = rng.uniform(size=(3, ROWS))
    eta = np.sin(2 * np.pi * x)
    responses = {
        "gaussian": rng.normal(eta),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-eta))),
    }
    groups = [f"g{row % 20}" for row in range(ROWS)]
    return pl.DataFrame({"replicate": replicate, "y": responses[family], "x": x, "z": z, "w": w, "g": groups})


def mgcv_p_values(rscript, tables, formula, family):
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "fit.R")
        pl.concat(tables).write_csv(data)
        script.write_text(MGCV)
        printed = subprocess.run([rscript, script, data, formula, family], check=True, capture_output=True, text=True)
    return np.array(printed.stdout.split(), dtype=float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    print("| family | null term | linkwise | mgcv | verdicts that differ |\n| --- | --- | --- | --- | --- |")
    for family, term in SETTINGS:
        formula, tables = f"y ~ s(x) + {term}", [draw(family, replicate) for replicate in range(options.replicates)]
        ours = np.array([lw.gam(formula, table, family).smooths()["p_value"][1] for table in tables]) < 0.05
        theirs = mgcv_p_values(options.rscript, tables, formula, family) < 0.05
        print(
            f"| {family} | `{term}` | {ours.mean():.1%} | {theirs.mean():.1%} | {(ours != theirs).sum()} |", flush=True
        )


if __name__ == "__main__":
    main()
