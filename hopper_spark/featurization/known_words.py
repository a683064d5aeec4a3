"""How much of each text consists of words from the training text.

Only whole tokens count. Character n-grams do not, because any text in the same script has some.
Calibrations are fitted on these statistics, so their definitions are part of the bundle format.
"""

import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hopper_spark.featurization.ngrams import TokenizedRows, to_token_keys
from hopper_spark.kernels.hash_index import NOT_FOUND, build_hash_index, look_up_keys
from hopper_spark.kernels.jit import Array, kernel

# A word beyond this frequency rank counts half, because the tail of a large vocabulary contains
# the common words of other languages.
FREQUENT_WORD_COUNT = 4096
RARE_WORD_CREDIT = 0.5

# The types of tokens.
_IGNORED = 0  # Punctuation and handles.
_WORD = 1
_HASHTAG = 2  # Counts as a word if it is known.
_SYMBOL = 3  # A number, an emoticon or an emoji. It counts only in a text without words.

# The first UTF-8 byte of each group of scripts: Latin; Greek; Cyrillic; Armenian, Hebrew and
# Arabic; Indic and Southeast Asian; Chinese and Japanese; Korean. They are numbered from 1.
_SCRIPT_FIRST_BYTES = (0, 0xCE, 0xD0, 0xD5, 0xE0, 0xE3, 0xEA)
_SCRIPTS_BY_FIRST_BYTE = np.searchsorted(_SCRIPT_FIRST_BYTES, range(256), "right").astype(np.uint8)
SCRIPT_COUNT = len(_SCRIPT_FIRST_BYTES) + 1


class WordStatistics(NamedTuple):
    """One value for each row, over all its fields.

    Attributes:
        known_fractions: float32. `(known words + 1) / (words + 1)`, so that one new word does not
            make a short text unknown, and 0 if no word is known. A text without words has 1 if it
            has a known symbol.
        scripts: uint8. The highest script group among the row's words, or 0 without words.
    """

    known_fractions: Array
    scripts: Array


def _build_type_table() -> Array:
    """Return the type of a token by its first UTF-8 byte."""
    token_types = np.full(256, _IGNORED, np.uint8)
    token_types[list(string.ascii_letters.encode())] = _WORD
    token_types[0xC3:0xEE] = _WORD  # U+00C0 to U+D7FF.
    token_types[ord("#")] = _HASHTAG
    token_types[list(f"{string.digits}:;<=".encode())] = _SYMBOL
    token_types[[0xE2, 0xEF, 0xF0]] = _SYMBOL  # U+2000 to U+2FFF, and U+F000 to U+3FFFF.
    return token_types


_TYPES_BY_FIRST_BYTE = _build_type_table()


class KnownWords:
    """The words of the training text.

    Args:
        keys_by_rank: The unigram keys of the words, most frequent first.
    """

    def __init__(self, keys_by_rank: Array) -> None:
        self._hash_index = build_hash_index(to_token_keys(keys_by_rank))

    def compute_statistics(self, tokens_by_field: Sequence[TokenizedRows]) -> WordStatistics:
        """Return the statistics of rows that have the text settings of the training words."""
        counts = np.zeros((len(tokens_by_field[0].indptr) - 1, 3), np.float32)
        fractions = np.empty(len(counts), np.float32)
        scripts = np.zeros(len(counts), np.uint8)
        for tokens in tokens_by_field:
            ranks = look_up_keys(self._hash_index, tokens.keys)
            _add_field(tokens.indptr, ranks, *tokens.get_spans(), counts, fractions, scripts)
        return WordStatistics(fractions, scripts)


@kernel
def _add_field(
    indptr: Array,
    ranks: Array,
    data: Array,
    spans: Array,
    counts: Array,
    fractions: Array,
    scripts: Array,
) -> None:
    """Add one field's tokens to `counts`, and update `fractions` and `scripts`.

    The columns of `counts` are the words, the credit for known words, and the known symbols.
    """
    for row in range(len(counts)):
        word_count = 0
        known_count = 0
        frequent_count = 0
        symbol_count = 0
        max_first_byte = 0
        for index in range(indptr[row], indptr[row + 1]):
            position = np.uint64(index)
            first_byte = data[np.uint64(spans[position, 0])]
            token_type = _TYPES_BY_FIRST_BYTE[first_byte]
            is_known = ranks[position] != NOT_FOUND
            is_word = (token_type == _WORD) | (is_known & (token_type == _HASHTAG))
            max_first_byte = max(max_first_byte, np.int64(first_byte) * is_word)
            word_count += is_word
            known_count += is_word & is_known
            frequent_count += is_word & (ranks[position] < FREQUENT_WORD_COUNT)
            symbol_count += is_known & (token_type == _SYMBOL)
        if word_count:
            scripts[row] = max(scripts[row], _SCRIPTS_BY_FIRST_BYTE[max_first_byte])
        counts[row, 0] += word_count
        counts[row, 1] += frequent_count + RARE_WORD_CREDIT * (known_count - frequent_count)
        counts[row, 2] += symbol_count
        has_known_token = counts[row, 1 if counts[row, 0] else 2] > 0
        fractions[row] = has_known_token * (counts[row, 1] + 1) / (counts[row, 0] + 1)
