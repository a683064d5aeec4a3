"""Access to the fields of decoded JSON by dotted name."""

from functools import lru_cache
from typing import Any

from hopper_spark.storage.readers.column_names import ColumnMatch, resolve_dotted_name

type JsonObject = dict[str, Any]  # A row of the user's input, which has no fixed schema.


def get_field(value: object, name: str) -> Any:
    """Return the field `name` of `value`, or None. A list yields the list of its items' fields."""
    if isinstance(value, list):
        return [get_field(item, name) for item in value]
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    keys = tuple(value)
    match = resolve_key(name, keys)
    if match is None:
        return None
    child = value[keys[match.column_index]]
    return child if match.nested_name is None else get_field(child, match.nested_name)


def get_object_list(value: JsonObject, name: str) -> list[JsonObject]:
    """Return the objects in the list that is the field `name`, or none if it is not a list."""
    items = get_field(value, name)
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict)]


def has_field(value: object, name: str) -> bool:
    """Return whether the field `name` exists. It may be null, or lie within a null or a list."""
    if not isinstance(value, dict):
        return value is None or isinstance(value, list)
    if name in value:
        return True
    keys = tuple(value)
    match = resolve_key(name, keys)
    if match is None:
        return False
    child = value[keys[match.column_index]]
    return match.nested_name is None or has_field(child, match.nested_name)


@lru_cache(maxsize=256)
def resolve_key(name: str, keys: tuple[str, ...]) -> ColumnMatch | None:
    """Resolve `name` among an object's `keys`. Most rows of a file have the same keys.

    Keys that differ only in case are allowed, so that one unusual row does not fail its file.
    """
    return resolve_dotted_name(name, keys, allow_duplicates=True)
