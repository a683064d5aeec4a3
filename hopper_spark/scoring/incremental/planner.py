"""Compares the listed input files with the ledger to decide which of them a job scores."""

import time
from collections.abc import Sequence

from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.errors import InputFileError
from hopper_spark.scoring.incremental.ledger import Ledger
from hopper_spark.scoring.incremental.ledger_entry import RecordedFile, to_recorded_files
from hopper_spark.scoring.incremental.plan import ScoringPlan, encode_row_filter
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import FileInfo
from hopper_spark.storage.readers.incomplete_files import is_being_written

NANOSECONDS_PER_SECOND = 1e9


def create_plan(
    ledger: Ledger, listed_files: Sequence[FileInfo], source: Source, settings: ScoreSettings
) -> ScoringPlan:
    """Classify `listed_files` as new, unchanged, modified or deferred.

    Raises:
        InputFileError: A file was scored with a different `where`, and `rescore` is not set.
    """
    plan = ScoringPlan(ledger=ledger, previous_input_ids=ledger.input_ids)
    now_ns = time.time_ns()
    entries_by_uri = to_recorded_files(ledger.inputs)
    for uri, file in {file.canonical_uri: file for file in listed_files}.items():
        entry = entries_by_uri.get(uri)
        if entry is not None:
            plan.recorded_files[entry.input_id] = file
            if settings.rescore:
                continue
            _require_same_row_filter(entry, file, source)
            if _is_unchanged(entry, file):
                continue
        if settings.is_additive and _should_defer(file, now_ns, settings.min_age):
            plan.deferred_uris.append(file.path.uri)
        elif entry is None:
            plan.files_to_score.append(file)
        else:
            plan.modified_files[entry.input_id] = file
    if settings.rescore:
        plan.rescore_inputs(list(plan.recorded_files))
    return plan


def _is_unchanged(entry: RecordedFile, file: FileInfo) -> bool:
    has_same_metadata = entry.size == file.size and entry.modified_ns == file.modified_ns
    return has_same_metadata and entry.version in (None, file.version) and not entry.is_stale


def _should_defer(file: FileInfo, now_ns: int, min_age_seconds: float) -> bool:
    age_seconds = (now_ns - file.modified_ns) / NANOSECONDS_PER_SECOND
    return max(age_seconds, 0) < min_age_seconds or is_being_written(file, age_seconds)


def _require_same_row_filter(entry: RecordedFile, file: FileInfo, source: Source) -> None:
    if entry.row_filter != encode_row_filter(source, file.path):
        # Rescoring a modified file would erase the rows that it no longer has.
        alternative = ", or replace its rows with --rescore" if _is_unchanged(entry, file) else ""
        raise InputFileError(
            file.path.uri,
            f"{file.path} was scored with another --where ({entry.row_filter or 'none'}). "
            f"Use that one{alternative}, or choose a new --output.",
        )


def summarize_uris(uris: Sequence[str]) -> str:
    """Return the first of `uris` and the number of the remaining ones, for an error message."""
    if len(uris) == 1:
        return uris[0]
    return f"{uris[0]} and {len(uris) - 1:,} more"
