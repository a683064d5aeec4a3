"""Log a run's settings, metrics and bundles to MLflow. No text of the data is sent."""

import logging
import os
import re
import time
from collections.abc import Mapping
from itertools import batched
from typing import TYPE_CHECKING

from hopper_spark.config.run_config import RunConfig
from hopper_spark.errors import HopperError
from hopper_spark.results.run import ModelResult, RunResult
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.temporary_directories import create_temporary_directory

if TYPE_CHECKING:
    from mlflow import MlflowClient

LOGGED_METRICS = (
    "macro_f1",
    "micro_f1",
    "precision_at_1",
    "accuracy",
    "calibration_error",
    "roc_auc",
    "precision",
    "recall",
)
# The keys of these settings are users' values, which need not be valid MLflow parameter names.
UNFLATTENED_SETTINGS = ("class_weights", "label_names", "where", "sweep")
MAX_PARAMETERS_PER_CALL = 100
MAX_PARAMETER_LENGTH = 500
MAX_ERROR_LENGTH = 300


def log_to_mlflow(
    config: RunConfig, result: RunResult, bundle_directories: Mapping[str, StoragePath]
) -> str:
    """Create an MLflow run with the best model's metrics, and a child run for each model.

    Returns:
        The id of the parent run.

    Raises:
        HopperError: MLflow failed. The message has no credentials from `mlflow.uri`.
    """
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    assert config.mlflow
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    try:
        return _log_runs(MlflowClient(config.mlflow.uri), config, result, bundle_directories)
    except Exception as error:  # MLflow's stores raise the exceptions of many libraries.
        cause = re.sub(r"//[^/@\s]*@", "//", str(error))[:MAX_ERROR_LENGTH]
        raise HopperError(
            f"The run is saved in {result.run_directory}, but MLflow failed: {cause}. Check "
            "`mlflow.uri`, and run again: finished models are not trained again."
        ) from None


def _log_runs(
    client: MlflowClient,
    config: RunConfig,
    result: RunResult,
    bundle_directories: Mapping[str, StoragePath],
) -> str:
    settings = config.mlflow
    assert settings and result.best
    if experiment := client.get_experiment_by_name(settings.experiment):
        experiment_id = experiment.experiment_id
    else:
        experiment_id = client.create_experiment(settings.experiment)
    parent_run = client.create_run(
        experiment_id,
        tags={"hopper.best": result.best, "hopper.run": result.run_directory},
        run_name=result.run_directory.rsplit("/")[-1],
    )
    parent_id = str(parent_run.info.run_id)

    for name, model in result.models.items():
        tags = {"mlflow.parentRunId": parent_id, "hopper.model": model.checksum}
        child_id = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
        if settings.bundles == "all" or (settings.bundles == "best" and name == result.best):
            _log_bundle(client, child_id, bundle_directories[name])
        parameters = _flatten_settings(config.get_model_settings(name).model_dump(mode="json"))
        parameters.update((key, str(value)) for key, value in (model.chosen or {}).items())
        _log_model_result(client, child_id, parameters, model)

    run_settings = config.model_dump(mode="json", include={"data", "metric", "seed"})
    _log_model_result(
        client, parent_id, _flatten_settings(run_settings), result.models[result.best]
    )
    return parent_id


def _flatten_settings(settings: Mapping[str, object], prefix: str = "") -> dict[str, str]:
    """Return the non-empty values of nested `settings` as text, by dotted name."""
    parameters = {}
    for key, value in settings.items():
        if isinstance(value, Mapping) and key not in UNFLATTENED_SETTINGS:
            parameters.update(_flatten_settings(value, f"{prefix}{key}."))
        elif value not in (None, {}, []):
            parameters[prefix + key] = str(value)
    return parameters


def _log_model_result(
    client: MlflowClient, run_id: str, parameters: Mapping[str, str], model: ModelResult
) -> None:
    """Log the parameters and the metrics of `model`, and end the MLflow run."""
    from mlflow.entities import Metric, Param

    for batch in batched(parameters.items(), MAX_PARAMETERS_PER_CALL, strict=False):
        params = [Param(name, value[:MAX_PARAMETER_LENGTH]) for name, value in batch]
        client.log_batch(run_id, params=params)

    timestamp_ms = int(1000 * time.time())
    metrics = []
    for split_name, split_metrics in model.metrics_by_split.items():
        for metric_name in LOGGED_METRICS:
            value = split_metrics.get_value(metric_name)
            if value is not None:
                metrics.append(Metric(f"{split_name}_{metric_name}", value, timestamp_ms, step=0))
    client.log_batch(run_id, metrics)

    for epoch in model.history or ():
        epoch_metrics = [
            Metric(f"epoch_{name}", value, timestamp_ms, step=int(epoch["epoch"]))
            for name, value in epoch.items()
            if name != "epoch"
        ]
        client.log_batch(run_id, epoch_metrics)
    client.set_terminated(run_id)


def _log_bundle(client: MlflowClient, run_id: str, bundle_directory: StoragePath) -> None:
    """MLflow uploads only local files, and the bundle may be on an object store."""
    with create_temporary_directory() as temporary_directory:
        local_directory = resolve_path(temporary_directory, bundle_directory.storage)
        for name in bundle_directory.list_names():
            (bundle_directory / name).link_or_copy_to(local_directory / name)
        client.log_artifacts(run_id, temporary_directory, "bundle")
