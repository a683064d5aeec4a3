"""The input of `predict` and `explain`: texts as arguments, or as lines on standard input."""

import io
import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from hopper_spark.cli.options import MODEL_HELP, add_trust_option
from hopper_spark.errors import UserError
from hopper_spark.storage.line_splitting import split_at_line_ends

MAX_READ_BYTES = 2_000_000
BYTE_ORDER_MARK = "\ufeff"


def add_text_arguments(parser: ArgumentParser) -> None:
    """Add `--model`, `--trust-pipeline` and the positional argument `TEXT`."""
    parser.add_argument("--model", required=True, metavar="M", help=MODEL_HELP)
    add_trust_option(parser)
    parser.add_argument(
        "texts",
        nargs="*",
        metavar="TEXT",
        help="default: one text per line on standard input. Tabs separate a model's text fields",
    )


def read_text_batches(
    text_arguments: Sequence[str], field_names: Sequence[str]
) -> Iterator[dict[str, list[str]]]:
    """Yield batches of texts, each as a column for every name in `field_names`.

    The texts are `text_arguments` or, if that is empty, the lines of standard input.

    Raises:
        UserError: A text is not UTF-8.
    """
    line_batches: Iterable[list[bytes]]
    if text_arguments:
        line_batches = [[os.fsencode(argument) for argument in text_arguments]]
    else:
        line_batches = _read_stdin_lines()
    for lines in line_batches:
        try:
            texts = [line.decode().removeprefix(BYTE_ORDER_MARK) for line in lines]
        except UnicodeError:
            raise UserError("The text is not UTF-8. Convert it first, as with iconv.") from None
        yield _split_fields(texts, field_names)


def _split_fields(texts: list[str], field_names: Sequence[str]) -> dict[str, list[str]]:
    """Split each text at its first tabs. Missing fields are empty."""
    if len(field_names) == 1:
        return {field_names[0]: texts}
    rows = [text.split("\t", len(field_names) - 1) for text in texts]
    return {
        name: [row[index] if index < len(row) else "" for row in rows]
        for index, name in enumerate(field_names)
    }


def _read_stdin_lines() -> Iterator[list[bytes]]:
    """Yield the lines that are available: a typed line at once, and a file in large batches."""
    if sys.stdin.isatty():
        print("Type one text per line. Press Ctrl-D to end.", file=sys.stderr)
    stream = cast(io.BufferedIOBase, sys.stdin.buffer)
    chunks = iter(lambda: stream.read1(MAX_READ_BYTES), b"")
    for block in split_at_line_ends(chunks):
        yield block.removesuffix(b"\n").split(b"\n")
