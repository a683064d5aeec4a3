"""The columns of a shard of tokenized rows.

- `tokens_0`, `tokens_1`, ...: the space-separated tokens of each text column.
- `label`: the class index, or the list of label indices (`tasks.targets`).
- `group`: a hash that near-duplicates have in common. The rows of a group are adjacent.
- `split_hash`: the hash that assigns the row to a split and to a fold.
- `text_0`, `text_1`, ...: the raw text, present only if a model reads raw text.
"""

import pyarrow as pa

from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.settings.text import TextSettings
from hopper_spark.text.arrow_buffers import to_large_strings
from hopper_spark.text.columns import TextColumns

TOKEN_COLUMN_PREFIX = "tokens_"
TEXT_COLUMN_PREFIX = "text_"


def get_token_columns(table: pa.Table | pa.RecordBatch) -> TextColumns:
    return _get_columns_with_prefix(table, TOKEN_COLUMN_PREFIX)


def get_text_columns(table: pa.Table | pa.RecordBatch) -> TextColumns:
    """Return the raw text columns, or an empty list if `table` has none."""
    return _get_columns_with_prefix(table, TEXT_COLUMN_PREFIX)


def to_text_batch(table: pa.Table | pa.RecordBatch, text_settings: TextSettings) -> TextBatch:
    """Wrap rows that were tokenized with `text_settings` as the input of a scorer."""
    texts = get_text_columns(table) or None
    return TextBatch.from_tokens(text_settings, get_token_columns(table), texts)


def _get_columns_with_prefix(table: pa.Table | pa.RecordBatch, prefix: str) -> TextColumns:
    return [to_large_strings(table[name]) for name in table.column_names if name.startswith(prefix)]
