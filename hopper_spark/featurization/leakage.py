"""Detection of label leakage: tokens that predict a class, and are not part of the wording.

A topic word, such as "visa" in a class about card networks, predicts its class as well as a leak
does. It differs in that writers place it anywhere in a text, and often use another word instead.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.chi2 import add_label_sums
from hopper_spark.featurization.ngrams import TokenizedRows
from hopper_spark.kernels import csr
from hopper_spark.kernels.jit import Array

MIN_DOCUMENT_FREQUENCY = 20
MIN_RECALL = 0.2  # A word that is only typical of a class occurs in far fewer of its rows.
MIN_PRECISION_GAIN = 0.75  # A fraction of the distance from the class's prior to a precision of 1.
MIN_MARKER_RATE = 0.95  # With this precision and recall, a word is a leak at any position.
MIN_FIXED_POSITION_RATE = 0.9
SENTENCE_PUNCTUATION = frozenset(".,;!?\u00a1\u00bf\u2026\u3001\u3002\uff01\uff0c\uff1f")
WORD_PUNCTUATION = frozenset("'\u2019-.,%")  # As in "don't", "top-up" and "1.5%".
DELIMITERS = frozenset(':=|[](){}<>/\\-\u2013\u2014*"')


@dataclass(frozen=True, kw_only=True)
class LeakingToken:
    """A token that predicts a class almost perfectly.

    Attributes:
        token: The token's text.
        class_index: The most frequent class among the rows that contain the token.
        precision: The fraction of the rows with the token that belong to the class.
        recall: The fraction of the class's rows that contain the token.
    """

    token: str
    class_index: int
    precision: float
    recall: float


def find_leaking_tokens(
    token_column: pa.LargeStringArray, labels: tuple[Array, Array], class_names: Sequence[str]
) -> list[LeakingToken]:
    """Return the tokens that leak a label, by descending number of rows of their class.

    Args:
        token_column: Tokenized rows.
        labels: The `indptr` and the `indices` of the rows' labels, in CSR form.
        class_names: The label of each class index.
    """
    label_indptr, label_indices = labels
    class_counts = np.bincount(label_indices)
    if np.count_nonzero(class_counts) < 2:
        return []

    tokens = TokenizedRows(token_column)
    first_positions = tokens.distinct.first_positions
    presence = tokens.count_distinct_tokens()
    presence.data[:] = 1
    document_frequencies, _ = csr.compute_column_totals(presence, len(first_positions))
    is_frequent = document_frequencies >= MIN_DOCUMENT_FREQUENCY

    # The following arrays have one row or element for each frequent token.
    rows_by_class = np.zeros((is_frequent.sum(), len(class_counts)))
    add_label_sums(csr.select_columns(presence, is_frequent), *labels, rows_by_class)
    class_priors = class_counts / (len(label_indptr) - 1)
    # Of the labels that equally many of a token's rows have, the rarest has the highest recall.
    top_classes = (rows_by_class - class_priors / 2).argmax(axis=1)
    true_positives = rows_by_class.max(axis=1)
    precisions = true_positives / document_frequencies[is_frequent]
    recalls = true_positives / np.maximum(class_counts[top_classes], 1)
    priors = class_priors[top_classes]
    is_precise = (precisions - priors >= MIN_PRECISION_GAIN * (1 - priors)) & (priors < 1)

    indices = np.flatnonzero(is_precise & (recalls >= MIN_RECALL))
    indices = indices[np.argsort(-true_positives[indices], kind="stable")]
    token_ids = np.flatnonzero(is_frequent)[indices]
    token_texts = tokens.decode_tokens(first_positions[token_ids]).to_pylist()
    positions = _TokenPositions(tokens, token_ids)
    leaks = []
    for token, token_id, index in zip(token_texts, token_ids, indices, strict=True):
        class_index = int(top_classes[index])
        precision, recall = float(precisions[index]), float(recalls[index])
        is_label = token.casefold() == class_names[class_index].casefold()
        if (
            not _is_prose(token)
            or min(precision, recall) >= MIN_MARKER_RATE
            or positions.is_affix(token_id, is_label=is_label)
        ):
            leaks.append(
                LeakingToken(
                    token=token, class_index=class_index, precision=precision, recall=recall
                )
            )
    return leaks


class _TokenPositions:
    """Tests whether candidate tokens were pasted before or after the texts.

    A token id is an index among the distinct tokens, and a position is an index into all tokens.
    """

    def __init__(self, tokens: TokenizedRows, candidate_ids: Array) -> None:
        self._tokens = tokens
        self._token_ids, first_positions = tokens.distinct
        is_candidate = np.zeros(len(first_positions), bool)
        is_candidate[candidate_ids] = True
        positions = np.flatnonzero(is_candidate[self._token_ids])
        self._positions = positions[np.argsort(self._token_ids[positions], kind="stable")]
        self._sorted_ids = self._token_ids[self._positions]

        row_starts = tokens.indptr[:-1][np.diff(tokens.indptr) > 1]
        row_starts = row_starts[~is_candidate[self._token_ids[row_starts]]]
        # How often each token is the first and the second of a row that no candidate starts.
        self._first_counts, self._second_counts = (
            np.bincount(self._token_ids[row_starts + offset], minlength=len(first_positions))
            for offset in (0, 1)
        )

    def is_affix(self, token_id: int, *, is_label: bool) -> bool:
        """Return whether a token has a fixed offset from a row's start or end, outside a sentence.

        `is_label` tells whether the token spells the label of the class that it predicts.
        """
        start, end = np.searchsorted(self._sorted_ids, [token_id, token_id + 1])
        positions = self._positions[start:end]
        rows = np.searchsorted(self._tokens.indptr, positions, side="right") - 1
        min_row_count = MIN_FIXED_POSITION_RATE * len(np.unique(rows))
        start_offsets = positions - self._tokens.indptr[rows]
        end_offsets = self._tokens.indptr[rows + 1] - 1 - positions
        for offsets in (start_offsets, end_offsets):
            mask = offsets == np.bincount(offsets).argmax()
            if mask.sum() < min_row_count:
                continue
            previous_positions = positions[mask & (start_offsets > 0)] - 1
            next_positions = positions[mask & (end_offsets > 0)] + 1
            if (
                is_label
                or self._count_delimiters(previous_positions) >= min_row_count
                or self._count_delimiters(next_positions) >= min_row_count
            ):
                return True
            if not len(next_positions):
                return not self._is_sentence_punctuation(positions[0])
            if not len(previous_positions):
                return not self._is_sentence_continuation(next_positions)
        return False

    def _count_delimiters(self, positions: Array) -> int:
        texts = self._tokens.decode_tokens(positions).to_pylist()
        return sum(DELIMITERS.issuperset(text) for text in texts)

    def _is_sentence_punctuation(self, position: int) -> bool:
        [text] = self._tokens.decode_tokens(np.array([position])).to_pylist()
        return SENTENCE_PUNCTUATION.issuperset(text)

    def _is_sentence_continuation(self, positions: Array) -> bool:
        """Return whether most of these tokens are typical second tokens, as "is" after "who"."""
        token_ids = self._token_ids[positions]
        is_second = self._second_counts[token_ids] > 2 * self._first_counts[token_ids]
        return bool(is_second.mean() > 0.5)


def _is_prose(token: str) -> bool:
    """Return whether `token` is a word, a number, a currency sign or common punctuation.

    Hashtags, handles, links, emoji, markup, `snake_case` names and invisible characters are not.
    """
    categories = [unicodedata.category(character) for character in token]
    if SENTENCE_PUNCTUATION.issuperset(token) or token in WORD_PUNCTUATION or categories == ["Sc"]:
        return True
    return token[0].isalnum() and all(
        category[0] in "LMN" or character in WORD_PUNCTUATION
        for character, category in zip(token, categories, strict=True)
    )
