"""Fit the steps of a `PerClassCalibrator` on held-out rows, one after the other.

Whatever belongs to one class is regularized toward the fit that all classes share, so a class with
few rows keeps that fit.
"""

import msgspec
import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit

from hopper_spark.kernels.jit import Array
from hopper_spark.tasks.calibration import (
    MIN_PROBABILITY,
    ClassCalibration,
    PerClassCalibrator,
    compute_odds,
)
from hopper_spark.tasks.decision import DecisionParameters
from hopper_spark.tasks.evidence import FULL_WEIGHTING, fit_evidence_weighting
from hopper_spark.tasks.score_files import HeldOutScores

# The softmax is fitted on score gaps in units of the median gap.
MAX_RELATIVE_GAP = 30  # Clips absent classes and outliers, which would dominate the loss.
RELATIVE_INVERSE_TEMPERATURE_BOUNDS = (1e-3, 1e3)
MAX_SCALE_ROW_COUNT = 1000
MAX_BIAS = 20
MAX_ITERATIONS = 50
# The standard deviations of the Gaussian priors.
PRIOR_EXPONENT_DEVIATION = 1.0
BIAS_DEVIATION = 0.5
SLOPE_DEVIATION = 0.15
INTERCEPT_DEVIATION = 0.3
MIN_SLOPE = 0.1  # Keeps each class's map increasing.

ROWS_PER_BIN = 250
MAX_BIN_COUNT = 20
PRIOR_ROW_COUNT = 20  # Pseudo-rows that shrink a bin's accuracy toward its mean probability.
IDENTITY_WEIGHT = 0.001  # Keeps the curve strictly increasing, which preserves the rows' order.


def fit_calibration(sample: HeldOutScores, training_class_counts: Array) -> DecisionParameters:
    """Return the calibration of a classifier. Duplicates in `sample` count once."""
    rows = sample.drop_duplicates()
    class_count = len(training_class_counts)
    prior = _estimate_prior(training_class_counts, sample.y_true, rows.y_true)
    inverse_temperature, biases = fit_softmax(rows.scores, rows.y_true, prior)

    y_pred, odds = compute_odds(rows.scores, inverse_temperature, biases)
    probabilities = 1 / odds.sum(axis=1, dtype=np.float64)
    is_correct = y_pred == rows.y_true
    curve = fit_isotonic_curve(probabilities, is_correct)
    shared_confidence = np.interp(probabilities, curve[0], curve[1])
    slopes, intercepts = fit_logistic_maps(shared_confidence, is_correct, y_pred, class_count)
    calibration = ClassCalibration(
        biases=biases.tolist(),
        slopes=slopes.tolist(),
        intercepts=intercepts.tolist(),
        prior=prior.tolist(),
        evidence=FULL_WEIGHTING,
    )

    unknown = rows.select_rows(rows.words.known_fractions == 0)
    calibrator = PerClassCalibrator(inverse_temperature, curve, calibration)
    # The last column is for the classes that training lacks, which favour neither side.
    ratios = np.ones((len(unknown.y_true), class_count + 1))
    ratios[:, :-1] = calibrator.compute_probabilities(unknown.scored_rows) / prior
    true_ratios = ratios[np.arange(len(ratios)), np.minimum(unknown.y_true, class_count)]
    evidence = fit_evidence_weighting(rows.words, true_ratios)
    return DecisionParameters(
        inverse_temperature=inverse_temperature,
        calibration=curve,
        class_calibration=msgspec.structs.replace(calibration, evidence=evidence),
    )


def _estimate_prior(training_class_counts: Array, y_true: Array, distinct_y_true: Array) -> Array:
    """Return Laplace-smoothed class frequencies, less the held-out fraction of duplicates."""
    class_count = len(training_class_counts)
    row_counts = np.bincount(y_true, minlength=class_count)[:class_count]
    distinct_counts = np.bincount(distinct_y_true, minlength=class_count)[:class_count]
    counts = training_class_counts * (distinct_counts + 1) / (row_counts + 1) + 1
    return counts / counts.sum()


