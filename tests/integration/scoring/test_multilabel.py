from collections import Counter

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import HopperError, UserError
from tests.support.commands import run_cli
from tests.support.corpus import get_column, write_csv
from tests.support.multilabel import generate_tagged_tweets
from tests.support.scored_output import query_output, score_in_process

TAGGED_ROWS = generate_tagged_tweets(600, seed=1)
ROWS = [{"id": row["id"], "text": row["text"]} for row in TAGGED_ROWS]
TEXTS = get_column(ROWS, "text")


@pytest.fixture(scope="module")
def model(multilabel_path):
    return hopper_spark.load(multilabel_path)


@pytest.fixture(scope="module")
def expected_labels(model):
    return model.predict(TEXTS)["prediction"].to_pylist()


@pytest.fixture
def feed(tmp_path):
    return write_csv(tmp_path / "feed" / "a.csv", ROWS).parent


def read_column(output_directory, column):
    """Return the values of `column` in the order of the ids."""
    rows = query_output(output_directory, f"id::int, {column}")
    return [value for _, value in sorted(rows, key=lambda row: row[0])]


def test_score_writes_list_columns_and_counts_each_label(model, expected_labels, feed, tmp_path):
    record = score_in_process(model, feed, tmp_path / "out", min_confidence=0.8, top=2)
    expected = model.predict(TEXTS, min_confidence=0.8, top=2)
    schema = pq.read_table(tmp_path / "out").schema
    assert schema.field("prediction").type == pa.list_(pa.string())
    assert schema.field("confidence").type == pa.list_(pa.float64())
    for name, values in expected.to_pydict().items():
        assert read_column(tmp_path / "out", name) == values

    label_counts = Counter(label for labels in expected_labels for label in labels)
    assert record["labels"] == label_counts
    assert record["label_shares"] == {label: count / 600 for label, count in label_counts.items()}
    assert record["no_label"] == expected_labels.count([]) > 0
    label_pairs = zip(expected_labels, expected["prediction"].to_pylist(), strict=True)
    assert record["abstained"] == sum(before != after for before, after in label_pairs) > 0


def test_models_of_different_tasks_score_in_one_pass(
    multilabel_path, svm_path, expected_labels, feed, tmp_path
):
    models = ["--model", svm_path, "--model", f"tags={multilabel_path}"]
    options = ["--input", feed, "--output", tmp_path / "out", "--partition-by", "tags_prediction"]
    assert run_cli("score", *models, *options, "--executor", "in_process").returncode == 0
    assert read_column(tmp_path / "out", "tags_prediction") == expected_labels
    expected_classes = hopper_spark.predict(svm_path, TEXTS)["prediction"].to_pylist()
    assert read_column(tmp_path / "out", "prediction") == expected_classes
    assert (tmp_path / "out" / "tags_first_label=joy").is_dir()


def test_partitioning_by_prediction_writes_each_row_under_its_first_label(
    model, expected_labels, feed, tmp_path
):
    score_in_process(model, feed, tmp_path / "out", partition_by="prediction", keep="text")
    table = pq.read_table(tmp_path / "out", partitioning=ds.partitioning(flavor="hive"))
    rows = sorted(table.to_pylist(), key=lambda row: int(row["id"]))
    assert get_column(rows, "text") == TEXTS
    assert get_column(rows, "prediction") == expected_labels
    first_labels = [next(iter(labels), None) for labels in expected_labels]
    assert get_column(rows, "first_label") == first_labels


@pytest.mark.parametrize("partition_by", [None, "prediction"])
def test_incremental_jobs_add_and_replace_rows(model, expected_labels, tmp_path, partition_by):
    feed, output = tmp_path / "feed", tmp_path / "out"
    write_csv(feed / "a.csv", [row | {"text": "a draft"} for row in ROWS[:100]])
    score_in_process(model, feed, output, incremental=True, partition_by=partition_by)
    write_csv(feed / "b.csv", ROWS[100:])
    record = score_in_process(model, feed, output, incremental=True, partition_by=partition_by)
    assert record["scored"] == 500
    path = write_csv(feed / "a.csv", ROWS[:100])
    score_in_process(model, path, output, rescore=True, partition_by=partition_by)
    assert read_column(output, "prediction") == expected_labels


def test_an_output_does_not_mix_lists_and_single_labels(model, svm_path, feed, tmp_path):
    for first, second, stored_task in [(model, svm_path, "multi"), (svm_path, model, "single")]:
        output = tmp_path / stored_task
        score_in_process(first, feed, output, incremental=True)
        with pytest.raises(UserError, match=f"'prediction' of .* is from a {stored_task}-label"):
            score_in_process(second, feed, output, incremental=True)
        assert score_in_process(second, feed, output, overwrite=True)["scored"] == 600


def test_label_drift_includes_the_rows_without_a_label(model, expected_labels, feed, tmp_path):
    assert score_in_process(model, feed, tmp_path / "a", max_drift=0.2)["drift"]["labels"] < 0.1
    # The labels keep their proportions, but most rows have none.
    texts = [text for text, labels in zip(TEXTS, expected_labels, strict=True) if not labels]
    write_csv(feed / "b.csv", [{"text": text} for text in texts * 10])
    with pytest.raises(HopperError, match="labels have drifted"):
        score_in_process(model, feed, tmp_path / "b", max_drift=0.2)


def test_watch_refuses_a_multilabel_model(multilabel_path, feed, tmp_path):
    settings = {"model": multilabel_path, "names": ["app"], "input": feed, "output": tmp_path / "a"}
    with pytest.raises(UserError, match="must be a detector"):
        hopper_spark.watch({"watch": settings}, executor="in_process", quiet=True)
