"""95% confidence intervals of a metric, and of the difference between two models' metrics.

An interval is a normal approximation with the jackknife variance, and two corrections:

- Pseudo-rows, as in Agresti and Coull's interval of a proportion. Without them a perfect score, or
  a class without a correct row, would have no variance.
- The F1 of a class with few rows is biased low, and the bias does not average out over classes as
  the variance does. The interval spans the estimate both with and without that bias.

A percentile bootstrap has neither correction, and its resamples double the bias. Everything is
computed from cell counts, where a cell is a combination of true and predicted classes.
"""

from typing import NamedTuple

import numpy as np

from hopper_spark.kernels.jit import Array

NORMAL_QUANTILE = 1.96
# The number of correct pseudo-rows, and of wrong ones. They are spread evenly over the classes.
PSEUDO_ROW_COUNT = 1.5
# The same for the two ways in which two models can disagree.
PAIRED_PSEUDO_ROW_COUNT = 0.75
# For the bias, a class's rate of correct rows is shrunk toward the mean by this many rows.
BIAS_SHRINKAGE_ROWS = 2


class Sensitivity(NamedTuple):
    """A metric's estimate and bias, and how single rows change it.

    Attributes:
        removal_effects: By cell, the change from removing one of its rows.
        correct_row_effects: By true class, the change from adding a correct row.
        wrong_row_effects: By true class, the change from adding a wrong row.
    """

    estimate: float
    bias: float
    removal_effects: Array
    correct_row_effects: Array
    wrong_row_effects: Array


def compute_metric_interval(confusion: Array, metric: str) -> list[float]:
    """Return the 95% interval of `metric` as `[low, high]`."""
    y_true, y_pred = np.nonzero(confusion)
    cell_counts = confusion[y_true, y_pred]
    sensitivity = _compute_sensitivity(y_true, y_pred, cell_counts, metric)
    return to_metric_interval(sensitivity, cell_counts)


def to_metric_interval(sensitivity: Sensitivity, cell_counts: Array) -> list[float]:
    """Return the 95% interval of the metric that `sensitivity` describes."""
    interval = _compute_interval(sensitivity, cell_counts, PSEUDO_ROW_COUNT)
    return np.clip(interval, 0, 1).tolist()


def compute_difference_interval(cells: Array, cell_counts: Array, metric: str) -> list[float]:
    """Return the 95% paired interval of one model's `metric` minus another's on the same rows.

    Args:
        cells: Shape `(3, cell_count)`: the true class, the first model's predicted class and the
            second model's predicted class.
        cell_counts: The number of rows in each cell.
        metric: `accuracy`, `macro_f1` or `micro_f1`.
    """
    y_true, first_y_pred, second_y_pred = cells
    first = _compute_sensitivity(y_true, first_y_pred, cell_counts, metric)
    second = _compute_sensitivity(y_true, second_y_pred, cell_counts, metric)
    return to_difference_interval(first, second, cell_counts)


def to_difference_interval(
    first: Sensitivity, second: Sensitivity, cell_counts: Array
) -> list[float]:
    """Return the 95% paired interval of the first metric minus the second."""
    # A pseudo-row is correct for one model and wrong for the other.
    difference = Sensitivity(
        estimate=first.estimate - second.estimate,
        bias=first.bias - second.bias,
        removal_effects=first.removal_effects - second.removal_effects,
        correct_row_effects=first.correct_row_effects - second.wrong_row_effects,
        wrong_row_effects=first.wrong_row_effects - second.correct_row_effects,
    )
    interval = _compute_interval(difference, cell_counts, PAIRED_PSEUDO_ROW_COUNT)
    return np.clip(interval, -1, 1).tolist()


def _compute_interval(
    sensitivity: Sensitivity, cell_counts: Array, pseudo_row_count: float
) -> Array:
    estimate = sensitivity.estimate
    effects = sensitivity.removal_effects
    variance = cell_counts @ (effects - np.average(effects, weights=cell_counts)) ** 2
    center = estimate
    for pseudo_row_effects in (sensitivity.correct_row_effects, sensitivity.wrong_row_effects):
        center += pseudo_row_count * pseudo_row_effects.mean()
        variance += pseudo_row_count * (pseudo_row_effects**2).mean()
    half_width = NORMAL_QUANTILE * np.sqrt(variance)
    low, high = sorted([center, center - sensitivity.bias])
    return np.array([min(low - half_width, estimate), max(high + half_width, estimate)])