def fit_softmax(scores: Array, y_true: Array, prior: Array) -> tuple[float, Array]:
    """Return the inverse temperature and the float32 class biases that minimize the log loss.

    A bias is `exponent * log(prior)` plus a regularized term of the class. The shared exponent
    undoes balanced class weights and sampling, even for a class without held-out rows.

    As in Platt scaling, the targets are smoothed, so that a few rows that are all predicted
    correctly do not make a model certain. Rows whose class has no score are ignored.
    """
    gaps = scores - scores.max(axis=1, keepdims=True)
    gap_scale = -float(np.median(np.median(gaps[:MAX_SCALE_ROW_COUNT], axis=1))) or 1.0
    gaps = np.maximum(gaps, np.float32(-MAX_RELATIVE_GAP * gap_scale), out=gaps)
    gaps /= np.float32(gap_scale)
    row_indices = np.flatnonzero(y_true < len(prior))
    row_indices = row_indices[gaps[row_indices, y_true[row_indices]] > 1 - MAX_RELATIVE_GAP]
    log_prior = np.log(prior) - prior @ np.log(prior)
    row_count = len(row_indices)
    if not row_count:
        return 1 / gap_scale, np.zeros(len(prior), np.float32)
    gaps = gaps[row_indices]
    y_true = y_true[row_indices]

    smoothing = 1 / (row_count + 2)
    class_counts = np.bincount(y_true, minlength=len(prior))
    target_counts = (1 - smoothing) * class_counts + smoothing * row_count * prior
    target_gap = (1 - smoothing) * gaps[np.arange(row_count), y_true].sum(dtype=np.float64)
    target_gap += smoothing * gaps.sum(axis=0, dtype=np.float64) @ prior
    # The parameters are the log of the inverse temperature, the exponent and the class terms.
    precisions = np.r_[0, PRIOR_EXPONENT_DEVIATION**-2, np.full(len(prior), BIAS_DEVIATION**-2)]
    # Scaling each one by its approximate curvature lets L-BFGS converge in about ten steps.
    curvatures = np.r_[row_count, target_counts @ log_prior**2, target_counts] / 4 + precisions
    scales = curvatures**-0.5
    odds = np.empty_like(gaps)

    def unpack_parameters(parameters: Array) -> tuple[float, Array]:
        biases = np.clip(parameters[1] * log_prior + parameters[2:], -MAX_BIAS, MAX_BIAS)
        return float(np.exp(parameters[0])), biases

    def compute_loss(scaled_parameters: Array) -> tuple[float, Array]:
        parameters = scaled_parameters * scales
        inverse_temperature, biases = unpack_parameters(parameters)
        np.exp(np.multiply(gaps, np.float32(inverse_temperature), out=odds), out=odds)
        class_factors = np.exp(biases).astype(np.float32)
        totals = np.einsum("rc,c->r", odds, class_factors)
        expected_counts = np.einsum("rc,r->c", odds, 1 / totals) * class_factors
        expected_gaps = np.einsum("rc,c->r", np.multiply(odds, gaps, out=odds), class_factors)
        expected_gap = (expected_gaps / totals).sum(dtype=np.float64)
        loss = np.log(totals).sum(dtype=np.float64) + precisions @ parameters**2 / 2
        loss -= inverse_temperature * target_gap + biases @ target_counts
        excess_counts = expected_counts - target_counts
        gradient = np.r_[
            inverse_temperature * (expected_gap - target_gap),
            excess_counts @ log_prior,
            excess_counts,
        ]
        return float(loss), (gradient + precisions * parameters) * scales

    temperature_bounds = tuple(np.log(RELATIVE_INVERSE_TEMPERATURE_BOUNDS) / scales[0])
    result = minimize(
        compute_loss,
        np.zeros(len(scales)),
        jac=True,
        method="L-BFGS-B",
        bounds=[temperature_bounds] + [(None, None)] * (len(scales) - 1),
        options={"maxiter": MAX_ITERATIONS, "gtol": 0.05, "ftol": 1e-7},
    )
    inverse_temperature, biases = unpack_parameters(result.x * scales)
    return inverse_temperature / gap_scale, biases.astype(np.float32)


