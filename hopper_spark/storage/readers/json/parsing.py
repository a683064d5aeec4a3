"""Decoding of a JSON Lines file or a JSON document into batches of values."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import msgspec

from hopper_spark.limits import MAX_JSON_DEPTH, MAX_RECORD_BYTES
from hopper_spark.storage.readers import decoding
from hopper_spark.storage.readers.base import (
    MAX_EXCERPT_LENGTH,
    UNDECODABLE_REASON,
    InputSplit,
    RejectedRow,
)
from hopper_spark.storage.readers.json.document import (
    ASSIGNMENT_START,
    BATCH_VALUE_COUNT,
    DocumentStream,
    create_syntax_error,
)
from hopper_spark.storage.readers.json.structure import find_deep_records
from hopper_spark.text.quoting import describe_error

DOCUMENT_PROBE_BYTES = 4096
INVALID_JSON_REASON = "not valid JSON"
TOO_DEEP_REASON = f"JSON is nested over the limit of {MAX_JSON_DEPTH} levels"


class FloatLiteral(str):
    """A JSON number with a fraction or an exponent, kept as written so that no digit is lost."""

    __slots__ = ()


DECODER = msgspec.json.Decoder(float_hook=FloatLiteral)


class ValueBatch(NamedTuple):
    """Decoded values, their line numbers or array positions, and the lines that were rejected.

    Attributes:
        is_root_object: Whether the only value is the file's root, or a part of a large root.
    """

    values: list[Any]
    positions: Sequence[int]
    rejected_rows: list[RejectedRow]
    is_root_object: bool = False


def read_values(
    input_split: InputSplit, encoding: str, *, mark_undecodable: bool = False
) -> Iterator[ValueBatch]:
    """Yield the items of a JSON document, or the lines of a JSON Lines file."""
    reader = _ValueReader(input_split, encoding, mark_undecodable=mark_undecodable)
    return (
        reader.read_document() if is_json_document(input_split, encoding) else reader.read_lines()
    )


def is_json_document(input_split: InputSplit, encoding: str) -> bool:
    """Return whether the file starts like an array, an assignment or a pretty-printed object.

    In the format `json`, so does an object whose first line exceeds `MAX_RECORD_BYTES`.
    """
    with input_split.path.open_stream() as file:
        prefix = file.read(DOCUMENT_PROBE_BYTES).decode(encoding, "ignore")
        prefix = prefix.lstrip("\ufeff \t\r\n")
        first_line, line_end, later_lines = prefix.partition("\n")
        if input_split.format == "json" and prefix.startswith("{") and not line_end:
            chunks = iter(partial(file.read, DOCUMENT_PROBE_BYTES), b"")
            line_chunks = takewhile(lambda chunk: b"\n" not in chunk, chunks)
            byte_counts = accumulate(map(len, line_chunks), initial=2 * DOCUMENT_PROBE_BYTES)
            return any(byte_count > MAX_RECORD_BYTES for byte_count in byte_counts)
    if first_line.rstrip().endswith("]") and later_lines.lstrip().startswith("{"):
        return False  # In a document, a comma would separate these values.
    if input_split.format == "json" and ASSIGNMENT_START.match(prefix.encode(errors="ignore")):
        return True
    return prefix.startswith("[") or bool(line_end and first_line.rstrip().endswith(("{", "[")))


def decode_cell(cell: str | None) -> Any:
    """Return the array or the object that `cell` encodes as JSON, or else `cell` itself."""
    if cell and cell.startswith(("[", "{")) and not find_deep_records([cell.encode()]):
        with suppress(ValueError, RecursionError):
            return _decode_leniently(cell)
    return cell


def _decode_leniently(content: bytes | str) -> Any:
    """Decode JSON, accepting the NaN and the lone surrogates that Python's own encoder writes."""
    try:
        return DECODER.decode(content)
    except msgspec.DecodeError:
        return json.loads(
            content, parse_float=FloatLiteral, parse_constant=lambda _: None, strict=False
        )


