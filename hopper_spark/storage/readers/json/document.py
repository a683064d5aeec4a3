"""Incremental reading of a JSON document, which is divided into its items without being decoded."""

import codecs
import re
from collections.abc import Iterator
from itertools import pairwise

from hopper_spark.errors import UserError
from hopper_spark.limits import MAX_RECORD_BYTES
from hopper_spark.storage.readers.json.structure import find_item_ends

BATCH_VALUE_COUNT = 16_384
ROW_ARRAY_START = re.compile(rb'\s*"([^"\\]*)"\s*:\s*\[(?=\s*\{)')
# In a JavaScript file, the document is assigned to a variable, as in `window.rows = [...]`.
ASSIGNMENT_START = re.compile(rb"((var|let|const)\s+)?[A-Za-z_$][\w$.]*\s*=\s*(?=[\[{])")


class DocumentStream:
    """A cursor over the UTF-8 chunks of a document. It buffers little more than one item."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._buffer = b""
        while not self._buffer and self._read_chunk():
            self._buffer = self._buffer.removeprefix(codecs.BOM_UTF8).lstrip()
        self._is_assignment = False
        if assignment := ASSIGNMENT_START.match(self._buffer):
            self._is_assignment = True
            self._buffer = self._buffer[assignment.end() :]

    def enter_array(self) -> bool:
        """Consume the opening bracket and return True, if the document is an array."""
        is_array = self._buffer.startswith(b"[")
        self._buffer = self._buffer.removeprefix(b"[")
        return is_array

    def enter_largest_array(self) -> tuple[str, bytes] | None:
        """Advance into the largest array of objects, if the document exceeds `MAX_RECORD_BYTES`.

        Returns:
            The array's key, and the consumed bytes. None if the document is small, or if the
            largest member within that limit is no such array.
        """
        if self._fill_to_limit():
            return None
        member_ends = find_item_ends(self._buffer[1:], BATCH_VALUE_COUNT)
        offsets = [1, *(end + 2 for end in member_ends), len(self._buffer)]
        start, _ = max(pairwise(offsets), key=lambda member: member[1] - member[0])
        match = ROW_ARRAY_START.match(self._buffer, start)
        if match is None:
            return None
        prefix = self._buffer[: match.end()]
        self._buffer = self._buffer[match.end() :]
        return match[1].decode(), prefix

    def read_items(self) -> Iterator[list[bytes]]:
        """Yield the items of the array that was entered, and consume its closing bracket."""
        is_first_batch = True
        while True:
            buffer = self._buffer
            ends = find_item_ends(buffer, BATCH_VALUE_COUNT)
            if not ends:
                _require_size_limit(len(buffer))
                if not self._read_chunk():
                    raise create_syntax_error("the file ends inside an array")
                continue
            items = [buffer[start + 1 : stop] for start, stop in pairwise([-1, *ends])]
            _require_size_limit(len(items[0]))  # The other items lie within one chunk.
            terminator = buffer[ends[-1] : ends[-1] + 1]
            self._buffer = buffer[ends[-1] + 1 :]
            if terminator == b"}":
                raise create_syntax_error("an array is closed by a brace")
            if terminator == b"]" and is_first_batch and len(items) == 1 and not items[0].strip():
                return
            yield items
            if terminator == b"]":
                return
            is_first_batch = False

    def read_remainder(self) -> bytes:
        self._fill_to_limit()
        _require_size_limit(len(self._buffer))
        return self._buffer.rstrip().removesuffix(b";") if self._is_assignment else self._buffer

    def _fill_to_limit(self) -> bool:
        """Buffer up to `MAX_RECORD_BYTES`, and return whether the document ends within them."""
        while len(self._buffer) <= MAX_RECORD_BYTES:
            if not self._read_chunk():
                return True
        return False

    def _read_chunk(self) -> bool:
        chunk = next(self._chunks, b"")
        self._buffer += chunk
        return bool(chunk)


def create_syntax_error(cause: str) -> UserError:
    return UserError(
        f"It is not valid JSON ({cause}). Provide one array of objects, or one object per line."
    )


def _require_size_limit(byte_count: int) -> None:
    if byte_count > MAX_RECORD_BYTES:
        raise UserError(
            f"A JSON value is over the limit of {MAX_RECORD_BYTES:,} bytes. "
            "Provide one array of smaller objects, or one object per line."
        )
