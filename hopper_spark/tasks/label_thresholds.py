"""Choose the probability from which each label is predicted, to suit a metric."""

from typing import NamedTuple

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.label_calibration import apply_thresholds
from hopper_spark.tasks.label_metrics import compute_f1_metrics, count_label_predictions

# Below the first candidate, F1 would reward predicting a label that cannot be learned in all rows.
CANDIDATES = np.arange(4, 96) / 100
# A label's own F1 and the mean F1 of all labels count equally at this many rows with the label.
F1_SHRINKAGE_ROWS = 30
# The same for the threshold at the peak of its F1 curve, against the one that calibration implies.
PEAK_SHRINKAGE_ROWS = 50
SMOOTHING_BANDWIDTH = 0.2  # Of an F1 curve, in the log of the threshold.


class Thresholds(NamedTuple):
    """The fields of `LabelCalibration` that turn probabilities into predictions."""

    values: Array
    predicts_top_label: bool


def fit_thresholds(
    probabilities: Array, y_true: Array, metric: str, *, allows_top_label: bool
) -> Thresholds:
    """Fit thresholds on held-out rows.

    Args:
        probabilities: Calibrated, by row and label.
        y_true: An indicator matrix of the same shape.
        metric: `macro_f1`, `micro_f1` or `accuracy`.
        allows_top_label: A row with no label at its threshold may get its likeliest one. It then
            does, unless that lowers exact match, or for either F1 the sum of both.
    """
    choices = [True, False] if allows_top_label else [False]
    if metric == "accuracy":
        values = [_fit_exact_match_threshold(probabilities, y_true, choice) for choice in choices]
    else:
        values = [_fit_f1_thresholds(probabilities, y_true, metric)] * len(choices)
    options = map(Thresholds, values, choices, strict=True)
    return max(options, key=lambda option: _compute_metric(probabilities, y_true, option, metric))


def _compute_metric(
    probabilities: Array, y_true: Array, thresholds: Thresholds, metric: str
) -> float:
    y_pred = apply_thresholds(
        probabilities, thresholds.values, predicts_top_label=thresholds.predicts_top_label
    )
    if metric == "accuracy":
        return float((y_pred == y_true).all(axis=1).mean())
    # Macro F1 alone barely notices wrong predictions of frequent labels.
    label_counts = count_label_predictions(y_true, y_pred)
    return sum(compute_f1_metrics(label_counts, y_true.shape[1]).values())


def _fit_f1_thresholds(probabilities: Array, y_true: Array, metric: str) -> Array:
    """Return one threshold for each label. For micro F1 they are equal."""
    label_count = y_true.shape[1]
    rows, labels = np.nonzero(probabilities >= CANDIDATES[0])
    cells = labels * len(CANDIDATES)
    cells += np.searchsorted(CANDIDATES, probabilities[rows, labels], "right") - 1

    def count_accepted(weights: Array | None) -> Array:
        counts = np.bincount(cells, weights, label_count * len(CANDIDATES))
        return counts.reshape(label_count, -1)[:, ::-1].cumsum(axis=1)[:, ::-1]

    support = y_true.sum(axis=0)
    correct_counts = count_accepted(y_true[rows, labels])
    sizes = support[:, None] + count_accepted(None)
    if metric == "micro_f1":
        support, correct_counts, sizes = (
            counts.sum(axis=0, keepdims=True) for counts in (support, correct_counts, sizes)
        )
    thresholds = _select_f1_thresholds(2 * correct_counts / np.maximum(sizes, 1), support)
    return np.resize(thresholds, label_count)


def _select_f1_thresholds(f1_curves: Array, support: Array) -> Array:
    """Return a threshold for each curve of F1 by candidate.

    For calibrated probabilities, the threshold that maximizes F1 is half of that maximum. That
    varies little between samples, so it serves labels with few rows. With more rows, the peak of
    the smoothed curve takes over, because it does not depend on the calibration.
    """
    distances = np.log(CANDIDATES[:, None] / CANDIDATES) / SMOOTHING_BANDWIDTH
    smoothing = np.exp(-(distances**2) / 2) / CANDIDATES[:, None]
    smoothed_curves = f1_curves @ (smoothing / smoothing.sum(axis=0))
    f1 = smoothed_curves.max(axis=1)
    mean_f1 = f1.sum() / max(int(np.count_nonzero(support)), 1)
    pooled_f1 = (support * f1 + F1_SHRINKAGE_ROWS * mean_f1) / (support + F1_SHRINKAGE_ROWS)
    peaks = CANDIDATES[smoothed_curves.argmax(axis=1)]
    peak_weights = support / (support + PEAK_SHRINKAGE_ROWS)
    return np.maximum(peak_weights * peaks + (1 - peak_weights) * pooled_f1 / 2, CANDIDATES[0])


def _fit_exact_match_threshold(
    probabilities: Array, y_true: Array, predicts_top_label: bool
) -> Array:
    """Return the threshold, shared by all labels, with the most exact matches. Ties go to 0.5."""
    max_false = probabilities.max(axis=1, where=~y_true, initial=0)
    min_true = probabilities.min(axis=1, where=y_true, initial=1)
    if predicts_top_label:
        min_true[(y_true.sum(axis=1) == 1) & (min_true > max_false)] = 1
    match_counts = np.array([np.sum((max_false < t) & (t <= min_true)) for t in CANDIDATES])
    best_candidates = CANDIDATES[match_counts == match_counts.max()]
    return np.full(y_true.shape[1], best_candidates[np.abs(best_candidates - 0.5).argmin()])
