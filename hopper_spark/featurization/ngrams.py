"""Tokens and word and character n-grams of tokenized rows, as 64-bit keys.

Bundles store these keys and the holdout split depends on them, so the hash functions are part of
the stored format and must not change.

The kernels call a token or a character a "unit", and describe a batch of units or n-grams with
three arrays:

- `indptr`: item `i` (a row or a token) has the elements from `indptr[i]` up to `indptr[i + 1]`.
- `keys`: the hash of each element.
- `spans`: the start and end offset of each element in the UTF-8 `data`, with shape (n, 2).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from hopper_spark.kernels.csr import CsrMatrix, count_indices
from hopper_spark.kernels.hash_index import Factorization, factorize_keys
from hopper_spark.kernels.jit import Array, inline_kernel, kernel
from hopper_spark.text.arrow_buffers import from_buffers, to_buffers
from hopper_spark.text.columns import TextColumns

HASH_SEED = np.uint64(0xCBF29CE484222325)  # The offset basis of 64-bit FNV.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio.
TOKEN_SEPARATOR = ord(" ")

_START = 0  # The columns of `spans`.
_END = 1
_UINT64_BYTES = 8
_BITS_PER_BYTE = 8
_CONTINUATION_MASK = 0b1100_0000  # A UTF-8 continuation byte has the form 10xxxxxx.
_CONTINUATION_PREFIX = 0b1000_0000


@dataclass(frozen=True, kw_only=True, slots=True)
class Ngrams:
    """All n-grams of a sequence of items (rows or tokens), including repeats.

    Within an item, the n-grams are ordered by start position and then by size.

    Attributes:
        indptr: Item `i` has the n-grams from `indptr[i]` up to `indptr[i + 1]`.
        keys: The hash of each n-gram.
        spans: Each n-gram's byte range in `data`. Empty unless `with_spans` was requested.
        data: The UTF-8 bytes that `spans` refers to.
    """

    indptr: Array
    keys: Array
    spans: Array
    data: Array

    def decode_terms(self, indices: Array) -> pa.LargeStringArray:
        """Return the text of the n-grams at `indices`. This requires `with_spans=True`."""
        return from_buffers(*_copy_spans(self.data, self.spans[indices], 0))


class TokenizedRows:
    """The tokens of a column of tokenized rows, each with its key.

    Attributes:
        indptr: Row `i` has the tokens from `indptr[i]` up to `indptr[i + 1]`.
        keys: The hash of each token. It differs from the key of the token's word unigram.
    """

    def __init__(self, column: pa.LargeStringArray) -> None:
        self._data, offsets = to_buffers(column)
        self.indptr, self.keys, self._spans = _hash_tokens(self._data, offsets)

    @cached_property
    def distinct(self) -> Factorization:
        """Each token's index among the distinct tokens, and their first positions in `keys`."""
        return factorize_keys(self.keys)

    def count_distinct_tokens(self) -> CsrMatrix:
        """Return the token counts of each row, with one column for each token of `distinct`."""
        distinct_indices, first_positions = self.distinct
        return count_indices(self.indptr, distinct_indices, len(first_positions))

    def compute_row_keys(self) -> Array:
        """Return a uint64 hash of each row's token sequence."""
        return _hash_key_sequences(self.indptr, self.keys)

    def get_spans(self) -> tuple[Array, Array]:
        """Return the UTF-8 `data` of the rows, and the `spans` of the tokens in it."""
        return self._data, self._spans

    def decode_tokens(self, indices: Array) -> pa.LargeStringArray:
        """Return the text of the tokens at `indices`, which are positions in `keys`."""
        return from_buffers(*_copy_spans(self._data, self._spans[indices], 0))

    def get_word_ngrams(self, min_size: int, max_size: int, *, with_spans: bool = False) -> Ngrams:
        """Return the n-grams of `min_size` to `max_size` tokens, with one item for each row."""
        indptr, keys, spans = _hash_ngrams(
            self.indptr, self.keys, self._spans, min_size, max_size, with_spans
        )
        return Ngrams(indptr=indptr, keys=keys, spans=spans, data=self._data)

    def get_char_ngrams(
        self, min_size: int, max_size: int, *, token_indices: Array, with_spans: bool = False
    ) -> Ngrams:
        """Return the character n-grams of the tokens at `token_indices`, one item for each token.

        Each token is padded with a space on both sides, as in scikit-learn's `char_wb` analyzer.
        """
        data, offsets = _copy_spans(self._data, self._spans.take(token_indices, axis=0), 1)
        characters = _hash_characters(data, offsets)
        indptr, keys, spans = _hash_ngrams(*characters, min_size, max_size, with_spans)
        return Ngrams(indptr=indptr, keys=keys, spans=spans, data=data)


