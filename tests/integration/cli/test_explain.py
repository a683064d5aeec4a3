"""The output of `hopper explain` for a multi-label model."""

import pytest

import hopper_spark
from tests.support.commands import run_cli
from tests.support.contract_models import Tier, train_multilabel_classifiers
from tests.support.corpus import WORDS, WORDS_PER_CLASS
from tests.support.multilabel import TAGS

WORDS_BY_LABEL = {label: WORDS[index * WORDS_PER_CLASS :][:3] for index, label in enumerate(TAGS)}


@pytest.fixture
def model_path(tmp_path_factory):
    run = train_multilabel_classifiers(Tier.INTEGRATION, tmp_path_factory)
    return f"{run['run']}/models/svm"


def test_each_predicted_label_is_attributed_to_its_own_words(model_path):
    text = " ".join(WORDS_BY_LABEL[TAGS[1]] + WORDS_BY_LABEL[TAGS[2]])

    output = run_cli("explain", "--model", model_path, "--top", 3, text).stdout

    lines = [line.split() for line in output.strip().splitlines()]
    tokens_by_label = {
        heading[0]: {token for _, token in weights} for heading, *weights in (lines[:5], lines[5:])
    }
    assert tokens_by_label == {label: {*WORDS_BY_LABEL[label], "(base)"} for label in TAGS[1:3]}
    assert output.count("; exact\n") == 2


def test_likeliest_label_is_explained_if_none_is_predicted(model_path):
    text = " ".join(WORDS[200:206])
    model = hopper_spark.load(model_path)
    [probabilities] = model.predict_proba([text])

    [row] = model.explain([text]).to_pylist()
    output = run_cli("explain", "--model", model_path, text, " ").stdout

    [entry] = row["labels"]
    assert (row["prediction"], row["confidence"]) == ([], [])
    assert entry["label"] == model.labels[probabilities.argmax()]
    assert entry["confidence"] == probabilities.max() < entry["threshold"]
    assert output.startswith(f"No label is predicted. The likeliest:\n{entry['label']} (")
    assert output.endswith("(base)\n\nno text\n\n")
