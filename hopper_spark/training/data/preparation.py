"""The `prepared` stage: labelled rows, split and shuffled into shards.

The shards depend only on the rows, and not on how the input is partitioned into files or tasks.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hopper_spark.errors import UserError
from hopper_spark.execution.partitioning import partition_splits, split_large_files
from hopper_spark.results.data import DataSummary
from hopper_spark.settings.data import Holdout, Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.readers.base import InputSplit
from hopper_spark.storage.readers.input_planning import plan_input_splits
from hopper_spark.storage.sorted_runs import choose_partition_count
from hopper_spark.storage.stage_cache import EXCLUDED_FROM_KEY
from hopper_spark.tasks.label_encoding import ClassIndex, LabelNames
from hopper_spark.text.quoting import quote_value
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import (
    COPIES_SPLIT_NAME,
    SCRATCH_DIRECTORY,
    TABLE_SNAPSHOT_DIRECTORY,
    ShardedDataset,
    sum_shard_counts,
)
from hopper_spark.training.data.duplicate_groups import (
    GROUPING_VERSION,
    PARTITION_BYTES,
    DuplicateGrouping,
)
from hopper_spark.training.data.file_digests import compute_input_digests
from hopper_spark.training.data.holdout import create_holdout_rule
from hopper_spark.training.data.ingestion import IngestionResult, IngestionTask, ingest_rows
from hopper_spark.training.data.regrouping import RegroupingJob, regroup_rows
from hopper_spark.training.data.shuffle import ShuffleTask, write_shard
from hopper_spark.training.data.split_reader import (
    SplitReader,
    create_split_readers,
    sum_split_counts,
    summarize_splits,
)

SHARD_BYTES = 10_000_000
REJECTED_DIRECTORY = "_rejected"
MAX_STORED_LANGUAGES = 100
MAX_LOGGED_LABELS = 10


@dataclass(frozen=True, kw_only=True)
class PreparationInputs:
    """The cache key of the prepared rows. The mappings are by split name.

    `readers` and `input_splits` can name temporary copies of tables, so the other fields represent
    them in the key. Of the task, only what affects labels is included.

    Attributes:
        sources: The sources as the config gives them.
        content_digest: A digest of the bytes of all input files.
    """

    sources: Mapping[str, Source]
    content_digest: str
    label_names: Mapping[str, LabelNames]
    holdout: Holdout
    task_name: str
    infers_task: bool
    lexicon: tuple[str, ...]
    shard_bytes: int
    grouping_version: int
    readers: Mapping[str, SplitReader] = field(metadata=EXCLUDED_FROM_KEY)
    input_splits: Mapping[str, list[InputSplit]] = field(metadata=EXCLUDED_FROM_KEY)


def prepare_data(
    run: RunContext, file_sources: Mapping[str, Source] | None = None
) -> ShardedDataset:
    """Return the run's labelled rows as shards, and log what was read and what was left out.

    Args:
        run: The run. Its task determines how labels are read.
        file_sources: The result of `snapshot_sources`. It is required if a source is a table.

    Raises:
        UserError: A source cannot be read, or its rows are not sufficient to train on.
    """
    inputs = _plan_preparation(run, file_sources or run.config.data.get_sources())
    stage = run.cache.get_or_build(
        "prepared", inputs, partial(_write_prepared_data, run), DataSummary
    )
    prepared = ShardedDataset(
        directory=stage.directory, fingerprint=stage.fingerprint, summary=stage.metadata
    )
    _log_row_counts(run, prepared)
    _log_label_problems(run, prepared.summary)
    return prepared


def _plan_preparation(run: RunContext, file_sources: Mapping[str, Source]) -> PreparationInputs:
    data = run.config.data
    snapshot_directory = run.cache.directory / TABLE_SNAPSHOT_DIRECTORY
    input_splits = {
        split_name: plan_input_splits(source, run.storage)
        for split_name, source in file_sources.items()
    }
    readers = create_split_readers(file_sources, run.config, run.task, run.storage)
    return PreparationInputs(
        sources=data.get_sources(),
        content_digest=_compute_content_digest(run, input_splits, snapshot_directory),
        label_names={split_name: reader.label_names for split_name, reader in readers.items()},
        holdout=data.holdout,
        task_name=run.task.name,
        infers_task=run.config.infers_task,
        lexicon=run.task.lexicon_terms,
        shard_bytes=SHARD_BYTES,
        grouping_version=GROUPING_VERSION,
        readers=readers,
        input_splits=input_splits,
    )


def _compute_content_digest(
    run: RunContext, input_splits: Mapping[str, list[InputSplit]], snapshot_directory: StoragePath
) -> str:
    # A digest covers an entire file, so the later splits of a file are skipped.
    first_splits = [
        input_split
        for source_splits in input_splits.values()
        for input_split in source_splits
        if input_split.first_row == 0
    ]
    partitions = partition_splits(first_splits, run.executor.slots.count)
    file_digests = []
    for partition_digests in run.executor.map(None, compute_input_digests, partitions):
        for uri, digest in partition_digests:
            # The file names of a table's copy differ between runs, so only its directory counts.
            is_snapshot = uri.startswith(snapshot_directory.uri)
            file_digests.append((uri.rpartition("/")[0] if is_snapshot else uri, digest))
    return hashlib.sha256(repr(sorted(file_digests)).encode()).hexdigest()


def _write_prepared_data(
    run: RunContext, inputs: PreparationInputs, directory: StoragePath
) -> DataSummary:
    results_by_split = _ingest_sources(run, inputs, directory)
    counts_by_split = {
        split_name: sum_split_counts(result.counts for result in results)
        for split_name, results in results_by_split.items()
    }
    read_counts, class_index = summarize_splits(inputs.readers, counts_by_split)

    shuffle_tasks = []
    for split_name, results in results_by_split.items():
        shuffle_tasks += _plan_shuffle(run, inputs, split_name, results, class_index, directory)
    shard_counts = run.executor.map("shuffle and split", write_shard, shuffle_tasks)
    shard_row_counts, class_counts = sum_shard_counts(shard_counts)
    (directory / SCRATCH_DIRECTORY).delete()
    if not any(shard_row_counts[COPIES_SPLIT_NAME]):
        del class_counts[COPIES_SPLIT_NAME], shard_row_counts[COPIES_SPLIT_NAME]
    if not any(shard_row_counts["validation"]) or np.count_nonzero(class_counts["train"]) < 2:
        raise UserError(
            "Too few distinct rows to hold some out for validation and train on the rest. "
            "Give each class at least two distinct texts (or groups, or times), "
            "or name a `data.validation` file."
        )

    train_reader = inputs.readers["train"]
    return DataSummary(
        fields=list(train_reader.source.text),
        labels=class_index.training_labels,
        unseen_labels=class_index.unseen_labels,
        merged_labels=class_index.merged_labels,
        has_holdout=train_reader.holdout is not None,
        read=read_counts,
        lexicon=list(inputs.lexicon) or None,
        train_bytes=sum(result.text_bytes for result in results_by_split["train"]),
        languages=dict(counts_by_split["train"].languages.most_common(MAX_STORED_LANGUAGES)),
        shards=shard_row_counts,
        class_counts=class_counts,
    )


def _ingest_sources(
    run: RunContext, inputs: PreparationInputs, directory: StoragePath
) -> dict[str, list[IngestionResult]]:
    """Read all sources in one job. Return the tasks' results by split name."""
    tasks = []
    for split_name, reader in inputs.readers.items():
        input_splits = split_large_files(
            inputs.input_splits[split_name], reader.source, run.executor
        )
        for index, partition in enumerate(partition_splits(input_splits, run.executor.slots.count)):
            task_name = f"{split_name}-{index:05d}"
            tasks.append(
                IngestionTask(
                    reader=reader,
                    input_splits=partition,
                    scratch_directory=directory / SCRATCH_DIRECTORY / task_name,
                    rejected_path=directory / REJECTED_DIRECTORY / f"{task_name}.jsonl",
                )
            )
    results_by_split: dict[str, list[IngestionResult]] = {name: [] for name in inputs.readers}
    for result in run.executor.map("read", ingest_rows, tasks):
        results_by_split[result.split_name].append(result)
    return results_by_split


