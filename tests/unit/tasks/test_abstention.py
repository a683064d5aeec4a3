import numpy as np
import pytest
from scipy.stats import binomtest

from hopper_spark.tasks.abstention import SIGNIFICANCE_LEVEL, CoverageAccumulator, fit_abstention

TRIAL_COUNT = 300
# Confidence is uniform from 0 to 1. Each entry has the probability that a prediction is correct,
# and the true precision of a threshold, which is the mean of that probability above the threshold.
POPULATIONS = {
    "calibrated": (lambda confidence: confidence, lambda threshold: (1 + threshold) / 2),
    "gentle_slope": (
        lambda confidence: 0.84 + 0.1 * confidence,
        lambda threshold: 0.89 + 0.05 * threshold,
    ),
    "just_below_the_target": (lambda confidence: 0.895, lambda threshold: 0.895),
}


def sample_predictions(rng, count, population="calibrated"):
    confidence = rng.random(count)
    return confidence, rng.random(count) < POPULATIONS[population][0](confidence)


def fit_without_bound(confidence, is_correct, target_precision):
    """Return the lowest threshold whose observed precision reaches the target, or None."""
    order = np.argsort(-confidence)
    precision = is_correct[order].cumsum() / np.arange(1, len(order) + 1)
    return min(confidence[order][precision >= target_precision], default=None)


@pytest.mark.parametrize("count", [300, 3000])
@pytest.mark.parametrize("population", POPULATIONS)
def test_true_precision_meets_the_target_in_95_percent_of_samples(population, count):
    rng = np.random.default_rng(0)
    compute_true_precision = POPULATIONS[population][1]
    miss_counts = np.zeros(2)
    for _ in range(TRIAL_COUNT):
        predictions = sample_predictions(rng, count, population)
        thresholds = [
            fit_abstention(*predictions, 0.9).min_confidence,
            fit_without_bound(*predictions, 0.9),
        ]
        miss_counts += [
            threshold is not None and compute_true_precision(threshold) < 0.9
            for threshold in thresholds
        ]
    miss_rate, miss_rate_without_bound = miss_counts / TRIAL_COUNT
    assert miss_rate <= SIGNIFICANCE_LEVEL
    assert miss_rate_without_bound > 0.3


def test_coverage_is_close_to_the_highest_possible():
    rng = np.random.default_rng(0)
    outcomes = [fit_abstention(*sample_predictions(rng, 10_000), 0.8) for _ in range(20)]
    assert 0.36 < np.mean([outcome.coverage for outcome in outcomes]) < 0.4  # The limit is 0.4.


def test_errors_among_the_most_confident_predictions_do_not_end_the_search():
    confidence = np.linspace(1, 0.5, 5000)
    is_correct = np.ones(5000, np.bool_)
    is_correct[:20] = False
    assert fit_abstention(confidence, is_correct, 0.95).coverage == 1


def test_outcome_describes_the_predictions_that_the_threshold_accepts():
    confidence, is_correct = sample_predictions(np.random.default_rng(0), 5000)
    confidence = confidence.round(1)
    outcome = fit_abstention(confidence, is_correct, 0.8)
    is_accepted = confidence >= outcome.min_confidence
    assert outcome.is_reached
    assert outcome.coverage == is_accepted.mean()
    assert outcome.precision == is_correct[is_accepted].mean() > 0.8
    assert fit_abstention(confidence[::-1], is_correct[::-1], 0.8) == outcome


def test_constant_confidence_needs_one_exact_binomial_test():
    is_correct = np.arange(1000) < 900
    expected = binomtest(900, 1000, alternative="greater").proportion_ci(0.95).low
    outcome = fit_abstention(np.full(1000, 0.9), is_correct, 0.89)
    assert not outcome.is_reached
    assert outcome.reachable_precision == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 12, 99, 100, 2000])
def test_reachable_precision_is_the_highest_target_that_is_reached(count):
    confidence, is_correct = sample_predictions(np.random.default_rng(0), count, "gentle_slope")
    outcome = fit_abstention(confidence, is_correct, 0.999)
    assert (outcome.is_reached, outcome.min_confidence) == (False, None)
    assert (outcome.coverage, outcome.precision) == (1, is_correct.mean())
    highest = fit_abstention(confidence, is_correct, outcome.reachable_precision)
    assert highest.is_reached
    assert highest.coverage >= outcome.reachable_coverage
    assert not fit_abstention(confidence, is_correct, outcome.reachable_precision + 1e-6).is_reached


def test_predictions_of_confidence_zero_are_never_accepted():
    is_correct = np.ones(500, np.bool_)
    outcome = fit_abstention(np.repeat([0.7, 0], [400, 100]), is_correct, 0.9)
    assert (outcome.min_confidence, outcome.coverage) == (0.7, 0.8)
    assert not fit_abstention(np.zeros(500), is_correct, 0.9).is_reached


def test_model_that_is_always_wrong_reaches_nothing():
    outcome = fit_abstention(np.linspace(0, 1, 500), np.zeros(500, np.bool_), 0.01)
    assert (outcome.is_reached, outcome.reachable_precision) == (False, 0)


def test_curve_equals_filtering_by_each_threshold():
    confidence, is_correct = sample_predictions(np.random.default_rng(0), 3000)
    confidence[:300] = confidence[:300].round(2)  # These equal thresholds of the curve.
    accumulator = CoverageAccumulator(min_confidence=float(confidence[-1]))
    for batch in np.array_split(np.arange(3000), 3):
        accumulator.add_predictions(confidence[batch], is_correct[batch])
    curve = accumulator.compute_curve()
    assert [round(point.coverage, 2) for point in curve[:3]] == [1, 0.95, 0.9]
    threshold_point = accumulator.compute_threshold_point()
    assert threshold_point.threshold == confidence[-1]
    for point in [*curve, threshold_point]:
        is_accepted = confidence >= point.threshold
        assert point.coverage == pytest.approx(is_accepted.mean())
        assert point.precision == pytest.approx(is_correct[is_accepted].mean())


def test_threshold_that_accepts_nothing_has_no_precision():
    accumulator = CoverageAccumulator(min_confidence=0.9)
    accumulator.add_predictions(np.full(4, 0.5), np.ones(4, np.bool_))
    assert [point.coverage for point in accumulator.compute_curve()] == [1]
    point = accumulator.compute_threshold_point()
    assert (point.coverage, point.precision) == (0, None)
