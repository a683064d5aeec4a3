"""Copies a table or a DataFrame to Parquet files, which the readers can read."""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.execution.executor import Executor
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import write_parquet
from hopper_spark.storage.readers.column_names import resolve_dotted_name
from hopper_spark.text.columns import convert_values_to_text
from hopper_spark.text.quoting import describe_error

if TYPE_CHECKING:
    import pandas as pd

LIST_CLASSES = (list, tuple, set, np.ndarray)


def snapshot_table(
    source: Source, columns: Sequence[str], executor: Executor, directory: StoragePath
) -> Source:
    """Return a source of files with the rows of `source`. A file source is returned unchanged.

    A table or DataFrame can differ each time it is read, so it is read exactly once.

    Args:
        source: Files, a Spark table, a Spark or pandas DataFrame, or an Arrow table.
        columns: The columns to copy in addition to the source's text, id and `where` columns.
        executor: The job's executor. It must run on Spark for a Spark table or DataFrame.
        directory: Where to write the copy. Its previous content is deleted.

    Raises:
        UserError: The table cannot be read.
    """
    if source.path:
        return source
    directory.delete()
    try:
        if source.table or hasattr(source.frame, "sparkSession"):
            paths = _copy_spark_source(source, columns, executor, directory)
        else:
            paths = [_copy_local_frame(source, columns, directory)]
    except pa.ArrowException as error:
        raise _create_unreadable_table_error(describe_error(error)) from None
    return source.model_copy(
        update={
            "path": tuple(path.uri for path in paths),
            "table": source.table or "DataFrame",
            "format": "parquet",
            "frame": None,
        }
    )


def _copy_spark_source(
    source: Source, columns: Sequence[str], executor: Executor, directory: StoragePath
) -> list[StoragePath]:
    spark_executor = executor.require_spark("The input is a Spark table or DataFrame")
    from pyspark.errors import AnalysisException

    from hopper_spark.execution.spark.dataframe_copy import copy_dataframe

    try:
        frame = spark_executor.session.table(source.table) if source.table else source.frame
        selected_names = _select_columns(source, columns, list(frame.columns))
        return copy_dataframe(spark_executor, frame, selected_names, directory)
    except AnalysisException as error:
        raise _create_unreadable_table_error(str(error)) from None


def _copy_local_frame(
    source: Source, columns: Sequence[str], directory: StoragePath
) -> StoragePath:
    frame = source.frame
    if isinstance(frame, pa.Table):
        table = frame.select(_select_columns(source, columns, frame.column_names))
    else:
        names = _select_columns(source, columns, list(frame.columns))
        table = pa.table({str(name): _convert_series(frame[name], str(name)) for name in names})
    return write_parquet(directory / "table", table).path


def _select_columns[Name: Hashable](
    source: Source, extra_names: Sequence[str], column_names: list[Name]
) -> list[Name]:
    """Return the top-level columns that a reader of `source` may use.

    If no text column matches, all columns are returned, so that the reader's error can list them.
    """

    def find_columns(names: Sequence[str]) -> list[Name]:
        return [
            column_name
            for column_name in column_names
            if any(resolve_dotted_name(name, [str(column_name)]) for name in names)
        ]

    if not find_columns(source.text):
        return column_names
    return find_columns([*source.text, *source.where, source.id or "id", *extra_names])


def _convert_series(series: pd.Series, name: str) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, UnicodeError, OverflowError:  # Such as numbers among strings.
        if not any(isinstance(value, LIST_CLASSES) for value in series):
            return convert_values_to_text(series, name)
    # Each list stays a list, since it may hold labels. Any other value is a list of one item.
    lists = [list(value) if isinstance(value, LIST_CLASSES) else [value] for value in series]
    items = convert_values_to_text(list(chain.from_iterable(lists)), name)
    offsets = np.cumsum([0, *map(len, lists)])
    return pa.LargeListArray.from_arrays(offsets, items, mask=pa.array(series.isna()))


def _create_unreadable_table_error(cause: str) -> UserError:
    return UserError(f"Cannot read the table: {cause.splitlines()[0]}")
