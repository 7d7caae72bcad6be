"""How often the default 95% intervals hold the truth in small, hard designs, beside Wald's.

Usage: python studies/defaults.py [--runs N] [words that pick designs]
"""

import argparse
import zlib
from collections import defaultdict

import numpy as np
from scipy.special import expit

import linkwise as lw

GRID = np.linspace(0.02, 0.98, 25)


def curve(rng, family, rows, shape):
    x = rng.uniform(size=rows)
    y = shape(x) + rng.normal(size=rows) if family == "gaussian" else rng.random(rows) < expit(shape(x))
    fit = lw.gam("y ~ s(x)", {"x": x, "y": y}, family)
    return fit, {
        "along the curve": (lambda fit, **how: fit.predict({"x": GRID}, "link", **how), shape(GRID)),
        "the whole curve": (lambda fit, **how: fit.predict({"x": GRID}, "link", simultaneous=True, **how), shape(GRID)),
    }


def grouped(rng, family, sizes, sd, slope_sd=0.0):
    count = len(sizes)
    g, effects = np.repeat(np.arange(count), sizes), rng.normal(0, sd, count + 1)
    x = rng.normal(size=len(g))
    eta = 0.3 + 0.5 * (g % 2) + (0.4 + rng.normal(0, slope_sd, count)[g]) * x + effects[g]
    draws = {
        "gaussian": rng.normal(eta),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.random(len(g)) < expit(eta),
    }
    data = {"y": draws[family], "x": x, "t": g % 2, "g": g}
    fit, at = lw.glmm(f"y ~ t + x + ({'x' if slope_sd else 1} | g)", data, family), {"t": [0], "x": [0]}
    return fit, {
        "a group-level effect": (lambda fit, **how: fit.confint("t", **how), 0.5),
        "a slope": (lambda fit, **how: fit.confint("x", **how), 0.4),
        "a known group": (lambda fit, **how: fit.predict(at | {"g": [0]}, "link", **how), 0.3 + effects[0]),
        "a new group": (lambda fit, **how: fit.predict(at, "link", group="new", **how), 0.3 + effects[-1]),
    }


def clustered(rng, family, sd):
    g = np.repeat(np.arange(10), [5, 8, 10, 12, 15, 20, 30, 45, 65, 90])
    x = rng.normal(size=len(g))
    eta = 0.5 * (g % 2) + 0.3 * x + rng.normal(0, sd, 10)[g]
    data = {"y": rng.normal(eta) if family == "gaussian" else rng.poisson(np.exp(eta)), "x": x, "t": g % 2, "g": g}

    def interval(fit, method):
        return (fit if method is None else lw.glm("y ~ t + x", data, family, cluster="g", vcov="HC1")).confint("t")

    return lw.glm("y ~ t + x", data, family, cluster="g"), {"a cluster-level effect": (interval, 0.5)}


def shaped(rng, family, rows):
    x = rng.normal(size=rows)
    eta = 1.0 + 0.4 * x
    mu, p = np.exp(eta), expit(eta)
    draws = {
        "nb": rng.negative_binomial(2, 2 / (2 + mu)),
        "beta": rng.beta(12 * p, 12 * (1 - p)),
        "gamma": rng.gamma(2, mu / 2),
    }
    fit = lw.glm("y ~ x", {"x": x, "y": draws[family]}, family, link="logit" if family == "beta" else "log")
    return fit, {
        "a mean": (lambda fit, **how: fit.predict({"x": [0.5]}, "link", **how), 1.2),
        "a slope": (lambda fit, **how: fit.confint("x", **how), 0.4),
    }


def nearly_straight(x):
    return 2 * x - 1 + 0.25 * np.sin(2 * np.pi * x)


DESIGNS = {
    "nearly straight curve, 100 Gaussian rows": (curve, "gaussian", 100, nearly_straight),
    "nearly straight curve, 200 binary rows": (curve, "binomial", 200, nearly_straight),
    "wiggly curve, 100 Gaussian rows": (curve, "gaussian", 100, lambda x: 1.5 * np.sin(7 * x)),
    "Gaussian, 6 groups of 3 to 20": (grouped, "gaussian", [3, 4, 6, 9, 14, 20], 0.7),
    "Poisson, 8 groups of 10": (grouped, "poisson", [10] * 8, 0.5),
    "binary, 12 groups of 10": (grouped, "binomial", [10] * 12, 0.8),
    "random slopes, 10 groups of 8": (grouped, "gaussian", [8] * 10, 0.8, 0.4),
    "10 clusters of 5 to 90, Gaussian": (clustered, "gaussian", 0.5),
    "10 clusters of 5 to 90, Poisson": (clustered, "poisson", 0.3),
    "negative binomial, 20 rows": (shaped, "nb", 20),
    "beta, 15 rows": (shaped, "beta", 15),
    "gamma, 15 rows": (shaped, "gamma", 15),
}


def study(name, runs):
    (design, *arguments), results, refused = DESIGNS[name], defaultdict(list), 0
    for rng in np.random.default_rng(zlib.crc32(name.encode())).spawn(runs):
        try:
            fit, targets = design(rng, *arguments)
        except lw.LinkwiseError:
            refused += 1
            continue
        for target, (call, truth) in targets.items():
            for method in (None, "wald"):
                table = call(fit, method=method)
                low, high = table["conf_low"].to_numpy(), table["conf_high"].to_numpy()
                held = (low <= truth) & (truth <= high)
                results[target, method].append(
                    (held.all() if "whole" in target else held.mean(), np.median(high - low))
                )
    for target in dict.fromkeys(target for target, _ in results):
        (held, widths), (wald, plain) = (np.transpose(results[target, method]) for method in (None, "wald"))
        ratio, label = np.median(widths) / np.median(plain), name + f" ({refused} fits refused)" * bool(refused)
        print(f"| {label} | {target} | {100 * held.mean():.1f} | {100 * wald.mean():.1f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    print("| design | interval for | default | Wald | width over Wald's |\n| --- | --- | --- | --- | --- |")
    for name in DESIGNS:
        if not options.words or any(word in name for word in options.words):
            study(name, options.runs)
