"""The slower scenarios with rank processes, on the shared Spark session."""

import pytest

import hopper_spark
from hopper_spark import ModelsFailed
from tests.support.commands import wait_until
from tests.support.corpus import SMALL_NET, requires_nets
from tests.support.ranks import (
    assert_two_ranks_match_keras,
    find_rank_processes,
    read_weight_table,
    start_lstm_run,
    wait_for_second_epoch,
)

pytestmark = [requires_nets, pytest.mark.usefixtures("spark")]


def test_two_ranks_with_dense_embedding_gradient_match_keras(tmp_path, monkeypatch):
    assert_two_ranks_match_keras(SMALL_NET, tmp_path, monkeypatch)


def test_two_ranks_with_sigmoid_loss_match_keras(tmp_path, monkeypatch):
    settings = {"type": "word_lstm", "embedding": 8, "units": 8, "optimizer": "sgd"}
    assert_two_ranks_match_keras(settings, tmp_path, monkeypatch, is_multilabel=True)


def test_frozen_rank_fails_job_and_rerun_resumes(data_settings, tmp_path):
    start_lstm_run(data_settings, tmp_path / "uninterrupted").result()

    output_directory = tmp_path / "interrupted"
    future = start_lstm_run(data_settings, output_directory, timeout=20, retries=0)
    wait_for_second_epoch(output_directory)[0].suspend()
    with pytest.raises(ModelsFailed, match="Run the same command again"):
        future.result(120)
    wait_until(lambda: not find_rank_processes(), timeout=30)

    start_lstm_run(data_settings, output_directory).result()
    assert "resuming from a checkpoint" in (output_directory / "hopper.log").read_text()
    assert read_weight_table(output_directory) == read_weight_table(tmp_path / "uninterrupted")


def test_divergence_is_not_retried(data_settings, tmp_path):
    models = {"net": {"type": "mlp", "dense": [8], "learning_rate": 1e30}}
    with pytest.raises(ModelsFailed, match="Lower the net's `learning_rate`") as caught:
        hopper_spark.run({"data": data_settings, "models": models}, out=tmp_path, quiet=True)
    assert caught.value.exit_status == 2
    assert "Retry" not in (tmp_path / "hopper.log").read_text()