def _compute_sensitivity(
    y_true: Array, y_pred: Array, cell_counts: Array, metric: str
) -> Sensitivity:
    if metric != "macro_f1":  # With one label per row, micro F1 equals accuracy.
        return compute_accuracy_sensitivity(y_true == y_pred, cell_counts)
    return _compute_macro_f1_sensitivity(y_true, y_pred, cell_counts)


def compute_accuracy_sensitivity(is_correct: Array, cell_counts: Array) -> Sensitivity:
    """Return the sensitivity of accuracy. `is_correct` is by cell."""
    row_count = cell_counts.sum()
    accuracy = cell_counts @ is_correct / row_count
    return Sensitivity(
        estimate=accuracy,
        bias=0.0,
        removal_effects=(accuracy - is_correct) / max(row_count - 1, 1),
        correct_row_effects=np.array([(1 - accuracy) / (row_count + 1)]),
        wrong_row_effects=np.array([-accuracy / (row_count + 1)]),
    )


def _compute_macro_f1_sensitivity(y_true: Array, y_pred: Array, cell_counts: Array) -> Sensitivity:
    """As in `compute_overall_metrics`, the mean is over the classes that occur or are predicted."""
    class_count = max(y_true.max(), y_pred.max()) + 1
    is_correct = y_true == y_pred
    true_counts = np.bincount(y_true, cell_counts, class_count)
    correct_counts = np.bincount(y_true, cell_counts * is_correct, class_count)
    # A correct row adds 2 to the size of its class. A wrong row adds 1 to each of two classes.
    sizes = true_counts + np.bincount(y_pred, cell_counts, class_count)
    occurs = sizes > 0
    occurring_count = np.count_nonzero(occurs)
    f1 = compute_f1(correct_counts, sizes)
    macro_f1 = f1[occurs].mean()

    without_correct_row = compute_f1(correct_counts - 1, sizes - 2) - f1
    without_wrong_row = compute_f1(correct_counts, sizes - 1) - f1
    f1_sum_changes = np.where(
        is_correct,
        without_correct_row[y_true],
        without_wrong_row[y_true] + without_wrong_row[y_pred],
    )
    removed_class_counts = np.where(
        is_correct, sizes[y_true] == 2, np.sum([sizes[y_true] == 1, sizes[y_pred] == 1], axis=0)
    )
    remaining_class_counts = np.maximum(occurring_count - removed_class_counts, 1)

    has_rows = true_counts > 0
    with_correct_row = compute_f1(correct_counts + 1, sizes + 2) - f1
    with_wrong_row = 2 * (compute_f1(correct_counts, sizes + 1) - f1)
    return Sensitivity(
        estimate=macro_f1,
        bias=estimate_macro_f1_bias(correct_counts[occurs], sizes[occurs]),
        removal_effects=(f1.sum() + f1_sum_changes) / remaining_class_counts - macro_f1,
        correct_row_effects=with_correct_row[has_rows] / occurring_count,
        wrong_row_effects=with_wrong_row[has_rows] / occurring_count,
    )


def compute_f1(correct_counts: Array, sizes: Array) -> Array:
    """Return F1, where a size is the number of true rows plus the number of predictions."""
    return np.asarray(2 * correct_counts / np.maximum(sizes, 1))


def estimate_macro_f1_bias(correct_counts: Array, sizes: Array) -> float:
    """Return the mean of the classes' biases, which is never positive.

    F1 is `2J / (1 + J)`, where the Jaccard index `J` is the proportion of correct rows among those
    that have the class as their label or prediction. The function is concave, so the variance of
    `J` lowers its mean. The expression is exact for one row, and to second order for many.
    """
    row_counts = sizes - correct_counts
    pseudo_correct_count = BIAS_SHRINKAGE_ROWS * np.mean(correct_counts / row_counts)
    jaccard = (correct_counts + pseudo_correct_count) / (row_counts + BIAS_SHRINKAGE_ROWS)
    denominators = (1 + jaccard) * (1 + (row_counts - 1) * (1 + jaccard) ** 2 / 2)
    return -float(np.mean(jaccard * (1 - jaccard) / denominators))
