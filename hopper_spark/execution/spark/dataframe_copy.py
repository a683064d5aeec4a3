"""Copies a Spark DataFrame to Parquet files through Arrow, without Hadoop's filesystem layer."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from hopper_spark.execution.spark import compat
from hopper_spark.execution.spark.executor import SparkExecutor
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import open_parquet_writer, write_parquet


def quote_column_name(name: str) -> str:
    """Quote `name`, so that Spark does not interpret its dots as nested fields."""
    return f"`{name.replace('`', '``')}`"


def copy_dataframe(
    executor: SparkExecutor, frame: DataFrame, column_names: Sequence[str], directory: StoragePath
) -> list[StoragePath]:
    """Write the named columns of `frame` to `directory`, and return the files in partition order.

    A DataFrame without rows yields one empty file, which preserves the schema.
    """
    selected_frame = frame.select([quote_column_name(name) for name in column_names])
    written_files = executor.map_partitions(
        selected_frame, partial(_write_partition, directory), "partition_id long, name string"
    )
    with executor.slots.reserve_slots(executor.slots.count):
        rows = executor.collect_rows("read the table", written_files)
    if not rows:
        empty_table = compat.convert_schema_to_arrow(selected_frame.schema).empty_table()
        return [write_parquet(directory / "table", empty_table).path]
    return [directory / name for _, name in sorted(rows)]


def _write_partition(
    directory: StoragePath, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Write one partition to a file without a suffix, so that it is not mistaken for output."""
    task_context = TaskContext.get()
    first_batch = next(batches, None)
    if task_context is None or first_batch is None:
        return
    name = f"{task_context.partitionId()}-{task_context.taskAttemptId()}"
    with open_parquet_writer(directory / name, first_batch.schema, "snappy") as writer:
        writer.write(first_batch)
        for batch in batches:
            writer.write(batch)
    yield pa.record_batch({"partition_id": [task_context.partitionId()], "name": [name]})
