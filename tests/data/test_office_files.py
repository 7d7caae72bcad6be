"""What spreadsheets put in files: error cells, thousands marks and long dates."""

import pytest
import xlsxwriter

import linkwise as lw
from linkwise.data.sources import read_frame


def workbook(folder, column, error):
    with xlsxwriter.Workbook(path := folder / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["y", "x", "g", "note"])
        for row in range(12):
            sheet.write_row(row + 2, 1, [row * row % 7, row / 3, "ab"[row % 2], 'x t="e"'])
        sheet.write_formula(f"{column}6", "=1/0", None, error)
    return path


@pytest.mark.parametrize(("column", "name", "error"), [("B", "y", "#NUM!"), ("C", "x", "#DIV/0!"), ("D", "g", "#REF!")])
def test_an_error_cell_is_refused_by_row(tmp_path, column, name, error):
    with pytest.raises(lw.DataError, match=f"'{name}'.*'{error}' in row 6 of book.xlsx"):
        lw.glm("y ~ x + g", workbook(tmp_path, column, error))


def test_not_available_is_missing_and_an_unused_error_is_harmless(tmp_path):
    assert lw.glm("y ~ x + g", workbook(tmp_path, "C", "#N/A")).nobs == 11
    assert lw.glm("y ~ x + g", workbook(tmp_path, "E", "#VALUE!")).nobs == 12


def column(folder, *cells):
    (path := folder / "cells.csv").write_text("x;y\n" + "".join(f"{cell};1\n" for cell in cells))
    return read_frame(path).column("x").tolist()


def test_whole_numbers_beside_a_last_zero_settle_the_thousands_mark(tmp_path):
    assert column(tmp_path, "197", "1.680", "2.443") == [197, 1680, 2443]
    for doubtful in (("197", "1.125"), ("2", "1.250")):
        with pytest.raises(lw.DataError, match="could be"):
            column(tmp_path, *doubtful)


def test_a_date_may_start_with_its_weekday(tmp_path):
    assert column(tmp_path, "Friday, 02 January 1970", "Saturday, January 3, 1970", "Sun 1970-01-04") == [1, 2, 3]


def test_digit_ids_are_refused_from_a_glance_but_a_stray_word_is_still_found(monkeypatch):
    ids = list(map(str, range(60_000)))
    with pytest.raises(lw.DataError, match="'none' in row 2"):
        lw.glm("y ~ id", {"y": range(60_000), "id": ["0", "none", *ids[2:]]})
    monkeypatch.setattr("linkwise.design.sample.check_text_levels", None)
    with pytest.raises(lw.DataError, match="numbers stored as text, such as '0' in row 1"):
        lw.glm("y ~ id", {"y": range(60_000), "id": ids})
