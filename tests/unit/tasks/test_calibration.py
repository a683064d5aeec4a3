import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit, softmax

from hopper_spark.featurization.known_words import WordStatistics
from hopper_spark.models.artifact import ABSENT_CLASS_SCORE
from hopper_spark.tasks.calibration import ScoredRows, TopClassCalibrator
from hopper_spark.tasks.calibration_fitting import fit_calibration, fit_softmax
from hopper_spark.tasks.metrics import (
    ClassificationAccumulator,
    compute_calibration_error,
    compute_reliability_sums,
)
from hopper_spark.tasks.score_files import HeldOutScores

LATIN = 1
THAI = 5


def create_rows(scores, y_true, known_fractions=1, scripts=LATIN, groups=None):
    return HeldOutScores(
        duplicate_hashes=np.arange(len(y_true)) if groups is None else groups,
        y_true=y_true,
        scores=scores.astype(np.float32),
        words=WordStatistics(
            np.full(len(y_true), known_fractions, np.float32),
            np.full(len(y_true), scripts, np.uint8),
        ),
    )


def sample_balanced_scores(row_count, prior, separation, seed=0):
    """Return scores that ignore the prior, the labels, and the true posterior probabilities."""
    rng = np.random.default_rng(seed)
    y_true = rng.choice(len(prior), row_count, p=prior)
    scores = rng.normal(size=(row_count, len(prior)))
    scores[np.arange(row_count), y_true] += separation
    return scores, y_true, softmax(separation * scores + np.log(prior), axis=1)


def fit_calibrator(rows):
    class_counts = np.bincount(rows.y_true, minlength=rows.scores.shape[1])
    return fit_calibration(rows, class_counts).calibrator


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_posterior_is_recovered_from_balanced_scores_with_offsets(scale):
    scores, y_true, expected = sample_balanced_scores(20_000, [0.85, 0.1, 0.05], 1.5)
    rows = create_rows(scale * (scores + np.array([0, 0.4, -0.3])), y_true)
    calibrator = fit_calibrator(rows)
    probabilities = calibrator.compute_probabilities(rows.scored_rows)
    y_pred, confidence = calibrator.predict_classes(rows.scored_rows)
    assert np.abs(probabilities - expected).mean() < 0.01
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (y_pred == rows.scores.argmax(axis=1)).all()
    assert (confidence == probabilities[np.arange(len(y_pred)), y_pred]).all()


def test_rare_classes_among_a_thousand_keep_the_shared_fit():
    prior = 1 / np.arange(1, 1001)
    prior /= prior.sum()
    scores, y_true, expected = sample_balanced_scores(2500, prior, 3)
    rows = create_rows(scores, y_true)
    training_counts = np.round(20_000 * prior)
    calibrator = fit_calibration(rows.select_rows(slice(1500)), training_counts).calibrator
    new_rows = rows.select_rows(slice(1500, None))
    y_pred, confidence = calibrator.predict_classes(new_rows.scored_rows)
    assert np.abs(confidence - expected[1500:][np.arange(1000), y_pred]).mean() < 0.04


def test_ranking_lists_the_prediction_first_although_another_class_is_likelier():
    scores, y_true, _ = sample_balanced_scores(5000, [0.9, 0.07, 0.03], 1)
    rows = create_rows(scores, y_true)
    calibrator = fit_calibrator(rows)
    classes, confidences = calibrator.rank_classes(rows.scored_rows, 5)
    probabilities = calibrator.compute_probabilities(rows.scored_rows)
    assert (classes[:, 0] == rows.scores.argmax(axis=1)).all()
    assert (confidences == np.take_along_axis(probabilities, classes, axis=1)).all()
    assert (confidences[:, 1] >= confidences[:, 2]).all()
    assert (confidences[:, 1] > confidences[:, 0]).any()


def test_few_correct_rows_shrink_toward_the_prior():
    def compute_max_confidence(row_count):
        y_true = np.arange(row_count) % 2
        rows = create_rows(np.eye(2)[y_true], y_true)
        return fit_calibrator(rows).predict_classes(rows.scored_rows)[1].max()

    assert 0.5 <= compute_max_confidence(2) < 0.52
    assert compute_max_confidence(12) < 0.7
    assert 0.98 < compute_max_confidence(500) < 0.999


@pytest.mark.parametrize("scale", [0, -1], ids=["constant", "inverted"])
def test_uninformative_scores_give_the_prior(scale):
    y_true = (np.arange(400) % 4 == 0).astype(int)
    scores = scale * np.eye(2, dtype=np.float32)[y_true]
    inverse_temperature, biases = fit_softmax(scores, y_true, np.array([0.75, 0.25]))
    probabilities = softmax(inverse_temperature * scores + biases, axis=1)
    np.testing.assert_allclose(probabilities[:, 0], 0.75, atol=0.02)


