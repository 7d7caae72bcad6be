"""Reads R's expression syntax by precedence climbing. Nothing is ever run."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from linkwise import limits
from linkwise.errors import FormulaError
from linkwise.formula.tree import Call, Chain, Constant, Group, LongInteger, Name, Node, Rewritten, Unary, error_at

_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>(?:[^\W\d]|\.)[\w.]*(?:::[\w.]+)?)
      | (?P<quoted>`[^`]+`)
      | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<symbol>%in%|%%|%/%|\*\*|<=|>=|==|!=|&&|\|\||[-+*/^:<>!&|~(),=])""",
    re.VERBOSE,
)
# R's order, from the loosest binding.
_LEVELS = ("=", "~", "| ||", "& &&", "!", "< > <= >= == !=", "+ -", "* /", "%in% %% %/%", ":", "sign", "^")
_PRECEDENCE = frozendict({operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()})
_FOREIGN = frozendict(
    {
        "$": "Name the column alone, without its table.",
        **dict.fromkeys("[]", "Name the column alone. Write a list of values as c(1, 2)."),
        **dict.fromkeys("{}", "Put arithmetic inside I()."),
        **dict.fromkeys("\u2018\u2019\u201c\u201d", "Use straight quotation marks."),
        **dict.fromkeys("\u2013\u2212", "Use a plain minus sign."),
    }
)
_LITERALS: frozendict[str, float | bool | None] = frozendict(
    {
        "TRUE": True,
        "FALSE": False,
        "True": True,
        "False": False,
        "NULL": None,
        "NA": math.nan,
        "Inf": math.inf,
    }
)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(source: object) -> Node:
    if not isinstance(source, str):
        raise FormulaError(f"A formula or expression is text, such as 'y ~ x', but this is a {type(source).__name__}.")
    limits.FORMULA_LENGTH.check(len(source))
    return _parse(source)


@lru_cache(maxsize=256)
def _parse(source: str) -> Node:
    parser = _Parser(source)
    tree = parser.expression(0, 0)
    if parser.token.kind != "end":
        unmatched = parser.token.text == ")"
        raise parser.error(
            "This ')' has no '(' before it."
            if unmatched
            else f"Expected an operator before {parser.token.text!r}. Put a name with spaces in backticks: `leaf area`."
        )
    return tree


def _tokens(source: str) -> list[_Token]:
    tokens, position = [], 0
    while position < len(source):
        if (match := _TOKEN.match(source, position)) is None:
            character = source[position]
            if character in _FOREIGN:
                raise error_at(
                    source, position, f"The character {character!r} has no meaning here. {_FOREIGN[character]}"
                )
            problem = "is never closed" if character in "`'\"" else "has no meaning here. Put an odd name in backticks"
            raise error_at(source, position, f"The character {character!r} {problem}.")
        if match.lastgroup != "space":
            tokens.append(_Token(match.lastgroup or "", "^" if match.group() == "**" else match.group(), position))
        position = match.end()
    return [*tokens, _Token("end", "", len(source))]


def _in_standard_form(call: Call) -> Call:
    """Drops a package's name. A transform learns from one argument, so poly(x, z, degree = 2) binds its columns."""
    function, arguments, keywords = call.function.rpartition("::")[2], call.arguments, call.keywords
    if function == "polym" or (function == "poly" and "degree" in call.named and call.positional[1:]):
        bound = Call(call.source, call.position, "cbind", call.positional, (None,) * len(call.positional))
        function, arguments, keywords = "polym", (bound, *call.named.values()), (None, *call.named)
    elif function == call.function:
        return call
    return Rewritten(call.source, call.position, function, arguments, keywords, call.label)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.tokens, self.at = source, _tokens(source), 0

    @property
    def token(self) -> _Token:
        return self.tokens[self.at]

    def advance(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def error(self, message: str) -> FormulaError:
        return error_at(self.source, self.token.position, message)

    def precedence(self) -> int:
        binary = self.token.kind == "symbol" and self.token.text != "!"
        return _PRECEDENCE.get(self.token.text, -1) if binary else -1

    def expression(self, loosest: int, depth: int) -> Node:
        limits.NESTING.check(depth)
        left = self.operand(depth)
        while (level := self.precedence()) >= loosest:
            operands, operators = [left], []
            while self.precedence() == level:
                operators.append(self.advance().text)
                # '^' groups from the right, and its exponent may have a sign.
                operands.append(self.expression(level if operators[-1] == "^" else level + 1, depth + 1))
            left = Chain(self.source, left.position, tuple(operands), tuple(operators))
            limits.NESTING.check(left.depth)
        return left

    def operand(self, depth: int) -> Node:
        if self.token.kind == "end":
            raise self.error("The text ends where a name or a number was expected.")
        if self.token.kind == "symbol" and self.token.text not in "(+-!~":
            raise self.error(f"Expected a name or a number before {self.token.text!r}.")
        kind, text, position = self.advance()
        if kind == "number":
            digits = text.rstrip("L")
            is_long = digits.isdecimal() and 15 < len(digits) < 100
            return Constant(self.source, position, LongInteger.of(digits) if is_long else float(digits))
        if kind == "text":
            return Constant(self.source, position, re.sub(r"\\(.)", r"\1", text[1:-1]))
        if kind == "quoted":
            return Name(self.source, position, text[1:-1])
        if kind == "name" and self.token.text == "(":
            return _in_standard_form(self.call(text, position, depth))
        if kind == "name":
            return (
                Constant(self.source, position, _LITERALS[text])
                if text in _LITERALS
                else Name(self.source, position, text)
            )
        if text == "(":
            inner = self.expression(1, depth + 1)
            self.close(position)
            return Group(self.source, position, inner)
        level = _PRECEDENCE["sign" if text in "+-" else text]
        return Unary(self.source, position, text, self.expression(level + 1, depth + 1))

    def call(self, function: str, position: int, depth: int) -> Call:
        opening = self.advance().position
        arguments: list[Node] = []
        keywords: list[str | None] = []
        while self.token.text != ")" and self.token.kind != "end":
            named = self.token.kind == "name" and self.tokens[self.at + 1].text == "="
            if named and self.token.text in keywords:
                raise self.error(f"The argument '{self.token.text}' is given twice.")
            keywords.append(self.token.text if named else None)
            self.at += 2 * named
            arguments.append(self.expression(1, depth + 1))
            if self.token.text != ",":
                break
            self.advance()
        self.close(opening)
        return Call(self.source, position, function, tuple(arguments), tuple(keywords))

    def close(self, opening: int) -> None:
        if self.token.kind == "end":
            raise error_at(self.source, opening, "This '(' is never closed.")
        if self.token.text != ")":
            hint = " Compare with '=='." if self.token.text == "=" else ""
            raise self.error(f"Expected an operator or ')' before {self.token.text!r}.{hint}")
        self.advance()
