"""Trials: score candidate settings in every fold, or on the holdout if there are no folds."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from hopper_spark.config.run_config import RunConfig
from hopper_spark.errors import UserError
from hopper_spark.execution.executor import run_in_thread
from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.timing import estimate_job_seconds
from hopper_spark.models.common.parameter_search import select_first_best
from hopper_spark.models.settings import ModelSettings
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.stage_cache import EXCLUDED_FROM_KEY, Stage, StageCache
from hopper_spark.storage.temporary_directories import (
    create_temporary_directory,
    delete_orphaned_directories,
)
from hopper_spark.tasks.base import Task
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import (
    SCRATCH_DIRECTORY,
    ShardedDataset,
    SplitNames,
    TokenizedDataset,
)
from hopper_spark.training.data.folds import FoldAssignment
from hopper_spark.training.data.sampling import select_fold
from hopper_spark.training.features.embeddings import get_shared_embedding
from hopper_spark.training.fitting import get_estimator_type, tokenize_for_model
from hopper_spark.training.selection.fold import CandidateFits, Fold, FoldFit, evaluate_fold
from hopper_spark.training.selection.validation_strategy import ValidationStrategy


class TrialResult(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """A candidate at the best point of its parameter path.

    Attributes:
        score: The run's metric over the validation rows of all folds, with duplicates counted once.
        fold_scores: The metric in each fold.
        chosen: The values of the settings that were `auto`.
        parameter_path: Each point that all folds reached: its values and its `score`.
        score_files: The held-out score files, relative to the run directory.
        seconds: The total time of all folds.
        fit_seconds: The duration of its fits in all folds, without the features and any waiting.
    """

    score: float
    fold_scores: list[float]
    chosen: dict[str, float]
    parameter_path: list[dict[str, float]]
    score_files: list[str]
    seconds: float
    fit_seconds: float


class TrialFailure(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    """A candidate that cannot be fitted, with the message of its `UserError`."""

    error: str


class TrialsMetadata(msgspec.Struct, frozen=True, kw_only=True):
    trials: list[TrialResult | TrialFailure]


@dataclass(frozen=True, kw_only=True)
class TrialsInputs:
    """Everything that trials depend on. If `folds` is None, the holdout is the only fold."""

    candidates: Sequence[ModelSettings]
    tokens: TokenizedDataset
    shared_embedding: Stage[Any] | None
    file_digests: list[str]
    folds: FoldAssignment | None
    fold_splits: SplitNames
    metric: str
    seed: int
    title: str = field(metadata=EXCLUDED_FROM_KEY)
    runs_fold_in_one_task: bool = field(metadata=EXCLUDED_FROM_KEY)


@dataclass(frozen=True, kw_only=True)
class FoldJob:
    """What a task needs to evaluate a fold without the driver's `RunContext`."""

    inputs: TrialsInputs
    output_directory: StoragePath
    config: RunConfig
    task: Task
    shared_embeddings: dict[object, Stage[Any]]


def run_trials(
    run: RunContext,
    prepared: ShardedDataset,
    strategy: ValidationStrategy,
    candidates: Sequence[ModelSettings],
    *,
    title: str,
) -> list[TrialResult | TrialFailure]:
    """Evaluate `candidates`, which must have equal text and feature settings, as one stage.

    Raises:
        UserError: No fold has two classes to train on.
    """
    settings = candidates[0]
    tokens = tokenize_for_model(run, prepared, settings)
    paths = {
        resolve_path(location, run.storage)
        for candidate in candidates
        for location in get_estimator_type(candidate).get_requirements(candidate).files.values()
    }
    inputs = TrialsInputs(
        candidates=candidates,
        tokens=tokens,
        shared_embedding=get_shared_embedding(run, tokens, settings.features),
        file_digests=run.executor.map(None, StoragePath.compute_sha256, sorted(paths)),
        folds=strategy.folds if strategy.get_fold_count(settings) else None,
        fold_splits=strategy.fold_splits,
        metric=run.config.metric,
        seed=run.config.seed,
        title=title,
        runs_fold_in_one_task=strategy.runs_fold_in_one_task(settings),
    )
    stage = run.cache.get_or_build("trials", inputs, partial(_run_folds, run), TrialsMetadata)
    return stage.metadata.trials


