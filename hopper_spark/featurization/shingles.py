"""Reduces tokenized rows to what near-duplicates have in common: their words and shingles.

The words of a row are its tokens except handles, links, `rt`, `via` and punctuation. Numbers are
left out too, unless the row has few other words. A shingle is a 32-bit hash of two adjacent words,
or of the first or last word, so a row of `n` words has at most `n + 1`. A row's sketch consists of
its `SKETCH_SIZE` lowest distinct shingles in ascending order (a bottom-k MinHash).

The sketch of a row that quotes a post, as in `comment RT @a: post` or `"@a: post" comment`, covers
only that post. The length of the comment then has no effect.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.featurization.ngrams import HASH_MULTIPLIER, HASH_SEED, TOKEN_SEPARATOR
from hopper_spark.kernels.jit import Array, inline_kernel, kernel
from hopper_spark.text.arrow_buffers import to_buffers
from hopper_spark.text.columns import TextColumns

SKETCH_SIZE = 64
SHINGLE_BYTES = 4
MIN_WORDS_TO_IGNORE_NUMBERS = 4
MIN_QUOTED_WORDS = 4
FIELD_SEPARATOR = " <field> "  # Counts as a word. The tokenizer never produces it.

# The types below `_NUMBER` are all ignored. `_IGNORED` is the lowest.
_IGNORED, _HANDLE, _RETWEET_MARKER, _QUOTATION_MARK, _NUMBER, _WORD = range(6)
_IS_PUNCTUATION = np.isin(np.arange(256), list(b".,:;!?'\"-"))
_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])
_AT_SIGN = ord("@")
_ZERO = ord("0")
_NINE = ord("9")
# Tokens are compared by their first four bytes, as a big-endian integer.
_HEAD_BYTES = 4
_RT_HEAD = int.from_bytes(b"rt")
_VIA_HEAD = int.from_bytes(b"via")
_QUOTATION_HEADS = tuple(int.from_bytes(mark.encode()) for mark in '"\u201c\u201d')
_LINK_HEADS = (int.from_bytes(b"http"), int.from_bytes(b"www."))
_GENERAL_PUNCTUATION = 0xE280  # The first two UTF-8 bytes of dashes, curly quotes and the ellipsis.


class RowSketches(NamedTuple):
    """The sketches of rows.

    Attributes:
        word_hashes: A uint64 hash of each row's words, or of its tokens if it has no word.
        token_counts: The number of tokens of each row.
        sketches: The bytes of each row's uint32 shingles. Parquet handles these faster than lists.
    """

    word_hashes: Array
    token_counts: Array
    sketches: pa.LargeBinaryArray


def compute_sketches(token_columns: TextColumns) -> RowSketches:
    """Return the sketches of tokenized rows. `token_columns` has one column for each text field."""
    tokens = token_columns[0]
    if len(token_columns) > 1:
        separator = pa.scalar(FIELD_SEPARATOR, pa.large_string())
        tokens = pc.binary_join_element_wise(*token_columns, separator)
    word_hashes, token_counts, indptr, shingles = _sketch_rows(*to_buffers(tokens))
    buffers = [None, pa.py_buffer(indptr * SHINGLE_BYTES), pa.py_buffer(shingles.copy())]
    sketches = pa.Array.from_buffers(pa.large_binary(), len(tokens), buffers)
    return RowSketches(word_hashes, token_counts, sketches)


def to_shingles(sketches: pa.ChunkedArray) -> tuple[Array, Array]:
    """Return `indptr` and `shingles`: sketch `i` is `shingles[indptr[i] : indptr[i + 1]]`."""
    data, offsets = to_buffers(sketches.combine_chunks())
    return offsets // SHINGLE_BYTES, data[: offsets[-1]].view(np.uint32)


@inline_kernel
def _mix_hash(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ value) * HASH_MULTIPLIER
    return state ^ (state >> np.uint64(32))


@inline_kernel
def _classify_token(data: Array, start: int, end: int) -> int:
    """Return the type of the token `data[start:end]`."""
    length = end - start
    if _ZERO <= data[start] <= _NINE:
        return _NUMBER
    if data[start] == _AT_SIGN:
        return _HANDLE
    head = np.int64(0)
    is_punctuation = True
    for offset in range(start, min(end, start + _HEAD_BYTES)):
        head = head << 8 | np.int64(data[offset])
        is_punctuation &= _IS_PUNCTUATION[data[offset]]
    if head == _RT_HEAD:
        return _RETWEET_MARKER
    if head in _QUOTATION_HEADS:
        return _QUOTATION_MARK
    is_punctuation |= length == 1 and not _IS_ALPHANUMERIC[data[start]]
    is_link = head in _LINK_HEADS and length > len("https")
    if is_punctuation or is_link or head == _VIA_HEAD or head >> 8 == _GENERAL_PUNCTUATION:
        return _IGNORED
    return _WORD


@inline_kernel
def _find_quoted_post(token_types: Array, token_count: int) -> tuple[int, int]:
    """Return the token range of the innermost quoted post, or of the entire row if it has none."""
    closing_index = token_count
    word_count = trailing_word_count = 0
    for index in range(token_count - 1, 0, -1):
        token_type, previous_type = token_types[index], token_types[index - 1]
        word_count += token_type == _WORD
        if token_type == _QUOTATION_MARK and closing_index == token_count:
            closing_index, trailing_word_count = index, word_count
        elif token_type == _HANDLE and word_count >= MIN_QUOTED_WORDS:
            if previous_type == _RETWEET_MARKER:
                return index, token_count
            is_long_enough = word_count - trailing_word_count >= MIN_QUOTED_WORDS
            if previous_type == _QUOTATION_MARK and is_long_enough:
                return index, closing_index
    return 0, token_count


@inline_kernel
def _insert_shingle(shingles: Array, start: int, end: int, shingle: np.uint32) -> int:
    """Add `shingle` to the sketch `shingles[start:end]`, and return the sketch's new end."""
    index = end
    while index > start and shingles[np.uint64(index - 1)] > shingle:
        index -= 1
    if index > start and shingles[np.uint64(index - 1)] == shingle:
        return end
    for target in range(end, index, -1):
        shingles[np.uint64(target)] = shingles[np.uint64(target - 1)]
    shingles[np.uint64(index)] = shingle
    return min(end + 1, start + SKETCH_SIZE)


