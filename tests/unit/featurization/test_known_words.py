import pyarrow as pa
import pytest

from hopper_spark.featurization.known_words import FREQUENT_WORD_COUNT, KnownWords
from hopper_spark.featurization.ngrams import TokenizedRows

FREQUENT_WORDS = ["the", "app", "#down", "@support", "!", "😢", "404", "привет"]
FILLER_WORDS = [f"w{index}" for index in range(FREQUENT_WORD_COUNT)]


def hash_rows(*rows):
    return TokenizedRows(pa.array(rows, pa.large_string()))


@pytest.fixture(scope="module")
def known_words():
    words = hash_rows(*FREQUENT_WORDS, *FILLER_WORDS, "rare")
    return KnownWords(words.get_word_ngrams(1, 1).keys)


@pytest.mark.parametrize(
    ("row", "expected_fraction", "expected_script"),
    [
        ("the app", 1, 1),
        ("the xyz @other #other 🎉 , 17", 2 / 3, 1),
        ("xyz #down", 2 / 3, 1),
        ("rare", 1.5 / 2, 1),
        ("hola amigos @support ! 😢 404", 0, 1),
        ("😢", 1, 0),
        ("404", 1, 0),
        ("🎉 ! @support", 0, 0),
        ("", 0, 0),
        ("привет app", 1, 3),
        ("สวัสดี app xyz", 2 / 4, 5),
        ("こんにちは", 0, 6),
    ],
)
def test_statistics_of_one_field(known_words, row, expected_fraction, expected_script):
    statistics = known_words.compute_statistics([hash_rows("app", row, "xyz")])
    assert statistics.known_fractions.tolist() == pytest.approx([1, expected_fraction, 0])
    assert statistics.scripts.tolist() == [1, expected_script, 1]


def test_fields_count_together(known_words):
    statistics = known_words.compute_statistics([hash_rows("the привет"), hash_rows("xyz")])
    assert statistics.known_fractions.tolist() == [3 / 4]
    assert statistics.scripts.tolist() == [3]
