"""The input of every scorer: a batch of rows that is tokenized on demand."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.featurization.ngrams import TokenizedRows
from hopper_spark.featurization.tokenization import (
    finish_external_tokens,
    tokenize_column,
    uses_external_tokenizer,
)
from hopper_spark.kernels.jit import Array
from hopper_spark.settings.text import TextSettings
from hopper_spark.text.columns import TextColumns, find_slice_offsets

_ColumnsBySettings = Mapping[TextSettings, TextColumns]


class TextBatch:
    """Rows of one or more text fields, with their tokens under any number of text settings.

    Tokens are computed on first use and cached, so the members of an ensemble that have equal text
    settings tokenize the batch only once. Callers must not modify the returned lists.

    Args:
        texts: The raw text, with one column for each text field.
        external_tokens: The unprocessed output of an external tokenizer (Spark NLP) for these
            rows, by the settings that it ran with. Each value has one column for each text field.
    """

    __slots__ = ("_external_tokens", "_hashed_tokens", "_texts", "_tokens")

    def __init__(
        self, texts: TextColumns, external_tokens: _ColumnsBySettings | None = None
    ) -> None:
        self._texts = texts  # Empty if the batch has only tokens.
        self._external_tokens = external_tokens or {}
        self._tokens: dict[TextSettings, TextColumns] = {}
        self._hashed_tokens: dict[TextSettings, list[TokenizedRows]] = {}

    @classmethod
    def from_tokens(
        cls, settings: TextSettings, tokens: TextColumns, texts: TextColumns | None = None
    ) -> TextBatch:
        """Return a batch that is already tokenized with `settings`, as the shards of training are.

        Without `texts`, the batch serves only scorers that read tokens under these `settings`.
        """
        batch = cls(texts or [])
        batch._tokens[settings] = tokens
        return batch

    def __len__(self) -> int:
        columns = self._texts or next(iter(self._tokens.values()))
        return len(columns[0])

    @property
    def texts(self) -> TextColumns:
        """The raw text, with one column for each text field.

        Raises:
            ValueError: The batch was created by `from_tokens` without `texts`.
        """
        if not self._texts:
            raise ValueError(
                "This TextBatch has no raw text, only tokens under one TextSettings. "
                "Pass `texts` to `TextBatch.from_tokens`."
            )
        return self._texts

    def get_tokens(self, settings: TextSettings) -> TextColumns:
        """Return the tokenized rows under `settings`, with one column for each text field.

        Raises:
            UserError: `settings` require an external tokenizer whose output the batch lacks.
            ValueError: The rows must be tokenized, but the batch has no raw text.
        """
        tokens = self._tokens.get(settings)
        if tokens is None:
            tokens = self._tokenize_columns(settings)
            self._tokens[settings] = tokens
        return tokens

    def get_hashed_tokens(self, settings: TextSettings) -> list[TokenizedRows]:
        """Return each column of `get_tokens`, split into tokens and hashed."""
        hashed_tokens = self._hashed_tokens.get(settings)
        if hashed_tokens is None:
            hashed_tokens = [TokenizedRows(column) for column in self.get_tokens(settings)]
            self._hashed_tokens[settings] = hashed_tokens
        return hashed_tokens

    def filter_rows(self, mask: Array | pa.BooleanArray) -> TextBatch:
        """Return the rows for which the boolean `mask` is true, with their cached tokens."""
        return self._map_columns(lambda column: column.filter(mask))

    def slice_rows(self, start: int, stop: int) -> TextBatch:
        """Return the rows from `start` up to `stop`, with their cached tokens, without copying."""
        return self._map_columns(lambda column: column[start:stop])

    def slice_by_bytes(self, max_bytes: int) -> list[TextBatch]:
        """Split the rows into non-empty batches of about `max_bytes`, to bound memory use.

        The size counts the raw text and the external tokens, or the tokens of a batch without raw
        text. A batch that needs no split is returned itself.
        """
        columns = list(self._texts or next(iter(self._tokens.values())))
        for external_columns in self._external_tokens.values():
            columns.extend(external_columns)
        offsets = find_slice_offsets(columns, max_bytes)
        slice_count = len(offsets) - 1
        if slice_count == 1:
            return [self]
        return [self.slice_rows(start, stop) for start, stop in pairwise(offsets)]

    def _tokenize_columns(self, settings: TextSettings) -> TextColumns:
        if not uses_external_tokenizer(settings):
            return [tokenize_column(column, settings) for column in self.texts]
        external_columns = self._external_tokens.get(settings)
        if external_columns is None:
            raise UserError(
                "This model's text goes through Spark NLP, which needs Spark. "
                "Use `hopper score`, or `transform` on a DataFrame."
            )
        return [finish_external_tokens(column, settings) for column in external_columns]

    def _map_columns(self, select_rows: Callable[[pa.Array], pa.Array]) -> TextBatch:
        """Return a batch with `select_rows` applied to every column of text and of tokens."""
        external_tokens = {
            settings: list(map(select_rows, columns))
            for settings, columns in self._external_tokens.items()
        }
        batch = TextBatch(list(map(select_rows, self._texts)), external_tokens)
        for settings, columns in self._tokens.items():
            batch._tokens[settings] = list(map(select_rows, columns))
        return batch
