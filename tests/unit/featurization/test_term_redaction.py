import pyarrow as pa
import pytest

from hopper_spark.featurization.term_redaction import count_private_terms, redact_vocabulary
from hopper_spark.featurization.tokenization import tokenize_column
from hopper_spark.featurization.vocabulary import count_terms
from hopper_spark.settings.text import FeatureSettings, TextSettings

FEATURES = FeatureSettings(words=(1, 2), chars=(3, 4))


def get_spelled_terms(texts):
    column = pa.array(texts, pa.large_string())
    vocabulary = count_terms([tokenize_column(column, TextSettings())], FEATURES)
    private_counts = count_private_terms([column], TextSettings(), FEATURES)
    redacted = redact_vocabulary(vocabulary, [] if private_counts is None else [private_counts])
    assert redacted.drop_columns("term") == vocabulary.drop_columns("term")
    return set(redacted["term"].to_pylist()) - {""}


def test_a_term_needs_five_texts():
    terms = get_spelled_terms(["five four four"] * 4 + ["five"])
    assert terms == {"five", " fi", "fiv", "ive", "ve ", " fiv", "ive "}


@pytest.mark.parametrize(
    "value",
    [
        "4111 1111 1111 1111",
        "4111-1111-1111-1111",
        "555\u00a0010\u00a04477",
        "\u0664\u0661\u0662\u0663\u0665\u0666\u0667",
        "192.0.2.17",
        "a1b2c3d4e5f6",
        "zo\u00eb.o'neil+news@mail.example.org",
    ],
)
def test_no_fragment_of_a_private_span_is_spelled(value):
    assert get_spelled_terms([f"to {value} it"] * 9) == get_spelled_terms(["to", "it"] * 9)


def test_a_word_of_an_address_is_spelled_if_five_texts_have_it_elsewhere():
    addresses = ["grace.may@example.org"] * 9
    terms = get_spelled_terms(addresses + ["may 2024"] * 5 + ["grace"] * 4)
    assert {"may", "2024", "may 2024"} <= terms
    assert not any("gra" in term or "@" in term for term in terms)
