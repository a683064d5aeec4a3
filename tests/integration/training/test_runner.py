import json
import os
import shutil
from pathlib import Path

import pytest

import hopper_spark
from hopper_spark import ModelsFailed, UserError
from tests.support.corpus import ROOT, generate_tweets, write_csv
from tests.support.runs import IN_PROCESS, get_stage_times

SVM = {"type": "fast_svm", "c": 0.2}
UNTRAINABLE_SVM = SVM | {"features": {"min_df": 10**6}}
ALL_STAGE_KINDS = {
    "prepared",
    "tokens",
    "counts",
    "vocabulary",
    "vectors",
    "profile",
    "trained",
    "insights",
}


@pytest.fixture
def config(tmp_path):
    data = {"train": write_csv(tmp_path / "train.csv", generate_tweets(300)), "refit": False}
    return {"data": data, "models": {"svm": SVM}, "out": tmp_path / "run"}


def get_rebuilt_stage_kinds(config, overrides=()):
    times_before = get_stage_times(config["out"])
    hopper_spark.run(config, set=overrides, **IN_PROCESS)
    times_after = get_stage_times(config["out"])
    return {path.parent.name for path in times_after if times_before.get(path) != times_after[path]}


def test_best_model_has_the_highest_validation_score(in_process_run):
    saved = json.loads(Path(in_process_run["run"], "metrics.json").read_text())
    scores = {name: model["validation"]["macro_f1"] for name, model in saved["models"].items()}
    assert scores[saved["best"]] == max(scores.values())
    best_checksum = saved["models"][saved["best"]]["checksum"]
    assert hopper_spark.load(in_process_run["run"]).checksum == best_checksum


def test_report_escapes_labels(in_process_run):
    report = Path(in_process_run["run"], "report.html").read_text()
    assert "&lt;b&gt;fear" in report
    assert "<b>" not in report


@pytest.mark.parametrize(
    ("overrides", "expected_kinds"),
    [
        ({}, set()),
        ({"models.svm.c": 1}, {"trained", "insights"}),
        ({"features.min_df": 3}, {"vocabulary", "vectors", "trained", "insights"}),
    ],
)
def test_rerun_rebuilds_only_affected_stages_and_prunes_the_old(config, overrides, expected_kinds):
    assert get_rebuilt_stage_kinds(config) == ALL_STAGE_KINDS
    stage_count = len(get_stage_times(config["out"]))
    assert get_rebuilt_stage_kinds(config, overrides) == expected_kinds
    assert len(get_stage_times(config["out"])) == stage_count


