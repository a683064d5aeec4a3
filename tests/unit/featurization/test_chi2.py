import numpy as np
from sklearn.feature_selection import chi2

from hopper_spark.featurization.chi2 import add_class_sums, compute_chi2, select_top_terms
from tests.support.corpus import LABELS, generate_tweets, get_column
from tests.support.text import fit_vectorizer, to_text_columns, vectorize_to_scipy


def test_chi2_matches_scikit_learn():
    rows = generate_tweets(400)
    texts = get_column(rows, "text")
    labels = np.array([LABELS.index(row["label"]) for row in rows])
    vectorizer = fit_vectorizer(texts)
    class_sums = np.zeros((vectorizer.column_count, len(LABELS)))
    add_class_sums(vectorizer.vectorize(to_text_columns(texts)), labels, class_sums)
    expected, _ = chi2(vectorize_to_scipy(vectorizer, texts).astype(float), labels)
    actual = compute_chi2(class_sums, class_sums.sum(axis=1), np.bincount(labels) / len(labels))
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-8)


def test_selection_prefers_perfect_term_when_p_values_underflow():
    class_sums = np.array([[14_000.0, 6_000], [20_000, 0]])
    statistics = compute_chi2(class_sums, class_sums.sum(axis=1), np.array([0.5, 0.5]))
    assert select_top_terms(statistics, 1).tolist() == [False, True]