def get_char_unigrams(column: pa.LargeStringArray) -> Ngrams:
    """Return each row's characters in order, including spaces, as character 1-grams."""
    data, offsets = to_buffers(column)
    indptr, keys, spans = _hash_ngrams(*_hash_characters(data, offsets), 1, 1, False)
    return Ngrams(indptr=indptr, keys=keys, spans=spans, data=data)


def to_token_keys(unigram_keys: Array) -> Array:
    """Return the key of the token of each word unigram, by inverting `_mix_hash`."""
    inverse_multiplier = np.uint64(pow(int(HASH_MULTIPLIER), -1, 2**64))
    return ((unigram_keys ^ (unigram_keys >> np.uint64(32))) * inverse_multiplier) ^ HASH_MULTIPLIER


def hash_string_columns(columns: TextColumns) -> Array:
    """Return a uint64 hash of each row's exact bytes. Scored directories store these hashes."""
    keys = np.full(len(columns[0]), HASH_SEED, np.uint64)
    for column in columns:
        _mix_strings_into_keys(*to_buffers(column), keys)
    return keys


@inline_kernel
def _mix_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    """Return the hash state after absorbing `value`: xor, multiply, then fold the high half."""
    state = (state ^ value) * HASH_MULTIPLIER
    return state ^ (state >> np.uint64(32))


