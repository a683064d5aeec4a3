"""Fit a calibrated model's abstention threshold for the config's `target_precision`."""

from dataclasses import dataclass
from functools import partial

from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.stage_cache import Stage
from hopper_spark.tasks.abstention import Abstention
from hopper_spark.tasks.base import FittedDecision
from hopper_spark.training.context import RunContext
from hopper_spark.training.trained_model import FitMetadata


@dataclass(frozen=True, kw_only=True)
class AbstentionStageInputs:
    """No fit depends on this stage, so another target refits no model and no ensemble."""

    fit_stage: Stage[FitMetadata]
    decision_stage: Stage[FittedDecision]
    target_precision: float


def build_abstention(
    run: RunContext, fit_stage: Stage[FitMetadata], decision_stage: Stage[FittedDecision]
) -> Abstention | None:
    """Return the outcome of `target_precision`, or None if the config does not set it."""
    if run.config.target_precision is None:
        return None
    inputs = AbstentionStageInputs(
        fit_stage=fit_stage,
        decision_stage=decision_stage,
        target_precision=run.config.target_precision,
    )
    return run.cache.get_or_build(
        "trained", inputs, partial(_fit_on_held_out_scores, run), Abstention
    ).metadata


def _fit_on_held_out_scores(
    run: RunContext, inputs: AbstentionStageInputs, _: StoragePath
) -> Abstention:
    fit = inputs.fit_stage.metadata
    paths = run.cache.to_absolute_paths(fit.out_of_fold_scores or fit.validation_scores)
    fit_threshold = partial(
        run.task.fit_abstention,
        parameters=inputs.decision_stage.metadata.parameters,
        target_precision=inputs.target_precision,
    )
    [abstention] = run.executor.map(None, fit_threshold, [paths])
    return abstention
