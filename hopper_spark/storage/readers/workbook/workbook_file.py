"""Access to a workbook through openpyxl, which is imported only when one is read."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.limits import MAX_SHARED_STRING_BYTES
from hopper_spark.storage.compression import (
    ZIP_MAGIC,
    convert_decompression_errors,
    open_zip_archive,
)
from hopper_spark.storage.filesystem import StoragePath

COMPOUND_FILE_MAGIC = b"\xd0\xcf\x11\xe0"  # Both .xls files and encrypted workbooks start so.
SAVE_HINT = "Save it as an Excel workbook (.xlsx) without a password, or as CSV UTF-8."
# What openpyxl raises for invalid XML, a missing part, or an attribute that it does not accept.
PARSING_ERRORS = (SyntaxError, LookupError, TypeError, ValueError, AttributeError)


@contextmanager
def open_workbook(path: StoragePath, *, read_formulas: bool = False) -> Iterator[Any]:
    """Open a workbook whose sheets are parsed row by row.

    Args:
        path: The file.
        read_formulas: Whether a cell gives its formula, instead of the formula's stored result.

    Raises:
        UserError: The file is encrypted, has another format, or has too much text.
    """
    import openpyxl

    # It warns of styles and extensions that it would not save again.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with path.open_random_access() as file:
        _require_readable_workbook(file)
        with _convert_parsing_errors():
            workbook = openpyxl.load_workbook(
                file, read_only=True, data_only=not read_formulas, keep_links=False
            )
        with closing(workbook):
            yield workbook


def read_cell_rows(sheet: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """Yield the one-based number and the cells, from column A, of each row that is not blank."""
    sheet.reset_dimensions()  # Some programs store a range that omits rows.
    with _convert_parsing_errors():
        for row_number, cells in enumerate(sheet.iter_rows(), 1):
            if any(cell.value is not None and str(cell.value).strip() for cell in cells):
                yield row_number, cells


def _require_readable_workbook(file: pa.NativeFile) -> None:
    magic = file.read(len(ZIP_MAGIC))
    if magic == COMPOUND_FILE_MAGIC:
        raise UserError(f"The workbook is encrypted, or has the old .xls format. {SAVE_HINT}")
    if not ZIP_MAGIC.startswith(magic):
        raise UserError(f"It is not an .xlsx workbook. Set `format` (--format). {SAVE_HINT}")
    with open_zip_archive(file) as archive:
        string_bytes = sum(
            member.file_size
            for member in archive.infolist()
            if "sharedstrings" in member.filename.lower()
        )
    if string_bytes > MAX_SHARED_STRING_BYTES:
        raise UserError(
            f"The workbook's table of strings has {string_bytes:,} bytes, which is over the limit "
            f"of {MAX_SHARED_STRING_BYTES:,}. Save the sheet as CSV UTF-8."
        )


@contextmanager
def _convert_parsing_errors() -> Iterator[None]:
    try:
        with convert_decompression_errors():
            yield
    except PARSING_ERRORS as error:
        # openpyxl's message may quote a cell.
        raise UserError(
            f"The workbook is corrupt, or is not in the .xlsx format ({type(error).__name__}). "
            f"{SAVE_HINT}"
        ) from None
