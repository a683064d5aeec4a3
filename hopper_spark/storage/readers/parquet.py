"""The reader of the user's Parquet files. A row's position is its one-based row number."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hopper_spark.errors import UserError
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import ColumnRequest, InputSplit, RawBatch
from hopper_spark.storage.readers.column_names import (
    create_missing_column_error,
    resolve_dotted_name,
)
from hopper_spark.storage.readers.decoding import MARKING_ERROR_HANDLER
from hopper_spark.storage.readers.parquet_batching import READ_BUFFER_BYTES, read_bounded_batches
from hopper_spark.storage.readers.tools.hugging_face import decode_class_labels, find_class_names

SPLIT_BYTES = 32_000_000  # Uncompressed.


def split_by_row_groups(input_split: InputSplit) -> Iterator[InputSplit]:
    """Divide a file into splits of consecutive row groups, of about `SPLIT_BYTES` each."""
    with input_split.path.open_random_access() as file:
        metadata = pq.read_metadata(file)
    group_indices: list[int] = []
    uncompressed_bytes = 0
    first_row = 0
    end_row = 0
    for group_index in range(metadata.num_row_groups):
        row_group = metadata.row_group(group_index)
        group_indices.append(group_index)
        uncompressed_bytes += row_group.total_byte_size
        end_row += row_group.num_rows
        if uncompressed_bytes >= SPLIT_BYTES or group_index == metadata.num_row_groups - 1:
            size = input_split.size * (end_row - first_row) // max(metadata.num_rows, 1)
            yield replace(
                input_split, size=size, row_groups=tuple(group_indices), first_row=first_row
            )
            group_indices = []
            uncompressed_bytes = 0
            first_row = end_row


def read_parquet_split(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read the requested columns, which may be nested fields, in batches of bounded size."""
    with input_split.path.open_random_access() as file:
        # By default Arrow reads Spark's INT96 timestamps as nanoseconds, which Spark cannot read.
        reader = pq.ParquetFile(
            file,
            coerce_int96_timestamp_unit="us",
            buffer_size=READ_BUFFER_BYTES,
            page_checksum_verification=True,
        )
        field_paths = _resolve_request(request, reader.schema_arrow)
        group_indices = input_split.row_groups or range(reader.num_row_groups)
        if not group_indices:
            return
        int96_paths = {column.path for column in reader.schema if column.physical_type == "INT96"}
        column_names = {field_path[0] for field_path in field_paths.values()}
        class_names = {
            name: find_class_names(reader.schema_arrow, field_path, name, source)
            for name, field_path in field_paths.items()
            if request.label_columns == (name,) or _is_filtered_by_name(name, source)
        }
        position = input_split.first_row + 1
        for record_batch in read_bounded_batches(file, reader, group_indices, column_names):
            columns = {}
            for name, field_path in field_paths.items():
                column = _extract_nested_field(record_batch[field_path[0]], field_path[1:])
                if ".".join(field_path) in int96_paths:
                    column = column.cast(pa.timestamp("us", "UTC"))
                if (names := class_names.get(name)) is not None:
                    column = decode_class_labels(column, names)
                columns[name] = _mark_undecodable(column) if request.mark_undecodable else column
            end_position = position + len(record_batch)
            yield RawBatch(columns=columns, positions=np.arange(position, end_position))
            position = end_position
        expected_count = sum(reader.metadata.row_group(index).num_rows for index in group_indices)
        row_count = position - input_split.first_row - 1
        if row_count != expected_count:
            raise UserError(
                f"It is corrupt: {row_count:,} rows were read where its metadata has "
                f"{expected_count:,}. Export it again."
            )


def _is_filtered_by_name(column: str, source: Source) -> bool:
    """Return whether `where` compares `column` with a value that is not an integer."""
    return not all(value.lstrip("-").isdigit() for value in source.where.get(column, ()))


def _mark_undecodable(column: pa.Array) -> pa.Array:
    """Replace the bytes of a string column that are not UTF-8. Parquet does not validate them."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        values = column.cast(pa.large_binary()).to_pylist()
        texts = [
            None if value is None else value.decode(errors=MARKING_ERROR_HANDLER)
            for value in values
        ]
        return pa.array(texts, column.type)
    return column


def _resolve_request(request: ColumnRequest, schema: pa.Schema) -> dict[str, list[str]]:
    """Return the field path of each requested column that `schema` has."""
    field_paths = {}
    for name in request.names:
        if field_path := _resolve_field_path(name, schema):
            field_paths[name] = field_path
    for name in request.required:
        if name not in field_paths:
            raise create_missing_column_error(name, schema.names)
    return field_paths


def _resolve_field_path(name: str, fields: pa.Schema | pa.StructType) -> list[str] | None:
    """Return the stored field names that lead to a column such as `user.name`, or None."""
    match = resolve_dotted_name(name, [field.name for field in fields])
    if match is None:
        return None
    field = fields[match.column_index]
    if match.nested_name is None:
        return [field.name]
    value_type = field.type.value_type if pa.types.is_list(field.type) else field.type
    if not pa.types.is_struct(value_type):
        return None
    nested_path = _resolve_field_path(match.nested_name, value_type)
    return [field.name, *nested_path] if nested_path else None


def _extract_nested_field(values: pa.Array, field_path: Sequence[str]) -> pa.Array:
    """Follow `field_path` through structs. A list of structs yields a list of their fields."""
    if not field_path:
        return values
    if pa.types.is_list(values.type):
        nested_values = _extract_nested_field(values.values, field_path)
        return pa.ListArray.from_arrays(values.offsets, nested_values)
    return _extract_nested_field(pc.struct_field(values, field_path[0]), field_path[1:])
