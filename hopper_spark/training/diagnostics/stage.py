"""Add what a reader needs to trust a run: intervals, speeds, data warnings, terms and errors."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from hopper_spark.results.diagnostics import ReportDetails
from hopper_spark.results.run import MetricDifference, ModelResult, RunnerUpComparison, RunResult
from hopper_spark.settings.text import TextSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.tasks.base import ScoredSplit, Task
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset
from hopper_spark.training.data.validation import check_prepared_data
from hopper_spark.training.diagnostics.workers import (
    find_misclassifications,
    find_top_terms,
    measure_speed,
)
from hopper_spark.training.trained_model import TrainedModel


@dataclass(frozen=True, kw_only=True)
class DiagnosticsInputs:
    """`ranking` orders the names of `models`, best first."""

    prepared: ShardedDataset
    models: Mapping[str, TrainedModel]
    ranking: list[str]
    split_names: list[str]
    metric: str
    text: TextSettings
    includes_input_text: bool


class ModelDiagnostics(msgspec.Struct, frozen=True, kw_only=True):
    """A model's scoring speed, and the interval of the run's metric by split."""

    rows_per_second: float | None
    intervals: dict[str, list[float]]


class DiagnosticsMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """`lead_intervals` compares the two best models by split. It is empty for a single model."""

    models: dict[str, ModelDiagnostics]
    lead_intervals: dict[str, list[float]]
    report_details: ReportDetails


def add_diagnostics(
    run: RunContext, prepared: ShardedDataset, models: Mapping[str, TrainedModel], result: RunResult
) -> tuple[RunResult, ReportDetails]:
    """Return `result` with intervals, speeds and the lead, and the details for the report."""
    inputs = DiagnosticsInputs(
        prepared=prepared,
        models=models,
        ranking=result.ranking,
        split_names=list(models[result.ranking[0]].score_paths),
        metric=result.metric,
        text=run.config.text,
        includes_input_text=run.config.report.posts,
    )
    diagnostics = run.cache.get_or_build(
        "insights", inputs, partial(_compute_diagnostics, run), DiagnosticsMetadata
    ).metadata
    model_results = {
        name: _add_model_diagnostics(model, diagnostics.models[name])
        for name, model in result.models.items()
    }
    lead = _create_lead(result, diagnostics.lead_intervals) if len(result.ranking) > 1 else None
    return replace(result, models=model_results, lead=lead), diagnostics.report_details


def _compute_diagnostics(
    run: RunContext, inputs: DiagnosticsInputs, _: StoragePath
) -> DiagnosticsMetadata:
    """Run all diagnostics as one job, since each is too short to be worth a Spark job."""
    calls = _plan_diagnostic_calls(type(run.task), inputs)
    values = run.executor.map("report", operator.call, list(calls.values()))
    results = dict(zip(calls, values, strict=True))
    models = {
        name: ModelDiagnostics(
            rows_per_second=results["speed", name],
            intervals={split: results["interval", name, split] for split in inputs.split_names},
        )
        for name in inputs.models
    }
    lead_intervals = {}
    if len(inputs.ranking) > 1:
        lead_intervals = {split: results["lead", split] for split in inputs.split_names}
    report_details = ReportDetails(
        data_check=results["data_check"],
        top_terms=results["top_terms"],
        misclassifications=results.get("misclassifications"),
    )
    return DiagnosticsMetadata(
        models=models, lead_intervals=lead_intervals, report_details=report_details
    )


def _plan_diagnostic_calls(
    task_class: type[Task], inputs: DiagnosticsInputs
) -> dict[str | tuple[str, ...], Callable[[], Any]]:
    prepared = inputs.prepared
    ranked_models = {name: inputs.models[name] for name in inputs.ranking}
    best = inputs.models[inputs.ranking[0]]
    calls: dict[str | tuple[str, ...], Callable[[], Any]] = {}
    calls["data_check"] = partial(check_prepared_data, prepared, inputs.text)

    first_shard_path = prepared.get_shard_paths("train")[0]
    for name, model in ranked_models.items():
        calls["speed", name] = partial(measure_speed, model.bundle_directory, first_shard_path)
        for split, metrics in model.result.metrics_by_split.items():
            scored_split = _get_scored_split(model, split, prepared)
            calls["interval", name, split] = partial(
                task_class.compute_interval, scored_split, metrics, inputs.metric
            )

    if len(inputs.ranking) > 1:
        runner_up = inputs.models[inputs.ranking[1]]
        for split in inputs.split_names:
            calls["lead", split] = partial(
                task_class.compute_difference_interval,
                _get_scored_split(best, split, prepared),
                _get_scored_split(runner_up, split, prepared),
                label_count=len(prepared.all_labels),
                metric=inputs.metric,
            )

    bundle_directories = {name: model.bundle_directory for name, model in ranked_models.items()}
    calls["top_terms"] = partial(find_top_terms, bundle_directories)
    if inputs.includes_input_text:
        calls["misclassifications"] = partial(
            find_misclassifications,
            best.decision_stage.metadata.parameters.calibrator,
            best.score_paths["validation"],
            prepared.get_shard_paths("validation", "train"),
        )
    return calls


def _get_scored_split(
    model: TrainedModel, split_name: str, prepared: ShardedDataset
) -> ScoredSplit:
    """Return the rows and the decision parameters from which the split's metrics were computed."""
    decision = model.decision_stage.metadata
    paths = model.score_paths[split_name]
    if split_name != "validation":
        return ScoredSplit(paths=paths, parameters=[decision.parameters])
    return ScoredSplit(
        paths=paths,
        parameters=decision.cross_fitted_parameters or [decision.parameters],
        drops_duplicates=prepared.summary.has_holdout,
    )


def _add_model_diagnostics(model: ModelResult, diagnostics: ModelDiagnostics) -> ModelResult:
    validation = replace(model.validation, interval=diagnostics.intervals["validation"])
    test = replace(model.test, interval=diagnostics.intervals["test"]) if model.test else None
    return replace(
        model, validation=validation, test=test, rows_per_second=diagnostics.rows_per_second
    )


def _create_lead(result: RunResult, intervals: Mapping[str, list[float]]) -> RunnerUpComparison:
    best_name, runner_up_name = result.ranking[:2]
    best_metrics = result.models[best_name].metrics_by_split
    runner_up_metrics = result.models[runner_up_name].metrics_by_split
    differences = {}
    for split, interval in intervals.items():
        best_value = best_metrics[split].get_value(result.metric)
        runner_up_value = runner_up_metrics[split].get_value(result.metric)
        assert best_value is not None and runner_up_value is not None
        differences[split] = MetricDifference(gain=best_value - runner_up_value, interval=interval)
    return RunnerUpComparison(
        runner_up=runner_up_name, validation=differences["validation"], test=differences.get("test")
    )
