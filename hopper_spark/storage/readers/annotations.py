"""Reading of labels from exports that have one row for each annotation.

The rows of one item can be far apart, or in several files. All such files of a source are
therefore read by the task that has the first of them, in two passes. The first pass collects the
annotations, and the second yields the first row of each item with the resolved labels.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import ColumnRequest, InputSplit, RawBatch
from hopper_spark.storage.readers.csv.header import DEFAULT_DELIMITERS, infer_header
from hopper_spark.storage.readers.decoding import read_blocks
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.readers.json.columns import to_label_array
from hopper_spark.storage.readers.json.field_paths import JsonObject
from hopper_spark.storage.readers.json.reader import JSON_FORMATS, read_first_objects
from hopper_spark.storage.readers.row_filter import RowFilter
from hopper_spark.storage.readers.tools.base import AnnotationFormat
from hopper_spark.storage.readers.tools.registry import ANNOTATION_FORMATS

MARKER_PROBE_BYTES = 256_000

type SplitReader = Callable[[InputSplit, Source, ColumnRequest], Iterator[RawBatch]]
type RowOrigin = tuple[int, int]  # The index of a file among the exports, and a position in it.


class Export(NamedTuple):
    """A file in an annotation format.

    Attributes:
        data_columns: The names of the file's columns, without the format's `metadata_columns`.
        columns: The columns to read for `source.label`, or None if that is an ordinary column.
    """

    input_split: InputSplit
    format: AnnotationFormat
    data_columns: list[str]
    columns: tuple[str, ...] | None


def detect_export(input_split: InputSplit, source: Source) -> Export | None:
    """Return the file of `input_split` as an export, or None if it is in no annotation format."""
    is_supported = input_split.format in (*JSON_FORMATS, *DEFAULT_DELIMITERS)
    if not is_supported or input_split.label_path or source.columns:
        return None
    with input_split.path.open_stream() as file:
        prefix = file.read(MARKER_PROBE_BYTES).decode(source.encoding, "ignore")
    candidates = [candidate for candidate in ANNOTATION_FORMATS if candidate.marker.search(prefix)]
    whole_file = replace(input_split, byte_range=None, first_row=0)
    rows = _read_first_rows(whole_file, source) if candidates else []
    for candidate in candidates:
        if rows and candidate.matches_rows(rows):
            column_names = dict.fromkeys(chain.from_iterable(rows))
            return Export(
                input_split=whole_file,
                format=candidate,
                data_columns=[
                    name for name in column_names if name not in candidate.metadata_columns
                ],
                columns=candidate.select_columns(column_names, source),
            )
    return None


def read_annotated_split(
    input_split: InputSplit, source: Source, request: ColumnRequest, read_split: SplitReader
) -> Iterator[RawBatch]:
    """Yield the batches of `read_split`. If an export's labels are read, each item is one row."""
    is_label_read = request.label_columns == (source.label,)
    export = detect_export(input_split, source) if is_label_read else None
    if export is None or export.columns is None:
        yield from read_split(input_split, source, request)
    elif input_split.first_row == 0 and (exports := _list_assigned_exports(export, source)):
        yield from _merge_exports(exports, source, request, read_split)


def sample_export(export: Export, source: Source, read_split: SplitReader) -> dict[str, pa.Array]:
    """Return the first rows of the export's `data_columns`, and of its resolved labels."""
    label_columns = (source.label_column,) if export.columns else ()
    request = ColumnRequest(
        required=(), optional=(*export.data_columns, *label_columns), label_columns=label_columns
    )
    batches = read_annotated_split(export.input_split, source, request, read_split)
    return next((batch.columns for batch in batches), {})


def _read_first_rows(input_split: InputSplit, source: Source) -> list[JsonObject]:
    if input_split.format in JSON_FORMATS:
        return read_first_objects(input_split, source)
    first_block = next(read_blocks(input_split.path, source.encoding), b"")
    header = infer_header(first_block, source, DEFAULT_DELIMITERS[input_split.format])
    return [dict.fromkeys(header.column_names)]


