from pathlib import Path

import numpy as np
import yaml

import hopper_spark
from hopper_spark.config.loader import load_run_config
from tests.support.corpus import generate_tweets, write_csv
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl
from tests.support.runs import IN_PROCESS, UNIGRAMS

SVM = {"type": "fast_svm"}


def test_tune_improves_defaults_and_keeps_explicit_settings(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for row in generate_tweets(400):  # Only the case of the last word indicates the label.
        word = rng.choice(["us", "US"])
        rows.append({"text": f"{row['text']} {word}", "label": str(word.isupper())})
    config = {
        "data": {"train": write_csv(tmp_path / "train.csv", rows), "folds": 2},
        "features": UNIGRAMS | {"min_df": 2, "weighting": "tfidf"},
        "text": {"hashtags": "keep", "handles": "keep"},
        "models": {"svm": SVM | {"class_weights": "none"}},
        "out": tmp_path / "run",
    }
    record = hopper_spark.tune(config, "10m", **IN_PROCESS)
    trials = record["tuning"]["trials"]
    assert trials[0]["score"] < 0.65
    assert record["models"]["svm"]["validation"]["macro_f1"] > 0.95
    varied_names = {name for trial in trials for name in trial["settings"]}
    assert varied_names == {"text.lowercase", "nb_weights"}
    tuned_config = load_run_config(yaml.safe_load(Path(record["tuning"]["config"]).read_text()))
    assert tuned_config.get_model_settings("svm").text.lowercase is False
    assert len(hopper_spark.tune(config, 1, **IN_PROCESS)["tuning"]["trials"]) == 1


def test_tune_improves_a_model_whose_label_lists_imply_the_multilabel_task(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for row in generate_tagged_tweets(300, labels=["joy"]):
        word = rng.choice(["us", "US"])  # Only the case of this word indicates `country`.
        labels = [*row["label"], "country"] if word.isupper() else row["label"]
        rows.append({"text": f"{row['text']} {word}", "label": labels})
    config = {
        "data": {"train": write_tagged_jsonl(tmp_path / "train.jsonl", rows), "folds": 2},
        "features": UNIGRAMS | {"min_df": 2, "weighting": "tfidf"},
        "text": {"hashtags": "keep", "handles": "keep"},
        "models": {"svm": SVM | {"c": 1, "class_weights": "none", "nb_weights": 0}},
    }
    record = hopper_spark.tune(config, "10m", out=tmp_path / "run", **IN_PROCESS)
    scores = [trial["score"] for trial in record["tuning"]["trials"]]
    assert max(scores) > scores[0] + 0.1
    assert record["models"]["svm"]["validation"]["per_class"]["country"]["f1"] > 0.95
    assert hopper_spark.load(record["run"]).task == "multilabel"
    tuned_config = load_run_config(record["tuning"]["config"])
    assert tuned_config.get_model_settings("svm").text.lowercase is False


def test_tune_with_exhausted_budget_cross_validates_once(tmp_path):
    config = {
        "data": {"train": write_csv(tmp_path / "train.csv", generate_tweets(200)), "folds": 2},
        "features": UNIGRAMS,
        "models": {"baseline": {"type": "most_frequent"}, "a": SVM, "b": SVM | {"nb_weights": 0.5}},
    }
    hopper_spark.tune(config, 1, out=tmp_path / "run", **IN_PROCESS)
    assert (tmp_path / "run/hopper.log").read_text().count("cross-validate: done") == 1
