"""The multi-label task: a row has any number of labels, and each label has a threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.abstention import Abstention, fit_abstention
from hopper_spark.tasks.base import (
    CalibrationData,
    FittedDecision,
    ScoredSplit,
    Task,
    TaskSettings,
)
from hopper_spark.tasks.decision import EVIDENCE_FIELD, DecisionParameters
from hopper_spark.tasks.label_calibration_fitting import fit_label_decisions
from hopper_spark.tasks.label_decision import MultilabelRule
from hopper_spark.tasks.label_intervals import compute_label_interval
from hopper_spark.tasks.label_lists import get_class_key
from hopper_spark.tasks.label_metrics import MultilabelAccumulator
from hopper_spark.tasks.label_outcomes import compute_best_metric, count_label_outcomes
from hopper_spark.tasks.metrics import SplitMetrics
from hopper_spark.tasks.score_files import read_score_files
from hopper_spark.tasks.targets import LabelColumn, to_label_lists, to_targets
from hopper_spark.text.quoting import quote_value

MAX_EVALUATION_CELLS = 4_000_000  # Rows times labels, in one batch of dense matrices.

# With more labels, a run trains fewer default models, and an SVM tries fewer values of C.
MANY_LABEL_COUNT = 200


@dataclass(frozen=True, kw_only=True)
class MultilabelTask(Task):
    """Classification into sets of labels. `metric` is `macro_f1`, `micro_f1` or `accuracy`."""

    name = "multilabel"
    has_training_labels = True
    has_label_sets = True
    decision_rule_class = MultilabelRule
    accumulator_class = MultilabelAccumulator
    evaluation_top = 1

    metric: str

    @classmethod
    def from_settings(cls, settings: TaskSettings, storage: StorageSettings) -> Self:
        return cls(metric=settings.metric)

    @property
    def ranking_metric(self) -> str:
        return self.metric

    @classmethod
    def count_outcomes(cls, y_true: Array, scores: Array, label_count: int) -> Array:
        return count_label_outcomes(y_true, scores, label_count)

    @classmethod
    def count_outcome_rows(cls, outcomes: Array) -> int:
        return int(outcomes[0].sum())

    @classmethod
    def compute_selection_metric(cls, outcomes: Array, metric: str) -> float:
        return compute_best_metric(outcomes, metric)

    def require_usable_labels(self, label_counts: Mapping[str, Mapping[str, int]]) -> None:
        labels = list(label_counts["train"])
        if len(set(map(get_class_key, labels))) < 2:
            description = f"only the label {quote_value(labels[0])}" if labels else "no label"
            raise UserError(
                f"data.train has {description}, and the multilabel task needs two. Check "
                "`data.label` and `data.label_separator`. For one yes/no label, use a 0/1 column "
                "with `task: multiclass`."
            )

    def fit_decision(self, data: CalibrationData) -> FittedDecision:
        """Validation rows that the decision is fitted on are evaluated by cross-fitting."""
        parameters, cross_fitted = fit_label_decisions(data, self.metric)
        validation = ScoredSplit(
            paths=data.validation_paths,
            parameters=cross_fitted or [parameters],
            drops_duplicates=not data.has_validation_source,
        )
        accumulator = _accumulate_predictions(validation, data.labels)
        return FittedDecision(
            parameters=parameters,
            cross_fitted_parameters=cross_fitted,
            validation=_add_thresholds(accumulator.compute_metrics(), parameters),
            prediction_counts=accumulator.prediction_counts,
        )

    def fit_abstention(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, target_precision: float
    ) -> Abstention:
        """Each predicted label is one prediction."""
        split = ScoredSplit(paths=paths, parameters=[parameters], drops_duplicates=True)
        confidence_parts = []
        is_correct_parts = []
        for y_true, y_pred, probabilities, has_evidence in _predict_split(split):
            rows, labels = np.nonzero(y_pred)
            confidence_parts.append(
                probabilities[rows, labels].astype(np.float64) * has_evidence[rows]
            )
            is_correct_parts.append(y_true[rows, labels])
        return fit_abstention(
            np.concatenate(confidence_parts), np.concatenate(is_correct_parts), target_precision
        )

    def evaluate_scores(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, labels: Sequence[str]
    ) -> SplitMetrics:
        split = ScoredSplit(paths=paths, parameters=[parameters])
        return _add_thresholds(_accumulate_predictions(split, labels).compute_metrics(), parameters)

    @classmethod
    def evaluate_prediction_table(
        cls,
        true_labels: LabelColumn,
        predictions: pa.Table,
        *,
        labels: Sequence[str],
        model_label_count: int,
        min_confidence: float | None = None,
    ) -> SplitMetrics:
        accumulator = MultilabelAccumulator(labels, min_confidence)
        batch_size = MAX_EVALUATION_CELLS // len(labels)
        for start in range(0, len(predictions), batch_size):
            batch = predictions.slice(start, batch_size)
            accumulator.add_predictions(
                to_targets(true_labels.slice(start, batch_size), len(labels)),
                to_targets(batch["prediction"], len(labels)),
                _to_confidence_matrix(batch, model_label_count),
                batch[EVIDENCE_FIELD.name].to_numpy(),
            )
        return accumulator.compute_metrics()

    @classmethod
    def compute_interval(
        cls, split: ScoredSplit, metrics: SplitMetrics, metric: str
    ) -> list[float]:
        return compute_label_interval([_predict_split(split)], metric)

    @classmethod
    def compute_difference_interval(
        cls, first: ScoredSplit, second: ScoredSplit, *, label_count: int, metric: str
    ) -> list[float]:
        return compute_label_interval([_predict_split(first), _predict_split(second)], metric)

    def get_ranking_key(self, validation: SplitMetrics, unlabelled_rank: int) -> tuple[float, ...]:
        """Rank by the metric. Tied models keep the config's order."""
        return (-(validation.get_value(self.metric) or 0),)


