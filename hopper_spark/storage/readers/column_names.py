"""Matching of configured column names against the columns of a file, table or DataFrame."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hopper_spark.errors import UserError, suggest_choice
from hopper_spark.text.quoting import resembles_name

MAX_DISPLAYED_NAME_LENGTH = 40


class ColumnMatch(NamedTuple):
    """The top-level column that a name refers to.

    Attributes:
        column_index: The index of the column.
        nested_name: The rest of a dotted name, to resolve among the column's fields. It is None
            if the name refers to the column itself.
    """

    column_index: int
    nested_name: str | None


def normalize_column_name(name: str) -> str:
    """Fold case, strip surrounding whitespace, and replace inner whitespace with `_`."""
    return "_".join(name.casefold().split())


def find_column(
    name: str, column_names: Sequence[str], *, allow_duplicates: bool = False
) -> int | None:
    """Return the index of the column `name`, or None. An exact match precedes a normalized one.

    Raises:
        UserError: If several columns match equally well. With `allow_duplicates`, the first of
            them is returned instead.
    """
    indices = [index for index, column_name in enumerate(column_names) if column_name == name]
    if not indices:
        normalized_name = normalize_column_name(name)
        indices = [
            index
            for index, column_name in enumerate(column_names)
            if normalize_column_name(column_name) == normalized_name
        ]
    if len(indices) > 1 and not allow_duplicates:
        raise UserError(f"More than one column is named '{name}'. Rename all but one.")
    return indices[0] if indices else None


def resolve_dotted_name(
    name: str, column_names: Sequence[str], *, allow_duplicates: bool = False
) -> ColumnMatch | None:
    """Resolve the first level of a name such as `user.name`, or return None if nothing matches.

    A column whose own name contains the dots takes precedence over a nested field. Columns are
    matched with `find_column`, to which `allow_duplicates` is passed.
    """
    index = find_column(name, column_names, allow_duplicates=allow_duplicates)
    if index is not None:
        return ColumnMatch(index, None)
    root_name, _, nested_name = name.partition(".")
    if not nested_name:
        return None
    index = find_column(root_name, column_names, allow_duplicates=allow_duplicates)
    return None if index is None else ColumnMatch(index, nested_name)


def suggest_column(name: str, column_names: Iterable[str]) -> str:
    """Return a sentence that suggests a column instead of `name`, or an empty string.

    Names that may be posts are omitted, since a file without a header has its first row as names.
    """
    choices = [
        choice[:MAX_DISPLAYED_NAME_LENGTH] for choice in filter(resembles_name, column_names)
    ]
    return suggest_choice(name, choices) if choices else ""


def create_missing_column_error(
    name: str, column_names: Iterable[str], hint: str = ""
) -> UserError:
    """Return the error for a missing column `name`, with a suggestion from `column_names`."""
    sentences = [
        f"There is no column '{name}'.",
        suggest_column(name, column_names),
        "Columns are named by `data.text`, `data.label` and `data.id` in a config, and by --text "
        "and --id when scoring.",
        hint,
    ]
    return UserError(" ".join(filter(None, sentences)))
