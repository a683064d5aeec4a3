"""Gives the ingested rows of a source their class and group, and sorts them by group hash.

A class whose texts are all variants of a few templates has too few groups to be validated. Its rows
are grouped only with their exact duplicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.execution.executor import Executor
from hopper_spark.kernels.hash_index import factorize_keys
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.data import Holdout
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.sorted_runs import write_sorted_run
from hopper_spark.tasks.targets import (
    LabelColumn,
    LabelLists,
    has_label_lists,
    map_labels,
    to_label_lists,
)
from hopper_spark.training.data.dataset import (
    CLASS_COLUMN,
    GROUP_COLUMN,
    LABEL_COLUMN,
    SPLIT_HASH_COLUMN,
    TEXT_HASH_COLUMN,
)
from hopper_spark.training.data.duplicate_groups import DuplicateGrouping
from hopper_spark.training.data.holdout import HoldoutSketch, merge_sketches
from hopper_spark.training.data.row_hashes import WORD_HASH_COLUMN, remix_hashes

MIN_GROUPS_PER_CLASS = 20  # A class with this many groups is never treated as templated.


@dataclass(frozen=True, kw_only=True)
class RegroupingJob:
    """The ingested rows of one source.

    Attributes:
        column_names: The columns of the rows, except the sketch.
        class_indices: The class index of each variant of each label.
        labels: The name of each class.
        holdout: The holdout settings, if validation rows are held out from this source.
    """

    grouping: DuplicateGrouping
    column_names: list[str]
    class_indices: dict[str, int]
    labels: list[str]
    holdout: Holdout | None

    @property
    def stratum_names(self) -> list[str]:
        """The name of each index of `to_strata`. No label is the empty string."""
        return [*self.labels, ""]


@dataclass(frozen=True, kw_only=True)
class RegroupedRows:
    """Runs that are sorted by group hash, and the sketch from which a holdout is chosen."""

    run_paths: list[StoragePath]
    holdout_sketch: HoldoutSketch


def regroup_rows(executor: Executor, job: RegroupingJob) -> RegroupedRows:
    """Find the groups of the job's rows, and write the rows in the grouping's directory."""
    job.grouping.find_groups(executor)
    partitions = range(job.grouping.partition_count)
    sketches, text_counts = zip(
        *executor.map(None, partial(_count_groups, job), partitions), strict=True
    )
    groups_by_label = merge_sketches(sketches).lowest_hashes_by_class
    group_counts = np.array([len(groups_by_label.get(label, ())) for label in job.stratum_names])
    is_templated = find_templated_classes(group_counts, np.sum(text_counts, axis=0))
    results = executor.map("group rows", partial(_write_run, job, is_templated), partitions)
    return RegroupedRows(
        run_paths=[path for path, _ in results],
        holdout_sketch=merge_sketches(sketch for _, sketch in results),
    )


def find_templated_classes(group_counts: Array, text_counts: Array) -> Array:
    """Return the mask of the classes with few groups, and more texts per group than groups.

    Beside a class with enough groups, a class with few texts is rare rather than templated.
    """
    has_few_groups = group_counts < MIN_GROUPS_PER_CLASS
    is_rare = (text_counts <= MIN_GROUPS_PER_CLASS) & ~has_few_groups.all()
    return np.asarray(has_few_groups & (text_counts > group_counts**2) & ~is_rare)


def count_distinct_by_class(hashes: Array, strata: LabelLists, class_count: int) -> Array:
    """Return the number of distinct `hashes` among the rows of each class."""
    keys = hashes[strata.row_indices] + strata.indices.astype(np.uint64)
    return np.bincount(strata.indices[factorize_keys(keys).first_positions], minlength=class_count)


def to_strata(classes: LabelColumn, label_count: int) -> LabelLists:
    """Return each row's labels, with the additional label `label_count` for a row without any."""
    lists = to_label_lists(classes)
    lengths = np.diff(lists.indptr)
    return LabelLists(
        indptr=np.cumulative_sum(np.maximum(lengths, 1), include_initial=True),
        indices=np.insert(lists.indices, lists.indptr[:-1][lengths == 0], label_count),
    )


