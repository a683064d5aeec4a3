"""Adds predictions to a caller's DataFrame. It uses only APIs that Spark Connect supports."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import ArrayType, MapType, StructType

from hopper_spark.errors import UserError
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.execution.spark import nlp_pipeline
from hopper_spark.execution.spark.compat import create_struct_udf
from hopper_spark.execution.spark.dataframe_copy import quote_column_name
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.featurization.tokenization import prepare_for_external_tokenizer
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.predictor import get_cached_predictor, get_output_schema
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.readers.column_names import resolve_dotted_name, suggest_column
from hopper_spark.text.columns import cast_to_text

RESULT_COLUMN = "_hopper_result"
SPARK_TYPE_NAMES = {
    pa.string(): "string",
    pa.bool_(): "boolean",
    pa.int64(): "long",
    pa.float64(): "double",
}


def transform_dataframe(
    frame: DataFrame,
    bundle: Bundle,
    *,
    text_columns: Sequence[str],
    prefix: str,
    min_confidence: float | None,
    top: int | None,
) -> DataFrame:
    """Return `frame` with the model's output columns. No Spark job runs for the predictions.

    Only the text is sent to Python. The other columns stay in the JVM, so they may have any type.

    Args:
        frame: The rows to score.
        bundle: The model, which is pickled into the UDF.
        text_columns: A column, or a dotted path into a struct, for each of the model's fields.
        prefix: Prepended to the name of each added column.
        min_confidence: The prediction is null where its confidence is lower. None means the
            bundle's threshold.
        top: Adds a ranking of this many classes.

    Raises:
        UserError: A text column is missing or is not text, or an added column exists already.
    """
    schema = get_output_schema(bundle, top)
    _require_unused_names(frame, [prefix + name for name in schema.names])
    texts = {name: _get_text_column(frame, name) for name in text_columns}
    pipeline_tables = bundle.get_external_pipelines()
    token_names: list[str] = []
    for settings, table in pipeline_tables.items():
        nlp_pipeline.require_spark_nlp(frame.sparkSession)
        pipeline = nlp_pipeline.load_pipeline_from_table(
            frame.sparkSession, table, storage=resolve_storage_settings()
        )
        for name in text_columns:
            prepare_text = partial(_prepare_text, settings, name)
            prepared_text = create_struct_udf(prepare_text, "text string", [texts[name]])["text"]
            token_name = f"{RESULT_COLUMN}_{len(token_names)}"
            frame = nlp_pipeline.add_token_column(frame, pipeline, prepared_text, token_name)
            token_names.append(token_name)

    function = _PredictionFunction(
        checksum=bundle.checksum,
        pickled_bundle=pickle.dumps(bundle),
        text_columns=list(text_columns),
        external_settings=list(pipeline_tables),
        min_confidence=min_confidence,
        top=top,
    )
    arguments = [*(texts[name] for name in text_columns), *map(functions.col, token_names)]
    result = create_struct_udf(function, _to_spark_ddl(schema), arguments)
    added_columns = {prefix + name: functions.col(RESULT_COLUMN)[name] for name in schema.names}
    frame = frame.withColumn(RESULT_COLUMN, result).withColumns(added_columns)
    return frame.drop(RESULT_COLUMN, *token_names)


@dataclass(frozen=True, kw_only=True)
class _PredictionFunction:
    """The body of the UDF. A worker unpickles the bundle only if its cache lacks the model."""

    checksum: str
    pickled_bundle: bytes
    text_columns: list[str]
    external_settings: list[TextSettings]
    min_confidence: float | None
    top: int | None

    def __call__(self, arrays: list[pa.Array]) -> pa.Table:
        """`arrays` holds the text fields, then those fields' tokens for each external tokenizer."""
        texts, *token_groups = [
            list(map(cast_to_text, group, self.text_columns, strict=True))
            for group in batched(arrays, len(self.text_columns), strict=True)
        ]
        batch = TextBatch(texts, dict(zip(self.external_settings, token_groups, strict=True)))
        predictor = get_cached_predictor(self.checksum, partial(pickle.loads, self.pickled_bundle))
        return predictor.predict(batch, self.min_confidence, self.top)


def _prepare_text(settings: TextSettings, name: str, arrays: list[pa.Array]) -> pa.Table:
    text = prepare_for_external_tokenizer(cast_to_text(arrays[0], name), settings)
    return pa.table({"text": text.cast(pa.string())})


def _to_spark_ddl(schema: pa.Schema) -> str:
    return ", ".join(f"{field.name} {_to_spark_type(field.type)}" for field in schema)


def _to_spark_type(data_type: pa.DataType) -> str:
    if pa.types.is_list(data_type):
        return f"array<{_to_spark_type(data_type.value_type)}>"
    return SPARK_TYPE_NAMES[data_type]


def _require_unused_names(frame: DataFrame, names: Sequence[str]) -> None:
    existing_names = {name.casefold() for name in frame.columns}
    for name in names:
        if name.casefold() in existing_names:
            raise UserError(
                f"The DataFrame already has a column '{name}'. "
                "Pass a `prefix`, such as prefix='hopper_', or drop that column."
            )


def _get_text_column(frame: DataFrame, name: str) -> Column:
    """Resolve `name`, which is a column's name or else a path in Spark's syntax."""
    # Spark logs a Java stack trace for a name that it cannot resolve, so this is checked first.
    is_quoted = "`" in name
    if not is_quoted and resolve_dotted_name(name, frame.columns, allow_duplicates=True) is None:
        raise _create_missing_column_error(frame, name)
    column = functions.col(quote_column_name(name) if name in frame.columns else name)
    try:
        data_type = frame.select(column).schema[0].dataType
    except AnalysisException:
        raise _create_missing_column_error(frame, name) from None
    element_type = data_type.elementType if isinstance(data_type, ArrayType) else data_type
    if isinstance(element_type, StructType | MapType):
        raise UserError(f"The column '{name}' is not text. Name a field within it with `text=`.")
    return column


def _create_missing_column_error(frame: DataFrame, name: str) -> UserError:
    return UserError(
        f"The DataFrame has no column '{name}'. {suggest_column(name, frame.columns)} "
        "Name the text column with `text=`."
    )