def _list_assigned_exports(export: Export, source: Source) -> list[Export]:
    """Return the source's files in the format and partition of `export`, if it is their first."""
    current_split = export.input_split
    input_splits = plan_input_splits(source, current_split.path.storage)
    if all(input_split.name != current_split.name for input_split in input_splits):
        return [export]
    exports: list[Export] = []
    for input_split in input_splits:
        if input_split.partition_values != current_split.partition_values:
            continue
        with attribute_errors_to(input_split.name):
            is_current = input_split.name == current_split.name
            candidate = export if is_current else detect_export(input_split, source)
        if candidate and candidate.columns and candidate.format is export.format:
            if not exports and not is_current:
                return []
            exports.append(candidate)
    return exports


def _merge_exports(
    exports: Sequence[Export], source: Source, request: ColumnRequest, read_split: SplitReader
) -> Iterator[RawBatch]:
    label_column = source.label_column
    request = request._replace(
        required=tuple(name for name in request.required if name != label_column),
        optional=tuple(name for name in request.optional if name != label_column),
        label_columns=(),
    )
    labels_by_origin, merged_origins = _resolve_items(exports, source, request, read_split)
    for file_index, export in enumerate(exports):
        with attribute_errors_to(export.input_split.name):
            for batch in read_split(export.input_split, source, request):
                origins = [(file_index, position) for position in batch.positions.tolist()]
                labels = to_label_array([labels_by_origin.get(origin) for origin in origins])
                is_kept = np.array([origin not in merged_origins for origin in origins], np.bool_)
                columns = {**batch.columns, label_column: labels}
                lacks_text = batch.lacks_text_field
                yield RawBatch(
                    columns={name: column.filter(is_kept) for name, column in columns.items()},
                    positions=batch.positions[is_kept],
                    rejected_rows=batch.rejected_rows,
                    file_uris=pa.repeat(
                        pa.scalar(export.input_split.name, pa.large_string()), int(is_kept.sum())
                    ),
                    lacks_text_field=None if lacks_text is None else lacks_text[is_kept],
                )


def _resolve_items(
    exports: Sequence[Export], source: Source, request: ColumnRequest, read_split: SplitReader
) -> tuple[dict[RowOrigin, list[str] | None], set[RowOrigin]]:
    """Return the labels of each item by its first row, and the later rows of all items.

    Rows belong to one item if they have the same key and the same texts. A row that `where`
    excludes belongs to no item.
    """
    annotation_format = exports[0].format
    first_origins: dict[Hashable, RowOrigin] = {}
    annotations: dict[RowOrigin, list[Any]] = defaultdict(list)
    merged_origins = set()
    for file_index, export in enumerate(exports):
        for position, texts, row in _read_annotation_rows(export, source, request, read_split):
            origin = (file_index, position)
            item_key, annotation = annotation_format.parse_row(row)
            first_origin = origin
            if item_key is not None:
                first_origin = first_origins.setdefault((item_key, hash(texts)), origin)
            annotations[first_origin].append(annotation)
            if first_origin != origin:
                merged_origins.add(origin)
    labels = annotation_format.resolve_labels(list(annotations.values()))
    return dict(zip(annotations, labels, strict=True)), merged_origins


def _read_annotation_rows(
    export: Export, source: Source, request: ColumnRequest, read_split: SplitReader
) -> Iterator[tuple[int, tuple[str | None, ...], dict[str, str | None]]]:
    """Yield the position, the texts and the selected columns of each row that passes `where`."""
    names = export.columns or ()
    row_filter = RowFilter(
        {name: values for name, values in source.where.items() if name in request.required}
    )
    request = request._replace(optional=(*source.text, *names))
    with attribute_errors_to(export.input_split.name):
        for batch in read_split(export.input_split, source, request):
            is_selected = row_filter.match_rows(batch.columns, len(batch.positions))
            values = {
                name: column.filter(is_selected).to_pylist()
                for name, column in batch.columns.items()
            }
            for index, position in enumerate(batch.positions[is_selected].tolist()):
                texts = tuple(values[name][index] for name in source.text if name in values)
                yield position, texts, {name: values[name][index] for name in names}
