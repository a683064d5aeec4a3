"""Detection of the format of a `.txt` file: texts, JSON, a table or fastText lines."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.column_names import normalize_column_name
from hopper_spark.storage.readers.header_rows import MAX_COLUMN_NAME_LENGTH, TEXT_COLUMN_NAMES
from hopper_spark.storage.readers.plain_text import FASTTEXT_LABEL_PREFIX

PROBE_BYTES = 64_000
MAX_PROBED_LINES = 200
MIN_TABLE_FRACTION = 0.9  # Of the lines, in a table without a header.
JSON_OBJECT_START = re.compile(r'\s*\{\s*"[^"\n]*"\s*:')
JSON_DOCUMENT_START = re.compile(r'\s*(\[\s*\{|\{[ \t\r]*\n)\s*"[^"\n]*"\s*:')
FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_LABEL_PREFIX}\S")
FORMAT_BY_DELIMITER = {"\t": "tsv", ",": "csv", ";": "csv", "|": "csv"}


def detect_text_format(path: StoragePath, source: Source) -> str:
    """Return the format that most of the first lines of `path` have, by default `lines`.

    Raises:
        UserError: If the lines are rows of a table whose text column is unknown.
    """
    with path.open_stream() as file:
        prefix = file.read(PROBE_BYTES).decode(source.encoding, "ignore").removeprefix("\ufeff")
    lines = list(filter(str.strip, prefix.split("\n", MAX_PROBED_LINES)[:MAX_PROBED_LINES]))
    if source.columns or source.delimiter:
        return "tsv"
    if JSON_DOCUMENT_START.match(prefix):
        return "json"
    if _holds_for_majority(JSON_OBJECT_START.match, lines):
        return "jsonl" if len(lines) > 1 else "json"
    if _holds_for_majority(FASTTEXT_LABEL.search, lines):
        return "fasttext"
    if source.labels or len(lines) < 2:  # Lines that are paired with labels are texts.
        return "lines"
    for delimiter, table_format in FORMAT_BY_DELIMITER.items():
        if _has_header(lines, delimiter, source):
            return table_format
    tab_count, line_count = Counter(line.strip().count("\t") for line in lines).most_common(1)[0]
    if tab_count and line_count >= MIN_TABLE_FRACTION * len(lines):
        raise UserError(
            f"Its lines have {tab_count + 1} fields that are separated by tabs, and no header "
            f"names the column '{source.text[0]}'. Set `format` (--format) to tsv, with `text` "
            "(--text) or `columns` (--columns), or to lines if each whole line is a text."
        )
    return "lines"


def _holds_for_majority(predicate: Callable[[str], object], lines: Sequence[str]) -> bool:
    return 2 * sum(1 for line in lines if predicate(line)) > len(lines)


def _has_header(lines: Sequence[str], delimiter: str, source: Source) -> bool:
    """Return whether the first line names a text column, and most lines have as many fields.

    A delimiter that is followed by a space is punctuation, as in the text `review, please`.
    """
    names = [normalize_column_name(name.strip().strip('"')) for name in lines[0].split(delimiter)]
    text_names = {*map(normalize_column_name, source.text), *TEXT_COLUMN_NAMES}
    return (
        len(names) > 1
        and not text_names.isdisjoint(names)
        and max(map(len, names)) <= MAX_COLUMN_NAME_LENGTH
        and (delimiter == "\t" or f"{delimiter} " not in lines[0])
        and _holds_for_majority(lambda line: line.count(delimiter) >= len(names) - 1, lines)
    )
