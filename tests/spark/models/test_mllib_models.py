"""The weights that Hopper exports from MLlib, compared with MLlib itself and with scikit-learn."""

import numpy as np
import pytest
from pyspark.ml.classification import LinearSVC, NaiveBayes, OneVsRest
from pyspark.ml.linalg import SparseVector
from pyspark.sql import functions as F
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

import hopper_spark
from hopper_spark.models.registry import load_scorer
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl
from tests.support.vector_models import VectorizedRows, to_text_batch

FEATURES = {"words": 1, "chars": None, "weighting": "tfidf"}
LABELS = ["a", "b", "c"]
MODELS = {
    "multinomial": {"type": "naive_bayes", "smoothing": 0.5},
    "bernoulli": {"type": "naive_bayes", "smoothing": 0.5, "variant": "bernoulli"},
    "svc": {"type": "linear_svc", "c": 2, "iterations": 8, "class_weights": "none"},
}


def generate_tokenized_rows(row_count, seed):
    """Return rows that the tokenizer does not change: it would separate a trailing `!`."""
    rows = generate_tweets(row_count, seed, LABELS)
    return [row | {"text": row["text"].replace("!", "")} for row in rows]


TRAIN_ROWS = generate_tokenized_rows(800, seed=0)
TEST_ROWS = generate_tokenized_rows(300, seed=1)
TEST_TEXTS = get_column(TEST_ROWS, "text")


@pytest.fixture(scope="module")
def scores_by_model(spark, tmp_path_factory):
    directory = tmp_path_factory.mktemp("mllib")
    data = {
        "train": write_csv(directory / "train.csv", TRAIN_ROWS),
        "validation": write_csv(directory / "validation.csv", TEST_ROWS),
    }
    config = {"data": data, "features": FEATURES, "models": MODELS}
    record = hopper_spark.run(config, out=directory / "run", executor="spark", quiet=True)
    scores = {}
    for name in MODELS:
        artifact = hopper_spark.load(f"{record['run']}/models/{name}").bundle.artifact
        scores[name] = load_scorer(artifact).compute_scores(
            to_text_batch(TEST_TEXTS, artifact.text)
        )
    return scores


def vectorize_training_rows(model_name):
    overrides = {"weighting": "binary"} if model_name == "bernoulli" else {}
    return VectorizedRows(TRAIN_ROWS, LABELS, **FEATURES | overrides)


def create_frame(spark, matrix, labels):
    rows = [
        (float(label), SparseVector(vector.shape[1], vector.indices, vector.data))
        for vector, label in zip(matrix.sorted_indices(), labels, strict=True)
    ]
    return spark.createDataFrame(rows, ["label", "features"]).coalesce(1)


def assert_equal_up_to_row_offset(scores, expected):
    np.testing.assert_allclose(
        scores - scores.mean(axis=1, keepdims=True),
        expected - expected.mean(axis=1, keepdims=True),
        atol=1e-3,
    )


@pytest.mark.parametrize("model_name", MODELS)
def test_exported_weights_score_like_mllib(spark, scores_by_model, model_name):
    data = vectorize_training_rows(model_name)
    train_frame = create_frame(spark, data.to_scipy(), data.y_true)
    test_frame = create_frame(spark, data.to_scipy(TEST_TEXTS), np.zeros(len(TEST_TEXTS)))
    if model_name == "svc":
        svc = LinearSVC(regParam=1 / (2 * len(TRAIN_ROWS)), maxIter=8, standardization=False)
        estimator = OneVsRest(classifier=svc)
    else:
        estimator = NaiveBayes(smoothing=0.5, modelType=model_name)

    predictions = estimator.fit(train_frame).transform(test_frame).collect()

    expected = np.array([row.rawPrediction for row in predictions])
    assert_equal_up_to_row_offset(scores_by_model[model_name], expected)


@pytest.mark.parametrize(
    ("model_name", "oracle_class"), [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)]
)
def test_mllib_naive_bayes_scores_like_scikit_learn(scores_by_model, model_name, oracle_class):
    data = vectorize_training_rows(model_name)
    priors = (data.class_counts + 0.5) / (len(TRAIN_ROWS) + 1.5)  # MLlib smooths the priors too.
    oracle = oracle_class(alpha=0.5, class_prior=priors).fit(data.to_scipy(), data.y_true)

    expected = oracle.predict_log_proba(data.to_scipy(TEST_TEXTS))

    assert_equal_up_to_row_offset(scores_by_model[model_name], expected)


def test_two_labels_get_independent_balanced_svms(spark, tmp_path):
    labels = LABELS[:2]
    rows = generate_tagged_tweets(300, labels=labels)
    rows = [row | {"text": row["text"].replace("!", "")} for row in rows]
    sources = {
        "train": write_tagged_jsonl(tmp_path / "train.jsonl", rows),
        "validation": write_tagged_jsonl(
            tmp_path / "validation.jsonl", generate_tagged_tweets(50, seed=1, labels=labels)
        ),
    }
    models = {"svc": {"type": "linear_svc", "c": 2, "iterations": 3}}
    config = {"data": sources, "features": FEATURES, "models": models}

    record = hopper_spark.run(config, out=tmp_path / "run", executor="spark", quiet=True)

    artifact = hopper_spark.load(record["run"]).bundle.artifact
    scores = load_scorer(artifact).compute_scores(to_text_batch(TEST_TEXTS, artifact.text))
    data = VectorizedRows(rows, labels, **FEATURES)
    frequency = float(data.y_true[:, 0].mean())
    weight = F.when(F.col("label") == 1, 0.5 / frequency).otherwise(0.5 / (1 - frequency))
    frame = create_frame(spark, data.to_scipy(), data.y_true[:, 0]).withColumn("weight", weight)
    svc = LinearSVC(regParam=1 / 600, maxIter=3, standardization=False, weightCol="weight")
    model = svc.fit(frame)
    expected = data.to_scipy(TEST_TEXTS) @ model.coefficients.toArray() + model.intercept
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-3)
