"""The choice of a sheet and its header when no column name is known."""

from typing import NamedTuple

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.column_names import normalize_column_name
from hopper_spark.storage.readers.header_rows import (
    INFERENCE_ROW_COUNT,
    LABEL_COLUMN_NAMES,
    TEXT_COLUMN_NAMES,
    InferredHeader,
    infer_header_row,
)
from hopper_spark.storage.readers.workbook.reader import read_first_rows
from hopper_spark.storage.readers.workbook.workbook_file import open_workbook


class InferredSheet(NamedTuple):
    """A sheet's name and header, and the number of its rows that were sampled."""

    name: str
    header: InferredHeader
    row_count: int


def infer_sheets(path: StoragePath, sheet_name: str | None) -> list[InferredSheet]:
    """Return the sheet `sheet_name`, or else the visible sheets, the likeliest to hold data first.

    Sheets are ranked by having columns that are named like a text and a label, and then by size.
    """
    with open_workbook(path) as workbook:
        rows_by_sheet = read_first_rows(workbook, sheet_name, INFERENCE_ROW_COUNT)
    sheets = []
    for name, rows in rows_by_sheet.items():
        column_count = max(map(len, rows.values()))
        padded_rows = [texts + [""] * (column_count - len(texts)) for texts in rows.values()]
        sheets.append(InferredSheet(name, infer_header_row(padded_rows), len(rows)))
    return sorted(sheets, key=_rank_sheet, reverse=True)


def _rank_sheet(sheet: InferredSheet) -> tuple[bool, bool, bool, int]:
    names = set(map(normalize_column_name, sheet.header.column_names))
    has_text = not names.isdisjoint(TEXT_COLUMN_NAMES)
    has_label = not names.isdisjoint(LABEL_COLUMN_NAMES)
    return sheet.row_count > 1, has_text, has_text and has_label, sheet.row_count
