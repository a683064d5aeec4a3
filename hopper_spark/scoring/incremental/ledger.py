"""The ledger: the input files that an output was scored from, and the locations of their rows.

It consists of two Parquet tables in `_state/`. `inputs` has one row for each scored file.
`holdings` has the segments of each file that Hopper wrote (scored rows, rejected rows or row keys),
in the file's row order. An input has the keys of all its accepted rows, scored or not.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.kernels.jit import Array
from hopper_spark.records import from_dict, to_dict
from hopper_spark.scoring.incremental.ledger_entry import INPUTS_SCHEMA, LedgerEntry, to_entries
from hopper_spark.scoring.output_schema import OutputLayout
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, report_damage, write_parquet

LEDGER_DIRECTORY = "_state"
KEY_DIRECTORY = f"{LEDGER_DIRECTORY}/keys"
INPUTS_FILE = f"{LEDGER_DIRECTORY}/inputs"
SEGMENTS_FILE = f"{LEDGER_DIRECTORY}/holdings"
PART_SUFFIX = ".parquet"  # Files of keys and of rejected rows do not have it.
METADATA_KEY = b"notes"  # In the schema metadata of INPUTS_FILE.
RECOVERY_HINT = (
    f"Restore `{LEDGER_DIRECTORY}` from a backup, or keep this directory for its scored rows and "
    "continue with a new --output."
)
# `bytes` is the size of the whole file, for files of scored rows. Format 2 lacks that column.
SEGMENTS_SCHEMA = pa.schema(
    {"file": pa.string(), "input": pa.int64(), "rows": pa.int64(), "bytes": pa.int64()}
)


class LedgerMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The properties of an output that later jobs must be consistent with.

    Attributes:
        passthrough_schema: The passthrough columns as `encode_schema` returns them, or None until
            a row is scored.
        is_incremental: Whether the last job that committed was incremental.
        id_column: The input column that holds the ids, unless it is the default.
    """

    layout: OutputLayout
    passthrough_schema: str | None = msgspec.field(name="kept", default=None)
    is_incremental: bool = msgspec.field(name="is_history")
    id_column: str | None = msgspec.field(name="id", default=None)


class OutputSegment(NamedTuple):
    """Consecutive rows of a written file that come from one input. One row of `holdings`."""

    file_name: str  # Relative to the state directory.
    input_id: int
    row_count: int


