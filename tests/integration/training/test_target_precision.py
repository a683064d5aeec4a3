"""`target_precision`, from the training run to each interface that applies its threshold."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import UserError
from tests.support.commands import run_cli
from tests.support.corpus import generate_tweets, get_column, write_csv
from tests.support.feed import Feed, create_rows
from tests.support.scored_output import score_in_process

TARGET = 0.95
UNREACHABLE_TARGET = 0.9999
MODELS = {
    "most_frequent": {"type": "most_frequent"},
    "svm": {"type": "fast_svm", "c": 0.3, "features": {"chars": None}},
    "mix": {"type": "ensemble"},
}
TEST_ROWS = generate_tweets(1000, seed=1)
TEXTS = get_column(TEST_ROWS, "text")


def train_models(config, run_directory):
    return hopper_spark.run(config, out=run_directory, executor="in_process", quiet=True)


@pytest.fixture(scope="module")
def runs(data_settings, tmp_path_factory):
    """By target: the record, the output and a copy of `svm`, from reruns in one directory."""
    directory = tmp_path_factory.mktemp("target-precision")
    data = {name: str(path) for name, path in data_settings.items()} | {"folds": 3}
    config_path = directory / "config.yaml"
    config_path.write_text(json.dumps({"data": data, "models": MODELS}))
    runs = {}
    for target in (TARGET, 0.9, UNREACHABLE_TARGET):
        process = run_cli(
            *("run", config_path, "--out", directory / "run", "--executor", "in_process"),
            *("--quiet", "--set", f"target_precision={target}"),
        )
        assert process.returncode == 0, process.stderr
        runs[target] = {
            "record": json.loads((directory / "run/metrics.json").read_text()),
            "stdout": process.stdout,
            "path": shutil.copytree(directory / "run/models/svm", directory / str(target)),
        }
    return runs


@pytest.fixture(scope="module")
def model_path(runs):
    return runs[TARGET]["path"]


@pytest.fixture(scope="module")
def model(model_path):
    return hopper_spark.load(model_path)


def test_threshold_reaches_the_target_on_new_rows(runs, model):
    result = runs[TARGET]["record"]["models"]["svm"]
    assert result["abstention"]["reached"]
    assert model.min_confidence == result["abstention"]["min_confidence"]
    assert model.target_precision == TARGET
    pairs = zip(model.predict(TEXTS)["prediction"].to_pylist(), TEST_ROWS, strict=True)
    is_correct = [label == row["label"] for label, row in pairs if label is not None]
    assert result["test"]["accuracy"] < TARGET <= np.mean(is_correct)
    assert result["test"]["at_min_confidence"] == {
        "threshold": model.min_confidence,
        "coverage": pytest.approx(len(is_correct) / 1000),
        "precision": pytest.approx(np.mean(is_correct)),
    }
    assert 300 < len(is_correct) < 1000
    assert "target_precision 0.95 is reached" in runs[TARGET]["stdout"]


def test_another_target_refits_nothing_and_changes_the_checksum(runs):
    for name in ("svm", "mix"):
        results = [run["record"]["models"][name] for run in runs.values()]
        assert len({result["finished"] for result in results}) == 1
        assert len({result["test"]["macro_f1"] for result in results}) == 1
        assert len({result["checksum"] for result in results}) == len(runs)


def test_unreachable_target_is_stated_and_stores_no_threshold(runs, data_settings):
    run = runs[UNREACHABLE_TARGET]
    outcome = run["record"]["models"]["svm"]["abstention"]
    assert (outcome["reached"], outcome["min_confidence"]) == (False, None)
    assert TARGET < outcome["reachable_precision"] < UNREACHABLE_TARGET
    assert "target_precision 0.9999 cannot be reached" in run["stdout"]
    assert "The highest reachable target is 0.9" in run["stdout"]
    model = hopper_spark.load(run["path"])
    assert (model.min_confidence, model.target_precision) == (None, None)
    assert model.predict(TEXTS)["prediction"].null_count == 0
    process = run_cli("evaluate", "--model", run["path"], "--input", data_settings["test"])
    assert "target_precision 0.9999 was not reached" in process.stdout


def test_copies_of_a_row_are_no_evidence_for_the_target(tmp_path):
    rows = generate_tweets(60)
    data = {"train": write_csv(tmp_path / "train.csv", rows * 40), "folds": 3}
    config = {"data": data, "models": {"svm": MODELS["svm"]}, "target_precision": TARGET}
    outcome = train_models(config, tmp_path / "run")["models"]["svm"]["abstention"]
    assert outcome["predictions"] <= 60
    assert not outcome["reached"]


def test_predict_applies_the_threshold_unless_it_is_overridden(model, model_path):
    confidence = model.predict(TEXTS)["confidence"].to_numpy()
    for option, threshold in [(None, model.min_confidence), (0, 0), (0.5, 0.5)]:
        expected = (confidence < threshold).tolist()
        predictions = hopper_spark.predict(model_path, TEXTS, min_confidence=option)
        assert predictions["prediction"].is_null().to_pylist() == expected
        flags = [] if option is None else ["--min-confidence", option]
        lines = run_cli("predict", "--model", model_path, *flags, *TEXTS).stdout.splitlines()
        assert [line.startswith("\t") for line in lines] == expected


def test_score_applies_each_model_its_own_threshold(runs, data_settings, tmp_path):
    paths = [run["path"] for run in runs.values()]
    models = [paths[0], ("lower", paths[1]), ("plain", paths[2])]
    record = score_in_process(models, data_settings["test"], tmp_path / "scored")
    table = pq.read_table(tmp_path / "scored")
    statistics = [record, record["other_models"]["lower"], record["other_models"]["plain"]]
    for path, prefix, values in zip(paths, ["", "lower_", "plain_"], statistics, strict=True):
        model = hopper_spark.load(path)
        expected = model.predict(TEXTS)["prediction"].null_count
        assert table[f"{prefix}prediction"].null_count == values["abstained"] == expected
        assert values["min_confidence"] == model.min_confidence
    assert statistics[0]["abstained"] > statistics[1]["abstained"] > statistics[2]["abstained"]

    record = score_in_process(models, data_settings["test"], tmp_path / "all", min_confidence=0)
    assert record["abstained"] == record["other_models"]["lower"]["abstained"] == 0


def test_incremental_job_follows_the_threshold_of_each_promoted_model(runs, tmp_path):
    feed = Feed(tmp_path / "live", tmp_path)
    for day, target in enumerate([UNREACHABLE_TARGET, TARGET, 0.9]):
        hopper_spark.promote(runs[target]["path"], feed.model)
        rows = create_rows(100 * day, 100 * day + 100)
        feed.write_rows(f"{day}.csv", rows)
        record = feed.score_files()
        expected = hopper_spark.predict(runs[target]["path"], get_column(rows, "text"))
        assert (record["scored"], record["abstained"]) == (100, expected["prediction"].null_count)


@pytest.mark.parametrize(("first", "second"), [(0, None), (None, 0), (0.6, None)])
def test_incremental_job_refuses_a_changed_override(model, tmp_path, first, second):
    feed = Feed(model, tmp_path)
    feed.write_rows("a.csv", create_rows(0, 20))
    feed.score_files(min_confidence=first)
    feed.write_rows("b.csv", create_rows(20, 40))
    with pytest.raises(UserError, match="without --min-confidence"):
        feed.score_files(min_confidence=second)
    assert feed.score_files(min_confidence=first)["scored"] == 20


def test_model_that_missed_its_target_replaces_an_abstaining_one_only_by_force(runs, tmp_path):
    hopper_spark.promote(runs[TARGET]["path"], tmp_path / "live")
    missed_path = runs[UNREACHABLE_TARGET]["path"]
    with pytest.raises(UserError, match=r"target_precision 0\.9999"):
        hopper_spark.promote(missed_path, tmp_path / "live")
    hopper_spark.promote(missed_path, tmp_path / "live", force=True)
    assert hopper_spark.load(tmp_path / "live").min_confidence is None


def test_submission_labels_every_row(model, model_path, data_settings, tmp_path):
    record = hopper_spark.submission(model_path, data_settings["test"], tmp_path / "labels.txt")
    expected = model.predict(TEXTS, min_confidence=0)["prediction"].to_pylist()
    assert Path(record["path"]).read_text().splitlines() == expected


def test_evaluate_shows_precision_against_coverage(runs, model, model_path, data_settings):
    expected = runs[TARGET]["record"]["models"]["svm"]["test"]
    record = hopper_spark.evaluate(model=model_path, input=data_settings["test"])
    assert (record["rows"], record["accuracy"]) == (1000, expected["accuracy"])
    assert record["at_min_confidence"] == pytest.approx(expected["at_min_confidence"])
    first_point, *_, last_point = record["precision_coverage"]
    assert first_point == {"threshold": 0, "coverage": 1, "precision": record["accuracy"]}
    assert last_point["precision"] > TARGET

    arguments = ["evaluate", "--model", model_path, "--input", data_settings["test"]]
    assert f"{model.min_confidence:.3f} (applied)" in run_cli(*arguments).stdout
    assert "0.500 (applied)" in run_cli(*arguments, "--min-confidence", 0.5).stdout
    assert run_cli(*arguments, "--min-confidence", 80).returncode == 2
