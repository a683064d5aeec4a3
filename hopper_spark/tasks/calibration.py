"""Turn class scores into a predicted class and calibrated probabilities.

The predicted class is always the highest-scoring one. See `calibration_fitting` for the fit.
"""

from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from hopper_spark.featurization.known_words import WordStatistics
from hopper_spark.kernels.jit import Array, kernel
from hopper_spark.tasks.evidence import EvidenceWeighting

MIN_PROBABILITY = 1e-9  # Keeps logits finite.


class ScoredRows(NamedTuple):
    """The input of a calibrator.

    Attributes:
        scores: float32, by row and class.
        words: How much of each row is known. `TopClassCalibrator` does not need it.
    """

    scores: Array
    words: WordStatistics | None = None


class Calibrator(Protocol):
    """A fitted calibration. `inverse_temperature` is the factor on the scores in its softmax."""

    inverse_temperature: float

    def predict_classes(self, rows: ScoredRows) -> tuple[Array, Array]:
        """Return each row's highest-scoring class, and the probability of that class.

        For multi-label they are an indicator matrix, and the probabilities by row and label.
        """

    def compute_probabilities(self, rows: ScoredRows) -> Array:
        """Return float64 probabilities by row and class. With one label per row, they sum to 1."""

    def rank_classes(self, rows: ScoredRows, top: int) -> tuple[Array, Array]:
        """Return each row's predicted class, then its likeliest others, and their confidences."""

    def has_evidence(self, rows: ScoredRows) -> Array:
        """Return whether each row may pass a confidence threshold."""


class ClassCalibration(msgspec.Struct, frozen=True, kw_only=True):
    """What bundle format 4 adds to a calibration. Each list has one value for each class.

    Attributes:
        biases: Added to the scaled scores before the softmax.
        slopes: With `intercepts`, a linear map on the logit of the confidence, by predicted class.
        prior: The class probabilities of a text without evidence.
        evidence: The weight of the model against `prior`.
    """

    biases: list[float]
    slopes: list[float]
    intercepts: list[float]
    prior: list[float]
    evidence: EvidenceWeighting


class PerClassCalibrator:
    """The `Calibrator` of classifiers. It has four steps.

    1. A softmax over `inverse_temperature * scores + biases`.
    2. The predicted class's probability goes through `curve`, which all classes share, and then
       through that class's own logistic map.
    3. The other classes divide the remainder in proportion to their probabilities.
    4. The result is mixed with the prior, according to the row's evidence.
    """

    def __init__(
        self, inverse_temperature: float, curve: list[list[float]], parameters: ClassCalibration
    ) -> None:
        self.inverse_temperature = inverse_temperature
        self._curve = np.array(curve, np.float64)
        self._biases = np.array(parameters.biases, np.float32)
        self._slopes = np.array(parameters.slopes, np.float64)
        self._intercepts = np.array(parameters.intercepts, np.float64)
        self._prior = np.array(parameters.prior, np.float64)
        self._evidence = parameters.evidence

    def predict_classes(self, rows: ScoredRows) -> tuple[Array, Array]:
        return self._predict_with_weights(rows.scores, self._compute_weights(rows))

    def compute_probabilities(self, rows: ScoredRows) -> Array:
        weights = self._compute_weights(rows)
        y_pred, confidence = self._predict_with_weights(rows.scores, weights)
        _, model_confidence = self._predict_with_weights(rows.scores, np.ones_like(weights))
        logits = rows.scores.astype(np.float64) * self.inverse_temperature + self._biases
        probabilities = _divide_remainder(logits, y_pred, weights * (1 - model_confidence))
        probabilities += np.outer(1 - weights, self._prior)
        probabilities[np.arange(len(y_pred)), y_pred] = confidence
        return probabilities

    def rank_classes(self, rows: ScoredRows, top: int) -> tuple[Array, Array]:
        probabilities = self.compute_probabilities(rows)
        sort_keys = -probabilities
        sort_keys[np.arange(len(sort_keys)), rows.scores.argmax(axis=1)] = -np.inf
        classes = np.argsort(sort_keys, axis=1, kind="stable")[:, :top]
        return classes, np.take_along_axis(probabilities, classes, axis=1)

    def has_evidence(self, rows: ScoredRows) -> Array:
        assert rows.words is not None
        return self._evidence.has_evidence(rows.words)

    def _compute_weights(self, rows: ScoredRows) -> Array:
        assert rows.words is not None
        return self._evidence.compute_weights(rows.words)

    def _predict_with_weights(self, scores: Array, weights: Array) -> tuple[Array, Array]:
        y_pred, odds = compute_odds(scores, self.inverse_temperature, self._biases)
        confidence = _compute_confidence(
            odds, y_pred, self._curve, self._slopes, self._intercepts, self._prior, weights
        )
        return y_pred, confidence


