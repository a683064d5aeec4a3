import numpy as np
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import HopperError, UserError
from tests.support.commands import run_cli
from tests.support.corpus import LABELS, ROOT, generate_tweets, get_column, write_csv
from tests.support.scored_output import (
    SPECIAL_PARTITION_VALUES,
    add_special_partition_values,
    query_output,
    score_in_process,
)

ROWS = generate_tweets(1500, seed=4)


@pytest.fixture
def input_path(tmp_path):
    return write_csv(tmp_path / "in/a.csv", ROWS)


def test_each_model_gets_prefixed_predictions_and_top_labels(
    svm_path, naive_bayes_paths, input_path, output_directory
):
    process = run_cli(
        *("score", "--input", input_path, "--output", output_directory),
        *("--model", svm_path),
        *("--model", naive_bayes_paths["multinomial"]),
        *("--model", f"nltk={naive_bayes_paths['bernoulli']}"),
        *("--top", 9, "--executor", "in_process"),
    )

    assert process.returncode == 0, process.stderr
    table = pq.read_table(output_directory)
    paths_by_prefix = {
        "": svm_path,
        "multinomial_": naive_bayes_paths["multinomial"],
        "nltk_": naive_bayes_paths["bernoulli"],
    }
    for prefix, path in paths_by_prefix.items():
        model = hopper_spark.load(path)
        expected = model.predict(get_column(ROWS, "text"))
        assert table[f"{prefix}prediction"].equals(expected["prediction"])
        assert table[f"{prefix}model"].unique().to_pylist() == [model.checksum]
        top_labels = np.array(table[f"{prefix}top_labels"].to_pylist())
        top_confidences = np.array(table[f"{prefix}top_confidences"].to_pylist())
        assert top_labels[:, 0].tolist() == expected["prediction"].to_pylist()
        assert (np.sort(top_labels) == sorted(LABELS)).all()
        assert (np.diff(top_confidences[:, 1:]) <= 0).all()
        np.testing.assert_allclose(top_confidences[:, 0], expected["confidence"], atol=1e-6)
        np.testing.assert_allclose(top_confidences.sum(axis=1), 1, atol=1e-6)


def test_abstained_rows_still_count_in_labels(svm_path, input_path, output_directory):
    confidences = hopper_spark.predict(svm_path, get_column(ROWS, "text"))["confidence"].to_numpy()
    min_confidence = float(np.median(confidences))
    record = score_in_process(svm_path, input_path, output_directory, min_confidence=min_confidence)
    assert record["abstained"] == (confidences < min_confidence).sum() > 0
    assert pq.read_table(output_directory)["prediction"].null_count == record["abstained"]
    assert sum(record["labels"].values()) == len(ROWS)


def test_special_partition_values_round_trip(svm_path, output_directory, tmp_path):
    rows = add_special_partition_values(ROWS[:70])
    input_path = write_csv(tmp_path / "a.csv", rows)
    score_in_process(svm_path, input_path, output_directory, partition_by="category")

    partition_count = len(SPECIAL_PARTITION_VALUES)
    assert len(list(output_directory.glob("category=*/*.parquet"))) == partition_count
    assert len(list(tmp_path.rglob("*.parquet"))) == partition_count
    expected_categories = {row["id"]: row["category"] for row in rows}
    assert dict(query_output(output_directory, "id, category")) == expected_categories
    arrow_rows = ds.dataset(output_directory, partitioning="hive").to_table().to_pylist()
    assert {row["id"]: row["category"] for row in arrow_rows} == expected_categories


def test_partition_count_is_limited(svm_path, output_directory, tmp_path):
    input_path = write_csv(tmp_path / "a.csv", generate_tweets(2100))
    with pytest.raises(UserError, match="over 2,000 values"):
        score_in_process(svm_path, input_path, output_directory, partition_by="text")


def test_small_input_files_share_one_output_file(svm_path, output_directory, tmp_path):
    for index, row in enumerate(ROWS[:30]):
        write_csv(tmp_path / f"in/{index}.csv", [row])
    score_in_process(svm_path, tmp_path / "in", output_directory)
    assert len(list(output_directory.glob("*.parquet"))) == 1


def test_drift_is_low_on_training_distribution(svm_path, input_path, output_directory):
    record = score_in_process(svm_path, input_path, output_directory, max_drift=0.15)
    assert record["unknown_token_rate"] < 0.01
    assert record["rows_per_second"] > 0
    assert sum(record["label_shares"].values()) == pytest.approx(1)


def test_unknown_token_rate_is_fraction_of_tokens(svm_path, output_directory, tmp_path):
    input_path = write_csv(tmp_path / "a.csv", [{"text": "xyzzy #tag"}] * 50)
    assert score_in_process(svm_path, input_path, output_directory)["unknown_token_rate"] == 0.5


def test_max_drift_fails_on_skewed_labels(svm_path, output_directory, tmp_path):
    input_path = write_csv(tmp_path / "a.csv", [row for row in ROWS if row["label"] == "anger"])
    with pytest.raises(HopperError, match="The labels have drifted"):
        score_in_process(svm_path, input_path, output_directory, max_drift=0.3)
    assert not list(output_directory.rglob("*.parquet"))


def test_max_drift_fails_on_other_vocabulary(svm_path, output_directory):
    with pytest.raises(HopperError, match=r"The (labels|words) have drifted"):
        score_in_process(svm_path, ROOT / "sample/tweets.csv", output_directory, max_drift=0.3)
    assert not list(output_directory.rglob("*.parquet"))
