"""Run all stages of a config, or the stages up to one. Each model trains on a separate thread."""

import importlib
import logging
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import Literal

from hopper_spark.config.run_config import RunConfig
from hopper_spark.errors import UserError
from hopper_spark.execution.executor import run_in_thread
from hopper_spark.execution.options import ExecutionOptions
from hopper_spark.models.base import BlenderType, EstimatorType
from hopper_spark.models.registry import get_model_type
from hopper_spark.results.run import (
    PreprocessingResult,
    RunResult,
    StageDirectories,
    TuningSummary,
)
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset
from hopper_spark.training.fitting import build_fit_inputs, tokenize_for_model
from hopper_spark.training.model_pipeline import train_model
from hopper_spark.training.publication import save_if_first_run
from hopper_spark.training.selection.validation_strategy import (
    ValidationStrategy,
    choose_validation_strategy,
)
from hopper_spark.training.startup import open_run
from hopper_spark.training.summary import finish_run
from hopper_spark.training.trained_model import TrainedModel

type PreprocessingStage = Literal["prepare", "features"]

logger = logging.getLogger("hopper")


def run_training(config: RunConfig, options: ExecutionOptions, *, evaluate_test: bool) -> RunResult:
    """Train and compare all models of `config`, and write the run's metrics and report.

    Raises:
        UserError: The config or the data is invalid.
        ModelsFailed: Some models failed. The others are saved.
    """
    with open_run(config, options, will_train=True) as (run, prepared):
        strategy = choose_validation_strategy(run, prepared)
        return train_all_models(run, prepared, strategy, evaluate_test=evaluate_test)


def train_all_models(
    run: RunContext,
    prepared: ShardedDataset,
    strategy: ValidationStrategy,
    *,
    evaluate_test: bool,
    tuning: TuningSummary | None = None,
) -> RunResult:
    """Train the models of an open run concurrently, each after its dependencies."""
    # matplotlib takes about a second to import, which overlaps with training here.
    run_in_thread(partial(importlib.import_module, "hopper_spark.reporting.charts"))
    has_test_split = evaluate_test and bool(prepared.get_shards("test"))
    futures: dict[str, Future[TrainedModel]] = {}

    def train_after_dependencies(
        name: str, dependencies: Mapping[str, Future[TrainedModel]]
    ) -> TrainedModel:
        model = train_model(
            run,
            prepared,
            strategy,
            name=name,
            dependencies=_wait_for_dependencies(run.config, name, dependencies),
            evaluate_test=has_test_split,
        )
        save_if_first_run(run, model)
        return model

    def start_training(name: str) -> Future[TrainedModel]:
        if name not in futures:
            dependency_names = run.config.get_dependencies(name)
            dependencies = {other: start_training(other) for other in dependency_names}
            futures[name] = run_in_thread(partial(train_after_dependencies, name, dependencies))
        return futures[name]

    for name in run.config.models:
        start_training(name)
    models = {}
    failures = {}
    for name in run.config.models:
        try:
            models[name] = futures[name].result()
        except Exception as error:
            logger.exception("The model %s failed", name)
            failures[name] = error

    result = finish_run(run, prepared, strategy, models=models, failures=failures, tuning=tuning)
    if evaluate_test:  # `train` keeps the other stages, as a later `evaluate` may reuse them.
        run.cache.prune_unused_stages()
    return result


def _wait_for_dependencies(
    config: RunConfig, name: str, futures: Mapping[str, Future[TrainedModel]]
) -> dict[str, TrainedModel]:
    """Return the dependencies of the model `name` that trained, if it can do without the rest."""
    trained = {
        other: future.result() for other, future in futures.items() if not future.exception()
    }
    failed_names = futures.keys() - trained.keys()
    if not failed_names:
        return trained
    settings = config.models[name]
    model_type = get_model_type(settings.type)
    is_optional = isinstance(model_type, BlenderType) and model_type.tolerates_failed_members(
        settings
    )
    if trained and is_optional:
        return trained
    raise UserError(f"It depends on the model '{min(failed_names)}', which failed.")


def run_preprocessing(
    config: RunConfig, options: ExecutionOptions, *, last_stage: PreprocessingStage
) -> PreprocessingResult:
    """Build the stages up to `last_stage` for every model that is fitted on rows.

    Only the first candidate of a sweep is covered, and the features of folds are not built.
    """
    with open_run(config, options, will_train=False) as (run, prepared):
        futures = {
            name: run_in_thread(partial(_preprocess_for_model, run, prepared, name, last_stage))
            for name, settings in run.config.models.items()
            if isinstance(get_model_type(settings.type), EstimatorType)
        }
        return PreprocessingResult(
            run_directory=str(run.cache.directory),
            data=prepared.summary,
            models={name: future.result() for name, future in futures.items()},
        )


def _preprocess_for_model(
    run: RunContext, prepared: ShardedDataset, name: str, last_stage: PreprocessingStage
) -> StageDirectories:
    settings = run.config.get_candidates(name)[0].settings
    tokens = tokenize_for_model(run, prepared, settings)
    if last_stage == "prepare" or not run.task.has_training_labels:
        return StageDirectories(prepared=str(prepared.directory), tokens=str(tokens.directory))
    strategy = choose_validation_strategy(run, prepared)
    fit_input = build_fit_inputs(run, tokens, settings, strategy.get_first_fit_splits(settings))[0]
    if refit_splits := strategy.get_refit_splits(settings):
        build_fit_inputs(run, tokens, settings, refit_splits)
    features = fit_input.features or fit_input.training.dataset
    return StageDirectories(features=str(features.directory))
