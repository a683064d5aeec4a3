"""Normalization and tokenization of Arrow string columns.

A tokenized row is one string with a single space between tokens.
`featurization.tokenization` chains the steps in this order:

1. `placeholders`: replaces markup and protected strings, which a tokenizer would split.
2. `normalization`: decodes HTML entities and applies Unicode NFC.
3. `tokenizers`: runs the built-in tokenizer (`scanner`) or NLTK's (`nltk_tokenizer`).
4. `token_filters` and `word_filters`: rewrite or drop single tokens.

Supporting modules:

- `columns`: converts input of any type to text, and finds the rows that cannot be scored.
- `list_literals`: parses a list that was printed into a text cell.
- `arrow_buffers`: converts between Arrow strings and the arrays that kernels take.
- `unicode_tables`, `emoticons`, `stop_words`: the character classes, grammar and word lists.
- `scripts`: counts writing systems for the data check, and detects text without spaces.
- `masking`, `quoting`: keep personal data and control characters out of reports and messages.
"""
