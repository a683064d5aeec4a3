"""The executor tasks that count terms and vectorize rows, one shard at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.featurization import vocabulary
from hopper_spark.featurization.chi2 import add_label_sums
from hopper_spark.featurization.vectorizer import Vectorizer
from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import FeatureSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import (
    open_parquet_writer,
    read_parquet,
    read_row_count,
    write_parquet,
)
from hopper_spark.storage.sorted_runs import read_key_partition, write_sorted_run
from hopper_spark.storage.token_shards import get_token_columns
from hopper_spark.tasks.targets import to_label_lists
from hopper_spark.text.columns import TextColumns, slice_by_bytes
from hopper_spark.training.data.dataset import GROUP_COLUMN, LABEL_COLUMN

ROW_GROUP_TEXT_BYTES = 2_000_000  # Later stages hold one row group in memory at a time.
SHUFFLE_SEED = 0
CLASS_SUM_COLUMN = "sum"
# Parquet reads non-nullable lists in half the time. The label column follows these fields.
VECTOR_FIELDS = [
    pa.field("indices", pa.list_(pa.field("element", pa.int32(), False)), False),
    pa.field("values", pa.list_(pa.field("element", pa.float32(), False)), False),
]


class ShardTask(NamedTuple):
    """The token shards that one task reads, and the file that it writes."""

    input_paths: Sequence[StoragePath]
    output_path: StoragePath


@dataclass(frozen=True, kw_only=True)
class CountMergeTask:
    """The parameters that all `merge_term_counts` tasks of one vocabulary share."""

    count_paths: list[StoragePath]
    partition_count: int
    features: FeatureSettings
    max_terms: int
    output_directory: StoragePath


@dataclass(frozen=True, kw_only=True)
class VectorizerSpec:
    """Everything that an executor needs to load a `Vectorizer`.

    Attributes:
        build_id: Prevents a reused worker from applying an older vocabulary of the same path.
    """

    vocabulary_path: StoragePath
    vocabulary_fingerprint: str
    build_id: str
    features: FeatureSettings
    embedding_path: StoragePath | None

    def get_cache_key(self) -> list[str | bool]:
        """Return what determines the vectors. The fingerprint covers the remaining settings."""
        return [self.vocabulary_fingerprint, self.features.weighting, self.features.sublinear]


def split_into_row_groups(
    columns: TextColumns, other_columns: pa.Table
) -> Iterator[tuple[TextColumns, pa.Table]]:
    """Yield aligned slices of both arguments, with about `ROW_GROUP_TEXT_BYTES` of text each."""
    offset = 0
    for chunk in slice_by_bytes(columns, ROW_GROUP_TEXT_BYTES):
        row_count = len(chunk[0])
        yield chunk, other_columns.slice(offset, row_count)
        offset += row_count


def find_group_offsets(shard: pa.Table) -> Array:
    """Return the index of each group's first row in a non-empty shard, then the row count."""
    is_boundary = np.diff(shard[GROUP_COLUMN].to_numpy()) != 0
    return np.flatnonzero(np.r_[True, is_boundary, True])


def count_shard_terms(features: FeatureSettings, task: ShardTask) -> tuple[int, int]:
    """Write one shard's term counts as a run sorted by key. Return its term and group counts."""
    [shard_path] = task.input_paths
    shard = read_parquet(shard_path)
    group_offsets = find_group_offsets(shard)
    counts = vocabulary.count_terms(get_token_columns(shard), features, group_offsets)
    write_sorted_run(task.output_path, counts, "key")
    return len(counts), len(group_offsets) - 1


def merge_term_counts(task: CountMergeTask, partition_index: int) -> StoragePath:
    """Sum the counts of one key range over all shards. Return the file of its frequent terms."""
    tables = read_key_partition(task.count_paths, "key", partition_index, task.partition_count)
    counts = vocabulary.merge_term_counts(pa.concat_tables(tables))
    frequent_terms = vocabulary.drop_rare_terms(counts, task.features)
    output_path = task.output_directory / f"{partition_index}.parquet"
    write_parquet(output_path, vocabulary.select_most_frequent([frequent_terms], task.max_terms))
    return output_path


def sum_features_by_class(spec: VectorizerSpec, class_count: int, task: ShardTask) -> None:
    """Write the flattened (column, class) matrix of feature sums, from which chi2 is computed.

    An additional last class holds the sums over all rows.
    """
    sums = np.zeros((_load_vectorizer(spec).column_count, class_count + 1))
    for shard_path in task.input_paths:
        for matrix, labels in _vectorize_rows(spec, read_parquet(shard_path)):
            add_label_sums(matrix, *to_label_lists(labels), sums)
            sums[:, -1] += np.bincount(matrix.indices, matrix.data, minlength=len(sums))
    write_parquet(task.output_path, pa.table({CLASS_SUM_COLUMN: sums.ravel()}))


def write_vector_shard(spec: VectorizerSpec, task: ShardTask) -> int:
    """Write the rows of the task's token shards as one shard of vectors. Return its row count.

    The rows of several shards are shuffled together, because held-out rows can have a different
    distribution, for example when they are the latest ones.
    """
    table = pa.concat_tables(map(read_parquet, task.input_paths))
    if len(task.input_paths) > 1:
        table = table.take(np.random.default_rng(SHUFFLE_SEED).permutation(len(table)))
    schema = pa.schema([*VECTOR_FIELDS, table.field(LABEL_COLUMN)])
    with open_parquet_writer(task.output_path, schema) as writer:
        for matrix, labels in _vectorize_rows(spec, table):
            writer.write(pa.table({**matrix.to_arrow(), LABEL_COLUMN: labels}, schema))
    return read_row_count(task.output_path)


@lru_cache(maxsize=1)
def _load_vectorizer(spec: VectorizerSpec) -> Vectorizer:
    embedding = read_parquet(spec.embedding_path) if spec.embedding_path else None
    return Vectorizer(read_parquet(spec.vocabulary_path), spec.features, embedding)


def _vectorize_rows(
    spec: VectorizerSpec, table: pa.Table
) -> Iterator[tuple[CsrMatrix, pa.ChunkedArray]]:
    """Yield the feature matrix and the label column of each row group of tokenized rows."""
    labels = table.select([LABEL_COLUMN])
    for tokens, group_labels in split_into_row_groups(get_token_columns(table), labels):
        yield _load_vectorizer(spec).vectorize(tokens), group_labels[LABEL_COLUMN]
