"""Scaling with rows, executors and ledger size: python -m benchmarks.scale DATA [CASE]..."""

import json
import os
import shutil
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

import hopper_spark
from benchmarks.harness import (
    BenchmarkData,
    Measurement,
    Timer,
    measure_function,
    start_spark_session,
)
from benchmarks.inputs import copy_with_new_ids
from benchmarks.scoring_cases import RUN_DIRECTORY, run_scoring_cases
from tests.support.standalone import Host, start_standalone_cluster

CORPUS_ROW_COUNT = 1_200_000
COPY_COUNTS = (1, 10)
LEDGER_FILE_COUNT = 10_000
ROWS_PER_LEDGER_FILE = 10
NEW_FILE_COUNT = 5


def copy_corpus(data: BenchmarkData, copy_count: int) -> Path:
    """Return a directory with `copy_count` copies of the corpus. It is created only once.

    Each copy has distinct ids, because an incremental job would skip repeated rows.
    """
    directory = data.work_directory / f"corpus-{copy_count}"
    if not directory.exists():
        for index in range(copy_count):
            copy_with_new_ids(Path(data.corpus_path), directory / str(index), index)
    return directory


def format_memory(measurement: Measurement) -> str:
    return (
        f"{measurement.peak_memory_gb:.1f} GB, "
        f"with {measurement.peak_driver_memory_gb:.2f} GB in the driver's Python process"
    )


def time_scoring(copy_count: int, data: BenchmarkData, timer: Timer) -> None:
    """Time incremental scoring of `copy_count` copies, after a warm-up on one copy."""
    start_spark_session()
    model_path = data.work_directory / RUN_DIRECTORY
    hopper_spark.score(model_path, copy_corpus(data, 1), data.create_output_path())
    input_directory = copy_corpus(data, copy_count)
    with timer.time_block():
        hopper_spark.score(model_path, input_directory, data.create_output_path(), incremental=True)


def measure_scoring_scale(data: BenchmarkData) -> Iterator[str]:
    for copy_count in COPY_COUNTS:
        measurement = measure_function(partial(time_scoring, copy_count), data)
        row_count = copy_count * CORPUS_ROW_COUNT
        rate = row_count / measurement.seconds
        yield f"{row_count:,} rows: {rate:,.0f} rows/s, {format_memory(measurement)}"


def time_training(copy_count: int, data: BenchmarkData, timer: Timer) -> None:
    """Time a run on `copy_count` copies of the corpus.

    Each file's texts get a distinct last word, so that the copies are not duplicates. `min_df` is
    scaled by `copy_count`, or else every word that occurs once in the corpus would become a term.
    """
    input_directory = Path(data.create_output_path())
    input_directory.mkdir(parents=True)
    corpus_paths = sorted(Path(data.corpus_path).glob("*.parquet"))
    for index, path in enumerate(corpus_paths * copy_count):
        table = pq.read_table(path, columns=["id", "text", "label"])
        texts = pc.binary_join_element_wise(table["text"].cast("string"), f"part{index}", " ")
        pq.write_table(table.set_column(1, "text", texts), input_directory / f"{index}.parquet")
    start_spark_session()
    config = {
        "data": {"train": input_directory},
        "features": {"words": 1, "chars": None, "min_df": 2 * copy_count},
        "models": {"nb": {"type": "naive_bayes"}, "svm": {"type": "fast_svm", "c": 0.05}},
    }
    with timer.time_block():
        hopper_spark.run(config, out=data.create_output_path(), quiet=True)
    shutil.rmtree(data.scratch_directory)


def measure_training_scale(data: BenchmarkData) -> Iterator[str]:
    for copy_count in COPY_COUNTS:
        measurement = measure_function(partial(time_training, copy_count), data)
        row_count = copy_count * CORPUS_ROW_COUNT
        yield f"{row_count:,} rows: {measurement.seconds:.0f} s, {format_memory(measurement)}"


def measure_executor_scale(data: BenchmarkData) -> Iterator[str]:
    """Report the throughput in the job's record, on standalone clusters of 1 and 2 workers.

    Each worker is pinned to one core, with its executor and Python processes. The driver is not.
    """
    cores = sorted(os.sched_getaffinity(0))
    hosts = [Host(command_prefix=("taskset", "-c", str(core))) for core in cores]
    rates = {}
    for executor_count in (1, 2):
        cluster_directory = data.work_directory / f"cluster-{executor_count}"
        cluster_directory.mkdir()
        output_directory = Path(data.create_output_path())
        with start_standalone_cluster(cluster_directory, hosts[:executor_count]) as cluster:
            result = replace(cluster, host=Host()).submit_job(
                "score.py",
                *("--model", data.work_directory / RUN_DIRECTORY),
                *("--input", copy_corpus(data, max(COPY_COUNTS))),
                *("--output", output_directory),
            )
            assert result.returncode == 0, result.stderr
        record = json.loads(next(output_directory.glob("_runs/*.json")).read_text())
        rates[executor_count] = record["rows_per_second"]
        yield f"{executor_count} executors: {rates[executor_count]:,.0f} rows/s"
    yield f"ratio: {rates[2] / rates[1]:.2f}x"


def measure_ledger_scale(data: BenchmarkData) -> Iterator[str]:
    """Time incremental scoring of one new file, with an empty ledger and with a large one."""
    start_spark_session()
    first_path, *new_paths = sorted(Path(data.corpus_path).glob("*.parquet"))
    table = pq.read_table(first_path)
    input_directory = data.work_directory / "input"
    input_directory.mkdir()
    for index in range(LEDGER_FILE_COUNT):
        file_table = table.slice(index * ROWS_PER_LEDGER_FILE, ROWS_PER_LEDGER_FILE)
        pq.write_table(file_table, input_directory / f"initial-{index}.parquet")

    def time_incremental_job(input_path: str | Path, output_path: str) -> float:
        model_path = data.work_directory / RUN_DIRECTORY
        start_time = time.perf_counter()
        hopper_spark.score(model_path, input_path, output_path, incremental=True, quiet=True)
        return time.perf_counter() - start_time

    output_path = data.create_output_path()
    time_incremental_job(input_directory, output_path)
    durations = defaultdict(list)
    for path in new_paths[:NEW_FILE_COUNT]:
        copied_path = shutil.copy(path, input_directory)
        seconds = time_incremental_job(copied_path, data.create_output_path())
        durations["one new file, with an empty ledger"].append(seconds)
        seconds = time_incremental_job(input_directory, output_path)
        durations[f"one new file, with {LEDGER_FILE_COUNT:,} files in the ledger"].append(seconds)
        seconds = time_incremental_job(input_directory, output_path)
        durations["no new file"].append(seconds)
    for scenario, values in durations.items():
        yield f"{scenario}: {statistics.median(values):.2f} s"


CASES = {
    "rows": measure_scoring_scale,
    "training": measure_training_scale,
    "executors": measure_executor_scale,
    "history": measure_ledger_scale,
}


if __name__ == "__main__":
    run_scoring_cases("benchmarks.scale", __doc__, CASES)
