"""The reader of Excel workbooks, which openpyxl parses.

- `sheet_inference`: the sheet and the header for `hopper init`.
- `reader`: selects the sheet, finds its header, and yields its rows.
- `workbook_file`: opens a workbook, and converts openpyxl's errors.
- `cell_text`: a cell's value as the text that a spreadsheet displays.
"""
