"""Conversion of tokenized rows to weighted sparse vectors.

A vector consists of blocks of columns. A block holds the word n-grams, the character n-grams or
the mean embedding of one text field, and is normalized independently of the other blocks.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.mean_embedding import MeanEmbedding
from hopper_spark.featurization.ngrams import Ngrams, TokenizedRows
from hopper_spark.kernels import csr
from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.hash_index import build_hash_index, look_up_keys
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import FeatureSettings
from hopper_spark.text.columns import TextColumns

# Block IDs are stored in vocabularies. Field `i` has the IDs `2 * i` (words) and `2 * i + 1`
# (characters). The embedding blocks follow the term blocks of all fields.
FIRST_EMBEDDING_BLOCK_ID = 10_000
_TERM_BLOCKS_PER_FIELD = 2

_SAVED_COLUMNS = ("block", "key", "term", "idf", "selected")


class BlockType(IntEnum):
    """The content of a feature block. The values of `WORDS` and `CHARS` are part of block IDs."""

    WORDS = 0
    CHARS = 1
    EMBEDDING = 2


def get_block_id(field_index: int, block_type: BlockType) -> int:
    """Return the value of a vocabulary's `block` column for one block of a text field."""
    if block_type == BlockType.EMBEDDING:
        return FIRST_EMBEDDING_BLOCK_ID + field_index
    return _TERM_BLOCKS_PER_FIELD * field_index + block_type


def parse_block_id(block_id: int) -> tuple[int, BlockType]:
    """Return the field index and the block type. This is the inverse of `get_block_id`."""
    if block_id >= FIRST_EMBEDDING_BLOCK_ID:
        return block_id - FIRST_EMBEDDING_BLOCK_ID, BlockType.EMBEDDING
    field_index, type_value = divmod(block_id, _TERM_BLOCKS_PER_FIELD)
    return field_index, BlockType(type_value)


@dataclass(frozen=True, kw_only=True, slots=True)
class FeatureBlock:
    """One block of a vocabulary.

    Attributes:
        field_index: The text field that the block reads.
        block_type: The content of the block.
        first_column: The vocabulary row, and so the vector column, at which the block starts.
        hash_index: Maps a term's key to its column within the block.
        idf: The inverse document frequency of each column of the block.
    """

    field_index: int
    block_type: BlockType
    first_column: int
    hash_index: Array
    idf: Array

    @property
    def column_count(self) -> int:
        """The number of columns in the block."""
        return len(self.idf)


