"""Fit and score candidate settings in one fold, with features built from its training rows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hopper_spark.errors import UserError
from hopper_spark.execution.timing import measure_work
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import FitSummary
from hopper_spark.models.common.parameter_search import search_parameter_path
from hopper_spark.models.context import TrainingContext, WarmStartCache
from hopper_spark.models.settings import ModelSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.score_files import read_score_files
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import TokenizedDataset
from hopper_spark.training.fitting import (
    build_fit_inputs,
    create_training_contexts,
    fit_artifact,
    get_estimator_type,
)
from hopper_spark.training.split_scoring import score_with_artifact


@dataclass(frozen=True, kw_only=True)
class FoldFit:
    """One fit in one fold, at one point of a candidate's parameter path.

    Attributes:
        chosen: The values of the settings that were `auto`.
        outcomes: `Task.count_outcomes` of the fold's validation rows, with duplicates dropped.
        score_paths: The score files of those rows.
        seconds: The time to fit and score. The first fit of a path includes building the features.
        fit_seconds: The time to fit and score, without the features and any waiting.
    """

    chosen: dict[str, float]
    outcomes: Array
    score_paths: list[StoragePath]
    seconds: float
    fit_seconds: float


# A candidate's fits along its parameter path, or the reason why it cannot be fitted.
type CandidateFits = list[FoldFit] | UserError


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One division of the rows into the splits `train` and `validation` of `tokens`.

    Attributes:
        title: Names the models in progress messages.
        index: Distinguishes the files of this fold from those of the others.
        output_directory: The trials' stage, which receives the score files.
        is_in_one_task: The fold runs within one task, so fits can share memory.
    """

    title: str
    index: int
    tokens: TokenizedDataset
    output_directory: StoragePath
    is_in_one_task: bool


def evaluate_fold(
    run: RunContext, fold: Fold, candidates: Sequence[ModelSettings]
) -> list[CandidateFits] | None:
    """Return the fits of each candidate. One candidate's `UserError` does not stop the others.

    The result is None if the fold has no validation rows, or fewer than two training classes.
    """
    tokens = fold.tokens
    if (
        not tokens.get_shards("validation")
        or np.count_nonzero(tokens.get_class_counts("train")) < 2
    ):
        return None
    results: list[CandidateFits] = []
    warm_starts: dict[int, WarmStartCache] = {}
    previous_warm_start_key = None
    feature_seconds = 0.0
    for candidate_index, settings in enumerate(candidates):
        warm_start_key = settings.get_cache_key(get_estimator_type(settings).warm_start_fields)
        if warm_start_key != previous_warm_start_key:
            warm_starts = {}
            previous_warm_start_key = warm_start_key
        trial_name = f"{candidate_index}-{fold.index}"
        try:
            start_time = time.monotonic()
            fit_inputs = build_fit_inputs(run, tokens, settings, ("train",))
            # Only the first candidate builds the shared features, but alone each would have to.
            feature_seconds = max(feature_seconds, time.monotonic() - start_time)
            contexts = create_training_contexts(
                run,
                fit_inputs,
                model_name=fold.title,
                fit_name=f"trial {trial_name}",
                stage_directory=run.cache.directory
                if fold.is_in_one_task
                else fold.output_directory,
                warm_starts=warm_starts if fold.is_in_one_task else None,
            )
            results.append(
                _fit_parameter_path(
                    run, fold, contexts, settings, name=trial_name, feature_seconds=feature_seconds
                )
            )
        except UserError as error:
            results.append(error)
    return results


def _fit_parameter_path(
    run: RunContext,
    fold: Fold,
    contexts: Sequence[TrainingContext],
    settings: ModelSettings,
    *,
    name: str,
    feature_seconds: float,
) -> list[FoldFit]:
    """Fit each value of an `auto` setting in order, until `search_parameter_path` stops."""
    fits: list[FoldFit] = []
    start_time = time.monotonic() - feature_seconds

    def evaluate_settings(path_settings: ModelSettings) -> tuple[float, int]:
        nonlocal start_time
        directory = fold.output_directory / f"{name}-{len(fits)}"
        with measure_work() as timer:
            artifact = fit_artifact(contexts, path_settings)
            score_paths = score_with_artifact(run, artifact, fold.tokens, directory)
        count_outcomes = partial(_count_distinct_outcomes, run.task, len(fold.tokens.all_labels))
        [outcomes] = run.executor.map(None, count_outcomes, [score_paths])
        end_time = time.monotonic()
        fits.append(
            FoldFit(
                chosen=artifact.parse_details(FitSummary).chosen or {},
                outcomes=outcomes,
                score_paths=score_paths,
                seconds=end_time - start_time,
                fit_seconds=timer.seconds,
            )
        )
        start_time = end_time
        score = run.task.compute_selection_metric(outcomes, run.config.metric)
        return score, run.task.count_outcome_rows(outcomes)

    path = get_estimator_type(settings).get_parameter_path(contexts[0], settings)
    search_parameter_path(path, evaluate_settings)
    return fits


def _count_distinct_outcomes(
    task: Task, label_count: int, score_paths: Sequence[StoragePath]
) -> Array:
    parts = read_score_files(score_paths, drops_duplicates=True)
    return np.asarray(
        sum(task.count_outcomes(rows.y_true, rows.scores, label_count) for rows in parts)
    )
