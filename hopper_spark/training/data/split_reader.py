"""Reads a split's rows and counts their labels and languages, for `prepare` and `check` alike."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.config.run_config import RunConfig
from hopper_spark.errors import UserError
from hopper_spark.execution.executor import Executor
from hopper_spark.execution.table_snapshot import snapshot_table
from hopper_spark.kernels.jit import Array
from hopper_spark.results.data import ReadCounts
from hopper_spark.settings.data import DataSettings, Holdout, Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.dispatch import InputBatch, read_batches
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.rejected_rows import RejectedRowWriter
from hopper_spark.storage.readers.row_counts import RowCounts, sum_row_counts
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.label_encoding import (
    ClassIndex,
    EncodedLabels,
    LabelNames,
    SeveralLabelsError,
    build_class_index,
    get_class_key,
    require_class_limit,
)
from hopper_spark.tasks.label_separators import reject_delimited_labels
from hopper_spark.training.data.dataset import TEXT_HASH_COLUMN
from hopper_spark.training.data.holdout import compute_split_hashes
from hopper_spark.training.data.row_hashes import compute_grouping_columns

LANGUAGE_COLUMNS = ("lang", "language")
MAX_LANGUAGE_CODE_LENGTH = 19


@dataclass(kw_only=True)
class SplitCounts:
    """A mutable accumulator of what a `SplitReader` has read.

    Attributes:
        rows: The accepted, filtered and rejected rows.
        labelled_count: The number of accepted rows that are labelled.
        has_several_labels: Reading stopped at a row with several labels, which changes the task.
        labels: The number of accepted rows for each variant of each label.
        languages: The number of accepted rows for each language code.
    """

    rows: RowCounts = field(default_factory=RowCounts)
    labelled_count: int = 0
    has_several_labels: bool = False
    labels: Counter[str] = field(default_factory=Counter)
    languages: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, kw_only=True)
class LabelledInputBatch:
    """A non-empty batch with each row's label and hashes. A row's label may be None."""

    rows: InputBatch
    labels: EncodedLabels
    grouping_columns: pa.Table
    split_hashes: Array


@dataclass(frozen=True, kw_only=True)
class SplitReader:
    """Reads the source of one split. It is sent to the executors.

    Attributes:
        source: A source of files. A table is first copied with `snapshot_sources`.
        task: Determines how rows are labelled.
        infers_task: Whether the labels of this source may still imply another task.
        holdout: The holdout settings, if validation rows are held out from this source.
    """

    split_name: str
    source: Source
    task: Task
    infers_task: bool
    label_names: LabelNames
    holdout: Holdout | None

    def read_labelled_batches(
        self,
        input_split: InputSplit,
        counts: SplitCounts,
        rejected_writer: RejectedRowWriter | None = None,
    ) -> Iterator[LabelledInputBatch]:
        """Yield the accepted rows of `input_split`, and add all its rows to `counts`.

        Raises:
            InputFileError: The file is unreadable, has too many classes, or has an invalid time.
        """
        extra_columns = self.task.get_label_columns(self.split_name, self.source)
        if self.holdout:
            extra_columns = [*extra_columns, *self.holdout.columns]
        for batch in read_batches(input_split, self.source, extra_columns, LANGUAGE_COLUMNS):
            counts.rows.add_batch(batch)
            if rejected_writer:
                rejected_writer.write_rows(batch.rejected_rows)
            if len(batch.origins):
                with attribute_errors_to(input_split.path):
                    try:
                        labelled_batch = self._label_batch(batch)
                    except SeveralLabelsError:
                        if not self.infers_task:
                            raise
                        counts.has_several_labels = True
                        return
                    counts.labelled_count += int(labelled_batch.labels.is_labelled.sum())
                    self._count_labels(labelled_batch.labels, counts.labels)
                    counts.languages += _count_languages(batch)
                yield labelled_batch

    def summarize_counts(self, counts: SplitCounts) -> ReadCounts:
        """Return the row counts of the entire source.

        Raises:
            UserError: The source has too many malformed rows, or no labelled row.
        """
        rows = counts.rows
        rows.require_valid(f"data.{self.split_name}", self.source.max_rejected)
        labelled_count = counts.labelled_count
        if not labelled_count:
            raise UserError(f"data.{self.split_name} {self._explain_missing_rows(rows)}.")
        return ReadCounts(
            labelled_count=labelled_count,
            unlabelled_count=rows.accepted_count - labelled_count,
            filtered_count=rows.filtered_count,
            rejected_count=rows.rejected_count,
        )

    def _label_batch(self, batch: InputBatch) -> LabelledInputBatch:
        labels = self.task.encode_labels(
            split_name=self.split_name,
            texts=batch.texts,
            columns=batch.extra_columns,
            source=self.source,
            label_names=self.label_names,
        )
        grouping_columns = compute_grouping_columns(batch.texts)
        text_hashes = grouping_columns[TEXT_HASH_COLUMN].to_numpy()
        return LabelledInputBatch(
            rows=batch,
            labels=labels,
            grouping_columns=grouping_columns,
            split_hashes=compute_split_hashes(text_hashes, batch.extra_columns, self.holdout),
        )

    def _count_labels(self, labels: EncodedLabels, label_counts: Counter[str]) -> None:
        previous_variant_count = len(label_counts)
        row_counts = np.bincount(labels.indices, minlength=len(labels.labels)).tolist()
        for label, row_count in zip(labels.labels, row_counts, strict=True):
            if label is not None and row_count:
                label_counts[label] += row_count
        if len(label_counts) > previous_variant_count:
            class_keys = {get_class_key(label) for label in label_counts}
            require_class_limit(len(class_keys), self.source.label_column)

    def _explain_missing_rows(self, rows: RowCounts) -> str:
        if rows.accepted_count:
            return f"has no labels in the column '{self.source.label_column}'. Check `data.label`"
        if rows.filtered_count:
            return f"has {rows.filtered_count:,} rows, but none passes the filter. Check `where`"
        return "has no rows. Check its path"


def snapshot_sources(
    data: DataSettings, executor: Executor, directory: StoragePath
) -> dict[str, Source]:
    """Return each split's source, after copying tables and DataFrames to files in `directory`."""
    sources = {}
    for split_name, source in data.get_sources().items():
        columns = [*source.label_columns, *data.holdout.columns, *LANGUAGE_COLUMNS]
        sources[split_name] = snapshot_table(source, columns, executor, directory / split_name)
    return sources


