"""Looks up the ids of new rows among the rows that an output already contains.

The hash tables hold the new rows, and the stored keys are streamed past them. Memory therefore
does not depend on the size of the output.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hopper_spark.kernels.hash_index import (
    NOT_FOUND,
    build_hash_index,
    factorize_keys,
    look_up_keys,
)
from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.id_hash import NO_ID, hash_ids
from hopper_spark.scoring.incremental.key_store import KeyStore, get_row_input_ids
from hopper_spark.scoring.incremental.ledger import KEY_DIRECTORY, PART_SUFFIX, RECOVERY_HINT
from hopper_spark.scoring.incremental.row_keys import ID_KEY_COLUMN, RowKeys
from hopper_spark.scoring.output_schema import ID_COLUMN
from hopper_spark.storage.parquet import read_parquet, read_row_groups, report_damage

# This many matching rows are not a coincidence, and this many conflicting ids are not a few edits.
CONCLUSIVE_ROW_COUNT = 20


class IdMatches(NamedTuple):
    """What the output contains for each row of one file.

    Attributes:
        has_unique_ids: False if the file's ids restart or repeat, and so do not identify rows.
        is_known: Whether the output has the row. All False unless `has_unique_ids`.
        has_other_text: Whether the row's id also has another text, in the output or in the file.
        owner_ids: For a known row, the last input from which it was scored.
        owner_kept_keys: For a known row, the hash of the passthrough columns that it has there.
    """

    has_unique_ids: bool
    is_known: Array
    has_other_text: Array
    owner_ids: Array
    owner_kept_keys: Array


class IdIndex:
    """Counts the scored rows that have the id, or the id and the text, of each new row.

    A *pair* is a distinct combination of id and text. A scored row is *untrusted* unless the ids
    of its input were found to be unique.

    Attributes:
        pair_index: A hash index of the keys of the new rows.
    """

    def __init__(self, new_rows: RowKeys, conflicting_id_counts: Mapping[int, int]) -> None:
        """`conflicting_id_counts` must have an input's count, if any, before its rows are added."""
        self._conflicting_id_counts = conflicting_id_counts
        self._rows = new_rows
        pairs = factorize_keys(new_rows.keys)
        ids = factorize_keys(new_rows.id_keys)
        self._row_pair_indices = pairs.indices
        self._row_id_indices = ids.indices
        self.pair_index = build_hash_index(new_rows.keys[pairs.first_positions])
        self._id_index = build_hash_index(new_rows.id_keys[ids.first_positions])
        self._pair_id_keys = new_rows.id_keys[pairs.first_positions]
        pair_count = len(pairs.first_positions)
        id_count = len(ids.first_positions)
        self._id_counts = np.zeros(id_count, np.int64)
        self._untrusted_id_counts = np.zeros(id_count, np.int64)
        self._is_restarted_id = np.zeros(id_count, np.bool_)
        self._pair_counts = np.zeros(pair_count, np.int64)
        self._is_from_unique_ids = np.zeros(pair_count, np.bool_)
        self._owner_ids = np.zeros(pair_count, np.int64)
        self._owner_kept_keys = np.zeros(pair_count, np.uint64)
        # Scratch space of `_find_ids_with_two_texts`, by id index.
        self._last_pair_indices = np.zeros(id_count, np.uint32)
        self._has_two_texts = np.zeros(id_count, np.bool_)

    def add_inputs(
        self, store: KeyStore, input_ids: Array, unique_id_inputs: Collection[int]
    ) -> None:
        """Count the scored rows of `input_ids`, of which `unique_id_inputs` have unique ids."""
        if not self._rows.id_keys.any():
            return
        format_2_ids = set(store.ledger.get_format_2_input_ids())
        included_ids = set(input_ids.tolist())
        matched_ids = set()
        segments_by_file = store.ledger.get_segments_by_file(input_ids, KEY_DIRECTORY)
        for file_name, segments in segments_by_file.items():
            file_ids = {segment.input_id for segment in segments} & included_ids
            if file_ids.isdisjoint(format_2_ids) and not self._has_any_id(store, file_name):
                continue
            row_input_ids = get_row_input_ids(segments)
            rows = store.read_file(file_name)
            is_included = np.isin(row_input_ids, list(file_ids)) & rows.is_scored
            row_input_ids = row_input_ids[is_included]
            has_unique_ids = np.isin(row_input_ids, list(file_ids.intersection(unique_id_inputs)))
            is_matched = self.add_rows(rows.select_rows(is_included), row_input_ids, has_unique_ids)
            matched_ids.update(np.unique(row_input_ids[is_matched]).tolist())
        # The key files of format 2 have no ids, but its scored rows do.
        for id_keys in read_scored_id_keys(store, matched_ids & format_2_ids):
            self._count_ids(id_keys, untrusted_id_keys=id_keys)

    def add_rows(self, rows: RowKeys, input_ids: Array, has_unique_ids: Array) -> Array:
        """Count scored rows, and return which of them have the id and the text of a new row."""
        self._count_ids(rows.id_keys, untrusted_id_keys=rows.id_keys[~has_unique_ids])
        restarted_input_ids = [
            input_id
            for input_id in np.unique(input_ids[~has_unique_ids]).tolist()
            if self._conflicting_id_counts.get(input_id, 0) >= CONCLUSIVE_ROW_COUNT
        ]
        restarted_id_keys = rows.id_keys[np.isin(input_ids, restarted_input_ids)]
        self._is_restarted_id[self._look_up_ids(restarted_id_keys)] = True
        pair_indices = look_up_keys(self.pair_index, rows.keys)
        is_matched = pair_indices != NOT_FOUND
        id_keys = rows.id_keys[is_matched]
        expected_id_keys = self._pair_id_keys[pair_indices[is_matched]]
        is_matched[is_matched] = (id_keys == expected_id_keys) | (id_keys == NO_ID)  # Format 2.
        pair_indices = pair_indices[is_matched]
        input_ids = input_ids[is_matched]
        np.add.at(self._pair_counts, pair_indices, 1)
        self._is_from_unique_ids[pair_indices[has_unique_ids[is_matched]]] = True
        np.maximum.at(self._owner_ids, pair_indices, input_ids)
        is_owner = self._owner_ids[pair_indices] == input_ids
        self._owner_kept_keys[pair_indices[is_owner]] = rows.kept_keys[is_matched][is_owner]
        return is_matched

    def match_file(self, file_rows: slice, was_unique: Array) -> IdMatches:
        """Compare one file with the counts.

        Args:
            file_rows: The file's slice of the new rows.
            was_unique: The rows that a replaced version of the file had, if its ids were unique.
                Untrusted rows, such as later edits, do not contradict them.
        """
        pair_indices = self._row_pair_indices[file_rows]
        id_indices = self._row_id_indices[file_rows]
        id_keys = self._rows.id_keys[file_rows]
        has_id = id_keys != NO_ID
        pair_counts = self._pair_counts[pair_indices] * (
            id_keys == self._pair_id_keys[pair_indices]
        )
        has_other_text = self._id_counts[id_indices] > pair_counts
        # Where ids restart, a common text meets the same id again by chance.
        is_trusted = (pair_counts > 0) & self._is_from_unique_ids[pair_indices]
        is_contradicted = has_other_text & ~is_trusted
        is_known = has_id & (pair_counts > 0)
        is_consistent = is_known & ~is_contradicted
        untrusted_id_counts = self._untrusted_id_counts[id_indices]
        is_contradicted &= ~was_unique | (self._id_counts[id_indices] > untrusted_id_counts)
        is_repeated = has_id & self._find_ids_with_two_texts(id_indices, pair_indices)
        is_restarted = np.count_nonzero(is_contradicted) > np.count_nonzero(is_consistent)
        is_mostly_repeated = 2 * np.count_nonzero(is_repeated) > np.count_nonzero(has_id)
        has_unique_ids = not is_restarted and not is_mostly_repeated
        owner_ids = self._owner_ids[pair_indices]
        is_untrusted = is_known & ~is_trusted
        has_mostly_equal_texts = 2 * pair_counts[is_untrusted].sum() > untrusted_id_counts.sum()
        is_known[is_untrusted] = has_mostly_equal_texts & _find_conclusive_matches(
            owner_ids[is_untrusted], self._conflicting_id_counts
        )
        # The first file of a feed whose ids restart is trusted, as nothing contradicted it then.
        is_doubtful = is_trusted & self._is_restarted_id[id_indices]
        known_count = np.count_nonzero(is_known)
        if known_count < CONCLUSIVE_ROW_COUNT and known_count < 2 * np.count_nonzero(is_doubtful):
            is_known &= ~is_doubtful
        return IdMatches(
            has_unique_ids=has_unique_ids,
            is_known=is_known & has_unique_ids,
            has_other_text=has_other_text | is_repeated,
            owner_ids=owner_ids,
            owner_kept_keys=self._owner_kept_keys[pair_indices],
        )

    def _find_ids_with_two_texts(self, id_indices: Array, pair_indices: Array) -> Array:
        """Return which rows of one file have an id that the file also gives another text."""
        self._last_pair_indices[id_indices] = pair_indices
        self._has_two_texts[id_indices] = False
        self._has_two_texts[id_indices[self._last_pair_indices[id_indices] != pair_indices]] = True
        return self._has_two_texts[id_indices]

    def _look_up_ids(self, id_keys: Array) -> Array:
        """Return the index of each of `id_keys` that a new row has."""
        id_indices = look_up_keys(self._id_index, id_keys)
        return id_indices[(id_indices != NOT_FOUND) & (id_keys != NO_ID)]

    def _count_ids(self, id_keys: Array, *, untrusted_id_keys: Array) -> None:
        np.add.at(self._id_counts, self._look_up_ids(id_keys), 1)
        np.add.at(self._untrusted_id_counts, self._look_up_ids(untrusted_id_keys), 1)

    def _has_any_id(self, store: KeyStore, file_name: str) -> bool:
        """Read only the ids of a key file, which is all that most files need."""
        path = store.get_path(file_name)
        with report_damage(path, RECOVERY_HINT):
            batches = read_row_groups(path, [ID_KEY_COLUMN])
            return any(self._look_up_ids(batch[ID_KEY_COLUMN].to_numpy()).size for batch in batches)


