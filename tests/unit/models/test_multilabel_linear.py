"""The linear types and the baselines on label sets, compared with scikit-learn's one-vs-rest."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.svm import LinearSVC

from hopper_spark.config.loader import load_run_config
from hopper_spark.models.common.linear_artifact import read_weights
from hopper_spark.models.context import WarmStartCache
from hopper_spark.models.fast_svm.training import get_c_candidates
from hopper_spark.models.registry import load_scorer
from hopper_spark.tasks.multilabel import MANY_LABEL_COUNT
from tests.support.corpus import get_column
from tests.support.multilabel import TAGS, generate_tagged_tweets
from tests.support.vector_models import WORD_COUNTS, VectorizedRows, to_text_batch

NEW_TEXTS = get_column(generate_tagged_tweets(50, seed=3), "text")
EXACT = {"tolerance": 1e-6, "epochs": 500}


def vectorize_rows(label_count=5, **features):
    labels = TAGS[:label_count]
    return VectorizedRows(generate_tagged_tweets(300, labels=labels), labels, **features)


def compute_new_scores(artifact):
    return load_scorer(artifact).compute_scores(to_text_batch(NEW_TEXTS))


@pytest.mark.parametrize(("label_count", "worker_count"), [(2, 1), (5, 1), (5, 3)])
@pytest.mark.parametrize(("setting", "oracle_setting"), [("balanced", "balanced"), ("none", None)])
def test_svm_matches_liblinear(tmp_path, label_count, worker_count, setting, oracle_setting):
    data = vectorize_rows(label_count)

    artifact = data.fit_model(
        tmp_path, "fast_svm", c=0.1, class_weights=setting, workers=worker_count, **EXACT
    )

    oracle = OneVsRestClassifier(LinearSVC(C=0.1, class_weight=oracle_setting, tol=1e-8))
    expected = oracle.fit(data.to_scipy(), data.y_true).decision_function(data.to_scipy(NEW_TEXTS))
    np.testing.assert_allclose(compute_new_scores(artifact), expected, atol=1e-2)


def test_weight_of_one_label_changes_only_its_svm(tmp_path):
    data = vectorize_rows(2)

    artifact = data.fit_model(tmp_path, "fast_svm", c=0.1, class_weights={TAGS[1]: 3}, **EXACT)

    for label, weight in enumerate([1, 3]):
        oracle = LinearSVC(C=0.1, class_weight={True: weight}, tol=1e-8)
        oracle.fit(data.to_scipy(), data.y_true[:, label])
        np.testing.assert_allclose(read_weights(artifact, 2)[:, label], oracle.coef_[0], atol=5e-3)


def test_nb_weighted_svm_of_a_label_matches_its_two_class_svm(tmp_path):
    rows = generate_tagged_tweets(300)
    binary_rows = [row | {"label": TAGS[1] in row["label"]} for row in rows]
    settings = {"c": 0.1, "nb_weights": 1, "class_weights": "none", **EXACT}

    artifact = VectorizedRows(rows, TAGS).fit_model(tmp_path / "sets", "fast_svm", **settings)

    binary = VectorizedRows(binary_rows, [False, True]).fit_model(tmp_path, "fast_svm", **settings)
    expected = compute_new_scores(binary)[:, 1]
    np.testing.assert_allclose(compute_new_scores(artifact)[:, 1], expected, atol=1e-2)


@pytest.mark.parametrize(
    ("variant", "oracle"),
    [
        ("multinomial", MultinomialNB(alpha=0.1)),
        ("bernoulli", BernoulliNB(alpha=0.1)),
        ("gaussian", GaussianNB(var_smoothing=0.1)),
    ],
)
def test_naive_bayes_scores_are_the_log_odds_of_scikit_learn(tmp_path, variant, oracle):
    data = vectorize_rows(**WORD_COUNTS)

    scores = compute_new_scores(
        data.fit_model(tmp_path, "naive_bayes", variant=variant, smoothing=0.1)
    )

    for label in range(len(TAGS)):
        oracle.fit(data.to_scipy().toarray().astype(float), data.y_true[:, label])
        joint = oracle.predict_joint_log_proba(data.to_scipy(NEW_TEXTS).toarray().astype(float))
        np.testing.assert_allclose(scores[:, label], joint[:, 1] - joint[:, 0], 1e-4, 1e-3)


def test_most_frequent_scores_are_the_log_odds_of_the_labels(tmp_path):
    data = vectorize_rows(**WORD_COUNTS)

    scores = compute_new_scores(data.fit_model(tmp_path, "most_frequent"))

    np.testing.assert_allclose(expit(scores[0]), data.y_true.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("type_name", "settings"),
    [
        ("fast_svm", {}),
        ("fast_svm", {"nb_weights": 1}),
        ("naive_bayes", {"variant": "multinomial"}),
        ("naive_bayes", {"variant": "bernoulli"}),
        ("naive_bayes", {"variant": "gaussian"}),
        ("most_frequent", {}),
    ],
)
def test_labels_of_no_row_and_of_every_row_get_finite_scores(tmp_path, type_name, settings):
    rows = [row | {"label": ["always", *row["label"]]} for row in generate_tagged_tweets(200)]
    data = VectorizedRows(rows, ["absent", "always", *TAGS], **WORD_COUNTS)

    scores = compute_new_scores(data.fit_model(tmp_path, type_name, **settings))

    assert np.isfinite(scores).all()
    assert scores[:, 0].max() < 0 < scores[:, 1].min()


@pytest.mark.parametrize(("extra_label_count", "candidate_count"), [(0, 6), (MANY_LABEL_COUNT, 2)])
def test_many_labels_shorten_the_path_of_c(tmp_path, extra_label_count, candidate_count):
    labels = [*TAGS, *map(str, range(extra_label_count))]
    data = VectorizedRows(generate_tagged_tweets(50), labels)

    with data.open_training_context(tmp_path, WarmStartCache()) as context:
        candidates = get_c_candidates(context, data.create_settings("fast_svm"))

    assert len(candidates) == candidate_count


@pytest.mark.parametrize(
    ("settings", "overrides", "expected_names"),
    [
        ({}, {}, ["most_frequent", "svm"]),
        ({}, {"models.nb.smoothing": 2}, ["most_frequent", "svm", "nb"]),
        ({}, {"models.nb": None}, ["most_frequent", "svm"]),
        ({"models": {"listed": {"type": "naive_bayes"}}}, {}, ["listed"]),
        ({"task": "multiclass"}, {}, ["most_frequent", "nb", "svm", "mix"]),
    ],
)
def test_many_labels_reduce_only_the_default_models(settings, overrides, expected_names):
    raw_config = {"task": "multilabel", "data": {"train": "a.csv"}, **settings}

    config = load_run_config(raw_config, overrides).with_defaults_for_data(
        label_count=MANY_LABEL_COUNT + 1, is_small_dataset=False
    )

    assert list(config.models) == expected_names


@pytest.mark.parametrize(
    ("settings", "label_count", "expected_metric"),
    [
        ({}, MANY_LABEL_COUNT, "macro_f1"),
        ({}, MANY_LABEL_COUNT + 1, "micro_f1"),
        ({"metric": "macro_f1"}, MANY_LABEL_COUNT + 1, "macro_f1"),
    ],
)
def test_many_labels_change_only_the_default_metric(settings, label_count, expected_metric):
    config = load_run_config({"task": "multilabel", "data": {"train": "a.csv"}, **settings})

    config = config.with_defaults_for_data(label_count=label_count, is_small_dataset=True)

    assert config.metric == expected_metric
