"""Collects what `hopper check` needs of a split: a few bytes for each row, and a text sample."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.execution.executor import Executor
from hopper_spark.execution.progress import Progress
from hopper_spark.kernels.jit import Array
from hopper_spark.results.data import ReadCounts, RowLocation, TextLengths
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.sorted_runs import write_sorted_run
from hopper_spark.tasks.label_encoding import VARIANTS_PER_CLASS, ClassIndex, require_class_limit
from hopper_spark.tasks.targets import map_labels
from hopper_spark.training.data.dataset import TEXT_HASH_COLUMN
from hopper_spark.training.data.duplicate_groups import (
    PARTITION_BYTES,
    GroupLookup,
    build_group_lookup,
)
from hopper_spark.training.data.regrouping import (
    count_distinct_by_class,
    find_templated_classes,
    find_templated_rows,
    to_strata,
)
from hopper_spark.training.data.row_hashes import MAX_HASH, WORD_HASH_COLUMN, remix_hashes
from hopper_spark.training.data.split_reader import LabelledInputBatch, SplitCounts, SplitReader
from hopper_spark.training.data.validation import SplitRows, TextSample, join_text_columns

MAX_SAMPLE_BYTES = 16_000_000
NO_LABEL_ID = -1


class SplitStatistics:
    """Accumulates one split in a single pass, in this process.

    Classes are known only after all splits are read, so rows are stored with an id for each variant
    of a label. The sample has the rows whose hash is at most a threshold, which is halved whenever
    the sample exceeds `MAX_SAMPLE_BYTES`.

    Attributes:
        counts: The rows, labels and languages that were read.
        sketch_paths: The files in `directory` from which near-duplicates are found.
        sketch_bytes: Their size in memory.
    """

    def __init__(self, reader: SplitReader, directory: StoragePath) -> None:
        self.counts = SplitCounts()
        self.sketch_paths: list[StoragePath] = []
        self.sketch_bytes = 0
        self._directory = directory
        self._sketch_tables: list[pa.Table] = []
        self._reader = reader
        self._label_ids: dict[str, int] = {}
        self._row_tables: list[pa.Table] = []  # Columns: the two hashes, label_id, length.
        self._sample_tables: list[pa.Table] = []  # Those of a row table, hash and text.
        self._sample_bytes = 0
        self._max_sample_hash = MAX_HASH

    def read_input_splits(self, input_splits: list[InputSplit], progress: Progress) -> None:
        """Add all rows of `input_splits`."""
        with progress.track_step(f"read {self._reader.split_name}", len(input_splits)) as step:
            for completed_count, input_split in enumerate(input_splits, 1):
                for batch in self._reader.read_labelled_batches(input_split, self.counts):
                    with attribute_errors_to(input_split.path):
                        self._add_batch(batch)
                step.advance_to(completed_count)
        self._flush_sketches()

    def to_split_rows(
        self,
        class_index: ClassIndex,
        read_counts: ReadCounts,
        executor: Executor,
        look_up_joint_groups: GroupLookup | None,
    ) -> SplitRows:
        """Return the input of `check_splits`, with label ids replaced by class indices."""
        class_by_label = class_index.class_by_label
        # A variant that only ever repeats another one in its row has an id, but no class.
        class_by_label_id = np.array(
            [class_by_label.get(label, NO_LABEL_ID) for label in self._label_ids], np.int32
        )
        rows = pa.concat_tables(self._row_tables)
        sample = pa.concat_tables(self._sample_tables)
        percentiles = np.percentile(rows["length"].to_numpy(), [0, 50, 99, 100])
        shortest, median, p99, longest = percentiles.astype(int).tolist()
        first_malformed = None
        if rejected_row := self.counts.rows.first_malformed:
            first_malformed = RowLocation(file=rejected_row.file, position=rejected_row.position)
        look_up_groups = build_group_lookup(
            self.sketch_paths, self.sketch_bytes, executor, self._directory / "groups"
        )
        classes = map_labels(rows["label_id"], class_by_label_id)
        text_hashes = rows[TEXT_HASH_COLUMN].to_numpy()
        word_hashes = rows[WORD_HASH_COLUMN].to_numpy()
        group_hashes = look_up_groups(word_hashes)
        class_count = len(class_index.all_labels)
        strata = to_strata(classes, class_count)
        is_templated = find_templated_classes(
            count_distinct_by_class(group_hashes, strata, class_count + 1),
            count_distinct_by_class(text_hashes, strata, class_count + 1),
        )
        return SplitRows(
            text_hashes=text_hashes,
            group_hashes=np.where(
                find_templated_rows(is_templated, strata), text_hashes, group_hashes
            ),
            joint_group_hashes=look_up_joint_groups(word_hashes) if look_up_joint_groups else None,
            classes=classes,
            sample=_create_text_sample(sample, class_by_label_id, is_templated, look_up_groups),
            read_counts=read_counts,
            rejection_reasons=dict(self.counts.rows.rejection_reasons.most_common()),
            first_malformed=first_malformed,
            languages=dict(self.counts.languages.most_common()),
            lengths=TextLengths(shortest=shortest, median=median, p99=p99, longest=longest),
        )

    def _add_batch(self, batch: LabelledInputBatch) -> None:
        batch_label_ids = [self._assign_label_id(label) for label in batch.labels.labels]
        label_column = self._reader.source.label_column
        require_class_limit(len(self._label_ids) // VARIANTS_PER_CLASS, label_column)
        label_ids = batch.labels.to_class_column(batch_label_ids)
        is_labelled = batch.labels.is_labelled

        texts = join_text_columns(batch.rows.texts)
        lengths = pc.utf8_length(texts).cast(pa.int32())
        rows = batch.grouping_columns.select([TEXT_HASH_COLUMN, WORD_HASH_COLUMN])
        rows = rows.append_column("label_id", label_ids).append_column("length", lengths)
        self._row_tables.append(rows.filter(is_labelled))
        sample_hashes = pa.array(remix_hashes(rows[TEXT_HASH_COLUMN].to_numpy()))
        candidates = rows.append_column("hash", sample_hashes).append_column("text", texts)
        self._add_to_sample(candidates.filter(is_labelled))
        self._sketch_tables.append(batch.grouping_columns.filter(is_labelled))
        self.sketch_bytes += self._sketch_tables[-1].nbytes
        if self.sketch_bytes > (len(self.sketch_paths) + 1) * PARTITION_BYTES:
            self._flush_sketches()

    def _flush_sketches(self) -> None:
        if self._sketch_tables:
            path = self._directory / f"{len(self.sketch_paths)}.parquet"
            table = pa.concat_tables(self._sketch_tables)
            self.sketch_paths.append(write_sorted_run(path, table, WORD_HASH_COLUMN))
            self._sketch_tables.clear()

    def _assign_label_id(self, label: str | None) -> int:
        if label is None:
            return NO_LABEL_ID
        return self._label_ids.setdefault(label, len(self._label_ids))

    def _add_to_sample(self, candidates: pa.Table) -> None:
        self._sample_tables.append(self._filter_sample(candidates))
        self._sample_bytes += self._sample_tables[-1].nbytes
        while self._sample_bytes > MAX_SAMPLE_BYTES:
            self._max_sample_hash //= 2
            sample = self._filter_sample(pa.concat_tables(self._sample_tables))
            self._sample_tables = [sample]
            self._sample_bytes = sample.nbytes

    def _filter_sample(self, table: pa.Table) -> pa.Table:
        return table.filter(table["hash"].to_numpy() <= np.uint64(self._max_sample_hash))


def _create_text_sample(
    sample: pa.Table, class_by_label_id: Array, is_templated: Array, look_up_groups: GroupLookup
) -> TextSample:
    """Return the sampled rows with the group hashes that a run would give them."""
    classes = map_labels(sample["label_id"], class_by_label_id)
    text_hashes = sample[TEXT_HASH_COLUMN].to_numpy()
    group_hashes = look_up_groups(sample[WORD_HASH_COLUMN].to_numpy())
    strata = to_strata(classes, len(is_templated) - 1)
    hashes = np.where(find_templated_rows(is_templated, strata), text_hashes, group_hashes)
    return TextSample(hashes=hashes, classes=classes, texts=sample["text"])
