"""Subsets of a tokenized data set as stages of their own: folds, and samples of the classes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.kernels.jit import Array
from hopper_spark.models.inputs import ALL_ROWS, RowSubset
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.shards import get_shard_path
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import (
    GROUP_COLUMN,
    LABEL_COLUMN,
    SPLIT_HASH_COLUMN,
    ShardCounts,
    SplitNames,
    TokenizedDataset,
    sum_shard_counts,
)
from hopper_spark.training.data.folds import FoldAssignment
from hopper_spark.training.data.row_hashes import remix_hashes

FLOAT_MANTISSA_BITS = 53


@dataclass(frozen=True, kw_only=True)
class FoldSelector:
    """Holds out one fold by split hash, so that duplicates and holdout groups stay together."""

    fold_index: int
    folds: FoldAssignment

    def compute_masks(self, table: pa.Table) -> dict[str, Array]:
        """Return the mask of each resulting split."""
        fold_indices = self.folds.get_fold_indices(table[SPLIT_HASH_COLUMN].to_numpy())
        is_validation = fold_indices == self.fold_index
        return {"train": ~is_validation, "validation": is_validation}


@dataclass(frozen=True, kw_only=True)
class SampleSelector:
    """Keeps the rows whose hash, scaled to [0, 1), is in the range of their class."""

    hash_ranges: list[tuple[float, float]]

    def compute_masks(self, table: pa.Table) -> dict[str, Array]:
        """Return the mask of the only resulting split."""
        # The first remix gives the split hash. The second makes the sample independent of it.
        hashes = remix_hashes(remix_hashes(table[GROUP_COLUMN].to_numpy()))
        fractions = (hashes >> np.uint64(64 - FLOAT_MANTISSA_BITS)) / 2.0**FLOAT_MANTISSA_BITS
        starts, stops = np.array(self.hash_ranges)[table[LABEL_COLUMN].to_numpy()].T
        return {"train": (starts <= fractions) & (fractions < stops)}


@dataclass(frozen=True, kw_only=True)
class SubsetInputs:
    """The cache key of a subset."""

    tokens: TokenizedDataset
    split_names: SplitNames
    selector: FoldSelector | SampleSelector


class SubsetMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `DataSummary` in which a subset differs from its data set."""

    shards: dict[str, list[int]]
    class_counts: dict[str, list[int]]


class SubsetTask(NamedTuple):
    """The token shards from which one task selects the subset's shards of index `shard_index`."""

    shard_index: int
    input_paths: list[StoragePath]


def select_fold(
    run: RunContext,
    tokens: TokenizedDataset,
    split_names: SplitNames,
    *,
    fold_index: int,
    folds: FoldAssignment,
) -> TokenizedDataset:
    """Return the rows of `split_names`, with one fold as `validation` and the others as `train`."""
    selector = FoldSelector(fold_index=fold_index, folds=folds)
    return _build_subset(
        run, SubsetInputs(tokens=tokens, split_names=split_names, selector=selector)
    )


def select_sample(
    run: RunContext, tokens: TokenizedDataset, split_names: SplitNames, sample: RowSubset
) -> TokenizedDataset:
    """Return the rows of `split_names` that are in `sample`, as the split `train`.

    All rows of the classes that `sample` has no range for are kept.
    """
    unseen_class_count = len(tokens.all_labels) - len(sample.hash_ranges)
    selector = SampleSelector(hash_ranges=[*sample.hash_ranges, *[ALL_ROWS] * unseen_class_count])
    return _build_subset(
        run, SubsetInputs(tokens=tokens, split_names=split_names, selector=selector)
    )


def _build_subset(run: RunContext, inputs: SubsetInputs) -> TokenizedDataset:
    stage = run.cache.get_or_build("tokens", inputs, partial(_write_subset, run), SubsetMetadata)
    summary = msgspec.structs.replace(
        inputs.tokens.summary,
        shards=stage.metadata.shards,
        class_counts=stage.metadata.class_counts,
    )
    return replace(
        inputs.tokens, directory=stage.directory, fingerprint=stage.fingerprint, summary=summary
    )


def _write_subset(run: RunContext, inputs: SubsetInputs, directory: StoragePath) -> SubsetMetadata:
    shard_groups = inputs.tokens.group_shards_by_index(*inputs.split_names)
    write_shards = partial(
        _write_subset_shards,
        selector=inputs.selector,
        class_count=len(inputs.tokens.all_labels),
        directory=directory,
    )
    tasks = [SubsetTask(index, shard_paths) for index, shard_paths in enumerate(shard_groups)]
    results = run.executor.map(None, write_shards, tasks)
    shards, class_counts = sum_shard_counts(results)
    return SubsetMetadata(shards=shards, class_counts=class_counts)


def _write_subset_shards(
    task: SubsetTask,
    *,
    selector: FoldSelector | SampleSelector,
    class_count: int,
    directory: StoragePath,
) -> dict[str, ShardCounts]:
    """Write one shard of each resulting split. Return each split's row counts."""
    table = pa.concat_tables(map(read_parquet, task.input_paths))
    counts_by_split = {}
    for split_name, mask in selector.compute_masks(table).items():
        shard = table.filter(mask)
        write_parquet(get_shard_path(directory, split_name, task.shard_index), shard)
        counts_by_split[split_name] = ShardCounts.from_column(shard[LABEL_COLUMN], class_count)
    return counts_by_split
