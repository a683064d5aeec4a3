"""Open a training run: check its requirements, lock its directory, and prepare its data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from hopper_spark.config.run_config import RunConfig
from hopper_spark.execution.factory import open_executor
from hopper_spark.execution.options import ExecutionOptions
from hopper_spark.execution.progress import Progress
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.lock import DEFAULT_LOCK_TIMEOUT, DirectoryLock
from hopper_spark.storage.parquet import read_row_groups
from hopper_spark.storage.readers.input_planning import resolve_locations
from hopper_spark.storage.stage_cache import StageCache
from hopper_spark.storage.temporary_directories import delete_orphaned_directories
from hopper_spark.storage.token_shards import get_text_columns
from hopper_spark.text.scripts import is_unspaced_text
from hopper_spark.training.config_record import require_same_config
from hopper_spark.training.context import LOG_FILE, RunContext, create_task
from hopper_spark.training.data.dataset import TABLE_SNAPSHOT_DIRECTORY, ShardedDataset
from hopper_spark.training.data.preparation import prepare_data
from hopper_spark.training.data.split_reader import snapshot_sources
from hopper_spark.training.data.task_resolution import (
    Sources,
    read_with_resolved_task,
    resolve_task,
)
from hopper_spark.training.preflight import (
    check_cluster,
    check_installation,
    find_spark_requirement,
)
from hopper_spark.training.selection.validation_strategy import is_small_dataset

# Up to this input size, a run in this process ends in about the time that Spark takes to start.
MAX_IN_PROCESS_INPUT_BYTES = 8_000_000
SCRIPT_SAMPLE_ROWS = 1_000


@contextmanager
def open_run(
    config: RunConfig, options: ExecutionOptions, *, will_train: bool
) -> Iterator[tuple[RunContext, ShardedDataset]]:
    """Yield the run and its prepared data, while its directory is locked and its executor is open.

    The run's config has the task that its labels imply, and the default models and metric for the
    numbers of rows and labels. On text without spaces, where words cannot be found, it has
    character n-grams for all types.
    """
    delete_orphaned_directories()
    storage = options.storage
    check_installation(config, storage, will_train=will_train)
    sources = list(config.data.get_sources().values())
    if unlabelled_source := config.data.get_unlabelled_source():
        sources.append(unlabelled_source)
    input_paths = [path for source in sources for path in resolve_locations(source, storage)]
    config = resolve_task(config, config.data.get_sources(), storage)
    task = create_task(config, storage)
    spark_requirement = find_spark_requirement(config, will_train=will_train)
    is_small_job = not spark_requirement and not config.spark and _is_small_input(input_paths)
    cache = StageCache(resolve_path(config.out, storage), input_paths)
    with (
        _lock_run_directory(config, cache.directory, options),
        open_executor(
            options,
            work_directory=cache.directory,
            log_path=cache.directory / LOG_FILE,
            is_small_job=is_small_job,
            spark_requirement=spark_requirement,
            uses_spark_nlp=config.uses_spark_nlp,
        ) as executor,
    ):
        check_cluster(config, executor, will_train=will_train)
        run = RunContext(config=config, task=task, cache=cache, executor=executor, storage=storage)
        run, prepared = _prepare_run(run)
        if task.has_training_labels and _has_unspaced_text(prepared):
            run = replace(run, config=run.config.with_character_ngrams())
        config = run.config.with_defaults_for_data(
            label_count=len(prepared.labels), is_small_dataset=is_small_dataset(prepared)
        )
        if config.metric != run.config.metric:
            run = replace(run, task=create_task(config, storage))
        yield replace(run, config=config), prepared


def _prepare_run(run: RunContext) -> tuple[RunContext, ShardedDataset]:
    """Prepare the run's data. Return it, and the run with the task that its labels imply."""

    def prepare_sources(config: RunConfig, sources: Sources) -> tuple[RunContext, ShardedDataset]:
        resolved_run = run
        if config is not run.config:
            resolved_run = replace(run, config=config, task=create_task(config, run.storage))
        return resolved_run, prepare_data(resolved_run, sources)

    config = run.config
    snapshot_directory = run.cache.directory / TABLE_SNAPSHOT_DIRECTORY
    try:
        file_sources = snapshot_sources(config.data, run.executor, snapshot_directory)
        if any(source.table for source in file_sources.values()):
            config = resolve_task(config, file_sources, run.storage)
        return read_with_resolved_task(config, file_sources, run.storage, prepare_sources)
    finally:
        snapshot_directory.delete()


def _has_unspaced_text(prepared: ShardedDataset) -> bool:
    """Test the first training rows, which are a random sample because a hash orders them."""
    sample = next(read_row_groups(prepared.get_shard_paths("train")[0]))[:SCRIPT_SAMPLE_ROWS]
    return any(map(is_unspaced_text, get_text_columns(sample)))


@contextmanager
def _lock_run_directory(
    config: RunConfig, directory: StoragePath, options: ExecutionOptions
) -> Iterator[None]:
    """Hold the lock of `directory`, unless that holds the models of another config file."""
    with DirectoryLock(directory, DEFAULT_LOCK_TIMEOUT, Progress(options.quiet).log_message):
        require_same_config(config.file_path, directory)
        yield


def _is_small_input(input_paths: Sequence[StoragePath]) -> bool:
    total_bytes = 0
    for path in input_paths:
        total_bytes += sum(file.size for file in path.list_files())
        if total_bytes > MAX_IN_PROCESS_INPUT_BYTES:
            return False
    return True
