"""Replace the models of a run directory, which resolves to the old or the new best throughout."""

from collections.abc import Mapping

import msgspec

from hopper_spark.errors import DamagedFileError
from hopper_spark.inference.bundle_store import write_bundle
from hopper_spark.results.run import RunResult
from hopper_spark.training.config_record import record_config
from hopper_spark.training.context import METRICS_FILE, MODELS_DIRECTORY, REPORT_FILE, RunContext
from hopper_spark.training.trained_model import TrainedModel


class PreviousRun(msgspec.Struct, frozen=True, kw_only=True):
    """The keys of the previous `metrics.json` that determine which bundles to protect."""

    best: str | None = None
    failed: dict[str, str] = {}


def save_if_first_run(run: RunContext, model: TrainedModel) -> None:
    """Save `model` before the others have trained, unless that could replace a finished run's."""
    if not (run.cache.directory / METRICS_FILE).exists():
        _save_model(model)


def publish_models(run: RunContext, models: Mapping[str, TrainedModel], result: RunResult) -> None:
    """Write `metrics.json` and the bundles not yet saved, and delete the previous run's others."""
    directory = run.cache.directory
    metrics_path = directory / METRICS_FILE
    unsaved_models = dict(models) if metrics_path.exists() else {}
    try:
        previous = metrics_path.read_record(PreviousRun)
    except FileNotFoundError, DamagedFileError:
        previous = PreviousRun()

    record_config(run.config.file_path, directory)
    # The previous `metrics.json` must not resolve to a new model that is not the best.
    deferred_model = None
    if previous.best and previous.best != result.best:
        deferred_model = unsaved_models.pop(previous.best, None)
    for model in unsaved_models.values():
        _save_model(model)
    (directory / REPORT_FILE).delete()
    metrics_path.write_json(result, durable=True)
    if deferred_model:
        _save_model(deferred_model)
    _delete_unlisted_models(run, result, previous)


def _save_model(model: TrainedModel) -> None:
    """Write the final manifest. The tables are linked from the fit's stage, not written again."""
    write_bundle(
        model.bundle, model.bundle_directory, training_index=model.training_index, link_files=True
    )


def _delete_unlisted_models(run: RunContext, result: RunResult, previous: PreviousRun) -> None:
    # A run with failures keeps the previous best model, and so does a retry in which that fails.
    protected_names: set[str | None] = set()
    if result.failed:
        protected_names = {previous.best, *(previous.failed.keys() & result.failed.keys())}
    models_directory = run.cache.directory / MODELS_DIRECTORY
    for name in sorted(set(models_directory.list_names()) - result.models.keys()):
        path = models_directory / name
        if name in protected_names:
            run.log_message(f"{path} is an earlier run's best model, kept until a run succeeds.")
        else:
            path.delete()
