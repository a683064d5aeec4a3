"""Classifies files whose metadata changed, by comparing their row keys with the stored ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.containment import has_distinctive_texts
from hopper_spark.scoring.incremental.key_multiset import KeyMultiset
from hopper_spark.scoring.incremental.key_store import KeyStore
from hopper_spark.scoring.incremental.ledger_entry import LedgerEntry
from hopper_spark.scoring.incremental.row_keys import KEY_SUM_MODULUS, RowKeys
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.incomplete_files import compute_tail_checksum

# A record that was cut off may have been read as one row for each of its lines.
MAX_FRAGMENT_ROWS = 100


class FileChange(Enum):
    TOUCHED = auto()  # It has the same rows.
    EXTENDED = auto()  # It has all scored rows, with more rows or with other kept values.
    REWRITTEN = auto()  # It has other content. The rows scored from it stay in the output.


@dataclass(frozen=True, kw_only=True)
class ModifiedFiles:
    """The scored and the current version of each modified file.

    Attributes:
        entries: The ledger entries of the scored versions, in ascending order of input id.
        old_store: The keys of the scored versions.
        new_store: The keys of the current versions, under the same input ids.
        input_splits: A split of each current file, whose `size` is that of the entire file. A
            Parquet file without row groups has none.
    """

    entries: Sequence[LedgerEntry]
    old_store: KeyStore
    new_store: KeyStore
    input_splits: Mapping[int, InputSplit]


def classify_changes(files: ModifiedFiles) -> list[FileChange]:
    """Return the change of each file. This runs in a task, because it reads all their keys."""
    input_ids = [entry.input_id for entry in files.entries]
    old_rows = files.old_store.read_keys(input_ids)
    new_rows = files.new_store.read_keys(input_ids)
    input_splits = map(files.input_splits.get, input_ids)
    return list(map(_classify_change, files.entries, old_rows, new_rows, input_splits, strict=True))


def _classify_change(
    entry: LedgerEntry, old_rows: RowKeys, new_rows: RowKeys, input_split: InputSplit | None
) -> FileChange:
    has_same_sum = entry.key_sum == int(new_rows.keys.sum()) % KEY_SUM_MODULUS
    if entry.is_format_2:
        # It has no hashes of kept values or of skipped rows, so the size stands in for them.
        old_keys = old_rows.keys
        new_keys = new_rows.keys
        is_identifiable = True
        has_same_sum = has_same_sum and (input_split is None or input_split.size == entry.size)
    else:
        old_keys = old_rows.content_keys
        new_keys = new_rows.content_keys
        is_identifiable = entry.may_have_unique_ids or has_distinctive_texts(entry, old_rows)
    prefix_length = _count_common_prefix(old_keys, new_keys)
    is_prefix = prefix_length == len(old_keys)
    if is_prefix or (is_identifiable and KeyMultiset(new_keys).contains_all(old_keys)):
        return FileChange.TOUCHED if has_same_sum else FileChange.EXTENDED
    if is_identifiable and KeyMultiset(new_rows.keys).contains_all(old_rows.keys):
        return FileChange.EXTENDED  # Kept values were corrected.
    last_keys = old_keys[prefix_length:]
    may_end_in_fragments = len(last_keys) == 1 or (
        len(last_keys) <= MAX_FRAGMENT_ROWS and not np.isin(last_keys, new_keys).any()
    )
    if may_end_in_fragments and input_split and _was_appended_to(entry, input_split):
        return FileChange.EXTENDED
    return FileChange.REWRITTEN


def _count_common_prefix(left: Array, right: Array) -> int:
    length = min(len(left), len(right))
    differences = np.flatnonzero(left[:length] != right[:length])
    return int(differences[0]) if len(differences) else length


def _was_appended_to(entry: LedgerEntry, input_split: InputSplit) -> bool:
    return (
        input_split.format != "parquet"
        and input_split.size > entry.size
        and compute_tail_checksum(input_split, entry.size) == entry.tail_checksum
    )
