"""Builds, saves, loads and applies Spark NLP pipelines. Every call to Spark NLP is here."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from typing import TYPE_CHECKING

import pyarrow as pa
import pyspark
from py4j.protocol import Py4JError
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import ArrayType, StringType

from hopper_spark.dependencies import create_missing_extra_error
from hopper_spark.errors import UserError
from hopper_spark.execution.spark import compat
from hopper_spark.settings.text import SparkNlpSettings, TextSettings
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.storage.temporary_directories import create_temporary_directory

if TYPE_CHECKING:
    from pyspark.ml import PipelineModel

JAR_VARIABLE = "HOPPER_SPARK_NLP_JAR"
DATABRICKS_VARIABLE = "DATABRICKS_RUNTIME_VERSION"
SCRATCH_PROPERTY = "spark.hopper.scratch"
ORIGINAL_ROW_COLUMN = "_hopper_row"
MAX_ERROR_LENGTH = 200
SCALA_VERSION = "2.12" if compat.IS_SPARK_3 else "2.13"
# The runtimes of the neural annotators, which Hopper does not use, are most of the download.
EXCLUDED_PACKAGES = (
    f"com.johnsnowlabs.nlp:tensorflow-cpu_{SCALA_VERSION}",
    f"com.johnsnowlabs.nlp:jsl-llamacpp-cpu_{SCALA_VERSION}",
    "com.johnsnowlabs.nlp:jsl-llamacpp-cpu",
    f"com.johnsnowlabs.nlp:jsl-openvino-cpu_{SCALA_VERSION}",
    "com.microsoft.onnxruntime:onnxruntime",
    "org.rocksdb:rocksdbjni",
)


def add_spark_nlp_jar(properties: Mapping[str, str]) -> dict[str, str]:
    """Return `properties` with Spark NLP's jar, unless they already name it.

    The jar is the file in HOPPER_SPARK_NLP_JAR if that is set, and otherwise Maven Central's.
    """
    coordinates = _get_maven_coordinates()
    jars = properties.get("spark.jars", "")
    packages = properties.get("spark.jars.packages", "")
    if "spark-nlp" in jars or "spark-nlp" in packages:
        return dict(properties)
    if local_jar := os.environ.get(JAR_VARIABLE):
        return {**properties, "spark.jars": f"{jars},{local_jar}".lstrip(",")}
    return {
        "spark.jars.excludes": ",".join(EXCLUDED_PACKAGES),
        **properties,
        "spark.jars.packages": f"{packages},{coordinates}".lstrip(","),
    }


def require_spark_nlp(session: SparkSession) -> None:
    """Raise UserError unless Spark NLP is installed and `session` has its jar."""
    coordinates = _get_maven_coordinates()
    if not compat.is_classic_session(session):
        raise UserError("Spark NLP does not run on Spark Connect. Use spark-submit.")
    if not compat.has_jvm_class(session, "com.johnsnowlabs.nlp.DocumentAssembler"):
        raise UserError(
            f"This Spark session lacks Spark NLP's jar. Start it with --packages {coordinates}, "
            "or with --jars and a local copy."
        )
    compat.import_mllib()


def fit_pipeline_model(
    sample: DataFrame, text_settings: TextSettings, storage: StorageSettings
) -> PipelineModel:
    """Load the pipeline that `text_settings` names, or fit one on the `text` column of `sample`."""
    from pyspark.ml import Pipeline
    from sparknlp import annotator, base

    settings = text_settings.spark_nlp or SparkNlpSettings()
    if settings.pipeline:
        return _load_pipeline_model(resolve_path(settings.pipeline, storage))
    stages = [annotator.Tokenizer()]
    # The spell checker treats every capital letter as a mistake.
    should_lowercase = settings.spelling or (
        text_settings.lowercase and bool(settings.lemmas or settings.stem)
    )
    if settings.normalize or should_lowercase:
        normalizer = annotator.Normalizer().setLowercase(should_lowercase)
        if not settings.normalize:
            normalizer.setCleanupPatterns([" "])
        stages.append(normalizer)
    if settings.spelling:
        stages.append(annotator.SymmetricDeleteApproach().setMaxEditDistance(1))
    if settings.lemmas:
        dictionary_uri = _to_hadoop_uri(resolve_path(settings.lemmas, storage))
        stages.append(annotator.Lemmatizer().setDictionary(dictionary_uri, "->", r"\s+"))
    if settings.stem:
        stages.append(annotator.Stemmer())
    for index, stage in enumerate(stages):
        stage.setInputCols(f"step_{index}").setOutputCol(f"step_{index + 1}")
    assembler = base.DocumentAssembler().setInputCol("text").setOutputCol("step_0")
    return Pipeline(stages=[assembler, *stages]).fit(sample)


def convert_pipeline_to_table(model: PipelineModel, scratch_directory: StoragePath) -> pa.Table:
    """Return the files of the saved pipeline as a table with the columns `name` and `content`."""
    model.write().overwrite().save(_to_hadoop_uri(scratch_directory))
    paths = [file.path for file in scratch_directory.list_files()]
    contents = [path.read_buffer().to_pybytes() for path in paths]
    scratch_directory.delete()
    names = [path.relative_to(scratch_directory) for path in paths]
    return pa.table({"name": names, "content": pa.array(contents, pa.large_binary())})


def load_pipeline_from_table(
    session: SparkSession,
    table: pa.Table,
    *,
    storage: StorageSettings,
    shared_directory: StoragePath | None = None,
) -> PipelineModel:
    """Load a pipeline from the output of `convert_pipeline_to_table`.

    Args:
        session: A session that has Spark NLP's jar.
        table: The pipeline's files.
        storage: The settings for accessing the directory in `spark.hopper.scratch`.
        shared_directory: Where to unpack the files on a cluster, whose tasks read them, if
            `spark.hopper.scratch` is not set.
    """
    with _create_scratch_directory(session, storage, shared_directory) as directory:
        for row in table.to_pylist():
            if ".." in row["name"].split("/"):
                raise UserError(
                    "The bundle's pipeline names a file outside its own directory. Train again."
                )
            (directory / row["name"]).write_bytes(row["content"])
        with compat.apply_pyspark_patches():
            return _load_pipeline_model(directory)


def add_token_column(
    frame: DataFrame, model: PipelineModel, text_column: Column, output_name: str
) -> DataFrame:
    """Return `frame` with a column `output_name` of the pipeline's last tokens, space-separated."""
    first_stage = model.stages[0]
    if not first_stage.hasParam("inputCol"):
        raise UserError("A Spark NLP pipeline must start with a DocumentAssembler.")
    # The frame's columns are nested in a struct, because the pipeline may use the same names.
    pipeline_input = frame.select(
        functions.struct("*").alias(ORIGINAL_ROW_COLUMN),
        text_column.alias(first_stage.getOrDefault("inputCol")),
    )
    annotated_frame = model.transform(pipeline_input)
    tokens = None
    for field in annotated_frame.schema:
        if field.metadata.get("annotatorType") == "token":
            tokens = annotated_frame[field.name]["result"]
        elif isinstance(field.dataType, ArrayType) and field.dataType.elementType == StringType():
            tokens = annotated_frame[field.name]  # The output of a Finisher.
    if tokens is None:
        raise UserError("The Spark NLP pipeline gives no tokens. Add a Tokenizer to it.")
    escaped_tokens = functions.transform(
        tokens, lambda token: functions.regexp_replace(token, " ", "_")
    )
    return annotated_frame.select(
        f"{ORIGINAL_ROW_COLUMN}.*", functions.array_join(escaped_tokens, " ").alias(output_name)
    )


