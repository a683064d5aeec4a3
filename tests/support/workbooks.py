"""Writers of workbooks and zip archives."""

import zipfile
from typing import Any, NamedTuple

import openpyxl


class Formatted(NamedTuple):
    """A cell's value with its number format."""

    value: Any
    number_format: str


def write_workbook(path, hidden_sheets=(), **rows_by_sheet):
    """Write a sheet for each keyword argument. A row is a list of values or `Formatted` values."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden_sheets else "visible"
        for row_number, row in enumerate(rows, 1):
            for column_number, value in enumerate(row, 1):
                if isinstance(value, Formatted):
                    cell = sheet.cell(row_number, column_number, value.value)
                    cell.number_format = value.number_format
                elif value is not None:
                    sheet.cell(row_number, column_number, value)
    workbook.save(path)
    return path


def write_zip(path, content_by_member):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in content_by_member.items():
            archive.writestr(name, content)
    return path


def replace_in_workbook(path, old_xml, new_xml):
    """Edit a workbook's XML, to store what openpyxl does not write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(old_xml in xml for xml in parts.values())
    return write_zip(path, {name: xml.replace(old_xml, new_xml) for name, xml in parts.items()})
