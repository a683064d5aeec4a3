"""The two interfaces through which the readers use a tool's module."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import ColumnRequest
from hopper_spark.storage.readers.json.field_paths import JsonObject

LABEL_COLUMN = "label"  # The column in which a tool's module provides the labels.

# The rows that replace a record, by the record's index. Other records are unchanged.
type Replacements = dict[int, list[JsonObject]]
# The values of some columns in one row. JSON arrays and objects are encoded as JSON.
type AnnotationRow = Mapping[str, str | None]


class Notice(dict[str, Any]):
    """A record that is a control message. It is not expected to have the requested fields."""


class RecordAdapter(NamedTuple):
    """Converts the JSON records of a tool to plain rows.

    Attributes:
        keys: The adapter is applied to a batch of records only if one of them has such a key.
        convert_records: Returns the replacements for those records of a batch that it recognizes.
            It may also modify records in place.
        changes_row_count: Whether a record can yield more or fewer rows than one.
    """

    keys: frozenset[str]
    convert_records: Callable[[Sequence[JsonObject], Source, ColumnRequest], Replacements]
    changes_row_count: bool = False


class AnnotationFormat(NamedTuple):
    """An export with one row for each annotation, so that several rows can describe one item.

    Attributes:
        marker: A pattern that occurs near the start of each file in this format.
        matches_rows: Confirms the format from a file's first rows. In a CSV file, these are one row
            whose values are None.
        metadata_columns: The columns that hold neither a text nor a label.
        select_columns: Given the names of a file's columns, returns those to read for
            `source.label`, or None if that is an ordinary column.
        parse_row: Returns the key of a row's item, or None if it has none, and its annotation. The
            row has the selected columns, in their order.
        resolve_labels: Given the annotations of every item, returns the labels of every item.
    """

    marker: re.Pattern[str]
    matches_rows: Callable[[Sequence[JsonObject]], bool]
    metadata_columns: frozenset[str]
    select_columns: Callable[[Collection[str], Source], tuple[str, ...] | None]
    parse_row: Callable[[AnnotationRow], tuple[Hashable, Any]]
    resolve_labels: Callable[[list[list[Any]]], list[list[str] | None]]
