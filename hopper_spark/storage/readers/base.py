"""The records that the reader of every format receives and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import pyarrow as pa

from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath

MAX_EXCERPT_LENGTH = 2_000  # Characters of a malformed row that are stored in `RejectedRow`.
MAX_BATCH_ROWS = 65_536
DEFAULT_ID_COLUMN = "id"

# Reasons for rejecting a row. They are stored, and are keys in records.
NO_TEXT_REASON = "no text"
NO_TEXT_FIELD_REASON = "no text field"
UNDECODABLE_REASON = "a byte cannot be decoded"
BLANK_REASONS = (NO_TEXT_REASON, NO_TEXT_FIELD_REASON)  # Any other reason makes a row malformed.


class ByteRange(NamedTuple):
    """A range of complete lines in a file. A `stop` of None is the end of the file."""

    start: int
    stop: int | None


@dataclass(frozen=True, kw_only=True)
class InputSplit:
    """The smallest unit of input for a task: a file, a range of its rows, or many small files.

    Attributes:
        path: The file, or for the `folders` format the directory of `file_names`.
        name: The name in messages and in the `file` column: the URI, or a table's name.
        format: The resolved value of the `format` setting.
        size: The number of stored bytes that the split covers, possibly estimated.
        partition_values: The columns that `key=value` directories in `path` define.
        label_path: A file whose nth line is the label of the nth row.
        row_groups: The Parquet row groups to read. Empty means all.
        first_row: The number of rows or lines in the file before this split.
        file_names: For the `folders` format, the files to read from `path`.
        byte_range: For line-oriented formats, the part of the file to read. None means all.
    """

    path: StoragePath
    name: str
    format: str
    size: int
    partition_values: Mapping[str, str | None] = field(default_factory=dict)
    label_path: StoragePath | None = None
    row_groups: tuple[int, ...] = ()
    first_row: int = 0
    file_names: tuple[str, ...] = ()
    byte_range: ByteRange | None = None


class RejectedRow(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One line of a file in `_rejected/`. A malformed row has `content` instead of `id`."""

    file: str
    position: int
    reason: str
    content: str | None = None
    id: str | None = None


@dataclass(frozen=True, kw_only=True)
class RawBatch:
    """Consecutive rows from a format's reader, before filtering and validation.

    Attributes:
        columns: The requested columns that the file has, under their requested names.
        positions: The one-based position of each row in its file.
        rejected_rows: The malformed rows, in order of position.
        file_uris: The file of each row, if the rows come from different files.
        lacks_text_field: A mask of the rows without a text field, if the format allows such rows.
    """

    columns: dict[str, pa.Array]
    positions: Array
    rejected_rows: list[RejectedRow] = field(default_factory=list)
    file_uris: pa.Array | None = None
    lacks_text_field: Array | None = None


class ColumnRequest(NamedTuple):
    """The columns to read. A missing required column is an error.

    Attributes:
        mark_undecodable: Whether undecodable bytes become `decoding.UNDECODABLE_MARKER`, for which
            their row is rejected, instead of failing the file.
        label_columns: Those of the columns that are read as labels. A list in them stays a list,
            and an export's annotations and class names are resolved.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...]
    mark_undecodable: bool = False
    label_columns: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.required + self.optional))
