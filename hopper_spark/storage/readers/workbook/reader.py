"""The reader of .xlsx workbooks. A row's position is its number in its sheet."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError, suggest_choice
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import (
    DEFAULT_ID_COLUMN,
    MAX_BATCH_ROWS,
    ColumnRequest,
    InputSplit,
    RawBatch,
)
from hopper_spark.storage.readers.column_names import find_column, normalize_column_name
from hopper_spark.storage.readers.decoding import BLOCK_BYTES
from hopper_spark.storage.readers.header_rows import (
    MAX_HEADER_LINE,
    create_header_error,
    has_all_names,
)
from hopper_spark.storage.readers.workbook.cell_text import (
    SIGNIFICANT_DIGITS,
    format_cell,
    has_lost_digits,
)
from hopper_spark.storage.readers.workbook.workbook_file import open_workbook, read_cell_rows

type FirstRows = dict[int, list[str]]  # The stripped texts of a sheet's rows, by row number.


class SheetLayout(NamedTuple):
    """A sheet's column names, the row number of its header (0 for none), and if rows follow."""

    sheet_name: str
    column_names: list[str]
    header_row_number: int
    has_data_rows: bool


def read_workbook_split(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read the requested columns of one sheet as strings. Blank rows are not rows."""
    valueless_cells: dict[int, int] = {}
    with open_workbook(input_split.path) as workbook:
        first_rows = read_first_rows(workbook, source.sheet, MAX_HEADER_LINE + 1)
        if not first_rows:
            return
        layout = _select_layout(first_rows, source, request.required or source.text)
        column_indices = {
            name: column_index
            for name in request.names
            if (column_index := find_column(name, layout.column_names)) is not None
        }
        id_index = column_indices.get(source.id or DEFAULT_ID_COLUMN)
        essential_names = column_indices.keys() & {
            *source.text,
            *source.label_columns,
            *source.where,
        }
        header_texts = [layout.column_names[index] for index in column_indices.values()]
        blank_texts = {source.label_column: ""}  # As in CSV, a blank label is an empty label set.
        rows: dict[int, list[str | None]] = {}
        character_count = 0
        for row_number, cells in read_cell_rows(workbook[layout.sheet_name]):
            texts = [
                blank_texts.get(name) if _is_blank(cells, index) else format_cell(cells[index])
                for name, index in column_indices.items()
            ]
            is_repeated_header = len(texts) > 1 and texts == header_texts
            if row_number <= layout.header_row_number or is_repeated_header:
                continue
            if id_index is not None and id_index < len(cells):
                _require_exact_id(cells[id_index])
            for index in map(column_indices.__getitem__, essential_names):
                if index < len(cells) and _is_stored_without_value(cells[index]):
                    valueless_cells.setdefault(index, row_number)
            rows[row_number] = texts
            character_count += sum(map(len, filter(None, texts)))
            if len(rows) == MAX_BATCH_ROWS or character_count >= BLOCK_BYTES:
                yield _create_batch(rows, list(column_indices))
                rows = {}
                character_count = 0
    if valueless_cells:
        _reject_uncalculated_formulas(input_split.path, layout.sheet_name, valueless_cells)
    if rows:
        yield _create_batch(rows, list(column_indices))


def read_first_rows(workbook: Any, sheet_name: str | None, row_count: int) -> dict[str, FirstRows]:
    """Return the first rows of the sheet `sheet_name`, or else of each visible sheet with rows.

    Raises:
        UserError: There is no sheet `sheet_name`.
    """
    sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if sheet_name is not None:
        sheet_names = [sheet.title for sheet in workbook.worksheets]
        sheet_index = find_column(sheet_name, sheet_names, allow_duplicates=True)
        if sheet_index is None:
            raise UserError(
                f"`sheet` (--sheet) is {sheet_name!r}, but the workbook has no such sheet. "
                f"{suggest_choice(sheet_name, sheet_names)}"
            )
        sheets = [workbook.worksheets[sheet_index]]
    rows_by_sheet = {
        sheet.title: {
            row_number: [(format_cell(cell) or "").strip() for cell in cells]
            for row_number, cells in islice(read_cell_rows(sheet), row_count)
        }
        for sheet in sheets
    }
    return {name: rows for name, rows in rows_by_sheet.items() if rows}


def _select_layout(
    rows_by_sheet: Mapping[str, FirstRows], source: Source, required_names: Sequence[str]
) -> SheetLayout:
    """Return the layout of the only sheet that has the required columns and rows below them."""
    layouts = [
        layout
        for sheet_name, rows in rows_by_sheet.items()
        if (layout := _find_layout(sheet_name, rows, source, required_names))
    ]
    if not layouts:
        candidates = [texts for rows in rows_by_sheet.values() for texts in rows.values()]
        hint = (
            f"The sheets searched are {', '.join(map(repr, rows_by_sheet))}. If a sheet has no "
            "header, list its columns in `columns` (--columns)."
        )
        raise create_header_error(candidates, required_names, hint)
    layouts = [layout for layout in layouts if layout.has_data_rows] or layouts[:1]
    if len(layouts) > 1:
        sheet_names = ", ".join(repr(layout.sheet_name) for layout in layouts)
        raise UserError(
            f"Several sheets have the columns: {sheet_names}. Name one with `sheet` (--sheet)."
        )
    return layouts[0]


def _find_layout(
    sheet_name: str, rows: FirstRows, source: Source, required_names: Sequence[str]
) -> SheetLayout | None:
    if source.columns:
        names = list(source.columns)
        row_number, texts = next(iter(rows.items()))
        has_header = list(map(normalize_column_name, texts[: len(names)])) == list(
            map(normalize_column_name, names)
        )
        return SheetLayout(sheet_name, names, row_number if has_header else 0, has_data_rows=True)
    for row_number, texts in islice(rows.items(), MAX_HEADER_LINE):
        if has_all_names(texts, required_names):
            return SheetLayout(sheet_name, texts, row_number, has_data_rows=row_number < max(rows))
    return None


def _is_blank(cells: Sequence[Any], index: int) -> bool:
    return index >= len(cells) or cells[index].value is None


def _create_batch(rows: Mapping[int, list[str | None]], names: Sequence[str]) -> RawBatch:
    return RawBatch(
        columns={
            name: pa.array([texts[index] for texts in rows.values()], pa.large_string())
            for index, name in enumerate(names)
        },
        positions=np.fromiter(rows, np.int64),
    )


def _require_exact_id(cell: Any) -> None:
    if has_lost_digits(cell):
        raise UserError(
            f"The id in cell {cell.coordinate} is a number of over {SIGNIFICANT_DIGITS} digits, "
            "which a spreadsheet rounds. Import the ids again into a column with the format Text, "
            "rename the column, or name another one with `id` (--id)."
        )


def _is_stored_without_value(cell: Any) -> bool:
    """Return whether `cell` is an empty cell with a style, or a formula without a result."""
    return cell.value is None and cell.data_type == "n" and cell.number_format is not None


def _reject_uncalculated_formulas(
    path: StoragePath, sheet_name: str, row_number_by_column: Mapping[int, int]
) -> None:
    """Raise if one of the cells, which have no value, holds a formula."""
    with open_workbook(path, read_formulas=True) as workbook:
        last_row_number = max(row_number_by_column.values())
        for row_number, cells in read_cell_rows(workbook[sheet_name]):
            if row_number > last_row_number:
                return
            for index, cell in enumerate(cells):
                if cell.data_type == "f" and row_number_by_column.get(index) == row_number:
                    raise UserError(
                        f"The formula in cell {cell.coordinate} has no stored result. Open the "
                        "workbook in a spreadsheet and save it, which calculates its formulas."
                    )
