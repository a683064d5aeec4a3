"""The steps that an additive job adds around the scoring pass.

All rows of the new files are scored first, and their keys are matched afterwards. Only the tasks
that scored a repeated row or a failed file run again, so new rows are read once.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hopper_spark.scoring.incremental.change_detection import ModifiedFiles, classify_changes
from hopper_spark.scoring.incremental.deduplication import (
    DeduplicationResult,
    DeduplicationTask,
    find_already_scored_rows,
)
from hopper_spark.scoring.incremental.id_hash import hash_ids
from hopper_spark.scoring.incremental.key_store import KeyStore, select_files_to_merge
from hopper_spark.scoring.incremental.ledger import (
    PART_SUFFIX,
    Ledger,
    OutputSegment,
    create_empty_ledger,
)
from hopper_spark.scoring.incremental.ledger_entry import LedgerEntry
from hopper_spark.scoring.incremental.plan import ScoringPlan, create_entries, update_fingerprint
from hopper_spark.scoring.incremental.row_keys import InputFingerprint, merge_fingerprints
from hopper_spark.scoring.output_schema import ID_COLUMN
from hopper_spark.scoring.passes import PassOutput, PassRunner
from hopper_spark.scoring.results import ConflictingIds
from hopper_spark.scoring.sinks.base import Sink
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import FileInfo
from hopper_spark.storage.parquet import read_parquet


def resolve_modified_files(runner: PassRunner, plan: ScoringPlan) -> None:
    """Read `plan.modified_files`, and update `plan` according to how each has changed."""
    output = runner.compute_keys(plan.modified_files)
    plan.remove_failed_files(output.errors)
    files = ModifiedFiles(
        entries=plan.ledger.get_entries(plan.modified_files),
        old_store=_create_key_store(runner.sink, plan.ledger, []),
        new_store=_create_key_store(runner.sink, create_empty_ledger(), output.segments),
        input_splits={
            input_id: replace(results[0].split.input_split, size=results[0].split.file_size)
            for input_id, results in output.get_results_by_input().items()
        },
    )
    [changes] = runner.executor.map(None, classify_changes, [files])
    plan.apply_changes(files.entries, changes)


def create_scored_entries(
    files: Mapping[int, FileInfo], output: PassOutput, source: Source
) -> list[LedgerEntry]:
    """Return a ledger entry for each of `files`, keyed by input id, that did not fail."""
    failed_uris = {error.path for error in output.errors}
    scored_files = {
        input_id: file for input_id, file in files.items() if file.path.uri not in failed_uris
    }
    return create_entries(scored_files, _merge_split_fingerprints(output), source)


def _merge_split_fingerprints(output: PassOutput) -> dict[int, InputFingerprint]:
    return {
        input_id: merge_fingerprints([result.fingerprint for result in results])
        for input_id, results in output.get_results_by_input().items()
    }


@dataclass(frozen=True, kw_only=True)
class DeduplicatedOutput:
    """The staged rows that an additive job commits, and what it found while matching them."""

    output: PassOutput
    conflicting_ids: ConflictingIds
    superseded_input_ids: list[int]


def remove_repeated_rows(
    runner: PassRunner,
    plan: ScoringPlan,
    files: Mapping[int, FileInfo],
    output: PassOutput,
    *,
    is_rescoring: bool,
    damaged_input_ids: Collection[int],
) -> DeduplicatedOutput:
    """Remove failed files and already scored rows from `output`, and add its entries to `plan`.

    Args:
        runner: Runs the tasks.
        plan: The job's plan.
        files: The scored files, by input id.
        output: The result of scoring all their rows.
        is_rescoring: Whether `files` replace any deleted input all of whose rows they contain.
        damaged_input_ids: The inputs with lost rows. Like stale ones, they are always replaceable.
    """
    plan.remove_failed_files(output.errors)
    entries = create_scored_entries(files, output, runner.spec.source)
    unlisted_input_ids = set(plan.get_unlisted_input_ids().tolist())
    if not is_rescoring:
        unlisted_input_ids &= set(plan.ledger.get_stale_input_ids())
    task = DeduplicationTask(
        store=_create_key_store(runner.sink, plan.ledger.with_entries(entries), output.segments),
        split_key_counts={
            input_id: [result.fingerprint.key_count for result in results]
            for input_id, results in output.get_results_by_input().items()
        },
        previous_version_ids={
            input_id: plan.previous_version_ids[file.path.uri]
            for input_id, file in files.items()
            if file.path.uri in plan.previous_version_ids
        },
        retained_input_ids=plan.get_retained_input_ids(),
        replaceable_input_ids=unlisted_input_ids.union(damaged_input_ids),
        mask_directory=runner.sink.staging_directory / "skipped",
    )
    [result] = runner.executor.map(None, find_already_scored_rows, [task])
    plan.replaced_input_ids.update(result.superseded_input_ids)
    plan.corrected_id_keys = result.corrected_id_keys
    conflicting_ids = _describe_conflicting_ids(task.store, result)

    output = runner.remove_rows(output, result.skipped_row_paths)
    fingerprints = _merge_split_fingerprints(output)
    final_entries = [
        update_fingerprint(result.entries.get(entry.input_id, entry), fingerprints)
        for entry in entries
    ]
    plan.add_scored_entries(final_entries, is_rescoring=is_rescoring)
    return DeduplicatedOutput(
        output=output,
        conflicting_ids=conflicting_ids,
        superseded_input_ids=result.superseded_input_ids,
    )


def merge_small_key_files(
    runner: PassRunner, plan: ScoringPlan
) -> tuple[list[str], list[OutputSegment]]:
    """Stage the concatenation of the small key files, if there are many.

    Returns:
        The names of the merged files, and the segments of the file that replaces them.
    """
    changed_input_ids = {*plan.replaced_input_ids, *plan.corrected_id_keys}
    segments_by_file = select_files_to_merge(plan.ledger, changed_input_ids)
    store = _create_key_store(runner.sink, plan.ledger, [])
    with runner.spec.create_writer() as writer:
        for file_name, segments in segments_by_file.items():
            table = store.read_file(file_name).to_table()
            offset = 0
            for segment in segments:
                writer.write_row_keys(table.slice(offset, segment.row_count), segment.input_id)
                offset += segment.row_count
        return list(segments_by_file), writer.finish_writing()


def _create_key_store(
    sink: Sink, ledger: Ledger, staged_segments: Sequence[OutputSegment]
) -> KeyStore:
    staged_names = {segment.file_name for segment in staged_segments}
    return KeyStore(
        ledger=ledger.with_segments(staged_segments),
        state_directory=sink.state_directory,
        staged_paths={name: sink.get_staged_path(name) for name in staged_names},
    )


def _describe_conflicting_ids(store: KeyStore, result: DeduplicationResult) -> ConflictingIds:
    """Look up the ids of `result.conflicting_id_keys` in the staged rows."""
    examples: set[str] = set()
    for file_name in store.ledger.get_segments_by_file([result.conflicting_input_id]):
        if file_name.endswith(PART_SUFFIX) and len(examples) < len(result.conflicting_id_keys):
            ids = read_parquet(store.get_path(file_name), [ID_COLUMN])[ID_COLUMN].combine_chunks()
            is_example = np.isin(hash_ids(ids), result.conflicting_id_keys)
            examples.update(ids.filter(is_example).to_pylist())
    return ConflictingIds(count=result.conflicting_id_count, examples=sorted(examples))
