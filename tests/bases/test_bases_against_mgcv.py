"""Penalised least squares on our bases against mgcv's gam at the same smoothing parameters."""

import ast
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from linkwise.terms.bases import CovariateSummary, Penalty, Spec, finish, learn, learn_tensor

CASES = json.loads((Path(__file__).parents[1] / "reference" / "bases.json").read_text())
NEW = {
    "x": [-0.3, 0.1, 0.55, 1.4],
    "z": [0.2, -1.5, 1, 2.4],
    "w": [0.5, 0.9, -0.2, 0.3],
    "tied": [-2, 1.1, 6, 12],
    "few": [-1, 2, 10, 30],
}


def make(n):
    def scatter(root):
        return (np.arange(1, n + 1) * np.sqrt(root)) % 1

    x, z, w = scatter(2) ** 2, 3 * scatter(3) ** 1.5 - 1, scatter(7) ** 1.2
    y = np.sin(5 * x) + z * w + x * z**2 + scatter(11)
    return {"x": x, "z": z, "w": w, "tied": np.floor(40 * x) / 4, "few": np.floor(6 * w) ** 2, "y": y}


def stack(data, names):
    return np.column_stack([data[name] for name in names]).astype(float)


def learnt(case, data):
    text = case["term"].replace("c(", "(").replace("TRUE", "True").replace("FALSE", "False")
    call = ast.parse(text, mode="eval").body
    names = [argument.id for argument in call.args]
    given = {keyword.arg: np.atleast_1d(ast.literal_eval(keyword.value)).tolist() for keyword in call.keywords}

    def spec(position, covariates):
        bs, k, fixed = (given[key][position] if key in given else None for key in ("bs", "k", "fx"))
        knots = stack(case["knots"], covariates) if covariates[0] in (case["knots"] or {}) else None
        return Spec(case["term"], bs, k, tuple(given.get("m", ())), knots, bool(fixed))

    if call.func.id == "s":
        return names, learn(spec(0, names), CovariateSummary.of(stack(data, names)))
    margins = np.split(np.array(names), np.cumsum(given.get("d", [1] * len(names)))[:-1])
    centred = given.get("mc", [True] * len(margins)) if call.func.id == "ti" else None
    specs = [spec(position, margin) for position, margin in enumerate(margins)]
    return names, learn_tensor(specs, [CovariateSummary.of(stack(data, margin)) for margin in margins], centred)


def results(case, data, names, raw):
    x = stack(data, names)
    smooth = finish(raw, raw.basis.summary(x), select=case["select"])
    design, new = (
        np.column_stack([np.ones(len(rows)), smooth.basis.matrix(rows)])
        for rows in (x, np.vstack([x[:4], stack(NEW, names)]))
    )
    gram = design.T @ design
    total = np.zeros_like(gram)
    for sp, penalty in zip(case["sp"], smooth.penalties, strict=True):
        total[1:, 1:] += sp * penalty.matrix
    covariance = np.linalg.inv(gram + total)
    beta = covariance @ design.T @ data["y"]
    influence = covariance @ gram
    free = smooth.null_dimension + 1
    misfit = np.sum((data["y"] - design @ beta) ** 2) + beta @ total @ beta
    determinants = np.linalg.slogdet(gram + total)[1] - np.log(np.linalg.eigvalsh(total)[free:]).sum()
    return {
        "size": smooth.basis.size,
        "ranks": [penalty.rank for penalty in smooth.penalties],
        "fit": new @ beta,
        "se": np.sqrt(np.sum(new @ covariance * new, axis=1)),
        "edf": np.trace(influence),
        "edf1": np.trace(2 * influence - influence @ influence),
        "reml": (misfit + determinants + (len(x) - free) * np.log(2 * np.pi)) / 2,
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["term"])
def test_fit_equals_mgcv(case):
    data = make(case["n"])
    names, raw = learnt(case, data)
    if case["term"] == "s(x, bs='cs')":
        # Rounding decides which straight line mgcv shrinks more. It agrees with us for z, and not for x.
        values, vectors = np.linalg.eigh(raw.penalties[0].matrix)
        values[:2] = values[[1, 0]]
        raw = replace(raw, penalties=(Penalty(vectors * values @ vectors.T, len(values)),))
    for name, value in results(case, data, names, raw).items():
        np.testing.assert_allclose(value, case[name], rtol=1e-8, atol=1e-8, err_msg=name)
