"""The multi-label task, on synthetic scores whose true probabilities are known."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from hopper_spark.featurization.known_words import WordStatistics
from hopper_spark.models.artifact import ABSENT_CLASS_SCORE
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.base import CalibrationData, ScoredSplit, ThresholdSpec
from hopper_spark.tasks.decision import EVIDENCE_FIELD
from hopper_spark.tasks.label_decision import MultilabelRule
from hopper_spark.tasks.label_intervals import compute_label_interval
from hopper_spark.tasks.label_regression import sample_cells
from hopper_spark.tasks.multilabel import MultilabelTask
from hopper_spark.tasks.score_files import HeldOutScores, read_scores, write_scores

METRICS = ["macro_f1", "micro_f1", "accuracy"]
OFFSETS = np.array([-0.5, -2, -3, -4, -5])


def create_rows(scores, y_true, known_fraction=1):
    row_count = len(scores)
    return HeldOutScores(
        duplicate_hashes=np.arange(row_count, dtype=np.uint64),
        y_true=y_true,
        scores=scores.astype(np.float32),
        words=WordStatistics(
            np.full(row_count, known_fraction, np.float32), np.zeros(row_count, np.uint8)
        ),
    )


def generate_rows(row_count, seed=0, offsets=OFFSETS):
    """Return rows whose scores are an affine map of the true logits, and the true probabilities."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(offsets, 2.5, (row_count, len(offsets)))
    y_true = rng.random(logits.shape) < expit(logits)
    return create_rows(0.3 * logits + 4, y_true), expit(logits)


def write_rows(directory, rows, name="scores"):
    path = resolve_path(str(directory / f"{name}.parquet"), StorageSettings())
    write_scores(path, rows)
    return [path]


def get_labels(rows):
    return [f"label{index}" for index in range(rows.y_true.shape[1])]


def fit_decision(directory, rows, metric="macro_f1", has_empty_label_sets=True):
    paths = write_rows(directory, rows)
    data = CalibrationData(
        calibration_paths=paths,
        validation_paths=paths,
        labels=get_labels(rows),
        training_class_counts=rows.y_true.sum(axis=0)[: rows.scores.shape[1]].tolist(),
        training_row_count=len(rows.y_true),
        has_empty_label_sets=lambda: has_empty_label_sets,
        has_validation_source=False,
        threshold_spec=ThresholdSpec(),
    )
    return MultilabelTask(metric=metric).fit_decision(data)


def compute_sklearn_metric(y_true, y_pred, metric):
    if metric == "accuracy":
        return accuracy_score(y_true, y_pred)
    return f1_score(y_true, y_pred, average=metric.removesuffix("_f1"), zero_division=0)


@pytest.fixture(scope="module")
def parameters(tmp_path_factory):
    return fit_decision(tmp_path_factory.mktemp("scores"), generate_rows(6000)[0]).parameters


def test_score_file_keeps_trailing_labels_without_rows(tmp_path):
    y_true = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 0]], bool)
    [path] = write_rows(tmp_path, create_rows(np.zeros((3, 2)), y_true))
    np.testing.assert_array_equal(read_scores(path).y_true, y_true)


def test_probabilities_match_true_probabilities(parameters):
    rows, expected = generate_rows(2000, seed=1)
    actual = parameters.calibrator.compute_probabilities(rows.scored_rows)
    assert np.abs(actual - expected).mean(axis=0).max() < 0.015


def test_unknown_text_gets_prior_and_has_no_evidence(parameters):
    rows = create_rows(np.full((1, 5), 9), np.zeros((1, 5), bool), known_fraction=0).scored_rows
    [actual] = parameters.calibrator.compute_probabilities(rows)
    assert actual == pytest.approx(parameters.label_calibration.prior)
    assert not parameters.calibrator.has_evidence(rows).any()


def test_cell_sample_is_small_and_its_weights_count_all_cells():
    rows, _ = generate_rows(5000, offsets=np.full(4, -7))
    cells = sample_cells(rows.scores, rows.y_true)
    assert len(cells.rows) < rows.scores.size / 10
    assert np.bincount(cells.labels, cells.weights).tolist() == [5000] * 4
    assert cells.is_true.sum() == rows.y_true.sum()


