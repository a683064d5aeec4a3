"""Fit a `LabelCalibration` on held-out rows.

Each label's coefficients are regularized toward a fit that all labels share, which depends on the
label's frequency. A label with few held-out rows, or none, keeps that fit.
"""

import numpy as np
from msgspec.structs import replace

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.base import CalibrationData
from hopper_spark.tasks.decision import DecisionParameters
from hopper_spark.tasks.evidence import FULL_WEIGHTING, fit_evidence_weighting
from hopper_spark.tasks.label_calibration import LabelCalibration, LabelCalibrator
from hopper_spark.tasks.label_regression import (
    MIN_FINITE_SCORE,
    CellSample,
    fit_logistic_regressions,
    sample_cells,
)
from hopper_spark.tasks.label_thresholds import fit_thresholds
from hopper_spark.tasks.score_files import (
    CROSS_FIT_PART_COUNT,
    LABEL_SAMPLE_SCORE_COUNT,
    HeldOutScores,
    read_score_sample,
)

MIN_SCORE_DEVIATION = 1e-3
# The inner knots, as quantiles of the true cells' scores. A label that a few words signal has a
# probability that rises steeply and then levels off, which one slope cannot fit.
KNOT_QUANTILES = (0.05, 0.2, 0.45, 0.75)
SEGMENT_COUNT = len(KNOT_QUANTILES) + 1
# The features are the segments of the standardized score, the highest other score and 1. These are
# the standard deviations of their Gaussian priors: in the shared fit, for its dependence on a
# label's log prior, and for a label's difference from it.
FEATURE_COUNTS = (SEGMENT_COUNT, 1, 1)
SHARED_DEVIATIONS = np.repeat([3, 1, 5], FEATURE_COUNTS)
FREQUENCY_DEVIATIONS = np.repeat([0.3, 0.1, 1], FEATURE_COUNTS)
LABEL_DEVIATIONS = np.repeat([0.7, 0.15, 0.4], FEATURE_COUNTS)
MIN_COEFFICIENTS = np.repeat([0.05, -np.inf, -np.inf], FEATURE_COUNTS)  # Keeps the map increasing.
MAX_LOG_LIKELIHOOD_RATIO = 10


def fit_label_decisions(
    data: CalibrationData, metric: str
) -> tuple[DecisionParameters, list[DecisionParameters]]:
    """Return `FittedDecision.parameters` and `FittedDecision.cross_fitted_parameters`."""
    rows = read_score_sample(data.calibration_paths, LABEL_SAMPLE_SCORE_COUNT).drop_duplicates()
    cells = sample_cells(rows.scores, rows.y_true)
    prior = (np.array(data.training_class_counts) + 0.5) / (data.training_row_count + 1)
    allows_top_label = not data.has_empty_label_sets()

    def fit_on_rows(mask: Array) -> DecisionParameters:
        calibration = _fit_calibration(rows.scores, cells.select_cells(mask[cells.rows]), prior)
        calibration = _add_decisions(
            calibration, rows.select_rows(mask), metric, allows_top_label=allows_top_label
        )
        return DecisionParameters(label_calibration=calibration)

    parameters = fit_on_rows(np.ones(len(rows.scores), bool))
    if list(data.calibration_paths) != list(data.validation_paths):
        return parameters, []
    masks = [rows.get_part_indices() != part_index for part_index in range(CROSS_FIT_PART_COUNT)]
    return parameters, [
        fit_on_rows(mask) if mask[cells.rows].any() else parameters for mask in masks
    ]


