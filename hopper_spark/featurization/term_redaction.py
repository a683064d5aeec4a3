"""Removal of the spelling of private terms. Their keys and weights are not affected.

A term keeps its spelling only if `MIN_PUBLIC_TEXTS` distinct texts contain it outside every private
span, which is an email address or a long number. Tokenizers split such a span, so a fragment such
as `4111` or `jane . doe` cannot be recognized by its own spelling.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.featurization.tokenization import tokenize_column, uses_external_tokenizer
from hopper_spark.featurization.vocabulary import count_terms
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import FeatureSettings, TextSettings
from hopper_spark.text.columns import TextColumns
from hopper_spark.text.masking import PRIVATE_SPAN_PATTERN

MIN_PUBLIC_TEXTS = 5
REDACTED_TERM = ""
REDACTED_TOKEN_MASK = "[private]"
_SPAN_REPLACEMENT = " \ufffd "  # A token, so that no n-gram joins the words around a span.


def count_private_terms(
    texts: TextColumns, text_settings: TextSettings, features: FeatureSettings
) -> pa.Table | None:
    """Count the rows in which a term occurs only within, or across the edge of, a private span.

    Returns:
        The columns `key` and `df`, in which a key may repeat. None if `texts` has no such span.
    """
    counts = []
    for column in texts:
        private_rows = column.filter(pc.match_substring_regex(column, PRIVATE_SPAN_PATTERN))
        if len(private_rows):
            all_terms = _count_raw_terms(private_rows, text_settings, features)
            public_terms = _count_raw_terms(_remove_spans(private_rows), text_settings, features)
            keys = all_terms["key"].to_numpy()
            differences = all_terms["df"].to_numpy() - _sum_counts_by_key(keys, [public_terms])
            counts.append(pa.table({"key": keys, "df": differences}).filter(differences > 0))
    return pa.concat_tables(counts) if counts else None


def redact_vocabulary(vocabulary: pa.Table, private_counts: Iterable[pa.Table]) -> pa.Table:
    """Return `vocabulary` with `REDACTED_TERM` as the `term` of each private term.

    Args:
        vocabulary: A table with the columns `key`, `term` and `df`. A term that has a pretrained
            `vector` is public, and keeps its spelling if any text has it outside a private span.
        private_counts: The results of `count_private_terms` for at least the counted rows.
    """
    private_df = _sum_counts_by_key(vocabulary["key"].to_numpy(), private_counts)
    public_df = vocabulary["df"].to_numpy() - private_df
    is_public = public_df >= MIN_PUBLIC_TEXTS
    if "vector" in vocabulary.column_names:
        is_public |= (public_df > 0) & vocabulary["vector"].is_valid().to_numpy()
    # Normalization can form a span that the raw text lacks, as from HTML entities.
    frequent_terms = vocabulary["term"].filter(is_public)
    has_span = pc.match_substring_regex(frequent_terms, PRIVATE_SPAN_PATTERN)
    is_public[is_public] = ~has_span.to_numpy()
    return redact_terms(vocabulary, ~is_public)


def redact_terms(vocabulary: pa.Table, mask: Array) -> pa.Table:
    """Return `vocabulary` with `REDACTED_TERM` as the `term` of the rows in `mask`."""
    terms = pc.if_else(pa.array(mask), REDACTED_TERM, vocabulary["term"])
    return vocabulary.set_column(vocabulary.schema.get_field_index("term"), "term", terms)


def redact_tokens(
    tokens: Sequence[str], texts: pa.Array | pa.ChunkedArray, text_settings: TextSettings
) -> list[str]:
    """Replace each of `tokens` that is private in the distinct `texts` with a mask."""
    if not tokens:
        return []
    unigrams = FeatureSettings(words=(1, 1), chars=None)
    counts = _count_raw_terms(_remove_spans(texts), text_settings, unigrams)
    public_tokens = set(redact_vocabulary(counts, [])["term"].to_pylist())
    return [token if token in public_tokens else REDACTED_TOKEN_MASK for token in tokens]


def _remove_spans(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(texts, PRIVATE_SPAN_PATTERN, _SPAN_REPLACEMENT)


def _count_raw_terms(
    texts: pa.Array | pa.ChunkedArray, text_settings: TextSettings, features: FeatureSettings
) -> pa.Table:
    if uses_external_tokenizer(text_settings):  # The default tokenizer approximates Spark NLP's.
        text_settings = TextSettings(lowercase=text_settings.lowercase)
    return count_terms([tokenize_column(texts, text_settings)], features)


def _sum_counts_by_key(keys: Array, tables: Iterable[pa.Table]) -> Array:
    """Return, for each of `keys`, the total `df` of the rows of `tables` that have that key."""
    totals = np.zeros(len(keys), np.int64)
    for table in tables:
        distinct_keys, key_indices = np.unique(table["key"].to_numpy(), return_inverse=True)
        sums = pa.array(np.bincount(key_indices, table["df"].to_numpy()).astype(np.int64))
        totals += sums.take(pc.index_in(keys, pa.array(distinct_keys))).fill_null(0).to_numpy()
    return totals
