"""Detection of the delimiter and the header of a delimited file.

Lines are parsed with each candidate delimiter, and the delimiter that fits best is chosen. Ties go
to the default delimiter of the file's format.
"""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.column_names import normalize_column_name
from hopper_spark.storage.readers.header_rows import (
    INFERENCE_ROW_COUNT,
    MAX_HEADER_LINE,
    InferredHeader,
    create_header_error,
    has_all_names,
    infer_header_row,
)

DEFAULT_DELIMITERS = {"csv": ",", "tsv": "\t"}
CANDIDATE_DELIMITERS = ",;\t|"
MAX_SAMPLE_LINES = 5_000


@dataclass(frozen=True, kw_only=True)
class Header:
    """The layout of a delimited file.

    Attributes:
        delimiter: The character that separates fields.
        column_names: The name of each field.
        line_count: The number of lines before the first row of data.
        skip_initial_space: Whether the header has a space after a delimiter.
    """

    delimiter: str
    column_names: list[str]
    line_count: int
    skip_initial_space: bool = False


class Record(NamedTuple):
    """The stripped fields of a record, and the number of its lines."""

    fields: list[str]
    line_count: int


def find_header(
    block: bytes, source: Source, default_delimiter: str, required_names: Sequence[str]
) -> Header:
    """Return the layout given by `source.columns`, or by the first line with all `required_names`.

    Raises:
        UserError: If none of the first `MAX_HEADER_LINE` lines of `block` has all the names.
    """
    lines = _decode_first_lines(block, MAX_HEADER_LINE)
    delimiters = source.delimiter or _list_delimiters(default_delimiter)
    if source.columns:
        return _create_configured_header(list(source.columns), block, delimiters)
    failed_candidates = []
    for index, line in enumerate(lines):
        records = {delimiter: _read_record(lines, index, delimiter) for delimiter in delimiters}
        # The delimiter that yields the most fields is tried first. It may be the wrong one if a
        # name contains punctuation, so the others are tried as well.
        for delimiter in sorted(records, key=lambda delimiter: -len(records[delimiter].fields)):
            names, line_count = records[delimiter]
            if has_all_names(names, required_names):
                return Header(
                    delimiter=delimiter,
                    column_names=names,
                    line_count=index + line_count,
                    skip_initial_space=delimiter != " " and f"{delimiter} " in line,
                )
            failed_candidates.append(names)
    hint = "If the file has no header, list its columns in `columns` (--columns)."
    if "\0" in lines[0]:
        hint = "The file looks like UTF-16 or is not text: check `encoding` and `format`."
    raise create_header_error(failed_candidates, required_names or source.text, hint)


def infer_header(block: bytes, source: Source, default_delimiter: str) -> InferredHeader:
    """Infer the column names when none is known, from the records of the most common length."""
    lines = _decode_first_lines(block, MAX_SAMPLE_LINES)
    records_by_delimiter = [
        _split_records(lines, delimiter, INFERENCE_ROW_COUNT)
        for delimiter in source.delimiter or _list_delimiters(default_delimiter)
    ]
    records = max(records_by_delimiter, key=lambda records: _find_modal_field_count(records)[1])
    field_count, _ = _find_modal_field_count(records)
    return infer_header_row([fields for fields, _ in records if len(fields) == field_count])


def _create_configured_header(names: list[str], block: bytes, delimiters: str) -> Header:
    """Choose the delimiter that most often yields `len(names)` fields. Skip a redundant header."""
    lines = _decode_first_lines(block, MAX_SAMPLE_LINES)

    def count_matching_lines(delimiter: str) -> int:
        records = _split_records(lines, delimiter, MAX_HEADER_LINE)
        return sum(line_count for fields, line_count in records if len(fields) == len(names))

    delimiter = max(delimiters, key=count_matching_lines)
    first_fields = list(map(normalize_column_name, _split_fields(lines[0], delimiter)))
    has_header = first_fields == list(map(normalize_column_name, names))
    return Header(delimiter=delimiter, column_names=names, line_count=1 if has_header else 0)


def _split_records(lines: Sequence[str], delimiter: str, record_count: int) -> list[Record]:
    """Return the first `record_count` records that are not blank."""
    records: list[Record] = []
    index = 0
    while index < len(lines) and len(records) < record_count:
        record = _read_record(lines, index, delimiter)
        if lines[index].strip():
            records.append(record)
        index += record.line_count
    return records


def _read_record(lines: Sequence[str], index: int, delimiter: str) -> Record:
    """Parse the record at line `index`. A line with a stray quote is a record by itself."""
    later_lines = (f"{line}\n" for line in islice(lines, index, None))
    reader = csv.reader(later_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return Record([value.strip() for value in next(reader)], reader.line_num)
    except csv.Error:
        return Record(_split_fields(lines[index], delimiter), line_count=1)


def _find_modal_field_count(records: Sequence[Record]) -> tuple[int, int]:
    """Return the field count above one whose records have the most lines, and that number."""
    line_counts: Counter[int] = Counter()
    for fields, line_count in records:
        if len(fields) > 1:
            line_counts[len(fields)] += line_count
    return line_counts.most_common(1)[0] if line_counts else (1, 0)


def _list_delimiters(default_delimiter: str) -> str:
    return default_delimiter + CANDIDATE_DELIMITERS.replace(default_delimiter, "")


def _decode_first_lines(block: bytes, line_count: int) -> list[str]:
    return [line.decode() for line in block.split(b"\n", line_count)[:line_count]]


def _split_fields(line: str, delimiter: str) -> list[str]:
    """Return the stripped fields of `line`, or an empty list if it cannot be parsed."""
    try:
        rows = csv.reader(io.StringIO(line), delimiter=delimiter, skipinitialspace=True)
        return [value.strip() for value in next(rows, [])]
    except csv.Error:
        return []
