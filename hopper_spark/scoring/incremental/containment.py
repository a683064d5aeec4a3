"""Finds earlier files that occur whole within a new file: the evidence for rows without ids."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.kernels.hash_index import NOT_FOUND, look_up_keys
from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.key_multiset import KeyMultiset
from hopper_spark.scoring.incremental.key_store import KeyStore
from hopper_spark.scoring.incremental.ledger_entry import LedgerEntry, to_entries
from hopper_spark.scoring.incremental.row_keys import (
    KEY_SUM_MODULUS,
    MIN_DISTINCT_TEXTS,
    NO_KEYS,
    RowKeys,
)


def has_distinctive_texts(entry: LedgerEntry, rows: RowKeys) -> bool:
    """Return whether the input of `entry` and `rows` is too varied to be repeated by chance."""
    if entry.distinct_text_count is None:
        return len(np.unique(rows.keys)) >= MIN_DISTINCT_TEXTS
    return entry.distinct_text_count >= MIN_DISTINCT_TEXTS


def select_possibly_contained(inputs: pa.Table, key_index: Array) -> list[LedgerEntry]:
    """Return the `inputs` whose whole `common_sketch` is in the hash index `key_index`.

    No other input can be contained in the indexed rows, so its keys need not be read.
    """
    sketches = pc.coalesce(inputs["first_version_sketch"], inputs["witnesses"]).combine_chunks()
    is_missing = look_up_keys(key_index, sketches.flatten().to_numpy()) == NOT_FOUND
    missing_counts = np.bincount(
        pc.list_parent_indices(sketches), weights=is_missing, minlength=len(inputs)
    )
    has_rows = pc.list_value_length(sketches).to_numpy() > 0
    return to_entries(inputs.filter(has_rows & (missing_counts == 0)))


class ContainedFileFinder:
    """Matches new files against a growing set of earlier inputs."""

    def __init__(
        self, store: KeyStore, key_index: Array, skip_masks: Mapping[int, Array], row_count: int
    ) -> None:
        """Create a finder without earlier inputs.

        Args:
            store: Holds the keys of all inputs.
            key_index: A hash index of the keys of the `row_count` new rows.
            skip_masks: By input id, the rows that this job skips, which `store` does not yet know.
            row_count: The number of new rows.
        """
        self._store = store
        self._key_index = key_index
        self._skip_masks = skip_masks
        # An input is filed under the index of its smallest key.
        self._entries_by_key_index: dict[int, list[LedgerEntry]] = defaultdict(list)
        self._has_entries = np.zeros(row_count, np.bool_)

    def add_input(self, entry: LedgerEntry) -> None:
        """Add an earlier input, all of whose sketch occurs in the new rows."""
        text_count = entry.distinct_text_count
        if text_count is None or text_count >= MIN_DISTINCT_TEXTS:
            smallest_key = np.array(entry.common_sketch[:1], np.uint64)
            [key_index] = look_up_keys(self._key_index, smallest_key).tolist()
            self._entries_by_key_index[key_index].append(entry)
            self._has_entries[key_index] = True

    def find_repeated_rows(self, rows: RowKeys, *, has_unique_ids: bool) -> Array:
        """Return which `rows` of one file were scored from the earlier inputs that it contains."""
        new_file = _NewFile(rows)
        entries = [
            entry
            for entry in self._find_candidates(rows)
            if not (has_unique_ids and entry.has_ids and entry.has_unique_ids)  # Matched by id.
            and new_file.keys.contains_all(np.array(entry.common_sketch, np.uint64))
        ]
        is_repeated = np.zeros(rows.row_count, np.bool_)
        if not entries:
            return is_repeated
        # Format 2 has no hashes of the passthrough columns, so its rows are compared without them.
        format_2_entries = [entry for entry in entries if entry.is_format_2]
        other_entries = [entry for entry in entries if not entry.is_format_2]
        scored_keys = self._collect_scored_keys(other_entries, new_file.content_keys)
        is_repeated = scored_keys.remove_keys(rows.content_keys)
        scored_keys = self._collect_scored_keys(format_2_entries, new_file.keys)
        is_repeated[~is_repeated] = scored_keys.remove_keys(rows.keys[~is_repeated])
        return is_repeated

    def _find_candidates(self, rows: RowKeys) -> list[LedgerEntry]:
        if not self._entries_by_key_index:
            return []
        key_indices = look_up_keys(self._key_index, rows.keys)
        key_indices = np.unique(key_indices[self._has_entries[key_indices]]).tolist()
        entries = [entry for index in key_indices for entry in self._entries_by_key_index[index]]
        return sorted(entries, key=lambda entry: entry.input_id)

    def _collect_scored_keys(
        self, entries: Sequence[LedgerEntry], new_keys: KeyMultiset
    ) -> KeyMultiset:
        """Return the keys of the rows scored from those `entries` that `new_keys` contains.

        Of a file that grew, the longest version that `new_keys` contains counts.
        """
        key_arrays = [NO_KEYS]
        key_sums: list[int] = []
        input_ids = [entry.input_id for entry in entries]
        for entry, rows in zip(entries, self._store.read_keys(input_ids), strict=True):
            is_evidence = has_distinctive_texts(entry, rows) or _extends_files(
                entry, rows, key_sums
            )
            if is_evidence and (row_count := _count_contained_rows(entry, rows, new_keys)):
                is_scored = rows.is_scored
                if entry.input_id in self._skip_masks:
                    is_scored = ~self._skip_masks[entry.input_id]
                key_arrays.append(rows.content_keys[:row_count][is_scored[:row_count]])
                key_sums.append(entry.key_sum)
        return KeyMultiset(np.concatenate(key_arrays))


def _count_contained_rows(entry: LedgerEntry, rows: RowKeys, new_keys: KeyMultiset) -> int:
    """Return the row count of the longest version of `entry` that is in `new_keys`, or 0."""
    keys = rows.content_keys
    row_counts = [rows.row_count, *reversed(entry.earlier_row_counts or []), 0]
    index = bisect_left(row_counts, True, key=lambda count: new_keys.contains_all(keys[:count]))
    return row_counts[index]


def _extends_files(entry: LedgerEntry, rows: RowKeys, key_sums: Sequence[int]) -> bool:
    """Return whether `entry` consists of `rows` and of the files that have the last `key_sums`.

    Format 2 stores only the rows that a compaction added, which may be too few to be evidence.
    """
    skipped_key_sum = (entry.key_sum - int(rows.keys.sum())) % KEY_SUM_MODULUS
    suffix_sums = accumulate(reversed(key_sums))
    return any(key_sum % KEY_SUM_MODULUS == skipped_key_sum for key_sum in suffix_sums)


class _NewFile:
    """The multisets of a new file's keys. Few files need them, so they are built on demand."""

    def __init__(self, rows: RowKeys) -> None:
        self._rows = rows

    @cached_property
    def keys(self) -> KeyMultiset:
        return KeyMultiset(self._rows.keys)

    @cached_property
    def content_keys(self) -> KeyMultiset:
        return KeyMultiset(self._rows.content_keys)


