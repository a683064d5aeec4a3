"""Present the results of a run as text, tables and an HTML report.

- `html_report`: render `report.html` from the templates in `templates/`.
- `report_sections`: the tables and charts that the templates lay out.
- `charts`: inline SVG charts.
- `class_summary`: the worst classes, the most confused pairs, and calibration by class.
- `tables`: the tables that the report and the CLI share.
- `data_summary`: the result of a data check as lines of text.
- `data_warnings`: the problems that a data check found, ranked by severity.
"""
