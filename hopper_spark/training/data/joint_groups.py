"""Groups the prepared rows of all sources together, to report near-duplicates between splits.

A run's own groups are found for each source separately, so that test rows cannot affect training.
"""

from collections.abc import Mapping

import pyarrow as pa

from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.progress import Progress
from hopper_spark.kernels.jit import Array
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.storage.sorted_runs import write_sorted_run
from hopper_spark.storage.temporary_directories import create_temporary_directory
from hopper_spark.storage.token_shards import get_text_columns
from hopper_spark.training.data.duplicate_groups import build_group_lookup
from hopper_spark.training.data.row_hashes import WORD_HASH_COLUMN, compute_grouping_columns


def find_joint_groups(paths_by_source: Mapping[str, list[StoragePath]]) -> dict[str, Array]:
    """Return the group hash of each row of each source's shards, which must fit in memory."""
    tables = {
        name: compute_grouping_columns(get_text_columns(pa.concat_tables(map(read_parquet, paths))))
        for name, paths in paths_by_source.items()
    }
    rows = pa.concat_tables(tables.values())
    with (
        create_temporary_directory() as temporary_directory,
        LocalExecutor(Progress(quiet=True)) as executor,
    ):
        directory = resolve_path(temporary_directory, StorageSettings())
        row_path = write_sorted_run(directory / "rows.parquet", rows, WORD_HASH_COLUMN)
        look_up_groups = build_group_lookup([row_path], rows.nbytes, executor, directory)
    return {
        name: look_up_groups(table[WORD_HASH_COLUMN].to_numpy()) for name, table in tables.items()
    }
