"""Formatting of command output."""

import sys
from collections.abc import Sequence
from typing import Any, TextIO

from hopper_spark.text.quoting import escape_control_characters

NON_TERMINAL_WIDTH = 200  # Keeps a table's rows on one line in a file or a pipe.


class EscapingWriter:
    """A text stream that escapes the control characters in what is written to `stream`."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(escape_control_characters(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def escape_separators(value: str) -> str:
    """Escape tabs and line breaks, so that `value` is one cell of tab-separated output."""
    return value.replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], *, text_column_count: int
) -> None:
    """Print a table. The first `text_column_count` columns are left-aligned, the rest right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        # Two-line titles, such as "validation" above "macro F1", keep the columns narrow.
        table.add_column(
            escape_control_characters(title).replace(" ", "\n", 1),
            justify="left" if index < text_column_count else "right",
        )
    for row in rows:
        table.add_row(*(escape_control_characters(escape_separators(cell)) for cell in row))
    width = None if sys.stdout.isatty() else NON_TERMINAL_WIDTH
    # The cells are escaped already, and the table's own style codes must not be.
    stream = sys.stdout.stream if isinstance(sys.stdout, EscapingWriter) else sys.stdout
    Console(file=stream, markup=False, highlight=False, emoji=False, width=width).print("", table)
