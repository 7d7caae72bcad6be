import re

import pytest

from linkwise.data.frame import as_frame
from linkwise.data.levels import check_text_levels, explain_not_numeric
from linkwise.errors import DataError


def call(function, values):
    frame = as_frame({"x": values})
    return function("x", frame.column("x"), frame.describe_row)


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "3+"] * 5,
        ["0", "1"] * 100 + ["2-4", "5+"],
        ["<1", "1", "2"] * 5,
        ["A1", "A2", "B1"],
        ["control", "10", "20"] * 2,
        ["control"] * 10 + ["10", "20"] * 20,
        ["AA", "Aa", "aa"],
        ["AaBb", "AABB", "aabb", "Aabb"],
        ["0-17", "18-64", "65+"],
        ["ford", "fiat", "audi", "911"],
        ["Jan", "Feb", "Mar"],
        ["2023-24", "2024-25"],
        ["-", "+"],
        ["none", "some", "missing", None],
    ],
)
def test_honest_labels_pass(values):
    assert call(check_text_levels, values) is None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, 2.5, "about 3", 4.0], "holds numbers, but has 'about 3' in row 3"),
        (["0", "1"] * 20 + ["l"], "'l' in row 41"),
        (["0", "1"] * 20 + ["unknown"] * 3, "'unknown' in row 41"),
        (["0", "1"] * 20 + ["a", "b", "c"], "'a' in row 41"),
        (["1", "2", "3", "4"] * 5 + ["2-3"], "'2-3' in row 21"),
        ([f"{value}.5" for value in range(20)] + ["<0.1"] * 20, "'<0.1' in row 21"),
        (["1", "2", "NA"] * 9, "'NA' in row 3"),
        (["1", "2"] * 9, "numbers stored as text, such as '1' in row 1"),
        (["5", "$1,200"], "numbers stored as text, such as '$1,200' in row 2"),
        (["male", "female", "male", "Male"], "'Male' in row 4, which differs from 'male'"),
        (["Bern", "Bern", "Bern."], "'Bern.' in row 3"),
        (["Zürich", "Zürich", "Zu\u0308rich"], "in row 3, which differs from 'Zürich'"),
        (["a b", "a b", "a b "], "'a b ' in row 3"),
        (["AA", "Aa", "aa", "aa", "aa "], "'aa ' in row 5"),
        (["a", "", "b"], "blank label '' in row 2"),
        (["01/02/2024", "03/04/2024"], "dates as text, such as '01/02/2024' in row 1"),
        (["2024-01-02", "2024-01-03", "soon"], "holds dates, but has 'soon' in row 3"),
    ],
)
def test_slips_are_named(values, message):
    with pytest.raises(DataError, match=rf"Column 'x' .*{re.escape(message)}.*factor\(x\)"):
        call(check_text_levels, values)


def test_text_in_arithmetic_is_explained():
    assert "'z' in row 3, which is not a number" in call(explain_not_numeric, ["1", None, "z", "a"])
    assert "numbers stored as text" in call(explain_not_numeric, ["1", "2"])
