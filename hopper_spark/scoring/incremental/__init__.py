"""Incremental scoring: decides which files and rows an output does not contain yet.

A row is skipped only on exact evidence: its id and text, or a whole file that occurs again.

- `planner`: Compares the listed files with the ledger, and returns a `plan`.
- `change_detection`: Classifies modified files as touched, extended or rewritten.
- `deduplication`: Finds the rows of new files that are already scored, by `id_index` and
  `containment`.
- `file_versions`: Records the earlier versions of grown files, for `containment`.
- `ledger`: The stored list of scored files, and of the locations of their rows.
- `ledger_entry`: The record of one such file.
- `row_keys` and `id_hash`: Compute the hashes of rows. `key_store`: Reads them.
- `key_multiset`: Multiset operations on them.
"""
