"""Refuses a column that identifies rows from a glance at it, since sorting a million labels takes seconds."""

from collections.abc import Iterable, Sequence

import numpy as np

from linkwise import limits
from linkwise.data.columns import Factor
from linkwise.data.frame import Frame
from linkwise.data.levels import check_text_levels, looks_like_quantities
from linkwise.formula.tree import Call, Name, Node
from linkwise.terms.values import as_factor, missing_rows, used_levels

_GLANCE = 2 * limits.COEFFICIENTS.most


def refuse_identifiers(frame: Frame, variables: Iterable[Node], columns: Sequence[str]) -> None:
    """`columns` are all those that the model reads. Small data are left to the exact count of coefficients."""
    if (stride := frame.n_rows // _GLANCE) < 3:
        return
    for node in variables:
        is_declared = isinstance(node, Call) and node.function in ("factor", "as.factor") and len(node.arguments) == 1
        inner = node.children[0] if is_declared else node
        if not isinstance(inner, Name) or inner.name not in columns:
            continue
        column = frame.thinned(inner.name, stride)
        if not (is_declared or isinstance(column, Factor)):
            continue
        factor = as_factor(column)
        if len(factor.levels) <= limits.COEFFICIENTS.most:
            continue
        if not is_declared and looks_like_quantities(factor.levels):
            # Numbers as text get a message of their own, which needs the whole column only to find a stray word.
            if factor.kind == "text" and frame.holds_only_digits(inner.name):
                check_text_levels(inner.name, factor, lambda row: frame.describe_row(row * stride))
        else:
            absent = np.any([missing_rows(frame.thinned(name, stride)) for name in columns], axis=0)
            refuse_many_levels(node, len(used_levels(factor, np.flatnonzero(~absent))))


def refuse_many_levels(node: Node, count: int) -> None:
    """`count` is the number of levels in some of the complete rows."""
    limits.COEFFICIENTS.check(count - 1, f"or more, one for each level of {node.label}")
