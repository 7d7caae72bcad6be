import csv
import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from linkwise.data.columns import Factor
from linkwise.data.levels import check_text_levels
from linkwise.data.sources import read_frame
from linkwise.errors import DataError

HEADER = "mass,site,alive,day\n"
ROWS = "1.5,Zürich,TRUE,2024-01-31\n-20.25,Bern,FALSE,2024-02-01\nNA,Bern,TRUE,\n"
CLEAN = HEADER + ROWS
EXPECTED = {
    "mass": [1.5, -20.25, None],
    "site": ["Zürich", "Bern", "Bern"],
    "alive": ["TRUE", "FALSE", "TRUE"],
    "day": [19753, 19754, None],
}


def contents(path):
    """Every column as a list, read as a model would read it."""
    frame, columns = read_frame(path), {}
    for name in frame.names:
        column = frame.column(name)
        if isinstance(column, Factor):
            if column.kind == "text":
                check_text_levels(name, column, frame.describe_row)
            columns[name] = [column.levels[code] if code >= 0 else None for code in column.codes]
        else:
            columns[name] = [None if np.isnan(value) else value for value in column.tolist()]
    return columns


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(content, name="data.csv"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return write


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded title": "Survey,,,\nYear,2024,,\n,,,\n" + CLEAN,
    "comment with a stray quote": '## mass in g; alive, 1 == TRUE, 0 == FALSE, or NA"\n' + CLEAN,
    "group names": "Body,,Fate,\n" + CLEAN,
    "closing comment": CLEAN + "# end\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": HEADER + ROWS.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",Bern", ', "Bern"'),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "other missing words": CLEAN.replace("NA", ".").replace(",\n", ",n/a\n"),
    "mixed booleans": CLEAN.replace("TRUE", "Yes", 1).replace("FALSE", "false"),
    "T and F": CLEAN.replace("TRUE", "T").replace("FALSE", "F"),
    "minus sign": CLEAN.replace("-20", "\u221220"),
    "day first": CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "01.02.2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
    "month names": CLEAN.replace("2024-01-31", "31-Jan-2024").replace("2024-02-01", '"February 1st, 2024"'),
    "write.csv": '"",' + HEADER + "".join(f'"{row}",{line}\n' for row, line in enumerate(ROWS.splitlines())),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_a_variant_reads_as_the_clean_file(save, content):
    assert contents(save(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('x,y\n"1,234.5",1\n"2,000",2\n', [1234.5, 2000]),
        ('x,y\n"1,234",1.5\n"2,000",2\n', [1234, 2000]),
        ("x;y\n1.234,5;1\n2.000;2\n", [1234.5, 2000]),
        ("x;y\n1\u00a0234,5;1\n2;2\n", [1234.5, 2]),
        ("x;y\n1,234;1\n2,345;2\n", [1.234, 2.345]),
        ("x;y\n1.234;0.5\n2.345;2\n", [1.234, 2.345]),
        ("x,y\n1.234,1\n1e-3,2\n-Inf,3\n", [1.234, 0.001, -np.inf]),
        ("x\n1\nNA\n2\n", [1, None, 2]),
        ("x,y\n1,2\nNA,NA\n3,4\n", [1, None, 3]),
        ("x,y\nyes,1\nYes,2\nyes,3\nno,4\n", ["yes", "yes", "yes", "no"]),
        ("x,y\nF,1\nF,2\n", ["F", "F"]),
        ("x,y\nNa,1\nnull,2\nNA,3\n", ["Na", "null", None]),
        ('x,y\n"a\nb",1\n5" pot,2\n6" pot,3\n', ["a\nb", '5" pot', '6" pot']),
        ("x,y\n#a,1\n#b,2\n", ["#a", "#b"]),
        ("x,y\na,b\nc,d\n\ne,f\n", ["a", "c", "e"]),
        ("x,2020,2021\na,1,2\nb,3,4\n", ["a", "b"]),
        ("x,y\npoor,1\ngood,9\nfair,3\naverage,6\n", ["poor", "good", "fair", "average"]),
        ("x,y\n1970-01-01 01:00:30.5,1\n1970-01-01 1:00 PM,2\n1970-01-02,3\n", [3630.5, 46800, 86400]),
        ("x,y\n", []),
    ],
)
def test_values(save, content, expected):
    assert contents(save(content))["x"] == expected


