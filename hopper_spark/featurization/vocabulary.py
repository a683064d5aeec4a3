"""Vocabulary construction: count terms by partition, merge the counts, and select the top terms.

A table of term counts has the columns `block`, `key`, `term`, `df` (the number of documents that
contain the term) and `count` (its number of occurrences). A document is a row or a group of rows.
The resulting vocabulary depends neither on the partitioning nor on the order of the documents.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.featurization.ngrams import HASH_MULTIPLIER, Ngrams, TokenizedRows
from hopper_spark.featurization.vectorizer import BlockType, get_block_id
from hopper_spark.kernels import csr
from hopper_spark.kernels.csr import CsrMatrix
from hopper_spark.kernels.hash_index import factorize_keys
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import FeatureSettings
from hopper_spark.text.columns import TextColumns

# These limits apply when `max_terms` is not set.
DEFAULT_MAX_TERMS = 1_000_000
DEFAULT_MAX_WEIGHTS = 50_000_000  # Terms times classes: 200 MB for each copy of a model's weights.


def count_terms(
    token_columns: TextColumns, settings: FeatureSettings, group_offsets: Array | None = None
) -> pa.Table:
    """Return the term counts of tokenized rows, with one table row for each distinct term.

    Document `i` consists of the rows from `group_offsets[i]` up to `group_offsets[i + 1]`. By
    default, each row is a document.
    """
    if group_offsets is None:
        group_offsets = np.arange(len(token_columns[0]) + 1)
    tables = []
    for field_index, column in enumerate(token_columns):
        tokens = TokenizedRows(column)
        if settings.words:
            word_ngrams = tokens.get_word_ngrams(*settings.words, with_spans=True)
            word_ngrams = replace(word_ngrams, indptr=word_ngrams.indptr[group_offsets])
            block_id = get_block_id(field_index, BlockType.WORDS)
            tables.append(_count_block_terms(word_ngrams, block_id))
        if settings.chars:
            char_ngrams = tokens.get_char_ngrams(
                *settings.chars, token_indices=tokens.distinct.first_positions, with_spans=True
            )
            block_id = get_block_id(field_index, BlockType.CHARS)
            token_indices, first_positions = tokens.distinct
            token_counts = csr.count_indices(
                tokens.indptr[group_offsets], token_indices, len(first_positions)
            )
            tables.append(_count_block_terms(char_ngrams, block_id, token_counts))
    return pa.concat_tables(tables)


def merge_term_counts(term_counts: pa.Table) -> pa.Table:
    """Sum the rows of `term_counts` that have the same `block` and `key`."""
    block_ids = term_counts["block"].to_numpy().astype(np.uint64)
    combined_keys = term_counts["key"].to_numpy() ^ (block_ids * HASH_MULTIPLIER)
    term_indices, first_positions = factorize_keys(combined_keys)
    merged = term_counts.select(["block", "key", "term"]).take(first_positions)
    for name in ("df", "count"):
        totals = np.bincount(term_indices, term_counts[name].to_numpy(), len(first_positions))
        merged = merged.append_column(name, pa.array(totals.astype(np.int64)))
    return merged


def drop_rare_terms(term_counts: pa.Table, settings: FeatureSettings) -> pa.Table:
    """Return the merged term counts that reach both `min_df` and `min_count`."""
    return term_counts.filter(
        (pc.field("df") >= settings.min_df) & (pc.field("count") >= settings.min_count)
    )


def get_max_terms(settings: FeatureSettings, class_count: int) -> int:
    """Return the size limit of the vocabulary: `settings.max_terms`, or else the default."""
    return settings.max_terms or min(DEFAULT_MAX_TERMS, DEFAULT_MAX_WEIGHTS // class_count)


def select_vocabulary(
    partitions: Iterable[pa.Table], max_terms: int, document_count: int
) -> pa.Table:
    """Return the `max_terms` terms with the highest `df`, with an added `idf` column.

    A term's row in the result is its column in the vectors. The terms are sorted by block and then
    by descending `df`, which keeps the weights of frequent terms together in the CPU cache.

    Args:
        partitions: Merged term counts. Each term is in only one partition.
        max_terms: The size limit of the vocabulary.
        document_count: The number of counted documents, for scikit-learn's smoothed idf.
    """
    candidates: list[pa.Table] = []
    for partition in partitions:
        candidates.append(partition)
        if sum(map(len, candidates)) > 2 * max_terms:  # Bounds the memory.
            candidates = [select_most_frequent(candidates, max_terms)]
    vocabulary = select_most_frequent(candidates, max_terms)
    vocabulary = vocabulary.take(np.argsort(vocabulary["block"].to_numpy(), kind="stable"))
    idf = np.log((1 + document_count) / (1 + vocabulary["df"].to_numpy())) + 1
    return vocabulary.append_column("idf", pa.array(idf, pa.float32()))


def select_most_frequent(partitions: list[pa.Table], max_terms: int) -> pa.Table:
    """Return the top `max_terms` terms by descending `df`. `key` and `block` break ties."""
    term_counts = pa.concat_tables(partitions)
    sort_keys = [("df", "descending"), ("key", "ascending"), ("block", "ascending")]
    return term_counts.take(pc.sort_indices(term_counts, sort_keys)[:max_terms])


def _count_block_terms(
    ngrams: Ngrams, block_id: int, token_counts: CsrMatrix | None = None
) -> pa.Table:
    """Return the term counts of one block.

    The items of `ngrams` are documents, or tokens if `token_counts` (documents x tokens) is passed.
    """
    term_indices, first_positions = factorize_keys(ngrams.keys)
    term_count = len(first_positions)
    counts = csr.count_indices(ngrams.indptr, term_indices, term_count)
    if token_counts is not None:
        counts = csr.multiply_matrices(token_counts, counts, term_count)
    document_frequencies, occurrence_counts = csr.compute_column_totals(counts, term_count)
    return pa.table(
        {
            "block": np.full(term_count, block_id, np.int16),
            "key": ngrams.keys[first_positions],
            "term": ngrams.decode_terms(first_positions),
            "df": document_frequencies,
            "count": occurrence_counts,
        }
    )