def test_rerun_detects_changed_content_with_equal_size_and_mtime(config):
    hopper_spark.run(config, **IN_PROCESS)
    stage_count = len(get_stage_times(config["out"]))
    path = config["data"]["train"]
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(b"#tag", b"#gat"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert get_rebuilt_stage_kinds(config) == ALL_STAGE_KINDS
    assert len(get_stage_times(config["out"])) == stage_count


def test_weights_are_written_once(config):
    config["models"] = {"svm": SVM, "mix": {"type": "ensemble"}}
    hopper_spark.run(config, **IN_PROCESS)
    paths = list(config["out"].rglob("*weights-*.parquet"))
    assert len(paths) == 4  # Each model has one in its stage and one in `models`.
    assert len({path.stat().st_ino for path in paths}) == 1


def test_rerun_repairs_a_damaged_bundle(config):
    checksum = hopper_spark.run(config, **IN_PROCESS)["models"]["svm"]["checksum"]
    [weights_path] = config["out"].glob("models/svm/weights-*.parquet")
    weights_path.write_bytes(b"overwritten in place")
    with pytest.raises(UserError, match="damaged"):
        hopper_spark.load(config["out"])
    hopper_spark.run(config, **IN_PROCESS)
    assert hopper_spark.load(config["out"]).checksum == checksum


def test_models_are_independent_of_files_and_row_order(tmp_path):
    rows = generate_tweets(600)
    write_csv(tmp_path / "one_file/a.csv", rows)
    sorted_rows = sorted(rows, key=lambda row: row["label"])
    for index in range(3):
        write_csv(tmp_path / f"three_files/{index}.csv", sorted_rows[index * 200 :][:200])

    def get_checksums(name):
        config = {"data": {"train": tmp_path / name}, "out": tmp_path / f"run-{name}"}
        models = hopper_spark.run(config, **IN_PROCESS)["models"]
        return {model_name: model["checksum"] for model_name, model in models.items()}

    assert get_checksums("one_file") == get_checksums("three_files")


def test_refit_is_unbiased_when_the_latest_rows_have_one_class(data_settings, tmp_path):
    rows = sorted(generate_tweets(3000), key=lambda row: row["label"] == "anger")
    timed_rows = [row | {"time": index} for index, row in enumerate(rows)]
    data = data_settings | {"train": write_csv(tmp_path / "train.csv", timed_rows)}

    def get_test_f1(holdout):
        config = {"data": data | {"holdout": holdout}, "models": {"svm": SVM}}
        record = hopper_spark.run(config, out=tmp_path / "run", **IN_PROCESS)
        return record["models"]["svm"]["test"]["macro_f1"]

    assert get_test_f1({"time": "time"}) == pytest.approx(get_test_f1({}), abs=0.01)


def test_failed_model_leaves_the_others_saved(data_settings, tmp_path):
    config = {"data": data_settings, "models": {"good": SVM, "bad": UNTRAINABLE_SVM}}
    with pytest.raises(ModelsFailed, match=r"'bad' failed.*Lower `features.min_df`") as error:
        hopper_spark.run(config, out=tmp_path, **IN_PROCESS)
    assert error.value.exit_status == 1
    assert hopper_spark.load(tmp_path).metrics["test"]["macro_f1"] > 0.6


def test_ensemble_fails_with_a_member_only_if_it_names_that_member(config):
    config["models"] = {
        "good": SVM,
        "bad": UNTRAINABLE_SVM,
        "implicit": {"type": "ensemble"},
        "explicit": {"type": "ensemble", "of": ["good", "bad"]},
    }
    with pytest.raises(
        ModelsFailed, match=r"'explicit' failed. It depends on the model 'bad'"
    ) as error:
        hopper_spark.run(config, **IN_PROCESS)
    assert list(error.value.record["models"]["implicit"]["members"]) == ["good"]


def test_run_refuses_a_directory_with_other_files(config, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="not created by Hopper"):
        hopper_spark.run(config, **IN_PROCESS)
    assert os.listdir(tmp_path / "run") == ["notes.txt"]


def test_in_process_run_names_the_model_that_needs_spark(config):
    config["models"] = {"svc": {"type": "linear_svc"}}
    with pytest.raises(UserError, match="The model 'svc' trains on Spark"):
        hopper_spark.run(config, **IN_PROCESS)


@pytest.fixture
def released_run(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-3/run", tmp_path / "released")


def test_released_run_can_be_trained_again(released_run):
    texts = ["my parcel came broken", "is the app down?"]
    expected = hopper_spark.predict(released_run, texts)["prediction"]
    old_stages = get_stage_times(released_run)
    config = {
        "data": {"train": ROOT / "sample/tweets.csv"},
        "models": {"nb": {"type": "naive_bayes"}},
    }
    hopper_spark.run(config, out=released_run, **IN_PROCESS)
    assert hopper_spark.predict(released_run, texts)["prediction"] == expected
    assert old_stages and old_stages.keys().isdisjoint(get_stage_times(released_run))


def test_released_run_can_be_cleaned(released_run):
    checksum = hopper_spark.load(released_run).checksum
    report_size = (released_run / "report.html").stat().st_size
    hopper_spark.clean(released_run)
    assert not get_stage_times(released_run)
    assert (released_run / "report.html").stat().st_size < report_size
    assert hopper_spark.load(released_run).checksum == checksum
