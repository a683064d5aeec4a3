"""The 64-bit hashes that every labelled row carries.

The text hash covers the row's tokens, so exact duplicates share it. Bundles store it. Near-
duplicates share the group hash, which is the text hash of one of them. Shards are ranges of group
hashes. The split hash decides whether the row is held out, and to which fold it belongs.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.ngrams import HASH_MULTIPLIER, TokenizedRows
from hopper_spark.featurization.shingles import compute_sketches
from hopper_spark.featurization.tokenization import tokenize_column
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import TextSettings
from hopper_spark.text.columns import BATCH_BYTES, TextColumns, slice_by_bytes
from hopper_spark.training.data.dataset import TEXT_HASH_COLUMN

MAX_HASH = 2**64 - 1

# The columns that exist only until the rows are grouped.
WORD_HASH_COLUMN = "word_hash"
SKETCH_COLUMN = "sketch"
RANK_COLUMN = "rank"  # Orders texts by their token count, so an original precedes its retweets.
RANK_HASH_BITS = 48
MAX_RANKED_TOKEN_COUNT = 2 ** (64 - RANK_HASH_BITS) - 1


def compute_text_hashes(texts: TextColumns) -> Array:
    """Hash each row's tokens. Texts that differ only in case, spacing or link path hash equally."""
    return np.concatenate([_hash_tokens(tokens) for tokens in _tokenize_chunks(texts)])


def compute_grouping_columns(texts: TextColumns) -> pa.Table:
    """Return the text hash, word hash, rank and sketch of each row."""
    tables = []
    for tokens in _tokenize_chunks(texts):
        text_hashes = _hash_tokens(tokens)
        word_hashes, token_counts, sketches = compute_sketches(tokens)
        lengths = np.minimum(token_counts, MAX_RANKED_TOKEN_COUNT).astype(np.uint64)
        # The low bits have next to no effect on a group's shard or split.
        tie_breakers = text_hashes % np.uint64(2**RANK_HASH_BITS)
        columns = {
            TEXT_HASH_COLUMN: text_hashes,
            WORD_HASH_COLUMN: word_hashes,
            RANK_COLUMN: lengths << np.uint64(RANK_HASH_BITS) | tie_breakers,
            SKETCH_COLUMN: sketches,
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)


def remix_hashes(hashes: Array) -> Array:
    """Return hashes that are independent of the order of `hashes`.

    Shards are ranges of the group hash. Without this step, a range of split hashes would select
    entire shards instead of a part of each shard.
    """
    return np.asarray((hashes ^ (hashes >> np.uint64(29))) * HASH_MULTIPLIER)


def _tokenize_chunks(texts: TextColumns) -> Iterator[TextColumns]:
    for chunk in slice_by_bytes(texts, BATCH_BYTES):
        yield [tokenize_column(column, TextSettings()) for column in chunk]


def _hash_tokens(token_columns: TextColumns) -> Array:
    hashes = np.zeros(len(token_columns[0]), np.uint64)
    for column in token_columns:
        hashes = hashes * HASH_MULTIPLIER + TokenizedRows(column).compute_row_keys()
    return hashes
