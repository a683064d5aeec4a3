"""The tasks of a scoring job. Each reads a few input splits and stages its output in the sink."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import InputFileError
from hopper_spark.featurization.drift import RANK_BIN_COUNT
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.inference.bundle_store import read_bundle
from hopper_spark.inference.predictor import Predictor, get_cached_predictor
from hopper_spark.kernels.jit import Array
from hopper_spark.scoring.incremental.ledger import OutputSegment
from hopper_spark.scoring.incremental.row_keys import InputFingerprint, RowKeyTracker
from hopper_spark.scoring.output_schema import (
    PREDICTION_COLUMN,
    get_first_labels,
    get_label_list_columns,
)
from hopper_spark.scoring.sinks.base import STAGED_SUFFIX, SinkWriter
from hopper_spark.scoring.task_input import (
    ScoringBatch,
    ScoringSpec,
    ScoringSplit,
    read_scoring_batches,
)
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.incomplete_files import compute_tail_checksum
from hopper_spark.storage.readers.row_counts import RowCounts
from hopper_spark.tasks.targets import has_label_lists
from hopper_spark.text.columns import BATCH_BYTES


@dataclass(kw_only=True)
class PredictionCounts:
    """An accumulator for one model. `ModelStatistics` describes the counts."""

    row_count: int = 0
    label_counts: Counter[str] = field(default_factory=Counter)
    no_label_count: int = 0
    abstained_count: int = 0
    rank_histogram: Array = field(default_factory=partial(np.zeros, RANK_BIN_COUNT))

    def add_predictions(self, predicted: pa.ChunkedArray, accepted: pa.ChunkedArray) -> None:
        """Count a batch from its prediction column before and after `apply_min_confidence`."""
        labels = pc.list_flatten(predicted) if has_label_lists(predicted) else predicted
        for entry in pc.value_counts(labels).to_pylist():
            self.label_counts[entry["values"]] += entry["counts"]
        predicted_counts = _count_labels_by_row(predicted)
        self.row_count += len(predicted)
        self.no_label_count += int((predicted_counts == 0).sum())
        self.abstained_count += int((_count_labels_by_row(accepted) < predicted_counts).sum())


def _count_labels_by_row(predictions: pa.ChunkedArray) -> Array:
    if has_label_lists(predictions):
        return np.asarray(pc.list_value_length(predictions).fill_null(0))
    return np.asarray(predictions.is_valid())


@dataclass(frozen=True, kw_only=True)
class SplitResult:
    """What a task read from `split`. If `error` is set, the counts are incomplete."""

    split: ScoringSplit
    fingerprint: InputFingerprint
    row_counts: RowCounts
    error: InputFileError | None


@dataclass(frozen=True, kw_only=True)
class TaskOutput:
    """The files that a task staged, and its results.

    Attributes:
        split_results: One element for each split, in order.
        prediction_counts: One element for each model, unless the task only computed row keys.
    """

    segments: list[OutputSegment]
    split_results: list[SplitResult]
    prediction_counts: list[PredictionCounts]


def compute_row_keys(spec: ScoringSpec, splits: Sequence[ScoringSplit]) -> TaskOutput:
    """Stage the row keys of `splits`, without loading a model."""
    with spec.create_writer() as writer:
        results = [_process_split(spec, split, writer, scorer=None) for split in splits]
        segments = writer.finish_writing()
    return TaskOutput(segments=segments, split_results=results, prediction_counts=[])


def score_splits(spec: ScoringSpec, splits: Sequence[ScoringSplit]) -> TaskOutput:
    """Stage the scored rows, the rejected rows and the row keys of `splits`."""
    scorer = _BatchScorer(spec)
    with spec.create_writer() as writer:
        results = [_process_split(spec, split, writer, scorer) for split in splits]
        segments = writer.finish_writing()
    return TaskOutput(
        segments=segments, split_results=results, prediction_counts=scorer.prediction_counts
    )


def _process_split(
    spec: ScoringSpec, split: ScoringSplit, writer: SinkWriter, scorer: _BatchScorer | None
) -> SplitResult:
    """Stage the keys of `split`, and also its rows if there is a `scorer`."""
    row_counts = RowCounts()
    fingerprint = InputFingerprint()
    error = None
    try:
        key_tracker = _create_key_tracker(split) if spec.should_compute_keys else None
        for batch in read_scoring_batches(spec, split):
            if key_tracker is not None:
                keys = key_tracker.add_batch(batch.rows, batch.passthrough_columns)
                writer.write_row_keys(keys.to_table(), split.input_id)
                fingerprint = key_tracker.fingerprint
                if not keys.is_scored.all():
                    batch = batch.filter_rows(keys.is_scored)
                    row_counts.already_scored_count += keys.row_count - len(batch)
            row_counts.add_batch(batch.rows)
            if scorer is None:
                continue
            writer.write_rejected_rows(batch.rows.rejected_rows, split.input_id)
            table = scorer.score_batch(batch)
            if table is not None and len(table):
                writer.write_rows(table, split.input_id)
    except InputFileError as file_error:
        if not spec.isolates_failures:
            raise
        error = file_error.with_traceback(None)  # Its frames hold the last batch.
    return SplitResult(split=split, fingerprint=fingerprint, row_counts=row_counts, error=error)


def _create_key_tracker(split: ScoringSplit) -> RowKeyTracker:
    with attribute_errors_to(split.input_split.name):
        tail_checksum = compute_tail_checksum(split.input_split, split.file_size)
    return RowKeyTracker(split.skipped_rows_path, tail_checksum)


class _BatchScorer:
    """Scores the batches of one task, and counts their predictions."""

    def __init__(self, spec: ScoringSpec) -> None:
        self._spec = spec
        self._output_schema = spec.output_schema
        self._has_first_label = spec.partition_by in get_label_list_columns(spec.generated_schema)
        self._predictors = [_load_predictor(spec, checksum) for checksum in spec.model_checksums]
        self.prediction_counts = [PredictionCounts() for _ in self._predictors]

    def score_batch(self, batch: ScoringBatch) -> pa.Table | None:
        """Return the output rows for `batch`, or None if no row reaches the models."""
        if not len(batch):
            return None
        row_selector = self._spec.row_selector
        if row_selector is None:
            return self._build_output_table(batch, [])
        selection = row_selector.select_input_rows(batch.rows.texts)
        if not selection.mask.any():
            return None
        table = self._build_output_table(batch.filter_rows(selection.mask), selection.extra_columns)
        return row_selector.filter_output_rows(table)

    def _build_output_table(
        self, batch: ScoringBatch, selector_columns: list[pa.Array]
    ) -> pa.Table:
        ids = batch.rows.origins["id"].cast(pa.string())
        model_columns = self._predict_columns(TextBatch(batch.rows.texts, batch.external_tokens))
        columns = [ids, *model_columns, *selector_columns]
        if self._has_first_label:
            column_index = self._output_schema.get_field_index(self._spec.partition_by)
            columns.append(get_first_labels(columns[column_index]))
        return pa.table([*columns, *batch.passthrough_columns], self._output_schema)

    def _predict_columns(self, texts: TextBatch) -> list[pa.Array]:
        """Return the columns of all models, and count their predictions."""
        columns = []
        for predictor, table, checksum, min_confidence, counts in zip(
            self._predictors,
            self._run_models(texts),
            self._spec.model_checksums,
            self._spec.min_confidences,
            self.prediction_counts,
            strict=True,
        ):
            predictions = predictor.decision_rule.apply_min_confidence(table, min_confidence)
            counts.add_predictions(table[PREDICTION_COLUMN], predictions[PREDICTION_COLUMN])
            columns += [*predictions.columns, pa.repeat(checksum, len(predictions))]
        return columns

    def _run_models(self, texts: TextBatch) -> list[pa.Table]:
        """Return each model's predictions. Models with equal text settings share the tokens."""
        batches_by_model: list[list[pa.RecordBatch]] = [[] for _ in self._predictors]
        chunks = texts.slice_by_bytes(BATCH_BYTES)
        while chunks:
            chunk = chunks.pop(0)  # Dropping the reference frees its tokens.
            for predictor, min_confidence, batches, counts in zip(
                self._predictors,
                self._spec.min_confidences,
                batches_by_model,
                self.prediction_counts,
                strict=True,
            ):
                batches.append(
                    predictor.predict_batch(
                        chunk, self._spec.top, with_evidence=bool(min_confidence)
                    )
                )
                if predictor.word_histogram is not None:
                    tokens = chunk.get_tokens(predictor.scorer.text)
                    counts.rank_histogram += predictor.word_histogram.count_tokens(tokens)
        return [pa.Table.from_batches(batches) for batches in batches_by_model]


def _load_predictor(spec: ScoringSpec, checksum: str) -> Predictor:
    load_bundle = partial(read_bundle, spec.models_directory / checksum, suffix=STAGED_SUFFIX)
    return get_cached_predictor(checksum, load_bundle, min_capacity=len(spec.model_checksums))
