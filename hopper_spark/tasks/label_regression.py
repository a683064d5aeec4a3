"""Logistic regressions on held-out label scores: one that all labels share, then one per label.

A cell is one label of one row. Most cells are false and have a low score, so the regressions see a
weighted sample whose size follows the number of true cells, not rows times labels.
"""

from typing import NamedTuple

import numpy as np

from hopper_spark.kernels.jit import Array, kernel

# A label keeps at least this many of its highest-scoring false cells. Later ones are thinned.
MIN_UNTHINNED_CELL_COUNT = 30
MIN_FINITE_SCORE = -1e3  # Lower scores are those of labels that a fold did not train on.
MAX_ITERATIONS = 50
LOSS_TOLERANCE = 0.01  # In nats, summed over the cells of one regression.


class CellSample(NamedTuple):
    """Cells in ascending order of label. A weight is the number of cells that one stands for."""

    rows: Array
    labels: Array
    is_true: Array
    weights: Array

    def select_cells(self, mask: Array) -> CellSample:
        """Return the cells that `mask` selects."""
        return CellSample(*(values[mask] for values in self))


def sample_cells(scores: Array, y_true: Array) -> CellSample:
    """Return all true cells, and a systematic sample of each label's false cells.

    The false cell of rank `r` is kept with a probability of `min(1, k / r)`, where `k` is the
    label's number of true cells.
    """
    parts = []
    for label in range(scores.shape[1]):
        is_true = np.ascontiguousarray(y_true[:, label])
        true_rows = np.flatnonzero(is_true)
        order = np.argsort(-scores[:, label])
        false_rows = order[~is_true[order]]
        unthinned_count = max(len(true_rows), MIN_UNTHINNED_CELL_COUNT)
        step_count = unthinned_count * np.log(max(len(false_rows) / unthinned_count, 1))
        thinned_edges = unthinned_count * np.exp(np.arange(step_count + 1) / unthinned_count)
        edges = np.r_[np.arange(unthinned_count), thinned_edges].astype(np.int64)
        edges = np.unique(np.minimum(np.r_[edges, len(false_rows)], len(false_rows)))
        rows = np.r_[true_rows, false_rows[(edges[:-1] + edges[1:]) // 2]]
        weights = np.r_[np.ones(len(true_rows)), np.diff(edges)]
        parts.append((rows, np.full(len(rows), label), is_true[rows], weights))
    return CellSample(*map(np.concatenate, zip(*parts, strict=True)))


def compute_log_loss(logits: Array, cells: CellSample) -> float:
    """Return the log loss of all the cells that the sample stands for."""
    return float(cells.weights @ (np.logaddexp(0, logits) - cells.is_true * logits))


def fit_logistic_regressions(
    features: Array,
    cells: CellSample,
    *,
    prior_means: Array,
    prior_deviations: Array,
    min_coefficients: Array | float = -np.inf,
) -> Array:
    """Return the most probable coefficients under Gaussian priors, by damped Newton steps.

    Args:
        features: By cell and feature.
        cells: The targets and weights.
        prior_means: By regression and feature, which is the shape of the result. With one row, all
            cells share one regression. Otherwise each label has its own.
        prior_deviations: By feature.
        min_coefficients: Lower bounds, by feature.
    """
    features = np.ascontiguousarray(features, np.float64)
    groups = cells.labels if len(prior_means) > 1 else np.zeros_like(cells.labels)
    precisions = np.asarray(prior_deviations, np.float64) ** -2
    identity = np.eye(len(precisions))

    def compute_derivatives(coefficients: Array) -> tuple[Array, Array, Array]:
        losses, gradients, hessians = _sum_derivatives(
            features, groups, cells.is_true, cells.weights, coefficients
        )
        changes = coefficients - prior_means
        losses += changes**2 @ precisions / 2
        return losses, gradients + changes * precisions, hessians + identity * precisions

    coefficients = np.maximum(np.array(prior_means, np.float64), min_coefficients)
    losses, gradients, hessians = compute_derivatives(coefficients)
    step_sizes = np.ones(len(coefficients))
    for _ in range(MAX_ITERATIONS):
        is_free = (coefficients > min_coefficients) | (gradients < 0)
        free_hessians = np.where(is_free[:, :, None] & is_free[:, None, :], hessians, identity)
        steps = np.linalg.solve(free_hessians, (gradients * is_free)[:, :, None])[:, :, 0]
        steps *= step_sizes[:, None]
        if (steps * gradients).sum(axis=1).max() < LOSS_TOLERANCE:
            break
        candidates = np.maximum(coefficients - steps, min_coefficients)
        results = (candidates, *compute_derivatives(candidates))
        is_better = results[1] <= losses
        for current, new in zip((coefficients, losses, gradients, hessians), results, strict=True):
            current[is_better] = new[is_better]
        step_sizes = np.where(is_better, np.minimum(2 * step_sizes, 1), step_sizes / 4)
    return coefficients


@kernel
def _sum_derivatives(
    features: Array, groups: Array, is_true: Array, weights: Array, coefficients: Array
) -> tuple[Array, Array, Array]:
    """Return the log loss of each regression, its gradient and its Hessian."""
    group_count, feature_count = coefficients.shape
    losses = np.zeros(group_count)
    gradients = np.zeros((group_count, feature_count))
    hessians = np.zeros((group_count, feature_count, feature_count))
    for cell in range(len(features)):
        group = groups[cell]
        logit = 0.0
        for index in range(feature_count):
            logit += coefficients[group, index] * features[cell, index]
        odds = np.exp(-abs(logit))
        probability = (1 if logit > 0 else odds) / (1 + odds)
        losses[group] += weights[cell] * (np.log1p(odds) + max(logit, 0) - is_true[cell] * logit)
        error = weights[cell] * (probability - is_true[cell])
        curvature = weights[cell] * probability * (1 - probability)
        for index in range(feature_count):
            gradients[group, index] += error * features[cell, index]
            term = curvature * features[cell, index]
            for other_index in range(feature_count):
                hessians[group, index, other_index] += term * features[cell, other_index]
    return losses, gradients, hessians
