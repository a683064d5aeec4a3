"""`hopper check`: reports what a config's data contains, and what would mislead a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from hopper_spark.commands.split_statistics import SplitStatistics
from hopper_spark.config.run_config import RunConfig
from hopper_spark.execution.factory import open_executor
from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.options import ExecutionOptions
from hopper_spark.execution.progress import Progress
from hopper_spark.results.data import DataCheckResult
from hopper_spark.settings.data import Source
from hopper_spark.storage.directory_marker import claim_directory
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.readers.input_planning import plan_input_splits, resolve_locations
from hopper_spark.storage.temporary_directories import create_temporary_directory
from hopper_spark.training.context import LOG_FILE, create_task
from hopper_spark.training.data.dataset import CHECK_SNAPSHOT_DIRECTORY
from hopper_spark.training.data.duplicate_groups import build_group_lookup
from hopper_spark.training.data.split_reader import (
    create_split_readers,
    snapshot_sources,
    summarize_splits,
)
from hopper_spark.training.data.task_resolution import read_with_resolved_task, resolve_task
from hopper_spark.training.data.validation import check_splits


def check_data(config: RunConfig, options: ExecutionOptions) -> DataCheckResult:
    """Read every split of `config` in this process, which is faster than starting Spark.

    Raises:
        UserError: A run would refuse the data.
    """
    with _open_file_sources(config, options) as sources:
        config = resolve_task(config, sources, options.storage)
        check_sources = partial(_check_sources, options)
        return read_with_resolved_task(config, sources, options.storage, check_sources)


def _check_sources(
    options: ExecutionOptions, config: RunConfig, sources: Mapping[str, Source]
) -> DataCheckResult:
    storage = options.storage
    task = create_task(config, storage)
    statistics = {}
    with (
        Progress(options.quiet) as progress,
        LocalExecutor(progress) as executor,
        create_temporary_directory() as temporary_directory,
    ):
        directory = resolve_path(temporary_directory, storage)
        readers = create_split_readers(sources, config, task, storage)
        for split_name, reader in readers.items():
            input_splits = plan_input_splits(reader.source, storage)
            statistics[split_name] = SplitStatistics(reader, directory / split_name)
            statistics[split_name].read_input_splits(input_splits, progress)
        counts_by_split = {split_name: split.counts for split_name, split in statistics.items()}
        read_counts, class_index = summarize_splits(readers, counts_by_split)
        look_up_joint_groups = None
        if len(statistics) > 1:
            look_up_joint_groups = build_group_lookup(
                [path for split in statistics.values() for path in split.sketch_paths],
                sum(split.sketch_bytes for split in statistics.values()),
                executor,
                directory,
            )
        splits = {
            split_name: split.to_split_rows(
                class_index, read_counts[split_name], executor, look_up_joint_groups
            )
            for split_name, split in statistics.items()
        }
    return check_splits(
        splits,
        config.text,
        labels=class_index.training_labels,
        unseen_labels=class_index.unseen_labels,
        merged_labels=class_index.merged_labels,
    )


@contextmanager
def _open_file_sources(config: RunConfig, options: ExecutionOptions) -> Iterator[dict[str, Source]]:
    """Yield each split's source. Tables are copied to the run's directory until the block exits."""
    sources = config.data.get_sources()
    if all(source.path for source in sources.values()):
        yield sources
        return

    run_directory = resolve_path(config.out, options.storage)
    input_paths = [
        path for source in sources.values() for path in resolve_locations(source, options.storage)
    ]
    claim_directory(run_directory, "run", input_paths)
    snapshot_directory = run_directory / CHECK_SNAPSHOT_DIRECTORY
    try:
        with open_executor(
            options,
            work_directory=run_directory,
            log_path=run_directory / LOG_FILE,
            is_small_job=False,
        ) as executor:
            file_sources = snapshot_sources(config.data, executor, snapshot_directory)
        yield file_sources
    finally:
        snapshot_directory.delete()
