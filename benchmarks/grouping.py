"""Time the grouping of near-duplicates on the corpus: python -m benchmarks.grouping DATA

Each step runs on one thread, after a warm-up on a small sample. Reading the input is not timed.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.arguments import create_parser
from benchmarks.harness import BenchmarkData
from benchmarks.inputs import prepare_benchmark_data
from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.sorted_runs import choose_partition_count, write_sorted_run
from hopper_spark.text.arrow_buffers import to_large_strings
from hopper_spark.training.data.duplicate_groups import PARTITION_BYTES, DuplicateGrouping
from hopper_spark.training.data.row_hashes import (
    WORD_HASH_COLUMN,
    compute_grouping_columns,
    compute_text_hashes,
)


def measure_grouping(data: BenchmarkData) -> str:
    """Return a line with the CPU time of each step, and the sizes of the groups."""
    texts = to_large_strings(pq.read_table(data.corpus_path, columns=["text"])["text"])
    directory = resolve_path(data.create_output_path(), resolve_storage_settings())
    times = [time.process_time()]
    compute_text_hashes([texts])
    times.append(time.process_time())
    rows = compute_grouping_columns([texts])
    times.append(time.process_time())
    grouping = DuplicateGrouping(
        row_paths=[write_sorted_run(directory / "rows.parquet", rows, WORD_HASH_COLUMN)],
        directory=directory,
        partition_count=choose_partition_count(texts.nbytes, PARTITION_BYTES),
    )
    with LocalExecutor() as executor:
        grouping.find_groups(executor)
    times.append(time.process_time())
    partitions = map(grouping.read_groups, range(grouping.partition_count))
    _, sizes = np.unique(np.concatenate([groups for _, groups in partitions]), return_counts=True)
    exact_seconds, sketch_seconds, grouping_seconds = np.diff(times)
    return (
        f"{len(texts):,} rows in {len(sizes):,} groups, the largest of {sizes.max():,} wordings. "
        f"CPU seconds: {exact_seconds:.1f} for text hashes alone, {sketch_seconds:.1f} with "
        f"sketches, {grouping_seconds:.1f} to group"
    )


def main() -> None:
    options = create_parser("benchmarks.grouping", __doc__).parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        data, sample_data = prepare_benchmark_data(options.data, Path(work_directory))
        measure_grouping(sample_data)
        print(measure_grouping(data))


if __name__ == "__main__":
    main()
