"""Assigns near-duplicate texts to groups, in rounds of tasks that exchange sorted runs.

1. Rows with equal word hashes become one node, which has the lowest rank among them.
2. Nodes with similar sketches are linked.
3. Each node takes as its label the lowest rank within `MAX_LINK_DISTANCE` links. A longer chain of
   links therefore has several labels.
4. The nodes with one label form a group. A large group is divided into tighter ones.

A group's hash is the text hash of its row of lowest rank, so a row without near-duplicates keeps
its text hash. The result depends neither on the order of the rows nor on the partition count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from hopper_spark.execution.executor import Executor
from hopper_spark.featurization.near_duplicates import (
    divide_group,
    link_entries,
    list_prefix_entries,
)
from hopper_spark.featurization.shingles import to_shingles
from hopper_spark.kernels.hash_index import build_hash_index, factorize_keys, look_up_keys
from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.sorted_runs import (
    choose_partition_count,
    read_key_partition,
    write_sorted_run,
)
from hopper_spark.training.data.dataset import GROUP_COLUMN, TEXT_HASH_COLUMN
from hopper_spark.training.data.row_hashes import (
    RANK_COLUMN,
    SKETCH_COLUMN,
    WORD_HASH_COLUMN,
    remix_hashes,
)

GROUPING_VERSION = 2  # Part of cache keys. Increment it with any change that affects the groups.
MAX_LINK_DISTANCE = 4
MAX_UNDIVIDED_NODES = 16
PARTITION_BYTES = 16_000_000  # Of text. A partition's prefix entries are about four times as large.
NODE_COLUMNS = [WORD_HASH_COLUMN, TEXT_HASH_COLUMN, RANK_COLUMN, SKETCH_COLUMN]

_KEY_COLUMN = "key"
_POSITION_COLUMN = "position"
_NEIGHBOUR_COLUMN = "neighbour"

type GroupLookup = Callable[[Array], Array]  # Maps word hashes to group hashes.


@dataclass(frozen=True, kw_only=True)
class DuplicateGrouping:
    """The files of one grouping. It is sent to the executors.

    Attributes:
        row_paths: Runs that are sorted by word hash, and have at least the `NODE_COLUMNS`.
        directory: Receives the files of the rounds. The caller deletes it.
        partition_count: The number of tasks of a round. Each takes one range of hashes.
    """

    row_paths: list[StoragePath]
    directory: StoragePath
    partition_count: int

    def find_groups(self, executor: Executor) -> None:
        """Run all rounds. `look_up_groups` then reads the result."""
        partitions = range(self.partition_count)
        executor.map("index near-duplicates", self._write_nodes, partitions)
        executor.map("link near-duplicates", self._write_links, partitions)
        (self.directory / "entries").delete()
        for distance in range(1, MAX_LINK_DISTANCE):
            executor.map(None, partial(self._propagate_labels, distance), partitions)
        executor.map(None, self._write_members, partitions)
        executor.map(None, self._write_groups, partitions)

    def read_rows(self, partition_index: int, columns: list[str]) -> pa.Table:
        """Return `columns`, which must include the word hash, of the rows of one partition."""
        tables = read_key_partition(
            self.row_paths, WORD_HASH_COLUMN, partition_index, self.partition_count, columns
        )
        return pa.concat_tables(tables)

    def look_up_groups(self, partition_index: int, word_hashes: Array) -> Array:
        """Return the group hash of each of `word_hashes`, which must be in the given partition."""
        node_hashes, group_hashes = self.read_groups(partition_index)
        return group_hashes[look_up_keys(build_hash_index(node_hashes), np.array(word_hashes))]

    def read_groups(self, partition_index: int) -> tuple[Array, Array]:
        """Return the distinct word hashes of one partition, and the group hash of each."""
        nodes = self._read_nodes(partition_index, [WORD_HASH_COLUMN, TEXT_HASH_COLUMN])
        members = self._read_runs("groups", WORD_HASH_COLUMN, partition_index)
        group_hashes = nodes[TEXT_HASH_COLUMN].to_numpy().copy()
        word_hashes = nodes[WORD_HASH_COLUMN].to_numpy().copy()
        member_indices = look_up_keys(
            build_hash_index(word_hashes), members[WORD_HASH_COLUMN].to_numpy().copy()
        )
        group_hashes[member_indices] = members[GROUP_COLUMN].to_numpy()
        return word_hashes, group_hashes

    def _write_nodes(self, partition_index: int) -> None:
        """Write the partition's nodes, and their prefix entries."""
        rows = self.read_rows(partition_index, NODE_COLUMNS)
        rank_order = np.argsort(rows[RANK_COLUMN].to_numpy())
        first_positions = factorize_keys(rows[WORD_HASH_COLUMN].to_numpy()[rank_order])[1]
        nodes = rows.take(rank_order[first_positions])
        write_parquet(self._get_path("nodes", partition_index), nodes)
        node_indices, positions, keys = list_prefix_entries(*to_shingles(nodes[SKETCH_COLUMN]))
        entries = nodes.drop_columns(TEXT_HASH_COLUMN).take(node_indices)
        entries = entries.append_column(_POSITION_COLUMN, pa.array(positions))
        entries = entries.append_column(_KEY_COLUMN, pa.array(keys))
        write_sorted_run(self._get_path("entries", partition_index), entries, _KEY_COLUMN)

    def _write_links(self, partition_index: int) -> None:
        """Write each link in both directions. Its rank is the neighbour's first label."""
        entries = self._read_runs("entries", _KEY_COLUMN, partition_index)
        word_hashes = entries[WORD_HASH_COLUMN].to_numpy()
        ranks = entries[RANK_COLUMN].to_numpy()
        pairs = link_entries(
            *to_shingles(entries[SKETCH_COLUMN]), entries[_POSITION_COLUMN].to_numpy(), ranks
        )
        nodes, neighbours = np.concatenate([pairs, pairs[:, ::-1]]).T
        links = pa.table(
            {
                WORD_HASH_COLUMN: word_hashes[nodes],
                _NEIGHBOUR_COLUMN: word_hashes[neighbours],
                RANK_COLUMN: ranks[neighbours],
            }
        )
        path = self._get_path("labels-1", partition_index)
        write_sorted_run(path, _drop_repeated_links(links), WORD_HASH_COLUMN)

    def _propagate_labels(self, distance: int, partition_index: int) -> None:
        """Send each node's label at `distance` to its neighbours, along the reversed links."""
        links = self._read_runs(f"labels-{distance}", WORD_HASH_COLUMN, partition_index)
        links = _drop_repeated_links(links)
        nodes = self._read_nodes(partition_index, [WORD_HASH_COLUMN, RANK_COLUMN])
        node_indices, labels = _compute_labels(nodes, links)
        reversed_links = pa.table(
            {
                WORD_HASH_COLUMN: links[_NEIGHBOUR_COLUMN],
                _NEIGHBOUR_COLUMN: links[WORD_HASH_COLUMN],
                RANK_COLUMN: labels[node_indices],
            }
        )
        path = self._get_path(f"labels-{distance + 1}", partition_index)
        write_sorted_run(path, reversed_links, WORD_HASH_COLUMN)

    def _write_members(self, partition_index: int) -> None:
        """Write the nodes that have a link, with a hash of their final label as the key."""
        links = self._read_runs(f"labels-{MAX_LINK_DISTANCE}", WORD_HASH_COLUMN, partition_index)
        nodes = self._read_nodes(partition_index, NODE_COLUMNS)
        node_indices, labels = _compute_labels(nodes, links)
        members = nodes.append_column(_KEY_COLUMN, pa.array(remix_hashes(labels)))
        path = self._get_path("members", partition_index)
        write_sorted_run(path, members.take(np.unique(node_indices)), _KEY_COLUMN)

    def _write_groups(self, partition_index: int) -> None:
        """Write the group hash of each node that has a link."""
        members = self._read_runs("members", _KEY_COLUMN, partition_index)
        members = members.sort_by([(_KEY_COLUMN, "ascending"), (RANK_COLUMN, "ascending")])
        indptr, shingles = to_shingles(members[SKETCH_COLUMN])
        _, starts, sizes = np.unique(members[_KEY_COLUMN], return_index=True, return_counts=True)
        is_large = sizes > MAX_UNDIVIDED_NODES
        first_indices = np.repeat(starts, sizes)
        for start, stop in zip(starts[is_large], (starts + sizes)[is_large], strict=True):
            first_indices[start:stop] += divide_group(indptr[start : stop + 1], shingles)
        group_hashes = members[TEXT_HASH_COLUMN].take(first_indices)
        groups = members.select([WORD_HASH_COLUMN]).append_column(GROUP_COLUMN, group_hashes)
        write_sorted_run(self._get_path("groups", partition_index), groups, WORD_HASH_COLUMN)

    def _get_path(self, round_name: str, partition_index: int) -> StoragePath:
        return self.directory / f"{round_name}/{partition_index}.parquet"

    def _read_nodes(self, partition_index: int, columns: list[str]) -> pa.Table:
        return read_parquet(self._get_path("nodes", partition_index), columns)

    def _read_runs(self, round_name: str, key_column: str, partition_index: int) -> pa.Table:
        """Return one key range of the runs that all tasks of a round have written."""
        paths = [self._get_path(round_name, index) for index in range(self.partition_count)]
        return pa.concat_tables(
            read_key_partition(paths, key_column, partition_index, self.partition_count)
        )


