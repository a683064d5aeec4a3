"""The order and the selection of the warnings of `check`."""

import random

import pytest

import hopper_spark
from tests.support.corpus import WORDS, write_csv
from tests.support.multilabel import generate_tagged_tweets, write_tagged_jsonl

TOPIC_WORDS = ["visa", "passcode", "salary", "contactless", "refund", "transfer"]


def generate_queries(row_count, seed):
    """Return rows whose label is a topic word, which occurs in 80% of them at any position."""
    generator = random.Random(seed)
    rows = []
    for index in range(row_count):
        label = TOPIC_WORDS[index % len(TOPIC_WORDS)]
        words = generator.sample(WORDS, 10)
        if generator.random() < 0.8:
            words[generator.randrange(len(words))] = label
        rows.append({"text": " ".join(words), "label": label})
    return rows


TRAIN_ROWS = generate_queries(600, seed=0)
TEST_ROWS = generate_queries(300, seed=1)


def get_warnings(tmp_path, train_rows, test_rows):
    data = {
        "train": write_csv(tmp_path / "train.csv", train_rows),
        "test": write_csv(tmp_path / "test.csv", test_rows),
    }
    return hopper_spark.check({"data": data})["warnings"]


def test_label_of_every_row_is_reported(tmp_path):
    rows = [row | {"label": [*row["label"], "post"]} for row in generate_tagged_tweets(300)]
    data = {"train": write_tagged_jsonl(tmp_path / "train.jsonl", rows)}

    [warning] = hopper_spark.check({"data": data})["warnings"]

    assert warning.startswith("Labels that every training row has")
    assert warning.endswith(": 'post'.")


def test_topic_words_do_not_hide_an_overlap(tmp_path):
    [warning] = get_warnings(tmp_path, TRAIN_ROWS, TEST_ROWS + TRAIN_ROWS[:3])

    assert "also in train" in warning


@pytest.mark.parametrize(
    ("rejected_count", "expected_order"),
    [
        (1, ["also in train", "rejected", "one class"]),
        (50, ["rejected", "also in train", "one class"]),
    ],
)
def test_severity_grows_with_the_affected_rows(tmp_path, rejected_count, expected_order):
    empty_rows = [{"text": "", "label": "visa"}] * rejected_count
    variant_row = {"text": "a label in upper case", "label": "VISA"}

    warnings = get_warnings(
        tmp_path, [*TRAIN_ROWS, variant_row, *empty_rows], [*TEST_ROWS, TRAIN_ROWS[0]]
    )

    for warning, expected_phrase in zip(warnings, expected_order, strict=True):
        assert expected_phrase in warning


def test_pasted_labels_come_first_and_are_summarized(tmp_path):
    train_rows, test_rows = (
        [row | {"text": f"{row['text']} {row['label']}"} for row in rows]
        for rows in (TRAIN_ROWS, TEST_ROWS)
    )

    warnings = get_warnings(tmp_path, train_rows, test_rows + train_rows[:3])

    assert len(warnings) == 5
    assert all(warning.startswith("In train and test, the token") for warning in warnings[:3])
    assert warnings[3].startswith("Other tokens that leak the label: 3,")
    assert "also in train" in warnings[4]
