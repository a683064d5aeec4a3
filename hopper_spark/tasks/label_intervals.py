"""95% confidence intervals of a multi-label metric, by the method of `intervals`.

The jackknife removes whole rows, because the labels of one row are not independent. A cell is a
row's label that is true or predicted; the others affect no metric.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.intervals import (
    Sensitivity,
    compute_accuracy_sensitivity,
    compute_f1,
    estimate_macro_f1_bias,
    to_difference_interval,
    to_metric_interval,
)
from hopper_spark.tasks.label_metrics import count_averaged_labels, pad_columns


class _Cells(NamedTuple):
    rows: Array
    labels: Array
    is_correct: Array
    row_count: int
    model_label_count: int


def compute_label_interval(
    batches_by_model: Sequence[Iterable[tuple[Array, ...]]], metric: str
) -> list[float]:
    """Return the interval of one model's `metric`, or of the first model's minus the second's.

    Args:
        batches_by_model: For one or two models, batches of the same rows. Each starts with the
            indicator matrices `y_true` and `y_pred`.
        metric: `macro_f1`, `micro_f1` or `accuracy`.
    """
    sensitivities = [
        _compute_sensitivity(_collect_cells(batches), metric) for batches in batches_by_model
    ]
    row_counts = np.ones(len(sensitivities[0].removal_effects))
    if len(sensitivities) == 2:
        return to_difference_interval(sensitivities[0], sensitivities[1], row_counts)
    return to_metric_interval(sensitivities[0], row_counts)


def _collect_cells(batches: Iterable[tuple[Array, ...]]) -> _Cells:
    parts = []
    row_count = 0
    for y_true, y_pred, *_ in batches:
        model_label_count = y_pred.shape[1]
        padded_y_pred = pad_columns(y_pred, y_true.shape[1])
        rows, labels = np.nonzero(y_true | padded_y_pred)
        parts.append((rows + row_count, labels, y_true[rows, labels] & padded_y_pred[rows, labels]))
        row_count += len(y_true)
    rows, labels, is_correct = map(np.concatenate, zip(*parts, strict=True))
    return _Cells(rows, labels, is_correct, row_count, model_label_count)


def _compute_sensitivity(cells: _Cells, metric: str) -> Sensitivity:
    correct_counts = np.bincount(cells.rows, cells.is_correct, cells.row_count)
    wrong_counts = np.bincount(cells.rows, ~cells.is_correct, cells.row_count)
    if metric == "accuracy":
        return compute_accuracy_sensitivity(wrong_counts == 0, np.ones(cells.row_count))
    if metric == "micro_f1":
        return _compute_micro_f1_sensitivity(correct_counts, 2 * correct_counts + wrong_counts)
    return _compute_macro_f1_sensitivity(cells)


def _compute_micro_f1_sensitivity(correct_counts: Array, sizes: Array) -> Sensitivity:
    """The arguments are by row. A correct cell adds 2 to the size, and a wrong one adds 1."""
    correct_count = correct_counts.sum(keepdims=True)
    size = sizes.sum(keepdims=True)
    micro_f1 = compute_f1(correct_count, size).item()
    return Sensitivity(
        estimate=micro_f1,
        bias=0.0,
        removal_effects=compute_f1(correct_count - correct_counts, size - sizes) - micro_f1,
        correct_row_effects=compute_f1(correct_count + 1, size + 2) - micro_f1,
        wrong_row_effects=compute_f1(correct_count, size + 2) - micro_f1,
    )


def _compute_macro_f1_sensitivity(cells: _Cells) -> Sensitivity:
    correct_counts = np.bincount(cells.labels, cells.is_correct, cells.model_label_count)
    sizes = correct_counts + np.bincount(cells.labels, minlength=cells.model_label_count)
    averaged_count = count_averaged_labels(sizes, cells.model_label_count)
    f1 = compute_f1(correct_counts, sizes)
    without_correct_cell = compute_f1(correct_counts - 1, sizes - 2) - f1
    without_wrong_cell = compute_f1(correct_counts, sizes - 1) - f1
    cell_effects = np.where(
        cells.is_correct, without_correct_cell[cells.labels], without_wrong_cell[cells.labels]
    )
    occurs = sizes > 0
    bias = 0.0
    if occurs.any():
        bias = estimate_macro_f1_bias(correct_counts[occurs], sizes[occurs]) * occurs.sum()
    with_correct_row = compute_f1(correct_counts + 1, sizes + 2) - f1
    with_wrong_row = 2 * (compute_f1(correct_counts, sizes + 1) - f1)
    return Sensitivity(
        estimate=f1.sum() / averaged_count,
        bias=bias / averaged_count,
        removal_effects=np.bincount(cells.rows, cell_effects, cells.row_count) / averaged_count,
        correct_row_effects=with_correct_row[: cells.model_label_count] / averaged_count,
        wrong_row_effects=with_wrong_row[: cells.model_label_count] / averaged_count,
    )
