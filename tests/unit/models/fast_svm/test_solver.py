"""The SVM solver, compared with liblinear."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from hopper_spark.models.common.class_weights import BinaryWeights, compute_class_weights
from hopper_spark.models.fast_svm.nb_weights import NbWeighting
from hopper_spark.models.fast_svm.solver import SvmProblem, SvmSolver
from tests.support.corpus import LABELS, generate_tweets
from tests.support.vector_models import WORD_COUNTS, VectorizedRows


def solve_exactly(data, *, c, class_weights, nb_weighting=None):
    problem = SvmProblem(
        column_count=data.column_count,
        row_weights=BinaryWeights.from_class_weights(class_weights),
        max_epochs=300,
        tolerance=1e-7,
        seed=0,
        nb_weighting=nb_weighting,
    ).fit_feature_scales([data.batch])
    state = problem.create_initial_state(len(data.texts))
    return SvmSolver(problem=problem, c=c, state=state).fit_weights(lambda: [data.batch])


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(
    ("setting", "oracle_setting"),
    [("balanced", "balanced"), ("none", None), ({"anger": 3.0}, {1: 3.0})],
)
def test_weights_match_liblinear(class_count, setting, oracle_setting):
    labels = LABELS[:class_count]
    data = VectorizedRows(generate_tweets(500, labels=labels), labels)
    class_weights = compute_class_weights(setting, labels, data.class_counts)

    weights = solve_exactly(data, c=0.3, class_weights=class_weights)

    oracle = LinearSVC(C=0.3, class_weight=oracle_setting, dual=True, tol=1e-8)
    oracle.fit(data.to_scipy(), data.y_true)
    expected = np.vstack([oracle.coef_.T, oracle.intercept_])
    first_class = 1 if class_count == 2 else 0  # liblinear fits only the second of two classes.
    np.testing.assert_allclose(weights[:, first_class:class_count], expected, atol=2e-3)


def test_nb_weighted_solution_matches_liblinear_on_scaled_rows():
    data = VectorizedRows(generate_tweets(400), **WORD_COUNTS)
    nb_weighting = NbWeighting(exponent=1, smoothing=1, term_count=data.column_count)

    weights = solve_exactly(data, c=0.05, class_weights=np.ones(4), nb_weighting=nb_weighting)

    vectors = data.to_scipy().toarray()
    for label in range(4):
        is_positive = data.y_true == label
        positive_counts = (vectors[is_positive] > 0).sum(axis=0)
        negative_counts = (vectors[~is_positive] > 0).sum(axis=0)
        proportion = positive_counts.sum() / (positive_counts + negative_counts).sum()
        ratios = np.log((positive_counts + 2 * proportion) / proportion)
        ratios -= np.log((negative_counts + 2 - 2 * proportion) / (1 - proportion))
        ratios *= np.sqrt((vectors**2).sum() / ((vectors * ratios) ** 2).sum())
        oracle = LinearSVC(C=0.05, tol=1e-8).fit(vectors * ratios, is_positive)
        np.testing.assert_allclose(weights[:-1, label], oracle.coef_[0] * ratios, atol=5e-3)


def test_max_gap_weight_stops_a_fit_of_weighted_rare_labels_sooner():
    data = VectorizedRows(generate_tweets(1000))
    y_true = np.arange(1000)[:, None] % 200 == np.arange(8)
    batches = [data.batch._replace(labels=y_true)]

    def count_epochs(max_gap_weight):
        problem = SvmProblem(
            column_count=data.column_count,
            row_weights=BinaryWeights.from_label_counts("balanced", (), y_true.sum(axis=0), 1000),
            max_epochs=100,
            tolerance=0.05,
            seed=0,
            max_gap_weight=max_gap_weight,
        )
        solver = SvmSolver(problem=problem, c=0.4, state=problem.create_initial_state(1000))
        epochs = range(1, problem.max_epochs)
        return next(e for e in epochs if problem.has_converged(solver.run_epoch(batches, e)))

    assert count_epochs(1.0) < count_epochs(np.inf)
