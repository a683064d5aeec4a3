"""The work of one job, and the ledger that it builds as its passes complete."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from hopper_spark.errors import InputFileError
from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.change_detection import FileChange
from hopper_spark.scoring.incremental.ledger import Ledger
from hopper_spark.scoring.incremental.ledger_entry import LedgerEntry
from hopper_spark.scoring.incremental.row_keys import InputFingerprint
from hopper_spark.scoring.results import FileCounts
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import FileInfo, StoragePath
from hopper_spark.storage.readers.column_names import find_column
from hopper_spark.storage.readers.input_planning import get_partition_values
from hopper_spark.storage.s3 import StorageSettings


@dataclass(kw_only=True)
class ScoringPlan:
    """The work of one job. Its passes update it.

    Attributes:
        ledger: The ledger, with the entries that the job has added or updated so far.
        previous_input_ids: The ids that the ledger had before the job.
        files_to_score: New files, and recorded files that are scored again.
        recorded_files: The listed files that the ledger has an entry for, by input id.
        modified_files: The recorded files whose metadata differs, or whose entry is stale.
        previous_version_ids: For each of `files_to_score` that is recorded, its input id by uri.
        deferred_uris: Files that are too recent or incomplete, and are left to a later job.
        failed_files: The error message of each file that cannot be scored, by its location.
        replaced_input_ids: The inputs whose rows the commit removes from the output.
        corrected_id_keys: By input id, the hashed ids of single rows that the commit removes.
        has_changed_entries: Whether `ledger` differs from the stored one.
    """

    ledger: Ledger
    previous_input_ids: Array
    files_to_score: list[FileInfo] = field(default_factory=list)
    recorded_files: dict[int, FileInfo] = field(default_factory=dict)
    modified_files: dict[int, FileInfo] = field(default_factory=dict)
    previous_version_ids: dict[str, int] = field(default_factory=dict)
    deferred_uris: list[str] = field(default_factory=list)
    failed_files: dict[str, str] = field(default_factory=dict)
    replaced_input_ids: set[int] = field(default_factory=set)
    corrected_id_keys: dict[int, Array] = field(default_factory=dict)
    has_changed_entries: bool = False

    def rescore_inputs(self, input_ids: Sequence[int]) -> None:
        """Score these recorded files again, and replace their rows."""
        self.replaced_input_ids.update(input_ids)
        for input_id in input_ids:
            self._add_new_version(input_id, self.recorded_files[input_id])

    def _add_new_version(self, input_id: int, file: FileInfo) -> None:
        self.files_to_score.append(file)
        self.previous_version_ids[file.path.uri] = input_id

    def remove_failed_files(self, errors: Sequence[InputFileError]) -> None:
        """Leave the files of `errors` to a later job. Their entries and rows stay as they are."""
        self.failed_files |= {error.path: str(error) for error in errors}
        self.files_to_score = [
            file for file in self.files_to_score if file.path.uri not in self.failed_files
        ]
        for input_id, file in list(self.recorded_files.items()):
            if file.path.uri in self.failed_files:
                del self.recorded_files[input_id]
                self.modified_files.pop(input_id, None)
                self.replaced_input_ids.discard(input_id)

    def apply_changes(self, entries: Sequence[LedgerEntry], changes: Sequence[FileChange]) -> None:
        """Act on the change of each modified file, whose scored version is in `entries`."""
        updated_entries = []
        for entry, change in zip(entries, changes, strict=True):
            file = self.modified_files[entry.input_id]
            if change is FileChange.REWRITTEN:
                updated_entries.append(entry.to_earlier_version())
                self._add_new_version(entry.input_id, self.recorded_files.pop(entry.input_id))
            elif change is FileChange.EXTENDED or entry.is_stale:
                self.rescore_inputs([entry.input_id])
            else:
                updated_entries.append(
                    msgspec.structs.replace(
                        entry, size=file.size, modified_ns=file.modified_ns, version=file.version
                    )
                )
        self.update_entries(updated_entries)

    def update_entries(self, entries: Sequence[LedgerEntry]) -> None:
        if entries:
            self.ledger = self.ledger.with_entries(entries)
            self.has_changed_entries = True

    def get_retained_input_ids(self) -> Array:
        """Return the previous inputs whose rows stay in the output."""
        return np.setdiff1d(self.previous_input_ids, list(self.replaced_input_ids)).astype(int)

    def get_unlisted_input_ids(self) -> Array:
        """Return the previous inputs that the job did not list, which may have been deleted."""
        return np.setdiff1d(self.get_retained_input_ids(), list(self.recorded_files)).astype(int)

    def find_expired_input_ids(self, retained_count: int, storage: StorageSettings) -> list[int]:
        """Return the deleted inputs, except for the last `retained_count` unlisted ones."""
        entries = self.ledger.get_entries(self.get_unlisted_input_ids()[:-retained_count])
        return [entry.input_id for entry in entries if entry.is_deleted(storage)]

    def count_files(self) -> FileCounts:
        rescored_count = len(self.replaced_input_ids & self.recorded_files.keys())
        return FileCounts(
            new_count=len(self.files_to_score) - rescored_count,
            rescored_count=rescored_count,
            unchanged_count=len(self.recorded_files) - rescored_count,
        )

    def assign_input_ids(self) -> dict[int, FileInfo]:
        """Return `files_to_score` by new input id. A file that is scored again gets a new id."""
        return dict(enumerate(self.files_to_score, self.ledger.get_next_input_id()))

    def add_scored_entries(self, entries: Sequence[LedgerEntry], *, is_rescoring: bool) -> None:
        """Add `entries`, and mark as stale the inputs whose skipped rows may now be missing.

        That is so if `rescore` replaces a file with other rows, or if the ids of a file that
        grew turn out to restart.
        """
        new_entries = {entry.uri: entry for entry in entries}
        for old_entry in self.ledger.get_entries(self.replaced_input_ids):
            new_entry = new_entries.get(old_entry.uri, old_entry)
            has_other_rows = is_rescoring and new_entry.key_sum != old_entry.key_sum
            if has_other_rows or (old_entry.has_unique_ids and not new_entry.has_unique_ids):
                self.ledger = self.ledger.with_stale_inputs(self.ledger.get_dependent_input_ids())
                break
        self.update_entries(entries)


def create_entries(
    files: Mapping[int, FileInfo], fingerprints: Mapping[int, InputFingerprint], source: Source
) -> list[LedgerEntry]:
    """Return a ledger entry for each of `files`. Both mappings are keyed by input id."""
    entries = []
    for input_id, file in files.items():
        # A Parquet file without row groups has no split, and therefore no fingerprint.
        fingerprint = fingerprints.get(input_id) or InputFingerprint()
        entry = LedgerEntry(
            input_id=input_id,
            uri=file.canonical_uri,
            size=file.size,
            modified_ns=file.modified_ns,
            version=file.version,
            row_filter=encode_row_filter(source, file.path),
            **_to_entry_fields(fingerprint),
        )
        entries.append(entry)
    return entries


def update_fingerprint(
    entry: LedgerEntry, fingerprints: Mapping[int, InputFingerprint]
) -> LedgerEntry:
    """Return `entry` as a later pass read its file, which may have changed in between."""
    fingerprint = fingerprints.get(entry.input_id) or InputFingerprint()
    if fingerprint.key_sum == entry.key_sum:
        return entry
    return msgspec.structs.replace(
        entry, earlier_row_counts=None, first_version_sketch=None, **_to_entry_fields(fingerprint)
    )


def _to_entry_fields(fingerprint: InputFingerprint) -> dict[str, Any]:
    return {
        "tail_checksum": fingerprint.tail_checksum,
        "key_sum": fingerprint.key_sum,
        "has_ids": fingerprint.has_ids,
        "row_hash_sketch": fingerprint.row_hash_sketch.tolist(),
        "distinct_text_count": len(fingerprint.text_hashes),
    }


def encode_row_filter(source: Source, path: StoragePath) -> str:
    """Return as JSON the conditions of `where` that no `key=value` directory of `path` decides."""
    if not source.where:
        return ""
    partition_keys = list(get_partition_values(path))
    conditions = {
        name: sorted(allowed_values)
        for name, allowed_values in source.where.items()
        if find_column(name, partition_keys) is None
    }
    return json.dumps(conditions, sort_keys=True) if conditions else ""
