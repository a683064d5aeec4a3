"""The log file of a job, which receives the output of Hopper, Spark and TensorFlow."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, override

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.text.quoting import describe_error, escape_control_characters

LOG_FORMAT = "%(asctime)s hopper %(levelname)s %(message)s"

logger = logging.getLogger("hopper")


class RedactingFormatter(logging.Formatter):
    """Removes the values that the messages of a traceback quote, since they may be posts."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        error = record.exc_info[1] if record.exc_info else None
        while error is not None:
            text = text.replace(str(error), describe_error(error))
            error = error.__cause__ or error.__context__
        return escape_control_characters(text)


@contextmanager
def open_log_file(log_path: StoragePath) -> Iterator[IO[str]]:
    """Open a file that extends `log_path`, and send Hopper's log records to it.

    The yielded file is always local, so that a subprocess can write to it. If `log_path` is remote
    or cannot be appended to, the file is temporary, and is stored when the context exits.
    """
    with _open_for_append(log_path) or _open_temporary_log(log_path) as file:
        handler = logging.StreamHandler(file)
        handler.setFormatter(RedactingFormatter(LOG_FORMAT))
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            yield file
        finally:
            logger.removeHandler(handler)


def _open_for_append(log_path: StoragePath) -> IO[str] | None:
    """Return None if the filesystem does not support appending, as on a Databricks volume."""
    if log_path.is_remote:
        return None
    try:
        os.makedirs(log_path.parent.uri, exist_ok=True)
        if log_path.exists():
            # A FUSE mount may refuse only the write or the close. The blank line separates jobs.
            with open(log_path.uri, "a", encoding="utf-8") as file:
                file.write("\n")
        return open(log_path.uri, "a", encoding="utf-8")
    except OSError:
        return None


@contextmanager
def _open_temporary_log(log_path: StoragePath) -> Iterator[IO[str]]:
    with tempfile.NamedTemporaryFile("a", encoding="utf-8", suffix=".log") as file:
        try:
            yield file
        finally:
            file.flush()
            try:
                _extend_by_rewriting(log_path, file.name)
            except OSError as error:  # The job's own result or error matters more than its log.
                print(f"hopper: cannot write the log {log_path}: {error}", file=sys.stderr)


def _extend_by_rewriting(log_path: StoragePath, local_path: str) -> None:
    with log_path.create_file() as sink, open(local_path, "rb") as new_content:
        with suppress(FileNotFoundError):
            sink.write(log_path.read_buffer())
        shutil.copyfileobj(new_content, sink)
