"""Scores text with a trained auto-encoder, without Keras or TensorFlow.

A text's margin is positive if the alert net reconstructs it better than the background net does.
The loss of one net alone would favour any text that is short and common.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.sequence_encoding import FIRST_TOKEN_ID, WindowEncoder
from hopper_spark.featurization.term_redaction import REDACTED_TOKEN_MASK
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.autoencoder.forward_pass import AutoencoderNetwork
from hopper_spark.models.autoencoder.settings import AutoencoderSettings
from hopper_spark.models.common.neural.details import VOCABULARY_TABLE, WEIGHTS_TABLE, NetDetails
from hopper_spark.models.scorer import Scorer
from hopper_spark.text.columns import TextColumns

BACKGROUND_TABLE = "background"
RESERVED_TERMS = ("", "?")  # How PADDING_ID and UNKNOWN_ID are displayed.
IS_WORD_COLUMN = "is_word"  # In the vocabulary since format 4, whose terms may be redacted.

# The margins of a row on which the model abstains. They are far below any useful threshold.
ABSTENTION_MARGIN_WITH_BACKGROUND = -10.0
ABSTENTION_MARGIN_WITHOUT_BACKGROUND = -20.0
MIN_IN_VOCABULARY_FRACTION = 0.5
PSEUDO_COUNT = 3  # Tokens without evidence that are added to each row, to shrink short rows' means.
ODDS_EPSILON = 1e-5


def get_abstention_margin(settings: AutoencoderSettings) -> float:
    """Return the margin of a row that has too few in-vocabulary words to be scored."""
    if settings.background:
        return ABSTENTION_MARGIN_WITH_BACKGROUND
    return ABSTENTION_MARGIN_WITHOUT_BACKGROUND


@dataclass(frozen=True, kw_only=True)
class _RowReconstructions:
    """The result for a batch. The `token_` arrays are by token, and the others are by row."""

    total_losses: Array
    mean_losses: Array
    margins: Array
    is_scorable: Array
    token_ids: Array
    token_row_indices: Array
    token_predictions: Array


class AutoencoderScorer(Scorer):
    """Returns the margin as the score of the alert class, and 0 for the safe class."""

    family = "autoencoder"
    libraries = ("keras",)

    def __init__(self, artifact: ModelArtifact) -> None:
        super().__init__(artifact)
        raw_settings = artifact.parse_details(NetDetails).raw_settings
        self._settings = AutoencoderSettings.model_validate(raw_settings)
        vocabulary = artifact.tables[VOCABULARY_TABLE]
        self._encoder = WindowEncoder(vocabulary, unit="words", max_length=self._settings.length)
        terms = vocabulary["term"].to_pylist()
        self._terms = [*RESERVED_TERMS, *(term or REDACTED_TOKEN_MASK for term in terms)]
        if IS_WORD_COLUMN in vocabulary.column_names:
            is_word = vocabulary[IS_WORD_COLUMN].to_numpy()
        else:
            is_word = find_words(terms)
        self._is_word = np.concatenate([np.zeros(FIRST_TOKEN_ID, np.bool_), is_word])
        self._alert_network = AutoencoderNetwork(artifact.tables[WEIGHTS_TABLE])
        self._background_network = None
        if self._settings.background:
            self._background_network = AutoencoderNetwork(artifact.tables[BACKGROUND_TABLE])

    def compute_scores(self, batch: TextBatch) -> Array:
        margins = self._reconstruct_rows(batch.get_tokens(self.text)).margins
        return np.outer(margins, [1, 0]).astype(np.float32)

    def reconstruct_texts(self, batch: TextBatch) -> pa.Table:
        """Return each row's tokens, the alert net's reconstruction, and the losses.

        `relative_loss` is the negated margin, or null if the model abstains.
        """
        token_columns = batch.get_tokens(self.text)
        result = self._reconstruct_rows(token_columns)
        field_values = [column.to_pylist() for column in token_columns]
        tokens = [" ".join(fields).split() for fields in zip(*field_values, strict=True)]
        row_ends = np.bincount(result.token_row_indices).cumsum()
        token_ids = np.split(result.token_ids, row_ends[:-1])
        predicted_ids = np.split(result.token_predictions, row_ends[:-1])
        reconstructions = list(
            map(self._decode_predictions, tokens, token_ids, predicted_ids, strict=True)
        )
        return pa.table(
            {
                "tokens": tokens,
                "reconstruction": reconstructions,
                "total_loss": result.total_losses,
                "mean_loss": result.mean_losses,
                "relative_loss": pa.array(-result.margins, mask=~result.is_scorable),
            }
        )

    def _decode_predictions(
        self, tokens: list[str], token_ids: Array, predicted_ids: Array
    ) -> list[str]:
        """Return the terms of one row's predictions. The row's own `tokens` need no redaction."""
        row_terms = {
            token_id: token
            for token_id, token in zip(token_ids.tolist(), tokens, strict=False)
            if self._terms[token_id] == REDACTED_TOKEN_MASK
        }
        return [row_terms.get(index, self._terms[index]) for index in predicted_ids.tolist()]

    def _reconstruct_rows(self, token_columns: TextColumns) -> _RowReconstructions:
        row_count = len(token_columns[0])
        windows, row_indices = self._encoder.encode_all_windows(token_columns)
        # Only in-vocabulary tokens count, because UNKNOWN_ID is trivial to reconstruct.
        is_in_vocabulary = windows.token_ids >= FIRST_TOKEN_ID
        in_vocabulary_counts = np.bincount(row_indices, is_in_vocabulary, row_count)

        alert = self._alert_network.reconstruct_windows(windows)
        total_losses = np.bincount(row_indices, alert.losses * is_in_vocabulary, row_count)
        mean_losses = total_losses / np.maximum(in_vocabulary_counts, 1)
        margins = -mean_losses
        if self._background_network:
            background = self._background_network.reconstruct_windows(windows)
            gains = _to_error_log_odds(background.losses) - _to_error_log_odds(alert.losses)
            total_gains = np.bincount(row_indices, gains * is_in_vocabulary, row_count)
            margins = total_gains / (in_vocabulary_counts + PSEUDO_COUNT)

        word_counts = self._count_distinct_words(windows.token_ids, row_indices, row_count)
        token_counts = np.bincount(row_indices, minlength=row_count)
        is_scorable = word_counts >= self._settings.shortest
        is_scorable &= in_vocabulary_counts >= MIN_IN_VOCABULARY_FRACTION * token_counts
        return _RowReconstructions(
            total_losses=total_losses,
            mean_losses=mean_losses,
            margins=np.where(is_scorable, margins, get_abstention_margin(self._settings)),
            is_scorable=is_scorable,
            token_ids=windows.token_ids,
            token_row_indices=row_indices,
            token_predictions=alert.predicted_ids,
        )

    def _count_distinct_words(self, token_ids: Array, row_indices: Array, row_count: int) -> Array:
        """Return the number of distinct in-vocabulary words in each row."""
        term_count = len(self._terms)
        pair_keys = row_indices * term_count + token_ids
        distinct_pairs = np.unique(pair_keys[self._is_word[token_ids]])
        return np.bincount(distinct_pairs // term_count, minlength=row_count)


def _to_error_log_odds(losses: Array) -> Array:
    """Convert the cross-entropy -log(p) to log((1 - p) / p).

    Two nets that both reconstruct a word well differ clearly in log-odds, but hardly in loss.
    """
    return np.log(np.expm1(losses, dtype=np.float64) + ODDS_EPSILON)


def find_words(terms: Sequence[str]) -> Array:
    """Return a mask of the `terms` that count toward the setting `shortest`."""
    return np.array([_is_word(term) for term in terms], np.bool_)


def _is_word(term: str) -> bool:
    """Return whether `term` is neither punctuation, a handle, nor an upper-case placeholder."""
    has_letter = any(character.isalpha() for character in term)
    return has_letter and not term.isupper() and not term.startswith(("@", "HNDL_"))
