"""Precision against coverage, and the confidence threshold that reaches a target precision.

A prediction is a confidence, and whether it is correct. A threshold accepts the predictions whose
confidence is at least that high. Coverage is the accepted fraction of the predictions, and
precision is the correct fraction of the accepted ones.
"""

import msgspec
import numpy as np

from hopper_spark.kernels.jit import Array

SIGNIFICANCE_LEVEL = 0.05  # Bounds the probability that a fitted threshold misses its target.
MIN_START_COUNT = 50  # Fewer accepted predictions are too few to start a sequence of tests.
CANDIDATES_PER_DOUBLING = 512
CURVE_THRESHOLDS = np.arange(1001) / 1000
CURVE_COVERAGES = (1, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05)


class CoveragePoint(msgspec.Struct, frozen=True, kw_only=True):
    """The effect of one threshold. `precision` is None if it accepts no prediction."""

    threshold: float
    coverage: float
    precision: float | None


class Abstention(msgspec.Struct, frozen=True, kw_only=True):
    """The outcome of `target_precision` for one model.

    Attributes:
        is_reached: Whether a threshold reaches the target, allowing for sampling error.
        min_confidence: That threshold, or None if there is none.
        precision: The precision of the held-out predictions that `min_confidence` accepts. Without
            a threshold, that is all of them.
        coverage: The fraction of the held-out predictions that it accepts.
        reachable_precision: The highest target that these predictions would reach.
        reachable_coverage: The coverage at that target.
        prediction_count: The number of held-out predictions.
    """

    target_precision: float
    is_reached: bool = msgspec.field(name="reached")
    min_confidence: float | None
    precision: float
    coverage: float
    reachable_precision: float
    reachable_coverage: float
    prediction_count: int = msgspec.field(name="predictions")


def fit_abstention(confidence: Array, is_correct: Array, target_precision: float) -> Abstention:
    """Return the lowest threshold whose precision is significantly above `target_precision`.

    Each candidate gets an exact one-sided binomial test, from the highest threshold to the lowest.
    The fallback procedure for ordered hypotheses bounds the probability that any of them passes
    wrongly: `SIGNIFICANCE_LEVEL` is divided among a few starting candidates, a test that passes
    hands its level on to the next, and a test that fails loses it.

    Args:
        confidence: The confidence of each independent, held-out prediction.
        is_correct: Whether each prediction is correct.
        target_precision: The required precision, between 0 and 1.
    """
    from scipy.special import betaincinv

    if not len(confidence):  # A multi-label model may predict no label at all.
        return Abstention(
            target_precision=target_precision,
            is_reached=False,
            min_confidence=None,
            precision=0.0,
            coverage=0.0,
            reachable_precision=0.0,
            reachable_coverage=0.0,
            prediction_count=0,
        )
    order = np.argsort(-confidence)
    descending_confidence = confidence[order]
    accepted_counts, start_levels = _choose_candidates(descending_confidence)
    correct_counts = np.r_[0, np.cumsum(is_correct[order])][accepted_counts]

    def compute_lower_bound(index: int, level: float) -> float:
        """Return the Clopper-Pearson bound. The test passes if it reaches the target."""
        correct_count = correct_counts[index]
        if not correct_count or not level:
            return 0.0
        return float(betaincinv(correct_count, accepted_counts[index] - correct_count + 1, level))

    selected_index = None
    level = 0.0
    for index, start_level in enumerate(start_levels):
        level += start_level
        if compute_lower_bound(index, level) >= target_precision:
            selected_index = index
        else:
            level = 0.0

    # The first test that passes has inherited no level, so it is at a start.
    reachable_precision, reachable_index = max(
        (compute_lower_bound(index, start_levels[index]), index)
        for index in np.flatnonzero(start_levels).tolist()
    )
    accepted_count = len(order) if selected_index is None else int(accepted_counts[selected_index])
    threshold = float(descending_confidence[accepted_count - 1])
    return Abstention(
        target_precision=target_precision,
        is_reached=selected_index is not None,
        min_confidence=None if selected_index is None else threshold,
        precision=float(is_correct[order[:accepted_count]].mean()),
        coverage=accepted_count / len(confidence),
        reachable_precision=reachable_precision,
        reachable_coverage=int(accepted_counts[reachable_index]) / len(confidence),
        prediction_count=len(confidence),
    )


def _choose_candidates(descending_confidence: Array) -> tuple[Array, Array]:
    """Return the accepted count of each candidate, ascending, and the level that it starts with.

    The starts accept all predictions, half of them, a quarter, and so on. One sequence alone would
    end at the first few errors among the most confident predictions.
    """
    total_count = len(descending_confidence)
    doubling_count = max((total_count // MIN_START_COUNT).bit_length() - 1, 0)
    steps = np.arange(-doubling_count * CANDIDATES_PER_DOUBLING, 1)
    ranks = np.ceil(total_count * 2 ** (steps / CANDIDATES_PER_DOUBLING)).astype(np.int64)
    # A threshold accepts all predictions of equal confidence. It is never 0, which disables it.
    sort_keys = -descending_confidence
    counts_with_ties = np.searchsorted(sort_keys, sort_keys[ranks - 1], "right")
    counts_with_ties = np.minimum(counts_with_ties, np.count_nonzero(descending_confidence))
    accepted_counts, candidate_indices = np.unique(counts_with_ties, return_inverse=True)
    is_start = steps % CANDIDATES_PER_DOUBLING == 0
    start_counts = np.bincount(candidate_indices, is_start)
    return accepted_counts, SIGNIFICANCE_LEVEL * start_counts / start_counts.sum()


class CoverageAccumulator:
    """Accumulates predictions, a batch at a time, into precision against coverage."""

    def __init__(self, min_confidence: float | None = None) -> None:
        self._min_confidence = min_confidence
        self._thresholds = np.union1d(CURVE_THRESHOLDS, [min_confidence or 0])
        self._prediction_counts = np.zeros(len(self._thresholds))
        self._correct_counts = np.zeros(len(self._thresholds))

    def add_predictions(self, confidence: Array, is_correct: Array) -> None:
        """Count each prediction under the highest threshold that accepts it."""
        indices = np.searchsorted(self._thresholds, confidence, "right") - 1
        self._prediction_counts += np.bincount(indices, minlength=len(self._thresholds))
        self._correct_counts += np.bincount(indices, is_correct, len(self._thresholds))

    def compute_curve(self) -> list[CoveragePoint]:
        """Return the point at threshold 0, and the nearest one to each of `CURVE_COVERAGES`."""
        coverages = self._prediction_counts[::-1].cumsum()[::-1] / self._prediction_counts.sum()
        distances = np.abs(coverages[coverages > 0, None] - CURVE_COVERAGES)
        return [self._compute_point(index) for index in np.unique(distances.argmin(axis=0))]

    def compute_threshold_point(self) -> CoveragePoint | None:
        """Return the point of `min_confidence`, or None if that is not set."""
        if self._min_confidence is None:
            return None
        return self._compute_point(int(np.searchsorted(self._thresholds, self._min_confidence)))

    def _compute_point(self, index: int) -> CoveragePoint:
        accepted_count = float(self._prediction_counts[index:].sum())
        correct_count = float(self._correct_counts[index:].sum())
        return CoveragePoint(
            threshold=float(self._thresholds[index]),
            coverage=accepted_count / float(self._prediction_counts.sum()),
            precision=correct_count / accepted_count if accepted_count else None,
        )