def build_group_lookup(
    row_paths: list[StoragePath], total_bytes: int, executor: Executor, directory: StoragePath
) -> GroupLookup:
    """Group the rows of `row_paths`, with temporary files in `directory`, and load the result."""
    grouping = DuplicateGrouping(
        row_paths=row_paths,
        directory=directory,
        partition_count=choose_partition_count(total_bytes, PARTITION_BYTES),
    )
    grouping.find_groups(executor)
    partitions = map(grouping.read_groups, range(grouping.partition_count))
    word_hashes, group_hashes = map(np.concatenate, zip(*partitions, strict=True))
    hash_index = build_hash_index(word_hashes)
    return lambda keys: group_hashes[look_up_keys(hash_index, np.array(keys))]


def _drop_repeated_links(links: pa.Table) -> pa.Table:
    """Keep one row for each node and neighbour. Several buckets can give the same link."""
    keys = remix_hashes(links[WORD_HASH_COLUMN].to_numpy()) + links[_NEIGHBOUR_COLUMN].to_numpy()
    return links.take(factorize_keys(keys).first_positions)


def _compute_labels(nodes: pa.Table, links: pa.Table) -> tuple[Array, Array]:
    """Return each link's node index, and the lowest rank of each node and its links."""
    node_index = build_hash_index(nodes[WORD_HASH_COLUMN].to_numpy().copy())
    node_indices = look_up_keys(node_index, links[WORD_HASH_COLUMN].to_numpy().copy())
    labels = nodes[RANK_COLUMN].to_numpy().copy()
    np.minimum.at(labels, node_indices, links[RANK_COLUMN].to_numpy())
    return node_indices, labels
