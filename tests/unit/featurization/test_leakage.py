import random

import numpy as np
import pyarrow as pa
import pytest

from hopper_spark.featurization.leakage import find_leaking_tokens
from hopper_spark.featurization.tokenization import tokenize_column
from hopper_spark.settings.text import TextSettings
from hopper_spark.tasks.targets import to_label_lists
from tests.support.corpus import WORDS

CLASS_NAMES = ["refund", "delivery", "login"]
OPENINGS = ["i need", "we want", "please send", "they have"]
ROWS_PER_CLASS = 100


def find_leaks(template, recall):
    """Return the leaks after applying `template` to a proportion `recall` of the first class."""
    generator = random.Random(0)
    texts = []
    labels = np.repeat(range(len(CLASS_NAMES)), ROWS_PER_CLASS)
    for index in range(len(labels)):
        opening = generator.choice(OPENINGS)
        start = " ".join([opening, *generator.sample(WORDS, generator.randint(1, 5))])
        end = " ".join(generator.sample(WORDS, generator.randint(1, 5)))
        row_template = template if index < recall * ROWS_PER_CLASS else "{start} {end}"
        texts.append(row_template.format(start=start, end=end, verb=opening.split()[1]))
    tokens = tokenize_column(pa.chunked_array([texts], pa.large_string()), TextSettings())
    return {leak.token for leak in find_leaking_tokens(tokens, to_label_lists(labels), CLASS_NAMES)}


@pytest.mark.parametrize(
    "template",
    [
        "{start} visa {end}",
        "{start} refund {end}",
        "{start} top-up {end}",
        "{start} \u20ac 1 {end}",
        "{start} रिफ़ंड {end}",
        "who {verb} {end}",
        "{start} {end}?",
    ],
)
def test_topic_word_is_not_a_leak(template):
    assert find_leaks(template, recall=0.85) == set()


@pytest.mark.parametrize(
    ("template", "expected_token"),
    [
        ("{start} \ufe0f {end}", "\ufe0f"),
        ("{start} #sarcasm {end}", "#sarcasm"),
        ("{start} money_back {end}", "money_back"),
        ("{start} :) {end}", ":)"),
        ("{start} https://forms.example.com/a {end}", "https://forms.example.com"),
        ("{start} {end} refund", "refund"),
        ("{start} {end} Refund.", "refund"),
        ("{start} {end} resolved", "resolved"),
        ("urgent {start} {end}", "urgent"),
        ("[urgent] {start} {end}", "urgent"),
        ("queue: billing {start} {end}", "billing"),
    ],
)
def test_marker_in_part_of_a_class_is_a_leak(template, expected_token):
    assert expected_token in find_leaks(template, recall=0.4)


def test_word_in_every_row_of_a_class_is_a_leak_at_any_position():
    assert find_leaks("{start} resolved {end}", recall=1) == {"resolved"}
