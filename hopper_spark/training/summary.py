"""Rank a run's models, and write `metrics.json`, the report and the MLflow run."""

from collections.abc import Mapping

import msgspec

from hopper_spark.errors import HopperError, ModelsFailed, UserError
from hopper_spark.models.registry import get_model_type
from hopper_spark.records import to_dict
from hopper_spark.reporting.html_report import render_report
from hopper_spark.results.run import ModelResult, RunResult, TuningSummary
from hopper_spark.tasks.base import Task
from hopper_spark.text.quoting import describe_error
from hopper_spark.training.context import METRICS_FILE, REPORT_FILE, RunContext
from hopper_spark.training.data.dataset import ShardedDataset
from hopper_spark.training.diagnostics.stage import add_diagnostics
from hopper_spark.training.mlflow_logging import log_to_mlflow
from hopper_spark.training.publication import publish_models
from hopper_spark.training.selection.validation_strategy import ValidationStrategy
from hopper_spark.training.trained_model import TrainedModel


def finish_run(
    run: RunContext,
    prepared: ShardedDataset,
    strategy: ValidationStrategy,
    *,
    models: Mapping[str, TrainedModel],
    failures: Mapping[str, Exception],
    tuning: TuningSummary | None,
) -> RunResult:
    """Write and return the run's result.

    Raises:
        ModelsFailed: `failures` is not empty. If only baselines trained, the previous run's
            models, `metrics.json` and report are not replaced.
    """
    model_results = {name: model.result for name, model in models.items()}
    ranking = _rank_models(run.task, model_results)
    result = RunResult(
        best=ranking[0] if ranking else None,
        ranking=ranking,
        metric=run.task.ranking_metric,
        models=model_results,
        failed={name: _describe_failure(run, error) for name, error in failures.items()},
        run_directory=str(run.cache.directory),
        data=prepared.summary,
        fold_count=strategy.fold_count if strategy.folds_cover_all_rows else None,
        tuning=tuning,
    )
    has_learned_model = any(
        not get_model_type(model.type_name).is_baseline for model in model_results.values()
    )
    if has_learned_model or not failures:
        result = _write_results(run, prepared, models, result)
    if failures:
        are_user_errors = all(isinstance(error, UserError) for error in failures.values())
        error_class = UserError if are_user_errors and not has_learned_model else HopperError
        raise ModelsFailed(to_dict(result), error_class.exit_status)
    return result


def _rank_models(task: Task, models: Mapping[str, ModelResult]) -> list[str]:
    def get_sort_key(name: str) -> tuple[float, ...]:
        model = models[name]
        model_type = get_model_type(model.type_name)
        # Trained models that reach `target_precision` come first. A baseline reaches it whenever
        # one class is that frequent, which does not make it the best model.
        is_preferred = (
            model.abstention and model.abstention.is_reached and not model_type.is_baseline
        )
        return not is_preferred, *task.get_ranking_key(model.validation, model_type.unlabelled_rank)

    return sorted(models, key=get_sort_key)


def _describe_failure(run: RunContext, error: Exception) -> str:
    if isinstance(error, HopperError):
        return str(error)
    cause = describe_error(error)
    return f"{type(error).__name__}: {cause}. The traceback is in {run.executor.log_path}."


def _write_results(
    run: RunContext, prepared: ShardedDataset, models: Mapping[str, TrainedModel], result: RunResult
) -> RunResult:
    publish_models(run, models, result)  # A failure of the diagnostics does not lose the models.
    report_details = None
    if run.task.has_training_labels:
        result, report_details = add_diagnostics(run, prepared, models, result)
    (run.cache.directory / REPORT_FILE).write_bytes(render_report(result, report_details).encode())
    (run.cache.directory / METRICS_FILE).write_json(result, durable=True)
    if run.config.mlflow:
        bundle_directories = {name: model.bundle_directory for name, model in models.items()}
        mlflow_run_id = log_to_mlflow(run.config, result, bundle_directories)
        result = msgspec.structs.replace(result, mlflow_run_id=mlflow_run_id)
    return result
