"""The single entry point from an input split of any format to validated rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.limits import MAX_LISTED_REJECTED_ROWS, MAX_TEXT_BYTES
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers import plain_text
from hopper_spark.storage.readers.annotations import read_annotated_split
from hopper_spark.storage.readers.base import (
    DEFAULT_ID_COLUMN,
    NO_TEXT_FIELD_REASON,
    NO_TEXT_REASON,
    UNDECODABLE_REASON,
    ColumnRequest,
    InputSplit,
    RawBatch,
    RejectedRow,
)
from hopper_spark.storage.readers.column_names import create_missing_column_error, find_column
from hopper_spark.storage.readers.csv.reader import read_csv_split
from hopper_spark.storage.readers.decoding import UNDECODABLE_MARKER
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.json.reader import read_json_split
from hopper_spark.storage.readers.parquet import read_parquet_split
from hopper_spark.storage.readers.rejected_rows import RejectionQuota
from hopper_spark.storage.readers.row_filter import RowFilter
from hopper_spark.storage.readers.workbook.reader import read_workbook_split
from hopper_spark.text.columns import TextColumns, cast_to_text, is_blank, is_too_long

# Yields a split's rows in file order, with one-based positions and the requested columns that the
# file has. Malformed rows go to `rejected_rows`. `read_batches` checks the required columns,
# `where` and blank text.
type FormatReader = Callable[[InputSplit, Source, ColumnRequest], Iterator[RawBatch]]

FORMAT_READERS: dict[str, FormatReader] = {
    "parquet": read_parquet_split,
    "csv": read_csv_split,
    "tsv": read_csv_split,
    "json": read_json_split,
    "jsonl": read_json_split,
    "xlsx": read_workbook_split,
    "lines": plain_text.read_lines_split,
    "fasttext": plain_text.read_fasttext_split,
    "folders": plain_text.read_class_directory_split,
}
TEXT_TOO_LONG_REASON = f"a text is over the limit of {MAX_TEXT_BYTES:,} bytes"
MAX_EXACT_FLOAT_ID = 2**53
LINES_FORMAT_HINT = (
    "This file was read as one text per line: name its label file in `labels`, or set `format` to "
    "tsv, csv, or folders (one file per text, one directory per class)."
)


@dataclass(frozen=True, kw_only=True)
class InputBatch:
    """Rows that have usable text and pass `where`, with an account of the rows that do not.

    Attributes:
        origins: The `id`, `file` and `position` of each row.
        explicit_ids: The ids in the input. Null where `origins` has a generated `FILE:POSITION`.
        texts: One array for each of the source's text columns.
        extra_columns: The other requested columns, with the types that the file gives them.
        rejected_rows: The rows that are malformed, too long or blank, up to the split's quota.
        unlisted_rejections: The number of further rejected rows for each reason.
        filtered_count: The number of rows that `where` excluded.
    """

    origins: pa.Table
    explicit_ids: pa.LargeStringArray
    texts: TextColumns
    extra_columns: dict[str, pa.Array]
    rejected_rows: list[RejectedRow]
    unlisted_rejections: Counter[str] = field(default_factory=Counter)
    filtered_count: int

    def filter_rows(self, mask: Array) -> InputBatch:
        """Return the rows that `mask` selects. The rejected and filtered rows stay counted."""
        return replace(
            self,
            origins=self.origins.filter(mask),
            explicit_ids=self.explicit_ids.filter(mask),
            texts=[column.filter(mask) for column in self.texts],
            extra_columns={
                name: column.filter(mask) for name, column in self.extra_columns.items()
            },
        )


def read_batches(
    input_split: InputSplit,
    source: Source,
    extra_columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
    *,
    is_passthrough: bool = False,
    reject_undecodable: bool = False,
    max_listed_rows: int | None = MAX_LISTED_REJECTED_ROWS,
) -> Iterator[InputBatch]:
    """Read `input_split` with the settings of `source`.

    Args:
        input_split: The split to read.
        source: The source that the split belongs to.
        extra_columns: Columns to read in addition to the text and the id. They must exist.
        optional_columns: Columns to read if the file has them.
        is_passthrough: Whether `extra_columns` are copied to an output, so that none of them is
            read as labels.
        reject_undecodable: Whether an undecodable byte rejects its row instead of failing the file.
        max_listed_rows: The `RejectionQuota` of the split.

    Raises:
        InputFileError: If the file cannot be read or lacks a required column.
    """
    id_columns = [source.id] if source.id else []
    required_names = list(dict.fromkeys([*source.text, *extra_columns, *source.where, *id_columns]))
    partition_columns = _match_partition_columns(
        input_split,
        [name for name in (*required_names, *optional_columns) if name not in source.text],
    )
    external_names = set(partition_columns)
    if input_split.label_path:
        external_names.add(source.label_column)
    label_names = () if is_passthrough else (*extra_columns, *optional_columns)
    request = ColumnRequest(
        required=tuple(name for name in required_names if name not in external_names),
        optional=(DEFAULT_ID_COLUMN, *optional_columns, *partition_columns),
        mark_undecodable=reject_undecodable,
        label_columns=tuple(name for name in source.label_columns if name in label_names),
    )
    quota = RejectionQuota(max_listed_rows)
    with attribute_errors_to(input_split.name):
        raw_batches = read_annotated_split(input_split, source, request, read_raw_batches)
        if input_split.label_path:
            raw_batches = plain_text.attach_labels(raw_batches, input_split.label_path, source)
        for raw_batch in raw_batches:
            _add_partition_columns(raw_batch, partition_columns)
            for name in required_names:
                if name not in raw_batch.columns:
                    hint = LINES_FORMAT_HINT if input_split.format == "lines" else ""
                    raise create_missing_column_error(name, raw_batch.columns, hint)
            present_names = [name for name in optional_columns if name in raw_batch.columns]
            yield _validate_rows(
                raw_batch,
                input_split,
                source,
                [*extra_columns, *present_names],
                quota,
                reject_undecodable=reject_undecodable,
            )


def read_raw_batches(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read `input_split` with the reader of its format."""
    return FORMAT_READERS[input_split.format](input_split, source, request)


