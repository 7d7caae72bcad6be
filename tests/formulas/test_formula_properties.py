"""Whatever the text, the outcome is a result or a LinkwiseError."""

from contextlib import suppress

import numpy as np
import pandas as pd
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st

import linkwise as lw
from linkwise.formula.model import read_formula
from linkwise.formula.parser import parse
from linkwise.terms.functions import FUNCTIONS
from linkwise.terms.transforms import TRANSFORMS

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=30),
        "x": RNG.normal(size=30),
        "w": RNG.uniform(1, 3, 30),
        "k": np.arange(30) % 4,
        "g": list("abc") * 10,
        "flag": np.arange(30) % 2 == 0,
        "gappy": np.where(np.arange(30) % 7, RNG.normal(size=30), np.nan),
        "day": pd.date_range("2024-01-01", periods=30),
    }
)
COLUMNS = list(DATA.columns[1:])
CONSTANTS = [
    "0",
    "1",
    "2",
    "3",
    "0.5",
    "-1",
    "1e308",
    "1e-320",
    "Inf",
    "NA",
    "NULL",
    "TRUE",
    "F",
    "pi",
    "'a'",
    "''",
    "c()",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "%/%", "<", ">=", "==", "!=", "&", "|", "||"]
CALLS = sorted({*FUNCTIONS, *TRANSFORMS, "offset", "s"})
KEYWORDS = [
    "degree",
    "df",
    "knots",
    "raw",
    "levels",
    "labels",
    "ref",
    "center",
    "scale",
    "breaks",
    "right",
    "x",
    "base",
]
TOKENS = [*COLUMNS, *CONSTANTS, *OPERATORS, *(f"{name}(" for name in CALLS[::5]), *"(()),,~.=!`'\"\\ \n"]

quick = settings(max_examples=300, deadline=None, derandomize=True, database=None)
soup = st.lists(st.sampled_from(TOKENS), max_size=14).map("".join)


@st.composite
def expression(draw, depth=3):
    def pick(choices):
        return draw(st.sampled_from(choices))

    def inner():
        return draw(expression(depth - 1))

    form = pick(["column", "constant", *["operator", "group", "call", "call"] * (depth > 0)])
    if form == "operator":
        return f"{inner()} {pick(OPERATORS)} {inner()}"
    if form == "group":
        return f"{pick(['', '-', '!', 'I'])}({inner()})"
    if form == "call":
        rest = (pick([", ", f", {pick(KEYWORDS)} = "]) + inner() for _ in range(pick([0, 1, 2])))
        return f"{pick(CALLS)}({inner()}{''.join(rest)})"
    return pick(COLUMNS if form == "column" else CONSTANTS)


@quick
@given(st.text() | soup | soup.map("y ~ {}".format))
def test_any_text_gives_a_formula_or_an_error_of_ours(text):
    try:
        formula = read_formula(text, COLUMNS)
    except lw.LinkwiseError as error:
        assert "^" in str(error)
    else:
        assert formula.response is not None


@quick
@given(expression())
def test_a_label_reads_back_as_itself(text):
    try:
        label = parse(text).label
    except lw.LinkwiseError:
        reject()
    assert parse(label).label == label


@quick
@given(st.just("y") | expression(1), expression() | soup)
@example("y", "I(1e308)")
def test_any_formula_gives_a_fit_or_an_error_of_ours(left, right):
    with suppress(lw.LinkwiseError):
        fit = lw.glm(f"{left} ~ {right}", DATA)
        assert fit.model_matrix().shape == (fit.nobs, len(fit.names))
        assert len(fit.predict(DATA.head(3))) == 3
