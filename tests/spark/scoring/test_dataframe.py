import numpy as np
import pytest

import hopper_spark
from hopper_spark import UserError
from hopper_spark.tasks.abstention import fit_abstention
from tests.support.corpus import WORDS, get_column
from tests.support.multilabel import generate_tagged_tweets


@pytest.fixture(scope="module")
def model(svm_path):
    return hopper_spark.load(svm_path)


@pytest.fixture
def nested_frame(spark):
    return spark.createDataFrame([(("hi",), 1)], "tweet struct<body string>, Prediction int")


def test_transform_runs_local_workers_with_driver_python(spark, model, monkeypatch):
    monkeypatch.delenv("PYSPARK_PYTHON", raising=False)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", "no-such-python")
    frame = spark.range(1, numPartitions=1).selectExpr("'hi' as text")
    assert model.transform(frame).first().prediction
    assert spark.sparkContext.pythonExec == "no-such-python"


def test_transform_applies_the_stored_threshold_unless_it_is_overridden(spark, model):
    abstention = fit_abstention(np.ones(100), np.ones(100, np.bool_), 0.9)  # Its threshold is 1.
    abstaining_model = hopper_spark.Model(model.bundle.with_abstention(abstention))
    frame = spark.range(1, numPartitions=1).selectExpr(f"'{WORDS[0]} {WORDS[15]}' as text")
    frame = abstaining_model.transform(frame)
    row = abstaining_model.transform(frame, prefix="all_", min_confidence=0).first()
    assert row.prediction is None
    assert row.all_prediction in model.labels


def test_transform_adds_the_label_lists_of_a_multilabel_model(spark, multilabel_path):
    model = hopper_spark.load(multilabel_path)
    texts = [None, *get_column(generate_tagged_tweets(20, seed=1), "text")]
    frame = spark.createDataFrame([(text,) for text in texts], "text string").coalesce(1)
    rows = model.transform(frame, min_confidence=0.7, top=2).drop("text").collect()
    expected = model.predict(texts, min_confidence=0.7, top=2).to_pylist()
    assert [row.asDict() for row in rows] == expected


def test_transform_refuses_to_overwrite_column(model, nested_frame):
    with pytest.raises(UserError, match="already has a column 'prediction'"):
        model.transform(nested_frame, text="tweet.body")


@pytest.mark.parametrize(
    ("text_column", "message"),
    [(None, "no column 'text'"), ("tweet.title", "no column 'tweet.title'"), ("tweet", "not text")],
)
def test_transform_rejects_invalid_text_column(model, nested_frame, text_column, message):
    with pytest.raises(UserError, match=message):
        model.transform(nested_frame, text=text_column, prefix="my_")


def test_transform_reads_nested_field_and_prefixes_columns(model, nested_frame):
    result = model.transform(nested_frame, text="tweet.body", prefix="my_", top=2)
    assert result.dtypes[2:] == [
        ("my_prediction", "string"),
        ("my_confidence", "double"),
        ("my_top_labels", "array<string>"),
        ("my_top_confidences", "array<double>"),
    ]
    row = result.first()
    assert row.Prediction == 1
    assert row.my_top_confidences == model.predict("hi", top=2)["top_confidences"][0].as_py()
    assert row.my_prediction == model.predict("hi")["prediction"][0].as_py()
