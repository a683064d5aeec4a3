"""Readers of the user's input files, shared by training, `hopper check` and scoring.

The driver plans input splits, and each task reads its splits as batches of Arrow columns:
`list_feed`, `create_input_splits` (divides Parquet files), `execution.partitioning` (divides
line-oriented files, and assigns splits to tasks), and then `read_batches` in each task.

- `input_planning`, `line_ranges`: from a source's paths to input splits.
- `extensions`: the extension of a file's content, inside any compression.
- `skipped_files`, `streaming_log`: sidecars, and files that Structured Streaming did not commit.
- `dispatch`: `read_batches`, the entry point that selects a format's reader and validates rows.
- `row_counts`, `rejected_rows`: accounting for every row that is read.
- `schema_inference`: a sample of a file whose columns are not configured.
- `incomplete_files`: detection of files that are still being written.
- `csv`, `json`, `parquet`, `plain_text`, `workbook`: the reader of each format.
- `header_rows`: recognition of the header of a delimited file or a sheet.
- `tools`, `annotations`: other tools' exports, and the merging of their annotators' rows.
- `text_formats`: detection of the format of a `.txt` file.
- `parquet_batching`: batches of bounded decoded size.
- `decoding`: text files as blocks of UTF-8 lines.
- `row_filter`: the `where` setting, for rows and for `key=value` directories.
- `column_names`: matching of column names, dotted names included.
- `base`, `errors`: the records and the error handling that all readers use.
"""