def _find_conclusive_matches(owner_ids: Array, conflicting_id_counts: Mapping[int, int]) -> Array:
    """Return which matches are numerous enough to outweigh the conflicting ids of their input.

    `owner_ids` has the input id of each untrusted row that one new file matches.
    """
    input_ids, indices, counts = np.unique(owner_ids, return_inverse=True, return_counts=True)
    conflict_counts = [conflicting_id_counts.get(input_id, 0) for input_id in input_ids.tolist()]
    is_conclusive = (counts >= CONCLUSIVE_ROW_COUNT) | (2 * counts > np.array(conflict_counts))
    return is_conclusive[indices]


def read_scored_id_keys(store: KeyStore, input_ids: Collection[int]) -> Iterator[Array]:
    """Yield the hashed ids of the published rows of `input_ids`, one array for each part."""
    for file_name, segments in store.ledger.get_segments_by_file(input_ids).items():
        path = store.get_path(file_name)
        if file_name.endswith(PART_SUFFIX) and path.exists():  # Users may delete old partitions.
            with report_damage(path, RECOVERY_HINT):
                ids = read_parquet(path, [ID_COLUMN])[ID_COLUMN].combine_chunks()
            yield hash_ids(ids)[np.isin(get_row_input_ids(segments), list(input_ids))]
