"""The parameters of scoring tasks, and the batches that they read."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa

from hopper_spark.errors import InputFileError
from hopper_spark.execution.external_tokenizer import read_external_tokens
from hopper_spark.kernels.jit import Array
from hopper_spark.limits import MAX_DIRECTORY_NAME_BYTES
from hopper_spark.scoring.output_schema import cast_passthrough_column
from hopper_spark.scoring.policy import RowSelector
from hopper_spark.scoring.sinks.base import WriterFactory
from hopper_spark.scoring.sinks.partitions import find_unwritable_rows
from hopper_spark.settings.data import Source
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import InputSplit, RejectedRow
from hopper_spark.storage.readers.dispatch import InputBatch, read_batches
from hopper_spark.text.columns import TextColumns

UNWRITABLE_PARTITION_REASON = (
    f"the `partition_by` value makes a directory name of over {MAX_DIRECTORY_NAME_BYTES} bytes"
)


@dataclass(frozen=True, kw_only=True)
class ScoringSpec:
    """The parameters that all tasks of a job have in common.

    Attributes:
        model_checksums: The models, in the order of their columns.
        models_directory: Holds a copy of each model's bundle, in a directory named by its checksum.
        min_confidences: The threshold below which each model abstains, if it has one.
        should_compute_keys: Whether the input has a ledger, which needs its row keys.
        isolates_failures: Whether an `InputFileError` is a split's result, and not the task's.
        reject_undecodable_rows: See `ScoringPolicy`.
    """

    source: Source
    model_checksums: list[str]
    models_directory: StoragePath
    top: int | None
    min_confidences: list[float | None]
    generated_schema: pa.Schema
    passthrough_schema: pa.Schema
    row_selector: RowSelector | None
    should_compute_keys: bool
    isolates_failures: bool
    reject_undecodable_rows: bool
    partition_by: str | None
    create_writer: WriterFactory

    @property
    def output_schema(self) -> pa.Schema:
        return pa.schema([*self.generated_schema, *self.passthrough_schema])


@dataclass(frozen=True, kw_only=True)
class ScoringSplit:
    """An input split with the information that a task needs to score it.

    Attributes:
        input_id: The ledger's id of the split's file.
        file_size: The size of that file when the job listed it.
        skipped_rows_path: A file that marks the rows that the output already contains.
        external_token_paths: The split's token file from each external tokenizer.
    """

    input_split: InputSplit
    input_id: int
    file_size: int
    skipped_rows_path: StoragePath | None = None
    external_token_paths: Mapping[TextSettings, StoragePath] = field(default_factory=dict)

    def with_token_file(self, settings: TextSettings, path: StoragePath) -> ScoringSplit:
        return replace(self, external_token_paths={**self.external_token_paths, settings: path})


@dataclass(frozen=True, kw_only=True)
class ScoringBatch:
    """A batch of input rows.

    Attributes:
        passthrough_columns: The kept columns of `rows`, with the output's types.
        external_tokens: The output of each external tokenizer for `rows`.
    """

    rows: InputBatch
    passthrough_columns: list[pa.Array]
    external_tokens: Mapping[TextSettings, TextColumns]

    def __len__(self) -> int:
        return len(self.rows.origins)

    def filter_rows(self, mask: Array) -> ScoringBatch:
        return ScoringBatch(
            rows=self.rows.filter_rows(mask),
            passthrough_columns=[column.filter(mask) for column in self.passthrough_columns],
            external_tokens={
                settings: [column.filter(mask) for column in columns]
                for settings, columns in self.external_tokens.items()
            },
        )


def read_scoring_batches(spec: ScoringSpec, split: ScoringSplit) -> Iterator[ScoringBatch]:
    """Yield the rows of `split`. Every pass that reads it here accepts the same rows."""
    first_row = 0
    for rows in _read_split(spec, split.input_split):
        row_count = len(rows.origins)
        token_paths = split.external_token_paths if row_count else {}
        external_tokens = {
            settings: read_external_tokens(
                path, first_row=first_row, row_count=row_count, field_count=len(rows.texts)
            )
            for settings, path in token_paths.items()
        }
        passthrough_columns = [
            cast_passthrough_column(rows.extra_columns[column.name], column, split.input_split)
            for column in spec.passthrough_schema
        ]
        batch = ScoringBatch(
            rows=rows, passthrough_columns=passthrough_columns, external_tokens=external_tokens
        )
        yield _reject_unwritable_rows(spec, batch)
        first_row += row_count


def read_split_texts(spec: ScoringSpec, input_split: InputSplit) -> Iterator[TextColumns]:
    """Yield the text of the split's accepted rows, for an external tokenizer."""
    with suppress(InputFileError):  # The scoring pass stops at the same batch, and reports it.
        for batch in _read_split(spec, input_split):
            if len(batch.origins):
                yield batch.texts


def _read_split(spec: ScoringSpec, input_split: InputSplit) -> Iterator[InputBatch]:
    return read_batches(
        input_split,
        spec.source,
        spec.passthrough_schema.names,
        is_passthrough=True,
        reject_undecodable=spec.reject_undecodable_rows,
    )


def _reject_unwritable_rows(spec: ScoringSpec, batch: ScoringBatch) -> ScoringBatch:
    if not spec.partition_by or spec.partition_by not in spec.passthrough_schema.names:
        return batch
    values = batch.passthrough_columns[spec.passthrough_schema.names.index(spec.partition_by)]
    is_unwritable = find_unwritable_rows(spec.partition_by, values)
    if not is_unwritable.any():
        return batch
    rejected_rows = [
        RejectedRow(reason=UNWRITABLE_PARTITION_REASON, **origin)
        for origin in batch.rows.origins.filter(is_unwritable).to_pylist()
    ]
    rows = replace(batch.rows, rejected_rows=[*batch.rows.rejected_rows, *rejected_rows])
    return replace(batch, rows=rows).filter_rows(~is_unwritable)
