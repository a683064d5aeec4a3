"""Naive Bayes without MLlib, compared with scikit-learn."""

import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from hopper_spark.models.common.batches import compute_class_sums
from hopper_spark.models.naive_bayes import compute_log_probabilities
from hopper_spark.models.registry import load_scorer
from tests.support.corpus import LABELS, generate_tweets, get_column
from tests.support.vector_models import WORD_COUNTS, VectorizedRows, to_text_batch

NEW_TEXTS = get_column(generate_tweets(100, seed=3), "text")


@pytest.fixture(scope="module")
def data():
    return VectorizedRows(generate_tweets(400), **WORD_COUNTS)


@pytest.mark.parametrize("smoothing", [1e-9, 1e-2])
def test_gaussian_scores_match_scikit_learn(data, tmp_path, smoothing):
    artifact = data.fit_model(tmp_path, "naive_bayes", variant="gaussian", smoothing=smoothing)

    scores = load_scorer(artifact).compute_scores(to_text_batch(NEW_TEXTS))

    oracle = GaussianNB(var_smoothing=smoothing)
    oracle.fit(data.to_scipy().toarray().astype(float), data.y_true)
    expected = oracle.predict_joint_log_proba(data.to_scipy(NEW_TEXTS).toarray().astype(float))
    expected -= expected.max(axis=1, keepdims=True)
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-2)


@pytest.mark.parametrize(("oracle_class", "exponent"), [(MultinomialNB, 1), (BernoulliNB, 0)])
def test_log_probabilities_match_scikit_learn(data, oracle_class, exponent):
    [term_sums] = compute_class_sums(
        [data.batch],
        column_count=data.column_count,
        class_count=4,
        exponents=[exponent],
        dtype=np.float64,
    )

    likelihoods, priors = compute_log_probabilities(
        term_sums[:, :-1],
        data.class_counts,
        smoothing=0.5,
        is_bernoulli=oracle_class is BernoulliNB,
    )

    oracle = oracle_class(alpha=0.5).fit(data.to_scipy(), data.y_true)
    np.testing.assert_allclose(likelihoods.T, oracle.feature_log_prob_, 1e-5)
    np.testing.assert_allclose(priors, oracle.class_log_prior_, atol=0.01)


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli", "gaussian"])
def test_class_without_training_rows_is_never_predicted(tmp_path, variant):
    data = VectorizedRows(generate_tweets(200), ["absent", *LABELS], **WORD_COUNTS)
    artifact = data.fit_model(tmp_path, "naive_bayes", variant=variant)

    scores = load_scorer(artifact).compute_scores(to_text_batch([*NEW_TEXTS, "unknown"]))

    assert scores.argmax(axis=1).min() == 1
