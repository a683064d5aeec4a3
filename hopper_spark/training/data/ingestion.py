"""The first round of tasks of the `prepared` stage: read rows, and sort them by word hash."""

from dataclasses import dataclass, field

import pyarrow as pa

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.rejected_rows import RejectedRowWriter
from hopper_spark.storage.sorted_runs import write_sorted_run
from hopper_spark.storage.token_shards import TEXT_COLUMN_PREFIX
from hopper_spark.training.data.dataset import LABEL_COLUMN, SPLIT_HASH_COLUMN
from hopper_spark.training.data.row_hashes import SKETCH_COLUMN, WORD_HASH_COLUMN
from hopper_spark.training.data.split_reader import LabelledInputBatch, SplitCounts, SplitReader

MAX_BUFFER_BYTES = 64_000_000
TEXT_OVERHEAD_BYTES = 24  # Added for each text, so that very short texts also fill a shard.


@dataclass(frozen=True, kw_only=True)
class IngestionTask:
    """Consecutive input splits of one source, and where the task writes its output."""

    reader: SplitReader
    input_splits: list[InputSplit]
    scratch_directory: StoragePath
    rejected_path: StoragePath


@dataclass(kw_only=True)
class IngestionResult:
    """What one task has read and written.

    Attributes:
        run_paths: The files of labelled rows, each sorted by word hash.
        text_bytes: The approximate in-memory size of those rows' texts.
        column_names: The columns of those files, except the sketch.
    """

    split_name: str
    counts: SplitCounts = field(default_factory=SplitCounts)
    run_paths: list[StoragePath] = field(default_factory=list)
    text_bytes: int = 0
    column_names: list[str] = field(default_factory=list)


def ingest_rows(task: IngestionTask) -> IngestionResult:
    """Write the task's labelled rows as sorted runs, and its rejected rows as JSON lines."""
    reader = task.reader
    result = IngestionResult(split_name=reader.split_name)
    buffer: list[pa.Table] = []
    buffer_bytes = 0
    with RejectedRowWriter(task.rejected_path) as rejected_writer:
        for input_split in task.input_splits:
            for batch in reader.read_labelled_batches(input_split, result.counts, rejected_writer):
                table = _create_labelled_table(batch)
                result.text_bytes += _estimate_text_bytes(table)
                result.column_names = table.drop_columns(SKETCH_COLUMN).column_names
                buffer.append(table)
                buffer_bytes += table.nbytes
                if buffer_bytes > MAX_BUFFER_BYTES:
                    _flush_buffer(buffer, task.scratch_directory, result.run_paths)
                    buffer_bytes = 0
    if buffer:
        _flush_buffer(buffer, task.scratch_directory, result.run_paths)
    return result


def _create_labelled_table(batch: LabelledInputBatch) -> pa.Table:
    """Return the rows that have a label, with their origins, texts and hashes."""
    origins = batch.rows.origins
    columns = dict(zip(origins.column_names, origins.columns, strict=True))
    for index, texts in enumerate(batch.rows.texts):
        columns[f"{TEXT_COLUMN_PREFIX}{index}"] = texts
    columns[LABEL_COLUMN] = batch.labels.to_name_column()
    for name in batch.grouping_columns.column_names:
        columns[name] = batch.grouping_columns[name]
    columns[SPLIT_HASH_COLUMN] = batch.split_hashes
    table = pa.table(columns)
    if table[LABEL_COLUMN].null_count:
        return table.filter(table[LABEL_COLUMN].is_valid())
    return table


def _estimate_text_bytes(table: pa.Table) -> int:
    return sum(
        table[name].nbytes + TEXT_OVERHEAD_BYTES * len(table)
        for name in table.column_names
        if name.startswith(TEXT_COLUMN_PREFIX)
    )


def _flush_buffer(
    buffer: list[pa.Table], directory: StoragePath, run_paths: list[StoragePath]
) -> None:
    """Write `buffer` as the next sorted run, append its path to `run_paths`, and empty it."""
    path = directory / f"run-{len(run_paths)}.parquet"
    run_paths.append(write_sorted_run(path, pa.concat_tables(buffer), WORD_HASH_COLUMN))
    buffer.clear()
