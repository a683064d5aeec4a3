"""Records the earlier versions of files that grew, each of which is a prefix of the file's keys."""

from collections.abc import Mapping

import msgspec
import numpy as np

from hopper_spark.scoring.incremental.key_store import KeyStore
from hopper_spark.scoring.incremental.ledger_entry import LedgerEntry
from hopper_spark.scoring.incremental.row_keys import MIN_DISTINCT_TEXTS

MAX_EARLIER_VERSIONS = 1000  # A watched file may grow at each poll.


def add_earlier_versions(
    store: KeyStore, previous_version_ids: Mapping[int, int]
) -> list[LedgerEntry]:
    """Return the entries of the new inputs that start with an earlier version, with its fields.

    Args:
        store: The entries and the keys of the new inputs and of their previous versions.
        previous_version_ids: The input id of each new input's previous version.
    """
    input_ids = [*previous_version_ids, *previous_version_ids.values()]
    entries = {entry.input_id: entry for entry in store.ledger.get_entries(input_ids)}
    updated_entries = []
    for input_id, previous_id in previous_version_ids.items():
        previous_entry = entries[previous_id]
        if input_id not in entries or previous_entry.distinct_text_count != MIN_DISTINCT_TEXTS:
            continue
        previous_rows, rows = store.read_keys([previous_id, input_id])
        row_counts = previous_entry.earlier_row_counts or []
        if rows.row_count > previous_rows.row_count:
            row_counts = [*row_counts, previous_rows.row_count]
        prefix_keys = rows.content_keys[: previous_rows.row_count]
        if row_counts and np.array_equal(prefix_keys, previous_rows.content_keys):
            entry = msgspec.structs.replace(
                entries[input_id],
                earlier_row_counts=row_counts[-MAX_EARLIER_VERSIONS:],
                first_version_sketch=previous_entry.common_sketch,
            )
            updated_entries.append(entry)
    return updated_entries
