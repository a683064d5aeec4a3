"""Fit a model on the held-out scores of its members, and bundle it with them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hopper_spark.inference.bundle import create_bundle
from hopper_spark.inference.bundle_store import read_bundle, write_bundle
from hopper_spark.models.artifact import WORDS_TABLE
from hopper_spark.models.base import BlenderType
from hopper_spark.models.blend import Blend
from hopper_spark.models.context import BlendingContext, MemberScores
from hopper_spark.models.settings import ModelSettings
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.stage_cache import EXCLUDED_FROM_KEY
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import ShardedDataset
from hopper_spark.training.split_scoring import blend_score_files
from hopper_spark.training.trained_model import (
    BUNDLE_DIRECTORY,
    FitMetadata,
    TrainedModel,
    UncalibratedModel,
    has_intact_bundle,
    time_fit,
)


@dataclass(frozen=True, kw_only=True)
class BlendStageInputs:
    """Everything that an ensemble depends on. `member_names` and `members` are parallel lists."""

    settings: ModelSettings
    prepared: ShardedDataset
    member_names: list[str]
    members: list[TrainedModel]
    folds_cover_all_rows: bool
    metric: str
    model_name: str = field(metadata=EXCLUDED_FROM_KEY)
    model_type: BlenderType[ModelSettings] = field(metadata=EXCLUDED_FROM_KEY)


def fit_on_members(
    run: RunContext,
    prepared: ShardedDataset,
    *,
    name: str,
    model_type: BlenderType[ModelSettings],
    members: Mapping[str, TrainedModel],
    folds_cover_all_rows: bool,
) -> UncalibratedModel:
    """Return the fitted ensemble `name`, from the cache if its members are unchanged."""
    inputs = BlendStageInputs(
        settings=run.config.get_model_settings(name),
        prepared=prepared,
        member_names=list(members),
        members=list(members.values()),
        folds_cover_all_rows=folds_cover_all_rows,
        metric=run.config.metric,
        model_name=name,
        model_type=model_type,
    )
    build = partial(time_fit, partial(_fit_and_validate, run))
    stage = run.cache.get_or_build(
        "trained", inputs, build, FitMetadata, is_valid=has_intact_bundle
    )
    assert stage.metadata.blend
    blend = Blend.from_stored(stage.metadata.blend)
    test_paths = [member.score_paths.get("test", []) for member in members.values()]
    score_test_split = partial(
        blend_score_files,
        run.executor,
        test_paths,
        [blend],
        words_member=_get_used_indices(blend)[0],
    )
    return UncalibratedModel(
        settings=inputs.settings, stage=stage, score_test_split=score_test_split
    )


def _fit_and_validate(
    run: RunContext, inputs: BlendStageInputs, directory: StoragePath
) -> FitMetadata:
    start_time = time.time()
    members = inputs.members
    member_validation_paths = [member.score_paths["validation"] for member in members]
    # Out-of-fold scores cover more rows, so the blend is fitted on them if all members have them.
    is_out_of_fold = all(member.out_of_fold_paths for member in members)
    member_paths = member_validation_paths
    if is_out_of_fold:
        member_paths = [member.out_of_fold_paths for member in members]

    context = BlendingContext(
        title=f"{inputs.model_name}: fit",
        members=list(map(_describe_member, members, member_paths, strict=True)),
        class_count=len(inputs.prepared.labels),
        task=run.task,
        executor=run.executor,
        metric=inputs.metric,
    )
    fitted = inputs.model_type.fit_blend(context, inputs.settings)
    used_indices = _get_used_indices(fitted.final)
    blend_files = partial(blend_score_files, run.executor, words_member=used_indices[0])
    cross_fitted_paths = blend_files(member_paths, fitted.cross_fitted, directory / "cross_fitted")
    validation_paths = cross_fitted_paths
    if is_out_of_fold and not inputs.folds_cover_all_rows:
        # The folds exclude the validation rows, so the final blend has not seen those.
        validation_paths = blend_files(
            member_validation_paths, [fitted.final], directory / "validation"
        )

    used_members = [members[index] for index in used_indices]
    used_blend = fitted.final.select_members(used_indices)
    checksum = _write_bundle(inputs, used_members, used_blend, directory / BUNDLE_DIRECTORY)
    out_of_fold_paths = cross_fitted_paths if is_out_of_fold else []
    return FitMetadata(
        checksum=checksum,
        start_time=start_time,
        end_time=time.time(),
        validation_scores=run.cache.to_relative_paths(validation_paths),
        out_of_fold_scores=run.cache.to_relative_paths(out_of_fold_paths),
        rank_histogram=used_members[0].fit_stage.metadata.rank_histogram,
        member_weights=dict(
            zip(inputs.member_names, _summarize_weights(fitted.final), strict=True)
        ),
        blend=fitted.final.to_stored(),
    )


def _get_used_indices(blend: Blend) -> list[int]:
    return [index for index, weight in enumerate(blend.weights) if np.any(weight)]


def _describe_member(member: TrainedModel, paths: Sequence[StoragePath]) -> MemberScores:
    decision = member.decision_stage.metadata
    return MemberScores(
        paths=paths,
        inverse_temperature=decision.parameters.inverse_temperature,
        abstention_score=decision.abstention_score,
    )


def _write_bundle(
    inputs: BlendStageInputs, members: Sequence[TrainedModel], blend: Blend, directory: StoragePath
) -> str:
    """Write the ensemble's bundle, and return its checksum.

    Unchanged tables are linked from the members. The word table is the first member's.
    """
    artifacts = [
        read_bundle(member.fit_stage.directory / BUNDLE_DIRECTORY).artifact for member in members
    ]
    artifact = inputs.model_type.combine_members(artifacts, blend)
    artifact = artifact.with_tables({WORDS_TABLE: artifacts[0].table_sources[WORDS_TABLE]})
    prepared = inputs.prepared
    bundle = create_bundle(artifact, labels=prepared.labels, fields=prepared.summary.fields)
    return write_bundle(bundle, directory, link_files=True).checksum


def _summarize_weights(blend: Blend) -> list[float]:
    """Return one number per member: its weight, or the mean diagonal of a stack's matrix."""
    if blend.weights.ndim == 1:
        return blend.weights.tolist()
    return np.diagonal(blend.weights, axis1=1, axis2=2).mean(axis=1).tolist()