class PublishedPart(NamedTuple):
    """A file of scored rows. `size_bytes` is None if the ledger does not record it."""

    input_ids: list[int]
    row_count: int
    size_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """An immutable ledger. `metadata` is None if no job has stored one."""

    inputs: pa.Table
    segments: pa.Table
    metadata: LedgerMetadata | None

    @property
    def input_ids(self) -> Array:
        """The ids of all inputs, in ascending order."""
        return self.inputs["number"].to_numpy()

    @property
    def input_uris(self) -> list[str]:
        return list(self.inputs["path"].to_pylist())

    @property
    def passthrough_schema(self) -> str | None:
        return self.metadata.passthrough_schema if self.metadata else None

    def get_next_input_id(self) -> int:
        return int(pc.max(self.inputs["number"]).as_py() or 0) + 1

    def get_conflicting_id_counts(self) -> dict[int, int]:
        """Return the `conflicting_id_count` of each input for which it is positive."""
        inputs = self.inputs.select(["number", "conflicting_id_count"])
        inputs = inputs.filter(pc.field("conflicting_id_count") > 0)
        return dict(zip(*inputs.to_pydict().values(), strict=True))

    def get_format_2_input_ids(self) -> list[int]:
        return self._filter_input_ids(self.inputs["distinct_text_count"].is_null())

    def get_unique_id_input_ids(self) -> list[int]:
        return self._filter_input_ids(self.inputs["has_unique_ids"])

    def get_stale_input_ids(self) -> list[int]:
        return self._filter_input_ids(self.inputs["is_stale"])

    def get_dependent_input_ids(self) -> list[int]:
        """Return the inputs some of whose rows were scored from other inputs."""
        return self._filter_input_ids(self.inputs["has_skipped_rows"])

    def _filter_input_ids(self, mask: pa.ChunkedArray) -> list[int]:
        return list(self.inputs["number"].filter(mask).to_pylist())

    def select_inputs(self, input_ids: Collection[int]) -> pa.Table:
        return self.inputs.filter(_is_in(self.inputs["number"], input_ids))

    def get_entries(self, input_ids: Collection[int]) -> list[LedgerEntry]:
        return to_entries(self.select_inputs(input_ids))

    def get_segments_by_file(
        self, input_ids: Collection[int], prefix: str = ""
    ) -> dict[str, list[OutputSegment]]:
        """Return all segments, in order, of the files that hold rows of `input_ids`.

        Only files whose names start with `prefix` are considered.
        """
        segments = self.segments.filter(pc.starts_with(self.segments["file"], prefix))
        file_names = segments.filter(_is_in(segments["input"], input_ids))["file"].unique()
        segments_by_file: dict[str, list[OutputSegment]] = {
            file_name: [] for file_name in file_names.to_pylist()
        }
        for row in segments.filter(pc.is_in(segments["file"], file_names)).to_pylist():
            segment = OutputSegment(row["file"], row["input"], row["rows"])
            segments_by_file[segment.file_name].append(segment)
        return segments_by_file

    def with_entries(self, entries: Sequence[LedgerEntry]) -> Ledger:
        """Return a ledger in which `entries` are added, or replace the entries with their ids."""
        remaining = self._exclude_inputs([entry.input_id for entry in entries])
        added = pa.Table.from_pylist([to_dict(entry) for entry in entries], INPUTS_SCHEMA)
        return replace(self, inputs=pa.concat_tables([remaining, added]).sort_by("number"))

    def with_stale_inputs(self, input_ids: Collection[int]) -> Ledger:
        entries = self.get_entries(input_ids)
        return self.with_entries(
            [msgspec.structs.replace(entry, is_stale=True) for entry in entries]
        )

    def with_segments(self, segments: Sequence[OutputSegment]) -> Ledger:
        columns = {
            "file": [segment.file_name for segment in segments],
            "input": [segment.input_id for segment in segments],
            "rows": [segment.row_count for segment in segments],
            "bytes": [None] * len(segments),
        }
        added = pa.table(columns, SEGMENTS_SCHEMA)
        return replace(self, segments=pa.concat_tables([self.segments, added]))

    def get_parts(self) -> dict[str, PublishedPart]:
        """Return the files of scored rows by name."""
        segments = self.segments.filter(pc.ends_with(self.segments["file"], PART_SUFFIX))
        aggregations = [("input", "distinct"), ("rows", "sum"), ("bytes", "max")]
        parts = segments.group_by("file", use_threads=False).aggregate(aggregations)
        return {
            row["file"]: PublishedPart(
                input_ids=sorted(row["input_distinct"]),
                row_count=row["rows_sum"],
                size_bytes=row["bytes_max"],
            )
            for row in parts.to_pylist()
        }

    def with_part_sizes(self, sizes: Mapping[str, int]) -> Ledger:
        """Return a ledger in which the parts that have no size have the one in `sizes`."""
        indices = pc.index_in(self.segments["file"], pa.array(list(sizes), pa.string()))
        new_sizes = pa.array(list(sizes.values()), pa.int64()).take(indices)
        column = pc.coalesce(self.segments["bytes"], new_sizes)
        segments = self.segments.drop_columns("bytes").append_column("bytes", column)
        return replace(self, segments=segments)

    def with_copied_files(self, copies: Mapping[str, Sequence[OutputSegment]]) -> Ledger:
        """Return a ledger in which the segments of each file in `copies` are those of its copy.

        A copy takes its original's position, which orders the keys of an input in several files.
        """
        file_names = self.segments["file"]
        added = [segment for segments in copies.values() for segment in segments]
        originals = [name for name, segments in copies.items() for _ in segments]
        is_retained = pc.invert(pc.is_in(file_names, pa.array(list(copies), pa.string())))
        first_indices = pc.index_in(pa.array(originals, pa.string()), file_names)
        positions = [pc.indices_nonzero(is_retained.combine_chunks()), first_indices.cast("uint64")]
        segments = self.without_files(copies).with_segments(added).segments
        return replace(self, segments=segments.take(pc.sort_indices(pa.concat_arrays(positions))))

    def without_files(self, file_names: Collection[str]) -> Ledger:
        is_removed = pc.is_in(self.segments["file"], pa.array(list(file_names), pa.string()))
        return replace(self, segments=self.segments.filter(pc.invert(is_removed)))

    def without_inputs(self, input_ids: Collection[int]) -> Ledger:
        """Return a ledger without the entries and segments of `input_ids`."""
        segments = self.segments.filter(pc.invert(_is_in(self.segments["input"], input_ids)))
        return replace(self, inputs=self._exclude_inputs(input_ids), segments=segments)

    def expire_inputs(self, input_ids: Collection[int]) -> tuple[Ledger, list[str]]:
        """Drop the entries of `input_ids`, whose scored rows stay in the output.

        A file's segments are dropped only with the last of its inputs, because they determine the
        row offsets of the remaining ones.

        Returns:
            The new ledger, and the names of the key files that it does not refer to.
        """
        inputs = self._exclude_inputs(input_ids)
        file_names = self.segments["file"]
        used_names = file_names.filter(pc.is_in(self.segments["input"], inputs["number"]))
        is_used = pc.is_in(file_names, used_names)
        is_unused_key_file = pc.and_not(pc.starts_with(file_names, KEY_DIRECTORY), is_used)
        ledger = replace(self, inputs=inputs, segments=self.segments.filter(is_used))
        return ledger, file_names.filter(is_unused_key_file).unique().to_pylist()

    def _exclude_inputs(self, input_ids: Collection[int]) -> pa.Table:
        return self.inputs.filter(pc.invert(_is_in(self.inputs["number"], input_ids)))