@kernel
def _sketch_rows(data: Array, offsets: Array) -> tuple[Array, Array, Array, Array]:
    """Return each row's word hash and token count, and the sketches' `indptr` and `shingles`."""
    row_count = len(offsets) - 1
    max_token_count = (offsets[-1] - offsets[0] + row_count) // 2 + 1
    word_hashes = np.empty(row_count, np.uint64)
    token_counts = np.empty(row_count, np.int64)
    indptr = np.zeros(row_count + 1, np.int64)
    shingles = np.empty(max_token_count + row_count + 1, np.uint32)
    keys = np.empty(max_token_count, np.uint64)
    token_types = np.empty(max_token_count, np.int8)
    for row in range(row_count):
        token_count = word_count = number_count = 0
        offset = offsets[row]
        while offset < offsets[row + 1]:
            token_start = offset
            key = HASH_SEED
            while offset < offsets[row + 1] and data[np.uint64(offset)] != TOKEN_SEPARATOR:
                key = _mix_hash(key, np.uint64(data[np.uint64(offset)]))
                offset += 1
            if offset > token_start:
                token_type = _classify_token(data, token_start, offset)
                keys[token_count] = key
                token_types[token_count] = token_type
                token_count += 1
                word_count += token_type == _WORD
                number_count += token_type == _NUMBER
            offset += 1

        min_type = _IGNORED
        if word_count >= max(MIN_WORDS_TO_IGNORE_NUMBERS, number_count):
            min_type = _WORD
        elif word_count + number_count:
            min_type = _NUMBER
        word_hash = previous_key = HASH_SEED
        end = indptr[row]
        post_start, post_end = _find_quoted_post(token_types, token_count)
        for index in range(token_count + 1):
            if index == token_count or token_types[index] >= min_type:
                key = keys[index] if index < token_count else HASH_SEED
                word_hash = _mix_hash(word_hash, key)
                if post_start <= index < post_end or index == token_count:
                    shingle = np.uint32(_mix_hash(previous_key * HASH_MULTIPLIER, key))
                    end = _insert_shingle(shingles, indptr[row], end, shingle)
                    previous_key = key
        word_hashes[row] = word_hash
        token_counts[row] = token_count
        indptr[row + 1] = end
    return word_hashes, token_counts, indptr, shingles[: indptr[-1]]
