import json
import os

import pytest

import hopper_spark
from hopper_spark import ModelsFailed
from hopper_spark.training import publication, runner
from tests.support.corpus import generate_tweets, write_csv
from tests.support.runs import IN_PROCESS, UNIGRAMS

NAIVE_BAYES = {"type": "naive_bayes"}
BASELINE = {"type": "most_frequent"}
UNTRAINABLE = NAIVE_BAYES | {"features": {"min_df": 10**6}}


@pytest.fixture
def run_directory(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def train_models(tmp_path, run_directory):
    data = {"train": write_csv(tmp_path / "train.csv", generate_tweets(200)), "folds": None}

    def train(**models):
        config = {"data": data, "features": UNIGRAMS, "models": models}
        return hopper_spark.train(config, out=run_directory, **IN_PROCESS)

    return train


def get_checksums(run_directory):
    return {path.name: hopper_spark.load(path).checksum for path in run_directory.glob("models/*")}


def test_successful_run_leaves_only_its_models(train_models, run_directory):
    train_models(old=NAIVE_BAYES, shared=BASELINE)
    train_models(new=NAIVE_BAYES, shared={"type": "random"})
    models = json.loads((run_directory / "metrics.json").read_text())["models"]
    assert get_checksums(run_directory) == {name: models[name]["checksum"] for name in models}
    assert set(models) == {"new", "shared"}


def test_run_without_a_learned_model_replaces_nothing(train_models, run_directory):
    train_models(first=NAIVE_BAYES)
    expected = get_checksums(run_directory)
    with pytest.raises(ModelsFailed):
        train_models(first=BASELINE, second=BASELINE, third=UNTRAINABLE)
    assert get_checksums(run_directory) == expected
    assert hopper_spark.load(run_directory).checksum == expected["first"]


def test_previous_best_model_is_kept_until_a_run_succeeds(train_models, run_directory):
    checksum = train_models(best=NAIVE_BAYES, worst=BASELINE)["models"]["best"]["checksum"]
    for _ in range(2):
        with pytest.raises(ModelsFailed):
            train_models(best=UNTRAINABLE, other=NAIVE_BAYES)
        assert sorted(os.listdir(run_directory / "models")) == ["best", "other"]
        assert get_checksums(run_directory)["best"] == checksum
    train_models(other=NAIVE_BAYES)
    assert os.listdir(run_directory / "models") == ["other"]


def test_interrupted_run_saves_its_models_only_if_it_is_the_first(
    train_models, run_directory, monkeypatch
):
    def interrupt_run(*arguments, **keywords):
        raise KeyboardInterrupt

    def train_until_interrupted(**models):
        with monkeypatch.context() as patch:
            patch.setattr(runner, "finish_run", interrupt_run)
            with pytest.raises(KeyboardInterrupt):
                train_models(**models)

    train_until_interrupted(early=BASELINE)
    assert list(get_checksums(run_directory)) == ["early"]
    checksum = train_models(best=NAIVE_BAYES)["models"]["best"]["checksum"]
    train_until_interrupted(best=BASELINE, other=BASELINE)
    assert get_checksums(run_directory) == {"best": checksum}


def test_directory_resolves_to_a_best_model_after_every_write(
    train_models, run_directory, monkeypatch
):
    old_checksum = train_models(first=NAIVE_BAYES)["models"]["first"]["checksum"]
    write_bundle = publication.write_bundle
    checksums = []

    def write_and_resolve(*arguments, **keywords):
        write_bundle(*arguments, **keywords)
        checksums.append(hopper_spark.load(run_directory).checksum)

    monkeypatch.setattr(publication, "write_bundle", write_and_resolve)
    record = train_models(first=BASELINE, second=NAIVE_BAYES | {"variant": "bernoulli"})
    assert checksums == [old_checksum, record["models"]["second"]["checksum"]]
