"""A shuffle through files: map tasks write sorted runs, and reduce tasks read one key range each.

The key is a uint64 hash. Row-group statistics let a reduce task skip most of each run.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import open_parquet_writer

ROW_GROUP_SIZE = 8192
KEY_BITS = 64
SORTED_BITS = 16  # NumPy's stable sort is a radix sort for keys of up to 16 bits.


def write_sorted_run(path: StoragePath, table: pa.Table, key_column: str) -> StoragePath:
    """Write `table` ordered by the leading bits of `key_column`, and return `path`."""
    keys = table[key_column].to_numpy()
    leading_bits = (keys >> np.uint64(KEY_BITS - SORTED_BITS)).astype(np.uint16)
    with open_parquet_writer(path, table.schema, write_statistics=[key_column]) as writer:
        writer.write(table.take(np.argsort(leading_bits, kind="stable")), ROW_GROUP_SIZE)
    return path


def choose_partition_count(total_size: int, max_partition_size: int) -> int:
    """Return how many partitions keep each one within `max_partition_size`.

    A count above one is rounded up to an even number, which keeps two cores busy to the end.
    """
    partition_count = -(-total_size // max_partition_size)
    if partition_count > 1:
        partition_count += partition_count % 2
    return partition_count


def read_key_partition(
    run_paths: Iterable[StoragePath],
    key_column: str,
    partition_index: int,
    partition_count: int,
    columns: list[str] | None = None,
) -> Iterator[pa.Table]:
    """Yield, for each run, the rows whose key is in one of `partition_count` equal key ranges.

    If `columns` is not None, only those are read. They must include `key_column`.
    """
    min_key = (partition_index << KEY_BITS) // partition_count
    max_key = ((partition_index + 1) << KEY_BITS) // partition_count - 1
    for run_path in run_paths:
        with run_path.open_random_access() as file:
            reader = pq.ParquetFile(file)
            column_index = reader.schema.names.index(key_column)
            group_indices = []
            for group_index in range(reader.num_row_groups):
                statistics = reader.metadata.row_group(group_index).column(column_index).statistics
                if statistics and statistics.min <= max_key and statistics.max >= min_key:
                    group_indices.append(group_index)
            table = reader.read_row_groups(group_indices, columns, use_threads=False)
        is_in_range = pc.and_(
            pc.greater_equal(table[key_column], pa.scalar(min_key, pa.uint64())),
            pc.less_equal(table[key_column], pa.scalar(max_key, pa.uint64())),
        )
        yield table.filter(is_in_range)
