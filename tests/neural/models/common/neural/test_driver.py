"""Training in rank processes, on the shared Spark session."""

import ipaddress

import pytest

import hopper_spark
from hopper_spark import ModelsFailed
from tests.support.contract_models import Tier, train_multilabel_classifiers
from tests.support.corpus import SMALL_NET, generate_tweets, requires_nets, write_csv
from tests.support.ranks import (
    assert_two_ranks_match_keras,
    read_weight_table,
    start_lstm_run,
    wait_for_second_epoch,
)

pytestmark = [requires_nets, pytest.mark.usefixtures("spark")]


def run_small_job(raw_settings, directory):
    data = {"train": write_csv(directory / "train.csv", generate_tweets(300))}
    config = {"data": data, "models": {"net": raw_settings}}
    return hopper_spark.run(config, out=directory / "run", quiet=True)


def get_listening_addresses(processes):
    return [
        ipaddress.ip_address(connection.laddr.ip)
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    ]


def test_two_ranks_with_sparse_embedding_gradient_match_keras(tmp_path, monkeypatch):
    settings = {"type": "word_lstm", "embedding": 8, "units": 8, "optimizer": "sgd"}
    assert_two_ranks_match_keras(settings, tmp_path, monkeypatch)


def test_training_stops_early_and_saves_best_epoch(tmp_path):
    record = run_small_job(SMALL_NET | {"epochs": 100, "patience": 2}, tmp_path)
    result = record["models"]["net"]
    scores = [epoch["macro_f1"] for epoch in result["history"]]
    assert len(scores) < 100
    assert scores[-3] == max(scores)
    assert result["validation"]["macro_f1"] == pytest.approx(max(scores))


def test_multilabel_training_stops_early(tmp_path_factory):
    history = train_multilabel_classifiers(Tier.NEURAL, tmp_path_factory)["models"]["mlp"][
        "history"
    ]
    scores = [epoch["macro_f1"] for epoch in history]
    assert len(scores) < 50
    assert scores[-2] == max(scores)


def test_killed_rank_resumes_and_listens_only_on_loopback(data_settings, neural_run, tmp_path):
    future = start_lstm_run(data_settings, tmp_path)
    first, second = wait_for_second_epoch(tmp_path)
    addresses = get_listening_addresses([first, second, first.parent(), second.parent()])
    second.kill()
    future.result(120)

    assert addresses
    assert all(address.is_loopback for address in addresses)
    log = (tmp_path / "hopper.log").read_text()
    assert "Retry 1 of 2" in log
    assert "resuming from a checkpoint" in log
    assert read_weight_table(tmp_path) == read_weight_table(neural_run["run"])
    assert not list(tmp_path.glob("trained/*/_checkpoint"))


def test_unknown_interface_is_not_retried(tmp_path):
    with pytest.raises(ModelsFailed, match="no network interface none0") as caught:
        run_small_job(SMALL_NET | {"workers": 2, "interface": "none0"}, tmp_path)
    assert caught.value.exit_status == 2
    assert "Retry" not in (tmp_path / "run/hopper.log").read_text()