def fit_isotonic_curve(probabilities: Array, is_correct: Array) -> list[list[float]]:
    """Return the x and y coordinates of an increasing curve from probability to accuracy."""
    bin_count = np.clip(len(probabilities) // ROWS_PER_BIN, 1, MAX_BIN_COUNT)
    bin_edges = np.quantile(probabilities, np.arange(1, bin_count) / bin_count)
    # Tied probabilities can leave bins empty. np.unique numbers the remaining ones.
    _, bin_indices = np.unique(
        np.searchsorted(bin_edges, probabilities, "right"), return_inverse=True
    )
    row_counts = np.bincount(bin_indices)
    mean_probabilities = np.bincount(bin_indices, probabilities) / row_counts
    correct_counts = np.bincount(bin_indices, is_correct)
    accuracies = (correct_counts + PRIOR_ROW_COUNT * mean_probabilities) / (
        row_counts + PRIOR_ROW_COUNT
    )

    isotonic_accuracies = isotonic_regression(accuracies, weights=row_counts).x
    confidences = (1 - IDENTITY_WEIGHT) * isotonic_accuracies + IDENTITY_WEIGHT * mean_probabilities
    # Beyond the last bin, the curve rises with a slope of at most 1.
    max_confidence = confidences[-1] + min(1 - confidences[-1], 1 - mean_probabilities[-1])
    knots, knot_indices = np.unique([0, *mean_probabilities, 1], return_index=True)
    values = np.r_[0, confidences, max_confidence][knot_indices]
    # The rule of succession: `n` correct rows support a confidence of `(n + 1) / (n + 2)`.
    return [knots.tolist(), (values * (1 - 1 / (len(probabilities) + 2))).tolist()]


def fit_logistic_maps(
    confidence: Array, is_correct: Array, y_pred: Array, class_count: int
) -> tuple[Array, Array]:
    """Return a slope and an intercept on the logit of `confidence`, for each predicted class."""
    logits = logit(np.clip(confidence, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    targets = is_correct + (1 - 2 * is_correct) / (len(is_correct) + 2)
    identity = np.repeat([1.0, 0.0], class_count)
    precisions = np.repeat([SLOPE_DEVIATION**-2, INTERCEPT_DEVIATION**-2], class_count)

    def sum_by_class(slope_terms: Array, intercept_terms: Array) -> Array:
        return np.r_[
            np.bincount(y_pred, slope_terms, class_count),
            np.bincount(y_pred, intercept_terms, class_count),
        ]

    variances = expit(logits) * expit(-logits)
    scales = (sum_by_class(variances * logits**2, variances) + precisions) ** -0.5

    def compute_loss(scaled_changes: Array) -> tuple[float, Array]:
        changes = scaled_changes * scales
        slopes, intercepts = np.split(identity + changes, 2)
        outputs = slopes[y_pred] * logits + intercepts[y_pred]
        loss = (np.logaddexp(0, outputs) - targets * outputs).sum() + precisions @ changes**2 / 2
        errors = expit(outputs) - targets
        return float(loss), (sum_by_class(errors * logits, errors) + precisions * changes) * scales

    slope_bounds = [((MIN_SLOPE - 1) / scale, None) for scale in scales[:class_count]]
    result = minimize(
        compute_loss,
        np.zeros(len(scales)),
        jac=True,
        method="L-BFGS-B",
        bounds=slope_bounds + [(None, None)] * class_count,
        options={"maxiter": MAX_ITERATIONS, "gtol": 0.02},
    )
    slopes, intercepts = np.split(identity + result.x * scales, 2)
    return slopes, intercepts