def _is_in(column: pa.ChunkedArray, values: Collection[int]) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(list(values), column.type))


def create_empty_ledger() -> Ledger:
    return Ledger(
        inputs=INPUTS_SCHEMA.empty_table(), segments=SEGMENTS_SCHEMA.empty_table(), metadata=None
    )


def read_ledger(state_directory: StoragePath) -> Ledger:
    """Return the ledger in `state_directory`, or an empty ledger if there is none.

    Raises:
        DamagedFileError: One of its tables is missing or cannot be parsed.
    """
    inputs_path = state_directory / INPUTS_FILE
    segments_path = state_directory / SEGMENTS_FILE
    if not inputs_path.exists() and not segments_path.exists():
        return create_empty_ledger()
    with report_damage(inputs_path, RECOVERY_HINT):
        stored_inputs = read_parquet(inputs_path)
        inputs = _add_missing_columns(stored_inputs, INPUTS_SCHEMA)
        raw_metadata = json.loads((stored_inputs.schema.metadata or {})[METADATA_KEY])
        metadata = from_dict(raw_metadata, LedgerMetadata)
    with report_damage(segments_path, RECOVERY_HINT):
        segments = _add_missing_columns(read_parquet(segments_path), SEGMENTS_SCHEMA)
    return Ledger(inputs=inputs, segments=segments, metadata=metadata)


def _add_missing_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Migrate a table of format 2, whose columns are a prefix of `schema`."""
    for field in list(schema)[table.num_columns :]:
        table = table.append_column(field, pa.nulls(len(table), field.type))
    return table.select(schema.names).cast(schema)


def write_ledger(ledger: Ledger, directory: StoragePath) -> list[str]:
    """Write `ledger`, which must have metadata, and return its files' names within `directory`."""
    assert ledger.metadata is not None
    schema_metadata = {METADATA_KEY: json.dumps(to_dict(ledger.metadata))}
    tables = {
        SEGMENTS_FILE: ledger.segments,
        INPUTS_FILE: ledger.inputs.replace_schema_metadata(schema_metadata),
    }
    for file_name, table in tables.items():
        write_parquet(directory / file_name, table, compression="snappy")
    return list(tables)