def find_templated_rows(is_templated: Array, strata: LabelLists) -> Array:
    """Return the mask of the rows that have a templated class."""
    return np.asarray(np.logical_or.reduceat(is_templated[strata.indices], strata.indptr[:-1]))


def _count_groups(job: RegroupingJob, partition_index: int) -> tuple[HoldoutSketch, Array]:
    """Return each class's lowest group hashes and its number of distinct texts."""
    rows = job.grouping.read_rows(
        partition_index, [WORD_HASH_COLUMN, TEXT_HASH_COLUMN, LABEL_COLUMN]
    )
    strata = to_strata(_encode_classes(job, rows), len(job.labels))
    group_hashes = job.grouping.look_up_groups(partition_index, rows[WORD_HASH_COLUMN].to_numpy())
    text_hashes = rows[TEXT_HASH_COLUMN].to_numpy()
    text_counts = count_distinct_by_class(text_hashes, strata, len(job.stratum_names))
    return _sketch_by_class(group_hashes, strata, job.stratum_names), text_counts


def _write_run(
    job: RegroupingJob, is_templated: Array, partition_index: int
) -> tuple[StoragePath, HoldoutSketch]:
    rows = job.grouping.read_rows(partition_index, job.column_names)
    classes = _encode_classes(job, rows)
    strata = to_strata(classes, len(job.labels))
    text_hashes = rows[TEXT_HASH_COLUMN].to_numpy()
    word_hashes = rows[WORD_HASH_COLUMN].to_numpy()
    group_hashes = job.grouping.look_up_groups(partition_index, word_hashes)
    group_hashes = np.where(find_templated_rows(is_templated, strata), text_hashes, group_hashes)
    # A split hash that comes from the text, and not from a holdout column, follows the group.
    split_hashes = rows[SPLIT_HASH_COLUMN].to_numpy()
    is_from_text = split_hashes == remix_hashes(text_hashes)
    split_hashes = np.where(is_from_text, remix_hashes(group_hashes), split_hashes)

    sketch = HoldoutSketch()
    if job.holdout and job.holdout.time:
        sketch.add_time_sample(np.column_stack([text_hashes, split_hashes]))
    elif job.holdout:
        sketch = _sketch_by_class(split_hashes, strata, job.stratum_names)
    rows = rows.drop_columns([LABEL_COLUMN, SPLIT_HASH_COLUMN])
    rows = rows.append_column(GROUP_COLUMN, pa.array(group_hashes))
    rows = rows.append_column(SPLIT_HASH_COLUMN, pa.array(split_hashes))
    rows = rows.append_column(CLASS_COLUMN, classes)
    path = job.grouping.directory / f"rows/{partition_index}.parquet"
    return write_sorted_run(path, rows, GROUP_COLUMN), sketch


def _encode_classes(job: RegroupingJob, rows: pa.Table) -> pa.Array:
    variants = pa.array(list(job.class_indices), pa.string())
    names = rows[LABEL_COLUMN].combine_chunks()
    if has_label_lists(names):
        variant_indices = pa.ListArray.from_arrays(
            names.offsets, pc.index_in(names.values, variants)
        )
    else:
        variant_indices = pc.index_in(names, variants)
    return map_labels(variant_indices, np.array(list(job.class_indices.values()), np.int32))


def _sketch_by_class(hashes: Array, lists: LabelLists, labels: Sequence[str]) -> HoldoutSketch:
    # The class limit keeps the indices within 16 bits, for which a stable sort is a radix sort.
    order = np.argsort(lists.indices.astype(np.uint16), kind="stable")
    sorted_hashes = hashes[lists.row_indices[order]]
    hashes_by_class = np.split(sorted_hashes, np.bincount(lists.indices).cumsum())
    sketch = HoldoutSketch()
    for label, class_hashes in zip(labels, hashes_by_class, strict=False):
        sketch.add_class_hashes(label, class_hashes)
    return sketch
