"""Expands a model formula into its terms (Wilkinson & Rogers 1973; Chambers & Hastie 1992, chapter 2)."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from linkwise import limits
from linkwise.errors import suggestion
from linkwise.formula.parser import parse
from linkwise.formula.tree import Call, Chain, Constant, Group, Name, Node, Unary

SMOOTH_FUNCTIONS = frozenset({"s", "te", "ti", "t2"})

type Term = tuple[Node, ...]
"""The variables of a main effect or interaction, in the order in which the formula first names them."""
type _Terms = dict[int, None]
"""An ordered set of terms, each a bit mask of its variables."""


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    response: Node | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...] = ()
    """The expression inside each offset()."""
    smooths: tuple[Call, ...] = ()
    bars: tuple[Chain, ...] = ()
    """Each (effects | group) or (effects || group), without its parentheses."""
    removed: tuple[Name, ...] = ()
    """The names that follow a minus sign."""

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return tuple({node.label: node for term in self.terms for node in term}.values())


def term_label(term: Term) -> str:
    return ":".join(node.label for node in term)


def read_formula(
    text: str, columns: Sequence[str] = (), *, taken: Container[str] = (), one_sided: bool = False
) -> Formula:
    """'.' stands for the `columns` that are neither in the response nor `taken`."""
    tree = parse(text)
    formula = _read(tree, tuple(name for name in columns if name not in taken) if _has_dot(tree) else (), one_sided)
    for name in formula.removed if columns else ():
        # A slip here would quietly leave the column in the model.
        if name.name not in columns:
            raise name.error(f"The data have no column '{name.name}'. {suggestion(name.name, columns)}")
    return formula


@lru_cache(maxsize=256)
def _has_dot(tree: Node) -> bool:
    return any(name.name == "." for name in tree.names)


@lru_cache(maxsize=256)
def _read(tree: Node, columns: tuple[str, ...], one_sided: bool) -> Formula:
    if isinstance(tree, Unary) and tree.operator == "~" and one_sided:
        return expand(tree.operand, None, columns)
    if isinstance(tree, Chain) and tree.operators == ("~",) and not one_sided:
        return expand(tree.operands[1], tree.operands[0], columns)
    form = "'~ x', with nothing on the left" if one_sided else "'y ~ x', with one '~' and the response on its left"
    raise tree.error(f"This formula must have the form {form}.")


def expand(right: Node, response: Node | None = None, columns: Sequence[str] = ()) -> Formula:
    """The formula whose right-hand side is the tree `right`."""
    taken = {name.name for name in response.names} if response else set()
    algebra = _Algebra([name for name in columns if name not in taken])
    masks = algebra.terms(right, True)
    nodes = list(algebra.nodes.values())
    terms, offsets, smooths, bars = [], [], [], []
    for mask in sorted(masks, key=int.bit_count):
        term = tuple(nodes[bit] for bit in _bits(mask))
        special = next((node for node in term if _is_bar(node) or _calls(node, SMOOTH_FUNCTIONS | {"offset"})), None)
        if special is None:
            if response is None or term_label(term) != response.label:
                terms.append(term)
        elif len(term) > 1:
            hint = " Use by= inside the smooth." if _calls(special, SMOOTH_FUNCTIONS) else ""
            raise special.error(f"{special.label} cannot be part of an interaction.{hint}")
        elif isinstance(special, Chain):
            bars.append(special)
        elif isinstance(special, Call) and special.function != "offset":
            smooths.append(special)
        elif len(special.children) == 1:
            offsets.append(special.children[0])
        else:
            raise special.error("offset() takes one expression, such as offset(log(years)).")
    return Formula(
        right.source,
        response,
        algebra.intercept,
        tuple(terms),
        tuple(offsets),
        tuple(smooths),
        tuple(bars),
        tuple(algebra.subtracted),
    )


def _calls(node: Node, functions: Iterable[str]) -> bool:
    return isinstance(node, Call) and node.function in functions


def _is_bar(node: Node) -> bool:
    return isinstance(node, Chain) and node.operators[0] in ("|", "||")


def _bits(mask: int) -> Iterable[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class _Algebra:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.nodes: dict[str, Node] = {}
        self.masks: dict[str, int] = {}
        self.subtracted: list[Name] = []
        self.intercept = True
        self.products = 0

    def variable(self, node: Node) -> int:
        if node.label not in self.masks:
            limits.TERMS.check(len(self.nodes) + 1)
            self.masks[node.label], self.nodes[node.label] = 1 << len(self.nodes), node
        return self.masks[node.label]

    def terms(self, node: Node, adding: bool) -> _Terms:
        match node:
            case Constant(value=value) if value in (0, 1):
                self.intercept = bool(value) == adding
                return {}
            case Constant():
                raise node.error(f"{node.label} is not a term. Put arithmetic inside I(), and odd names in backticks.")
            case Name(name="."):
                return dict.fromkeys(self.variable(Name(node.source, node.position, name)) for name in self.dot)
            case Group(inner=inner):
                return {self.variable(inner): None} if _is_bar(inner) else self.terms(inner, adding)
            case Unary(operator="+", operand=operand):
                return self.terms(operand, adding)
            case Unary(operator="-", operand=operand):
                self.removed(operand, adding)
                return {}
            case Chain() if _is_bar(node):
                raise node.error(
                    "Put a random effect in parentheses, as in (1 | group), and a logical 'or' inside I()."
                )
            case Chain(operators=("~" | "=", *_)) | Unary(operator="~"):
                raise node.error("A formula has one '~' and no '='.")
            case Chain(operators=("^", *_)):
                return self.power(node, adding)
            case Chain() if set(node.operators) <= {"+", "-", "*", "/", ":", "%in%"}:
                numbers = [part for part in node.operands if isinstance(part, Constant)]
                if numbers and node.operators[0] not in ("+", "-"):
                    raise numbers[0].error(
                        f"'{node.operators[0]}' joins terms here, not numbers. Put arithmetic inside I()."
                    )
                terms = self.terms(node.operands[0], adding)
                for operator, operand in node.rest:
                    terms = self.combine(terms, operator, operand, adding)
                    limits.TERMS.check(len(terms))
                return terms
        return {self.variable(node): None}

    def removed(self, node: Node, adding: bool) -> _Terms:
        if _calls(node, {"offset"}):
            raise node.error("An offset cannot be subtracted. Put the sign inside it: + offset(-x).")
        self.subtracted += (name for name in node.names if name.name not in (".", "pi", "T", "F"))
        return self.terms(node, not adding)

    def combine(self, left: _Terms, operator: str, operand: Node, adding: bool) -> _Terms:
        if operator == "-":
            for term in self.removed(operand, adding):
                left.pop(term, None)
            return left
        right = self.terms(operand, adding)
        if operator == "+":
            left.update(right)
            return left
        if operator == ":":
            return self.crossed(left, right)
        if operator == "*":
            return left | right | self.crossed(left, right)
        if operator == "/":
            return left | self.crossed(right, {_union(left): None})
        return self.crossed(left, {_union(right): None})

    def power(self, node: Chain, adding: bool) -> _Terms:
        base, exponent = node.operands
        order = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(order, float) or order < 1 or not order.is_integer():
            raise exponent.error(
                "In a formula '^' takes a whole number, the order of interactions. For a power write I(x^2)."
            )
        first = terms = self.terms(base, adding)
        for _ in range(min(int(order), len(first)) - 1):
            terms = self.crossed(first, terms)
        return terms

    def crossed(self, left: _Terms, right: _Terms) -> _Terms:
        product: _Terms = {}
        for term in left:
            self.products += len(right)
            limits.TERM_PRODUCTS.check(self.products)
            product.update(dict.fromkeys(term | other for other in right))
            limits.TERMS.check(len(product))
        return product


def _union(terms: _Terms) -> int:
    union = 0
    for term in terms:
        union |= term
    return union
