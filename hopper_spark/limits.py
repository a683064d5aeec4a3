"""Upper limits on input. Larger input is refused; docs/inputs.md lists the limits."""

MAX_TEXT_BYTES = 1_000_000
MAX_RECORD_BYTES = 16_000_000  # One line, CSV record or item of a JSON array.
MAX_SHARED_STRING_BYTES = 250_000_000  # A workbook's distinct texts, which are loaded together.
MAX_JSON_DEPTH = 128  # Nested arrays and objects in one row.
MAX_LISTED_REJECTED_ROWS = 10_000  # Per input split and category. Further rows are only counted.
MAX_VECTOR_SIZE = 8_192
MAX_CLASSES = 2_000
MAX_STACKED_CLASSES = 200
MAX_SWEEP_COMBINATIONS = 500  # Per model.
MAX_LEXICON_TERMS = 50_000
MAX_PHRASE_WORDS = 12
MAX_WATCHED_NAMES = 2_000  # Aliases included.
MAX_PARTITIONS = 2_000  # Distinct values of `partition_by` in one batch of input.
MAX_DIRECTORY_NAME_BYTES = 255
MAX_CONFIG_BYTES = 1_000_000
MAX_CONFIG_VALUES = 100_000  # After YAML aliases are expanded.
