"""Convert each form in which a source stores a row's labels to a list of strings.

An empty list means that no label applies, and null that the row is unlabelled.
"""

import re
from collections.abc import Mapping
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.text.columns import cast_to_text, is_list_type
from hopper_spark.text.list_literals import parse_list_literal
from hopper_spark.text.quoting import quote_value

# How databases and spreadsheets export a missing value. `NA` and `None` are often real classes.
MISSING_VALUE_KEYS = {"", "nan", "null", "\\n", "#n/a", "<na>"}
TRUE_KEYS = {"1", "true", "t", "yes", "y", "x"}
FALSE_KEYS = {"0", "false", "f", "no", "n"}
VECTOR_TRUE_KEYS = {"1", "true"}
VECTOR_FALSE_KEYS = {"0", "false"}
TEXT_LIST_TYPE = pa.large_list(pa.large_string())


def get_class_key(label: str) -> str | None:
    """Return the key that the variants of a label have in common, or None for a missing label.

    `pos`, `Pos` and `pos ` have one key, and so have `1` and `1.0`.
    """
    key = normalize("NFKC", label).strip().casefold()
    key = re.sub(r"^([+-]?\d+)\.0+$", r"\1", key)
    return None if key in MISSING_VALUE_KEYS else key


def split_label_text(text: str, separator: str | None) -> list[str] | None:
    """Return the labels in `text`: none if it is blank, and None if it denotes a missing value."""
    text = text.strip()
    if not text:
        return []
    if get_class_key(text) is None:
        return None
    if (labels := parse_list_literal(text)) is not None:
        return labels
    # `[a]` must be the same label alone as in `[a]|[b]`.
    parts = text.split(separator) if separator else [text]
    return [label for part in parts for label in parse_list_literal(part) or [part]]


def to_text_lists(values: pa.Array, column: str, separator: str | None) -> pa.LargeListArray:
    """Return the column `column`, which holds lists, delimited text or single labels, as lists."""
    if is_list_type(values.type):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        items = cast_to_text(values.flatten(), column)
        if separator:
            parts = pc.split_pattern(items.fill_null(""), separator)
            lengths = np.diff(parts.offsets.to_numpy()[np.r_[0, np.cumsum(lengths)]])
            items = parts.flatten()
        lists = create_lists(lengths, items, values.is_null())
    else:
        encoded = cast_to_text(values, column).dictionary_encode()
        distinct_lists = [split_label_text(text, separator) for text in encoded.dictionary.tolist()]
        lists = pa.array(distinct_lists, TEXT_LIST_TYPE).take(encoded.indices)
    return _decode_indicator_vectors(lists)


def combine_indicator_columns(columns: Mapping[str, pa.Array]) -> pa.LargeListArray:
    """Return, for each row, the names of the 0/1 `columns` that are true.

    A blank value is false, but a row that is blank in every column is unlabelled.

    Raises:
        UserError: A column has a value that is not true, false or blank.
    """
    flags = np.column_stack([_parse_flags(values, name) for name, values in columns.items()])
    is_true = flags == 1
    names = pa.array(list(columns), pa.large_string()).take(np.nonzero(is_true)[1])
    return create_lists(is_true.sum(axis=1), names, pa.array((flags < 0).all(axis=1)))


def create_lists(lengths: Array, items: pa.Array, is_null: pa.Array) -> pa.LargeListArray:
    """Return the lists that take `lengths` consecutive `items` each."""
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return pa.LargeListArray.from_arrays(offsets, items, mask=is_null)


def _parse_flags(values: pa.Array, column: str) -> Array:
    """Return 1 for each true value, 0 for each false one, and -1 for each blank one."""
    encoded = cast_to_text(values, column).fill_null("").dictionary_encode()
    flags = []
    for text in encoded.dictionary.to_pylist():
        key = get_class_key(text.replace(",", "."))  # Some locales write 1.0 as `1,0`.
        if key is not None and key not in TRUE_KEYS | FALSE_KEYS:
            raise UserError(
                f"The column '{column}' has the value {quote_value(text)}. If `label` names "
                "several columns, each must hold 0 or 1, true or false, yes or no, or nothing. "
                "Remove the column from `label`, or exclude such rows with `where`."
            )
        flags.append(-1 if key is None else int(key in TRUE_KEYS))
    return np.asarray(np.array(flags, np.int8)[encoded.indices.to_numpy()])


def _decode_indicator_vectors(lists: pa.LargeListArray) -> pa.LargeListArray:
    """If all lists are 0/1 vectors of one length, replace each with the indices of its ones.

    As a list of labels, a vector would repeat a label, or have the labels 0 and 1. The latter is
    assumed if all lists are equal.
    """
    length_range = pc.min_max(lists.value_lengths()).as_py()
    length = length_range["max"] or 0
    if length < 2 or length != length_range["min"]:
        return lists
    encoded = lists.flatten().fill_null("").dictionary_encode()
    keys = list(map(get_class_key, encoded.dictionary.to_pylist()))
    if not set(keys) <= VECTOR_TRUE_KEYS | VECTOR_FALSE_KEYS:
        return lists
    is_true = np.array([key in VECTOR_TRUE_KEYS for key in keys])[encoded.indices.to_numpy()]
    is_true = is_true.reshape(-1, length)
    if length == len(keys) == 2 and (is_true == is_true[0]).all():
        return lists
    lengths = np.zeros(len(lists), np.int64)
    lengths[lists.is_valid().to_numpy(zero_copy_only=False)] = is_true.sum(axis=1)
    indices = pa.array(np.nonzero(is_true)[1]).cast(pa.large_string())
    return create_lists(lengths, indices, lists.is_null())
