import pytest

import hopper_spark
from tests.support.commands import run_cli
from tests.support.corpus import LEXICON, WORDS
from tests.support.detection import assert_detectors_outperform_the_lexicon

INCIDENT_TEXT = " ".join(WORDS[15:23])


@pytest.fixture
def model_path(autoencoder_run):
    return f"{autoencoder_run['run']}/models/ae"


def test_autoencoder_and_ensemble_outperform_the_lexicon(autoencoder_run):
    assert_detectors_outperform_the_lexicon(autoencoder_run)


def test_autoencoder_abstains_on_short_or_unknown_text(model_path):
    uninformative_texts = [
        LEXICON[0],
        f"{LEXICON[0]} " * 9,
        "!!! ??? :)",
        "qq1 qq2 qq3 qq4",
        f"{INCIDENT_TEXT} {'zz ' * 20}",
    ]
    predictions = hopper_spark.predict(model_path, [INCIDENT_TEXT, *uninformative_texts])
    assert predictions["prediction"].to_pylist() == ["alert"] + ["safe"] * 5


def test_reconstruction_covers_a_text_longer_than_the_window(model_path):
    [row] = hopper_spark.load(model_path).reconstruct([INCIDENT_TEXT * 3]).to_pylist()
    assert len(row["tokens"]) == len(row["reconstruction"]) == 22


def test_predict_command_prints_the_reconstruction(model_path):
    output = run_cli("predict", "--model", model_path, INCIDENT_TEXT, "hi").stdout
    assert f"tokens:         {INCIDENT_TEXT}" in output
    for expected in ("reconstruction:", "total ", "mean ", "alert;", "too short"):
        assert expected in output


def test_redacted_words_count_as_words_and_are_spelled_only_from_the_input(model_path):
    model = hopper_spark.load(model_path)
    vocabulary = model.bundle.artifact.tables["vocabulary"]
    terms = vocabulary["term"].to_pylist()
    redacted_words = [word for word in WORDS if word not in terms]
    assert any(row["is_word"] for row in vocabulary.to_pylist() if not row["term"])
    for row in model.reconstruct(redacted_words).to_pylist():
        assert set(row["reconstruction"]) <= {*terms, *row["tokens"], "?", "[private]"}
