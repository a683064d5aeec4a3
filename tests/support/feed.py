"""A directory of input files that is scored incrementally, and assertions on its output."""

import csv
import gzip
import io
import itertools
import json
import os
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopper_spark.errors import FilesFailed
from hopper_spark.storage.filesystem import StoragePath
from tests.support.corpus import generate_tweets, get_column
from tests.support.scored_output import score_in_process

BASE_TEXTS = get_column(generate_tweets(2003, seed=15), "text")
STOCK_TEXT = "thanks"
WRITE_METHOD_NAMES = ("write_json", "write_bytes", "create_file", "delete", "move_to")


def create_rows(start, stop, *, has_ids=True):
    """Return one row for each index from `start` to `stop`. The texts and the ids are unique."""
    rows = [
        {"id": str(index), "text": f"{BASE_TEXTS[index % len(BASE_TEXTS)]} no{index}"}
        for index in range(start, stop)
    ]
    return rows if has_ids else drop_ids(rows)


def create_restarting_rows(day, row_count):
    """Return the rows of `day`, with ids from 0. Every fifth text is `STOCK_TEXT`."""
    rows = create_rows(day * row_count, (day + 1) * row_count)
    return [
        {"id": str(index), "text": row["text"] if index % 5 else STOCK_TEXT}
        for index, row in enumerate(rows)
    ]


def drop_ids(rows):
    return [{name: value for name, value in row.items() if name != "id"} for row in rows]


def edit_texts(rows):
    return [row | {"text": f"{row['text']} edited"} for row in rows]


def add_columns(rows, **values):
    return [row | values for row in rows]


def encode_rows(file_name, rows):
    """Return `rows` in the format that the suffix of `file_name` implies."""
    if file_name.endswith(".gz"):
        return gzip.compress(encode_rows(file_name.removesuffix(".gz"), rows), mtime=0)
    if file_name.endswith(".parquet"):
        buffer = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(rows), buffer)
        return buffer.getvalue()
    if file_name.endswith(".jsonl"):
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().encode()


def get_file_names(uris):
    return sorted(Path(uri).name for uri in uris)


class Feed:
    """An input directory and its output directory.

    Attributes:
        options: The keyword arguments that every job passes to `hopper_spark.score`.
    """

    def __init__(self, model, root_directory):
        self.model = model
        self.directory = root_directory / "feed"
        self.output_directory = root_directory / "scored"
        self.options = {}
        self.directory.mkdir(parents=True, exist_ok=True)

    def write_rows(self, file_name, rows):
        return self.write_bytes(file_name, encode_rows(file_name, rows))

    def write_bytes(self, file_name, content):
        path = self.directory / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def write_old_file(self, file_name, content):
        """Write a file that is too old to be deferred as an unfinished upload."""
        path = self.write_bytes(file_name, content)
        os.utime(path, (0, 0))
        return path

    def rename_file(self, file_name, new_name):
        (self.directory / file_name).rename(self.directory / new_name)

    def delete_files(self, pattern="*"):
        for path in list(self.directory.glob(pattern)):
            path.unlink()

    def score_files(self, source=None, **options):
        """Run an incremental job on `source`, by default the feed, and return its record."""
        options = {"incremental": True} | self.options | options
        source = source or self.directory
        return score_in_process(self.model, source, self.output_directory, **options)

    def score_with_failures(self, expected_names, **options):
        """Run a job in which exactly the files `expected_names` fail, and return its record."""
        with pytest.raises(FilesFailed) as error:
            self.score_files(**options)
        assert get_file_names(error.value.record["failed_files"]) == sorted(expected_names)
        return error.value.record

    def list_parts(self):
        """Return the files that a reader which globs for Parquet files would see."""
        return sorted(self.output_directory.rglob("*.parquet"))

    def read_output(self):
        """Return the published rows, with the value of a `COLUMN=VALUE` directory as a column."""
        rows = []
        for path in self.list_parts():
            column, separator, value = path.parent.name.partition("=")
            part_rows = pq.ParquetFile(path).read().to_pylist()
            rows += add_columns(part_rows, **{column: value}) if separator else part_rows
        return rows

    def assert_output(self, expected_rows):
        """Assert that the output is `expected_rows`, in any order.

        The output has no texts, so they are compared through their confidences. The other columns
        of `expected_rows` are compared directly.
        """
        output_rows = self.read_output()
        assert len(output_rows) == len(expected_rows), (
            f"The output has {len(output_rows)} rows, expected {len(expected_rows)}."
        )
        if not expected_rows:
            return
        columns = [name for name in expected_rows[0] if name != "text"]
        expected_keys, output_keys = (
            [tuple(row[name] for name in columns) for row in rows]
            for rows in (expected_rows, output_rows)
        )
        missing_keys = list(Counter(expected_keys) - Counter(output_keys))
        assert not missing_keys, f"The output lacks the {columns} values {missing_keys[:10]}."
        predictions = self.model.predict(get_column(expected_rows, "text"))
        np.testing.assert_allclose(
            _sort_confidences(output_keys, get_column(output_rows, "confidence")),
            _sort_confidences(expected_keys, predictions["confidence"].to_pylist()),
            atol=1e-5,
            err_msg="The output was scored from other texts than expected.",
        )


def _sort_confidences(keys, confidences):
    return [confidence for _, confidence in sorted(zip(keys, confidences, strict=True))]


class SimulatedCrash(BaseException):
    pass


@contextmanager
def crash_after_writes(write_count):
    """Fail every write after the first `write_count`, as after SIGKILL, and catch the failure.

    The lock is still released, because its holder is this process, which stays alive.
    """
    write_indices = itertools.count()

    def add_crash_check(method):
        def crash_or_call(path, *arguments, **options):
            if "/_locks" not in path.uri and next(write_indices) >= write_count:
                raise SimulatedCrash
            return method(path, *arguments, **options)

        return crash_or_call

    with pytest.MonkeyPatch.context() as patch:
        for name in WRITE_METHOD_NAMES:
            patch.setattr(StoragePath, name, add_crash_check(getattr(StoragePath, name)))
        with suppress(SimulatedCrash):
            yield
