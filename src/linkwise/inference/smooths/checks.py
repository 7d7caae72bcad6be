"""Whether each smooth's basis is large enough, and whether the other terms can mimic it."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.linalg import block_diag
lazy from scipy.spatial import KDTree

from linkwise.arrays import Floats, Ints
from linkwise.data.tables import Table
from linkwise.design.chunk import Chunk, joined_response
from linkwise.design.penalties import Placed
from linkwise.design.rows import Rows
from linkwise.design.smooths.terms import SmoothTerm, covariate_values
from linkwise.inference.residuals import has_weight, residuals
from linkwise.linalg.block import Gram
from linkwise.results.additive import AdditiveModel
from linkwise.results.base import Finding

_MOST_ROWS = 5000
_NEIGHBOURS = 3
_BATCH = 50
_UNLIKELY = 0.01
_CONCURVE = 0.8


def _smooths(model: AdditiveModel) -> list[tuple[Placed, SmoothTerm]]:
    return [(placed, placed.term) for placed in model.spec.penalties.placed if isinstance(placed.term, SmoothTerm)]


def basis_table(model: AdditiveModel, rng: np.random.Generator, permutations: int = 400) -> Table:
    """Residuals that resemble their neighbours' show a pattern that a smooth has missed (Wood 2017, section 5.9)."""
    what = "The check of basis size"
    response, rows = joined_response(model.frame.chunks.items(what)), model.frame.weighty_rows(what)
    weighty = has_weight(model, what)
    # For small counts the mean of a deviance residual follows the fitted curve, so the test is of Pearson's.
    deviance, pearson = (residuals(model, kind)[weighty] for kind in ("deviance", "pearson"))
    frequency, smooths, results = response.frequency, _smooths(model), []
    everyone = np.arange(len(pearson)) if frequency is None or (frequency % 1).any() else model.frame.individuals(what)
    for placed, term in smooths:
        used = everyone if term.by is None else everyone[term.by.values(rows)[everyone] != 0]
        # The shuffle keeps the order of the data out of the choice among tied neighbours.
        used = rng.choice(used, min(len(used), _MOST_ROWS), replace=False)
        x = covariate_values(rows, term.covariates)[used]
        # A pattern that a smooth of the dispersion has missed is in the residuals' sizes.
        is_spread = model.spec.predictors[placed.predictor].name == "dispersion"
        own = [
            np.abs(part[used]) - np.abs(part[used]).mean() if is_spread else part[used] for part in (deviance, pearson)
        ]
        results.append(_k_index(term, x, own[0], own[1], rng, permutations))
    k_index, p_value = np.array(results).reshape(-1, 2).T
    return {
        "term": [term.label for _, term in smooths],
        "k": np.array([len(term.names) for _, term in smooths], dtype=np.int64),
        "edf": np.array([model.posterior.edf[placed.columns].sum() for placed, _ in smooths]),
        "k_index": k_index,
        "p_value": p_value,
    }


def basis_findings(model: AdditiveModel, rng: np.random.Generator) -> Iterator[Finding]:
    """A pattern is the basis's fault only if the smooth has used much of it."""
    rows, table = model.frame.weighty_rows("The check of basis size"), basis_table(model, rng)
    for (_, smooth), term, k, edf, k_index, p_value in zip(_smooths(model), *table.values(), strict=True):
        finding, advice = f"It uses {edf:.3g} of its {k} degrees of freedom", ""
        if not p_value < _UNLIKELY:
            finding += ", and leaves no pattern in the residuals."
        else:
            finding += ", and neighbouring residuals are still alike."
            advice = "Look for correlated rows first. " * bool(edf < k / 2) + larger_basis(smooth, rows)
        yield Finding(f"basis size of {term}", float(k_index), float(p_value), bool(advice), finding, advice)


def larger_basis(term: SmoothTerm, rows: Rows) -> str:
    """Advice on k, which the number of distinct values caps."""
    if len(term.covariates) > 1:
        return f"Raise k in {term.label}, and see whether its edf grows."
    (node,), size = term.covariates, len(term.names) + 1
    most = len(np.unique(rows.number(node)))
    if most <= size + 1:
        return f"{term.label} has no room for a larger k. Try factor({node.label}) in its place."
    return f"Raise k in {term.label} to {min(2 * size, most)}, and see whether its edf grows."


def _k_index(
    term: SmoothTerm, x: Floats, deviance: Floats, pearson: Floats, rng: np.random.Generator, count: int
) -> tuple[float, float]:
    if len(x) <= _NEIGHBOURS + 1 or not pearson.any():
        return math.nan, math.nan
    roughness: Callable[[Floats], Floats]
    if x.ndim == 1:
        order = np.argsort(x)
        deviance, pearson = deviance[order], pearson[order]
        roughness = partial(_along_line, np.unique(x[order], return_index=True)[1])
    else:
        points = x if term.label.partition("(")[0].endswith("s") else x / np.ptp(term.ranges, axis=1)
        found = KDTree(points).query(points, _NEIGHBOURS + 1)[1]
        itself_last = np.argsort(found == np.arange(len(x))[:, None], axis=1, kind="stable")
        roughness = partial(_among_neighbours, np.take_along_axis(found, itself_last, axis=1)[:, :_NEIGHBOURS])
    seen, as_smooth = float(roughness(pearson[None])[0]), 0
    for start in range(0, count, _BATCH):
        shuffled = rng.permuted(np.tile(pearson, (min(_BATCH, count - start), 1)), axis=1)
        as_smooth += int((roughness(shuffled) <= seen).sum())
    return float(roughness(deviance[None])[0] / np.mean(deviance**2)), (as_smooth + 1) / (count + 1)


