"""The cost of exactly-once scoring: python -m benchmarks.incremental DATA [CASE]...

Jobs run with the default executor, after a warm-up. Each time is the median of several jobs.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import hopper_spark
from benchmarks.harness import BenchmarkData, Timer, measure_function
from benchmarks.inputs import copy_with_new_ids
from benchmarks.scoring_cases import RUN_DIRECTORY, run_scoring_cases
from hopper_spark.execution.local import LocalExecutor
from hopper_spark.scoring.incremental.ledger import read_ledger
from hopper_spark.scoring.incremental.row_keys import SKETCH_SIZE, RowKeys
from hopper_spark.scoring.sinks.base import Commit
from hopper_spark.scoring.sinks.parquet_directory import open_parquet_directory
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.s3 import StorageSettings

REPETITION_COUNT = 5
KNOWN_ROW_COUNT = 100_000_000
ROWS_PER_KNOWN_FILE = 100_000


def list_corpus_files(data: BenchmarkData) -> list[Path]:
    return sorted(Path(data.corpus_path).glob("*.parquet"))


def run_job(
    data: BenchmarkData, input_path: Path, output_path: str, *, incremental: bool = True
) -> dict[str, Any]:
    model_path = data.work_directory / RUN_DIRECTORY
    return hopper_spark.score(
        model_path, input_path, output_path, incremental=incremental, quiet=True
    )


def time_job(
    data: BenchmarkData, input_path: Path, output_path: str, *, incremental: bool = True
) -> float:
    """Return the seconds of a job that must not skip any row."""
    start_time = time.perf_counter()
    record = run_job(data, input_path, output_path, incremental=incremental)
    seconds = time.perf_counter() - start_time
    assert not record["already_scored"], record
    return seconds


def measure_overhead(data: BenchmarkData) -> Iterator[str]:
    """Alternate between plain and incremental jobs, each on the corpus with new ids.

    The output with history holds one more copy of the corpus after each repetition.
    """
    history_path = data.create_output_path()
    run_job(data, Path(data.corpus_path), history_path)
    durations = defaultdict(list)
    for index in range(1, REPETITION_COUNT + 1):
        input_path = Path(data.create_output_path())
        copy_with_new_ids(Path(data.corpus_path), input_path, index)
        time_input = partial(time_job, data, input_path)
        durations["plain"].append(time_input(data.create_output_path(), incremental=False))
        durations["incremental, empty output"].append(time_input(data.create_output_path()))
        durations["incremental, output with history"].append(time_input(history_path))
    medians = {scenario: statistics.median(values) for scenario, values in durations.items()}
    for scenario, seconds in medians.items():
        yield f"{scenario}: {seconds:.2f} s, {seconds / medians['plain']:.2f}x"


def add_known_rows(output_path: str, row_count: int) -> None:
    """Commit random keys and the entries of deleted inputs, as if `row_count` rows were scored.

    Their scored rows are omitted, because a job that adds rows does not read those.
    """
    directory = resolve_path(output_path, StorageSettings.from_spark_properties({}))
    generator = np.random.default_rng(0)
    kept_keys = np.zeros(ROWS_PER_KNOWN_FILE, np.uint64)
    is_scored = np.ones(ROWS_PER_KNOWN_FILE, np.bool_)
    with open_parquet_directory(
        directory, input_paths=[], lock_timeout=0, log_message=print
    ) as sink:
        ledger = read_ledger(directory)
        [template] = ledger.get_entries(ledger.input_ids)
        entries = []
        with sink.create_writer_factory(None)() as writer:
            for index in range(row_count // ROWS_PER_KNOWN_FILE):
                keys, id_keys = generator.integers(1, 2**64, (2, ROWS_PER_KNOWN_FILE), np.uint64)
                entry = msgspec.structs.replace(
                    template,
                    input_id=template.input_id + 1 + index,
                    uri=f"{template.uri}.{index}",
                    key_sum=int(keys.sum()),
                    row_hash_sketch=np.sort(keys)[:SKETCH_SIZE].tolist(),
                )
                entries.append(entry)
                row_keys = RowKeys(keys, id_keys, kept_keys, is_scored)
                writer.write_row_keys(row_keys.to_table(), entry.input_id)
            segments = writer.finish_writing()
        commit = Commit(
            schema=pa.schema([]),
            partition_by=None,
            segments=segments,
            is_additive=True,
            replaced_input_ids=[],
            expired_input_ids=None,
            ledger=ledger.with_entries(entries),
            should_store_ledger=True,
            has_row_selector=False,
        )
        with LocalExecutor() as executor:
            sink.commit_changes(commit, executor)


def time_new_file(input_path: Path, output_path: str, data: BenchmarkData, timer: Timer) -> None:
    """Time a process's first job, which includes loading the model and the compiled kernels."""
    with timer.time_block():
        time_job(data, input_path, output_path)


def measure_large_history(data: BenchmarkData) -> Iterator[str]:
    """Score single files of the corpus, each in a new process, against `KNOWN_ROW_COUNT` rows."""
    first_path, *new_paths = list_corpus_files(data)
    output_path = data.create_output_path()
    run_job(data, first_path, output_path)
    add_known_rows(output_path, KNOWN_ROW_COUNT)
    measurements = [
        measure_function(partial(time_new_file, path, output_path), data)
        for path in new_paths[:REPETITION_COUNT]
    ]
    seconds = statistics.median(measurement.seconds for measurement in measurements)
    peak_memory_gb = max(measurement.peak_memory_gb for measurement in measurements)
    yield (
        f"{pq.read_metadata(new_paths[0]).num_rows:,} new rows against {KNOWN_ROW_COUNT:,} known "
        f"rows: {seconds:.2f} s, {peak_memory_gb:.2f} GB"
    )


CASES = {"overhead": measure_overhead, "history": measure_large_history}


if __name__ == "__main__":
    run_scoring_cases("benchmarks.incremental", __doc__, CASES)
