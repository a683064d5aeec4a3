"""Division of a large line-oriented file into several input splits.

Tasks first count the lines in fixed byte ranges, so that each split knows its first line number.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hopper_spark.errors import InputFileError
from hopper_spark.settings.data import Source
from hopper_spark.storage.compression import COMPRESSED_SUFFIX
from hopper_spark.storage.readers.base import ByteRange, InputSplit
from hopper_spark.storage.readers.decoding import BLOCK_BYTES, detect_line_end
from hopper_spark.storage.readers.errors import attribute_errors_to
from hopper_spark.storage.readers.json.reader import JSON_FORMATS, has_one_row_per_line

RANGE_BYTES = 32_000_000
# CSV is absent, because a quoted field may contain a line feed.
LINE_ORIENTED_FORMATS = (*JSON_FORMATS, "lines", "fasttext")


class LineCountTask(NamedTuple):
    """The `RANGE_BYTES` bytes at offset `start` in the file of `input_split`."""

    input_split: InputSplit
    start: int


class LineCount(NamedTuple):
    """How many lines end within a byte range, and the file offset after the last of them."""

    line_count: int
    end_offset: int


def can_split_by_lines(input_split: InputSplit, source: Source) -> bool:
    """Return whether the file is large, uncompressed UTF-8 with one row per LF-terminated line."""
    if (
        input_split.size <= RANGE_BYTES
        or input_split.format not in LINE_ORIENTED_FORMATS
        or input_split.label_path
        or source.encoding != "utf-8"
        or COMPRESSED_SUFFIX.search(input_split.path.uri)
    ):
        return False
    try:
        with attribute_errors_to(input_split.name), input_split.path.open_stream() as file:
            if input_split.format in JSON_FORMATS and not has_one_row_per_line(input_split, source):
                return False
            return detect_line_end(file.read(BLOCK_BYTES)) == b"\n"
    except InputFileError:
        return False  # The task that reads the file reports the error, for that file alone.


def create_line_count_tasks(input_split: InputSplit) -> list[LineCountTask]:
    """Return a task for each range but the last, whose lines need not be counted."""
    starts = range(0, input_split.size - RANGE_BYTES, RANGE_BYTES)
    return [LineCountTask(input_split, start) for start in starts]


def count_lines(task: LineCountTask) -> LineCount:
    input_split = task.input_split
    with attribute_errors_to(input_split.name), input_split.path.open_random_access() as file:
        content = file.read_at(RANGE_BYTES, task.start)
    line_count = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    return LineCount(int(line_count), task.start + content.rfind(b"\n") + 1)


def split_by_line_counts(
    input_split: InputSplit, line_counts: Iterable[LineCount]
) -> Iterator[InputSplit]:
    """Divide `input_split`, given the results of its `create_line_count_tasks` in order."""
    start = 0
    first_row = 0
    for line_count, stop in line_counts:
        if line_count:
            byte_range = ByteRange(start, stop)
            yield replace(
                input_split, size=stop - start, byte_range=byte_range, first_row=first_row
            )
            start = stop
            first_row += line_count
    yield replace(
        input_split,
        size=input_split.size - start,
        byte_range=ByteRange(start, None),
        first_row=first_row,
    )
