"""Batches of labelled feature vectors, and their sums by class."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hopper_spark.featurization.chi2 import add_class_sums
from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.array_files import sum_array_files, write_array
from hopper_spark.models.context import TrainingContext
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.shards import RowRange, Shard, read_row_range, to_row_ranges
from hopper_spark.tasks.targets import has_label_lists, to_targets


class LabelledBatch(NamedTuple):
    """A few thousand feature vectors with their labels.

    Attributes:
        labels: Class indices, or an indicator matrix. See `tasks.targets`.
        training_rows: The indices of the rows to train on, or None for all rows.
    """

    matrix: CsrMatrix
    labels: Array
    training_rows: Array | None = None


type BatchAggregator = Callable[[Iterable[LabelledBatch]], Array]


def read_labelled_batches(
    row_ranges: Iterable[RowRange], label_count: int
) -> Iterator[LabelledBatch]:
    """Read ranges of vector shards, one Parquet row group at a time."""
    for row_range in row_ranges:
        for record_batch in read_row_range(row_range):
            matrix = CsrMatrix.from_arrow(record_batch)
            yield LabelledBatch(matrix, to_targets(record_batch["label"], label_count))


def compute_class_sums(
    batches: Iterable[LabelledBatch],
    *,
    column_count: int,
    class_count: int,
    exponents: Sequence[int],
    dtype: DTypeLike,
) -> Array:
    """Sum the training rows' nonzero values, raised to each of `exponents`.

    Returns:
        An array indexed by exponent, column and class. The exponent 0 gives the number of rows
        that contain the column's term. One extra class, the last, has the sums over all rows.
    """
    sums = np.zeros((len(exponents), column_count, class_count + 1), dtype)
    has_totals = False
    for matrix, labels, training_rows in batches:
        if has_totals := has_label_lists(labels):
            labels = np.column_stack([labels, np.ones(len(labels), np.bool_)])
        entry_mask = None
        if training_rows is not None:
            row_mask = np.isin(np.arange(len(labels)), training_rows)
            entry_mask = np.repeat(row_mask, np.diff(matrix.indptr))
        for exponent_sums, exponent in zip(sums, exponents, strict=True):
            values = matrix.data**exponent
            if entry_mask is not None:
                values *= entry_mask
            add_class_sums(matrix._replace(data=values), labels, exponent_sums)
    if not has_totals:  # Each row is in exactly one class.
        sums[:, :, -1] = sums[:, :, :-1].sum(axis=2)
    return sums


def sum_over_shards(context: TrainingContext, aggregate: BatchAggregator) -> Array:
    """Apply `aggregate` to each task's partition of the training shards, and add the results."""
    partitions = context.executor.partition_items(context.data.shards)
    tasks = [
        _AggregationTask(shards, context.scratch_directory / f"sums-{index}")
        for index, shards in enumerate(partitions)
    ]
    title = f"{context.title}: sum by class"
    aggregate_partition = partial(_aggregate_partition, aggregate, len(context.data.labels))
    context.executor.map(title, aggregate_partition, tasks)
    return sum_array_files([task.output_path for task in tasks])


class _AggregationTask(NamedTuple):
    shards: Sequence[Shard]
    output_path: StoragePath


def _aggregate_partition(
    aggregate: BatchAggregator, label_count: int, task: _AggregationTask
) -> None:
    batches = read_labelled_batches(to_row_ranges(task.shards), label_count)
    write_array(task.output_path, aggregate(batches))
