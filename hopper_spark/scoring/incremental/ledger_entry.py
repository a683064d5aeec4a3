"""The rows of the ledger's `inputs` table, each of which describes one scored file."""

import msgspec
import pyarrow as pa

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.s3 import StorageSettings

INPUTS_SCHEMA = pa.schema(
    {
        "number": pa.int64(),
        "path": pa.string(),
        "size": pa.int64(),
        "modified": pa.int64(),
        "tail": pa.int64(),
        "key_sum": pa.uint64(),
        "filter": pa.string(),
        "has_ids": pa.bool_(),
        "witnesses": pa.list_(pa.uint64()),
        # Format 2 lacks the remaining columns, which are null for its entries.
        "version": pa.string(),
        "distinct_text_count": pa.int64(),
        "has_unique_ids": pa.bool_(),
        "has_skipped_rows": pa.bool_(),
        "is_stale": pa.bool_(),
        "conflicting_id_count": pa.int64(),
        "earlier_row_counts": pa.list_(pa.int64()),
        "first_version_sketch": pa.list_(pa.uint64()),
    }
)


class LedgerEntry(msgspec.Struct, frozen=True, kw_only=True):
    """One row of the `inputs` table. `InputFingerprint` describes the attributes not listed here.

    Attributes:
        input_id: Increases in the order in which the files were scored.
        uri: The canonical location of the file.
        row_filter: The conditions of `where` that were applied to the file's rows, as JSON.
        version: The `FileInfo.version` that the file had.
        distinct_text_count: The number of distinct texts, up to `MIN_DISTINCT_TEXTS`.
        has_unique_ids: False if the file's ids restart or repeat. None if they were not compared.
        has_skipped_rows: Whether some of the file's rows were scored from other inputs.
        is_stale: Whether the output may lack some of its rows, so that it is scored again.
        conflicting_id_count: The number of its ids that were scored with a second text.
        earlier_row_counts: The row counts of earlier versions that the file starts with, ascending.
        first_version_sketch: The `row_hash_sketch` of the first such version.
    """

    input_id: int = msgspec.field(name="number")
    uri: str = msgspec.field(name="path")
    size: int
    modified_ns: int = msgspec.field(name="modified")
    tail_checksum: int = msgspec.field(name="tail")
    key_sum: int
    row_filter: str = msgspec.field(name="filter")
    has_ids: bool
    row_hash_sketch: list[int] = msgspec.field(name="witnesses", default_factory=list)
    version: str | None = None
    distinct_text_count: int | None = None
    has_unique_ids: bool | None = None
    has_skipped_rows: bool | None = None
    is_stale: bool | None = None
    conflicting_id_count: int | None = None
    earlier_row_counts: list[int] | None = None
    first_version_sketch: list[int] | None = None

    @property
    def common_sketch(self) -> list[int]:
        """Keys that each recorded version of the file has."""
        return self.first_version_sketch or self.row_hash_sketch

    @property
    def is_format_2(self) -> bool:
        """Whether its key files have only the column `key`, and only for scored rows."""
        return self.distinct_text_count is None

    @property
    def may_have_unique_ids(self) -> bool:
        return self.has_ids and self.has_unique_ids is not False

    def to_earlier_version(self) -> LedgerEntry:
        """Return the entry with a location that no file has, so that it counts as deleted."""
        return msgspec.structs.replace(self, uri=f"{self.uri}#{self.input_id}")

    def is_deleted(self, storage: StorageSettings) -> bool:
        return not StoragePath(self.uri, storage).exists()


class RecordedFile(msgspec.Struct, frozen=True, gc=False):
    """The fields of a `LedgerEntry` that each job compares with each listed file."""

    input_id: int
    size: int
    modified_ns: int
    version: str | None
    row_filter: str
    is_stale: bool | None


def to_entries(inputs: pa.Table) -> list[LedgerEntry]:
    """Convert rows of the `inputs` table to records."""
    return msgspec.convert(inputs.to_pylist(), list[LedgerEntry])


def to_recorded_files(inputs: pa.Table) -> dict[str, RecordedFile]:
    """Convert rows of the `inputs` table by location, several times faster than `to_entries`."""
    names = ["number", "size", "modified", "version", "filter", "is_stale"]
    files = map(RecordedFile, *(inputs[name].to_pylist() for name in names), strict=True)
    return dict(zip(inputs["path"].to_pylist(), files, strict=True))
