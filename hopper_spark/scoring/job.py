"""The driver side of a scoring job. Each input row is committed once, as scored or as rejected."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.execution import external_tokenizer
from hopper_spark.execution.executor import Executor
from hopper_spark.execution.factory import open_executor
from hopper_spark.execution.options import ExecutionOptions
from hopper_spark.execution.progress import Progress
from hopper_spark.inference.bundle import Bundle
from hopper_spark.scoring import output_schema, quality_gates, statistics
from hopper_spark.scoring.incremental.ledger import LedgerMetadata
from hopper_spark.scoring.incremental.plan import ScoringPlan
from hopper_spark.scoring.incremental.planner import create_plan
from hopper_spark.scoring.incremental_run import (
    create_scored_entries,
    merge_small_key_files,
    remove_repeated_rows,
    resolve_modified_files,
)
from hopper_spark.scoring.output_repair import (
    OutputRepair,
    inspect_output,
    require_replaceable_output,
)
from hopper_spark.scoring.passes import PassOutput, PassRunner
from hopper_spark.scoring.policy import DEFAULT_POLICY, RowSelector, ScoringPolicy
from hopper_spark.scoring.request import ScoringRequest, create_request, load_base_ledger
from hopper_spark.scoring.results import ScoringResult
from hopper_spark.scoring.runner_setup import create_runner, estimate_cost
from hopper_spark.scoring.sinks.base import Commit, Sink
from hopper_spark.scoring.sinks.parquet_directory import open_parquet_directory
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.lock import DEFAULT_LOCK_TIMEOUT
from hopper_spark.storage.readers import input_planning
from hopper_spark.storage.readers.row_counts import RowCounts, sum_row_counts
from hopper_spark.text.quoting import describe_error

RUNS_DIRECTORY = "_runs"
# A few threads score this much input with a linear model before Spark would have started.
MAX_IN_PROCESS_BYTES = 256_000_000
MAX_DESCRIBED_FAILURES = 5


def score_input(
    bundles: Mapping[str, Bundle],
    source: Source,
    output_directory: StoragePath,
    settings: ScoreSettings,
    options: ExecutionOptions,
    *,
    policy: ScoringPolicy = DEFAULT_POLICY,
    row_selector: RowSelector | None = None,
) -> ScoringResult:
    """Score `source` to a directory of Parquet files, and store the job's record there.

    An additive job publishes the files that it can score, and returns the rest as `failed_files`.

    Args:
        bundles: The models by name. The columns of each but the first are prefixed with its name.
        source: The files, table or DataFrame to score.
        output_directory: A new or empty directory, or the output of an earlier job.
        settings: The options of `hopper score`.
        options: Where the tasks run.
        policy: Adjusts the job for a caller that runs it repeatedly.
        row_selector: Restricts the rows that are scored and stored.

    Raises:
        UserError: The input or the settings are invalid, or conflict with the existing output.
        HopperError: A quality gate failed, or another job holds the output's lock.
    """
    request = create_request(bundles, source, settings, policy=policy, row_selector=row_selector)
    input_paths = []
    if policy.check_input_overlap:
        input_paths = input_planning.resolve_locations(source, options.storage)
    with open_parquet_directory(
        output_directory,
        input_paths=input_paths,
        lock_timeout=DEFAULT_LOCK_TIMEOUT if settings.wait is None else settings.wait,
        log_message=Progress(options.quiet).log_message,
    ) as sink:
        return _ScoringJob(request, sink, options).run()


class _ScoringJob:
    """One job on an open sink. It updates its record at each step, so a failure can store it."""

    def __init__(self, request: ScoringRequest, sink: Sink, options: ExecutionOptions) -> None:
        self._request = request
        self._sink = sink
        self._options = options
        self._repair = OutputRepair(location=sink.location)
        self._pipeline_tables = {
            text_settings: table
            for bundle in request.bundles.values()
            for text_settings, table in bundle.get_external_pipelines().items()
        }
        start_time = datetime.now(UTC)
        run_path = sink.state_directory / RUNS_DIRECTORY / f"{start_time:%Y%m%dT%H%M%S.%fZ}"
        self._record_path = run_path.with_suffix_added(".json")
        self._log_path = run_path.with_suffix_added(".log")
        self._result = statistics.create_empty_result(
            request,
            output_location=sink.location,
            record_path=self._record_path.uri,
            start_time=start_time.isoformat(),
        )

    def run(self) -> ScoringResult:
        try:
            plan = self._create_plan()
            has_work = plan.files_to_score or plan.modified_files or self._result.missing_parts
            has_committed = False
            if has_work or not self._request.settings.is_additive:
                has_committed = self._execute_plan(plan)
            else:
                quality_gates.enforce_quality_gates(self._result, self._request.settings)
        except BaseException as error:
            self._update_result(error=describe_error(error) or type(error).__name__)
            with suppress(OSError):
                self._record_path.write_json(self._result)
            raise
        if plan.failed_files:
            self._update_result(error=_describe_failed_files(plan.failed_files))
        if has_committed or self._request.policy.record_idle_runs:
            self._record_path.write_json(self._result)
        elif has_work:
            self._log_path.delete()
        return self._result

    def _update_result(self, **changes: object) -> None:
        self._result = msgspec.structs.replace(self._result, **changes)

    def _create_plan(self) -> ScoringPlan:
        source = self._request.source
        settings = self._request.settings
        listed_files = []
        if source.path:
            listing = input_planning.list_feed(
                source, self._options.storage, is_feed=settings.is_additive
            )
            listed_files = listing.files
            self._update_result(skipped_files=listing.skipped_uris)
        ledger = load_base_ledger(self._request, self._sink, listed_files)
        if settings.is_additive:
            knows_all_parts = self._request.policy.max_deleted_inputs is None
            self._repair = inspect_output(self._sink, ledger, knows_all_parts=knows_all_parts)
            self._update_result(
                missing_parts=list(self._repair.damage.missing_parts),
                foreign_parts=self._repair.damage.foreign_parts,
            )
        else:
            require_replaceable_output(self._sink)
        if settings.rescore:
            self._repair.require_no_foreign_parts()
        plan = create_plan(self._repair.mark_stale_inputs(ledger), listed_files, source, settings)
        self._record_file_counts(plan)
        return plan

    def _record_file_counts(self, plan: ScoringPlan) -> None:
        self._update_result(
            file_counts=plan.count_files(),
            deferred_files=plan.deferred_uris,
            failed_files=plan.failed_files,
        )

    def _execute_plan(self, plan: ScoringPlan) -> bool:
        """Run the job's passes, and return whether they left anything to commit."""
        is_size_known = bool(self._request.source.path)  # A table has no files to measure.
        cost = estimate_cost(self._request, plan)
        with open_executor(
            self._options,
            work_directory=self._sink.state_directory,
            log_path=self._log_path,
            is_small_job=is_size_known and cost <= MAX_IN_PROCESS_BYTES,
            uses_spark_nlp=bool(self._pipeline_tables),
        ) as executor:
            start_time = time.monotonic()
            runner = create_runner(self._request, self._sink, executor, plan, self._options.storage)
            is_additive = self._request.settings.is_additive
            output = (
                self._score_new_rows(runner, plan)
                if is_additive
                else self._score_all_rows(runner, plan)
            )
            self._validate_output(output)
            has_changes = plan.has_changed_entries or bool(self._result.missing_parts)
            should_commit = has_changes or not is_additive
            if should_commit:
                self._sink.commit_changes(self._create_commit(runner, plan, output), executor)
            seconds = time.monotonic() - start_time
        self._update_result(seconds=seconds, rows_per_second=self._result.input_row_count / seconds)
        return should_commit

    def _load_pipelines(self, executor: Executor) -> list[external_tokenizer.ExternalPipeline]:
        if self._pipeline_tables:
            external_tokenizer.require_external_tokenizer(executor)
        return [
            external_tokenizer.load_pipeline(executor, text, table, self._sink.staging_directory)
            for text, table in self._pipeline_tables.items()
        ]

    def _score_all_rows(self, runner: PassRunner, plan: ScoringPlan) -> PassOutput:
        """Score a job that replaces the whole output, which any failed file prevents."""
        files = plan.assign_input_ids()
        output = runner.score_files(files, self._load_pipelines(runner.executor))
        if output.errors:
            self._update_result(failed_files={error.path: str(error) for error in output.errors})
            self._add_statistics(output)
            raise output.errors[0]
        if self._request.has_ledger:
            plan.update_entries(create_scored_entries(files, output, runner.spec.source))
        return output

    def _score_new_rows(self, runner: PassRunner, plan: ScoringPlan) -> PassOutput:
        pipelines = self._load_pipelines(runner.executor)
        if plan.modified_files:
            resolve_modified_files(runner, plan)
        damaged_input_ids = self._repair.forget_lost_inputs(plan)
        files = plan.assign_input_ids()
        result = remove_repeated_rows(
            runner,
            plan,
            files,
            runner.score_files(files, pipelines),
            is_rescoring=self._request.settings.rescore,
            damaged_input_ids=damaged_input_ids,
        )
        unrecovered_input_ids = damaged_input_ids - set(result.superseded_input_ids)
        self._repair.report_lost_rows(plan, unrecovered_input_ids)
        self._repair.forget_lost_rows(plan, self._sink, unrecovered_input_ids)
        self._record_file_counts(plan)
        self._update_result(conflicting_ids=result.conflicting_ids)
        if plan.replaced_input_ids or plan.corrected_id_keys:
            self._repair.require_no_foreign_parts()
        return result.output

    def _add_statistics(self, output: PassOutput) -> RowCounts:
        """Add the tasks' counts to the record, and return the total of their row counts."""
        results = [result for task in output.tasks for result in task.split_results]
        row_counts = sum_row_counts(result.row_counts for result in results)
        self._result = statistics.add_statistics(
            self._result, self._request, output.tasks, row_counts
        )
        return row_counts

    def _validate_output(self, output: PassOutput) -> None:
        """Raise unless the rows of `output` may be committed."""
        row_counts = self._add_statistics(output)
        if not self._request.settings.is_additive:
            # The malformed rows have been judged file by file.
            row_counts.require_valid("the input", max_rejected=1.0)
        quality_gates.enforce_quality_gates(self._result, self._request.settings)

    def _create_commit(self, runner: PassRunner, plan: ScoringPlan, output: PassOutput) -> Commit:
        spec = runner.spec
        request = self._request
        # The types are not final until a row is scored, because an empty file does not reveal them.
        encoded_schema = None
        if self._result.scored_count or plan.ledger.passthrough_schema:
            encoded_schema = output_schema.encode_schema(spec.passthrough_schema)
        metadata = LedgerMetadata(
            layout=request.layout,
            passthrough_schema=encoded_schema,
            is_incremental=request.settings.is_additive,
            id_column=None if request.source.id == output_schema.ID_COLUMN else request.source.id,
        )
        expired_input_ids = None
        if (retained_count := request.policy.max_deleted_inputs) is not None:
            expired_input_ids = plan.find_expired_input_ids(retained_count, self._options.storage)
        merged_files, merged_segments = merge_small_key_files(runner, plan)
        return Commit(
            schema=spec.output_schema,
            partition_by=request.partition_column,
            segments=[*merged_segments, *output.segments],
            is_additive=request.settings.is_additive,
            replaced_input_ids=plan.replaced_input_ids,
            replaced_id_keys=plan.corrected_id_keys,
            removed_files=[*merged_files, *self._result.missing_parts],
            expired_input_ids=expired_input_ids,
            ledger=replace(plan.ledger, metadata=metadata),
            should_store_ledger=request.has_ledger,
            has_row_selector=request.row_selector is not None,
        )


def _describe_failed_files(failed_files: Mapping[str, str]) -> str:
    lines = list(failed_files.values())[:MAX_DESCRIBED_FAILURES]
    lines.append(
        f"Failed files: {len(failed_files):,}, listed under `failed_files` in the record. The rows "
        "of the other files are published, and the next run reads failed input files again."
    )
    return "\n".join(lines)
