"""Estimates the cost of a job, and stages what its tasks read."""

import pyarrow as pa

from hopper_spark.execution.executor import Executor
from hopper_spark.execution.table_snapshot import snapshot_table
from hopper_spark.inference.bundle_store import write_bundle
from hopper_spark.models.blend import get_leaf_artifacts
from hopper_spark.models.registry import get_scorer_class
from hopper_spark.scoring import output_schema
from hopper_spark.scoring.incremental.plan import ScoringPlan
from hopper_spark.scoring.passes import PassRunner
from hopper_spark.scoring.request import ScoringRequest
from hopper_spark.scoring.sinks.base import STAGED_SUFFIX, Sink
from hopper_spark.scoring.task_input import ScoringSpec
from hopper_spark.storage.readers import input_planning
from hopper_spark.storage.s3 import StorageSettings


def estimate_cost(request: ScoringRequest, plan: ScoringPlan) -> float:
    """Return the number of input bytes that a linear model would score in the same time."""
    model_costs = [
        get_scorer_class(artifact.family).relative_cost
        for bundle in request.bundles.values()
        for artifact in get_leaf_artifacts(bundle.artifact)
    ]
    if (max_cost := request.policy.max_relative_cost) is not None:
        model_costs = [min(cost, max_cost) for cost in model_costs]
    files = [*plan.files_to_score, *plan.modified_files.values()]
    return sum(file.size for file in files) * sum(model_costs)


def create_runner(
    request: ScoringRequest,
    sink: Sink,
    executor: Executor,
    plan: ScoringPlan,
    storage: StorageSettings,
) -> PassRunner:
    """Stage the models, and a snapshot of a table, whose files are added to `plan`."""
    staging_directory = sink.staging_directory
    source = snapshot_table(
        request.source, request.passthrough_columns, executor, staging_directory / "table"
    )
    if not request.source.path:
        plan.files_to_score = input_planning.list_input_files(source, storage)
    # Tasks read a copy, which retraining during the job cannot change.
    models_directory = staging_directory / "models"
    for bundle in request.bundles.values():
        write_bundle(bundle, models_directory / bundle.checksum, suffix=STAGED_SUFFIX)
    stored_schema = plan.ledger.passthrough_schema
    passthrough_schema = pa.schema([])
    if stored_schema:
        passthrough_schema = output_schema.decode_schema(stored_schema)
    spec = ScoringSpec(
        source=source,
        model_checksums=[bundle.checksum for bundle in request.bundles.values()],
        models_directory=models_directory,
        top=request.settings.top,
        min_confidences=request.min_confidences,
        generated_schema=request.generated_schema,
        passthrough_schema=passthrough_schema,
        row_selector=request.row_selector,
        should_compute_keys=request.has_ledger,
        isolates_failures=request.settings.is_additive,
        reject_undecodable_rows=request.policy.reject_undecodable_rows,
        partition_by=request.settings.partition_by,
        create_writer=sink.create_writer_factory(request.partition_column),
    )
    runner = PassRunner(executor=executor, sink=sink, spec=spec)
    if stored_schema or not request.passthrough_columns:
        return runner
    files = [*plan.files_to_score, *plan.modified_files.values()]
    return runner.with_passthrough_schema(files, request.passthrough_columns)