def create_split_readers(
    sources: Mapping[str, Source], config: RunConfig, task: Task, storage: StorageSettings
) -> dict[str, SplitReader]:
    """Return each split's reader. `train` has a holdout, unless `validation` is a source."""
    has_holdout = "validation" not in sources
    return {
        split_name: SplitReader(
            split_name=split_name,
            source=source,
            task=task,
            infers_task=config.infers_task and split_name == "train",
            label_names=task.read_label_names(source, storage),
            holdout=config.data.holdout if has_holdout and split_name == "train" else None,
        )
        for split_name, source in sources.items()
    }


def sum_split_counts(partial_counts: Iterable[SplitCounts]) -> SplitCounts:
    """Add up the counts of the tasks that read one split."""
    total = SplitCounts()
    for counts in partial_counts:
        total.rows = sum_row_counts([total.rows, counts.rows])
        total.labelled_count += counts.labelled_count
        total.has_several_labels |= counts.has_several_labels
        total.labels += counts.labels
        total.languages += counts.languages
    return total


def summarize_splits(
    readers: Mapping[str, SplitReader], counts_by_split: Mapping[str, SplitCounts]
) -> tuple[dict[str, ReadCounts], ClassIndex]:
    """Return each split's row counts, and the classes of all splits.

    Raises:
        UserError: A split is unusable, or the labels do not suit the task.
        SeveralLabelsError: A training row has several labels, and the config names no task.
    """
    train_reader = readers["train"]
    if counts_by_split["train"].has_several_labels:
        raise SeveralLabelsError.from_column(train_reader.source.label_column)
    if train_reader.infers_task:
        reject_delimited_labels(counts_by_split["train"].labels, train_reader.source.label_column)
    read_counts = {
        split_name: readers[split_name].summarize_counts(counts)
        for split_name, counts in counts_by_split.items()
    }
    _reject_shifted_label_names(train_reader, counts_by_split["train"].labels)
    label_counts = {split_name: counts.labels for split_name, counts in counts_by_split.items()}
    train_reader.task.require_usable_labels(label_counts)
    return read_counts, build_class_index(label_counts, train_reader.source.label_column)


def _reject_shifted_label_names(reader: SplitReader, label_counts: Counter[str]) -> None:
    """Raise a `UserError` if a file names the labels from 0, and the rows count them from 1."""
    names = reader.label_names
    name_count = len(names)
    if not isinstance(reader.source.label_names, str) or "0" not in names:
        return
    is_numbered = names.keys() == set(map(str, range(name_count)))
    if is_numbered and label_counts[str(name_count)] and not label_counts[names["0"].strip()]:
        raise UserError(
            f"`label_names` names the labels 0 to {name_count - 1}, but data.train has the label "
            f"{name_count} and not 0. Start each line of {reader.source.label_names} with its "
            "label and a tab."
        )


def _count_languages(batch: InputBatch) -> Counter[str]:
    """Count the values of the first language column. Values that cannot be codes are ignored."""
    language_counts: Counter[str] = Counter()
    for column_name in LANGUAGE_COLUMNS:
        column = batch.extra_columns.get(column_name)
        if column is None or pa.types.is_nested(column.type):
            continue
        for value_count in pc.value_counts(column.drop_null()).to_pylist():
            code = str(value_count["values"])
            if len(code) <= MAX_LANGUAGE_CODE_LENGTH:
                language_counts[code] = value_count["counts"]
        break
    return language_counts