class _ValueReader:
    """Decodes the records of one input split: its lines, or the items of its array."""

    def __init__(self, input_split: InputSplit, encoding: str, *, mark_undecodable: bool) -> None:
        self._input_split = input_split
        self._encoding = encoding
        self._mark_undecodable = mark_undecodable

    def read_lines(self) -> Iterator[ValueBatch]:
        """Yield the values of the lines. In the format `json`, a sole value is the file's root."""
        batches = self._decode_lines()
        first_batch = next(batches, None)
        if first_batch is None:
            return
        is_whole_file = self._input_split.format == "json" and not self._input_split.byte_range
        if is_whole_file and len(first_batch.values) == 1 and not first_batch.rejected_rows:
            non_empty_batches = (batch for batch in batches if batch.values or batch.rejected_rows)
            next_batch = next(non_empty_batches, None)
            yield first_batch._replace(is_root_object=next_batch is None)
            if next_batch is not None:
                yield next_batch
        else:
            yield first_batch
        yield from batches

    def _decode_lines(self) -> Iterator[ValueBatch]:
        first_position = self._input_split.first_row + 1
        for block_lines in decoding.read_lines(
            self._input_split.path,
            self._encoding,
            self._input_split.byte_range,
            mark_undecodable=self._mark_undecodable,
        ):
            for start in range(0, len(block_lines), BATCH_VALUE_COUNT):
                lines = block_lines[start : start + BATCH_VALUE_COUNT]
                yield self._decode_records(lines, first_position, is_document=False)
                first_position += len(lines)

    def read_document(self) -> Iterator[ValueBatch]:
        with self._open_document() as stream:
            if stream.enter_array():
                yield from self._read_items(stream)
                if stream.read_remainder().strip():
                    raise create_syntax_error("there is more content after the array")
            elif array_start := stream.enter_largest_array():
                yield from self._read_large_object(stream, *array_start)
            else:
                batch = self._decode_records([stream.read_remainder()], 1, is_document=True)
                yield batch._replace(is_root_object=True)

    def _read_large_object(
        self, stream: DocumentStream, array_key: str, prefix: bytes
    ) -> Iterator[ValueBatch]:
        """Yield an object in parts, which divide its largest array among them.

        Each part needs the members that follow that array. Other arrays are in the first part only.
        """
        for _ in stream.read_items():
            pass
        other_members = prefix + b"]" + stream.read_remainder()
        root_batch = self._decode_records([other_members], 1, is_document=True)
        if not root_batch.values:
            raise create_syntax_error(root_batch.rejected_rows[0].reason)
        root = root_batch.values[0]
        with self._open_document() as second_stream:
            second_stream.enter_largest_array()
            for batch in self._read_items(second_stream):
                parts = [root | {array_key: batch.values}] if batch.values else []
                yield ValueBatch(parts, [1] * len(parts), batch.rejected_rows, is_root_object=True)
                root = {
                    key: [] if isinstance(value, list) else value for key, value in root.items()
                }

    def _read_items(self, stream: DocumentStream) -> Iterator[ValueBatch]:
        first_position = 1
        for items in stream.read_items():
            yield self._decode_records(items, first_position, is_document=True)
            first_position += len(items)

    @contextmanager
    def _open_document(self) -> Iterator[DocumentStream]:
        try:
            with self._input_split.path.open_stream() as file:
                chunks = decoding.transcode_chunks(
                    iter(partial(file.read, decoding.BLOCK_BYTES), b""),
                    self._encoding,
                    mark_undecodable=self._mark_undecodable,
                )
                yield DocumentStream(chunks)
        except UnicodeError as error:
            raise decoding.create_encoding_error(error, self._encoding) from None

    def _decode_records(
        self, records: list[bytes], first_position: int, *, is_document: bool
    ) -> ValueBatch:
        """Decode `records`. Invalid JSON is a rejected row in a line, and an error in a document.

        In a document, a syntax error casts doubt on the boundaries of all later items.
        """
        reasons = dict.fromkeys(find_deep_records(records), TOO_DEEP_REASON)
        if self._mark_undecodable:
            for index, record in enumerate(records):
                if decoding.MARKER_BYTES in record:
                    reasons[index] = UNDECODABLE_REASON
        if not reasons:
            with suppress(msgspec.DecodeError, RecursionError):
                values = list(map(DECODER.decode, records))
                return ValueBatch(values, range(first_position, first_position + len(values)), [])
        values = []
        positions = []
        rejected_rows = []
        for position, record in enumerate(records, first_position):
            reason = reasons.get(position - first_position)
            if reason is None and (is_document or record.strip()):
                try:
                    values.append(_decode_leniently(record))
                    positions.append(position)
                except (ValueError, RecursionError) as error:
                    if is_document:
                        raise create_syntax_error(
                            f"in item {position:,}: {describe_error(error)}"
                        ) from None
                    reason = INVALID_JSON_REASON
            if reason:
                rejected_rows.append(
                    RejectedRow(
                        file=self._input_split.path.uri,
                        position=position,
                        reason=reason,
                        content=record.decode()[:MAX_EXCERPT_LENGTH],
                    )
                )
        return ValueBatch(values, positions, rejected_rows)
