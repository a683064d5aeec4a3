"""Stored feature vectors as a DataFrame of MLlib vectors, which the executors read themselves."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hopper_spark.kernels.csr import sort_indices
from hopper_spark.models.common.batches import read_labelled_batches
from hopper_spark.models.context import TrainingContext
from hopper_spark.storage.shards import RowRange, split_evenly
from hopper_spark.tasks.targets import to_label_column

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from hopper_spark.execution.spark.executor import SparkExecutor

SPARSE_VECTOR_TYPE = 0  # The `type` field of a sparse vector in MLlib's `VectorUDT`.


def get_spark_executor(context: TrainingContext) -> SparkExecutor:
    """Return the executor of a fit that needs Spark, or raise a `UserError` naming the model."""
    return context.executor.require_spark(f"The model '{context.model_name}' trains on Spark")


def choose_partition_count(context: TrainingContext) -> int:
    """Return at most one partition per slot: each adds a dense vector to MLlib's aggregations."""
    return min(len(context.data.shards), context.executor.slots.count)


def create_vector_frame(
    context: TrainingContext, partition_count: int, *, binarize: bool = False
) -> DataFrame:
    """Return the training rows as a lazy DataFrame with the columns `label` and `features`.

    `label` is a class index, or a list of them if the task has label sets.

    Args:
        context: The context of a fit on `InputKind.VECTORS`.
        partition_count: The number of partitions, which get equal numbers of rows.
        binarize: Whether to replace every nonzero value with 1.
    """
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.types import ArrayType, IntegerType, StructType

    label_type = ArrayType(IntegerType()) if context.task.has_label_sets else IntegerType()
    schema = StructType().add("label", label_type).add("features", VectorUDT())
    read_partition = partial(
        _read_mllib_vectors,
        column_count=context.data.column_count,
        label_count=len(context.data.labels),
        binarize=binarize,
    )
    partitions = split_evenly(context.data.shards, partition_count)
    return get_spark_executor(context).create_arrow_frame(read_partition, partitions, schema)


def _read_mllib_vectors(
    row_ranges: Sequence[RowRange], *, column_count: int, label_count: int, binarize: bool
) -> Iterator[pa.RecordBatch]:
    """Yield the rows in the struct layout of `VectorUDT`, which requires ascending indices."""
    for batch in read_labelled_batches(row_ranges, label_count):
        matrix = sort_indices(batch.matrix)
        values = np.ones(len(matrix.data)) if binarize else matrix.data.astype(np.float64)
        row_count = len(batch.labels)
        vector_fields = {
            "type": pa.repeat(pa.scalar(SPARSE_VECTOR_TYPE, pa.int8()), row_count),
            "size": pa.repeat(pa.scalar(column_count, pa.int32()), row_count),
            **matrix._replace(data=values).to_arrow(),
        }
        vectors = pa.StructArray.from_arrays(list(vector_fields.values()), list(vector_fields))
        yield pa.record_batch({"label": to_label_column(batch.labels), "features": vectors})
