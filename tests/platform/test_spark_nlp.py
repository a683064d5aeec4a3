"""Spark NLP with its real jar from Maven Central, on Spark 3.5, from training to bulk scoring."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import UserError
from tests.support.corpus import generate_tweets, write_csv
from tests.support.platforms import (
    JAVA_17_HOME,
    SPARK_3_ENVIRONMENT,
    SPARK_3_HOME,
    SPARK_NLP_PACKAGES,
    requires_path,
)

pytestmark = [requires_path(SPARK_NLP_PACKAGES), requires_path(JAVA_17_HOME)]

TEST_ROW_COUNT = 20
TEST_SUFFIX = "wonderfull"  # The second text field of every test row. It is misspelled.
DRIVER_PROGRAM = """
import json, sys, hopper_spark
from hopper_spark.execution.spark.compat import apply_pyspark_patches
from hopper_spark.execution.spark.nlp_pipeline import add_spark_nlp_jar
from pyspark.ml import Pipeline
from pyspark.sql import SparkSession
from sparknlp.annotator import Tokenizer
from sparknlp.base import DocumentAssembler, Finisher

properties = {"spark.master": "local[2]", "spark.ui.enabled": "false"}
spark = SparkSession.builder.config(map=add_spark_nlp_jar(properties)).getOrCreate()
frame = spark.read.csv("train.csv", header=True).withColumnRenamed("label", "document")
pipeline = Pipeline(stages=[
    DocumentAssembler().setInputCol("body").setOutputCol("document"),
    Tokenizer().setInputCols("document").setOutputCol("token").setMinLength(5),
    Finisher().setInputCols("token"),
]).fit(frame.selectExpr("text as body"))
# Saving creates an RDD, which Spark 3.5 cannot pickle on Python 3.14.
with apply_pyspark_patches():
    pipeline.save("custom")
hopper_spark.run(json.loads(sys.argv[1]), out="run")
transformed = hopper_spark.load("run/models/mix", trust_pipeline=True).transform(frame)
assert transformed.columns == [*frame.columns, "prediction", "confidence"]
transformed.write.parquet("transformed")
"""


def read_rows(path):
    return pq.read_table(path).to_pylist()


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with a run, its output from `transform`, and its output from `hopper score`."""
    directory = tmp_path_factory.mktemp("spark-nlp")
    train_rows = [row | {"more": "The Mice, running! wonderful"} for row in generate_tweets(400)]
    blank_row = train_rows[0] | {"id": "blank", "text": "", "more": ""}
    test_rows = [row | {"more": TEST_SUFFIX} for row in generate_tweets(TEST_ROW_COUNT, seed=2)]
    write_csv(directory / "train.csv", [*train_rows, blank_row])
    write_csv(directory / "test.csv", test_rows)
    (directory / "lemmas.txt").write_text("mouse -> Mice mice\n")
    steps = {"normalize": True, "spelling": True, "lemmas": "lemmas.txt", "stem": True}
    svm = {"type": "fast_svm", "c": 0.3}
    data = {"train": "train.csv", "test": "test.csv", "text": ["text", "more"], "refit": False}
    models = {
        "steps": svm | {"text": {"spark_nlp": steps, "stop_words": True}},
        "custom": svm | {"text": {"spark_nlp": {"pipeline": "custom"}}},
        "mix": {"type": "ensemble", "of": ["steps", "custom"], "weights": [1, 1]},
    }
    environment = os.environ | SPARK_3_ENVIRONMENT
    environment["PYTHONPATH"] = f"{SPARK_3_HOME.parent}:{SPARK_NLP_PACKAGES}"
    score_arguments = ["-m", "hopper_spark", "score", "--model", "run/models/mix"]
    score_arguments += ["--input", "train.csv", "test.csv", "--output", "scored"]
    score_arguments += ["--keep", "label", "more", "--trust-pipeline"]
    train_arguments = ["-c", DRIVER_PROGRAM, json.dumps({"data": data, "models": models})]
    for arguments in (train_arguments, score_arguments):
        process = subprocess.run(
            [sys.executable, *arguments],
            cwd=directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr[-4000:]
    return directory


def test_training_tokens_come_from_configured_pipelines(directory):
    tokens = {
        tuple(read_rows(stage / split_name)[0]["tokens_1"] for split_name in ("train", "test"))
        for stage in directory.glob("run/tokens/*")
    }
    assert tokens == {("mous run wonder", "wonder"), ("running wonderful", "wonderfull")}


def test_bulk_scoring_reproduces_reported_accuracy(directory):
    test_rows = [row for row in read_rows(directory / "scored") if row["more"] == TEST_SUFFIX]
    correct_count = sum(row["prediction"] == row["label"] for row in test_rows)
    metrics = json.loads((directory / "run/metrics.json").read_text())["models"]["mix"]["test"]
    assert correct_count / TEST_ROW_COUNT == metrics["accuracy"]


def test_transform_matches_bulk_scoring(directory):
    train_rows = [row for row in read_rows(directory / "scored") if row["more"] != TEST_SUFFIX]
    expected = {row["id"]: row["confidence"] for row in train_rows} | {"blank": None}
    actual = {row["id"]: row["confidence"] for row in read_rows(directory / "transformed")}
    assert actual == pytest.approx(expected, abs=1e-5)


def test_local_predict_is_refused(directory):
    with pytest.raises(UserError, match="needs Spark"):
        hopper_spark.predict(
            directory / "run/models/custom", {"text": ["a"], "more": ["b"]}, trust_pipeline=True
        )