def _get_maven_coordinates() -> str:
    try:
        version = metadata.version("spark-nlp")
    except metadata.PackageNotFoundError:
        raise create_missing_extra_error("spark-nlp") from None
    # The binary interface of MLlib's `Param` in Spark 4.0.0 differs from that of later releases
    # (SPARK-52259). Databricks reports 4.0.0 too, but has the later interface.
    is_spark_400 = pyspark.__version__ == "4.0.0" and DATABRICKS_VARIABLE not in os.environ
    artifact = "spark-nlp-spark400" if is_spark_400 else "spark-nlp"
    return f"com.johnsnowlabs.nlp:{artifact}_{SCALA_VERSION}:{version}"


def _to_hadoop_uri(path: StoragePath) -> str:
    """Add a scheme, because Hadoop resolves a bare path on the cluster's default filesystem."""
    return path.uri if path.is_remote else f"file://{path.uri}"


def _load_pipeline_model(path: StoragePath) -> PipelineModel:
    import pyspark.ml
    import sparknlp.annotator  # noqa: F401 (PySpark looks the stages' classes up in this module.)

    uri = _to_hadoop_uri(path)
    try:
        return pyspark.ml.PipelineModel.load(uri)
    except (Py4JError, ValueError, KeyError, AttributeError, ImportError) as error:
        raise UserError(
            f"Cannot load the pipeline {uri}: {str(error).strip()[:MAX_ERROR_LENGTH]}. It must be "
            "a fitted PipelineModel, saved by a Spark and a Spark NLP of this Scala version."
        ) from None


@contextmanager
def _create_scratch_directory(
    session: SparkSession, storage: StorageSettings, shared_directory: StoragePath | None
) -> Iterator[StoragePath]:
    """Yield a temporary directory that the session's executors can access."""
    with create_temporary_directory() as local_directory:
        if compat.is_local_master(str(session.sparkContext.master)):
            yield resolve_path(local_directory, storage)
            return
        if configured_location := session.conf.get(SCRATCH_PROPERTY, None):
            shared_directory = resolve_path(configured_location, storage)
        if shared_directory is None:
            raise UserError(
                f"Set {SCRATCH_PROPERTY} to a directory that the executors can access, "
                "for the files of the Spark NLP pipeline."
            )
        directory = shared_directory / f"_pipeline-{uuid.uuid4().hex}"
        try:
            yield directory
        finally:
            directory.delete()
