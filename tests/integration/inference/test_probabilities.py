"""Calibrated probabilities, rankings and unknown text, through the public interfaces."""

import random

import numpy as np
import pyarrow.parquet as pq
import pytest

import hopper_spark
from hopper_spark import UserError
from tests.support.commands import run_cli
from tests.support.corpus import ROOT, WORDS, generate_tweets, get_column, write_csv
from tests.support.runs import IN_PROCESS

UNKNOWN_TEXTS = [
    "qwxz vjjk zzyq",
    "🦕🦕",
    "?!",
    "Это совсем другой язык",
    f"hoy vamos juntos al parque {WORDS[0]} porque hace muy buen tiempo",
    " ".join(f"{word}zz" for word in WORDS[:8]),  # It shares only character n-grams.
]


def generate_imbalanced_rows(count, seed):
    """Return rows of which 8% are `rare`. Each class has weak cues, which the other uses too."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        is_rare = rng.random() < 0.08
        cues = [rng.choice(WORDS[:10]) for _ in range(3) if rng.random() < 0.08 + 0.25 * is_rare]
        text = " ".join(rng.choices(WORDS[10:400], k=8) + cues)
        rows.append({"text": text, "label": "rare" if is_rare else "common"})
    return rows


TRAIN_ROWS = generate_imbalanced_rows(4000, seed=0)
TEST_ROWS = generate_imbalanced_rows(6000, seed=1)
TEXTS = get_column(TEST_ROWS, "text")


def train_svm(directory, rows, **model_settings):
    config = {
        "data": {"train": write_csv(directory / "train.csv", rows)},
        "models": {"svm": {"type": "fast_svm", **model_settings}},
    }
    return hopper_spark.load(hopper_spark.run(config, out=directory / "run", **IN_PROCESS)["run"])


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    directory = tmp_path_factory.mktemp("imbalanced")
    unknown_rows = [{"text": text, "label": "common"} for text in UNKNOWN_TEXTS]
    data = {
        "train": write_csv(directory / "train.csv", TRAIN_ROWS),
        "test": write_csv(directory / "test.csv", TEST_ROWS + unknown_rows),
    }
    models = {
        "nb": {"type": "naive_bayes"},
        "svm": {"type": "fast_svm"},
        "mix": {"type": "ensemble"},
    }
    return hopper_spark.run({"data": data, "models": models}, out=directory / "run", **IN_PROCESS)


@pytest.fixture(scope="module")
def model_path(record):
    return f"{record['run']}/models/mix"


@pytest.fixture(scope="module")
def model(model_path):
    return hopper_spark.load(model_path)


@pytest.mark.parametrize("name", ["svm", "mix"])
def test_reported_confidence_is_the_saved_model_s_and_matches_precision(record, name):
    predictions = hopper_spark.predict(f"{record['run']}/models/{name}", TEXTS + UNKNOWN_TEXTS)
    for label, metrics in record["models"][name]["test"]["per_class"].items():
        is_predicted = predictions["prediction"].to_numpy() == label
        confidence = predictions["confidence"].to_numpy()[is_predicted].mean()
        assert metrics["confidence"] == pytest.approx(confidence, abs=1e-6)
        assert confidence == pytest.approx(metrics["precision"], abs=0.05)


def test_probabilities_agree_with_confidence_and_ranking(model):
    texts = [" ", *TEXTS[:300], None, *UNKNOWN_TEXTS]
    probabilities = model.predict_proba(texts)
    for row, row_probabilities in zip(
        model.predict(texts, top=5).to_pylist(), probabilities, strict=True
    ):
        if row["prediction"] is None:
            assert np.isnan(row_probabilities).all()
            assert row["top_labels"] is None
            continue
        expected = dict(zip(model.labels, row_probabilities, strict=True))
        assert dict(zip(row["top_labels"], row["top_confidences"], strict=True)) == expected
        assert row["top_labels"][0] == row["prediction"]
        assert row["top_confidences"][0] == row["confidence"]
    assert np.nansum(probabilities) == pytest.approx(len(texts) - 2)
    assert (model.predict_proba(texts[7]) == probabilities[7]).all()


@pytest.mark.parametrize("texts", [[], [" "]])
def test_input_without_usable_text_keeps_its_shape(model, texts):
    assert model.predict_proba(texts).shape == (len(texts), 2)
    predictions = model.predict(texts, min_confidence=0.5, top=1)
    assert predictions.schema == model.predict(TEXTS[0], top=1).schema


@pytest.mark.parametrize("top", [0, 1.5, "2"])
def test_invalid_top_is_rejected(model, top):
    with pytest.raises(UserError, match="`top` is a number of labels"):
        model.predict("text", top=top)


def test_predict_command_prints_the_ranking(model, model_path):
    output = run_cli("predict", "--model", model_path, "--top", 2, TEXTS[0], " ").stdout
    [row] = model.predict(TEXTS[0], top=2).to_pylist()
    first, second = (
        f"{label}\t{confidence:.4f}"
        for label, confidence in zip(row["top_labels"], row["top_confidences"], strict=True)
    )
    assert output.splitlines() == [f"{first}\t{first}\t{second}", "\t\t"]


def test_unknown_text_gets_the_prior(model):
    labels = np.array(get_column(TRAIN_ROWS, "label"))
    prior = [np.mean(labels == label) for label in model.labels]
    expected = np.tile(prior, (len(UNKNOWN_TEXTS), 1))
    np.testing.assert_allclose(model.predict_proba(UNKNOWN_TEXTS), expected, atol=0.01)
    explained_confidence = model.explain(UNKNOWN_TEXTS)["confidence"]
    assert explained_confidence == model.predict(UNKNOWN_TEXTS)["confidence"]


def test_unknown_text_abstains_under_a_threshold_below_its_prior(model, tmp_path):
    texts = [*UNKNOWN_TEXTS, WORDS[20], f"{WORDS[20]} {WORDS[21]} newword"]
    assert model.predict(texts)["prediction"].null_count == 0
    predictions = model.predict(texts, min_confidence=0.01)["prediction"]
    assert predictions.is_valid().to_pylist() == [False] * len(UNKNOWN_TEXTS) + [True, True]

    input_path = write_csv(tmp_path / "posts.csv", [{"text": text} for text in texts])
    hopper_spark.score(model, input_path, tmp_path / "scored", min_confidence=0.01, **IN_PROCESS)
    assert pq.read_table(tmp_path / "scored")["prediction"] == predictions


def test_twelve_training_rows_are_not_confident(tmp_path):
    model = train_svm(tmp_path, generate_tweets(12, labels=["a", "b", "c"]))
    rows = generate_tweets(500, seed=1, labels=["a", "b", "c"])
    predictions = model.predict(get_column(rows, "text"))
    accuracy = np.mean(predictions["prediction"].to_numpy() == get_column(rows, "label"))
    assert predictions["confidence"].to_numpy().mean() < accuracy + 0.15


def test_script_without_spaces_stays_confident_and_other_scripts_abstain(tmp_path):
    rng = random.Random(0)
    letters = [chr(code) for code in range(0x3042, 0x3090)]
    cues = {"a": "ありがとう", "b": "ごめんなさい"}
    rows = [
        {
            "text": "".join([*rng.choices(letters, k=6), cue, *rng.choices(letters, k=6)]),
            "label": label,
        }
        for label, cue in list(cues.items()) * 150
    ]
    model = train_svm(tmp_path, rows[:250])
    predictions = model.predict(get_column(rows[250:], "text"), min_confidence=0.9)
    assert predictions["prediction"].to_pylist() == get_column(rows[250:], "label")
    assert model.predict("thank you", min_confidence=0.1)["prediction"].null_count == 1


@pytest.mark.parametrize("name", ["format-1/linear", "format-3/ensemble", "format-3/detector"])
def test_released_bundle_has_probabilities_that_agree_with_its_confidence(name):
    model = hopper_spark.load(ROOT / "tests/stored" / name)
    texts = ["my parcel came broken", "is the app down?", "qwxz"]
    predictions = model.predict(texts, min_confidence=0.01)
    probabilities = model.predict_proba(texts)
    classes = [model.labels.index(label) for label in predictions["prediction"].to_pylist()]
    assert probabilities[range(3), classes].tolist() == predictions["confidence"].to_pylist()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    if "risk" in predictions.column_names:
        np.testing.assert_allclose(probabilities[:, 0], predictions["risk"], atol=1e-6)
