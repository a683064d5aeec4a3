import pandas as pd
import pyarrow as pa
import pytest

import hopper_spark
from hopper_spark import UserError
from hopper_spark.training.data.dataset import CLASS_COLUMN
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl
from tests.support.prepared_data import prepare_rows

ROWS = generate_tweets(100)


def get_ids_by_split(prepared):
    return {split_name: get_column(rows, "id") for split_name, rows in prepared.splits.items()}


@pytest.fixture
def expected_ids(tmp_path):
    return get_ids_by_split(prepare_rows(tmp_path / "expected", ROWS))


def test_repartitioned_dataframe_gives_the_rows_of_a_file(spark, tmp_path, expected_ids):
    frame = spark.createDataFrame(ROWS).repartition(3)
    assert get_ids_by_split(prepare_rows(tmp_path, frame, executor="spark")) == expected_ids


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pa.Table.from_pylist])
def test_local_frame_gives_the_rows_of_a_file(spark, tmp_path, expected_ids, create_frame):
    prepared = prepare_rows(tmp_path, create_frame(ROWS), executor="spark")
    assert get_ids_by_split(prepared) == expected_ids
    assert not (tmp_path / "run/_tables").exists()


def test_table_gives_the_rows_of_a_file(spark, tmp_path, expected_ids):
    spark.createDataFrame(ROWS).createOrReplaceTempView("tweets")
    prepared = prepare_rows(tmp_path, {"table": "tweets"}, executor="spark")
    assert get_ids_by_split(prepared) == expected_ids


def test_dataframe_with_label_lists_gives_the_label_sets_of_a_file(spark, tmp_path):
    rows = [{"id": "unlabelled", "text": "no label", "label": None}, *generate_tagged_tweets(100)]
    expected = prepare_rows(tmp_path / "expected", write_tagged_jsonl(tmp_path / "a.jsonl", rows))
    frame = spark.createDataFrame(rows, "id string, text string, label array<string>").coalesce(1)
    prepared = prepare_rows(tmp_path, frame, executor="spark")
    assert get_ids_by_split(prepared) == get_ids_by_split(expected)
    label_sets = get_column(prepared.splits["train"], CLASS_COLUMN)
    assert label_sets == get_column(expected.splits["train"], CLASS_COLUMN)
    assert {0, 1, 2} <= set(map(len, label_sets))


def test_several_files_on_spark_give_the_rows_of_one_file(spark, tmp_path, expected_ids):
    for index in range(3):
        write_csv(tmp_path / f"parts/{index}.csv", ROWS[index::3])
    prepared = prepare_rows(tmp_path, tmp_path / "parts", executor="spark")
    assert get_ids_by_split(prepared) == expected_ids


def test_check_reads_a_dataframe_and_deletes_its_copy(spark, tmp_path):
    config = {"data": {"train": spark.createDataFrame(ROWS)}, "out": tmp_path / "run"}
    assert hopper_spark.check(config)["splits"]["train"]["labelled"] == 100
    assert not (tmp_path / "run/_checked").exists()


def test_missing_table_is_rejected(spark, tmp_path):
    with pytest.raises(UserError, match="Cannot read the table"):
        prepare_rows(tmp_path, {"table": "absent"}, executor="spark")
