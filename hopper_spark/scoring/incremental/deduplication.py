"""Decides which rows of a job's files the output already contains. It runs as one task.

Files are matched from the smallest to the largest, so that a compaction follows its sources. Each
is compared with the committed inputs and with the files before it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import msgspec
import numpy as np

from hopper_spark.kernels.hash_index import (
    NOT_FOUND,
    build_hash_index,
    factorize_keys,
    look_up_keys,
)
from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.containment import (
    ContainedFileFinder,
    find_superseded_inputs,
    select_possibly_contained,
)
from hopper_spark.scoring.incremental.file_versions import add_earlier_versions
from hopper_spark.scoring.incremental.id_index import IdIndex, IdMatches
from hopper_spark.scoring.incremental.key_store import KeyStore
from hopper_spark.scoring.incremental.ledger_entry import LedgerEntry
from hopper_spark.scoring.incremental.row_keys import (
    NO_KEYS,
    RowKeys,
    concatenate_row_keys,
    write_skipped_rows,
)
from hopper_spark.storage.filesystem import StoragePath

# Files are matched in batches of about this many rows, which need about 1 GB of memory.
MAX_BATCH_ROWS = 3_000_000
MAX_EXAMPLE_IDS = 5


@dataclass(frozen=True, kw_only=True)
class DeduplicationTask:
    """The arguments of `find_already_scored_rows`.

    Attributes:
        store: The keys of the committed inputs, and the staged keys of the new ones.
        split_key_counts: For each new input, the number of keys of each of its splits.
        previous_version_ids: For each new input whose path was scored before, that input's id.
        retained_input_ids: The committed inputs whose rows stay in the output.
        replaceable_input_ids: The inputs that the new ones replace if they contain all their rows.
        mask_directory: The directory to write the skipped rows of each split to.
    """

    store: KeyStore
    split_key_counts: Mapping[int, Sequence[int]]
    previous_version_ids: Mapping[int, int]
    retained_input_ids: Array
    replaceable_input_ids: Collection[int]
    mask_directory: StoragePath


@dataclass(kw_only=True)
class DeduplicationResult:
    """The overlap between the new inputs and the output.

    Attributes:
        skipped_row_paths: By input id and split index, a file from `write_skipped_rows`. Splits
            without such rows are absent.
        entries: The entries of the new inputs that have rows, completed by matching.
        superseded_input_ids: The deleted inputs whose scored rows the new rows replace.
        corrected_id_keys: By input id, the hashed ids of rows whose passthrough columns were
            changed within a file. The new rows replace them.
        conflicting_id_count: The number of ids, counted per file, that are scored with a second
            text.
        conflicting_id_keys: The hashes of up to `MAX_EXAMPLE_IDS` of them, from one input.
        conflicting_input_id: That input.
    """

    skipped_row_paths: dict[tuple[int, int], StoragePath] = field(default_factory=dict)
    entries: dict[int, LedgerEntry] = field(default_factory=dict)
    superseded_input_ids: list[int] = field(default_factory=list)
    corrected_id_keys: dict[int, Array] = field(default_factory=dict)
    conflicting_id_count: int = 0
    conflicting_id_keys: Array = field(default_factory=NO_KEYS.copy)
    conflicting_input_id: int = 0


def find_already_scored_rows(task: DeduplicationTask) -> DeduplicationResult:
    """Match the rows of all new inputs by id, and by the whole files that they contain."""
    grown_entries = add_earlier_versions(task.store, task.previous_version_ids)
    if grown_entries:
        store = replace(task.store, ledger=task.store.ledger.with_entries(grown_entries))
        task = replace(task, store=store)
    matcher = _RowMatcher(task)
    row_counts = {input_id: sum(counts) for input_id, counts in task.split_key_counts.items()}
    sort_keys = row_counts | _get_first_row_counts(task, grown_entries)
    for input_ids in _create_batches(sorted(row_counts, key=sort_keys.__getitem__), row_counts):
        matcher.match_batch(input_ids)
    return matcher.result


def _get_first_row_counts(
    task: DeduplicationTask, grown_entries: Sequence[LedgerEntry]
) -> dict[int, int]:
    """Return the first version's row count of each unchanged file that contains no other file.

    Matched at that size, the file precedes the compactions of its earlier versions.
    """
    previous_entries = task.store.ledger.get_entries(task.previous_version_ids.values())
    key_sums = {
        entry.input_id: entry.key_sum for entry in previous_entries if not entry.has_skipped_rows
    }
    return {
        entry.input_id: entry.earlier_row_counts[0]
        for entry in grown_entries
        if entry.earlier_row_counts
        and entry.key_sum == key_sums.get(task.previous_version_ids[entry.input_id])
    }


def _create_batches(input_ids: Sequence[int], row_counts: Mapping[int, int]) -> Iterator[list[int]]:
    """Yield those of `input_ids` that have rows, in order."""
    batch: list[int] = []
    batch_row_count = 0
    for input_id in input_ids:
        if batch and batch_row_count + row_counts[input_id] > MAX_BATCH_ROWS:
            yield batch
            batch = []
            batch_row_count = 0
        if row_counts[input_id]:
            batch.append(input_id)
            batch_row_count += row_counts[input_id]
    if batch:
        yield batch


class _RowMatcher:
    """The state that carries over from one batch of files to the next."""

    def __init__(self, task: DeduplicationTask) -> None:
        self._task = task
        self._store = task.store
        self._skip_masks: dict[int, Array] = {}
        superseded_ids = find_superseded_inputs(
            task.store, task.replaceable_input_ids, sorted(task.split_key_counts)
        )
        self._earlier_input_ids = np.setdiff1d(task.retained_input_ids, superseded_ids).astype(int)
        self._unique_id_inputs = set(task.store.ledger.get_unique_id_input_ids())
        replaced_ids = set(task.previous_version_ids.values()).difference(task.retained_input_ids)
        self._replaced_input_ids = {
            entry.input_id
            for entry in task.store.ledger.get_entries(replaced_ids)
            if entry.has_unique_ids is not None
        }
        self._conflicting_id_counts = task.store.ledger.get_conflicting_id_counts()
        self.result = DeduplicationResult(superseded_input_ids=superseded_ids)

    def match_batch(self, input_ids: Sequence[int]) -> None:
        ledger = self._store.ledger
        stored_order = sorted(input_ids)
        file_keys = list(self._store.read_keys(stored_order))
        offsets = accumulate((keys.row_count for keys in file_keys), initial=0)
        file_slices = {
            input_id: slice(*bounds)
            for input_id, bounds in zip(stored_order, pairwise(offsets), strict=True)
        }
        rows = concatenate_row_keys(file_keys)
        del file_keys

        id_index = IdIndex(rows, self._conflicting_id_counts)
        id_index.add_inputs(self._store, self._earlier_input_ids, self._unique_id_inputs)
        finder = ContainedFileFinder(
            self._store, id_index.pair_index, self._skip_masks, rows.row_count
        )
        earlier_inputs = ledger.select_inputs(self._earlier_input_ids)
        for entry in select_possibly_contained(earlier_inputs, id_index.pair_index):
            finder.add_input(entry)

        entries = {entry.input_id: entry for entry in ledger.get_entries(input_ids)}
        for input_id in input_ids:
            file_rows = rows.select_rows(file_slices[input_id])
            was_unique = self._find_previously_unique_rows(input_id, file_rows)
            matches = id_index.match_file(file_slices[input_id], was_unique)
            entry = msgspec.structs.replace(
                entries[input_id], has_unique_ids=matches.has_unique_ids
            )
            is_skipped = matches.is_known & ~self._find_coexisting_rows(
                input_id, file_rows, matches
            )
            is_skipped |= finder.find_repeated_rows(
                file_rows, has_unique_ids=matches.has_unique_ids
            )
            is_skipped &= ~self._find_corrected_rows(input_id, file_rows, matches)
            self._record_decision(entry, file_rows, matches, is_skipped)
            if input_id != input_ids[-1] and not is_skipped.all():
                scored_rows = file_rows.select_rows(~is_skipped)
                id_index.add_rows(
                    scored_rows,
                    np.full(scored_rows.row_count, input_id),
                    np.full(scored_rows.row_count, matches.has_unique_ids),
                )
                finder.add_input(entry)
        self._earlier_input_ids = np.append(self._earlier_input_ids, input_ids)

    def _read_replaced_rows(self, input_id: int) -> RowKeys:
        """Return the keys of the version that the input replaces, if its ids were compared."""
        previous_id = self._task.previous_version_ids.get(input_id)
        input_ids = [previous_id] if previous_id in self._replaced_input_ids else []
        return concatenate_row_keys(list(self._store.read_keys(input_ids)))

    def _find_previously_unique_rows(self, input_id: int, rows: RowKeys) -> Array:
        """Return the rows that a replaced version of the file had, if its ids were unique."""
        previous_id = self._task.previous_version_ids.get(input_id)
        if previous_id not in self._unique_id_inputs or not rows.id_keys.any():
            return np.zeros(rows.row_count, np.bool_)
        return _find_common_keys(rows.keys, self._read_replaced_rows(input_id).keys)

    def _find_previously_scored_keys(self, input_id: int, keys: Array) -> Array:
        rows = self._read_replaced_rows(input_id)
        return _find_common_keys(keys, rows.keys[rows.is_scored])

    def _find_coexisting_rows(self, input_id: int, rows: RowKeys, matches: IdMatches) -> Array:
        """Return the known rows that the output has both from this file and from their owner.

        An earlier job found them to be different rows, so replacing the file must not merge them.
        """
        if not matches.is_known.any():
            return matches.is_known
        is_coexisting = matches.is_known & self._find_previously_scored_keys(input_id, rows.keys)
        owner_ids = np.setdiff1d(matches.owner_ids[is_coexisting], self._task.retained_input_ids)
        for owner_id in owner_ids.tolist():
            is_owned = is_coexisting & (matches.owner_ids == owner_id)
            is_coexisting[is_owned] = self._find_previously_scored_keys(
                owner_id, rows.keys[is_owned]
            )
        return is_coexisting

    def _find_corrected_rows(self, input_id: int, rows: RowKeys, matches: IdMatches) -> Array:
        """Return the known rows whose kept values have changed since the file's last version."""
        # Rows are removed by id, which would also remove the row with the id's other text.
        is_corrected = matches.is_known & ~matches.has_other_text
        is_corrected &= rows.kept_keys != matches.owner_kept_keys
        previous_input_id = self._task.previous_version_ids.get(input_id)
        if previous_input_id is None or not is_corrected.any():
            return np.zeros(rows.row_count, np.bool_)
        [previous_rows] = self._store.read_keys([previous_input_id])
        is_corrected &= np.isin(rows.keys, previous_rows.keys)
        is_corrected &= ~np.isin(rows.content_keys, previous_rows.content_keys)
        is_corrected &= np.isin(matches.owner_ids, self._task.retained_input_ids)
        corrections = self.result.corrected_id_keys
        for owner_id in np.unique(matches.owner_ids[is_corrected]).tolist():
            id_keys = rows.id_keys[is_corrected & (matches.owner_ids == owner_id)]
            corrections[owner_id] = np.concatenate([corrections.get(owner_id, NO_KEYS), id_keys])
        return is_corrected

    def _record_decision(
        self, entry: LedgerEntry, rows: RowKeys, matches: IdMatches, is_skipped: Array
    ) -> None:
        input_id = entry.input_id
        result = self.result
        if matches.has_unique_ids:
            self._unique_id_inputs.add(input_id)
        conflicting_id_keys = np.unique(rows.id_keys[matches.has_other_text & ~is_skipped])
        if len(conflicting_id_keys) and not result.conflicting_id_count:
            result.conflicting_id_keys = conflicting_id_keys[:MAX_EXAMPLE_IDS]
            result.conflicting_input_id = input_id
        result.conflicting_id_count += len(conflicting_id_keys)
        self._conflicting_id_counts[input_id] = len(conflicting_id_keys)
        result.entries[input_id] = msgspec.structs.replace(
            entry,
            has_skipped_rows=bool(is_skipped.any()),
            conflicting_id_count=len(conflicting_id_keys),
        )
        if not is_skipped.any():
            return
        self._skip_masks[input_id] = is_skipped
        offsets = accumulate(self._task.split_key_counts[input_id], initial=0)
        for split_index, (start, stop) in enumerate(pairwise(offsets)):
            if is_skipped[start:stop].any():
                path = self._task.mask_directory / f"{input_id}-{split_index}"
                write_skipped_rows(path, rows.keys[start:stop], is_skipped[start:stop])
                result.skipped_row_paths[input_id, split_index] = path


def _find_common_keys(keys: Array, other_keys: Array) -> Array:
    """Return which of `keys` are in `other_keys`."""
    distinct_keys = other_keys[factorize_keys(other_keys).first_positions]
    return look_up_keys(build_hash_index(distinct_keys), keys) != NOT_FOUND
