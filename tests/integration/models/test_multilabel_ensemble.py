"""Ensembles, sweeps and `target_precision` in one multi-label run."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

import hopper_spark
from tests.support.multilabel import generate_tagged_tweets, to_indicator_matrix, write_tagged_jsonl

TEST_ROWS = generate_tagged_tweets(600, seed=1)
TEXTS = [row["text"] for row in TEST_ROWS]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("multilabel")
    training_rows = generate_tagged_tweets(900)
    training_rows[0]["label"].append("singleton")  # One fold does not train on it.
    config = {
        "metric": "micro_f1",
        "target_precision": 0.9,
        "data": {
            "train": str(write_tagged_jsonl(directory / "train.jsonl", training_rows)),
            "test": str(write_tagged_jsonl(directory / "test.jsonl", TEST_ROWS)),
            "folds": 3,
        },
        "models": {
            "svm": {"type": "fast_svm", "sweep": {"c": [0.00001, 0.2]}},
            "nb": {"type": "naive_bayes"},
            "mix": {"type": "ensemble"},
            "fixed": {"type": "ensemble", "of": ["svm", "nb"], "weights": [10, 1]},
            "stack": {"type": "ensemble", "method": "stack"},
        },
    }
    return hopper_spark.run(config, out=directory / "run", quiet=True)


def predict_indicators(run, name, **options):
    model = hopper_spark.load(f"{run['run']}/models/{name}")
    predictions = model.predict(TEXTS, **options)
    y_true = to_indicator_matrix([row["label"] for row in TEST_ROWS], model.labels)
    return y_true, to_indicator_matrix(predictions["prediction"].to_pylist(), model.labels)


def test_sweep_selects_by_the_label_metric(run):
    assert run["models"]["svm"]["chosen"]["c"] == 0.2


@pytest.mark.parametrize("name", ["mix", "stack"])
def test_saved_ensemble_has_the_reported_score_and_matches_its_members(run, name):
    y_true, y_pred = predict_indicators(run, name, min_confidence=0)
    micro_f1 = f1_score(y_true, y_pred, average="micro")
    assert run["models"][name]["test"]["micro_f1"] == pytest.approx(micro_f1)
    assert micro_f1 > max(run["models"][m]["test"]["micro_f1"] for m in ("svm", "nb")) - 0.02


def test_fixed_weights_keep_their_proportions(run):
    weights = run["models"]["fixed"]["members"]
    assert weights["svm"] == pytest.approx(10 * weights["nb"])


def test_target_precision_drops_labels(run):
    y_true, y_pred = predict_indicators(run, "stack")
    _, unfiltered = predict_indicators(run, "stack", min_confidence=0)
    assert y_true[y_pred].mean() >= 0.9
    assert 0 < y_pred.sum() < unfiltered.sum()
    assert not np.any(y_pred & ~unfiltered)
