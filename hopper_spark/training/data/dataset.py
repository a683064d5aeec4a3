"""Handles to cached data sets: directories of Parquet shards, with their summary.

A prepared shard has the columns `id`, `file`, `position`, `text_N` for each text field,
`token_hash`, `group`, `split_hash`, `class` (the class's index) and `label` (its name). In the
multi-label task, the last two are lists.
`storage.token_shards` describes the shards of a tokenized data set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.results.data import DataSummary
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.shards import Shard, get_shard_path
from hopper_spark.tasks.targets import LabelColumn, count_labels

type SplitNames = tuple[str, ...]

ALL_SPLIT_NAMES: SplitNames = ("train", "validation", "test")
# The training source's rows beyond the size limit of their group. No model reads them.
COPIES_SPLIT_NAME = "copies"

TEXT_HASH_COLUMN = "token_hash"
GROUP_COLUMN = "group"  # A hash that near-duplicates have in common. Unrelated to `holdout.group`.
SPLIT_HASH_COLUMN = "split_hash"
LABEL_COLUMN = "label"  # The class's name in prepared shards, and its index in token shards.
CLASS_COLUMN = "class"

SCRATCH_DIRECTORY = "_scratch"  # A stage's temporary files, which it deletes before it finishes.
# The subdirectories of a run to which `prepare` and `check` copy tables while they read them.
TABLE_SNAPSHOT_DIRECTORY = "_tables"
CHECK_SNAPSHOT_DIRECTORY = "_checked"


class ShardCounts(NamedTuple):
    """The number of rows in a shard, and of those that have each label."""

    row_count: int
    class_counts: Array

    @classmethod
    def from_column(cls, classes: LabelColumn, label_count: int) -> Self:
        """Count the rows of a shard's column of class indices."""
        return cls(row_count=len(classes), class_counts=count_labels(classes, label_count))


def sum_shard_counts(
    results: Sequence[Mapping[str, ShardCounts]],
) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """Return `DataSummary.shards` and `DataSummary.class_counts`, from each task's counts."""
    row_counts: dict[str, list[int]] = {}
    class_counts: dict[str, Array] = {}
    for counts_by_split in results:
        for split_name, counts in counts_by_split.items():
            row_counts.setdefault(split_name, []).append(counts.row_count)
            class_counts[split_name] = class_counts.get(split_name, 0) + counts.class_counts
    return row_counts, {split_name: counts.tolist() for split_name, counts in class_counts.items()}


@dataclass(frozen=True, kw_only=True)
class ShardedDataset:
    """Labelled rows in Parquet shards, with one subdirectory for each split.

    Attributes:
        directory: The directory of the stage that wrote the shards.
        fingerprint: That stage's fingerprint. It represents the data set in cache keys.
        summary: The labels, and the row counts by shard and by class.
    """

    directory: StoragePath
    fingerprint: str
    summary: DataSummary

    @property
    def labels(self) -> list[str]:
        """The classes of the training rows, in the order of their indices."""
        return self.summary.labels

    @property
    def all_labels(self) -> list[str]:
        """The training classes, followed by those that only other splits have."""
        return self.summary.labels + self.summary.unseen_labels

    @property
    def field_count(self) -> int:
        """The number of text columns."""
        return len(self.summary.fields)

    def get_shards(self, *split_names: str) -> list[Shard]:
        """Return the non-empty shards of the splits. A split that does not exist has none."""
        return [
            Shard(get_shard_path(self.directory, split_name, index), row_count)
            for split_name in split_names
            for index, row_count in enumerate(self.summary.shards.get(split_name, []))
            if row_count
        ]

    def get_shard_paths(self, *split_names: str) -> list[StoragePath]:
        """Return the paths of the non-empty shards of the splits."""
        return [shard.path for shard in self.get_shards(*split_names)]

    def group_shards_by_index(self, *split_names: str) -> list[list[StoragePath]]:
        """Return, for each shard index, the paths of the splits' non-empty shards.

        The splits must come from one source. Their shards of equal index then cover the same range
        of duplicate groups.
        """
        row_counts_by_split = [self.summary.shards[split_name] for split_name in split_names]
        shard_groups = []
        for index, row_counts in enumerate(zip(*row_counts_by_split, strict=True)):
            paths = [
                get_shard_path(self.directory, split_name, index)
                for split_name, row_count in zip(split_names, row_counts, strict=True)
                if row_count
            ]
            if paths:
                shard_groups.append(paths)
        return shard_groups

    def get_row_count(self, *split_names: str) -> int:
        """Return the total number of rows in the splits."""
        return sum(shard.row_count for shard in self.get_shards(*split_names))

    def get_class_counts(self, *split_names: str) -> Array:
        """Return the number of rows in the splits for each training class."""
        counts_by_split = [self.summary.class_counts[split_name] for split_name in split_names]
        return np.asarray(np.sum(counts_by_split, axis=0)[: len(self.labels)])

    def get_output_path(self, shard: Shard, directory: StoragePath) -> StoragePath:
        """Return the path in `directory` where a later stage writes its output for `shard`."""
        return directory / shard.path.relative_to(self.directory)


@dataclass(frozen=True, kw_only=True)
class TokenizedDataset(ShardedDataset):
    """A data set whose shards have the layout of `storage.token_shards`.

    Attributes:
        text: The text settings, in the form that bundles store.
        pipeline_path: The fitted pipeline of an external tokenizer, if `text` uses one.
    """

    text: TextSettings
    pipeline_path: StoragePath | None