def _match_partition_columns(
    input_split: InputSplit, names: Sequence[str]
) -> dict[str, str | None]:
    """Return the value of each of `names` that a `key=value` directory defines."""
    keys = list(input_split.partition_values)
    partition_columns = {}
    for name in names:
        key_index = find_column(name, keys)
        if key_index is not None:
            partition_columns[name] = input_split.partition_values[keys[key_index]]
    return partition_columns


def _add_partition_columns(raw_batch: RawBatch, partition_columns: dict[str, str | None]) -> None:
    """Add constant columns to `raw_batch`. A column that has values in the file is kept."""
    for name, value in partition_columns.items():
        column = raw_batch.columns.get(name)
        if column is None or column.null_count == len(column):
            raw_batch.columns[name] = _repeat_string(value, len(raw_batch.positions))


def _validate_rows(
    raw_batch: RawBatch,
    input_split: InputSplit,
    source: Source,
    extra_names: Sequence[str],
    quota: RejectionQuota,
    *,
    reject_undecodable: bool,
) -> InputBatch:
    """Apply `where`, and reject the remaining rows that are undecodable, too long or blank."""
    row_count = len(raw_batch.positions)
    explicit_ids = _get_explicit_ids(raw_batch, source.id or DEFAULT_ID_COLUMN)
    origins = _create_origins(raw_batch, input_split, explicit_ids, source)
    texts = [cast_to_text(raw_batch.columns[name], name) for name in source.text]
    is_accepted = RowFilter(source.where).match_rows(raw_batch.columns, row_count)
    filtered_count = row_count - int(np.count_nonzero(is_accepted))
    rejected_rows = []
    unlisted_rejections: Counter[str] = Counter()
    for row in raw_batch.rejected_rows:
        if quota.reserve_rows(row.reason, 1):
            rejected_rows.append(row)
        else:
            unlisted_rejections[row.reason] += 1
    invalid_masks = _find_invalid_rows(raw_batch, texts, reject_undecodable=reject_undecodable)
    for reason, is_invalid in invalid_masks.items():
        indices = np.flatnonzero(is_invalid & is_accepted)
        if not len(indices):
            continue
        listed_count = quota.reserve_rows(reason, len(indices))
        invalid_origins = origins.take(indices[:listed_count]).to_pylist()
        rejected_rows += [RejectedRow(reason=reason, **origin) for origin in invalid_origins]
        if listed_count < len(indices):
            unlisted_rejections[reason] += len(indices) - listed_count
        is_accepted &= ~is_invalid
    batch = InputBatch(
        origins=origins,
        explicit_ids=explicit_ids,
        texts=texts,
        extra_columns={name: raw_batch.columns[name] for name in extra_names},
        rejected_rows=rejected_rows,
        unlisted_rejections=unlisted_rejections,
        filtered_count=filtered_count,
    )
    return batch if is_accepted.all() else batch.filter_rows(is_accepted)


