"""The `where` setting, which selects rows by the values of their columns.

Values are compared without regard to letter case and surrounding whitespace. A list matches if any
of its items does. A directory named `key=value` defines a column for all files below it, so the
filter can also skip directories.
"""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.column_names import find_column
from hopper_spark.storage.readers.json.columns import to_label_array
from hopper_spark.storage.readers.json.parsing import decode_cell
from hopper_spark.text.columns import cast_to_text, is_list_type
from hopper_spark.text.list_literals import parse_list_literal

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # Spark's directory name for a null value.


class RowFilter:
    """A conjunction of conditions, given as the allowed values of each column."""

    def __init__(self, where: Mapping[str, tuple[str, ...]]) -> None:
        self._allowed_values = {
            name: pa.array([value.strip().lower() for value in values], pa.large_string())
            for name, values in where.items()
        }

    def match_rows(self, columns: Mapping[str, pa.Array], row_count: int) -> Array:
        """Return the mask of the rows that satisfy all conditions."""
        mask = np.ones(row_count, np.bool_)
        for name in self._allowed_values:
            mask &= self._match_column(name, columns[name])
        return mask

    def match_directory(self, directory: StoragePath) -> bool | None:
        """Return whether the `key=value` names in `directory` satisfy all conditions.

        The result is None if none fails but some columns are undefined, because subdirectories
        may define them.
        """
        partition_values = parse_partition_values(directory.uri)
        keys = list(partition_values)
        is_decided = True
        for name in self._allowed_values:
            key_index = find_column(name, keys)
            if key_index is None:
                is_decided = False
                continue
            value = partition_values[keys[key_index]] or ""
            if not self._match_values(name, pa.array([value], pa.large_string()))[0]:
                return False
        return True if is_decided else None

    def _match_column(self, name: str, column: pa.Array) -> Array:
        if is_list_type(column.type):
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            item_rows = np.repeat(np.arange(len(column)), lengths)
            mask = np.zeros(len(column), np.bool_)
            mask[item_rows[self._match_column(name, column.flatten())]] = True
            return mask
        values = cast_to_text(column, name)
        mask = self._match_values(name, values)
        if pc.any(pc.match_substring_regex(values, r"^[\[{(]")).as_py():
            encoded = values.fill_null("").dictionary_encode()
            lists = to_label_array(list(map(_parse_list_cell, encoded.dictionary.to_pylist())))
            mask = mask | self._match_column(name, lists)[encoded.indices.to_numpy()]
        return mask

    def _match_values(self, name: str, values: pa.LargeStringArray) -> Array:
        normalized_values = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        is_allowed = pc.is_in(normalized_values, self._allowed_values[name])
        return np.asarray(is_allowed.to_numpy(zero_copy_only=False))


def _parse_list_cell(cell: str) -> Sequence[object] | None:
    """Return the items of a list that a text format holds as JSON or in a printed form."""
    value = decode_cell(cell)
    return value if isinstance(value, list) else parse_list_literal(cell)


def parse_partition_values(directory_uri: str) -> dict[str, str | None]:
    """Return the columns that the `key=value` components of `directory_uri` define."""
    partition_values: dict[str, str | None] = {}
    if "=" not in directory_uri:
        return partition_values
    for component in directory_uri.split("/"):
        key, separator, value = component.partition("=")
        if separator:
            partition_values[unquote(key)] = None if value == NULL_PARTITION else unquote(value)
    return partition_values
