"""Select a model's settings among the combinations of its sweep and its `auto` values."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from hopper_spark.errors import UserError
from hopper_spark.execution.executor import run_in_thread
from hopper_spark.models.base import EstimatorType
from hopper_spark.models.registry import get_model_type
from hopper_spark.models.settings import ModelSettings
from hopper_spark.results.run import SweepResult
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset
from hopper_spark.training.fitting import needs_raw_text
from hopper_spark.training.selection.cross_validation import TrialFailure, TrialResult, run_trials
from hopper_spark.training.selection.validation_strategy import ValidationStrategy


@dataclass(frozen=True, kw_only=True)
class SelectionSummary:
    """What `metrics.json` reports of the trials. See the fields of `ModelResult`.

    Attributes:
        fit_seconds: The part of `training_seconds` that the trials of all candidates took.
    """

    chosen: Mapping[str, object]
    trial_seconds: float
    fit_seconds: float
    parameter_path: list[dict[str, float]] | None
    sweep: list[SweepResult] | None
    fold_scores: list[float] | None


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The selected settings, with their score files in all folds if they were cross-validated."""

    settings: ModelSettings
    out_of_fold_paths: list[StoragePath] = field(default_factory=list)
    summary: SelectionSummary | None = None


def select_settings(
    run: RunContext, prepared: ShardedDataset, strategy: ValidationStrategy, name: str
) -> Selection:
    """Run the trials of the model `name`, if it has a sweep or folds, and select the best.

    Raises:
        UserError: No candidate can be fitted.
    """
    candidates = run.config.get_candidates(name)
    if not _has_trials(run, strategy, name):
        return Selection(settings=candidates[0].settings)
    candidate_settings = [candidate.settings for candidate in candidates]
    trials = _run_trials_by_batch(run, prepared, strategy, name, candidate_settings)

    results = {index: trial for index, trial in enumerate(trials) if isinstance(trial, TrialResult)}
    if not results:
        assert isinstance(trials[0], TrialFailure)
        raise UserError(trials[0].error)
    best_index = max(results, key=lambda index: results[index].score)
    best_candidate = candidates[best_index]
    best_result = results[best_index]

    sweep = None
    if best_candidate.overrides:
        sweep = [
            _create_sweep_result(candidate.overrides, trial)
            for candidate, trial in zip(candidates, trials, strict=True)
        ]
    has_folds = strategy.get_fold_count(best_candidate.settings) > 0
    summary = SelectionSummary(
        chosen={**best_candidate.overrides, **best_result.chosen},
        trial_seconds=best_result.seconds,
        fit_seconds=sum(result.fit_seconds for result in results.values()),
        parameter_path=best_result.parameter_path if len(best_result.parameter_path) > 1 else None,
        sweep=sweep,
        fold_scores=best_result.fold_scores if has_folds else None,
    )
    return Selection(
        settings=best_candidate.settings.model_copy(update=best_result.chosen),
        out_of_fold_paths=run.cache.to_absolute_paths(best_result.score_files) if has_folds else [],
        summary=summary,
    )


def run_shared_trials(
    run: RunContext,
    prepared: ShardedDataset,
    strategy: ValidationStrategy,
    name: str,
    candidates: Sequence[ModelSettings],
) -> list[TrialResult | TrialFailure]:
    """Return the trials of `candidates` of the model `name`, which have one stage key.

    The stage also evaluates the other models' candidates with that key. The threads of all those
    models therefore request the same stage, and each fold's features are built once.
    """
    stage_key = _get_trial_stage_key(strategy, candidates[0])
    batch = []
    model_names = []
    for other_name in run.config.models:
        if other_name != name and not _has_trials(run, strategy, other_name):
            continue
        for candidate in run.config.get_candidates(other_name):
            if _get_trial_stage_key(strategy, candidate.settings) == stage_key:
                batch.append(candidate.settings)
                model_names.append(other_name)
    title = ", ".join(dict.fromkeys(model_names))
    try:
        trials = run_trials(run, prepared, strategy, batch, title=title)
    except Exception as error:
        if isinstance(error, UserError) or set(model_names) == {name}:
            raise
        # The error may be another model's. It recurs if it is this model's.
        return run_trials(run, prepared, strategy, candidates, title=name)
    return [trials[batch.index(settings)] for settings in candidates]


def _run_trials_by_batch(
    run: RunContext,
    prepared: ShardedDataset,
    strategy: ValidationStrategy,
    name: str,
    candidates: Sequence[ModelSettings],
) -> list[TrialResult | TrialFailure]:
    """Run the batches of `candidates` concurrently, and return the trials in their order."""
    indices_by_key = defaultdict(list)
    for index, settings in enumerate(candidates):
        indices_by_key[_get_trial_stage_key(strategy, settings)].append(index)
    run_batch = partial(run_shared_trials, run, prepared, strategy, name)
    futures = [
        run_in_thread(partial(run_batch, [candidates[index] for index in indices]))
        for indices in indices_by_key.values()
    ]
    trials_by_index: dict[int, TrialResult | TrialFailure] = {}
    for indices, future in zip(indices_by_key.values(), futures, strict=True):
        trials_by_index.update(zip(indices, future.result(), strict=True))
    return [trials_by_index[index] for index in range(len(candidates))]


def _has_trials(run: RunContext, strategy: ValidationStrategy, name: str) -> bool:
    settings = run.config.models[name]
    if not isinstance(get_model_type(settings.type), EstimatorType):
        return False
    return bool(settings.sweep) or strategy.get_fold_count(settings) > 0


def _get_trial_stage_key(strategy: ValidationStrategy, settings: ModelSettings) -> Hashable:
    """Return a key that is equal for the candidates that one `trials` stage evaluates.

    Candidates that run within one task share a stage if their input is equal. Any other candidate
    has a stage to itself.
    """
    if strategy.runs_fold_in_one_task(settings):
        return settings.text, settings.features, needs_raw_text(settings)
    return repr(settings)


def _create_sweep_result(
    overrides: Mapping[str, object], trial: TrialResult | TrialFailure
) -> SweepResult:
    if isinstance(trial, TrialFailure):
        return SweepResult(settings=dict(overrides), error=trial.error)
    return SweepResult(settings=dict(overrides), score=trial.score)