def _along_line(starts: Ints, stack: Floats) -> Floats:
    """Half the mean squared difference of successive residuals, averaged over the orders of tied rows."""
    sizes = np.diff(starts, append=stack.shape[1])
    means, squares = (np.add.reduceat(values, starts, axis=1) / sizes for values in (stack, stack * stack))
    between = (squares[:, 1:] + squares[:, :-1] - 2 * means[:, 1:] * means[:, :-1]).sum(axis=1)
    return np.asarray(((squares - means * means) @ sizes + between / 2) / (stack.shape[1] - 1))


def _among_neighbours(neighbours: Ints, stack: Floats) -> Floats:
    return np.asarray(((stack[:, neighbours] - stack[:, :, None]) ** 2).mean(axis=(1, 2)) / 2)


def concurvity_table(model: AdditiveModel, pairwise: bool = False) -> Table:
    """The share of each smooth that the other terms span, random effects aside, or that each other smooth does."""
    gram, smooths = (
        block_diag(*(part.matrix() for part in model.frame.chunks.total(_unweighted_grams))),
        _smooths(model),
    )
    fixed = np.ones(len(gram), dtype=bool)
    for placed in model.spec.penalties.placed:
        fixed[placed.columns] = not placed.term.is_coded
    if pairwise:
        pairs = [
            (one, other)
            for one, _ in smooths
            for other, _ in smooths
            if other is not one and other.predictor == one.predictor
        ]
        table: Table = {"term": [one.term.label for one, _ in pairs], "other": [other.term.label for _, other in pairs]}
        shares = [_shares(model, gram, one, other.columns) for one, other in pairs]
    else:
        table = {"term": [term.label for _, term in smooths]}
        shares = [_shares(model, gram, one, np.setdiff1d(np.flatnonzero(fixed), one.columns)) for one, _ in smooths]
    return table | dict(zip(("worst", "observed", "estimate"), np.clip(shares, 0, 1).reshape(-1, 3).T, strict=True))


def concurvity_findings(model: AdditiveModel) -> Iterator[Finding]:
    """For the worst smooth. One that has shrunk to nothing has no shape to be mimicked."""
    table = concurvity_table(model)
    shares = table["observed"] * [model.posterior.edf[placed.columns].sum() > 0.5 for placed, _ in _smooths(model)]
    if max(len(one.layout.term_labels) for one in model.spec.predictors) < 2 or not len(shares):
        return
    term, share = table["term"][int(shares.argmax())], float(shares.max())
    finding = f"The other terms can reproduce {share:.0%} of {term}, the most for any smooth."
    advice = f"Predictions hold, but the shape of {term} is hard to tell from theirs. See concurvity(pairwise=True)."
    yield Finding("concurvity", share, math.nan, share > _CONCURVE, finding, advice * (share > _CONCURVE))


def _unweighted_grams(chunk: Chunk) -> tuple[Gram, ...]:
    return tuple(part.x.gram(chunk.response.frequency) for part in chunk.parts)


def _shares(model: AdditiveModel, gram: Floats, placed: Placed, others: Ints) -> tuple[float, float, float]:
    """For the worst function in the basis, for the fitted one, and on average over mgcv's basis functions."""
    assert isinstance(placed.term, SmoothTerm)
    if not placed.columns.size:
        return 1.0, 1.0, 1.0
    own = gram[np.ix_(placed.columns, placed.columns)]
    projected = _whitening(gram[np.ix_(others, others)]).T @ gram[np.ix_(others, placed.columns)]
    explained, effect = projected.T @ projected, model.params[placed.columns]
    whitening, functions = _whitening(own), np.linalg.pinv(placed.term.rotation)[placed.own]
    return (
        float(np.linalg.eigvalsh(whitening.T @ explained @ whitening).max(initial=0.0)),
        float(effect @ explained @ effect / (effect @ own @ effect)),
        float(np.vdot(functions, explained @ functions) / np.vdot(functions, own @ functions)),
    )


def _whitening(gram: Floats) -> Floats:
    """Combinations of the columns that are orthonormal and span them."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    sizes, vectors = np.linalg.eigh(gram / np.outer(lengths, lengths))
    kept = sizes > 1e-11
    roots: Floats = np.sqrt(sizes[kept])
    return np.asarray(vectors[:, kept] / np.outer(lengths, roots))