class TopClassCalibrator:
    """The `Calibrator` of detectors and of bundle formats 1 to 3: a softmax, then `curve`.

    Args:
        inverse_temperature: The factor applied to scores before the softmax.
        curve: Two lists: top probabilities, and the confidence at each. Values between them are
            interpolated. None leaves the probability unchanged.
    """

    def __init__(self, inverse_temperature: float, curve: list[list[float]] | None = None) -> None:
        self.inverse_temperature = inverse_temperature
        self._curve = curve

    def predict_classes(self, rows: ScoredRows) -> tuple[Array, Array]:
        y_pred = rows.scores.argmax(axis=1)
        gaps = rows.scores - np.take_along_axis(rows.scores, y_pred[:, None], axis=1)
        gaps *= np.float32(self.inverse_temperature)
        # On short rows, einsum sums several times as fast as sum(axis=1).
        top_probability = 1 / np.einsum("rc->r", np.exp(gaps, out=gaps))
        if not self._curve:
            return y_pred, top_probability
        return y_pred, np.interp(top_probability, self._curve[0], self._curve[1])

    def compute_probabilities(self, rows: ScoredRows) -> Array:
        y_pred, confidence = self.predict_classes(rows)
        logits = rows.scores.astype(np.float64) * self.inverse_temperature
        probabilities = _divide_remainder(logits, y_pred, 1 - confidence.astype(np.float64))
        probabilities[np.arange(len(y_pred)), y_pred] = confidence
        return probabilities

    def rank_classes(self, rows: ScoredRows, top: int) -> tuple[Array, Array]:
        """Rank by score. No confidence exceeds the first, even if its probability does."""
        classes = np.argsort(-rows.scores, axis=1, kind="stable")[:, :top]
        probabilities = np.take_along_axis(self.compute_probabilities(rows), classes, axis=1)
        return classes, np.minimum(probabilities, probabilities[:, :1])

    def has_evidence(self, rows: ScoredRows) -> Array:
        return np.ones(len(rows.scores), bool)


def compute_odds(scores: Array, inverse_temperature: float, biases: Array) -> tuple[Array, Array]:
    """Return each row's highest-scoring class, and the softmax odds of every class against it."""
    y_pred, gaps = _compute_logit_gaps(
        np.require(scores, np.float32, ["C", "W"]), np.float32(inverse_temperature), biases
    )
    return y_pred, np.exp(gaps, out=gaps)  # NumPy's exp is vectorized, and Numba's is not.


def _divide_remainder(logits: Array, y_pred: Array, remainders: Array) -> Array:
    """Divide each row's remainder by a softmax over the classes other than `y_pred`, in place."""
    logits[np.arange(len(y_pred)), y_pred] = -np.inf
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(logits, out=logits)
    odds *= (remainders / odds.sum(axis=1))[:, None]
    return odds


@kernel
def _compute_logit_gaps(
    scores: Array, inverse_temperature: np.float32, biases: Array
) -> tuple[Array, Array]:
    """Return each row's first highest-scoring class, and every logit minus that class's logit."""
    y_pred = np.empty(len(scores), np.int64)
    gaps = np.empty_like(scores)
    for row in range(len(scores)):
        top_class = 0
        top_score = scores[row, 0]
        for index in range(1, len(biases)):
            top_class = index if scores[row, index] > top_score else top_class
            top_score = max(top_score, scores[row, index])
        y_pred[row] = top_class
        top_bias = biases[top_class]
        for index in range(len(biases)):
            score_gap = scores[row, index] - top_score
            gaps[row, index] = inverse_temperature * score_gap + (biases[index] - top_bias)
    return y_pred, gaps


@kernel
def _compute_confidence(
    odds: Array,
    y_pred: Array,
    curve: Array,
    slopes: Array,
    intercepts: Array,
    prior: Array,
    weights: Array,
) -> Array:
    """Return the final probability of each row's predicted class. See `PerClassCalibrator`."""
    confidence = np.empty(len(odds), np.float64)
    for row in range(len(odds)):
        total = 0.0
        for index in range(odds.shape[1]):
            total += odds[row, index]
        probability = 1 / total
        segment = 0
        for index in range(1, curve.shape[1] - 1):
            segment += curve[0, index] < probability
        slope = (curve[1, segment + 1] - curve[1, segment]) / (
            curve[0, segment + 1] - curve[0, segment]
        )
        probability = curve[1, segment] + slope * (probability - curve[0, segment])
        confidence[row] = min(max(probability, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    for row in range(len(odds)):
        top_class = y_pred[row]
        logit = np.log(confidence[row] / (1 - confidence[row]))
        probability = 1 / (1 + np.exp(-(slopes[top_class] * logit + intercepts[top_class])))
        confidence[row] = weights[row] * probability + (1 - weights[row]) * prior[top_class]
    return confidence
