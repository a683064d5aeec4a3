"""A sample of a file whose columns are not configured, from which `hopper init` infers them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from hopper_spark.settings.data import Source
from hopper_spark.storage.readers.annotations import detect_export, sample_export
from hopper_spark.storage.readers.base import ColumnRequest, InputSplit, RejectedRow
from hopper_spark.storage.readers.csv.header import DEFAULT_DELIMITERS, infer_header
from hopper_spark.storage.readers.decoding import read_blocks
from hopper_spark.storage.readers.dispatch import read_raw_batches
from hopper_spark.storage.readers.json.field_paths import JsonObject
from hopper_spark.storage.readers.json.reader import JSON_FORMATS, read_first_objects
from hopper_spark.storage.readers.workbook.sheet_inference import infer_sheets

MAX_JSON_NESTING_DEPTH = 2
FORMATS_WITH_HEADER = (*DEFAULT_DELIMITERS, "xlsx")


class ColumnSample(NamedTuple):
    """The first rows of a file.

    Attributes:
        columns: The values of each column.
        has_generated_names: Whether the file has no header, so that the names are `column_N`.
        sheet_names: In a workbook, the sheet that was sampled, followed by the others.
        first_rejected_row: The first malformed row, if any.
    """

    columns: dict[str, pa.Array]
    has_generated_names: bool = False
    sheet_names: Sequence[str] = ()
    first_rejected_row: RejectedRow | None = None


def sample_columns(input_split: InputSplit, source: Source) -> ColumnSample:
    """Read the first batch of all columns of a Parquet, CSV, TSV or JSON file, or a sheet."""
    if export := detect_export(input_split, source):
        return ColumnSample(
            columns=sample_export(export, source, read_raw_batches),
            has_generated_names=False,
            sheet_names=[],
            first_rejected_row=None,
        )
    has_header = True
    sheet_names: list[str] = []
    if input_split.format == "parquet":
        with input_split.path.open_random_access() as file:
            names = list(_list_leaf_fields(pq.read_schema(file)))
    elif input_split.format in DEFAULT_DELIMITERS:
        first_block = next(read_blocks(input_split.path, source.encoding), b"")
        names, has_header = infer_header(
            first_block, source, DEFAULT_DELIMITERS[input_split.format]
        )
    elif input_split.format == "xlsx":
        sheets = infer_sheets(input_split.path, source.sheet)
        sheet_names = [sheet.name for sheet in sheets]
        names, has_header = sheets[0].header if sheets else ([], True)
        source = source.model_copy(update={"sheet": next(iter(sheet_names), source.sheet)})
    else:
        names = []
        for row in read_first_objects(input_split, source):
            names += _list_leaf_keys(row, MAX_JSON_NESTING_DEPTH)
    if source.columns and input_split.format in FORMATS_WITH_HEADER:
        names, has_header = list(source.columns), True
    elif not has_header:
        source = source.model_copy(update={"columns": names})
    distinct_names = tuple(dict.fromkeys(filter(None, names)))
    required_names = () if input_split.format in JSON_FORMATS else distinct_names
    request = ColumnRequest(required=required_names, optional=distinct_names)
    raw_batch = next(read_raw_batches(input_split, source, request), None)
    sampled_columns = raw_batch.columns if raw_batch else {}
    return ColumnSample(
        columns={name: sampled_columns[name] for name in names if name in sampled_columns},
        has_generated_names=not has_header,
        sheet_names=sheet_names,
        first_rejected_row=next(iter(raw_batch.rejected_rows), None) if raw_batch else None,
    )


def _list_leaf_fields(fields: pa.Schema | pa.StructType) -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from (f"{field.name}.{name}" for name in _list_leaf_fields(field.type))
        else:
            yield field.name


def _list_leaf_keys(row: JsonObject, max_depth: int) -> Iterator[str]:
    """Yield the dotted names of the scalars and the lists of scalars in `row`."""
    for key, value in row.items():
        if isinstance(value, dict):
            if max_depth > 0:
                yield from (f"{key}.{name}" for name in _list_leaf_keys(value, max_depth - 1))
        elif not isinstance(value, list) or all(isinstance(item, str | int) for item in value):
            yield key