def find_superseded_inputs(
    store: KeyStore, unlisted_input_ids: Collection[int], new_input_ids: Sequence[int]
) -> list[int]:
    """Return the deleted inputs all of whose rows are in the new inputs.

    The rows of a deleted input may be spread over several new ones.
    """
    entries = [
        entry for entry in store.ledger.get_entries(unlisted_input_ids) if entry.row_hash_sketch
    ]
    if not entries:
        return []
    sketches = [np.array(entry.row_hash_sketch, np.uint64) for entry in entries]
    absent_keys = KeyMultiset(np.unique(np.concatenate(sketches)))
    for rows in store.read_keys(new_input_ids):
        absent_keys.remove_keys(rows.keys)
    entries = [
        entry
        for entry, sketch in zip(entries, sketches, strict=True)
        if not absent_keys.contains_any(sketch) and entry.is_deleted(store.state_directory.storage)
    ]
    scored_keys_by_input = {}
    key_sums: list[int] = []
    input_ids = [entry.input_id for entry in entries]
    for entry, rows in zip(entries, store.read_keys(input_ids), strict=True):
        is_identifiable = entry.may_have_unique_ids or has_distinctive_texts(entry, rows)
        if is_identifiable or _extends_files(entry, rows, key_sums):
            scored_keys_by_input[entry.input_id] = rows.keys[rows.is_scored]
            key_sums.append(entry.key_sum)
    if not scored_keys_by_input:
        return []
    absent_keys = KeyMultiset(np.concatenate(list(scored_keys_by_input.values())))
    for rows in store.read_keys(new_input_ids):
        absent_keys.remove_keys(rows.keys)
    return [
        input_id
        for input_id, keys in scored_keys_by_input.items()
        if len(keys) and not absent_keys.contains_any(keys)
    ]
