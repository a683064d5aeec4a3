import time

import pytest

from hopper_spark.text.masking import mask_private_text
from hopper_spark.text.quoting import describe_error, escape_control_characters, quote_value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("card 4111 1111 1111 1111, thanks", "card [number], thanks"),
        ("call +1 (555) 010-4477 now", "call [number] now"),
        ("mail jo.x+a@mail.example.org.", "mail [email]."),
        ("to GB82 WEST 1234 5698 7654 32", "to [number]"),
        ("my password is hunter2 ok", "my password is [secret] ok"),
        ("https://u:pw@example.org/a?token=abc", "https://[secret]@example.org/a?[secret]"),
        ("key sk_a1b2c3d4e5f6", "key [secret]"),
    ],
)
def test_private_values_are_masked(text, expected):
    assert mask_private_text(text) == expected


@pytest.mark.parametrize("text", ["@ann won 3-2 in 2024 #euro2024", "my password is wrong", "$499"])
def test_other_text_is_unchanged(text):
    assert mask_private_text(text) == text


@pytest.mark.parametrize("unit", ["a", "1", "a@", "1 ", "a.", "pin ", "(", "1a"])
def test_masking_takes_linear_time(unit):
    start_time = time.process_time()
    mask_private_text(unit * 20_000)
    assert time.process_time() - start_time < 1


def test_only_control_characters_are_escaped():
    text = "\x1b[2J\r\x9b\u202e\u2066\t\n\U0001f469\u200d\U0001f4bb"
    expected = r"\u001b[2J\u000d\u009b\u202e\u2066" + text[-5:]
    assert escape_control_characters(text) == expected


def test_a_label_is_quoted_and_a_post_is_not():
    assert quote_value("card_arrival") == "'card_arrival'"
    assert quote_value("I have lost my card") == "a text of 19 characters"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Failed to parse: 'it's my\npost' as int64", "Failed to parse: [redacted] as int64"),
        ("Expected 2 columns, got 3: my,own,post", "Expected 2 columns, got 3: [redacted]"),
        ("No module named 'numba'", "No module named 'numba'"),
        ("  File \"a b\", line 1\nKeyError: 'a b'", '  File "a b", line 1\nKeyError: [redacted]'),
    ],
)
def test_values_in_a_library_error_are_redacted(message, expected):
    assert describe_error(ValueError(message)) == expected


def test_card_number_with_commas_is_masked():
    assert mask_private_text("4111,1111,1111,1111 for 1,250,000") == "[number] for 1,250,000"