def _run_folds(run: RunContext, inputs: TrialsInputs, directory: StoragePath) -> TrialsMetadata:
    fold_indices = range(inputs.folds.fold_count if inputs.folds else 1)
    if inputs.runs_fold_in_one_task:
        job = FoldJob(
            inputs=inputs,
            output_directory=directory,
            config=run.config.without_driver_state(),
            task=run.task,
            shared_embeddings=dict(run.shared_embeddings),
        )
        title = f"{inputs.title}: {'cross-validate' if inputs.folds else 'validate'}"
        fold_results = run.executor.map(title, partial(_run_fold_in_task, job), fold_indices)
    else:
        run_fold = partial(_run_fold, run, inputs, directory)
        futures = [run_in_thread(partial(run_fold, fold_index)) for fold_index in fold_indices]
        fold_results = [future.result() for future in futures]

    usable_results = [result for result in fold_results if result is not None]
    if not usable_results:
        raise UserError(
            f"None of the {len(fold_indices)} folds has rows of two classes to train on. "
            "Set `data.folds: none`."
        )
    (directory / SCRATCH_DIRECTORY).delete()
    results_by_candidate = zip(*usable_results, strict=True)
    trials = [_combine_folds(run, inputs, folds) for folds in results_by_candidate]
    return TrialsMetadata(trials=trials)


def _run_fold_in_task(job: FoldJob, fold_index: int) -> list[CandidateFits] | None:
    """Run the fold's stages on the executor's local disk, where they cost no Spark job."""
    storage = job.output_directory.storage
    delete_orphaned_directories()  # The driver cannot delete those on an executor's host.
    with create_temporary_directory() as scratch_directory, LocalExecutor() as executor:
        run = RunContext(
            config=job.config,
            task=job.task,
            cache=StageCache(resolve_path(scratch_directory, storage), input_paths=[]),
            executor=executor,
            storage=storage,
            shared_embeddings=job.shared_embeddings,
        )
        return _run_fold(run, job.inputs, job.output_directory, fold_index)


def _run_fold(
    run: RunContext, inputs: TrialsInputs, output_directory: StoragePath, fold_index: int
) -> list[CandidateFits] | None:
    tokens = inputs.tokens
    if inputs.folds:
        tokens = select_fold(
            run, tokens, inputs.fold_splits, fold_index=fold_index, folds=inputs.folds
        )
    fold = Fold(
        title=inputs.title,
        index=fold_index,
        tokens=tokens,
        output_directory=output_directory,
        is_in_one_task=inputs.runs_fold_in_one_task,
    )
    return evaluate_fold(run, fold, inputs.candidates)


def _combine_folds(
    run: RunContext, inputs: TrialsInputs, folds: Sequence[CandidateFits]
) -> TrialResult | TrialFailure:
    """Select the best path point that all folds reached, and delete the other points' scores."""
    fits_by_fold = []
    for fits in folds:
        if isinstance(fits, UserError):
            return TrialFailure(error=str(fits))
        fits_by_fold.append(fits)

    fits_by_point = list(zip(*fits_by_fold, strict=False))  # Folds may stop at different points.
    scores = [_compute_pooled_score(run, fits) for fits in fits_by_point]
    best_index = select_first_best(scores)
    for fits in fits_by_fold:
        for fit in fits[:best_index] + fits[best_index + 1 :]:
            for path in fit.score_paths:
                path.delete()

    best_fits = fits_by_point[best_index]
    fold_durations = [sum(fit.fit_seconds for fit in fits) for fits in fits_by_fold]
    # A fold that is not one task uses all slots by itself.
    concurrent_fold_count = run.executor.slots.count if inputs.runs_fold_in_one_task else 1
    return TrialResult(
        score=scores[best_index],
        fold_scores=[_compute_pooled_score(run, [fit]) for fit in best_fits],
        chosen=_select_median_values(best_fits),
        parameter_path=[
            {**_select_median_values(fits), "score": score}
            for fits, score in zip(fits_by_point, scores, strict=True)
        ],
        score_files=run.cache.to_relative_paths(
            path for fit in best_fits for path in fit.score_paths
        ),
        seconds=sum(fit.seconds for fits in fits_by_fold for fit in fits),
        fit_seconds=estimate_job_seconds(fold_durations, concurrent_fold_count),
    )


def _select_median_values(fits: Sequence[FoldFit]) -> dict[str, float]:
    """Return each `auto` setting's median over the folds, which may each choose their own value."""
    return {
        name: statistics.median_low(fit.chosen[name] for fit in fits) for name in fits[0].chosen
    }


def _compute_pooled_score(run: RunContext, fits: Sequence[FoldFit]) -> float:
    outcomes = sum((fit.outcomes for fit in fits[1:]), start=fits[0].outcomes)
    return run.task.compute_selection_metric(outcomes, run.config.metric)
