"""The last round of tasks of the `prepared` stage: one range of group hashes becomes a shard.

Rows are ordered by group hash, class and rank. That shuffles them, keeps near-duplicates adjacent
with the original first, and makes the shards independent of how the input was partitioned.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import open_parquet_writer
from hopper_spark.storage.shards import get_shard_path
from hopper_spark.storage.sorted_runs import read_key_partition
from hopper_spark.tasks.targets import compute_label_keys, to_label_names
from hopper_spark.training.data.dataset import (
    CLASS_COLUMN,
    COPIES_SPLIT_NAME,
    GROUP_COLUMN,
    LABEL_COLUMN,
    SPLIT_HASH_COLUMN,
    ShardCounts,
)
from hopper_spark.training.data.holdout import HoldoutRule
from hopper_spark.training.data.row_hashes import RANK_COLUMN, WORD_HASH_COLUMN, remix_hashes

DICTIONARY_COLUMNS = ["file", LABEL_COLUMN]
# In each split of the training source, a group keeps at most this many rows of one label set.
MAX_ROWS_WITH_EQUAL_WORDS = 10
MAX_ROWS_PER_GROUP = 50


@dataclass(frozen=True, kw_only=True)
class ShuffleTask:
    """One shard of one source.

    Attributes:
        run_paths: The sorted runs that `regroup_rows` wrote for the source.
        holdout_rule: If set, the shard is divided into `train` and `validation`.
        labels: The name of each class.
    """

    split_name: str
    run_paths: list[StoragePath]
    shard_index: int
    shard_count: int
    holdout_rule: HoldoutRule | None
    labels: list[str]
    output_directory: StoragePath


def write_shard(task: ShuffleTask) -> dict[str, ShardCounts]:
    """Write the task's shard of each resulting split. Return each split's row counts."""
    table = pa.concat_tables(
        read_key_partition(task.run_paths, GROUP_COLUMN, task.shard_index, task.shard_count)
    ).combine_chunks()
    label_keys = compute_label_keys(table[CLASS_COLUMN])
    order = np.lexsort((table[RANK_COLUMN].to_numpy(), label_keys, table[GROUP_COLUMN].to_numpy()))
    indices_by_split = {task.split_name: order}
    if task.holdout_rule:
        is_validation = task.holdout_rule.is_held_out(table[SPLIT_HASH_COLUMN].to_numpy())[order]
        indices_by_split = {"train": order[~is_validation], "validation": order[is_validation]}
    if task.split_name == "train":
        indices_by_split = _separate_copies(table, label_keys, indices_by_split)

    table = table.drop_columns([WORD_HASH_COLUMN, RANK_COLUMN])
    counts_by_split = {}
    for split_name, row_indices in indices_by_split.items():
        shard = table.take(row_indices)
        counts_by_split[split_name] = ShardCounts.from_column(shard[CLASS_COLUMN], len(task.labels))
        if split_name == COPIES_SPLIT_NAME and not len(row_indices):
            continue
        shard = shard.append_column(LABEL_COLUMN, to_label_names(shard[CLASS_COLUMN], task.labels))
        path = get_shard_path(task.output_directory, split_name, task.shard_index)
        with open_parquet_writer(path, shard.schema, use_dictionary=DICTIONARY_COLUMNS) as writer:
            writer.write(shard)
    return counts_by_split


def _separate_copies(
    table: pa.Table, label_keys: Array, indices_by_split: dict[str, Array]
) -> dict[str, Array]:
    """Move the rows beyond the limits of their group to the split `COPIES_SPLIT_NAME`."""
    group_keys = table[GROUP_COLUMN].to_numpy() + label_keys
    # Without the remix the hashes would cancel for a text of one token, where they are equal.
    word_keys = remix_hashes(group_keys) ^ table[WORD_HASH_COLUMN].to_numpy()
    limits = [(word_keys, MAX_ROWS_WITH_EQUAL_WORDS), (group_keys, MAX_ROWS_PER_GROUP)]
    result = dict(indices_by_split)
    copy_indices = []
    for split_name in indices_by_split:
        for keys, max_row_count in limits:
            row_indices = result[split_name]
            is_copy = _find_excess_keys(keys[row_indices], max_row_count)
            copy_indices.append(row_indices[is_copy])
            result[split_name] = row_indices[~is_copy]
    return result | {COPIES_SPLIT_NAME: np.concatenate(copy_indices)}


def _find_excess_keys(keys: Array, max_count: int) -> Array:
    """Return the mask of the elements of `keys` that `max_count` equal ones precede."""
    order = np.argsort(keys, kind="stable")
    is_excess = np.zeros(len(keys), np.bool_)
    is_excess[order[max_count:]] = keys[order[max_count:]] == keys[order[:-max_count]]
    return is_excess
