"""The rows of a file that is one JSON object."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from hopper_spark.storage.readers.json.field_paths import (
    JsonObject,
    get_field,
    has_field,
    resolve_key,
)

MAX_SEARCH_DEPTH = 3  # Levels of objects in which a list of rows is looked for.
MAX_FIELD_COUNT = 10  # An object with more strings is a column, whatever its keys are.
INDEX_COLUMN = "index"


def expand_object(root: JsonObject, text_columns: Sequence[str]) -> list[JsonObject]:
    """Return the rows in `root`, which is `[root]` if it is a row itself."""
    text_column = text_columns[0]
    if _is_split_frame(root):
        names = list(map(str, root["columns"]))
        return [dict(zip(names, values, strict=False)) for values in root["data"]]
    if has_field(root, text_column):
        rows = _expand_path(root, text_column)
        if len(rows) != 1 or rows[0] is not root:
            return rows
        texts = [get_field(root, name) for name in text_columns]
        is_columnar = all(isinstance(text, list) or _is_indexed(text) for text in texts)
        return _transpose_columns(root, texts[0]) if is_columnar else [root]
    children = root.values()
    if all(isinstance(child, dict) and has_field(child, text_column) for child in children):
        return _expand_by_shape(root, text_column)
    tables = list(_find_tables(root, MAX_SEARCH_DEPTH))
    text_tables = [rows for rows in tables if any(has_field(row, text_column) for row in rows)]
    if text_tables:
        return list(chain.from_iterable(text_tables))
    return max(tables, key=len) if tables else _expand_by_shape(root, text_column)


def _is_split_frame(root: JsonObject) -> bool:
    """Return whether `root` has column names and rows of values, as from pandas' `split`."""
    names, rows = root.get("columns"), root.get("data")
    return (
        isinstance(names, list)
        and isinstance(rows, list)
        and all(isinstance(name, str | int) for name in names)
        and all(isinstance(row, list) for row in rows)
    )


def _expand_path(value: JsonObject, name: str) -> list[JsonObject]:
    """Return a row for each item of the lists of objects that the dotted `name` passes through.

    In a row, each of those lists is replaced with the item, whose own fields are also at the top
    level. The `id` of an enclosing object is not the id of its items, so it is dropped.
    """
    keys = tuple(value)
    match = resolve_key(name, keys)
    if match is None or match.nested_name is None:
        return [value]
    key = keys[match.column_index]
    child = value[key]
    if isinstance(child, list):
        items = [item if isinstance(item, dict) else {} for item in child]
    elif isinstance(child, dict):
        items = [child]
    else:
        return [value]
    nested_rows = [row for item in items for row in _expand_path(item, match.nested_name)]
    if len(nested_rows) == 1 and nested_rows[0] is child:
        return [value]
    shared_fields = {other_key: value[other_key] for other_key in keys if other_key != "id"}
    return [shared_fields | row | {key: row} for row in nested_rows]


def _is_indexed(value: object) -> bool:
    """Return whether `value` maps row indices to texts, as in pandas' default layout."""
    return (
        isinstance(value, dict)
        and all(isinstance(item, str | None) for item in value.values())
        and (len(value) > MAX_FIELD_COUNT or all(map(_has_digit, value)))
    )


def _has_digit(key: str) -> bool:
    return any(map(str.isdigit, key))


def _transpose_columns(root: JsonObject, text_values: list[Any] | JsonObject) -> list[JsonObject]:
    """Return the rows of columns that are lists, or objects with a member for each row."""
    if isinstance(text_values, dict):
        indexed_columns = {key: value for key, value in root.items() if isinstance(value, dict)}
        return [
            {INDEX_COLUMN: index}
            | {key: value.get(index) for key, value in indexed_columns.items()}
            for index in text_values
        ]
    columns = {
        key: value
        for key, value in root.items()
        if isinstance(value, list) and len(value) == len(text_values)
    }
    if not columns:
        return [root]  # The list is nested, as in `post.paragraphs`.
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _find_tables(value: JsonObject, max_depth: int) -> Iterator[list[JsonObject]]:
    """Yield the lists of objects in `value`, and in the objects within it."""
    for child in value.values():
        if isinstance(child, list) and child and all(isinstance(item, dict) for item in child):
            yield child
        elif isinstance(child, dict) and max_depth > 1:
            yield from _find_tables(child, max_depth - 1)


def _expand_by_shape(root: JsonObject, text_column: str) -> list[JsonObject]:
    """Return the rows of an object whose members are all columns, or all rows."""
    children = list(root.values())
    if children and all(isinstance(child, list) for child in children):
        return _transpose_columns(root, max(children, key=len))
    if len(children) < 2 or not all(isinstance(child, dict) for child in children):
        return [root]
    inner_keys = set(chain.from_iterable(children))
    has_rows = any(has_field(child, text_column) for child in children)
    if not has_rows and all(map(_has_digit, inner_keys)):
        return _transpose_columns(root, children[0])
    return [{INDEX_COLUMN: index} | child for index, child in root.items()]
