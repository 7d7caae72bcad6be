"""The steps that every smooth goes through before it is fitted: scale, constraint, and the penalty of select."""

from dataclasses import replace

import numpy as np

from linkwise.terms.bases.base import Penalty, Smooth, Summary, householder, reflection


def finish(smooth: Smooth, summary: Summary, *, centre: bool = True, select: bool = False) -> Smooth:
    """The smooth as it is fitted, given the summary of its basis over all the rows."""
    smooth = _scaled(smooth, summary)
    if centre and smooth.needs_centring:
        smooth = _centred(smooth, summary)
    return _selectable(smooth) if select else smooth


def _scaled(smooth: Smooth, summary: Summary) -> Smooth:
    """Each penalty's 1-norm becomes the squared infinity norm of the model matrix, which is what mgcv's sp assumes."""
    target = summary.largest_row_norm**2
    penalties = (Penalty(p.matrix * (target / np.linalg.norm(p.matrix, 1)), p.rank) for p in smooth.penalties)
    return replace(smooth, penalties=tuple(penalties))


def _centred(smooth: Smooth, summary: Summary) -> Smooth:
    """Restricted to the functions that sum to zero over the rows (Wood 2017, 5.4.1)."""
    mirror = householder(summary.column_sums, pivot=0)
    kept = reflection(mirror)
    penalties = tuple(penalty.transformed(kept) for penalty in smooth.penalties)
    return Smooth(smooth.basis.reflected(mirror), penalties, max(smooth.null_dimension - 1, 0), needs_centring=False)


def _selectable(smooth: Smooth) -> Smooth:
    """With one more penalty, on the functions that the others leave free (Marra & Wood 2011)."""
    if not (smooth.penalties and smooth.null_dimension):
        return smooth
    total = np.sum([penalty.matrix for penalty in smooth.penalties], axis=0)
    free = np.linalg.eigh(total)[1][:, : smooth.null_dimension]
    return replace(smooth, penalties=(*smooth.penalties, Penalty(free @ free.T, free.shape[1])), null_dimension=0)
