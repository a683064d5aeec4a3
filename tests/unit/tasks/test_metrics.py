import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap
from sklearn import metrics as sklearn_metrics

from hopper_spark.tasks.intervals import compute_difference_interval, compute_metric_interval
from hopper_spark.tasks.metrics import (
    compute_confusion_matrix,
    compute_overall_metrics,
    compute_roc_auc,
    summarize_confusion_matrix,
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_metrics_match_scikit_learn(pairs):
    y_true, y_pred = np.array(pairs).T
    classes = range(5)
    metrics = summarize_confusion_matrix(compute_confusion_matrix(y_true, y_pred, 5), "abcde")
    expected_confusion = sklearn_metrics.confusion_matrix(y_true, y_pred, labels=classes)
    assert metrics.confusion == expected_confusion.tolist()
    assert metrics.accuracy == pytest.approx(sklearn_metrics.accuracy_score(y_true, y_pred))
    for average in ("macro", "micro"):
        expected_f1 = sklearn_metrics.f1_score(y_true, y_pred, average=average)
        assert metrics.get_value(f"{average}_f1") == pytest.approx(expected_f1)
    expected_per_class = sklearn_metrics.precision_recall_fscore_support(
        y_true, y_pred, labels=classes, average=None
    )
    per_class = [msgspec.structs.astuple(values)[:4] for values in metrics.per_class.values()]
    np.testing.assert_allclose(per_class, np.transpose(expected_per_class))


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2))
def test_roc_auc_matches_scikit_learn(pairs):
    scores = np.array([score for score, _ in pairs], float)
    is_positive = np.array([label for _, label in pairs])
    if is_positive.all() or not is_positive.any():
        assert compute_roc_auc(scores, is_positive) is None
    else:
        expected = sklearn_metrics.roc_auc_score(is_positive, scores)
        assert compute_roc_auc(scores, is_positive) == pytest.approx(expected)


def generate_predictions(y_true, accuracy, seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(y_true)) < accuracy, y_true, rng.integers(0, 3, len(y_true)))


def compute_macro_f1(y_true, y_pred):
    return compute_overall_metrics(compute_confusion_matrix(y_true, y_pred, 3))["macro_f1"]


def compute_scipy_interval(samples, statistic):
    result = bootstrap(
        samples,
        statistic,
        paired=True,
        vectorized=False,
        method="percentile",
        n_resamples=2000,
        rng=0,
    )
    return list(result.confidence_interval)


def test_metric_interval_matches_scipy_bootstrap():
    y_true = np.random.default_rng(0).integers(0, 3, 400)
    y_pred = generate_predictions(y_true, 0.6, seed=1)
    interval = compute_metric_interval(compute_confusion_matrix(y_true, y_pred, 3), "macro_f1")
    expected = compute_scipy_interval((y_true, y_pred), compute_macro_f1)
    assert interval == pytest.approx(expected, abs=0.008)


def test_difference_interval_matches_scipy_bootstrap():
    y_true = np.random.default_rng(0).integers(0, 3, 400)
    rows = (y_true, generate_predictions(y_true, 0.7, 1), generate_predictions(y_true, 0.5, 2))
    cells, cell_counts = np.unique(rows, axis=1, return_counts=True)

    def compute_difference(y_true, first, second):
        return compute_macro_f1(y_true, first) - compute_macro_f1(y_true, second)

    expected = compute_scipy_interval(rows, compute_difference)
    interval = compute_difference_interval(cells, cell_counts, "macro_f1")
    assert interval == pytest.approx(expected, abs=0.01)