def _plan_shuffle(
    run: RunContext,
    inputs: PreparationInputs,
    split_name: str,
    results: list[IngestionResult],
    class_index: ClassIndex,
    directory: StoragePath,
) -> list[ShuffleTask]:
    """Group the rows of the source of `split_name`. Return one task for each of its shards."""
    holdout = inputs.readers[split_name].holdout
    text_bytes = sum(result.text_bytes for result in results)
    # The tasks share these objects, so that each is pickled once.
    labels = class_index.all_labels
    job = RegroupingJob(
        grouping=DuplicateGrouping(
            row_paths=[path for result in results for path in result.run_paths],
            directory=directory / SCRATCH_DIRECTORY / split_name,
            partition_count=choose_partition_count(text_bytes, PARTITION_BYTES),
        ),
        column_names=next(result.column_names for result in results if result.run_paths),
        class_indices=class_index.class_by_label,
        labels=labels,
        holdout=holdout,
    )
    rows = regroup_rows(run.executor, job)
    holdout_rule = create_holdout_rule(holdout, [rows.holdout_sketch]) if holdout else None
    shard_count = choose_partition_count(text_bytes, inputs.shard_bytes)
    return [
        ShuffleTask(
            split_name=split_name,
            run_paths=rows.run_paths,
            shard_index=shard_index,
            shard_count=shard_count,
            holdout_rule=holdout_rule,
            labels=labels,
            output_directory=directory,
        )
        for shard_index in range(shard_count)
    ]


