"""Recognition of the header among the first rows of a delimited file or a sheet."""

from collections.abc import Sequence
from typing import NamedTuple

from hopper_spark.errors import UserError
from hopper_spark.storage.readers.column_names import (
    create_missing_column_error,
    find_column,
    normalize_column_name,
)

MAX_HEADER_LINE = 20  # Titles may precede the header.
INFERENCE_ROW_COUNT = 200
MAX_COLUMN_NAME_LENGTH = 40
MIN_HEADER_NAMES = 2  # A row with fewer non-empty fields may be a title.
TEXT_COLUMN_NAMES = (
    *("text", "full_text", "tweet", "tweet_text", "review", "response", "body", "message"),
    "comment_text",
)
LABEL_COLUMN_NAMES = (
    *("label", "labels", "class", "category", "sentiment", "target", "polarity", "emotion"),
    *("categories", "emotions", "cats"),
)
COMMON_COLUMN_NAMES = frozenset((*TEXT_COLUMN_NAMES, *LABEL_COLUMN_NAMES))


class InferredHeader(NamedTuple):
    """Column names, which are generated as `column_N` if the file has no header."""

    column_names: list[str]
    has_header: bool


def has_all_names(row: Sequence[str], required_names: Sequence[str]) -> bool:
    """Return whether `row` is not blank, and has each of `required_names`."""
    normalized_names = set(map(normalize_column_name, required_names))
    return any(row) and normalized_names.issubset(map(normalize_column_name, row))


def infer_header_row(rows: Sequence[list[str]]) -> InferredHeader:
    """Find the header among `rows`, which have equal lengths, when no column name is known.

    It is the first row that is not a title, unless that row resembles data.
    """
    min_name_count = min(MIN_HEADER_NAMES, max([1, *map(_count_non_empty, rows)]))
    full_rows = [row for row in rows if _count_non_empty(row) >= min_name_count]
    if not full_rows:
        return InferredHeader([], has_header=True)
    header_index = _skip_titles(full_rows)
    header = full_rows[header_index]
    if not _has_common_name(header) and _resembles_data(header, full_rows[header_index + 1 :]):
        generated_names = [f"column_{index + 1}" for index in range(len(header))]
        return InferredHeader(generated_names, has_header=False)
    return InferredHeader(header, has_header=True)


def create_header_error(
    candidates: Sequence[list[str]], required_names: Sequence[str], hint: str
) -> UserError:
    """Report a column that is missing from the candidate row that most resembles the header."""
    normalized_names = set(map(normalize_column_name, required_names))

    def rank_candidate(names: list[str]) -> tuple[int, int]:
        match_count = len(normalized_names.intersection(map(normalize_column_name, names)))
        return match_count, min(_count_non_empty(names), MIN_HEADER_NAMES)

    best_names = max(candidates, key=rank_candidate)
    missing_names = (name for name in required_names if find_column(name, best_names) is None)
    missing_name = next(missing_names, required_names[0])
    is_header = not (normalized_names | COMMON_COLUMN_NAMES).isdisjoint(
        map(normalize_column_name, best_names)
    )
    later_rows = [names for names in candidates if names is not best_names]
    if not is_header and not _resembles_identifiers(best_names, later_rows):
        best_names = []  # The row may be data.
    return create_missing_column_error(missing_name, best_names, hint)


def _skip_titles(rows: Sequence[list[str]]) -> int:
    """Return the index of the first row that is not a title such as `Exported by,Support`.

    A title has fewer non-empty fields than a later row that consists of names.
    """
    header_index = 0
    for index, row in enumerate(rows[:MAX_HEADER_LINE]):
        if _has_common_name(rows[header_index]):
            break
        has_more_fields = _count_non_empty(row) > _count_non_empty(rows[header_index])
        if has_more_fields and not _resembles_data(row, [*rows[:index], *rows[index + 1 :]]):
            header_index = index
    return header_index


def _resembles_identifiers(names: Sequence[str], other_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether each of `names` is a single word that is not repeated in its column."""
    full_rows = [row for row in other_rows if len(row) == len(names) and row != names]
    is_word = all(name.isidentifier() and name.isascii() for name in names if name)
    return is_word and not _resembles_data(names, full_rows)


def _has_common_name(row: Sequence[str]) -> bool:
    return not COMMON_COLUMN_NAMES.isdisjoint(map(normalize_column_name, row))


def _resembles_data(row: Sequence[str], other_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `row` has a long or numeric value, or one that recurs in its column."""
    return any(
        len(value) > MAX_COLUMN_NAME_LENGTH
        or value.lstrip("-").replace(".", "").isdigit()
        or any(other_row[index] == value for other_row in other_rows)
        for index, value in enumerate(row)
        if value
    )


def _count_non_empty(values: Sequence[str]) -> int:
    return sum(1 for value in values if value)
