"""Multi-label metrics. They equal scikit-learn's on indicator matrices, with `zero_division=0`."""

from collections.abc import Sequence

import msgspec
import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.confused_pairs import count_substitutions, rank_confused_pairs
from hopper_spark.tasks.metrics import ConfidenceAccumulator, SplitMetrics, summarize_classes


def pad_columns(matrix: Array, column_count: int) -> Array:
    """Return `matrix` with columns of zeros appended, up to `column_count` columns."""
    missing_count = column_count - matrix.shape[1]
    return np.pad(matrix, [(0, 0), (0, missing_count)]) if missing_count > 0 else matrix


def count_label_predictions(y_true: Array, y_pred: Array) -> Array:
    """Return three rows of counts by label: correct predictions, true rows and predictions."""
    return np.array([(y_true & y_pred).sum(axis=0), y_true.sum(axis=0), y_pred.sum(axis=0)])


def compute_f1_metrics(label_counts: Array, model_label_count: int) -> dict[str, float]:
    """Return `macro_f1` and `micro_f1` by name, from `count_label_predictions`."""
    correct_counts, true_counts, predicted_counts = label_counts
    sizes = true_counts + predicted_counts
    f1 = 2 * correct_counts / np.maximum(sizes, 1)
    return {
        "macro_f1": float(f1.sum() / count_averaged_labels(sizes, model_label_count)),
        "micro_f1": float(2 * correct_counts.sum() / max(sizes.sum(), 1)),
    }


def count_averaged_labels(sizes: Array, model_label_count: int) -> int:
    """Macro F1 averages over the model's labels, and any others that the rows have."""
    return model_label_count + int(np.count_nonzero(sizes[model_label_count:]))


class MultilabelAccumulator:
    """Accumulates predictions on labelled rows, a batch at a time, into `SplitMetrics`.

    Calibration and coverage are measured on the predicted labels, each as one prediction.
    """

    def __init__(self, labels: Sequence[str], min_confidence: float | None = None) -> None:
        self._labels = labels
        self._confidence = ConfidenceAccumulator(len(labels), min_confidence)
        self._label_counts = np.zeros((3, len(labels)), np.int64)
        self._model_label_count = len(labels)
        self._substitution_counts = np.zeros((len(labels), len(labels)), np.int64)
        self._row_count = 0
        self._empty_row_count = 0
        self._exact_match_count = 0
        self._correct_top_label_count = 0

    def add_predictions(
        self, y_true: Array, y_pred: Array, confidence: Array, has_evidence: Array
    ) -> None:
        """Add a batch. `y_true` and `y_pred` are indicator matrices over the leading labels.

        `confidence` has a column for each of the model's labels. Only the values of a row's
        predicted labels and of its likeliest label matter.
        """
        self._model_label_count = confidence.shape[1]
        y_true = pad_columns(y_true, len(self._labels))
        y_pred = pad_columns(y_pred, len(self._labels))
        self._label_counts += count_label_predictions(y_true, y_pred)
        self._substitution_counts += count_substitutions(y_true, y_pred)
        self._row_count += len(y_true)
        self._empty_row_count += int((~y_pred.any(axis=1)).sum())
        self._exact_match_count += int((y_true == y_pred).all(axis=1).sum())
        top_labels = confidence.argmax(axis=1)
        self._correct_top_label_count += int(y_true[np.arange(len(y_true)), top_labels].sum())
        rows, labels = np.nonzero(y_pred)
        self._confidence.add_predictions(
            labels, confidence[rows, labels], y_true[rows, labels], has_evidence[rows]
        )

    @property
    def prediction_counts(self) -> list[int | float]:
        """The number of rows with each of the model's labels predicted, and then with none."""
        return [*self._label_counts[2, : self._model_label_count].tolist(), self._empty_row_count]

    def compute_metrics(self) -> SplitMetrics:
        """Return the classification and calibration metrics of all batches."""
        per_class = summarize_classes(self._labels, *self._label_counts)
        for label, count in zip(self._labels, self._label_counts[2].tolist(), strict=True):
            per_class[label] = msgspec.structs.replace(per_class[label], predicted_count=count)
        metrics = SplitMetrics(
            row_count=self._row_count,
            accuracy=self._exact_match_count / self._row_count,
            precision_at_1=self._correct_top_label_count / self._row_count,
            per_class=per_class,
            confused_pairs=rank_confused_pairs(self._substitution_counts, self._labels),
        )
        f1_metrics = compute_f1_metrics(self._label_counts, self._model_label_count)
        return self._confidence.add_to_metrics(msgspec.structs.replace(metrics, **f1_metrics))