def _log_row_counts(run: RunContext, prepared: ShardedDataset) -> None:
    summary = prepared.summary
    split_names = [name for name in summary.shards if name != COPIES_SPLIT_NAME]
    split_sizes = ", ".join(f"{prepared.get_row_count(name):,} {name}" for name in split_names)
    label_title = "Labels (multi-label)" if run.task.has_label_sets else "Classes"
    run.log_message(f"Rows: {split_sizes}. {label_title}: {len(summary.labels)}.")
    for split_name, counts in summary.read.items():
        counts_by_reason = {
            "unlabelled": counts.unlabelled_count,
            "filtered": counts.filtered_count,
            "rejected": counts.rejected_count,
        }
        if split_name == "train":
            counts_by_reason["excess copies"] = prepared.get_row_count(COPIES_SPLIT_NAME)
        omissions = [f"{count:,} {reason}" for reason, count in counts_by_reason.items() if count]
        if omissions:
            message = f"Left out of {split_name}: {', '.join(omissions)}"
            if counts.rejected_count:
                message += f" (see {prepared.directory / REJECTED_DIRECTORY})"
            run.log_message(f"{message}.")


def _log_label_problems(run: RunContext, summary: DataSummary) -> None:
    for variants in summary.merged_labels[:MAX_LOGGED_LABELS]:
        run.log_message(f"Taken as one class: {', '.join(map(quote_value, variants))}.")
    for split_name, class_counts in summary.class_counts.items():
        unseen_counts = class_counts[len(summary.labels) :]
        descriptions = [
            f"{quote_value(label)} ({row_count:,} rows)"
            for label, row_count in zip(summary.unseen_labels, unseen_counts, strict=True)
            if row_count
        ]
        if descriptions:
            listing = ", ".join(descriptions[:MAX_LOGGED_LABELS])
            if len(descriptions) > MAX_LOGGED_LABELS:
                listing += f" and {len(descriptions) - MAX_LOGGED_LABELS:,} more"
            run.log_message(f"In {split_name} but not in train, so always wrong: {listing}.")
