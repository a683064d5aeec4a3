"""Conversion of columns of any type to text, and detection of rows that cannot be scored."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.limits import MAX_TEXT_BYTES
from hopper_spark.text.arrow_buffers import to_buffers, to_large_strings
from hopper_spark.text.normalization import repair_surrogates

# One array for each text field of a data set, all of the same length. They hold either raw text or
# tokenized rows.
TextColumns = list[pa.LargeStringArray]

# Bytes of text in a batch. At this size the allocator reuses its pages from batch to batch.
BATCH_BYTES = 1_000_000

_ROW_OVERHEAD_BYTES = 16  # Added to each row's size, so that a batch of empty rows is bounded too.
_MAX_INTEGER_MAGNITUDE = 2.0**62  # Floats below this magnitude can be cast to int64.


def cast_to_text(column: pa.Array | pa.ChunkedArray, name: str) -> pa.LargeStringArray:
    """Return `column` as text. Numbers are formatted, and a list's items are joined by newlines.

    Raises:
        UserError: The type has no text form, or the bytes are not UTF-8. `name` is the column's
            name in the message.
    """
    try:
        if is_list_type(column.type):
            column = _join_lists(column.cast(pa.large_list(pa.large_string())))
        elif pa.types.is_floating(column.type):
            column = _format_floats(column)
        strings = to_large_strings(column)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise create_not_text_error(name, str(column.type)) from None
    try:
        strings.validate(full=True)  # Spark and Parquet accept arbitrary bytes as a string.
    except pa.ArrowInvalid:
        raise UserError(
            f"The column '{name}' holds bytes that are not UTF-8. "
            "Export it again from its source, decoding the source with the correct encoding."
        ) from None
    return strings


def is_list_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a list, with 32-bit or 64-bit offsets or of a fixed size."""
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def convert_values_to_text(values: Any, name: str) -> pa.LargeStringArray:
    """Return a string, an iterable, or an Arrow, NumPy or pandas column as a text column."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return cast_to_text(values, name)
    if isinstance(values, str):
        values = [values]
    elif not hasattr(values, "__len__"):
        values = list(values)
    try:
        return cast_to_text(pa.array(values, pa.large_string(), from_pandas=True), name)
    except pa.ArrowException, UnicodeError, TypeError:
        return pa.array([_convert_value_to_text(value) for value in values], pa.large_string())


def create_not_text_error(name: str, content_description: str) -> UserError:
    """Return the error for the column `name`, which holds `content_description` instead of text."""
    return UserError(
        f"The column '{name}' holds {content_description}, not UTF-8 text. "
        f"Name a text column, or a field within this one, as in '{name}.text'."
    )


def is_blank(columns: TextColumns) -> Array:
    """Return a mask of the rows in which every column is null, empty or only whitespace."""
    mask = np.ones(len(columns[0]), np.bool_)
    for column in columns:
        is_space = pc.fill_null(pc.utf8_is_space(column), True).to_numpy(zero_copy_only=False)
        mask &= is_space | (_get_byte_lengths(column) == 0)
    return mask


def is_too_long(columns: TextColumns) -> Array:
    """Return a mask of the rows in which any column exceeds `MAX_TEXT_BYTES`."""
    max_lengths = np.max([_get_byte_lengths(column) for column in columns], axis=0)
    return np.asarray(max_lengths > MAX_TEXT_BYTES)


def is_usable(columns: TextColumns) -> Array:
    """Return a mask of the rows that are neither blank nor too long."""
    return ~(is_blank(columns) | is_too_long(columns))


def find_slice_offsets(columns: TextColumns, max_bytes: int) -> list[int]:
    """Return the row offsets, from 0 to the row count, of slices of about `max_bytes` each.

    The offsets increase strictly, so no slice is empty. A row is never split, so a slice can exceed
    `max_bytes` by the size of its first row.
    """
    row_count = len(columns[0])
    if row_count <= 1:
        return list(range(row_count + 1))
    row_bytes = np.sum([_get_byte_lengths(column) for column in columns], axis=0)
    slice_indices = np.cumsum(row_bytes + _ROW_OVERHEAD_BYTES) // max_bytes
    inner_offsets = np.flatnonzero(np.diff(slice_indices)) + 1
    return [0, *inner_offsets.tolist(), row_count]


def slice_by_bytes(columns: TextColumns, max_bytes: int) -> list[TextColumns]:
    """Split the rows into slices of about `max_bytes`, which bounds the memory of later steps."""
    return [
        [column[start:stop] for column in columns]
        for start, stop in pairwise(find_slice_offsets(columns, max_bytes))
    ]


def _get_byte_lengths(column: pa.LargeStringArray) -> Array:
    _, offsets = to_buffers(column)
    return np.diff(offsets)


def _convert_value_to_text(value: Any) -> str | None:
    """Convert one value of a mixed-type column. For example, pandas parses the tweet `123`."""
    if isinstance(value, str):
        return repair_surrogates(value)
    if isinstance(value, list | tuple):
        return "\n".join(_convert_value_to_text(item) or "" for item in value)
    try:
        return cast_to_text(pa.array([value], from_pandas=True), "text")[0].as_py()
    except pa.ArrowException, OverflowError:
        return str(value)


def _join_lists(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Join each list of strings with newlines. A null item counts as an empty string."""
    lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    without_nulls = pa.LargeListArray.from_arrays(lists.offsets, lists.values.fill_null(""))
    return pc.binary_join(without_nulls, pa.scalar("\n", pa.large_string()))


def _format_floats(floats: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Format integral floats as integers and NaN as null.

    pandas converts an integer column to floats if it has a missing value.
    """
    is_integral = pc.equal(pc.trunc(floats), floats)
    is_in_range = pc.less(pc.abs(floats), _MAX_INTEGER_MAGNITUDE)
    integers = pc.if_else(pc.and_(is_integral, is_in_range), floats, None).cast(pa.int64())
    without_nans = pc.if_else(pc.is_nan(floats), None, floats)
    return pc.coalesce(integers.cast(pa.string()), without_nans.cast(pa.string()))
