"""Merges the counts of a job's tasks into the statistics of its record."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from hopper_spark.featurization.drift import RANK_BIN_COUNT, compute_distance, to_proportions
from hopper_spark.inference.bundle import Bundle
from hopper_spark.scoring.request import ScoringRequest
from hopper_spark.scoring.results import (
    ConflictingIds,
    DriftDistances,
    ModelStatistics,
    ScoringResult,
)
from hopper_spark.scoring.worker import PredictionCounts, TaskOutput
from hopper_spark.storage.readers.row_counts import RowCounts

UNKNOWN_WORD_BIN = -1


def create_empty_result(
    request: ScoringRequest, *, output_location: str, record_path: str, start_time: str
) -> ScoringResult:
    """Return the record of a job that has not read any row."""
    first_model, other_models = _compute_all_statistics(request, [])
    return ScoringResult(
        **msgspec.structs.asdict(first_model),
        input_row_count=0,
        scored_count=0,
        rejected_count=0,
        filtered_count=0,
        already_scored_count=0,
        rejection_reasons={},
        other_models=other_models,
        seconds=0.0,
        rows_per_second=0.0,
        failed_files={},
        skipped_files=[],
        conflicting_ids=ConflictingIds(),
        missing_parts=[],
        foreign_parts=[],
        error=None,
        output_directory=output_location,
        record_path=record_path,
        start_time=start_time,
    )


def add_statistics(
    result: ScoringResult,
    request: ScoringRequest,
    outputs: Sequence[TaskOutput],
    row_counts: RowCounts,
) -> ScoringResult:
    """Return `result` with the statistics of the tasks' `outputs`, whose total is `row_counts`."""
    first_model, other_models = _compute_all_statistics(request, outputs)
    return msgspec.structs.replace(
        result,
        **msgspec.structs.asdict(first_model),
        input_row_count=row_counts.accepted_count + row_counts.rejected_count,
        scored_count=row_counts.accepted_count,
        rejected_count=row_counts.rejected_count,
        filtered_count=row_counts.filtered_count,
        already_scored_count=row_counts.already_scored_count,
        rejection_reasons=dict(row_counts.rejection_reasons),
        other_models=other_models,
    )


def _compute_all_statistics(
    request: ScoringRequest, outputs: Sequence[TaskOutput]
) -> tuple[ModelStatistics, dict[str, ModelStatistics]]:
    """Return the statistics of the first model, and those of the remaining models by name."""
    statistics_by_name = {}
    for index, (name, bundle) in enumerate(request.bundles.items()):
        task_counts = [output.prediction_counts[index] for output in outputs]
        statistics_by_name[name] = _compute_model_statistics(
            bundle, request.min_confidences[index], task_counts
        )
    first_model = statistics_by_name.pop(next(iter(request.bundles)))
    return first_model, statistics_by_name


def _compute_model_statistics(
    bundle: Bundle, min_confidence: float | None, task_counts: Sequence[PredictionCounts]
) -> ModelStatistics:
    label_counts = sum((counts.label_counts for counts in task_counts), Counter[str]())
    sorted_counts = dict(label_counts.most_common())
    row_count = sum(counts.row_count for counts in task_counts)
    statistics = ModelStatistics(
        model_checksum=bundle.checksum,
        min_confidence=min_confidence,
        abstained_count=sum(counts.abstained_count for counts in task_counts),
        label_counts=sorted_counts,
        no_label_count=sum(counts.no_label_count for counts in task_counts),
        label_proportions={label: count / row_count for label, count in sorted_counts.items()},
        unknown_token_rate=None,
        reference_unknown_token_rate=None,
        drift=None,
    )
    reference = bundle.manifest.drift_reference
    if not row_count or reference is None:
        return statistics

    histogram = sum((counts.rank_histogram for counts in task_counts), np.zeros(RANK_BIN_COUNT))
    reference_histogram = np.array(reference.rank_histogram)
    reference_counts = np.array(reference.prediction_counts)
    # The reference of a task that can predict no label has a last bin for such rows.
    bin_counts = [label_counts[label] for label in bundle.manifest.labels]
    bin_counts.append(statistics.no_label_count)
    return msgspec.structs.replace(
        statistics,
        unknown_token_rate=float(to_proportions(histogram)[UNKNOWN_WORD_BIN]),
        reference_unknown_token_rate=float(to_proportions(reference_histogram)[UNKNOWN_WORD_BIN]),
        drift=DriftDistances(
            labels=compute_distance(
                np.array(bin_counts[: len(reference_counts)]), reference_counts
            ),
            words=compute_distance(histogram, reference_histogram),
        ),
    )
