"""What a run keeps after `hopper clean` spells no rare term, email address or long number."""

import pytest

import hopper_spark
from tests.support.corpus import LEXICON, write_csv
from tests.support.private_data import (
    COMMON_WORD,
    FREQUENT_VALUES,
    RARE_WORD,
    find_secrets,
    generate_private_posts,
    read_table_strings,
)

SVM = {"type": "fast_svm", "c": 0.3}
MODELS = {
    "svm": SVM | {"features": {"min_df": 1}},
    "no_punctuation": SVM | {"text": {"punctuation": "remove"}, "features": {"chi2": 2000}},
    "nltk": {"type": "naive_bayes", "text": {"tokenizer": "nltk"}},
    "word2vec": SVM | {"features": {"vectors": {"size": 4, "min_count": 1, "epochs": 1}}},
    "mix": {"type": "ensemble", "of": ["svm", "nltk"], "weights": [1, 1]},
}


@pytest.fixture(scope="module")
def train_path(tmp_path_factory):
    rows = generate_private_posts(300, ["off-topic", "on-topic"])
    return write_csv(tmp_path_factory.mktemp("private") / "train.csv", rows)


@pytest.fixture(scope="module")
def run_directory(train_path):
    directory = train_path.parent / "run"
    config = {"data": {"train": train_path, "folds": "none"}, "models": MODELS}
    hopper_spark.run(config, out=directory, executor="in_process", quiet=True)
    return directory


def test_only_the_stages_hold_secrets_and_clean_deletes_them(run_directory):
    assert find_secrets(run_directory / "prepared")
    assert find_secrets(run_directory / "models") == {}
    hopper_spark.clean(run_directory)
    assert find_secrets(run_directory) == {}


def test_common_terms_keep_their_spelling(run_directory):
    [path] = (run_directory / "models/svm").glob("terms-*")
    assert COMMON_WORD in read_table_strings(path)


def test_redacted_terms_keep_their_weight(run_directory):
    model = hopper_spark.load(run_directory / "models/svm")
    [explanation] = model.explain([f"{RARE_WORD} {FREQUENT_VALUES[3]}"]).to_pylist()
    weights = {token["token"]: token["weight"] for token in explanation["tokens"]}
    assert explanation["prediction"] == "on-topic"
    assert weights[FREQUENT_VALUES[3]] > 0
    assert weights[RARE_WORD] != 0


def test_a_leaking_number_is_reported_without_its_spelling(train_path):
    record = hopper_spark.check({"data": {"train": train_path}})
    assert "[private]" in str(record["splits"]["train"])
    assert not any(value in str(record) for value in ("'4929'", "'7361'", "wjxyz", "xqjzv"))


def test_a_detector_holds_no_secret(train_path, tmp_path):
    config = {
        "data": {"train": train_path},
        "lexicon": LEXICON,
        "models": {"linear": {"type": "weak_linear"}, "words": {"type": "lexicon"}},
    }
    hopper_spark.run(config, out=tmp_path, executor="in_process", quiet=True)
    hopper_spark.clean(tmp_path)
    assert find_secrets(tmp_path) == {}
