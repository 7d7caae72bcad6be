"""A workbook is read as it looks, in xlsx, xls and ods."""

import datetime as dt
import zipfile
from typing import NamedTuple

import pytest
import xlsxwriter
import xlwt
from pytest import approx

import linkwise as lw


class Merged(NamedTuple):
    value: str
    rows: int = 1
    columns: int = 1


ERROR = object()
FORMATS = {dt.time: "hh:mm", dt.timedelta: "[h]:mm:ss"}


def cells_of(rows):
    return ((top, left, cell) for top, row in enumerate(rows) for left, cell in enumerate(row) if cell is not None)


def write_xlsx(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for top, left, cell in cells_of(rows):
            if isinstance(cell, Merged):
                sheet.merge_range(top, left, top + cell.rows - 1, left + cell.columns - 1, cell.value)
            elif cell is ERROR:
                sheet.write_formula(top, left, "=1/0", None, "#DIV/0!")
            else:
                sheet.write(top, left, cell, book.add_format({"num_format": FORMATS.get(type(cell), "General")}))


def write_xls(path, rows):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for top, left, cell in cells_of(rows):
        if isinstance(cell, Merged):
            sheet.write_merge(top, top + cell.rows - 1, left, left + cell.columns - 1, cell.value)
        elif cell is ERROR:
            sheet.row(top).set_cell_error(left, "#DIV/0!")
        else:
            style = xlwt.easyxf(num_format_str=FORMATS.get(type(cell), "General"))
            sheet.write(top, left, cell / dt.timedelta(1) if isinstance(cell, dt.timedelta) else cell, style)
    book.save(path)


def ods_cell(cell):
    """As LibreOffice writes them."""
    if isinstance(cell, dt.time):
        cell = dt.timedelta(hours=cell.hour, minutes=cell.minute)
    if cell is None:
        return "<table:covered-table-cell/>"
    kind = 'office:value-type="string"'
    if isinstance(cell, Merged):
        kind += f' table:number-rows-spanned="{cell.rows}" table:number-columns-spanned="{cell.columns}"'
        cell = cell.value
    elif cell is ERROR:
        kind, cell = f'table:formula="of:=1/0" {kind} office:string-value="" calcext:value-type="error"', "#DIV/0!"
    elif isinstance(cell, dt.timedelta):
        hours, minutes = divmod(cell // dt.timedelta(minutes=1), 60)
        kind = f'office:value-type="time" office:time-value="PT{hours:02}H{minutes:02}M00S"'
    elif not isinstance(cell, str):
        kind = f'office:value-type="float" office:value="{cell}"'
    return f"<table:table-cell {kind}><text:p>{cell}</text:p></table:table-cell>"


def write_ods(path, rows):
    spaces = "".join(
        f' xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "calcext")
    )
    body = "".join(f"<table:table-row>{''.join(map(ods_cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:document-content{spaces}><office:body><office:spreadsheet><table:table table:name="data">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )


@pytest.fixture(params=[write_xlsx, write_xls, write_ods])
def book(request, tmp_path):
    def write(*rows):
        request.param(path := tmp_path / request.param.__name__.replace("write_", "book."), rows)
        return path

    return write


def test_merged_cells_fill_their_rows_and_a_merged_title_is_no_header(book):
    path = book(
        [None, Merged("Yields of 2024", columns=2)],
        [None, "site", "y"],
        [None, Merged("north", rows=3), 1],
        [None, None, 2],
        [None, None, 6],
        [None, Merged("south", rows=2), 7],
        [None, None, 9],
        [None, None, 100],
    )
    fit = lw.glm("y ~ 0 + site", path)
    assert fit.nobs == 5
    assert fit.coef == approx([3, 8])


def test_times_and_durations_are_in_seconds(book):
    hours, noise = [0, 5, 23.5, 24, 30.25, 100], [1, -1, 2, 0, 1, 3]
    rows = [[dt.time(8 + at, 30), dt.timedelta(hours=hours[at]), noise[at]] for at in range(6)]
    matrix = lw.glm("y ~ start + stay", book(["start", "stay", "y"], *rows)).model_matrix()
    assert matrix[:, 1] == approx([3600 * (8.5 + at) for at in range(6)])
    assert matrix[:, 2] == approx([3600 * hour for hour in hours])


def test_an_error_cell_is_refused_only_if_it_is_used(book):
    path = book(["x", "y"], *([ERROR if row == 3 else row, row % 3] for row in range(12)))
    assert lw.glm("y ~ 1", path).nobs == 12
    with pytest.raises(lw.DataError, match="'#DIV/0!' in row 5"):
        lw.glm("y ~ x", path)


def test_text_cells_keep_their_digits(book):
    codes = ["007", "7", "310000000000000001", "310000000000000002"]
    fit = lw.glm("y ~ 0 + factor(code)", book(["code", "y"], *([code, at] for at, code in enumerate(codes * 2))))
    assert [name.removeprefix("factor(code)") for name in fit.names] == codes
