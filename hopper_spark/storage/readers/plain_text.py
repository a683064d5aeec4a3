"""Readers of the formats without named columns, and of separate label files."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice, repeat

import numpy as np
import pyarrow as pa

from hopper_spark.errors import UserError
from hopper_spark.limits import MAX_TEXT_BYTES
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import ColumnRequest, InputSplit, RawBatch
from hopper_spark.storage.readers.decoding import (
    BLOCK_BYTES,
    MARKING_ERROR_HANDLER,
    create_encoding_error,
    read_lines,
    read_split_lines,
)
from hopper_spark.storage.readers.errors import attribute_errors_to

FASTTEXT_LABEL_PREFIX = "__label__"
# In any encoding, this many bytes decode to a text that is over the limit.
MAX_TEXT_FILE_BYTES = 5 * MAX_TEXT_BYTES


def read_lines_split(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read one text per line."""
    position = input_split.first_row + 1
    for lines in read_split_lines(input_split, source.encoding, request):
        yield RawBatch(
            columns={source.text[0]: pa.array(lines, pa.large_string())},
            positions=np.arange(position, position + len(lines)),
        )
        position += len(lines)


def read_fasttext_split(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read fastText's format, in which each word that starts with `__label__` is a label."""
    position = input_split.first_row + 1
    for lines in read_split_lines(input_split, source.encoding, request):
        texts = []
        label_lists = []
        for line in lines:
            words = line.decode().split()
            label_words = [word for word in words if word.startswith(FASTTEXT_LABEL_PREFIX)]
            texts.append(" ".join(word for word in words if word not in label_words))
            labels = [word.removeprefix(FASTTEXT_LABEL_PREFIX) for word in label_words]
            label_lists.append(labels or None)
        if request.label_columns:
            label_column = pa.array(label_lists, pa.list_(pa.large_string()))
        else:
            joined_labels = [labels and " ".join(labels) for labels in label_lists]
            label_column = pa.array(joined_labels, pa.large_string())
        yield RawBatch(
            columns={
                source.text[0]: pa.array(texts, pa.large_string()),
                source.label_column: label_column,
            },
            positions=np.arange(position, position + len(lines)),
        )
        position += len(lines)


def read_class_directory_split(
    input_split: InputSplit, source: Source, request: ColumnRequest
) -> Iterator[RawBatch]:
    """Read one text per file. The name of the directory is the label."""
    texts = []
    file_uris = []
    character_count = 0
    for file_count, name in enumerate(input_split.file_names, 1):
        path = input_split.path / name
        texts.append(_read_text_file(path, source.encoding, request))
        file_uris.append(path.uri)
        character_count += len(texts[-1])
        if character_count >= BLOCK_BYTES or file_count == len(input_split.file_names):
            yield RawBatch(
                columns={
                    source.text[0]: pa.array(texts, pa.large_string()),
                    source.label_column: pa.repeat(input_split.path.name, len(texts)),
                },
                positions=np.ones(len(texts), np.int64),
                file_uris=pa.array(file_uris, pa.large_string()),
            )
            texts = []
            file_uris = []
            character_count = 0


def attach_labels(
    raw_batches: Iterator[RawBatch], label_path: StoragePath, source: Source
) -> Iterator[RawBatch]:
    """Label the nth row with the nth line of `label_path`. Malformed rows also consume a line.

    Raises:
        UserError: If the numbers of rows and labels differ, not counting trailing blank lines.
    """
    lines = chain.from_iterable(read_lines(label_path, source.encoding))
    labels = lines if source.label_separator else _drop_trailing_blanks(lines)
    row_count = 0
    label_count = 0
    for raw_batch in raw_batches:
        positions = raw_batch.positions
        malformed_positions = np.array([row.position for row in raw_batch.rejected_rows], np.int64)
        batch_row_count = len(positions) + len(malformed_positions)
        batch_labels = pa.array(list(islice(labels, batch_row_count)), pa.large_string())
        if len(batch_labels) == batch_row_count:
            preceding_malformed_counts = np.searchsorted(malformed_positions, positions)
            label_indices = np.arange(len(positions)) + preceding_malformed_counts
            raw_batch.columns[source.label_column] = batch_labels.take(label_indices)
            yield raw_batch
        elif not raw_batch.rejected_rows and _is_blank_from(raw_batch, len(batch_labels), source):
            # Editors leave blank lines at the end of a file. They are not rows.
            batch_row_count = len(batch_labels)
            columns = {name: column[:batch_row_count] for name, column in raw_batch.columns.items()}
            columns[source.label_column] = batch_labels
            yield RawBatch(columns=columns, positions=positions[:batch_row_count])
        row_count += batch_row_count
        label_count += len(batch_labels)
    label_count += max((count for count, label in enumerate(labels, 1) if label.strip()), default=0)
    if label_count != row_count:
        raise UserError(
            f"It has {row_count:,} rows, but its label file {label_path} has {label_count:,}. They "
            "are paired by line, so look for a line break within a text, or a header in only one "
            "of them."
        )


def _read_text_file(path: StoragePath, encoding: str, request: ColumnRequest) -> str:
    """Return the text of a file, or enough of it to be rejected as too long."""
    error_handler = MARKING_ERROR_HANDLER if request.mark_undecodable else "strict"
    with attribute_errors_to(path), path.open_stream() as file:
        content = file.read(MAX_TEXT_FILE_BYTES)
        decoder = codecs.getincrementaldecoder(encoding)(error_handler)
        try:
            text = decoder.decode(content, final=len(content) < MAX_TEXT_FILE_BYTES)
        except UnicodeError as error:
            raise create_encoding_error(error, encoding) from None
    return text.removeprefix("\ufeff")


def _drop_trailing_blanks(labels: Iterator[bytes]) -> Iterator[bytes]:
    """Drop blank lines at the end, which could otherwise mask an extra line break in a text.

    They are kept if an earlier line is blank too, since rows without a label then occur.
    """
    blank_count = 0
    has_inner_blank = False
    for label in labels:
        if not label.strip():
            blank_count += 1
            continue
        if blank_count:
            yield from repeat(b"", blank_count)
            blank_count = 0
            has_inner_blank = True
        yield label
    if has_inner_blank:
        yield from repeat(b"", blank_count)


def _is_blank_from(raw_batch: RawBatch, start: int, source: Source) -> bool:
    """Return whether all texts from the row index `start` onward are blank."""
    texts = raw_batch.columns[source.text[0]][start:].to_pylist()
    return not any(str(text).strip() for text in texts)
