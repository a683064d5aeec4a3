"""Choose an ensemble's members, and fit their weights."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.limits import MAX_STACKED_CLASSES
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.base import BlenderType, FittedBlend
from hopper_spark.models.blend import MIN_MEMBER_SCORE, Blend, create_ensemble_artifact
from hopper_spark.models.context import BlendingContext, MemberScores
from hopper_spark.models.ensemble.merging import merge_members
from hopper_spark.models.ensemble.settings import EnsembleSettings
from hopper_spark.models.registry import get_model_type
from hopper_spark.models.settings import ModelSettings
from hopper_spark.tasks.base import Task
from hopper_spark.tasks.detection import DetectionTask
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask
from hopper_spark.tasks.score_files import CROSS_FIT_PART_COUNT, HeldOutScores, read_score_sample
from hopper_spark.tasks.targets import count_labels, has_label_lists


class Ensemble(BlenderType[EnsembleSettings]):
    """Mixes or stacks other models."""

    supported_tasks = (MulticlassTask, MultilabelTask, DetectionTask)
    unlabelled_rank = 0

    def check_task_settings(self, settings: EnsembleSettings, task_class: type[Task]) -> None:
        if settings.method == "stack" and not task_class.has_training_labels:
            raise ValueError("detectors have no labels to stack on: set `method: mix`")

    def get_dependencies(
        self, settings: EnsembleSettings, models: Mapping[str, ModelSettings]
    ) -> list[str]:
        if settings.of:
            return list(settings.of)
        members = []
        for name, model_settings in models.items():
            model_type = get_model_type(model_settings.type)
            if not model_type.is_baseline and not isinstance(model_type, BlenderType):
                members.append(name)
        if not members:
            raise ValueError("the ensemble has no model to blend: add one that is not a baseline")
        return members

    def tolerates_failed_members(self, settings: EnsembleSettings) -> bool:
        return not settings.of

    def fit_blend(self, context: BlendingContext, settings: EnsembleSettings) -> FittedBlend:
        if not context.task.has_training_labels:
            blend = _create_unsupervised_blend(context, settings)
            return FittedBlend(final=blend, cross_fitted=[blend])
        if settings.method == "stack" and context.class_count > MAX_STACKED_CLASSES:
            raise UserError(
                f"`method: stack` takes at most {MAX_STACKED_CLASSES} classes; got "
                f"{context.class_count:,}. Use `method: mix`."
            )
        fit_part = partial(_fit_blend_without_part, context.members, settings, context.metric)
        excluded_parts = [None, *range(CROSS_FIT_PART_COUNT)]
        final, *cross_fitted = context.executor.map(context.title, fit_part, excluded_parts)
        # `min_scores` replace the held-out scores of labels that a fold lacks. The saved members
        # have all labels, and a clip would make merging and explaining them inexact.
        final = Blend(weights=final.weights, offsets=final.offsets)
        return FittedBlend(final=final, cross_fitted=cross_fitted)

    def combine_members(self, members: Sequence[ModelArtifact], blend: Blend) -> ModelArtifact:
        merged_members, merged_blend = merge_members(members, blend)
        return create_ensemble_artifact(merged_members, merged_blend)


def _create_unsupervised_blend(context: BlendingContext, settings: EnsembleSettings) -> Blend:
    """Standardize each member by its inverse temperature, and then apply `settings.weights`."""
    inverse_temperatures = [member.inverse_temperature for member in context.members]
    min_scores = [
        MIN_MEMBER_SCORE if member.abstention_score is None else member.abstention_score
        for member in context.members
    ]
    return Blend(
        weights=np.multiply(inverse_temperatures, settings.weights or 1),
        offsets=np.zeros(context.class_count),
        min_scores=np.array(min_scores),
    )


def _fit_blend_without_part(
    members: Sequence[MemberScores],
    settings: EnsembleSettings,
    metric: str,
    excluded_part: int | None,
) -> Blend:
    """Fit a blend on a sample of the held-out rows outside `excluded_part`. Runs on an executor."""
    # They import SciPy.
    from hopper_spark.models.ensemble.blending import fit_blend
    from hopper_spark.models.ensemble.label_blending import fit_label_blend

    samples = [read_score_sample(member.paths).drop_duplicates() for member in members]
    mask = _select_blending_rows(samples[0], excluded_part)
    member_scores = [sample.scores[mask] for sample in samples]
    y_true = samples[0].y_true[mask]
    fixed_weights = np.array(settings.weights) if settings.weights else None
    if has_label_lists(y_true):
        y_true = y_true[:, : member_scores[0].shape[1]]
        return fit_label_blend(
            member_scores, y_true, method=settings.method, fixed_weights=fixed_weights
        )
    return fit_blend(
        member_scores, y_true, method=settings.method, metric=metric, fixed_weights=fixed_weights
    )


def _select_blending_rows(rows: HeldOutScores, excluded_part: int | None) -> Array:
    """Return the mask of the rows outside `excluded_part`, or of all if there are no others.

    A row whose only class has no score column is left out. Label sets are always usable.
    """
    class_count = rows.scores.shape[1]
    if not count_labels(rows.y_true, class_count).any():
        raise UserError(
            "No validation row has a label that the training rows have, so the ensemble cannot be "
            "fitted. Check `data.validation` and `label_names`."
        )
    is_usable = np.ones(len(rows.y_true), bool)
    if not has_label_lists(rows.y_true):
        is_usable = rows.y_true < class_count
    mask = is_usable & (rows.get_part_indices() != excluded_part)
    return np.asarray(mask if mask.any() else is_usable)
