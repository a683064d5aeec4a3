"""The reader of JSON files. A row's position is its line, or its one-based index in an array."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.kernels.jit import Array
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import (
    MAX_EXCERPT_LENGTH,
    ColumnRequest,
    InputSplit,
    RawBatch,
    RejectedRow,
)
from hopper_spark.storage.readers.column_names import create_missing_column_error
from hopper_spark.storage.readers.json.columns import extract_column
from hopper_spark.storage.readers.json.field_paths import JsonObject, get_field, has_field
from hopper_spark.storage.readers.json.parsing import ValueBatch, is_json_document, read_values
from hopper_spark.storage.readers.json.single_object import expand_object
from hopper_spark.storage.readers.tools.base import Notice
from hopper_spark.storage.readers.tools.registry import RECORD_ADAPTERS

JSON_FORMATS = ("json", "jsonl")
SAMPLE_VALUE_COUNT = 200
NOT_AN_OBJECT_REASON = "not a JSON object"


class ObjectBatch(NamedTuple):
    """Rows, the position of the value from which each comes, and the union of their keys."""

    rows: list[JsonObject]
    positions: Sequence[int]
    row_keys: set[str]

    @classmethod
    def from_rows(cls, rows: list[JsonObject], positions: Sequence[int]) -> ObjectBatch:
        return cls(rows, positions, set(chain.from_iterable(rows)))


def read_json_split(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read the requested fields. A required field must occur somewhere in the file."""
    missing_names = set(request.required)
    example_keys: list[str] | None = None
    last_position = 0
    mark_undecodable = request.mark_undecodable
    for batch in read_values(input_split, source.encoding, mark_undecodable=mark_undecodable):
        rows, positions, row_keys = _convert_to_rows(batch, source, request)
        rejected_rows = batch.rejected_rows + _reject_non_objects(batch, input_split)
        unique_positions = _make_strictly_increasing(positions, last_position)
        if rows:
            last_position = int(unique_positions[-1])
        columns = {
            name: extract_column(
                rows,
                name,
                row_keys,
                is_text=name in source.text,
                is_label=name in request.label_columns,
            )
            for name in request.names
        }
        missing_names = {
            name for name in missing_names if not _occurs_in(rows, name, columns[name])
        }
        if example_keys is None:
            data_rows = (row for row in rows if row and not isinstance(row, Notice))
            example_keys = next(map(list, data_rows), None)
        yield RawBatch(
            columns=columns,
            positions=unique_positions,
            rejected_rows=sorted(rejected_rows, key=attrgetter("position")),
            lacks_text_field=_find_rows_without_text_field(rows, columns, source.text),
        )
    if not missing_names:
        return
    if input_split.byte_range is None:
        if example_keys:
            raise create_missing_column_error(min(missing_names), example_keys)
    elif input_split.first_row == 0:
        # Only the first split of a divided file checks the rest, so that it is read at most twice.
        _require_fields_in_file(input_split, source, request, missing_names)


def has_one_row_per_line(input_split: InputSplit, source: Source) -> bool:
    """Return whether the file is JSON Lines in whose first batch each line is one row."""
    if is_json_document(input_split, source.encoding):
        return False
    values = _read_first_batch(input_split, source).values
    keys = {key for value in values if isinstance(value, dict) for key in value}
    return all(
        adapter.keys.isdisjoint(keys) for adapter in RECORD_ADAPTERS if adapter.changes_row_count
    )


def read_first_objects(input_split: InputSplit, source: Source) -> list[JsonObject]:
    """Return the file's first `SAMPLE_VALUE_COUNT` rows."""
    batch = _read_first_batch(input_split, source)
    request = ColumnRequest(required=(), optional=())
    return _convert_to_rows(batch, source, request).rows[:SAMPLE_VALUE_COUNT]


def _read_first_batch(input_split: InputSplit, source: Source) -> ValueBatch:
    return next(read_values(input_split, source.encoding), ValueBatch([], [], []))


