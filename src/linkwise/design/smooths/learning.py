"""Learns the smooths of a formula from the data, with mgcv's defaults, names and constraints."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from linkwise import limits
from linkwise.arrays import Floats
from linkwise.design.roles import spoken
from linkwise.design.smooths.formula import SmoothCall
from linkwise.design.smooths.nesting import constrained, overlap
from linkwise.design.smooths.random_learning import RandomTerms
from linkwise.design.smooths.scan import WeightyRows
from linkwise.design.smooths.terms import By, PenalisedTerm, RandomSmooth, SmoothTerm
from linkwise.errors import DataError, OptionError, suggestion
from linkwise.formula.tree import Name, Node
from linkwise.terms import bases
from linkwise.terms.bases.diagonal import combined, diagonalised


class _Copy(NamedTuple):
    """One of the terms that by= makes of a smooth."""

    label: str
    by: By | None


def learn_terms(
    calls: Sequence[SmoothCall], rows: WeightyRows, random: RandomTerms, knots: Mapping[str, Floats], select: bool
) -> list[PenalisedTerm]:
    margins = {call: _margins(call, rows) for call in calls if not call.is_random}
    wanted = {_key(nodes): nodes for each in margins.values() for nodes in each}
    samples = dict(zip(wanted, rows.distinct(list(wanted.values())) if wanted else [], strict=True))
    terms: list[PenalisedTerm] = []
    for call in calls:
        if call.is_random:
            terms += (_random_smooth(call, copy, rows, random) for copy in _copies(call, rows))
        else:
            own = [samples[_key(nodes)] for nodes in margins[call]]
            specs = _specs(call, margins[call], rows, knots)
            terms += _smooth_terms(call, specs, own, rows, select)
        limits.COEFFICIENTS.check(sum(len(term.names) for term in terms if not term.is_coded), call.label)
    _constrain_nested(terms, rows)
    return _uniquely_labelled(terms)


def _key(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(node.label for node in nodes)


def _plain(node: Node) -> str:
    return node.name if isinstance(node, Name) else node.label


def check_knots(knots: Mapping[str, Floats], calls: Sequence[SmoothCall]) -> None:
    covariates = [_plain(node) for call in calls if not call.is_random for node in call.covariates]
    for name in knots:
        if name not in covariates:
            raise OptionError(f"knots= names '{name}', which is in no smooth. {suggestion(str(name), covariates)}")


def _margins(call: SmoothCall, rows: WeightyRows) -> list[tuple[Node, ...]]:
    """The covariates of each margin. s() has one."""
    for node in call.covariates:
        if node.label in rows.sample.levels:
            raise DataError(
                f"{call.label} needs numbers, but {spoken(node)} holds labels. If they are meant to be numbers, "
                f"correct them. Otherwise enter it as a factor (+ {node.label}), as a random effect "
                f'(s({node.label}, bs = "re")), or give each level its own smooth (s(x, by = {node.label})).'
            )
    count = len(call.covariates)
    sizes = (count,) if call.function == "s" else call.option("d", rows.sample) or (1,) * count
    if not all(size and size > 0 for size in sizes) or sum(sizes) != count:
        raise call.node.error(f"In {call.label}, d= must be positive and add up to the {count} covariates.")
    return [call.covariates[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]


def _for_each_margin(call: SmoothCall, name: str, count: int, rows: WeightyRows) -> tuple[Any, ...]:
    values = call.option(name, rows.sample) or (None,)
    if len(values) not in (1, count):
        wanted = "one value" if count == 1 else f"one value, or one for each of its {count} margins"
        raise call.options[name].error(f"In {call.label}, {name}= takes {wanted}.")
    return values * (count // len(values))


def _specs(
    call: SmoothCall, margins: Sequence[Sequence[Node]], rows: WeightyRows, knots: Mapping[str, Floats]
) -> list[bases.Spec]:
    names, sizes, fixed = (_for_each_margin(call, name, len(margins), rows) for name in ("bs", "k", "fx"))
    if call.function == "s":
        orders = [tuple(order for order in call.option("m", rows.sample) if order is not None)]
    else:
        orders = [() if order is None else (order,) for order in _for_each_margin(call, "m", len(margins), rows)]
    return [
        bases.Spec(call.label, bs, None if k == -1 else k, m, _knots_of(call, nodes, knots), bool(fx))
        for nodes, bs, k, m, fx in zip(margins, names, sizes, orders, fixed, strict=True)
    ]


def _knots_of(call: SmoothCall, nodes: Sequence[Node], knots: Mapping[str, Floats]) -> Floats | None:
    given = [knots[_plain(node)] for node in nodes if _plain(node) in knots]
    if not given:
        return None
    if len(given) < len(nodes) or len(set(map(len, given))) > 1:
        raise OptionError(f"knots= must give the same number of knots for every covariate of {call.label}.")
    return given[0] if len(given) == 1 else np.column_stack(given)


def _copies(call: SmoothCall, rows: WeightyRows) -> list[_Copy]:
    if call.by is None:
        return [_Copy(call.label, None)]
    label = f"{call.label}:{call.by.label}"
    if (levels := rows.sample.levels.get(call.by.label)) is None:
        return [_Copy(label, By(call.by))]
    used = rows.levels(call.by)
    is_ordered = call.by_is_ordered or rows.is_ordered(call.by)
    if is_ordered and len(used) < 2:
        raise DataError(f"{label} is a difference from the first level, but there is no other. Remove the term.")
    return [_Copy(label + levels[level], By(call.by, level)) for level in used[is_ordered:]]


def _given(call: SmoothCall, count: int, rows: WeightyRows) -> tuple[float | None, ...]:
    """As in mgcv, a negative sp is estimated."""
    values = call.option("sp", rows.sample) or (None,) * count
    if len(values) != count or math.inf in values:
        raise call.options["sp"].error(f"In {call.label}, sp= takes one finite number for each of {count} penalties.")
    return tuple(None if value is None or value < 0 else value for value in values)


def _column_names(label: str, count: int) -> tuple[str, ...]:
    return tuple(f"{label}.{place}" for place in range(1, count + 1))


def _smooth_terms(
    call: SmoothCall,
    specs: Sequence[bases.Spec],
    samples: Sequence[bases.CovariateSummary],
    rows: WeightyRows,
    select: bool,
) -> Iterator[SmoothTerm]:
    if call.function == "s":
        raw = bases.learn(specs[0], samples[0])
    else:
        centred = [flag is not False for flag in _for_each_margin(call, "mc", len(specs), rows)]
        raw = bases.learn_tensor(specs, samples, centred if call.function == "ti" else None)
    low = high = 1.0
    if call.by is not None and call.by.label not in rows.sample.levels:
        low, high = rows.range(call.by)
    if not (unit := max(-low, high)):
        raise DataError(f"The by= of {call.label} is zero in every row, so the term is too. Remove it.")
    summary = rows.summary(raw.basis, call.covariates, samples)
    smooth = bases.finish(raw, summary, centre=low == high, select=select)
    rotation, penalties = diagonalised(smooth, call.label)
    basis, given = combined(smooth.basis, rotation), _given(call, len(penalties), rows)
    ranges = np.vstack([sample.ranges for sample in samples])
    for label, by in _copies(call, rows):
        names = _column_names(label, basis.size)
        yield SmoothTerm(label, names, call.covariates, by, unit, penalties / unit**2, given, basis, rotation, ranges)


def _random_smooth(call: SmoothCall, copy: _Copy, rows: WeightyRows, random: RandomTerms) -> RandomSmooth:
    if any(call.option("fx", rows.sample)):
        raise call.node.error(f"{call.label} with fx=TRUE is not random. Enter it as an ordinary factor.")
    term = random.of_smooth(call, *copy)
    size, unit, given = term.factor.size, 1 / float(term.to_reported[0, 0]), _given(call, 1, rows)
    names = _column_names(copy.label, size)
    return RandomSmooth(copy.label, names, call.covariates, copy.by, unit, np.ones((1, size)), given, term)


def _constrain_nested(terms: list[PenalisedTerm], rows: WeightyRows) -> None:
    done: list[SmoothTerm] = []
    for place, term in sorted(enumerate(terms), key=lambda pair: len(pair[1].covariates)):
        if isinstance(term, SmoothTerm):
            # As in mgcv, ti() is taken to be built for nesting.
            simpler = [] if term.label.startswith("ti(") else [other for other in done if overlap(term, other)]
            terms[place] = kept = constrained(term, simpler, rows) if simpler else term
            done.append(kept)


def _uniquely_labelled(terms: list[PenalisedTerm]) -> list[PenalisedTerm]:
    """Two smooths of one covariate, such as a trend and a cycle, would share a label."""
    seen: dict[str, int] = {}
    for place, term in enumerate(terms):
        seen[term.label] = count = seen.get(term.label, 0) + 1
        if count > 1:
            label = f"{term.label}[{count}]"
            terms[place] = replace(term, label=label, names=_column_names(label, len(term.names)))
    return terms
