"""The Spark job that passes text through a Spark NLP pipeline and writes the tokens to files."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from hopper_spark.execution.spark.executor import TASKS_PER_SLOT, SparkExecutor
from hopper_spark.execution.spark.nlp_pipeline import add_token_column
from hopper_spark.featurization.tokenization import prepare_for_external_tokenizer
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import open_parquet_writer
from hopper_spark.text.columns import TextColumns

if TYPE_CHECKING:
    from pyspark.ml import PipelineModel

BATCH_ROWS = 10_000
TEXT_FRAME_SCHEMA = "item_index long, text_index long, text string"
TOKEN_FILE_SCHEMA = pa.schema({"tokens": pa.large_string()})


def get_token_path(output_directory: StoragePath, item_index: int) -> StoragePath:
    """Return the path of the token file that `write_token_files` writes for an item."""
    return output_directory / str(item_index)


def create_text_frame[Item](
    executor: SparkExecutor,
    text_settings: TextSettings,
    read_texts: Callable[[Item], Iterator[TextColumns]],
    items: Sequence[Item],
) -> DataFrame:
    """Return a DataFrame with one row for each text field of each row of `items`.

    An item's texts are consecutive, and `text_index` numbers them in row-major order.
    """
    task_count = max(min(len(items), TASKS_PER_SLOT * executor.slots.count), 1)
    indexed_items = list(enumerate(items))
    partitions = [indexed_items[index::task_count] for index in range(task_count)]
    generate_batches = partial(_generate_text_batches, text_settings, read_texts)
    return executor.create_arrow_frame(generate_batches, partitions, TEXT_FRAME_SCHEMA)


def write_token_files(
    executor: SparkExecutor,
    text_frame: DataFrame,
    model: PipelineModel,
    output_directory: StoragePath,
) -> None:
    """Write a token file for each item that has rows in the output of `create_text_frame`."""
    token_frame = add_token_column(text_frame, model, text_frame["text"], "tokens").drop("text")
    written_items = executor.map_partitions(
        token_frame, partial(_write_partition, output_directory), "item_index long"
    )
    with executor.slots.reserve_slots(executor.slots.count):
        executor.collect_rows("Spark NLP", written_items)


def _generate_text_batches[Item](
    text_settings: TextSettings,
    read_texts: Callable[[Item], Iterator[TextColumns]],
    indexed_items: list[tuple[int, Item]],
) -> Iterator[pa.RecordBatch]:
    for item_index, item in indexed_items:
        text_count = 0
        for columns in read_texts(item):
            texts = pa.concat_arrays(
                [prepare_for_external_tokenizer(column, text_settings) for column in columns]
            )
            row_major_order = np.arange(len(texts)).reshape(len(columns), -1).T.ravel()
            for indices in np.split(row_major_order, range(BATCH_ROWS, len(texts), BATCH_ROWS)):
                yield pa.record_batch(
                    {
                        "item_index": np.full(len(indices), item_index),
                        "text_index": np.arange(text_count, text_count + len(indices)),
                        "text": texts.take(indices).cast(pa.string()),
                    }
                )
                text_count += len(indices)


def _split_by_item(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for item_index in batch["item_index"].unique().to_pylist():
            yield batch.filter(batch["item_index"].to_numpy() == item_index)


def _write_partition(
    output_directory: StoragePath, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    items = groupby(_split_by_item(batches), lambda batch: batch["item_index"][0].as_py())
    for item_index, item_batches in items:
        path = get_token_path(output_directory, item_index)
        with open_parquet_writer(path, TOKEN_FILE_SCHEMA) as writer:
            text_count = 0
            for batch in item_batches:
                expected_indices = np.arange(text_count, text_count + len(batch))
                if not np.array_equal(batch["text_index"], expected_indices):
                    raise ValueError("The pipeline must output each row once, in the input order.")
                writer.write(pa.table([batch["tokens"].cast(pa.large_string())], TOKEN_FILE_SCHEMA))
                text_count += len(batch)
        yield pa.record_batch({"item_index": [item_index]})