@pytest.mark.parametrize("metric", METRICS)
def test_thresholds_are_near_best_shared_threshold_on_true_probabilities(tmp_path, metric):
    parameters = fit_decision(tmp_path, generate_rows(3000)[0], metric).parameters
    rows, probabilities = generate_rows(8000, seed=1)
    y_pred, _ = parameters.calibrator.predict_classes(rows.scored_rows)
    expected = max(
        compute_sklearn_metric(rows.y_true, probabilities >= threshold, metric)
        for threshold in (0.2, 0.3, 0.4, 0.5)
    )
    assert compute_sklearn_metric(rows.y_true, y_pred, metric) > expected - 0.01


def test_rare_labels_are_pooled_and_validation_is_not_inflated(tmp_path):
    offsets = np.full(150, -7.5)  # About 5 true rows for each label.
    decision = fit_decision(tmp_path, generate_rows(600, offsets=offsets)[0])
    rows, probabilities = generate_rows(600, seed=1, offsets=offsets)
    y_pred, _ = decision.parameters.calibrator.predict_classes(rows.scored_rows)
    test_f1 = compute_sklearn_metric(rows.y_true, y_pred, "macro_f1")
    assert test_f1 > compute_sklearn_metric(rows.y_true, probabilities >= 0.15, "macro_f1") - 0.03
    assert len(decision.cross_fitted_parameters) == 3
    assert decision.validation.macro_f1 < test_f1 + 0.03


@pytest.mark.parametrize("has_empty_label_sets", [False, True])
def test_top_label_is_predicted_only_if_every_training_row_has_a_label(
    tmp_path, has_empty_label_sets
):
    rng = np.random.default_rng(0)
    y_true = np.eye(20, dtype=bool)[rng.integers(20, size=1500)]
    rows = create_rows(rng.normal(1.5 * y_true), y_true)
    parameters = fit_decision(tmp_path, rows, "accuracy", has_empty_label_sets).parameters
    y_pred, _ = parameters.calibrator.predict_classes(rows.scored_rows)
    assert y_pred.any(axis=1).all() != has_empty_label_sets


@pytest.mark.parametrize("row_count", [1, 2, 40])
@pytest.mark.parametrize("label_count", [1, 3])
@pytest.mark.parametrize("score", [0, ABSENT_CLASS_SCORE, 1e9])
def test_constant_scores_give_finite_probabilities(tmp_path, row_count, label_count, score):
    y_true = np.arange(row_count * label_count).reshape(row_count, -1) % 2 == 0
    rows = create_rows(np.full(y_true.shape, score), y_true)
    calibrator = fit_decision(tmp_path, rows).parameters.calibrator
    probabilities = calibrator.compute_probabilities(rows.scored_rows)
    assert ((probabilities > 0) & (probabilities < 1)).all()


def test_metrics_equal_sklearn_with_a_label_that_training_lacks(tmp_path, parameters):
    rows, _ = generate_rows(60, seed=2, offsets=np.r_[OFFSETS, 0])
    rows.y_true[:, 4] = False
    rows = create_rows(rows.scores[:, :5], rows.y_true)
    labels = get_labels(rows)
    task = MultilabelTask(metric="macro_f1")
    metrics = task.evaluate_scores(write_rows(tmp_path, rows), parameters, labels)

    y_pred, probabilities = parameters.calibrator.predict_classes(rows.scored_rows)
    y_pred = np.pad(y_pred, [(0, 0), (0, 1)])
    for metric in METRICS:
        expected = compute_sklearn_metric(rows.y_true, y_pred, metric)
        assert metrics.get_value(metric) == pytest.approx(expected)
    is_top_label = np.eye(6, dtype=bool)[probabilities.argmax(axis=1)]
    assert metrics.precision_at_1 == pytest.approx(rows.y_true[is_top_label].mean())
    actual = [[m.precision, m.recall, m.f1, m.support] for m in metrics.per_class.values()]
    expected = precision_recall_fscore_support(rows.y_true, y_pred, average=None, zero_division=0)
    np.testing.assert_allclose(actual, np.transpose(expected))


