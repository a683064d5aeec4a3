"""Tokenization by Spark NLP, for callers that do not import PySpark.

Spark NLP runs in the JVM, so its tokens are computed in a separate pass. `annotate_items` writes
one token file for each item, and a later task reads it with `read_external_tokens`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.execution.executor import Executor
from hopper_spark.featurization.tokenization import uses_external_tokenizer
from hopper_spark.settings.text import SparkNlpSettings, TextSettings
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.parquet import write_parquet
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.storage.shards import RowRange, read_row_range
from hopper_spark.text.columns import TextColumns

if TYPE_CHECKING:
    from pyspark.ml import PipelineModel

SPARK_REQUIREMENT = "Spark NLP runs on Spark"
PIPELINE_DIGEST_LENGTH = 16

type TextReader[Item] = Callable[[Item], Iterator[TextColumns]]
"""A picklable function that yields the raw text of an item's rows, in batches."""


@dataclass(frozen=True, kw_only=True)
class ExternalPipeline:
    """A fitted pipeline that is loaded in the driver's JVM. It cannot be sent to a task.

    Attributes:
        model: The Spark ML pipeline.
        text_settings: The settings as a bundle stores them: `spark_nlp.pipeline` is a digest.
    """

    model: PipelineModel
    text_settings: TextSettings


def require_external_tokenizer(executor: Executor) -> None:
    """Raise UserError unless `executor` runs on a Spark session that has Spark NLP's jar."""
    spark_executor = executor.require_spark(SPARK_REQUIREMENT)
    from hopper_spark.execution.spark.nlp_pipeline import require_spark_nlp

    require_spark_nlp(spark_executor.session)


def compute_resource_digests(text_settings: TextSettings, storage: StorageSettings) -> list[str]:
    """Return the SHA-256 of each pipeline or lemma file that the settings name, for cache keys."""
    nlp_settings = text_settings.spark_nlp
    if not nlp_settings or not uses_external_tokenizer(text_settings):
        return []
    location = nlp_settings.pipeline or nlp_settings.lemmas
    if not location:
        return []
    path = resolve_path(location, storage)
    resource_files = path.list_files()
    if not resource_files:
        raise UserError(f"text.spark_nlp: there is nothing at {path}. Correct the path.")
    return [file.path.compute_sha256() for file in resource_files]


def fit_pipeline[Item](
    executor: Executor,
    text_settings: TextSettings,
    *,
    read_texts: TextReader[Item],
    sample_items: Sequence[Item],
    pipeline_path: StoragePath,
) -> ExternalPipeline:
    """Fit the pipeline that `text_settings` describes, and save it as a Parquet table.

    Args:
        executor: An executor that runs on Spark.
        text_settings: The settings as the config gives them.
        read_texts: Reads the text of an item, in a task.
        sample_items: The items whose text the pipeline is fitted on.
        pipeline_path: Where to write the table of the pipeline's files, which bundles include.
            Its directory must be accessible to Spark's executors.
    """
    spark_executor = executor.require_spark(SPARK_REQUIREMENT)
    from hopper_spark.execution.spark import nlp_annotation, nlp_pipeline

    sample = nlp_annotation.create_text_frame(
        spark_executor, text_settings, read_texts, sample_items
    )
    fit_model = partial(
        nlp_pipeline.fit_pipeline_model, sample, text_settings, pipeline_path.storage
    )
    with executor.slots.reserve_slots(1):
        model = spark_executor.run_action("Spark NLP: fit", fit_model)
        scratch_directory = pipeline_path.parent / "_pipeline"
        table = spark_executor.run_action(
            None, partial(nlp_pipeline.convert_pipeline_to_table, model, scratch_directory)
        )
    write_parquet(pipeline_path, table)
    digest = pipeline_path.compute_sha256()[:PIPELINE_DIGEST_LENGTH]
    stored_settings = text_settings.model_copy(
        update={"spark_nlp": SparkNlpSettings(pipeline=digest)}
    )
    return ExternalPipeline(model=model, text_settings=stored_settings)


def load_pipeline(
    executor: Executor, text_settings: TextSettings, table: pa.Table, shared_directory: StoragePath
) -> ExternalPipeline:
    """Load a pipeline from a bundle's table.

    Args:
        executor: An executor that runs on Spark.
        text_settings: The bundle's settings for this pipeline.
        table: The pipeline's files.
        shared_directory: A directory that Spark's executors can access, for temporary files.
    """
    spark_executor = executor.require_spark(SPARK_REQUIREMENT)
    from hopper_spark.execution.spark.nlp_pipeline import load_pipeline_from_table

    model = load_pipeline_from_table(
        spark_executor.session,
        table,
        storage=shared_directory.storage,
        shared_directory=shared_directory,
    )
    return ExternalPipeline(model=model, text_settings=text_settings)


def annotate_items[Item](
    executor: Executor,
    pipeline: ExternalPipeline,
    *,
    read_texts: TextReader[Item],
    items: Sequence[Item],
    output_directory: StoragePath,
) -> list[StoragePath]:
    """Run `pipeline` over the text of `items`, and write the tokens to `output_directory`.

    Returns:
        The path of each item's token file. No file is written for an item without rows.
    """
    spark_executor = executor.require_spark(SPARK_REQUIREMENT)
    from hopper_spark.execution.spark import nlp_annotation

    text_frame = nlp_annotation.create_text_frame(
        spark_executor, pipeline.text_settings, read_texts, items
    )
    nlp_annotation.write_token_files(spark_executor, text_frame, pipeline.model, output_directory)
    return [nlp_annotation.get_token_path(output_directory, index) for index in range(len(items))]


def read_external_tokens(
    path: StoragePath, *, first_row: int, row_count: int, field_count: int
) -> TextColumns:
    """Read the tokens of `row_count` consecutive rows of an item, as one column for each field.

    The file has one entry for each field of each row, in row-major order. `row_count` must be
    positive.
    """
    row_range = RowRange(path, first_row * field_count, row_count * field_count)
    tokens = pa.concat_arrays([batch["tokens"] for batch in read_row_range(row_range)])
    return [
        tokens.take(np.arange(field_index, len(tokens), field_count))
        for field_index in range(field_count)
    ]