@kernel
def _hash_tokens(data: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Split each string at spaces, and return the `indptr`, `keys` and `spans` of the tokens.

    A token's key starts as `HASH_SEED`, absorbs each byte, and finally absorbs `HASH_SEED`. Empty
    tokens are skipped.
    """
    row_count = len(offsets) - 1
    # A token needs at least one byte and one separator, except for the last token of a row.
    max_token_count = (offsets[-1] - offsets[0] + row_count) // 2 + 1
    indptr = np.zeros(row_count + 1, np.int64)
    keys = np.empty(max_token_count, np.uint64)
    spans = np.empty((max_token_count, 2), np.int64)
    token_count = 0
    for row in range(row_count):
        offset = offsets[row]
        row_end = offsets[row + 1]
        while offset < row_end:
            token_start = offset
            state = HASH_SEED
            while offset < row_end and data[np.uint64(offset)] != TOKEN_SEPARATOR:
                state = _mix_hash(state, np.uint64(data[np.uint64(offset)]))
                offset += 1
            keys[token_count] = _mix_hash(state, HASH_SEED)
            spans[token_count, _START] = token_start
            spans[token_count, _END] = offset
            token_count += offset > token_start  # Branchless: an empty token is overwritten.
            offset += 1
        indptr[row + 1] = token_count
    return indptr, keys[:token_count], spans[:token_count]


@kernel
def _hash_characters(data: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Split each string into code points, and return their `indptr`, `keys` and `spans`.

    A character's key is `HASH_SEED` after absorbing its UTF-8 bytes as one big-endian integer.
    """
    max_character_count = offsets[-1] - offsets[0]
    indptr = np.zeros(len(offsets), np.int64)
    keys = np.empty(max_character_count, np.uint64)
    spans = np.empty((max_character_count, 2), np.int64)
    character_count = 0
    for item in range(len(offsets) - 1):
        offset = offsets[item]
        item_end = offsets[item + 1]
        while offset < item_end:
            character_start = offset
            packed_bytes = np.uint64(data[offset])
            offset += 1
            while offset < item_end and data[offset] & _CONTINUATION_MASK == _CONTINUATION_PREFIX:
                packed_bytes = (packed_bytes << np.uint64(_BITS_PER_BYTE)) | np.uint64(data[offset])
                offset += 1
            keys[character_count] = _mix_hash(HASH_SEED, packed_bytes)
            spans[character_count, _START] = character_start
            spans[character_count, _END] = offset
            character_count += 1
        indptr[item + 1] = character_count
    return indptr, keys[:character_count], spans[:character_count]


@kernel
def _hash_ngrams(
    unit_indptr: Array,
    unit_keys: Array,
    unit_spans: Array,
    min_size: int,
    max_size: int,
    with_spans: bool,
) -> tuple[Array, Array, Array]:
    """Return the `indptr`, `keys` and `spans` of the n-grams of `min_size` to `max_size` units.

    An n-gram's key starts as `HASH_MULTIPLIER` and absorbs the key of each unit, so the n-grams
    with the same first unit share the computation. No n-gram crosses an item boundary. `spans` is
    empty unless `with_spans` is true.
    """
    max_ngram_count = len(unit_keys) * (max_size - min_size + 1)
    indptr = np.zeros(len(unit_indptr), np.int64)
    keys = np.empty(max_ngram_count, np.uint64)
    spans = np.empty((max_ngram_count if with_spans else 0, 2), np.int64)
    ngram_count = 0
    for item in range(len(unit_indptr) - 1):
        item_end = unit_indptr[item + 1]
        for first_unit in range(unit_indptr[item], item_end):
            state = HASH_MULTIPLIER
            for last_unit in range(first_unit, min(first_unit + max_size, item_end)):
                state = _mix_hash(state, unit_keys[np.uint64(last_unit)])
                if last_unit - first_unit + 1 >= min_size:
                    keys[np.uint64(ngram_count)] = state
                    if with_spans:
                        spans[ngram_count, _START] = unit_spans[first_unit, _START]
                        spans[ngram_count, _END] = unit_spans[last_unit, _END]
                    ngram_count += 1
        indptr[item + 1] = ngram_count
    return indptr, keys[:ngram_count], spans[:ngram_count]


@kernel
def _hash_key_sequences(indptr: Array, keys: Array) -> Array:
    """Return, for each row, `HASH_SEED` after absorbing the row's `keys` in order."""
    row_keys = np.full(len(indptr) - 1, HASH_SEED, np.uint64)
    for row in range(len(row_keys)):
        for position in range(indptr[row], indptr[row + 1]):
            row_keys[row] = _mix_hash(row_keys[row], keys[position])
    return row_keys


@kernel
def _mix_strings_into_keys(data: Array, offsets: Array, keys: Array) -> None:
    """Update `keys[row]` in place with the string of that row.

    The key absorbs the length in bytes, each complete group of 8 bytes as a little-endian integer,
    each remaining byte, and finally `HASH_SEED`.
    """
    for row in range(len(keys)):
        offset = offsets[row]
        row_end = offsets[row + 1]
        state = _mix_hash(keys[row], np.uint64(row_end - offset))
        while offset + _UINT64_BYTES <= row_end:
            packed_bytes = np.uint64(0)
            for byte_index in range(_UINT64_BYTES):  # LLVM compiles this loop to one load.
                byte = np.uint64(data[np.uint64(offset + byte_index)])
                packed_bytes |= byte << np.uint64(_BITS_PER_BYTE * byte_index)
            state = _mix_hash(state, packed_bytes)
            offset += _UINT64_BYTES
        for tail_offset in range(offset, row_end):
            state = _mix_hash(state, np.uint64(data[np.uint64(tail_offset)]))
        keys[row] = _mix_hash(state, HASH_SEED)


@kernel
def _copy_spans(data: Array, spans: Array, padding: int) -> tuple[Array, Array]:
    """Return the `data` and `offsets` of one string per span, between `padding` spaces."""
    offsets = np.zeros(len(spans) + 1, np.int64)
    for item in range(len(spans)):
        offsets[item + 1] = offsets[item] + spans[item, _END] - spans[item, _START] + 2 * padding
    out = np.full(offsets[-1], TOKEN_SEPARATOR, np.uint8)
    for item in range(len(spans)):
        shift = offsets[item] + padding - spans[item, _START]
        for offset in range(spans[item, _START], spans[item, _END]):
            out[np.uint64(offset + shift)] = data[np.uint64(offset)]
    return out, offsets
