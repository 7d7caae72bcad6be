"""Side constraints: a smooth gives up the unpenalised functions that simpler smooths of its covariates already hold.

This is what makes s(x) + te(x, z) identifiable (Wood 2017, section 5.6.3). Penalties identify all the rest.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from linkwise.arrays import Floats
from linkwise.design.rows import Rows
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import SmoothTerm
from linkwise.errors import FormulaError
from linkwise.terms.bases.diagonal import combined

_DEPENDENT = 1e-7


def overlap(term: SmoothTerm, other: SmoothTerm) -> bool:
    """Whether they have a covariate and their by= in common, and each has some unpenalised function."""
    by, other_by = (None if t.by is None else (t.by.node.label, t.by.level) for t in (term, other))
    shared = {node.label for node in term.covariates} & {node.label for node in other.covariates}
    return by == other_by and bool(shared) and bool(term.is_free.any() and other.is_free.any())


def constrained(term: SmoothTerm, simpler: Sequence[SmoothTerm], rows: WeightyRows) -> SmoothTerm:
    """`term`, made orthogonal over the data to the functions that it shares with `simpler` and the intercept."""
    triangle, free = rows.triangle(partial(_columns, simpler, term)), term.is_free
    theirs, ours = np.split(triangle, [triangle.shape[1] - len(free)], axis=1)
    spanned, own = _orthonormal(theirs), _orthonormal(ours[:, free])
    _, distances, turn = np.linalg.svd(own - spanned @ (spanned.T @ own), full_matrices=False)
    shared = own @ turn[distances < _DEPENDENT].T
    if not shared.size:
        return term
    if shared.shape[1] == len(free):
        raise FormulaError(f"{term.label} adds nothing to {', '.join(t.label for t in simpler)}. Remove one of them.")
    # Adding unpenalised functions to the penalised columns leaves the penalties as they are.
    overlaps = shared.T @ ours
    change = np.eye(len(free))
    change[free] -= np.linalg.pinv(overlaps[:, free]) @ overlaps
    unshared = np.eye(len(free))[:, free] @ linalg.null_space(overlaps[:, free])
    change = np.hstack([change[:, ~free], unshared])
    return replace(
        term,
        names=term.names[: change.shape[1]],
        basis=combined(term.basis, change),
        rotation=_independent_rows(term.rotation @ change),
        penalties=term.penalties[:, : change.shape[1]],
    )


def _columns(simpler: Sequence[SmoothTerm], term: SmoothTerm, rows: Rows) -> Floats:
    free = (other.build(rows)[:, other.is_free] for other in simpler)
    return np.hstack([np.ones((rows.n_rows, 1)), *free, term.build(rows)])


def _orthonormal(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    return np.asarray(linalg.orth(columns / np.where(lengths > 0, lengths, 1.0), rcond=1e-11))


def _independent_rows(rotation: Floats) -> Floats:
    """The coefficients to report: the constraints fix the others."""
    constraints = linalg.null_space(rotation.T).T
    # The slight tilt keeps rounding from choosing between columns that a symmetric design makes equal.
    order = linalg.qr(constraints * np.linspace(1, 1.001, len(rotation)), mode="r", pivoting=True)[1]
    return np.delete(rotation, order[: len(constraints)], axis=0)