def test_spaces_separate_the_columns_of_a_text_file(save):
    assert contents(save('"x" "g"\n"1" 1.5 "a b"\n"2" 2 "c"\n', "r.txt")) == {"x": [1.5, 2], "g": ["a b", "c"]}
    assert contents(save("  x    y\n  1   20\n 10    3\n", "aligned.txt")) == {"x": [1, 10], "y": [20, 3]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not text"),
        ("1,2\n3,4\n", "names the columns"),
        ("x,y\n1,2\n3\n4,5\n", "line 3 ('3') has 1"),
        ("x,y\n1,2\n3,4,5\n", "line 3 ('3, 4, 5') has 3"),
        ("x,y\n1,2,5\n2,3,5\n", "line 2 ('1, 2, 5') has 3"),
        ('x,y\n1,"a\n2,b\n3,c\n', "quotation mark in line 2"),
        ('x,y\n1,"a\n2,b"\n3,c\n', "quotation mark in line 2"),
        ("x,x\n1,2\n", "More than one column is named 'x'"),
        ("x;y\n1.234;1,5\n999;2\n", "'1.234' in line 2 of data.csv, which could be 1.234 or 1234"),
        ('x,y\n5,1\n"1,234",2\n', "'1,234' in line 3"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "'01/02/2024' in line 2"),
        ("x,y\n13/02/24,1\n14/02/24,2\n", "'13/02/24' in line 2"),
        ("x,y\n2024-01-30,1\n2024-02-30,2\n2024-03-30,3\n", "'2024-02-30' in line 3"),
        ("Title\n\nx,y\n1.5,1\n\nten,2\n3,3\n", "'ten' in line 6"),
        ('g,x\n"a\nb",1.5\nc,ten\nc,2\n', "'ten' in line 4"),
        ("x,y\n" + "1.5,1\n" * 500 + "ten,2\n", "'ten' in line 502"),
        ("g,x\na,1\nb,2\nTotal,3\n", "line 4 of data.csv ('Total, 3"),
        ("g,x,y\na,1,1\nb,2,2\nc,4,1\nd,5,3\n,12,7\n", "line 6 of data.csv"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_in_doubt_is_refused(save, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        contents(save(content))


def test_a_fault_in_one_column_spares_the_others(save):
    assert read_frame(save("x;y;z;z\n1.234;1,5;1;1\n999;2;1;1\n")).column("y").tolist() == [1.5, 2]


def test_files_that_cannot_be_opened(save):
    folder = save("", "sites.csv").parent
    with pytest.raises(DataError, match=r"Did you mean 'sites\.csv'"):
        read_frame(folder / "site.csv")
    for path in (folder, save("x", "bad.xlsx"), save("x", "bad.parquet")):
        with pytest.raises(DataError, match="cannot be read"):
            read_frame(path)


def test_parquet(save, tmp_path):
    pl.read_csv(save(CLEAN), null_values="NA", try_parse_dates=True).write_parquet(tmp_path / "data[1].parquet")
    assert contents(tmp_path / "data[1].parquet") == EXPECTED


def test_a_workbook_with_a_cover_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("About").write_column(0, 0, ["Field survey", "Version", 2])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Survey")
        sheet.write_row(3, 1, ["mass", "site ", "alive", "day"])
        sheet.write_row(4, 1, [1.234567890123e-12, "Zürich", True, dt.date(2024, 1, 31)])
        sheet.write_row(6, 1, [-20.25, "Bern", False, dt.date(2024, 2, 1)])
        sheet.write_row(7, 1, ["NA", " Bern", True])
    assert contents(tmp_path / "book.xlsx") == EXPECTED | {"mass": [1.234567890123e-12, -20.25, None]}
    frame = read_frame(tmp_path / "book.xlsx")
    assert (frame.kind("day"), frame.describe_row(1)) == ("date", "row 7 of book.xlsx (sheet 'Data')")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text('ab ,;"é', max_size=5)), min_size=1, max_size=8),
    st.sampled_from(",\t"),
)
def test_what_the_csv_module_writes_is_read_back(save, rows, separator):
    path = save("")
    rows = [(number, f"a{text}b") for number, text in rows]
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([("x", "g"), *rows])
    frame = read_frame(path)
    factor = frame.column("g")
    assert list(zip(frame.column("x"), np.take(factor.levels, factor.codes), strict=True)) == rows


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text('ab1.,;\t"#\n -', max_size=30))
def test_any_text_gives_columns_of_one_length_or_a_data_error(save, text):
    try:
        columns = contents(save(text))
    except DataError:
        return
    assert len(set(map(len, columns.values()))) == 1
