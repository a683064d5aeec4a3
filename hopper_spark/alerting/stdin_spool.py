"""Writes piped lines to files as they arrive, so that a crash loses no line that was read."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

from hopper_spark.errors import UserError
from hopper_spark.limits import MAX_RECORD_BYTES
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import MAX_EXCERPT_LENGTH

OPEN_FILE_SUFFIX = ".part"
READ_BYTES = 1 << 20
MAX_FILE_BYTES = 32_000_000
# An empty page of Twitter's API. It identifies a file as JSON Lines even if line 2 is malformed.
FILE_HEADER = b'{"meta": {"result_count": 0}}\n'


class StdinSpool:
    """Copies a file descriptor to JSON Lines files in a local directory, on a daemon thread.

    Attributes:
        end_of_input: Set when the input has ended or reading it has failed.
        error_message: The cause of that failure, if any.
    """

    def __init__(self, directory: StoragePath, file_descriptor: int) -> None:
        if directory.is_remote:
            raise UserError(
                f"Piped input needs a local `watch.output`, but it would be stored in {directory}. "
                "Choose a local directory, or write the lines to files and watch those."
            )
        self.end_of_input = threading.Event()
        self.error_message: str | None = None
        self._directory = directory
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        os.makedirs(directory.uri, exist_ok=True)
        for name in directory.list_names():  # A process that was killed leaves an open file.
            _mark_as_closed((directory / name).uri)
        threading.Thread(target=self._copy_input, args=[file_descriptor], daemon=True).start()

    def collect_files(self) -> list[StoragePath]:
        """Return files with all lines read so far. The caller deletes them once they are scored."""
        with self._lock:
            self._close_file()
            names = self._directory.list_names()
        return [self._directory / name for name in names if not name.endswith(OPEN_FILE_SUFFIX)]

    def _copy_input(self, file_descriptor: int) -> None:
        chunks = iter(partial(os.read, file_descriptor, READ_BYTES), b"")
        try:
            for lines in _truncate_overlong_lines(chunks):
                if lines.strip():
                    self._write_lines(lines)
        except OSError as error:
            self.error_message = str(error)
        finally:
            self.end_of_input.set()

    def _write_lines(self, lines: bytes) -> None:
        with self._lock:
            if self._file is None:
                path = self._directory / f"{time.time_ns()}.jsonl{OPEN_FILE_SUFFIX}"
                self._file = open(path.uri, "wb")  # noqa: SIM115 (`_close_file` closes it.)
                self._file.write(FILE_HEADER)
            self._file.write(lines)
            self._file.flush()
            if self._file.tell() > MAX_FILE_BYTES:
                self._close_file()

    def _close_file(self) -> None:
        if self._file is not None:
            self._file.close()
            _mark_as_closed(self._file.name)
            self._file = None


def _truncate_overlong_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield blocks of complete lines, with an excerpt for each line over `MAX_RECORD_BYTES`.

    The excerpt is rejected as invalid JSON, whereas the line would fail its entire file.
    """
    line = bytearray()
    is_overlong = False
    for chunk in chunks:
        line_part, line_end, remainder = chunk.partition(b"\n")
        if not is_overlong:
            line += line_part
            if is_overlong := len(line) > MAX_RECORD_BYTES:
                del line[MAX_EXCERPT_LENGTH:]
        if line_end:
            block_end = remainder.rfind(b"\n") + 1
            yield b"".join([line, line_end, remainder[:block_end]])
            line = bytearray(remainder[block_end:])
            is_overlong = False
    yield bytes(line)


def _mark_as_closed(path: str) -> None:
    os.rename(path, path.removesuffix(OPEN_FILE_SUFFIX))
