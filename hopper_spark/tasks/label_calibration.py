"""Turn label scores into a probability for each label, and a set of predicted labels.

See `label_calibration_fitting` and `label_thresholds` for the fit.
"""

import msgspec
import numpy as np

from hopper_spark.kernels.jit import Array, kernel
from hopper_spark.tasks.calibration import ScoredRows
from hopper_spark.tasks.evidence import EvidenceWeighting

MAX_LOGIT = 15  # Keeps float32 probabilities below 1.


class LabelCalibration(msgspec.Struct, frozen=True, kw_only=True):
    """The decision parameters of a multi-label model. Each list has one value for each label.

    A label's logit is an increasing, piecewise linear function of its score, plus a multiple of the
    highest score of any other label in the row.

    Attributes:
        knots: The scores that bound the segments, for all labels. Scores are clipped to them.
        slopes: For each segment, the factor on the length of it that lies below the score.
        prior: The label probabilities of a text without evidence.
        evidence: The weight of the model against `prior`.
        thresholds: The probability from which a label is predicted.
        predicts_top_label: A row with no label at its threshold gets its likeliest label.
    """

    knots: list[float]
    slopes: list[list[float]]
    max_other_slopes: list[float]
    intercepts: list[float]
    prior: list[float]
    evidence: EvidenceWeighting
    thresholds: list[float]
    predicts_top_label: bool


class LabelCalibrator:
    """The `Calibrator` of multi-label models. A row's probabilities need not sum to 1."""

    inverse_temperature = 1.0

    def __init__(self, parameters: LabelCalibration) -> None:
        self._parameters = parameters
        self._coefficients = np.array(
            [*parameters.slopes, parameters.max_other_slopes, parameters.intercepts], np.float32
        )
        self._prior = np.array(parameters.prior, np.float32)
        self.thresholds = np.array(parameters.thresholds, np.float64)

    def predict_classes(self, rows: ScoredRows) -> tuple[Array, Array]:
        """Return the indicator matrix of the predictions, and all float32 probabilities."""
        probabilities = self._compute_float32_probabilities(rows)
        y_pred = apply_thresholds(
            probabilities, self.thresholds, predicts_top_label=self._parameters.predicts_top_label
        )
        return y_pred, probabilities

    def compute_probabilities(self, rows: ScoredRows) -> Array:
        return self._compute_float32_probabilities(rows).astype(np.float64)

    def rank_classes(self, rows: ScoredRows, top: int) -> tuple[Array, Array]:
        """Rank all labels by probability, whether or not they are predicted."""
        probabilities = self._compute_float32_probabilities(rows)
        labels = np.argsort(-probabilities, axis=1, kind="stable")[:, :top]
        return labels, np.take_along_axis(probabilities, labels, axis=1)

    def has_evidence(self, rows: ScoredRows) -> Array:
        assert rows.words is not None
        return self._parameters.evidence.has_evidence(rows.words)

    def _compute_float32_probabilities(self, rows: ScoredRows) -> Array:
        assert rows.words is not None
        scores = np.require(rows.scores, np.float32, ["C", "W"])
        knots = np.array(self._parameters.knots, np.float32)
        odds = _compute_negated_logits(scores, knots, self._coefficients)
        np.exp(odds, out=odds)  # NumPy's exp is vectorized, and Numba's is not.
        weights = self._parameters.evidence.compute_weights(rows.words).astype(np.float32)
        _mix_with_prior(odds, weights, self._prior)
        return odds


def apply_thresholds(probabilities: Array, thresholds: Array, *, predicts_top_label: bool) -> Array:
    """Return the indicator matrix of the predictions. See `LabelCalibration`."""
    y_pred = np.asarray(probabilities >= thresholds)
    if predicts_top_label:
        empty_rows = np.flatnonzero(~y_pred.any(axis=1))
        y_pred[empty_rows, probabilities[empty_rows].argmax(axis=1)] = True
    return y_pred


@kernel
def _find_two_highest(scores: Array, min_score: np.float32) -> tuple[np.float32, np.float32]:
    """Return the highest and the second highest of one row's scores, at least `min_score`."""
    first = min_score
    second = min_score
    for score in scores:
        second = max(second, min(first, score))
        first = max(first, score)
    return first, second


@kernel
def _compute_negated_logits(scores: Array, knots: Array, coefficients: Array) -> Array:
    """`coefficients` has a row for each segment, then `max_other_slopes` and the intercepts."""
    logits = np.empty_like(scores)
    max_logit = np.float32(MAX_LOGIT)
    segment_count = len(knots) - 1
    for row in range(len(scores)):
        first, second = _find_two_highest(scores[row], knots[0])
        clipped_first = min(first, knots[-1])
        clipped_second = min(second, knots[-1])
        for label in range(scores.shape[1]):
            max_other_score = clipped_second if scores[row, label] == first else clipped_first
            logits[row, label] = coefficients[segment_count, label] * max_other_score
            logits[row, label] += coefficients[segment_count + 1, label]
        for segment in range(segment_count):
            start = knots[segment]
            end = knots[segment + 1]
            for label in range(scores.shape[1]):
                clipped_score = min(max(scores[row, label], start), end)
                logits[row, label] += coefficients[segment, label] * (clipped_score - start)
        for label in range(scores.shape[1]):
            logits[row, label] = min(max(-logits[row, label], -max_logit), max_logit + max_logit)
    return logits


@kernel
def _mix_with_prior(odds: Array, weights: Array, prior: Array) -> None:
    """Replace the odds against each label with its final probability."""
    one = np.float32(1)
    for row in range(len(odds)):
        weight = weights[row]
        for label in range(len(prior)):
            odds[row, label] = weight / (one + odds[row, label]) + (one - weight) * prior[label]
