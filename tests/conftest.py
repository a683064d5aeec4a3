"""The test tiers, and the fixtures that several tiers share.

A test's tier is its directory, and also its marker. Tiers run in the order of `TIERS`.
"""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import hopper_spark
from tests.support.corpus import LEXICON, generate_incident_tweets, generate_tweets, write_csv
from tests.support.multilabel import generate_tagged_tweets
from tests.support.runs import train_on_rows

TIERS = ["unit", "integration", "spark", "neural", "platform"]
TIERS_WITHOUT_JVM = {"unit", "integration"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# The tests' JVMs are too short-lived to gain from the optimizing compiler.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"


def get_tier(item):
    return item.path.relative_to(Path(__file__).parent).parts[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        tier = get_tier(item)
        if tier not in TIERS:
            raise pytest.UsageError(f"{item.nodeid} must be in one of the directories {TIERS}.")
        if tier in TIERS_WITHOUT_JVM and "spark" in item.fixturenames:
            raise pytest.UsageError(f"{item.nodeid} uses Spark, so it belongs in tests/spark.")
        item.add_marker(tier)
    items.sort(key=lambda item: TIERS.index(get_tier(item)))


@pytest.fixture(scope="session")
def spark():
    """A caller's session. While it is active, `executor="auto"` chooses Spark."""
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            SparkSession.builder.master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.sql.shuffle.partitions", "1")
            .getOrCreate()
        )
    yield session
    session.stop()


@pytest.fixture(scope="session")
def data_settings(tmp_path_factory):
    """A config's `data`: `generate_tweets(3000)` and `generate_tweets(1000, seed=1)`."""
    directory = tmp_path_factory.mktemp("data")
    return {
        "train": write_csv(directory / "train.csv", generate_tweets(3000)),
        "test": write_csv(directory / "test.csv", generate_tweets(1000, seed=1)),
    }


@pytest.fixture(scope="session")
def svm_run(data_settings, tmp_path_factory):
    """The record of a run whose only model is `svm`."""
    config = {"data": data_settings, "models": {"svm": {"type": "fast_svm"}}}
    output_directory = tmp_path_factory.mktemp("svm-run")
    return hopper_spark.run(config, out=output_directory, executor="in_process", quiet=True)


@pytest.fixture(scope="session")
def svm_path(svm_run):
    return f"{svm_run['run']}/models/svm"


@pytest.fixture(scope="session")
def multilabel_path(tmp_path_factory):
    """A multi-label SVM of `generate_tagged_tweets(1500)`, from `|`-separated labels in `tags`."""
    directory = tmp_path_factory.mktemp("multilabel-run")
    rows = [
        {"text": row["text"], "tags": "|".join(row["label"])}
        for row in generate_tagged_tweets(1500)
    ]
    models = {"svm": {"type": "fast_svm"}}
    run = train_on_rows(directory, rows, models, label="tags", label_separator="|")
    return f"{run['run']}/models/svm"


@pytest.fixture(scope="session")
def in_process_run(data_settings, tmp_path_factory):
    """The record of a run with the default models: most_frequent, nb, svm, svm_nb, nbsvm, mix."""
    output_directory = tmp_path_factory.mktemp("default-run")
    config = {"data": data_settings}
    return hopper_spark.run(config, out=output_directory, executor="in_process", quiet=True)


@pytest.fixture(scope="session")
def detector_run(tmp_path_factory):
    """The record of a detection run with the models `lexicon` and `weak`."""
    directory = tmp_path_factory.mktemp("detector-run")
    unlabelled_rows = [{"text": row["text"]} for row in generate_incident_tweets(6000)]
    data = {
        "train": write_csv(directory / "train.csv", unlabelled_rows),
        "test": write_csv(directory / "test.csv", generate_incident_tweets(600, seed=1)),
    }
    config = {"data": data, "lexicon": LEXICON}
    return hopper_spark.run(config, out=directory / "run", executor="in_process", quiet=True)
