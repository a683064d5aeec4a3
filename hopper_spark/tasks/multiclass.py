"""The multiclass task: each row has one label, and the highest-scoring class is predicted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.abstention import Abstention, fit_abstention
from hopper_spark.tasks.base import CalibrationData, FittedDecision, Task, TaskSettings
from hopper_spark.tasks.decision import DecisionParameters, DecisionRule
from hopper_spark.tasks.metrics import ClassificationAccumulator, SplitMetrics
from hopper_spark.tasks.score_files import (
    HeldOutScores,
    read_score_files,
    read_score_sample,
    read_scores,
)

# If no model finds one of a rare class's few validation rows, a single false positive would rank
# a model that can predict that class below one that never does.
CONSTANT_MODEL_PENALTY = 0.002


@dataclass(frozen=True, kw_only=True)
class MulticlassTask(Task):
    """Classification from labelled rows. `metric` is `macro_f1`, `micro_f1` or `accuracy`."""

    name = "multiclass"
    has_training_labels = True
    decision_rule_class = DecisionRule

    metric: str

    @classmethod
    def from_settings(cls, settings: TaskSettings, storage: StorageSettings) -> Self:
        return cls(metric=settings.metric)

    @property
    def ranking_metric(self) -> str:
        return self.metric

    def fit_decision(self, data: CalibrationData) -> FittedDecision:
        from hopper_spark.tasks.calibration_fitting import fit_calibration  # It imports SciPy.

        sample = read_score_sample(data.calibration_paths)
        parameters = fit_calibration(sample, np.array(data.training_class_counts))
        validation_rows = read_score_files(
            data.validation_paths, drops_duplicates=not data.has_validation_source
        )
        validation = self._evaluate_rows(validation_rows, parameters, data.labels)
        prediction_counts = np.array(validation.confusion).sum(axis=0)
        return FittedDecision(
            parameters=parameters,
            validation=validation,
            prediction_counts=prediction_counts[: len(data.training_class_counts)].tolist(),
        )

    def fit_abstention(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, target_precision: float
    ) -> Abstention:
        calibrator = parameters.calibrator
        confidence_parts = []
        is_correct_parts = []
        for path in paths:
            rows = read_scores(path).drop_duplicates()
            y_pred, confidence = calibrator.predict_classes(rows.scored_rows)
            # A row without evidence passes no threshold above 0.
            confidence_parts.append(confidence * calibrator.has_evidence(rows.scored_rows))
            is_correct_parts.append(y_pred == rows.y_true)
        return fit_abstention(
            np.concatenate(confidence_parts), np.concatenate(is_correct_parts), target_precision
        )

    def evaluate_scores(
        self, paths: Sequence[StoragePath], parameters: DecisionParameters, labels: Sequence[str]
    ) -> SplitMetrics:
        return self._evaluate_rows(read_score_files(paths), parameters, labels)

    def _evaluate_rows(
        self, parts: Iterable[HeldOutScores], parameters: DecisionParameters, labels: Sequence[str]
    ) -> SplitMetrics:
        calibrator = parameters.calibrator
        accumulator = ClassificationAccumulator(labels, parameters.min_confidence)
        for rows in parts:
            y_pred, confidence = calibrator.predict_classes(rows.scored_rows)
            has_evidence = calibrator.has_evidence(rows.scored_rows)
            accumulator.add_predictions(rows.y_true, y_pred, confidence, has_evidence)
        return accumulator.compute_metrics()

    def get_ranking_key(self, validation: SplitMetrics, unlabelled_rank: int) -> tuple[float, ...]:
        """Rank by the metric. Tied models keep the config's order.

        In macro F1, a model that predicts only one class must lead by `CONSTANT_MODEL_PENALTY`.
        """
        score = validation.get_value(self.metric) or 0
        is_constant = np.count_nonzero(np.sum(validation.confusion or 0, axis=0)) == 1
        if is_constant and self.metric == "macro_f1":
            score -= CONSTANT_MODEL_PENALTY
        return (-score,)
