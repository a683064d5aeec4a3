import pickle

import numpy as np
import pytest

import hopper_spark
from hopper_spark.cli.commands.predict import _format_predictions
from tests.support.commands import run_cli
from tests.support.corpus import get_column
from tests.support.multilabel import TAGS, generate_tagged_tweets

TEXTS = get_column(generate_tagged_tweets(200, seed=1), "text")


@pytest.fixture(scope="module")
def model(multilabel_path):
    return hopper_spark.load(multilabel_path)


def test_predictions_are_lists_that_agree_with_the_probabilities(model):
    assert (model.task, sorted(model.labels)) == ("multilabel", sorted(TAGS))
    rows = model.predict(TEXTS, top=99).to_pylist()
    assert {0, 1, 2} <= {len(row["prediction"]) for row in rows}
    for row, probabilities in zip(rows, model.predict_proba(TEXTS), strict=True):
        by_label = dict(zip(model.labels, probabilities, strict=True))
        assert row["confidence"] == sorted(row["confidence"], reverse=True)
        assert row["confidence"] == [by_label[label] for label in row["prediction"]]
        assert row["top_confidences"] == sorted(probabilities, reverse=True)
        assert row["top_confidences"] == [by_label[label] for label in row["top_labels"]]


def test_blank_texts_are_null_and_do_not_affect_other_rows(model):
    for min_confidence in (None, 0.6):
        rows = model.predict([None, TEXTS[0], " "], min_confidence=min_confidence).to_pylist()
        assert rows[0] == rows[2] == {"prediction": None, "confidence": None}
        assert [rows[1]] == model.predict(TEXTS[0], min_confidence=min_confidence).to_pylist()
        assert model.predict([""], min_confidence=min_confidence).to_pylist() == rows[:1]
        assert len(model.predict([], min_confidence=min_confidence)) == 0
    assert np.isnan(model.predict_proba([None])).all()


def test_min_confidence_removes_single_labels(model):
    all_rows = model.predict(TEXTS).to_pylist()
    confident_rows = model.predict(TEXTS, min_confidence=0.8).to_pylist()
    assert confident_rows != all_rows
    for row, confident_row in zip(all_rows, confident_rows, strict=True):
        count = sum(confidence >= 0.8 for confidence in row["confidence"])
        assert confident_row == {name: values[:count] for name, values in row.items()}


def test_a_pickled_model_makes_the_same_predictions(model):
    assert pickle.loads(pickle.dumps(model)).predict(TEXTS) == model.predict(TEXTS)


def test_the_predict_command_prints_both_lists_and_the_ranking(model, multilabel_path):
    result = run_cli("predict", "--model", multilabel_path, "--top", 1, *TEXTS[:30])
    rows = model.predict(TEXTS[:30], top=1).to_pylist()
    assert [line.split("\t") for line in result.stdout.splitlines()] == [
        [
            ",".join(row["prediction"]),
            ",".join(f"{confidence:.4f}" for confidence in row["confidence"]),
            row["top_labels"][0],
            f"{row['top_confidences'][0]:.4f}",
        ]
        for row in rows
    ]


def test_a_comma_within_a_printed_label_is_escaped(model):
    predictions = model.predict(TEXTS)
    lines = _format_predictions(predictions, dict.fromkeys(model.labels, "a,b"))
    assert {"", r"a\,b", r"a\,b,a\,b"} <= {line.partition("\t")[0] for line in lines}
