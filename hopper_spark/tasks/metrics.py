"""Classification metrics. Most derive from a confusion matrix, which adds up across partitions."""

from collections.abc import Sequence
from typing import Protocol

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.abstention import CoverageAccumulator, CoveragePoint
from hopper_spark.tasks.confused_pairs import ConfusedPair

CONFIDENCE_BIN_COUNT = 15
MIN_CLASS_PREDICTIONS = 30  # The precision of fewer predictions is mostly sampling error.


class ClassMetrics(msgspec.Struct, frozen=True, kw_only=True):
    """The metrics of one class.

    Attributes:
        support: The number of rows whose true label it is.
        confidence: The mean over the rows predicted as this class, if there are any. A calibrated
            model's is near `precision`.
        predicted_count: For multi-label, the number of rows for which it is predicted.
        threshold: For multi-label, the probability from which the saved model predicts it.
    """

    precision: float
    recall: float
    f1: float
    support: int
    confidence: float | None = None
    predicted_count: int | UnsetType = msgspec.field(name="predictions", default=UNSET)
    threshold: float | UnsetType = UNSET


class SplitMetrics(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model's metrics on one split, as `metrics.json` stores them.

    A metric that the task does not report, or that needs labels which the split lacks, is omitted.

    Attributes:
        accuracy: For multi-label, the fraction of rows whose predicted set equals the true one.
        precision_at_1: For multi-label, the fraction of rows whose likeliest label is a true one.
        confusion: Row counts by true class, then by predicted class.
        confused_pairs: Without `confusion`, the result of `rank_confused_pairs`.
        worst_class_calibration_error: The largest difference between the `confidence` and the
            `precision` of a class with at least `MIN_CLASS_PREDICTIONS` predictions.
        reliability: The result of `compute_reliability_sums`.
        precision_coverage: The effect of a few confidence thresholds, in ascending order.
        at_min_confidence: The effect of the model's own threshold. No other metric applies it.
        interval: The 95% confidence interval of the run's metric.
        precision: The precision of the alert class.
        recall: The recall of the alert class.
        roc_auc: None if the split has rows of only one class.
    """

    row_count: int = msgspec.field(name="rows")
    accuracy: float | None = None
    macro_f1: float | None = None
    micro_f1: float | None = None
    precision_at_1: float | None = None
    per_class: dict[str, ClassMetrics] | None = None
    confusion: list[list[int]] | None = None
    confused_pairs: list[ConfusedPair] | None = None
    calibration_error: float | None = None
    worst_class_calibration_error: float | None = None
    reliability: list[list[float]] | None = None
    precision_coverage: list[CoveragePoint] | None = None
    at_min_confidence: CoveragePoint | None = None
    interval: list[float] | None = None
    alert_rate: float | None = None
    precision: float | None = None
    recall: float | None = None
    roc_auc: float | UnsetType | None = UNSET

    def get_value(self, metric: str) -> float | None:
        """Return the scalar metric with this name, or None if it was not measured."""
        value = getattr(self, metric)
        return None if value is UNSET else value


def compute_confusion_matrix(y_true: Array, y_pred: Array, class_count: int) -> Array:
    """Count rows by true class (axis 0) and predicted class (axis 1)."""
    cell_indices = y_true.astype(np.int64) * class_count + y_pred
    cell_counts = np.bincount(cell_indices, minlength=class_count * class_count)
    return cell_counts.reshape(class_count, class_count)


def compute_overall_metrics(confusion: Array) -> dict[str, float]:
    """Return `accuracy`, `macro_f1` and `micro_f1` by name.

    As in scikit-learn, macro F1 averages over the classes that occur or are predicted. With one
    label per row, micro F1 equals accuracy.
    """
    class_sizes = confusion.sum(axis=0) + confusion.sum(axis=1)
    f1_by_class = 2 * np.diag(confusion) / np.maximum(class_sizes, 1)
    accuracy = float(np.trace(confusion) / confusion.sum())
    return {
        "accuracy": accuracy,
        "macro_f1": float(f1_by_class[class_sizes > 0].mean()),
        "micro_f1": accuracy,
    }


def summarize_classes(
    labels: Sequence[str], correct_counts: Array, true_counts: Array, predicted_counts: Array
) -> dict[str, ClassMetrics]:
    """Return the metrics of each class by name, from row counts by class."""
    counts = np.column_stack([correct_counts, true_counts, predicted_counts]).tolist()
    return {
        label: ClassMetrics(
            precision=correct_count / max(predicted_count, 1),
            recall=correct_count / max(true_count, 1),
            f1=2 * correct_count / max(true_count + predicted_count, 1),
            support=true_count,
        )
        for label, (correct_count, true_count, predicted_count) in zip(labels, counts, strict=True)
    }


def summarize_confusion_matrix(confusion: Array, labels: Sequence[str]) -> SplitMetrics:
    """Return the overall and per-class metrics of a confusion matrix over `labels`."""
    per_class = summarize_classes(
        labels, np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    )
    overall = compute_overall_metrics(confusion)
    return SplitMetrics(
        row_count=int(confusion.sum()),
        accuracy=overall["accuracy"],
        macro_f1=overall["macro_f1"],
        micro_f1=overall["micro_f1"],
        per_class=per_class,
        confusion=confusion.tolist(),
    )


def compute_reliability_sums(confidence: Array, is_correct: Array) -> Array:
    """Return the sums behind a reliability diagram, over equal-width bins of confidence.

    The result has shape `(3, CONFIDENCE_BIN_COUNT)`. Its rows are each bin's row count, sum of
    confidence, and count of correct predictions. It adds up across partitions.
    """
    bin_indices = (confidence * CONFIDENCE_BIN_COUNT).astype(np.int64)
    bin_indices = np.minimum(bin_indices, CONFIDENCE_BIN_COUNT - 1)
    row_counts = np.bincount(bin_indices, minlength=CONFIDENCE_BIN_COUNT)
    confidence_sums = np.bincount(bin_indices, confidence, CONFIDENCE_BIN_COUNT)
    correct_counts = np.bincount(bin_indices, is_correct, CONFIDENCE_BIN_COUNT)
    return np.array([row_counts, confidence_sums, correct_counts])


def compute_calibration_error(reliability_sums: Array) -> float:
    """Return the expected calibration error (ECE) from `compute_reliability_sums`."""
    row_counts, confidence_sums, correct_counts = reliability_sums
    return float(np.abs(confidence_sums - correct_counts).sum() / row_counts.sum())


def compute_roc_auc(scores: Array, is_positive: Array) -> float | None:
    """Return the probability that a positive row outranks a negative one, with ties as one half.

    The result is None if the rows are all positive or all negative.
    """
    _, ranks = np.unique(scores, return_inverse=True)
    positive_counts = np.bincount(ranks, is_positive)
    negative_counts = np.bincount(ranks, ~is_positive)
    pair_count = positive_counts.sum() * negative_counts.sum()
    if not pair_count:
        return None
    negatives_below = negative_counts.cumsum() - negative_counts / 2
    return float(positive_counts @ negatives_below / pair_count)


class ConfidenceAccumulator:
    """Accumulates predicted labels, a batch at a time, into calibration and coverage metrics."""

    def __init__(self, class_count: int, min_confidence: float | None) -> None:
        self._coverage = CoverageAccumulator(min_confidence)
        self._reliability_sums = np.zeros((3, CONFIDENCE_BIN_COUNT))
        self._confidence_sums = np.zeros(class_count)
        self._predicted_counts = np.zeros(class_count, np.int64)

    def add_predictions(
        self, classes: Array, confidence: Array, is_correct: Array, has_evidence: Array | bool
    ) -> None:
        """Add a batch. A prediction without evidence passes no threshold above 0."""
        class_count = len(self._predicted_counts)
        self._coverage.add_predictions(confidence * has_evidence, is_correct)
        self._confidence_sums += np.bincount(classes, confidence, class_count)
        self._predicted_counts += np.bincount(classes, minlength=class_count)
        self._reliability_sums += compute_reliability_sums(confidence, is_correct)

    def add_to_metrics(self, metrics: SplitMetrics) -> SplitMetrics:
        """Return `metrics` with those of all batches, or unchanged if nothing was predicted."""
        if not self._predicted_counts.any():
            return metrics
        per_class = dict(metrics.per_class or {})
        labels = list(per_class)
        class_errors = []
        for index in np.flatnonzero(self._predicted_counts).tolist():
            label = labels[index]
            confidence = float(self._confidence_sums[index] / self._predicted_counts[index])
            per_class[label] = msgspec.structs.replace(per_class[label], confidence=confidence)
            if self._predicted_counts[index] >= MIN_CLASS_PREDICTIONS:
                class_errors.append(abs(confidence - per_class[label].precision))
        return msgspec.structs.replace(
            metrics,
            per_class=per_class,
            worst_class_calibration_error=max(class_errors, default=None),
            calibration_error=compute_calibration_error(self._reliability_sums),
            reliability=self._reliability_sums.tolist(),
            precision_coverage=self._coverage.compute_curve(),
            at_min_confidence=self._coverage.compute_threshold_point(),
        )


class MetricsAccumulator(Protocol):
    """Accumulates predictions on labelled rows, a batch at a time, into `SplitMetrics`."""

    def __init__(self, labels: Sequence[str], min_confidence: float | None = None) -> None: ...

    def add_predictions(
        self, y_true: Array, y_pred: Array, confidence: Array, has_evidence: Array
    ) -> None:
        """Add a batch. `y_pred` and `confidence` are as `Calibrator.predict_classes` gives them."""

    def compute_metrics(self) -> SplitMetrics:
        """Return the classification and calibration metrics of all batches."""


class ClassificationAccumulator:
    """The `MetricsAccumulator` of rows with one label each."""

    def __init__(self, labels: Sequence[str], min_confidence: float | None = None) -> None:
        self._labels = labels
        self._confidence = ConfidenceAccumulator(len(labels), min_confidence)
        self._confusion = np.zeros((len(labels), len(labels)), np.int64)

    def add_predictions(
        self, y_true: Array, y_pred: Array, confidence: Array, has_evidence: Array | bool = True
    ) -> None:
        """Add a batch. `y_true` and `y_pred` are indices into the labels."""
        self._confidence.add_predictions(y_pred, confidence, y_pred == y_true, has_evidence)
        self._confusion += compute_confusion_matrix(y_true, y_pred, len(self._labels))

    def compute_metrics(self) -> SplitMetrics:
        metrics = summarize_confusion_matrix(self._confusion, self._labels)
        return self._confidence.add_to_metrics(metrics)