class Vectorizer:
    """Applies a vocabulary to tokenized rows.

    Args:
        vocabulary: A table with the columns `block`, `key` and `idf`, sorted by `block`. If it has
            a boolean column `selected`, vectors are weighted and normalized over all terms and
            then reduced to the selected ones.
        settings: The n-gram sizes and the weighting.
        embedding: The word vectors. They are required if the vocabulary has embedding blocks.

    Attributes:
        blocks: The feature blocks, in column order.
        column_count: The number of columns of the vectors.
        mean_embedding: The source of the embedding blocks, or None.
    """

    def __init__(
        self, vocabulary: pa.Table, settings: FeatureSettings, embedding: pa.Table | None = None
    ) -> None:
        self.settings = settings
        self.blocks = _create_blocks(vocabulary)
        self.mean_embedding = None if embedding is None else MeanEmbedding(embedding)
        self.column_count = len(vocabulary)
        self._column_mask: Array | None = None
        if "selected" in vocabulary.column_names:
            self._column_mask = vocabulary["selected"].to_numpy()
            self.column_count = int(np.count_nonzero(self._column_mask))

    @classmethod
    def from_saved(cls, tables: Mapping[str, pa.Table], settings: FeatureSettings) -> Vectorizer:
        """Return the vectorizer of a saved model's tables `vocabulary` and `embedding`."""
        return cls(tables["vocabulary"], settings, tables.get("embedding"))

    def vectorize(self, token_columns: TextColumns) -> CsrMatrix:
        """Return one vector for each row. `token_columns` has the tokenized rows of each field."""
        tokens_by_field = [TokenizedRows(column) for column in token_columns]
        matrices = [
            self.vectorize_block(block, tokens_by_field[block.field_index]) for block in self.blocks
        ]
        if len(matrices) == 1:
            matrix = matrices[0]
        else:
            matrix = csr.stack_horizontally(matrices, [block.first_column for block in self.blocks])
        if self._column_mask is None:
            return matrix
        return csr.select_columns(matrix, self._column_mask)

    def vectorize_block(self, block: FeatureBlock, tokens: TokenizedRows) -> CsrMatrix:
        """Return the vectors of one block, with its columns numbered from 0."""
        if block.block_type == BlockType.EMBEDDING:
            assert self.mean_embedding is not None
            return self.mean_embedding.vectorize(tokens)
        if block.block_type == BlockType.WORDS:
            assert self.settings.words is not None
            counts = _count_ngrams(block, tokens.get_word_ngrams(*self.settings.words))
            return self._apply_weighting(counts, block)

        # Character n-grams never cross a token boundary. They are extracted once for each distinct
        # token, and a (rows x tokens) @ (tokens x n-grams) product adds them up.
        token_counts = tokens.count_distinct_tokens()
        token_indices = tokens.distinct.first_positions
        if self.is_additive_by_token(block):
            token_vectors, squared_norms = self.compute_token_vectors(block, tokens, token_indices)
            token_weights = self.compute_token_weights(token_counts, squared_norms)
            return csr.multiply_matrices(token_weights, token_vectors, block.column_count)
        ngram_counts = self._count_char_ngrams(block, tokens, token_indices)
        counts = csr.multiply_matrices(token_counts, ngram_counts, block.column_count)
        return self._apply_weighting(counts, block)

    def is_additive_by_token(self, block: FeatureBlock) -> bool:
        """Return whether the block's vectors are a weighted sum of per-token vectors.

        They then equal `compute_token_weights(...) @ compute_token_vectors(...)`, which lets a
        linear model cache its scores by token.
        """
        return block.block_type == BlockType.CHARS and self.settings.weighting == "token_tfidf"

    def compute_token_vectors(
        self, block: FeatureBlock, tokens: TokenizedRows, token_indices: Array
    ) -> tuple[CsrMatrix, Array]:
        """Return the character tf-idf vectors of the tokens at `token_indices`.

        Returns:
            The unnormalized vectors, one row for each token, and their squared L2 norms.
        """
        vectors = self._count_char_ngrams(block, tokens, token_indices)
        squared_norms = csr.apply_tfidf(vectors, block.idf, self.settings.sublinear)
        return vectors, squared_norms

    def compute_token_weights(self, token_counts: CsrMatrix, squared_norms: Array) -> CsrMatrix:
        """Convert `token_counts` (rows x tokens) to weights in place, and return it.

        The weights give each row's sum of token vectors unit norm, under the approximation that
        the row's tokens have no n-gram in common. `squared_norms` are those of the token vectors.
        """
        if self.settings.sublinear:
            repeated_entries = np.flatnonzero(token_counts.data > 1)
            token_counts.data[repeated_entries] = 1 + np.log(token_counts.data[repeated_entries])
        csr.normalize_rows(token_counts, squared_norms)
        return token_counts

    def _count_char_ngrams(
        self, block: FeatureBlock, tokens: TokenizedRows, token_indices: Array
    ) -> CsrMatrix:
        assert self.settings.chars is not None
        ngrams = tokens.get_char_ngrams(*self.settings.chars, token_indices=token_indices)
        return _count_ngrams(block, ngrams)

    def _apply_weighting(self, counts: CsrMatrix, block: FeatureBlock) -> CsrMatrix:
        """Apply `settings.weighting` to `counts` in place, and return it."""
        if self.settings.weighting == "binary":
            counts.data[:] = 1
        elif self.settings.weighting != "counts":
            csr.apply_tfidf(counts, block.idf, self.settings.sublinear)
            csr.normalize_rows(counts, csr.UNIT_COLUMN_NORMS)
        return counts


def select_saved_columns(vocabulary: pa.Table) -> pa.Table:
    """Return the columns of `vocabulary` that a bundle stores, without the training counts."""
    return vocabulary.select([name for name in vocabulary.column_names if name in _SAVED_COLUMNS])


def create_embedding_columns(field_count: int, vector_size: int) -> pa.Table:
    """Return the vocabulary rows of the embedding blocks: one for each field and dimension."""
    block_ids = [get_block_id(index, BlockType.EMBEDDING) for index in range(field_count)]
    row_count = field_count * vector_size
    return pa.table(
        {
            "block": np.repeat(block_ids, vector_size).astype(np.int16),
            "key": np.tile(np.arange(vector_size, dtype=np.uint64), field_count),
            "term": pa.array([""] * row_count, pa.large_string()),
            "df": np.zeros(row_count, np.int64),
            "idf": np.ones(row_count, np.float32),
        }
    )


def _create_blocks(vocabulary: pa.Table) -> list[FeatureBlock]:
    """Return one block for each run of equal values in the vocabulary's `block` column."""
    block_ids = vocabulary["block"].to_numpy()
    keys = vocabulary["key"].to_numpy()
    idf = vocabulary["idf"].to_numpy()
    inner_offsets = np.flatnonzero(np.diff(block_ids)) + 1
    blocks = []
    for start, stop in pairwise([0, *inner_offsets.tolist(), len(block_ids)]):
        field_index, block_type = parse_block_id(int(block_ids[start]))
        # `np.array` copies Arrow's read-only memory, for which Numba would compile a second time.
        block = FeatureBlock(
            field_index=field_index,
            block_type=block_type,
            first_column=start,
            hash_index=build_hash_index(np.array(keys[start:stop])),
            idf=np.array(idf[start:stop], np.float32),
        )
        blocks.append(block)
    return blocks


def _count_ngrams(block: FeatureBlock, ngrams: Ngrams) -> CsrMatrix:
    """Return each item's counts of the n-grams that are in `block`."""
    columns = look_up_keys(block.hash_index, ngrams.keys)
    return csr.count_indices(ngrams.indptr, columns, block.column_count)
