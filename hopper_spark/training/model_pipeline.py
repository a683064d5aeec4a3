"""The one pipeline of every model and every task: fit, calibrate and test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.bundle_store import read_bundle
from hopper_spark.inference.manifest import DriftReference
from hopper_spark.models.base import BlenderType
from hopper_spark.models.registry import get_model_type
from hopper_spark.records import to_dict
from hopper_spark.results.run import ModelResult
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import read_parquet
from hopper_spark.storage.stage_cache import EXCLUDED_FROM_KEY, Stage
from hopper_spark.tasks.base import CalibrationData, FittedDecision, Task, ThresholdSpec
from hopper_spark.tasks.decision import DecisionParameters
from hopper_spark.tasks.label_encoding import read_label_names
from hopper_spark.tasks.metrics import SplitMetrics
from hopper_spark.tasks.targets import to_label_lists
from hopper_spark.training.abstention_stage import build_abstention
from hopper_spark.training.blend_stage import fit_on_members
from hopper_spark.training.context import MODELS_DIRECTORY, RunContext
from hopper_spark.training.data.dataset import CLASS_COLUMN, ShardedDataset
from hopper_spark.training.features.training_index import build_training_index
from hopper_spark.training.fit_stage import fit_on_rows
from hopper_spark.training.selection.validation_strategy import ValidationStrategy
from hopper_spark.training.trained_model import (
    BUNDLE_DIRECTORY,
    FitMetadata,
    TrainedModel,
    UncalibratedModel,
)

# The keys of `SplitMetrics` that a bundle's manifest repeats.
MANIFEST_METRICS = (
    "rows",
    "accuracy",
    "macro_f1",
    "micro_f1",
    "precision_at_1",
    "roc_auc",
    "precision",
    "recall",
)


@dataclass(frozen=True, kw_only=True)
class DecisionStageInputs:
    """Calibration is a separate stage, so that another threshold needs no new fit."""

    fit_stage: Stage[FitMetadata]
    prepared: ShardedDataset
    task: Task
    threshold_spec: ThresholdSpec


@dataclass(frozen=True, kw_only=True)
class TestStageInputs:
    """`checksum` is that of the calibrated bundle, so it covers the weights and `parameters`."""

    prepared: ShardedDataset
    checksum: str
    parameters: DecisionParameters
    score_test_split: Callable[[StoragePath], list[StoragePath]] = field(metadata=EXCLUDED_FROM_KEY)


class TestMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """The test metrics, and the score files relative to the run directory."""

    metrics: SplitMetrics
    scores: list[str]


def train_model(
    run: RunContext,
    prepared: ShardedDataset,
    strategy: ValidationStrategy,
    *,
    name: str,
    dependencies: Mapping[str, TrainedModel],
    evaluate_test: bool,
) -> TrainedModel:
    """Train the model `name`, and assemble its final bundle. Cached stages are reused.

    Args:
        run: The training run.
        prepared: The run's labelled rows.
        strategy: Which rows validate the model.
        name: The model's name in the config.
        dependencies: The trained models that this one is built from.
        evaluate_test: Whether to score the test split too.
    """
    model_type = get_model_type(run.config.models[name].type)
    if isinstance(model_type, BlenderType):
        fitted = fit_on_members(
            run,
            prepared,
            name=name,
            model_type=model_type,
            members=dependencies,
            folds_cover_all_rows=strategy.folds_cover_all_rows,
        )
    else:
        fitted = fit_on_rows(run, prepared, strategy, name)
    fit = fitted.stage.metadata

    decision_inputs = DecisionStageInputs(
        fit_stage=fitted.stage,
        prepared=prepared,
        task=run.task,
        threshold_spec=model_type.get_threshold_spec(fitted.settings),
    )
    decision_stage = run.cache.get_or_build(
        "trained", decision_inputs, partial(_fit_decision, run), FittedDecision
    )
    decision = decision_stage.metadata
    bundle = read_bundle(fitted.stage.directory / BUNDLE_DIRECTORY)
    bundle = bundle.with_decision(decision.parameters)
    if abstention := build_abstention(run, fitted.stage, decision_stage):
        bundle = bundle.with_abstention(abstention)

    score_paths = {"validation": run.cache.to_absolute_paths(fit.validation_scores)}
    test_metrics = None
    if evaluate_test:
        test_inputs = TestStageInputs(
            prepared=prepared,
            checksum=bundle.checksum,
            parameters=bundle.decision_parameters,
            score_test_split=fitted.score_test_split,
        )
        test = run.cache.get_or_build(
            "tested", test_inputs, partial(_evaluate_test_split, run), TestMetadata
        ).metadata
        test_metrics = test.metrics
        score_paths["test"] = run.cache.to_absolute_paths(test.scores)

    result = _create_model_result(fitted, decision, bundle, test_metrics)
    drift_reference = DriftReference(
        rank_histogram=fit.rank_histogram, prediction_counts=decision.prediction_counts
    )
    bundle_directory = run.cache.directory / MODELS_DIRECTORY / name
    bundle = bundle.with_metadata(type_name=result.type_name, drift_reference=drift_reference)
    training_index = build_training_index(run, prepared)
    return TrainedModel(
        result=result,
        fit_stage=fitted.stage,
        decision_stage=decision_stage,
        bundle=_add_run_metadata(run, bundle, result, training_index.sha256),
        training_index=training_index.path,
        bundle_directory=bundle_directory,
        score_paths=score_paths,
        out_of_fold_paths=run.cache.to_absolute_paths(fit.out_of_fold_scores),
    )


def _fit_decision(run: RunContext, inputs: DecisionStageInputs, _: StoragePath) -> FittedDecision:
    fit = inputs.fit_stage.metadata
    prepared = inputs.prepared
    calibration_scores = fit.out_of_fold_scores or fit.validation_scores
    training_splits = ("train", "validation") if prepared.summary.has_holdout else ("train",)
    training_paths = prepared.get_shard_paths(*training_splits)
    data = CalibrationData(
        calibration_paths=run.cache.to_absolute_paths(calibration_scores),
        validation_paths=run.cache.to_absolute_paths(fit.validation_scores),
        labels=prepared.all_labels,
        training_class_counts=prepared.get_class_counts("train").tolist(),
        training_row_count=prepared.get_row_count("train"),
        has_empty_label_sets=partial(_has_empty_label_sets, training_paths),
        has_validation_source=not prepared.summary.has_holdout,
        threshold_spec=inputs.threshold_spec,
    )
    [decision] = run.executor.map(None, inputs.task.fit_decision, [data])
    return decision


def _has_empty_label_sets(shard_paths: Sequence[StoragePath]) -> bool:
    columns = (read_parquet(path, [CLASS_COLUMN])[CLASS_COLUMN] for path in shard_paths)
    return not all(np.diff(to_label_lists(column).indptr).all() for column in columns)


def _evaluate_test_split(
    run: RunContext, inputs: TestStageInputs, directory: StoragePath
) -> TestMetadata:
    paths = inputs.score_test_split(directory)
    evaluate_scores = partial(
        run.task.evaluate_scores, parameters=inputs.parameters, labels=inputs.prepared.all_labels
    )
    [metrics] = run.executor.map(None, evaluate_scores, [paths])
    return TestMetadata(metrics=metrics, scores=run.cache.to_relative_paths(paths))


def _create_model_result(
    fitted: UncalibratedModel, decision: FittedDecision, bundle: Bundle, test: SplitMetrics | None
) -> ModelResult:
    fit = fitted.stage.metadata
    result = ModelResult(
        type_name=fitted.settings.type,
        checksum=bundle.checksum,
        size_bytes=bundle.size_bytes,
        start_time=fit.start_time,
        end_time=fit.end_time,
        training_seconds=fitted.training_seconds,
        validation=decision.validation,
        test=test,
        was_refitted=fit.was_refitted,
        coverage=fit.coverage,
        chosen=fit.summary.chosen,
        history=fit.summary.history,
        member_weights=fit.member_weights,
        threshold=decision.reported_threshold,
        abstention=bundle.manifest.abstention,
    )
    selection = fitted.selection
    if selection is None:
        return result
    return msgspec.structs.replace(
        result,
        chosen=dict(selection.chosen),
        trial_seconds=selection.trial_seconds,
        parameter_path=selection.parameter_path,
        sweep=selection.sweep,
        fold_scores=selection.fold_scores,
    )


def _add_run_metadata(
    run: RunContext, bundle: Bundle, result: ModelResult, training_index_sha256: str
) -> Bundle:
    """Return `bundle` with its metrics, its training index, and how its labels were read."""
    manifest_metrics = {}
    for split_name, metrics in result.metrics_by_split.items():
        values = to_dict(metrics)
        manifest_metrics[split_name] = {
            key: values[key] for key in MANIFEST_METRICS if key in values
        }
    sources = run.config.data.get_sources()
    # A detector's training rows have no labels, so its next split is used, if it has one.
    label_source = next(
        (source for split, source in sources.items() if run.task.get_label_columns(split, source)),
        sources["train"],
    )
    label_names = read_label_names(label_source, run.storage)
    return bundle.with_metadata(
        metrics=manifest_metrics,
        training_index_sha256=training_index_sha256,
        label_column=label_source.label,
        label_separator=label_source.label_separator,
        label_names={key or "": name for key, name in label_names.items()},
    )
