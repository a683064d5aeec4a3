import os
import shutil

import pytest
from sklearn.metrics import f1_score

import hopper_spark
from hopper_spark import HopperError, UserError
from tests.support.commands import run_cli
from tests.support.corpus import ROOT, generate_tweets, get_column, write_csv
from tests.support.runs import train_on_rows

UNSEEN_ROWS = generate_tweets(200, seed=9)
NAIVE_BAYES = {"nb": {"type": "naive_bayes"}}


@pytest.fixture(scope="module")
def baseline_path(data_settings, tmp_path_factory):
    config = {"data": data_settings, "models": {"baseline": {"type": "most_frequent"}}}
    output_directory = tmp_path_factory.mktemp("baseline-run")
    hopper_spark.run(config, out=output_directory, executor="in_process", quiet=True)
    return output_directory / "models/baseline"


@pytest.fixture
def live_directory(tmp_path):
    return tmp_path / "live"


@pytest.fixture
def check_path(tmp_path):
    """200 unseen rows, and 300 training rows in upper case."""
    training_rows = [row | {"text": row["text"].upper()} for row in generate_tweets(300)]
    return write_csv(tmp_path / "check.csv", UNSEEN_ROWS + training_rows)


def get_checksum(model_path):
    return hopper_spark.load(model_path).checksum


def test_promoted_model_is_independent_of_its_run_and_can_be_rolled_back(
    svm_path, baseline_path, live_directory, tmp_path
):
    copy_path = shutil.copytree(svm_path, tmp_path / "copy")
    first_checksum = hopper_spark.promote(copy_path, live_directory)["model"]
    shutil.rmtree(copy_path)
    modified_times = {path: path.stat().st_mtime_ns for path in live_directory.glob("versions/*/*")}
    for model_path in (svm_path, baseline_path):
        assert run_cli("promote", "--model", model_path, "--to", live_directory).returncode == 0
    assert get_checksum(live_directory) == get_checksum(baseline_path)
    assert run_cli("promote", "--rollback", "--to", live_directory).returncode == 0
    assert get_checksum(live_directory) == first_checksum == get_checksum(svm_path)
    assert run_cli("promote", "--rollback", "--to", live_directory).returncode == 2
    assert modified_times == {path: path.stat().st_mtime_ns for path in modified_times}


def test_check_compares_models_on_rows_that_neither_was_trained_on(
    svm_path, baseline_path, live_directory, check_path
):
    assert hopper_spark.promote(baseline_path, live_directory)["check"] is None
    comparison = hopper_spark.promote(svm_path, live_directory, check=check_path)["check"]
    predictions = hopper_spark.predict(svm_path, get_column(UNSEEN_ROWS, "text"))
    expected_score = f1_score(
        get_column(UNSEEN_ROWS, "label"), predictions["prediction"].to_pylist(), average="macro"
    )
    assert (comparison["rows"], comparison["seen_in_training"]) == (200, 300)
    assert comparison["new"] == pytest.approx(expected_score)


def test_first_check_reads_the_file_and_scores_the_model(
    svm_path, live_directory, check_path, tmp_path
):
    arguments = ["promote", "--model", svm_path, "--to", live_directory, "--check"]
    process = run_cli(*arguments, tmp_path / "missing.csv")
    assert process.returncode == 2
    assert "missing.csv" in process.stderr
    assert not (live_directory / "current.json").exists()

    unseen_path = write_csv(tmp_path / "unseen.csv", UNSEEN_ROWS)
    expected_score = hopper_spark.evaluate(model=svm_path, input=unseen_path)["macro_f1"]
    assert f"macro_f1: {expected_score:.4f}, on 200 " in run_cli(*arguments, check_path).stdout
    comparison = hopper_spark.promote(svm_path, tmp_path / "other", check=check_path)["check"]
    assert (comparison["new"], comparison["current"]) == (pytest.approx(expected_score), None)