def _convert_to_rows(batch: ValueBatch, source: Source, request: ColumnRequest) -> ObjectBatch:
    """Return the batch's objects, with tools' records and a root object converted to rows."""
    values, positions = batch.values, batch.positions
    if set(map(type, values)) != {dict}:
        indices = [index for index, value in enumerate(values) if isinstance(value, dict)]
        values = [values[index] for index in indices]
        positions = [positions[index] for index in indices]
    objects = _apply_adapters(ObjectBatch.from_rows(values, positions), source, request)
    if batch.is_root_object and len(objects.rows) == 1 and not isinstance(objects.rows[0], Notice):
        rows = expand_object(objects.rows[0], source.text)
        if len(rows) != 1 or rows[0] is not objects.rows[0]:
            return _apply_adapters(ObjectBatch.from_rows(rows, [1] * len(rows)), source, request)
    return objects


def _apply_adapters(batch: ObjectBatch, source: Source, request: ColumnRequest) -> ObjectBatch:
    for adapter in RECORD_ADAPTERS:
        if adapter.keys.isdisjoint(batch.row_keys):
            continue
        if replacements := adapter.convert_records(batch.rows, source, request):
            rows: list[JsonObject] = []
            positions = []
            for index, (record, position) in enumerate(
                zip(batch.rows, batch.positions, strict=True)
            ):
                record_rows = replacements.get(index, (record,))
                rows += record_rows
                positions += [position] * len(record_rows)
            batch = ObjectBatch.from_rows(rows, positions)
    return batch


def _reject_non_objects(batch: ValueBatch, input_split: InputSplit) -> list[RejectedRow]:
    if set(map(type, batch.values)) == {dict}:
        return []
    return [
        RejectedRow(
            file=input_split.path.uri,
            position=position,
            reason=NOT_AN_OBJECT_REASON,
            content=json.dumps(value)[:MAX_EXCERPT_LENGTH],
        )
        for position, value in zip(batch.positions, batch.values, strict=True)
        if not isinstance(value, dict)
    ]


def _make_strictly_increasing(positions: Sequence[int], previous_position: int) -> Array:
    """Raise each position to at least one more than its predecessor.

    The rows within one value all have its line number. This numbers them consecutively from that
    line, so that no two rows have the same position.
    """
    if isinstance(positions, range) and positions.start > previous_position:
        return np.arange(positions.start, positions.stop)
    steps = np.arange(len(positions) + 1)
    shifted_positions = np.array([previous_position, *positions]) - steps
    unique_positions: Array = np.maximum.accumulate(shifted_positions) + steps
    return unique_positions[1:]


def _find_rows_without_text_field(
    rows: list[JsonObject], columns: dict[str, pa.Array], text_names: Sequence[str]
) -> Array:
    """Return a mask of the rows in which a text field is absent or is an object.

    A field that is null is present. A `Notice` never has a text, so it is not marked.
    """
    mask = np.zeros(len(rows), np.bool_)
    for name in text_names:
        if name not in columns or not columns[name].null_count:
            continue
        for index in np.flatnonzero(columns[name].is_null()).tolist():
            row = rows[index]
            lacks_field = not has_field(row, name) or isinstance(get_field(row, name), dict)
            mask[index] |= lacks_field and not isinstance(row, Notice)
    return mask


def _occurs_in(rows: list[JsonObject], name: str, column: pa.Array) -> bool:
    """Return whether some row has the field `name`, even as a null. `column` holds its values."""
    return _has_values(column) or any(has_field(row, name) for row in rows)


def _has_values(column: pa.Array) -> bool:
    return bool(column.null_count < len(column))


def _require_fields_in_file(
    input_split: InputSplit, source: Source, request: ColumnRequest, names: set[str]
) -> None:
    """Read the entire file until all `names` have occurred. The reader raises if one never does."""
    for raw_batch in read_json_split(replace(input_split, byte_range=None), source, request):
        names = {name for name in names if not _has_values(raw_batch.columns[name])}
        if not names:
            return
