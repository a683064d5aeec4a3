"""Which files of a run and of MLflow may contain the text of posts."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import UserError
from tests.support.commands import run_cli
from tests.support.corpus import generate_tweets, write_csv

ROWS = generate_tweets(400)
POST_PREFIXES = [" ".join(row["text"].split()[:4]) for row in ROWS]


def find_entries_with_posts(directory):
    """Return the names of the top-level entries of `directory` that contain any post."""
    names = set()
    for path in Path(directory).rglob("*"):
        if not path.is_file():
            continue
        if path.suffix == ".parquet":
            content = repr(pq.read_table(path).to_pylist())
        else:
            content = path.read_text(errors="ignore")
        if any(prefix in content for prefix in POST_PREFIXES):
            names.add(path.relative_to(directory).parts[0])
    return names


def run_svm(tmp_path, **settings):
    config = {
        "data": {"train": write_csv(tmp_path / "train.csv", ROWS)},
        "models": {"svm": {"type": "fast_svm", "c": 0.3}},
        **settings,
    }
    return hopper_spark.run(config, out=tmp_path / "run", executor="in_process", quiet=True)


def test_clean_removes_posts_and_keeps_models_and_report(tmp_path):
    record = run_svm(tmp_path)
    run_directory = tmp_path / "run"
    expected_entries = {"prepared", "tokens", "insights", "report.html"}
    assert find_entries_with_posts(run_directory) == expected_entries

    assert run_cli("clean", run_directory).returncode == 0

    assert find_entries_with_posts(run_directory) == set()
    assert "Top terms" in (run_directory / "report.html").read_text()
    assert hopper_spark.load(run_directory).checksum == record["models"]["svm"]["checksum"]
    assert json.loads((run_directory / "metrics.json").read_text())["best"] == "svm"

    run_svm(tmp_path, report={"posts": False})
    assert find_entries_with_posts(run_directory) == {"prepared", "tokens"}


def test_clean_rejects_a_directory_that_is_not_a_run(tmp_path):
    with pytest.raises(UserError, match="not a run's directory"):
        hopper_spark.clean(tmp_path)


def test_mlflow_receives_settings_metrics_and_bundle_but_no_post(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").mkdir()
    uri = f"sqlite:///{tmp_path}/store/mlflow.db"

    record = run_svm(tmp_path, mlflow={"uri": uri})

    assert find_entries_with_posts(tmp_path / "store") == set()
    assert find_entries_with_posts(tmp_path / "mlruns") == set()
    expected_entries = {"prepared", "tokens", "insights", "report.html"}
    assert find_entries_with_posts(tmp_path / "run") == expected_entries
    model_result = record["models"]["svm"]
    client = MlflowClient(uri)
    experiment_id = client.get_run(record["mlflow"]).info.experiment_id
    [logged_run] = client.search_runs([experiment_id], "attributes.run_name = 'svm'")
    assert logged_run.data.params["c"] == "0.3"
    for metric in ("macro_f1", "micro_f1"):
        assert logged_run.data.metrics[f"validation_{metric}"] == model_result["validation"][metric]
    logged_model = hopper_spark.load(client.download_artifacts(logged_run.info.run_id, "bundle"))
    assert logged_model.checksum == model_result["checksum"]