@pytest.mark.parametrize(
    ("convert_row", "text_column", "message"),
    [
        (lambda row: row | {"label": row["label"].replace("anger", "rage")}, "text", "'rage'"),
        (lambda row: row | {"label": row["label"].replace("anger", "")}, "text", "lacks.*'anger'"),
        (lambda row: {"body": row["text"], "label": row["label"]}, "body", "columns.*'body'"),
    ],
)
def test_incompatible_model_is_promoted_only_with_force(
    svm_path, live_directory, tmp_path, convert_row, text_column, message
):
    rows = [convert_row(row) for row in generate_tweets(200)]
    other_path = train_on_rows(tmp_path, rows, NAIVE_BAYES, text=text_column, folds=None)["run"]
    hopper_spark.promote(svm_path, live_directory)
    with pytest.raises(UserError, match=f"{message}.*--force"):
        hopper_spark.promote(other_path, live_directory)
    assert get_checksum(live_directory) == get_checksum(svm_path)
    assert run_cli("promote", "--model", other_path, "--to", live_directory, "--force").stdout
    assert get_checksum(live_directory) == get_checksum(other_path)
    hopper_spark.promote(None, live_directory, rollback=True)
    assert get_checksum(live_directory) == get_checksum(svm_path)


def test_detector_does_not_replace_a_classifier_with_its_labels(live_directory, tmp_path):
    rows = [
        row | {"label": "alert" if row["label"] == "anger" else "safe"}
        for row in generate_tweets(200)
    ]
    hopper_spark.promote(train_on_rows(tmp_path, rows, NAIVE_BAYES)["run"], live_directory)
    config = {
        "data": {"train": ROOT / "sample/tweets.csv"},
        "lexicon": ["down"],
        "models": {"lexicon": {"type": "lexicon"}},
    }
    hopper_spark.run(config, out=tmp_path / "detector", executor="in_process", quiet=True)
    with pytest.raises(UserError, match="another task, detection instead of multiclass"):
        hopper_spark.promote(tmp_path / "detector", live_directory)


def test_label_column_and_names_of_training_are_the_default(live_directory, tmp_path):
    labels = sorted(set(get_column(UNSEEN_ROWS, "label")))

    def encode_rows(rows):
        return [{"text": row["text"], "mood": labels.index(row["label"])} for row in rows]

    names_path = tmp_path / "names.txt"
    names_path.write_text("".join(f"{index}\t{label}\n" for index, label in enumerate(labels)))
    rows = generate_tweets(300)
    model_path = train_on_rows(
        tmp_path, encode_rows(rows), NAIVE_BAYES, label="mood", label_names=names_path
    )["run"]
    names_path.unlink()
    plain_path = train_on_rows(tmp_path / "plain", rows, NAIVE_BAYES)["run"]
    assert get_checksum(model_path) == get_checksum(plain_path)

    named_path = write_csv(tmp_path / "named.csv", UNSEEN_ROWS)
    expected = hopper_spark.evaluate(model=plain_path, input=named_path)
    assert hopper_spark.evaluate(model=model_path, input=named_path) == expected
    encoded_rows = [row | {"label": "other"} for row in encode_rows(UNSEEN_ROWS)]
    encoded_path = write_csv(tmp_path / "encoded.csv", encoded_rows)
    comparison = hopper_spark.promote(model_path, live_directory, check=encoded_path)["check"]
    assert comparison["new"] == pytest.approx(expected["macro_f1"])
    assert hopper_spark.evaluate(model=live_directory, input=encoded_path) == expected
    for options in ({"label": "label"}, {"label_names": {}}):
        with pytest.raises(UserError, match="knows none"):
            hopper_spark.evaluate(model=model_path, input=encoded_path, **options)


def test_worse_model_is_promoted_only_within_the_tolerance(
    svm_path, baseline_path, live_directory, check_path
):
    hopper_spark.promote(svm_path, live_directory)
    with pytest.raises(HopperError, match="Not promoted"):
        hopper_spark.promote(baseline_path, live_directory, check=check_path)
    assert get_checksum(live_directory) == get_checksum(svm_path)
    hopper_spark.promote(baseline_path, live_directory, check=check_path, tolerance=1)
    assert get_checksum(live_directory) == get_checksum(baseline_path)