def _find_invalid_rows(
    raw_batch: RawBatch, texts: TextColumns, *, reject_undecodable: bool
) -> dict[str, Array]:
    """Return a mask for each reason to reject a row. The first reason that applies is reported."""
    masks = {}
    if reject_undecodable:
        has_marker = np.zeros(len(raw_batch.positions), np.bool_)
        for column in raw_batch.columns.values():
            if column.type in (pa.string(), pa.large_string()):
                matches = pc.match_substring(column, UNDECODABLE_MARKER).fill_null(False)
                has_marker |= matches.to_numpy(zero_copy_only=False)
        masks[UNDECODABLE_REASON] = has_marker
    masks[TEXT_TOO_LONG_REASON] = is_too_long(texts)
    has_no_text = is_blank(texts)
    if raw_batch.lacks_text_field is not None:
        masks[NO_TEXT_FIELD_REASON] = has_no_text & raw_batch.lacks_text_field
    masks[NO_TEXT_REASON] = has_no_text
    return masks


def _get_explicit_ids(raw_batch: RawBatch, id_column: str) -> pa.LargeStringArray:
    ids = raw_batch.columns.get(id_column)
    if ids is None:
        return pa.nulls(len(raw_batch.positions), pa.large_string())
    if pa.types.is_floating(ids.type) and (pc.max(pc.abs(ids)).as_py() or 0) > MAX_EXACT_FLOAT_ID:
        raise UserError(
            f"The column '{id_column}' holds floating-point numbers too large to be exact ids. "
            "Export ids as text or integers, or name another column with `id` (--id)."
        )
    return cast_to_text(ids, id_column)


def _create_origins(
    raw_batch: RawBatch, input_split: InputSplit, explicit_ids: pa.LargeStringArray, source: Source
) -> pa.Table:
    """Return the `id`, `file` and `position` columns, generating ids unless `id` is configured."""
    positions = pa.array(raw_batch.positions, pa.int64())
    files = raw_batch.file_uris
    if files is None:
        files = _repeat_string(input_split.name, len(positions))
    ids = explicit_ids
    if ids.null_count and not source.id:
        separator = pa.scalar(":", pa.large_string())
        position_texts = positions.cast(pa.large_string())
        ids = pc.coalesce(ids, pc.binary_join_element_wise(files, position_texts, separator))
    return pa.table({"id": ids, "file": files, "position": positions})


def _repeat_string(value: str | None, count: int) -> pa.LargeStringArray:
    return pa.repeat(pa.scalar(value, pa.large_string()), count)