def _fit_calibration(scores: Array, cells: CellSample, prior: Array) -> LabelCalibration:
    """Return a calibration with the full weight of evidence, and thresholds of 0.5."""
    cell_scores = scores[cells.rows, cells.labels].astype(np.float64)
    is_finite = cell_scores > MIN_FINITE_SCORE
    finite_scores = cell_scores[is_finite] if is_finite.any() else np.zeros(1)
    deviation = max(finite_scores.std(), MIN_SCORE_DEVIATION)
    true_scores = cell_scores[is_finite & cells.is_true]
    inner_knots = np.quantile(true_scores if len(true_scores) else finite_scores, KNOT_QUANTILES)
    knots = np.r_[finite_scores.min() - deviation, inner_knots, finite_scores.max() + deviation]

    two_highest = np.partition(scores, -min(2, len(prior)), axis=1)[:, -2:][cells.rows]
    max_other_scores = np.where(
        cell_scores == two_highest[:, -1], two_highest[:, 0], two_highest[:, -1]
    )
    if len(prior) == 1:
        max_other_scores[:] = -np.inf
    # Every feature is 0 at the middle knot, so that the intercept is the logit near the threshold.
    lower_bounds = np.r_[knots[:-1], knots[0]]
    upper_bounds = np.r_[knots[1:], knots[-1]]
    origins = np.clip(knots[len(knots) // 2], lower_bounds, upper_bounds)
    raw_features = np.column_stack([*[cell_scores] * SEGMENT_COUNT, max_other_scores])[is_finite]
    features = (np.clip(raw_features, lower_bounds, upper_bounds) - origins) / deviation
    coefficients = _fit_coefficients(
        np.c_[features, np.ones(len(features))], cells.select_cells(is_finite), prior
    )
    slopes = coefficients[:, :-1] / deviation
    return LabelCalibration(
        knots=knots.tolist(),
        slopes=slopes[:, :-1].T.tolist(),
        max_other_slopes=slopes[:, -1].tolist(),
        intercepts=(coefficients[:, -1] - slopes @ (origins - np.r_[knots[:-1], 0])).tolist(),
        prior=prior.tolist(),
        evidence=FULL_WEIGHTING,
        thresholds=[0.5] * len(prior),
        predicts_top_label=False,
    )


def _fit_coefficients(features: Array, cells: CellSample, prior: Array) -> Array:
    """Return the coefficients by label and feature. The last feature is the constant."""
    log_odds = np.log(prior / (1 - prior))
    mean_log_odds = np.average(log_odds, weights=prior)
    log_odds -= mean_log_odds
    shared_means = np.repeat([1, 0, mean_log_odds], FEATURE_COUNTS)
    frequency_means = np.repeat([0, 0, 1], FEATURE_COUNTS)
    [coefficients] = fit_logistic_regressions(
        np.hstack([features, features * log_odds[cells.labels, None]]),
        cells,
        prior_means=np.r_[shared_means, frequency_means][None],
        prior_deviations=np.r_[SHARED_DEVIATIONS, FREQUENCY_DEVIATIONS],
    )
    shared, frequency_terms = np.split(coefficients, 2)
    return fit_logistic_regressions(
        features,
        cells,
        prior_means=shared + np.outer(log_odds, frequency_terms),
        prior_deviations=LABEL_DEVIATIONS,
        min_coefficients=MIN_COEFFICIENTS,
    )


def _add_decisions(
    calibration: LabelCalibration, rows: HeldOutScores, metric: str, *, allows_top_label: bool
) -> LabelCalibration:
    """Fit the weighting of unknown text, and then the thresholds of the final probabilities."""
    prior = np.array(calibration.prior)
    unknown = rows.select_rows(rows.words.known_fractions == 0)
    probabilities = LabelCalibrator(calibration).compute_probabilities(unknown.scored_rows)
    ratios = np.where(
        unknown.y_true[:, : len(prior)], probabilities / prior, (1 - probabilities) / (1 - prior)
    )
    log_ratios = np.minimum(np.log(ratios).sum(axis=1), MAX_LOG_LIKELIHOOD_RATIO)
    calibration = replace(
        calibration, evidence=fit_evidence_weighting(rows.words, np.exp(log_ratios))
    )

    _, probabilities = LabelCalibrator(calibration).predict_classes(rows.scored_rows)
    thresholds = fit_thresholds(
        probabilities, rows.y_true[:, : len(prior)], metric, allows_top_label=allows_top_label
    )
    return replace(
        calibration,
        thresholds=thresholds.values.tolist(),
        predicts_top_label=thresholds.predicts_top_label,
    )
