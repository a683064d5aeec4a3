"""The columns of scored output, which must not change between jobs that add to one output.

Generated columns are the id, each model's predictions, a row selector's columns, and the partition
column that stands for a list of predicted labels. Passthrough columns are copied from the input, as
`keep` and `partition_by` request.
"""

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.errors import InputFileError, UserError
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.predictor import get_output_schema
from hopper_spark.scoring.portable_types import cast_column, to_portable_type
from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.dispatch import read_batches

ID_COLUMN = "id"
MODEL_COLUMN = "model"
PREDICTION_COLUMN = "prediction"
FIRST_LABEL_COLUMN = "first_label"


class OutputLayout(msgspec.Struct, frozen=True, kw_only=True):
    """The properties that all files of one output must have in common. The ledger stores them.

    Attributes:
        min_confidence: The option of that name, or 0 if it was omitted. The thresholds in bundles
            are not part of the layout: like the weights, they change with each promotion.
        disables_abstention: The option was an explicit 0.
        label_list_columns: The prediction columns of the multi-label models.
    """

    columns: list[str]  # Sorted by name.
    top: int | None
    partition_by: str | None
    min_confidence: float | None = None  # Format 2 does not record it.
    disables_abstention: bool = False
    label_list_columns: list[str] = []

    @property
    def explicit_min_confidence(self) -> float | None:
        """The option `min_confidence`, or None if it was omitted."""
        return 0.0 if self.disables_abstention else self.min_confidence or None


def build_generated_schema(
    bundles: Mapping[str, Bundle], settings: ScoreSettings, extra_fields: Sequence[pa.Field]
) -> pa.Schema:
    """Return the generated columns. Those of each model but the first start with its name."""
    fields = [pa.field(ID_COLUMN, pa.string())]
    for index, (name, bundle) in enumerate(bundles.items()):
        prefix = f"{name}_" if index else ""
        model_fields = get_output_schema(bundle, settings.top)
        model_fields = model_fields.append(pa.field(MODEL_COLUMN, pa.string()))
        fields += [field.with_name(prefix + field.name) for field in model_fields]
    schema = pa.schema([*fields, *extra_fields])
    partition_column = get_partition_column(schema, settings.partition_by)
    if partition_column == settings.partition_by:
        return schema
    return schema.append(pa.field(partition_column, pa.string()))


def get_label_list_columns(generated_schema: pa.Schema) -> list[str]:
    """Return the names of the prediction columns that hold lists of labels, sorted."""
    return sorted(
        field.name
        for field in generated_schema
        if field.name.endswith(PREDICTION_COLUMN) and pa.types.is_list(field.type)
    )


def get_partition_column(generated_schema: pa.Schema, partition_by: str | None) -> str | None:
    """Return the column whose values name the partition directories.

    A row is in one directory, so a list of predicted labels is represented by its first label.
    """
    if partition_by in get_label_list_columns(generated_schema):
        return partition_by.removesuffix(PREDICTION_COLUMN) + FIRST_LABEL_COLUMN
    return partition_by


def get_first_labels(label_lists: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the first label of each list, or null for an empty list."""
    non_empty_lists = pc.if_else(pc.equal(pc.list_value_length(label_lists), 0), None, label_lists)
    return pc.list_element(non_empty_lists, 0)


def get_passthrough_columns(
    generated_schema: pa.Schema, source: Source, settings: ScoreSettings
) -> list[str]:
    """Return the names of the input columns that are copied to the output.

    Raises:
        UserError: `partition_by` names an unsuitable generated column, or two output columns
            would have the same name, ignoring case as Spark does.
    """
    names = list(settings.keep)
    partition_by = settings.partition_by
    if partition_by and partition_by not in generated_schema.names:
        names.append(partition_by)
    elif partition_by and not partition_by.endswith((PREDICTION_COLUMN, MODEL_COLUMN)):
        raise UserError(
            f"Cannot partition by '{partition_by}'. Set `partition_by` (--partition-by) to "
            "`prediction` or to a column of the input."
        )
    names = list(dict.fromkeys(names))
    if (source.id or ID_COLUMN).casefold() == ID_COLUMN:  # The generated column has these values.
        names = [name for name in names if name.casefold() != ID_COLUMN]
    name_counts = Counter(name.casefold() for name in [*generated_schema.names, *names])
    for name, count in name_counts.items():
        if count > 1:
            raise UserError(
                f"The output would have two columns named '{name}'. "
                "Remove it from `keep` (--keep), or rename it in the input."
            )
    return names


def create_layout(
    generated_schema: pa.Schema, passthrough_columns: Sequence[str], settings: ScoreSettings
) -> OutputLayout:
    return OutputLayout(
        columns=sorted([*generated_schema.names, *passthrough_columns]),
        top=settings.top,
        partition_by=settings.partition_by,
        min_confidence=settings.min_confidence or 0.0,
        disables_abstention=settings.min_confidence == 0,
        label_list_columns=get_label_list_columns(generated_schema),
    )


def infer_passthrough_schema(
    input_splits: Iterable[InputSplit], source: Source, columns: Sequence[str]
) -> pa.Schema | None:
    """Return Spark-readable types for `columns` from the first batch, or None if there is none."""
    for input_split in input_splits:
        for batch in read_batches(input_split, source, columns, is_passthrough=True):
            return pa.schema(
                {name: to_portable_type(batch.extra_columns[name].type) for name in columns}
            )
    return None


def encode_schema(schema: pa.Schema) -> str:
    """Return `schema` as a Base64-encoded Arrow IPC message."""
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(encoded_schema: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema)))


def cast_passthrough_column(values: pa.Array, field: pa.Field, input_split: InputSplit) -> pa.Array:
    """Cast `values`, read from `input_split`, to the output's type. Timestamps may be truncated."""
    try:
        return cast_column(values, field.type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError:
        raise InputFileError(
            input_split.path.uri,
            f"{input_split.path}: the kept column '{field.name}' is {values.type} here and "
            f"{field.type} in an earlier file. Score these files to separate outputs, or remove "
            "the column from `keep` (--keep).",
        ) from None
