from datetime import date, datetime, time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopper_spark.errors import InputFileError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.incomplete_files import is_being_written
from hopper_spark.storage.readers.workbook import reader, workbook_file
from hopper_spark.storage.readers.workbook.cell_text import format_number
from tests.support.input_files import read_input, read_source_batches, to_storage_path, write_file
from tests.support.workbooks import Formatted, replace_in_workbook, write_workbook, write_zip

HEADER = ["text", "label"]
ROWS = [HEADER, ["one", "a"], ["two", "b"]]
EXPECTED_ROWS = [("one", "a"), ("two", "b")]
ACCOUNTING_FORMAT = r'_(* #,##0_);_(* \(#,##0\);_(* "-"_);_(@_)'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


@pytest.mark.parametrize(
    ("value", "format_code", "expected_text"),
    [
        (1.0, "General", "1"),
        (0.1 + 0.2, "General", "0.3"),
        (1.23456789012345e14, "General", "123456789012345"),
        (123456789012, "0.00E+00", "123456789012"),
        (7, "@", "7"),
        (7, "000", "007"),
        (1234, "000", "1234"),
        (0, "000", "000"),
        (-7, "000", "-007"),
        (7, '"T-"0000', "T-0007"),
        (21341234, r"00000\-0000", "02134-1234"),
        (2.5, "0", "3"),
        (1, "0.00", "1.00"),
        (0.5, "#.##", ".5"),
        (1234567, "#,##0", "1,234,567"),
        (0.256, "0.0%", "25.6%"),
        (5, "[$€-407] 0.00", "€ 5.00"),
        (-5, "0;[Red](0)", "(5)"),
        (0, '"yes";;"no"', "no"),
        (1, ACCOUNTING_FORMAT, "1"),
        (0, ACCOUNTING_FORMAT, "0"),
    ],
)
def test_format_number(value, format_code, expected_text):
    assert format_number(value, format_code) == expected_text


@given(st.integers(0, 10**19), st.integers(1, 12))
def test_format_number_matches_python_formatting(value, width):
    assert format_number(value, "0" * width) == f"{value:0{width}}"
    assert format_number(value, "#,##0") == f"{value:,}"


def test_cells_are_read_as_displayed(path):
    expected_by_value = [
        (Formatted(7, "000"), "007"),
        (1.0, "1"),
        ("007", "007"),
        (True, "TRUE"),
        (date(2024, 1, 2), "2024-01-02"),
        (datetime(2024, 1, 2, 3, 4, 5), "2024-01-02 03:04:05"),
        (datetime(2024, 1, 2), "2024-01-02 00:00:00"),
        (time(3, 4), "03:04:00"),
        ("a_x000D_\nb _xD83D__xDE00_ _x0041_", "a\r\nb 😀 _x0041_"),
        ("#DIV/0!", None),
        (Formatted(None, "000"), ""),
    ]
    write_workbook(path, data=[HEADER, *(["post", value] for value, _ in expected_by_value)])
    assert read_input(path).extra_columns["label"] == [text for _, text in expected_by_value]


def test_titles_blank_rows_and_repeated_headers_are_not_rows(path):
    rows = [["Export"], [], [None, "Label ", "Text"], [None, "a", "one"], [" "]]
    rows += [[None, "Label", "Text"], [None, "b", "two"], [None, "c"]]
    result = read_input(write_workbook(path, data=rows))
    assert result.labelled_texts == EXPECTED_ROWS
    assert result.ids == [f"{path}:4", f"{path}:7"]
    assert [(row.position, row.reason) for row in result.rejected_rows] == [(8, "no text")]


def test_wrong_stored_dimensions_hide_no_row(path):
    replace_in_workbook(write_workbook(path, data=ROWS), 'ref="A1:B3"', 'ref="A1"')
    assert read_input(path).labelled_texts == EXPECTED_ROWS


@pytest.mark.parametrize("first_index", [0, 1], ids=["header", "no header"])
def test_columns_setting_names_the_columns(path, first_index):
    write_workbook(path, data=ROWS[first_index:])
    assert read_input(path, columns=HEADER).labelled_texts == EXPECTED_ROWS


def test_batches_are_bounded(path, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 3)
    batches = read_source_batches(Source(path=write_workbook(path, data=ROWS)))
    assert [batch.texts[0].to_pylist() for batch in batches] == [["one"], ["two"]]


def test_long_ids_are_exact_or_refused(path):
    rows = [["id", *HEADER], ["1542657904481796104", "one", "a"], [123456789012345, "two", "b"]]
    assert read_input(write_workbook(path, data=rows)).ids == [rows[1][0], "123456789012345"]
    write_workbook(path, data=[*rows, [1.5426579044818e18, "three", "a"]])
    with pytest.raises(InputFileError, match="id in cell A4 is a number of over 15 digits"):
        read_input(path)


def test_formula_gives_its_stored_result(path):
    write_workbook(path, data=[HEADER, ["one", "=1+1"]])
    with pytest.raises(InputFileError, match="formula in cell B2 has no stored result"):
        read_input(path)
    replace_in_workbook(path, "</f><v />", "</f><v>2</v>")
    assert read_input(path).labelled_texts == [("one", "2")]


def test_default_sheet_is_the_visible_one_with_columns_and_rows(path):
    write_workbook(path, ["old"], notes=[["Read me"]], old=ROWS[:2], template=[HEADER], data=ROWS)
    assert read_input(path).labelled_texts == EXPECTED_ROWS
    assert read_input(path, sheet="Old").labelled_texts == EXPECTED_ROWS[:1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Several sheets have the columns: 'train', 'test'. Name one with `sheet`"),
        ({"sheet": "tests"}, "no such sheet. Did you mean 'test'"),
        ({"text": "txt"}, "no column 'txt'. Did you mean 'text'.*searched are 'train', 'test'"),
    ],
)
def test_sheet_errors_name_the_sheets(path, settings, message):
    with pytest.raises(InputFileError, match=message):
        read_input(write_workbook(path, train=ROWS, test=ROWS), **settings)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xls", workbook_file.COMPOUND_FILE_MAGIC, r"\.xls format are not supported. Save it as"),
        ("a.xlsx", workbook_file.COMPOUND_FILE_MAGIC, "encrypted, or has the old .xls format"),
        ("a.xlsx", "text,label\n", "not an .xlsx workbook. Set `format`"),
        ("a.xlsx", b"PK\x03\x04" + bytes(100), "truncated"),
    ],
)
def test_unreadable_workbook_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputFileError, match=message):
        read_input(write_file(tmp_path / name, content))


def test_corrupt_workbook_is_an_input_error(path):
    replace_in_workbook(write_workbook(path, data=ROWS), "</sheetData>", "")
    with pytest.raises(InputFileError, match="workbook is corrupt"):
        read_input(path)
    with pytest.raises(InputFileError, match="workbook is corrupt"):
        read_input(write_zip(path, {"a.csv": "text"}))


def test_large_string_table_is_refused(path, monkeypatch):
    monkeypatch.setattr(workbook_file, "MAX_SHARED_STRING_BYTES", 10)
    with pytest.raises(InputFileError, match="over the limit of 10"):
        read_input(write_zip(path, {"xl/sharedStrings.xml": "x" * 11}))


def test_truncated_workbook_is_being_written(path):
    content = write_workbook(path, data=ROWS).read_bytes()
    for size in (0, len(content) // 2, len(content)):
        [file] = to_storage_path(write_file(path, content[:size])).list_files()
        assert is_being_written(file, age_seconds=1) == (size < len(content))
