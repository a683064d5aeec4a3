"""Conversion of one field of decoded JSON rows to a column of strings, or of lists of labels."""

import json
from collections.abc import Iterator, Sequence, Set
from types import NoneType
from typing import Any

import pyarrow as pa

from hopper_spark.storage.readers.column_names import normalize_column_name
from hopper_spark.storage.readers.json.field_paths import JsonObject, get_field
from hopper_spark.storage.readers.json.parsing import FloatLiteral
from hopper_spark.text.columns import create_not_text_error
from hopper_spark.text.normalization import repair_surrogates

LABEL_LIST_TYPE = pa.list_(pa.large_string())


def extract_column(
    rows: list[JsonObject], name: str, row_keys: Set[str], *, is_text: bool, is_label: bool
) -> pa.Array:
    """Return the field `name` of each row as a string, or null where it is missing.

    Args:
        rows: The decoded objects.
        name: The field's name, which may be dotted.
        row_keys: The union of the top-level keys of `rows`.
        is_text: Whether the field is a text column. A list in a text column is joined with line
            feeds, whereas lists and objects in other columns are encoded as JSON.
        is_label: Whether the field holds labels. If any row has a list, all rows get one.

    Raises:
        UserError: If a text column holds only objects.
    """
    if _is_exact_key(name, row_keys):
        values = [row.get(name) for row in rows]
    else:
        values = [get_field(row, name) for row in rows]
    value_types = set(map(type, values)) - {NoneType}
    if is_text and value_types == {dict}:
        raise create_not_text_error(name, "objects")
    if is_label and (list in value_types or (dict in value_types and _has_indicators(values))):
        return to_label_array(values)
    if value_types == {int} and None not in values:
        values = list(map(str, values))  # The fast path for integer ids and labels.
    elif value_types - {str}:
        values = [None if value is None else _convert_to_string(value, is_text) for value in values]
    try:
        return pa.array(values, pa.large_string())
    except UnicodeEncodeError:
        valid_values = [value and repair_surrogates(value) for value in values]
        return pa.array(valid_values, pa.large_string())


def to_label_array(values: Sequence[object]) -> pa.ListArray:
    """Return decoded JSON values as lists of strings. A single value is a list of one item."""
    lists = [None if value is None else list(_list_labels(value)) for value in values]
    try:
        return pa.array(lists, LABEL_LIST_TYPE)
    except UnicodeEncodeError:
        valid_lists = [labels and list(map(repair_surrogates, labels)) for labels in lists]
        return pa.array(valid_lists, LABEL_LIST_TYPE)


def _list_labels(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _list_labels(item)
    elif isinstance(value, dict) and _is_indicator_object(value):
        yield from (label for label, flag in value.items() if float(flag))
    elif value is not None:
        yield _convert_to_string(value, is_text=False) or ""


def _has_indicators(values: Sequence[object]) -> bool:
    return any(map(_is_indicator_object, values))


def _is_indicator_object(value: object) -> bool:
    """Return whether `value` maps each label to a boolean, 0 or 1, as spaCy's `cats` does."""
    return isinstance(value, dict) and all(flag in (0, 1, "0.0", "1.0") for flag in value.values())


def _is_exact_key(name: str, row_keys: Set[str]) -> bool:
    """Return whether a dictionary lookup suffices: `name` is not dotted and has no variant."""
    normalized_name = normalize_column_name(name)
    return "." not in name and all(
        key == name or normalize_column_name(key) != normalized_name for key in row_keys
    )


def _convert_to_string(value: object, is_text: bool) -> str | None:
    if type(value) is int or isinstance(value, str):  # `isinstance` would also accept booleans.
        return str(value)
    if is_text and isinstance(value, list):
        items = (_convert_to_string(item, is_text) or "" for item in value if item is not None)
        return "\n".join(items)
    if is_text and isinstance(value, dict):
        return None
    return json.dumps(_restore_floats(value), ensure_ascii=False)


def _restore_floats(value: object) -> Any:
    """Replace each `FloatLiteral` with a float, so that it is not encoded as a JSON string."""
    if isinstance(value, dict):
        return {key: _restore_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_restore_floats, value))
    return float(value) if isinstance(value, FloatLiteral) else value