def test_absent_and_unseen_classes_do_not_distort_the_fit():
    scores, y_true, _ = sample_balanced_scores(5000, [0.49, 0.49, 0.02], 2)
    scores[:1000, 2] = ABSENT_CLASS_SCORE
    y_true[-20:] = 3
    rows = create_rows(scores, y_true, known_fractions=np.arange(5000) < 4990)
    parameters = fit_calibration(rows, np.array([490, 490, 20]))
    assert parameters.inverse_temperature == pytest.approx(2, rel=0.1)
    assert np.isfinite(parameters.calibrator.compute_probabilities(rows.scored_rows)).all()


def test_copies_of_one_row_change_neither_the_fit_nor_the_prior():
    scores, y_true, _ = sample_balanced_scores(1000, [0.5, 0.3, 0.2], 1)
    rows = create_rows(scores, y_true, known_fractions=np.arange(1000) % 100 > 0)
    copied_rows = rows.select_rows(np.r_[np.zeros(20_000, int), np.arange(1000)])
    np.testing.assert_allclose(
        fit_calibrator(copied_rows).compute_probabilities(rows.scored_rows),
        fit_calibrator(rows).compute_probabilities(rows.scored_rows),
        atol=0.005,
    )


def test_heavy_tailed_scores_are_calibrated_in_their_order():
    rng = np.random.default_rng(0)
    margins = np.abs(rng.standard_cauchy(40_000))  # Like naive Bayes on texts of varied length.
    y_true = (rng.random(40_000) > 0.55 + 0.35 * np.tanh(margins)).astype(int)
    rows = create_rows(np.column_stack([margins, np.zeros_like(margins)]), y_true)
    calibrator = fit_calibrator(rows.select_rows(slice(20_000)))
    y_pred, confidence = calibrator.predict_classes(rows.scored_rows)
    sums = compute_reliability_sums(confidence[20_000:], (y_pred == y_true)[20_000:])
    assert compute_calibration_error(sums) < 0.015
    assert (np.diff(confidence[np.argsort(margins)]) >= 0).all()


def test_unknown_words_count_only_in_a_script_where_they_were_predicted_well():
    scores, y_true, _ = sample_balanced_scores(4000, [0.7, 0.3], 2)
    is_thai = np.arange(4000) < 400
    rows = create_rows(scores, y_true, ~is_thai, np.where(is_thai, THAI, LATIN))
    calibrator = fit_calibrator(rows)
    new_rows = create_rows(
        np.tile([0, 4], (4, 1)), np.ones(4), [1, 0.6, 0, 0], [LATIN, LATIN, LATIN, THAI]
    ).scored_rows
    known, half_known, unknown, thai = calibrator.predict_classes(new_rows)[1]
    assert min(known, thai) > 0.9 > half_known > 0.5
    assert unknown == pytest.approx(y_true.mean(), abs=1e-3)
    assert calibrator.has_evidence(new_rows).tolist() == [True, True, False, True]


def test_top_class_calibrator_divides_the_remainder_by_the_softmax():
    calibrator = TopClassCalibrator(2.0, [[0, 1], [0, 0.4]])
    rows = ScoredRows(np.array([[0, 1, 0.5]], np.float32))
    confidence = 0.4 * softmax([0, 2, 1])[1]
    expected = [(1 - confidence) * expit(-1), confidence, (1 - confidence) * expit(1)]
    np.testing.assert_allclose(calibrator.compute_probabilities(rows), [expected], rtol=1e-6)
    classes, confidences = calibrator.rank_classes(rows, 3)
    assert classes.tolist() == [[1, 2, 0]]
    np.testing.assert_allclose(confidences, [[confidence, confidence, expected[0]]], rtol=1e-6)


def test_worst_class_error_shows_a_rare_class_that_the_overall_error_hides():
    y_pred = np.repeat([0, 1], [9960, 40])
    y_true = np.repeat([1, 0, 1, 0], [498, 9462, 10, 30])
    accumulator = ClassificationAccumulator(["common", "rare", "never"])
    accumulator.add_predictions(y_true, y_pred, np.where(y_pred, 0.75, 0.95))
    metrics = accumulator.compute_metrics()
    assert metrics.calibration_error == pytest.approx(0.002)
    assert metrics.worst_class_calibration_error == pytest.approx(0.5)
    confidences = [class_metrics.confidence for class_metrics in metrics.per_class.values()]
    assert confidences == pytest.approx([0.95, 0.75, None])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data(), st.integers(1, 8), st.integers(2, 4))
def test_any_few_rows_give_finite_probabilities(data, row_count, class_count):
    score_values = st.sampled_from([0, 1, -1, 1e-6, 1e5, ABSENT_CLASS_SCORE])
    scores = data.draw(arrays(np.float64, (row_count, class_count), elements=score_values))
    y_true = data.draw(arrays(np.int32, row_count, elements=st.integers(0, class_count)))
    rows = create_rows(scores, y_true, data.draw(arrays(bool, row_count)))
    calibrator = fit_calibration(rows, np.arange(class_count)).calibrator
    probabilities = calibrator.compute_probabilities(rows.scored_rows)
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
