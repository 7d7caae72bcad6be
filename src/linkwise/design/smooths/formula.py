"""Reads s(), te() and ti() in a formula, as mgcv spells them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from linkwise.design.bars import Bar
from linkwise.design.roles import as_written, grouping_node
from linkwise.design.sample import Sample, Variables
from linkwise.errors import suggestion
from linkwise.formula.model import Formula
from linkwise.formula.tree import Call, Constant, Node
from linkwise.terms.values import Unsuitable, as_tuple

_COMMON = ("k", "bs", "m", "by", "fx", "sp")
_OPTIONS = frozendict({"s": _COMMON, "te": (*_COMMON, "d"), "ti": (*_COMMON, "d", "mc")})
_KINDS: frozendict[str, tuple[type, str]] = frozendict(
    {
        "bs": (str, 'the name of a basis in quotes, such as "cr"'),
        "fx": (bool, "TRUE or FALSE"),
        "mc": (bool, "TRUE or FALSE"),
        "sp": (float, "a number for each penalty"),
    }
)


@dataclass(frozen=True, eq=False)
class SmoothCall:
    node: Node
    """Where errors point."""
    function: str
    covariates: tuple[Node, ...]
    options: Mapping[str, Node] = field(default_factory=dict)
    by: Node | None = None
    by_is_ordered: bool = False
    is_random: bool = False
    groups: tuple[Node, ...] = ()
    """The covariates that are labels even if they are numbers."""

    @property
    def label(self) -> str:
        return f"{self.function}({','.join(as_written(node).label for node in self.covariates)})"

    def option(self, name: str, sample: Sample) -> tuple[Any, ...]:
        """The values of an argument: none if it was not given, and None for each NA."""
        if (node := self.options.get(name)) is None:
            return ()
        kind, wanted = _KINDS.get(name, (int, "a whole number"))
        wrong = node.error(f"In {self.label}, {name}= must be {wanted}, written out in the formula.")
        if any(part.name not in ("T", "F") for part in node.names):
            raise wrong
        try:
            values = [None if value != value else value for value in as_tuple(sample.constant(node))]
        except Unsuitable:
            raise wrong from None
        for value in values:
            is_whole = isinstance(value, float) and value.is_integer()
            if not (value is None or isinstance(value, kind) or (kind in (int, bool) and is_whole)):
                raise wrong
        return () if values == [None] else tuple(None if value is None else kind(value) for value in values)


def variables_of(calls: Sequence[SmoothCall]) -> Variables:
    free = [node for call in calls for node in call.covariates if node not in call.groups]
    factors = [node for call in calls for node in call.groups]
    for call in calls:
        if call.by is not None:
            (factors if call.by_is_ordered else free).append(call.by)
    return Variables(free, factors)


def with_level_terms(formula: Formula, calls: Sequence[SmoothCall], bars: Sequence[Bar], sample: Sample) -> Formula:
    """Curves by a factor are centred, so they need its own term too, unless the formula has one or takes it away."""
    terms, removed = list(formula.terms), {name.name for name in formula.removed}
    grouped = [names_of(*call.groups) for call in calls if call.groups == call.covariates and call.by is None]
    grouped += [names_of(*bar.groups) for bar in bars if bar.effects.intercept]
    sizes = {label: len(levels) for label, levels in sample.levels.items()}
    for by in (call.by for call in calls if call.by is not None and not call.is_random):
        names, size = names_of(by), sizes.get(by.label, 0)
        spanning = (term for term in terms if math.prod(sizes.get(node.label, 0) for node in term) >= size)
        if size > 1 and not (names & removed or names in grouped or any(names <= names_of(*term) for term in spanning)):
            terms.append((by,))
    return replace(formula, terms=tuple(sorted(terms, key=len)))


def names_of(*nodes: Node) -> set[str]:
    return {name.name for node in nodes for name in node.names}


def read_smooth(call: Call) -> SmoothCall:
    if call.function not in _OPTIONS:
        raise call.error(f"{call.function}() is not offered. Use te() or ti().")
    options, known = dict(call.named), _OPTIONS[call.function]
    for name, node in options.items():
        if name not in known:
            raise node.error(f"{call.function}() has no argument '{name}' here. {suggestion(name, known)}")
    covariates = call.positional
    if not covariates or not all(node.names for node in covariates):
        raise call.error(f"{call.label} takes columns, and then options by name, as in {call.function}(x, k = 5).")
    if len({node.label for node in covariates}) < len(covariates):
        raise call.error(f"{call.label} names a covariate twice. Name each once.")
    by, is_ordered = options.pop("by", None), False
    if isinstance(by, Call) and by.function in ("ordered", "as.ordered") and len(by.arguments) == 1:
        by, is_ordered = by.arguments[0], True
    if isinstance(by, Constant) and by.label in ("NA", "NULL"):
        by = None
    basis = options.get("bs")
    is_random = call.function == "s" and isinstance(basis, Constant) and basis.value == "re"
    groups: tuple[Node, ...] = ()
    if is_random and len(covariates) == 1:
        covariates = groups = (grouping_node(covariates[0], "Give each its own term, or write a:b for their cells."),)
    return SmoothCall(call, call.function, covariates, options, by, is_ordered, is_random, groups)


def as_smooths(bar: Bar, sample: Sample) -> list[SmoothCall]:
    """One s(..., bs = "re") for each effect, or none unless they are independent and each is one number."""
    terms = [*([()] if bar.effects.intercept else []), *bar.effects.terms]
    is_wide = any(node.label in sample.levels or node.label in sample.suffixes for node in bar.effects.variables)
    if is_wide or (bar.correlated and len(terms) > 1):
        return []
    return [SmoothCall(bar.source, "s", (*term, *bar.groups), is_random=True, groups=bar.groups) for term in terms]