def _predict_split(split: ScoredSplit) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield `y_true`, `y_pred`, the probabilities and `has_evidence` of each batch of rows."""
    calibrators = [parameters.calibrator for parameters in split.parameters]
    for file_rows in read_score_files(split.paths, drops_duplicates=split.drops_duplicates):
        # The batches do not depend on `split.parameters`, so those of two models are aligned.
        part_indices = file_rows.get_part_indices()
        for part_index in np.unique(part_indices).tolist():
            rows = file_rows.select_rows(part_indices == part_index)
            calibrator = calibrators[part_index % len(calibrators)]
            y_pred, probabilities = calibrator.predict_classes(rows.scored_rows)
            yield rows.y_true, y_pred, probabilities, calibrator.has_evidence(rows.scored_rows)


def _to_confidence_matrix(predictions: pa.Table, label_count: int) -> Array:
    """Return the probabilities of the predicted and the ranked labels, and 0 for the others."""
    confidence = np.zeros((len(predictions), label_count))
    for labels, values in (("prediction", "confidence"), ("top_labels", "top_confidences")):
        lists = to_label_lists(predictions[labels])
        confidence[lists.row_indices, lists.indices] = pc.list_flatten(predictions[values])
    return confidence


def _add_thresholds(metrics: SplitMetrics, parameters: DecisionParameters) -> SplitMetrics:
    """Labels that training lacks come last, and have no threshold."""
    assert metrics.per_class and parameters.label_calibration
    per_class = dict(metrics.per_class)
    for label, threshold in zip(per_class, parameters.label_calibration.thresholds, strict=False):
        per_class[label] = replace(per_class[label], threshold=threshold)
    return replace(metrics, per_class=per_class)


def _accumulate_predictions(split: ScoredSplit, labels: Sequence[str]) -> MultilabelAccumulator:
    accumulator = MultilabelAccumulator(labels, split.parameters[0].min_confidence)
    for batch in _predict_split(split):
        accumulator.add_predictions(*batch)
    return accumulator