@pytest.mark.parametrize("metric", METRICS)
def test_selection_metric_adds_up_and_ignores_the_offset(metric):
    rows, _ = generate_rows(600)
    scores = rows.scores - 4
    outcomes = MultilabelTask.count_outcomes(rows.y_true, scores, 5)
    halves = [slice(300), slice(300, None)]
    parts = [MultilabelTask.count_outcomes(rows.y_true[half], scores[half], 5) for half in halves]
    np.testing.assert_array_equal(sum(parts), outcomes)
    assert MultilabelTask.count_outcome_rows(outcomes) == 600

    expected = max(
        compute_sklearn_metric(rows.y_true, scores >= threshold, metric)
        for threshold in np.linspace(-0.4, 0.2, 13)
    )
    shifted_outcomes = MultilabelTask.count_outcomes(rows.y_true, scores - 1, 5)
    for counts in (outcomes, shifted_outcomes):
        actual = MultilabelTask.compute_selection_metric(counts, metric)
        assert actual == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("metric", METRICS)
def test_intervals_cover_population_values(metric):
    rows, probabilities = generate_rows(60_000)
    predictions = [probabilities >= 0.35, probabilities >= 0.7]
    first, second = (compute_sklearn_metric(rows.y_true, y_pred, metric) for y_pred in predictions)
    covered_counts = np.zeros(2)
    for sample in np.split(np.arange(60_000), 200):
        batches = [[(rows.y_true[sample], y_pred[sample])] for y_pred in predictions]
        low, high = compute_label_interval(batches[:1], metric)
        min_gain, max_gain = compute_label_interval(batches, metric)
        covered_counts += [low <= first <= high, min_gain <= first - second <= max_gain]
    assert covered_counts.min() >= 182
    assert covered_counts.max() < 200


def test_interval_of_validation_contains_its_cross_fitted_metric(tmp_path):
    rows, _ = generate_rows(300)
    decision = fit_decision(tmp_path, rows)
    split = ScoredSplit(
        paths=write_rows(tmp_path, rows), parameters=decision.cross_fitted_parameters
    )
    low, high = MultilabelTask.compute_interval(split, decision.validation, "macro_f1")
    assert low < decision.validation.macro_f1 < high < low + 0.2


def test_lists_hold_the_labels_at_their_thresholds_likeliest_first(parameters):
    rows, _ = generate_rows(200, seed=3)
    labels = get_labels(rows)
    rule = MultilabelRule(parameters, labels)
    thresholds = parameters.label_calibration.thresholds
    predictions = rule.predict_columns(rows.scored_rows, top=9).to_pylist()
    assert {0, 1, 2} <= {len(row["prediction"]) for row in predictions}
    for row, values in zip(predictions, rule.compute_probabilities(rows.scored_rows), strict=True):
        ranking = np.argsort(-values, kind="stable")
        expected = [index for index in ranking if values[index] >= thresholds[index]]
        assert row["prediction"] == [labels[index] for index in expected]
        assert row["confidence"] == values[expected].tolist()
        assert row["top_labels"] == [labels[index] for index in ranking]


def test_min_confidence_drops_single_labels():
    predictions = pa.table(
        {
            "prediction": [["x"], ["a", "b"], ["b"], [], ["a"], None],
            "confidence": [[0.9], [0.9, 0.4], [0.4], [], [0.9], None],
            EVIDENCE_FIELD.name: [True, True, True, True, False, None],
        }
    )
    assert MultilabelRule.apply_min_confidence(predictions[1:], 0.5).to_pydict() == {
        "prediction": [["a"], [], [], [], None],
        "confidence": [[0.9], [], [], [], None],
    }


def test_target_precision_holds_on_new_rows(tmp_path, parameters):
    paths = write_rows(tmp_path, generate_rows(6000)[0])
    abstention = MultilabelTask(metric="macro_f1").fit_abstention(paths, parameters, 0.9)
    rows, _ = generate_rows(20_000, seed=4)
    y_pred, probabilities = parameters.calibrator.predict_classes(rows.scored_rows)
    assert 0.9 <= rows.y_true[y_pred & (probabilities >= abstention.min_confidence)].mean() < 0.94


def test_model_that_predicts_no_label_has_metrics_and_reaches_no_target(tmp_path, parameters):
    rows = create_rows(np.full((5, 5), -9), np.eye(5, dtype=bool))
    paths = write_rows(tmp_path, rows)
    task = MultilabelTask(metric="macro_f1")
    metrics = task.evaluate_scores(paths, parameters, get_labels(rows))
    assert (metrics.macro_f1, metrics.calibration_error) == (0, None)
    assert not task.fit_abstention(paths, parameters, 0.9).is_reached
