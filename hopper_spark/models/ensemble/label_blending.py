"""Fit a blend to its members' held-out label scores, by logistic regressions on a cell sample.

The blend's scores are logits. Thresholds are fitted later, as for any other model.
"""

from collections.abc import Sequence

import numpy as np

from hopper_spark.kernels.jit import Array
from hopper_spark.models.blend import Blend
from hopper_spark.models.ensemble.blending import MIN_RELATIVE_GAIN, MIN_SCORE_DEVIATION, MIN_WEIGHT
from hopper_spark.tasks.label_regression import (
    MIN_FINITE_SCORE,
    CellSample,
    compute_log_loss,
    fit_logistic_regressions,
    sample_cells,
)

MAX_CONTEXT_LABELS = 32  # A stack reads the scores of this many of the most frequent labels.
# The standard deviations of the Gaussian priors, for standardized scores.
MIX_DEVIATION = 2.0
MEMBER_DEVIATION = 0.3
CONTEXT_DEVIATION = 0.1
OFFSET_DEVIATION = 0.5


def fit_label_blend(
    member_scores: Sequence[Array],
    y_true: Array,
    *,
    method: str,
    fixed_weights: Array | None = None,
) -> Blend:
    """Fit the weights and offsets that minimize the log loss of all labels.

    Args:
        member_scores: Each member's scores, by row and label.
        y_true: An indicator matrix of the same shape.
        method: `mix` fits a scalar per member, and `stack` a matrix.
        fixed_weights: The members' proportions. Only their common scale is then fitted.
    """
    min_scores = np.array([_find_min_score(scores) for scores in member_scores])
    scores = np.stack(member_scores)
    np.maximum(scores, min_scores[:, None, None].astype(np.float32), out=scores)
    means = scores.mean(axis=(1, 2), dtype=np.float64)
    scores -= means[:, None, None].astype(np.float32)
    deviations = np.maximum([member.std() for member in scores], MIN_SCORE_DEVIATION)
    scores /= deviations[:, None, None]
    cells = sample_cells(scores.sum(axis=0), y_true)
    cell_scores = scores[:, cells.rows, cells.labels].T
    prior = (y_true.sum(axis=0) + 0.5) / (len(y_true) + 1)

    if fixed_weights is None:
        blend = _fit_pruned_mix(cell_scores, cells, prior)
    else:
        proportions = fixed_weights * deviations / (fixed_weights @ deviations)
        mix, _ = _fit_mix(cell_scores @ proportions[:, None], cells, prior)
        blend = Blend(weights=mix.weights * proportions, offsets=mix.offsets)
    if method == "stack":
        blend = _fit_stack(scores, cells, prior, blend)

    # Fold the standardization into the blend, so that it applies to raw scores.
    weights = (blend.weights.T / deviations).T
    shifts = means @ (weights.sum(axis=1) if method == "stack" else weights)
    return Blend(weights=weights, offsets=blend.offsets - shifts, min_scores=min_scores)


def _find_min_score(scores: Array) -> float:
    """Return the lowest score, other than that of a label which a fold did not train on."""
    return float(scores.min(where=scores > MIN_FINITE_SCORE, initial=0))


def _fit_mix(cell_scores: Array, cells: CellSample, prior: Array) -> tuple[Blend, float]:
    """Fit positive member weights, and offsets that are linear in the log prior.

    Also return the log loss.
    """
    member_count = cell_scores.shape[1]
    log_prior = np.log(prior)
    mean_log_prior = np.average(log_prior, weights=prior)
    label_features = np.c_[np.ones(len(prior)), log_prior - mean_log_prior]
    features = np.hstack([cell_scores, label_features[cells.labels]])
    [coefficients] = fit_logistic_regressions(
        features,
        cells,
        prior_means=np.r_[np.zeros(member_count), mean_log_prior, 1][None],
        prior_deviations=np.full(member_count + 2, MIX_DEVIATION),
        min_coefficients=np.r_[np.full(member_count, MIN_WEIGHT), -np.inf, -np.inf],
    )
    blend = Blend(
        weights=coefficients[:member_count], offsets=label_features @ coefficients[member_count:]
    )
    return blend, compute_log_loss(features @ coefficients, cells)


def _fit_pruned_mix(cell_scores: Array, cells: CellSample, prior: Array) -> Blend:
    """Drop the lowest-weighted member while the loss stays within `MIN_RELATIVE_GAIN`."""
    member_indices = np.arange(cell_scores.shape[1])
    blend, full_loss = _fit_mix(cell_scores, cells, prior)
    while len(member_indices) > 1:
        remaining_indices = np.delete(member_indices, blend.weights.argmin())
        smaller_blend, loss = _fit_mix(cell_scores[:, remaining_indices], cells, prior)
        if loss > full_loss * (1 + MIN_RELATIVE_GAIN):
            break
        member_indices = remaining_indices
        blend = smaller_blend
    weights = np.zeros(cell_scores.shape[1])
    weights[member_indices] = blend.weights
    return Blend(weights=weights, offsets=blend.offsets)


def _fit_stack(scores: Array, cells: CellSample, prior: Array, mix: Blend) -> Blend:
    """Regress each label on its members' scores and on the mix's scores of the context labels.

    The coefficients are regularized toward `mix`, which a label with few rows therefore keeps.
    """
    member_indices = np.flatnonzero(mix.weights)
    context_labels = np.argsort(-prior, kind="stable")[:MAX_CONTEXT_LABELS]
    context = np.tensordot(mix.weights, scores[:, :, context_labels], 1)
    context_means = context.mean(axis=0)
    context_deviations = np.maximum(context.std(axis=0), MIN_SCORE_DEVIATION)
    context = (context - context_means) / context_deviations
    cell_scores = scores[:, cells.rows, cells.labels][member_indices].T

    sizes = [len(member_indices), len(context_labels), 1]
    prior_means = np.zeros((len(prior), sum(sizes)))
    prior_means[:, : len(member_indices)] = mix.weights[member_indices]
    prior_means[:, -1] = mix.offsets
    coefficients = fit_logistic_regressions(
        np.c_[cell_scores, context[cells.rows], np.ones(len(cell_scores))],
        cells,
        prior_means=prior_means,
        prior_deviations=np.repeat([MEMBER_DEVIATION, CONTEXT_DEVIATION, OFFSET_DEVIATION], sizes),
    )
    member_slopes, context_slopes, offsets = np.split(coefficients, np.cumsum(sizes[:2]), axis=1)
    context_slopes = context_slopes / context_deviations

    weights = np.zeros((len(scores), len(prior), len(prior)))
    weights[:, context_labels] = mix.weights[:, None, None] * context_slopes.T
    weights[member_indices] += member_slopes.T[:, None, :] * np.eye(len(prior))
    return Blend(weights=weights, offsets=offsets[:, 0] - context_slopes @ context_means)
