import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import UserError
from hopper_spark.execution import factory
from hopper_spark.models.registry import get_scorer_class
from hopper_spark.scoring import job
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.scored_output import (
    BLANK_ROW,
    query_output,
    read_rejected_rows,
    score_in_process,
)

ROWS = generate_tweets(300, seed=2)


@pytest.fixture
def input_directory(tmp_path):
    write_csv(tmp_path / "in/a.csv", [*ROWS[:150], BLANK_ROW])
    write_csv(tmp_path / "in/b.csv", ROWS[150:])
    return tmp_path / "in"


def read_part_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("part-*")}


def test_every_row_is_scored_or_rejected(svm_path, input_directory, output_directory):
    record = score_in_process(svm_path, input_directory, output_directory, keep="label")

    assert (record["rows_in"], record["scored"], record["rejected"]) == (301, 300, 1)
    model = hopper_spark.load(svm_path)
    predictions = model.predict(get_column(ROWS, "text")).to_pylist()
    expected_rows = sorted(
        (row["id"], result["prediction"], result["confidence"], model.checksum, row["label"])
        for row, result in zip(ROWS, predictions, strict=True)
    )
    arrow_rows = [tuple(row.values()) for row in pq.read_table(output_directory).to_pylist()]
    assert sorted(arrow_rows) == expected_rows
    assert sorted(query_output(output_directory, "*")) == expected_rows
    assert read_rejected_rows(output_directory) == [
        {"file": f"{input_directory}/a.csv", "position": 152, "reason": "no text", "id": "blank"}
    ]


def test_record_has_the_documented_keys(svm_path, input_directory, output_directory):
    record = score_in_process(svm_path, input_directory, output_directory)
    assert record.keys() == {
        *("rows_in", "scored", "rejected", "reasons", "abstained", "filtered", "already_scored"),
        *("files", "waiting", "started", "seconds", "rows_per_second", "output", "record", "error"),
        *("model", "labels", "label_shares", "unknown_token_rate", "usual_unknown_token_rate"),
        *("drift", "other_models", "failed_files", "skipped_files", "conflicting_ids"),
        *("missing_parts", "foreign_parts", "min_confidence", "no_label"),
    }
    assert record["drift"].keys() == {"labels", "words"}


def test_existing_rows_are_replaced_only_with_overwrite(
    svm_path, input_directory, output_directory
):
    score_in_process(svm_path, input_directory, output_directory)
    with pytest.raises(UserError, match="--overwrite"):
        score_in_process(svm_path, input_directory / "b.csv", output_directory)
    assert len(pq.read_table(output_directory)) == 300

    score_in_process(svm_path, input_directory / "b.csv", output_directory, overwrite=True)
    assert len(pq.read_table(output_directory)) == 150
    assert not list(output_directory.glob("_rejected/*"))


def test_refused_or_failed_job_leaves_output_unchanged(svm_path, input_directory, output_directory):
    score_in_process(svm_path, input_directory, output_directory)
    original_files = read_part_files(output_directory)
    with pytest.raises(UserError, match="--overwrite"):
        score_in_process(svm_path, input_directory / "b.csv", output_directory)
    (input_directory / "c.parquet").write_bytes(b"PAR1 truncated")
    with pytest.raises(UserError, match=r"c\.parquet cannot be read"):
        score_in_process(svm_path, input_directory, output_directory, overwrite=True)
    assert read_part_files(output_directory) == original_files


@pytest.mark.parametrize(
    ("output_name", "message"),
    [
        ("in", "overlaps"),
        ("in/scored", "overlaps"),
        ("link/scored", "overlaps"),
        (".", "overlaps"),
        ("unrelated", "not created by Hopper"),
    ],
)
def test_unrelated_directory_is_not_modified(
    svm_path, input_directory, tmp_path, output_name, message
):
    (tmp_path / "link").symlink_to(input_directory)
    write_csv(tmp_path / "unrelated/part-0.csv", ROWS)
    original_paths = sorted(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=message):
        score_in_process(svm_path, input_directory, tmp_path / output_name, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == original_paths


def test_run_directory_is_refused_as_output(svm_run, svm_path, input_directory):
    with pytest.raises(UserError, match="holds a training run"):
        score_in_process(svm_path, input_directory, svm_run["run"], overwrite=True)


def test_empty_input_gives_empty_table_with_schema(svm_path, output_directory, tmp_path):
    pq.write_table(pa.table({"text": pa.array([], pa.string())}), tmp_path / "empty.parquet")
    assert score_in_process(svm_path, tmp_path / "empty.parquet", output_directory)["rows_in"] == 0
    column_names = pq.read_table(output_directory).column_names
    assert column_names == ["id", "prediction", "confidence", "model"]


def test_pandas_column_may_mix_numbers_and_strings(svm_path, output_directory):
    frame = pd.DataFrame({"id": [1, "b", 3], "text": ["hi", 404, None]})
    assert score_in_process(svm_path, frame, output_directory, keep="text")["rejected"] == 1
    table = pq.read_table(output_directory).sort_by("id").select(["id", "text"])
    assert table.to_pydict() == {"id": ["1", "b"], "text": ["hi", "404"]}


@pytest.mark.parametrize(("relative_cost", "is_small_job"), [(2, True), (3, False)])
def test_size_estimate_uses_relative_cost_of_scorer(
    svm_path, input_directory, output_directory, monkeypatch, relative_cost, is_small_job
):
    estimates = []

    def open_and_record_executor(options, **arguments):
        estimates.append(arguments["is_small_job"])
        return factory.open_executor(options, **arguments)

    input_bytes = sum(path.stat().st_size for path in input_directory.iterdir())
    monkeypatch.setattr(job, "MAX_IN_PROCESS_BYTES", 2 * input_bytes)
    monkeypatch.setattr(job, "open_executor", open_and_record_executor)
    monkeypatch.setattr(get_scorer_class("linear"), "relative_cost", relative_cost)
    score_in_process(svm_path, input_directory, output_directory)
    assert estimates == [is_small_job]


@pytest.mark.parametrize(
    ("file_pattern", "old_bytes", "new_bytes", "message"),
    [
        ("weights-*", b"PAR1", b"PAR2", "damaged: weights-"),
        ("manifest.json", b'"joy"', b'"woe"', "damaged: manifest.json"),
        ("manifest.json", b'"format": 4', b'"format": 99', "has format 99.*Upgrade"),
    ],
)
def test_damaged_or_newer_bundle_is_refused(
    svm_path, tmp_path, file_pattern, old_bytes, new_bytes, message
):
    [path] = shutil.copytree(svm_path, tmp_path / "copy").glob(file_pattern)
    path.write_bytes(path.read_bytes().replace(old_bytes, new_bytes))
    with pytest.raises(UserError, match=message):
        hopper_spark.load(tmp_path / "copy")
