"""The true labels of rows, in memory and as a column of a shard or a score file.

| Task | `y_true`, as in scikit-learn | Column |
|---|---|---|
| multiclass | 1-D array of class indices | `CLASS_COLUMN_TYPE` |
| multi-label | 2-D bool indicator matrix (rows, labels) | `LABEL_LIST_COLUMN_TYPE` |

A row's list is ascending and distinct. An empty list means that no label applies. Indices from the
training label count upward are labels that only the other splits have.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.kernels.jit import Array

CLASS_COLUMN_TYPE = pa.int32()
LABEL_LIST_COLUMN_TYPE = pa.list_(pa.int32())

type LabelColumn = pa.Array | pa.ChunkedArray


class LabelLists(NamedTuple):
    """Labels in CSR form: row `i` has the labels `indices[indptr[i] : indptr[i + 1]]`."""

    indptr: Array  # int64
    indices: Array  # int32

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def row_indices(self) -> Array:
        """The row of each element of `indices`."""
        return np.repeat(np.arange(self.row_count), np.diff(self.indptr))

    def to_column(self) -> pa.Array:
        """Return the labels as a column of `LABEL_LIST_COLUMN_TYPE`."""
        return pa.ListArray.from_arrays(
            pa.array(self.indptr, pa.int32()), pa.array(self.indices, pa.int32())
        )


def has_label_lists(labels: LabelColumn | Array) -> bool:
    """Return whether a column or a `y_true` is of the multi-label kind."""
    if isinstance(labels, np.ndarray):
        return labels.ndim == 2
    return bool(pa.types.is_list(labels.type) or pa.types.is_large_list(labels.type))


def to_targets(column: LabelColumn, label_count: int) -> Array:
    """Return the `y_true` of a column of either kind.

    An indicator matrix has `label_count` columns, and omits the labels with higher indices. Class
    indices are returned unchanged.
    """
    if not has_label_lists(column):
        class_indices: Array = column.to_numpy(zero_copy_only=False)
        return class_indices
    lists = to_label_lists(column)
    is_kept = lists.indices < label_count
    y_true = np.zeros((lists.row_count, label_count), bool)
    y_true[lists.row_indices[is_kept], lists.indices[is_kept]] = True
    return y_true


def to_label_column(y_true: Array) -> pa.Array:
    """Return the column that stores a `y_true` of either kind."""
    if has_label_lists(y_true):
        return to_label_lists(y_true).to_column()
    return pa.array(y_true, CLASS_COLUMN_TYPE)


def to_label_lists(labels: LabelColumn | Array) -> LabelLists:
    """Return a column or a `y_true` of either kind in CSR form. A null list is empty."""
    if not has_label_lists(labels):
        indices = np.asarray(labels, np.int32)
        return LabelLists(indptr=np.arange(len(indices) + 1), indices=indices)
    if isinstance(labels, np.ndarray):
        lengths = np.count_nonzero(labels, axis=1)
        indices = np.nonzero(labels)[1]
    else:
        column = labels.combine_chunks() if isinstance(labels, pa.ChunkedArray) else labels
        lengths = column.value_lengths().fill_null(0).to_numpy()
        indices = column.flatten().to_numpy()
    indptr = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    return LabelLists(indptr=indptr, indices=indices.astype(np.int32, copy=False))


def map_labels(column: LabelColumn, new_indices: Array) -> pa.Array:
    """Return `column` with each label `i` replaced by `new_indices[i]`, and its lists sorted."""
    lists = to_label_lists(column)
    indices = new_indices[lists.indices]
    if not has_label_lists(column):
        return pa.array(indices, CLASS_COLUMN_TYPE)
    return lists._replace(indices=indices[np.lexsort((indices, lists.row_indices))]).to_column()


def to_label_names(column: LabelColumn, labels: Sequence[str]) -> pa.Array:
    """Return `column` with each label's name in place of its index."""
    lists = to_label_lists(column)
    names = pa.array(labels, pa.string()).take(lists.indices)
    if not has_label_lists(column):
        return names
    return pa.ListArray.from_arrays(pa.array(lists.indptr, pa.int32()), names)


def compute_label_keys(labels: LabelColumn | Array) -> Array:
    """Return a uint64 for each row that identifies its label set. For a class, it is the index."""
    lists = to_label_lists(labels)
    keys = lists.indices.astype(np.uint64)
    if not has_label_lists(labels):
        return keys
    # The key is the sum of the labels' SplitMix64 hashes.
    keys = (keys + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    sums = np.cumulative_sum(keys ^ (keys >> np.uint64(31)), include_initial=True)
    return np.diff(sums[lists.indptr])


def count_labels(labels: LabelColumn | Array, label_count: int) -> Array:
    """Return the number of rows that have each of the first `label_count` labels."""
    return np.bincount(to_label_lists(labels).indices, minlength=label_count)[:label_count]
