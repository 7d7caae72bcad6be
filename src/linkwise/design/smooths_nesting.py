"""Side constraints: a smooth gives up the columns that simpler smooths of its covariates already span.

This is what makes s(x) + te(x, z) identifiable (Wood 2017, section 5.6.3).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from linkwise.arrays import Bools, Floats
from linkwise.design.rows import Rows
from linkwise.design.smooths_scan import WeightyRows
from linkwise.design.smooths_terms import SmoothTerm
from linkwise.errors import FormulaError
from linkwise.terms.bases import Smooth
from linkwise.terms.bases.diagonal import Diagonal, combined, diagonalised, restricted

_DEPENDENT = 1.5e-8


def overlap(term: SmoothTerm, other: SmoothTerm) -> bool:
    by, other_by = (None if t.by is None else (t.by.node.label, t.by.level) for t in (term, other))
    return by == other_by and not {node.label for node in term.covariates}.isdisjoint(n.label for n in other.covariates)


def constrained(term: SmoothTerm, smooth: Smooth, simpler: Sequence[SmoothTerm], rows: WeightyRows) -> SmoothTerm:
    """`term`, which was built from `smooth`, less what `simpler` and the intercept span."""
    triangle = rows.triangle(partial(_columns, simpler, replace(term, basis=smooth.basis)))
    theirs, ours = np.split(triangle, [triangle.shape[1] - smooth.basis.size], axis=1)
    lengths = np.linalg.norm(theirs, axis=0)
    spanned = linalg.orth(theirs / np.where(lengths > 0, lengths, 1.0), rcond=1e-11)
    new = ours - spanned @ (spanned.T @ ours)
    least = _DEPENDENT * float(np.linalg.norm(ours, axis=0).max())
    if len(smooth.penalties) > 2:
        # Dropping penalised columns would tangle so many penalties, and those identify their own columns anyway.
        kept = term.penalties.any(axis=0)
        kept[~kept] = _independent(new @ term.rotation[:, ~kept], least)
        rotation, penalties = Diagonal(term.rotation, term.penalties).keeping(kept)
        basis, rotation = combined(smooth.basis, rotation), np.linalg.qr(rotation, mode="r")
    elif not (kept := _independent(new, least)).any():
        others = ", ".join(other.label for other in simpler)
        raise FormulaError(f"{term.label} adds nothing to {others}. Remove one of them.")
    else:
        smaller = smooth if kept.all() else restricted(smooth, kept)
        rotation, penalties = diagonalised(smaller, term.label)
        basis, penalties = combined(smaller.basis, rotation), penalties / term.unit**2
    if kept.all():
        return term
    return replace(term, names=term.names[: basis.size], basis=basis, rotation=rotation, penalties=penalties)


def _columns(simpler: Sequence[SmoothTerm], term: SmoothTerm, rows: Rows) -> Floats:
    return np.hstack([np.ones((rows.n_rows, 1)), *(other.build(rows) for other in simpler), term.build(rows)])


def _independent(columns: Floats, least: float) -> Bools:
    kept = np.zeros(columns.shape[1], dtype=bool)
    if kept.size:
        triangle, order = linalg.qr(columns, mode="r", pivoting=True)
        kept[order[: int((np.abs(triangle.diagonal()) > least).sum())]] = True
    return kept