def test_check_rejects_training_rows(data_settings, svm_path, baseline_path, live_directory):
    hopper_spark.promote(svm_path, live_directory)
    with pytest.raises(UserError, match="Only 0 of the 3,000"):
        hopper_spark.promote(baseline_path, live_directory, check=data_settings["train"])
    assert get_checksum(live_directory) == get_checksum(svm_path)


def test_check_rejects_a_bundle_without_a_training_index(svm_path, live_directory, check_path):
    hopper_spark.promote(svm_path, live_directory)
    format_1_path = ROOT / "tests/stored/format-1/linear"
    with pytest.raises(UserError, match="format 1"):
        hopper_spark.promote(format_1_path, live_directory, check=check_path, force=True)
    assert get_checksum(live_directory) == get_checksum(svm_path)


@pytest.mark.parametrize("table_name", ["weights", "seen"])
def test_damaged_bundle_is_not_promoted(
    svm_path, baseline_path, live_directory, tmp_path, table_name
):
    hopper_spark.promote(baseline_path, live_directory)
    [path] = shutil.copytree(svm_path, tmp_path / "copy").glob(f"{table_name}-*")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UserError, match=f"damaged: {table_name}-"):
        hopper_spark.promote(tmp_path / "copy", live_directory)
    assert get_checksum(live_directory) == get_checksum(baseline_path)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:20])


@pytest.mark.parametrize("pattern", ["current.json", "_hopper.json", "versions/{}/manifest.json"])
def test_truncated_file_does_not_block_rollback(svm_path, baseline_path, live_directory, pattern):
    hopper_spark.promote(svm_path, live_directory)
    checksum = hopper_spark.promote(baseline_path, live_directory)["model"]
    truncate_file(live_directory / pattern.format(checksum))
    assert run_cli("promote", "--rollback", "--to", live_directory).returncode == 0
    assert get_checksum(live_directory) == get_checksum(svm_path)


def test_truncated_pointer_is_reported_and_repaired_by_promotion(svm_path, live_directory):
    hopper_spark.promote(svm_path, live_directory)
    truncate_file(live_directory / "current.json")
    with pytest.raises(UserError, match=r"current\.json is damaged.*hopper promote"):
        hopper_spark.load(live_directory)
    hopper_spark.promote(svm_path, live_directory)
    assert get_checksum(live_directory) == get_checksum(svm_path)


def test_lost_history_lists_versions_that_can_be_promoted(svm_path, live_directory, check_path):
    checksum = hopper_spark.promote(svm_path, live_directory)["model"]
    for path in live_directory.glob("*current*.json"):
        truncate_file(path)
    process = run_cli("promote", "--rollback", "--to", live_directory)
    assert process.returncode == 2
    assert checksum in process.stderr
    with pytest.raises(UserError, match="without --check"):
        hopper_spark.promote(svm_path, live_directory, check=check_path)
    hopper_spark.promote(live_directory / "versions" / checksum, live_directory)
    assert get_checksum(live_directory) == checksum


def test_bundle_is_synced_before_the_pointer(svm_path, live_directory, monkeypatch):
    inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.append(os.fstat(descriptor).st_ino))
    hopper_spark.promote(svm_path, live_directory)
    pointer_index = inodes.index((live_directory / "current.json").stat().st_ino)
    bundle_inodes = {path.stat().st_ino for path in live_directory.glob("versions/**")}
    assert bundle_inodes <= set(inodes[:pointer_index])


def test_truncated_metrics_file_points_to_the_models(baseline_path, live_directory, tmp_path):
    run_directory = shutil.copytree(baseline_path.parents[1], tmp_path / "run")
    truncate_file(run_directory / "metrics.json")
    with pytest.raises(UserError, match=r"metrics\.json is damaged.*run/models"):
        hopper_spark.promote(run_directory, live_directory)
